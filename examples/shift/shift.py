# A beamline shift: calibrate, find the sample, and follow its cell as it is heated
detector.mount(standard="CeO2")
dark = detector.take_dark(exposure="1 s").file
detector.open_shutter()
with only_while(ring.current > "50 mA"):
    standard = detector.expose(exposure="1 s").file
detector.close_shutter()
xrd.calibrate(standards=[standard], calibrant="CeO2", dark=dark)

# A coarse grid finds the sample, and a scan along each axis finds its middle.
detector.mount(standard="sample")
detector.open_shutter()
coarse = {}
for x in span("-0.6 mm", "0.6 mm", "0.3 mm"):
    for y in span("-0.6 mm", "0.6 mm", "0.3 mm"):
        with only_while(ring.current > "50 mA"):
            samX.move_to(x)
            samY.move_to(y)
            coarse[(x, y)] = diode.measure().counts
near = min(coarse, key=coarse.get)
samY.move_to(near[1])

positions = list(span(-1.4, 1.4, 0.1))
signal = []
for x in positions:
    with only_while(ring.current > "50 mA"):
        samX.move_to(x)
        signal.append(diode.measure().counts)
samX.move_to(patterns.find_centre(positions=positions, signal=signal).centre)
signal = []
for y in positions:
    with only_while(ring.current > "50 mA"):
        samY.move_to(y)
        signal.append(diode.measure().counts)
samY.move_to(patterns.find_centre(positions=positions, signal=signal).centre)

reduced = []
try:
    for temperature in [25, 250, 500] + list(span(700, 1000, 50)):
        with only_while(ring.current > "50 mA"):
            furnace.heat_to(temperature)
            frame = detector.expose(exposure="1 s").file
        done = xrd.integrate(frames=[frame], dark=dark, normalise="monitor", plots=False)
        reduced.append(done.pattern)
finally:
    furnace.switch_off()
    detector.close_shutter()

cells = patterns.fit_cells(patterns=reduced, cifs=["ferrite", "austenite"])
report(
    x=samX.position,
    y=samY.position,
    expansion=cells.phases[0].expansion,
    change_after=cells.change_after,
    change_by=cells.change_by,
)
