"""A liquid handler, a plate reader and a heater-shaker, on PyLabRobot's simulated backends."""

from pylabrobot import resources
from pylabrobot.heating_shaking import HeaterShaker, HeaterShakerChatterboxBackend
from pylabrobot.liquid_handling import LiquidHandler, LiquidHandlerChatterboxBackend
from pylabrobot.plate_reading import PlateReader
from pylabrobot.plate_reading.chatterbox import PlateReaderChatterboxBackend

deck = resources.STARLetDeck()
racks = resources.TIP_CAR_480_A00("racks")
racks[0] = resources.hamilton_96_tiprack_300uL_filter("tips")
deck.assign_child_resource(racks, rails=3)
plates = resources.PLT_CAR_L5AC_A00("plates")
plates[0] = resources.cor_96_wellplate_360uL_Fb("plate")
plates[1] = stock = resources.cor_96_wellplate_2mL_Vb("stock")
deck.assign_child_resource(plates, rails=15)
stock.get_well("A1").tracker.set_volume(500)  # dye
stock.get_well("A2").tracker.set_volume(1800)  # water
handler = LiquidHandler(LiquidHandlerChatterboxBackend(), deck)

reader = PlateReader("reader", 1, 1, 1, PlateReaderChatterboxBackend())
reader.assign_child_resource(resources.cor_96_wellplate_360uL_Fb("assay"))
shaker = HeaterShaker(
    "shaker", 1, 1, 1, HeaterShakerChatterboxBackend(), resources.Coordinate.zero()
)
