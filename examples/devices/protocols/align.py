stage.set_velocity("50 mm/s")
positions = []
counts = []
for x in points("-0.5 mm", "3.5 mm", 9):
    stage.move_to(x)
    positions.append(x)
    counts.append(counter.read().counter_channel_1_value)
    report(x=x, counts=counts[-1])
stage.move_to(analysis.peak(x=positions, y=counts).centre)
camera.read()
