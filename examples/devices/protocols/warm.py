shutter.open_shutter()
try:
    for temperature in span("100 K", "120 K", "10 K"):
        reached = cryostat.set_temperature(temperature).temperature
        report(temperature=reached, counts=counter.count("0.1 s").counts, ring=ring.current)
finally:
    shutter.close_shutter()
