# Looks for the most conversion in the least time and heat, with one vial for each trial.
#   sciborg run --protocol optimise.py --complete
for trial in optimize(
    temperature=("80 °C", "160 °C"), duration=span("2 min", "30 min"), trials=10, maximize=True
):
    microwave.load_vial(vial=trial.number)
    microwave.set_heating(duration=trial.duration, temperature=trial.temperature, pressure=2)
    microwave.heat_vial()
    conversion = microwave.get_conversion().conversion
    score = float(conversion) - float(trial.duration) - float(trial.temperature) / 4
    trial.tell(score)
    report(
        trial=trial.number,
        temperature=trial.temperature,
        duration=trial.duration,
        conversion=conversion,
        score=score,
    )
