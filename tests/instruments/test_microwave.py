import math

import pytest
from bench import READY, microwave, step

from sciborg_graph import DeviceError


def conversion(agent, *heatings):
    plan = []
    for minutes, celsius in heatings:
        plan += [
            step("set_heating", duration=minutes, temperature=celsius, pressure=1),
            step("heat_vial"),
        ]
    fresh = [step("open_lid"), step("unload_vial"), *READY[2:4]]
    return (
        agent.run(plan=[*fresh, *plan, step("get_conversion")], yes=True)
        .steps[-1]
        .result["conversion"]
    )


def test_conversion_follows_first_order_arrhenius_kinetics(make_agent):
    agent = make_agent()
    assert "simulation" in agent.run(plan=READY).answer
    assert conversion(agent, (20, 100)) == 50
    assert conversion(agent, (20, 100), (20, 100)) == conversion(agent, (40, 100)) == 75
    faster = math.log(1 - conversion(agent, (20, 110)) / 100) / math.log(0.5)
    assert faster == pytest.approx(math.exp(80_000 / 8.314 * (1 / 373.15 - 1 / 383.15)), rel=1e-3)


def test_the_simulator_itself_will_not_heat_empty_or_open_while_heating(home):
    device = microwave(home)
    device.allocate_session()
    with pytest.raises(DeviceError, match="no vial"):
        device.heat_vial(None)
    with device.changing() as state:
        state["heater"] = "heating"
    with pytest.raises(DeviceError, match="heating"):
        device.open_lid()
