last = "100 uL"  # of water, in the last well
handler.pick_up_tips()
handler.transfer(source="stock:A1", target="plate:A1", volume="200 uL")
handler.discard_tips()
handler.pick_up_tips()
for column in span(2, 7):
    handler.transfer(source="stock:A2", target=f"plate:A{column}", volume="100 uL")
handler.transfer(source="stock:A2", target="plate:A8", volume=last)
handler.discard_tips()
for column in span(2, 8):
    handler.pick_up_tips()
    handler.transfer(source=f"plate:A{column - 1}", target=f"plate:A{column}", volume="100 uL")
    handler.mix(wells=f"plate:A{column}", volume="100 uL")
    handler.discard_tips()
for column in span(1, 8):
    report(well=f"A{column}", volume=handler.get_volume(f"plate:A{column}").volume)
