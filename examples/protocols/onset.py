# Finds the temperature at which half has reacted after 10 min, by fitting an edge to a scan.
#   sciborg run --protocol onset.py --complete
temperatures, conversions = points("60 °C", "150 °C", 10), []
for vial, temperature in enumerate(temperatures, start=1):
    microwave.load_vial(vial=vial)
    microwave.set_heating(duration="10 min", temperature=temperature, pressure=2)
    microwave.heat_vial()
    conversions.append(microwave.get_conversion().conversion)
    report(temperature=temperature, conversion=conversions[-1])
analysis.edge(x=temperatures, y=conversions)
