# Maps a standard on a grid. With no report(), each point is a row of the table.
#   sciborg run --protocol grid.py
detector.mount(standard="CeO2")
try:
    detector.open_shutter()
    for x in points("-1 mm", "1 mm", 3):
        for y in span("0 mm", "1 mm", "500 um"):
            with together():
                samX.move_to(position=x)
                samY.move_to(position=y)
            detector.expose(exposure="0.2 s")
finally:
    detector.close_shutter()
