# Tries three temperatures, then gives the best one a long run if it fell short.
#   sciborg run --protocol screen.py --complete
conversions = {}
for vial, temperature in zip(span(1, 3), span("90 °C", "110 °C", "10 °C")):
    microwave.load_vial(vial=vial)
    microwave.set_heating(duration="10 min", temperature=temperature, pressure=2)
    microwave.heat_vial()
    conversions[temperature] = microwave.get_conversion().conversion
    report(vial=vial, temperature=temperature, conversion=conversions[temperature])

best = max(conversions, key=conversions.get)
if conversions[best] < 90:
    microwave.load_vial(vial=4)
    microwave.set_heating(duration="1 h", temperature=best, pressure=2)
    microwave.heat_vial()
    report(vial=4, temperature=best, conversion=microwave.get_conversion().conversion)
