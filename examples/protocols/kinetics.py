# Follows each sample of a sheet through time. A sample that fails is skipped.
#   sciborg run --protocol kinetics.py --complete --input rounds=4
rounds = 3
try:
    for row in rows("samples.csv"):
        try:
            microwave.load_vial(vial=row.vial)
            microwave.set_heating(duration=row.interval, temperature=row.temperature, pressure=2)
            for n in span(1, rounds):
                microwave.heat_vial()
                conversion = microwave.get_conversion().conversion
                report(sample=row.sample, time=n * row.interval, conversion=conversion)
        except StepFailed:
            report(sample=row.sample, note="skipped")
finally:
    microwave.unload_vial()
