"""Settings, the served simulator, and IOCs that are not ours."""

import threading

import pytest
from caproto.threading.client import Context
from terminal import sciborg

from sciborg_graph import InputError, Place
from sciborg_instruments.motor import Motor, _channel_access


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"low": 5, "high": "4 mm"}, "must be below high"),
        ({"high": float("nan")}, "finite number"),
        ({"high": True}, "finite number"),
        ({"high": "5 parsnips"}, "not a known unit"),
        ({"high": "90 deg"}, "Set unit"),
        ({"max_velocity": "-1 mm/s"}, "more than 0"),
        ({"max_step": 0}, "more than 0"),
        ({"max_jog": "3 mm"}, "does not convert to s"),
        ({"pv": "bl:m1.RBV"}, "with no field"),
        ({"max_speed": 3}, "Did you mean"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        Motor(**settings)


def test_one_record_has_one_address_and_no_connection_until_used(home):
    threads = threading.active_count()
    drivers = [Motor(pv=pv).driver(Place("m", home)) for pv in ("bl:m1", " bl:m1.VAL")]
    assert {driver.address for driver in drivers} == {"epics:bl:m1"}
    assert threading.active_count() <= threads


def test_the_records_unit_must_be_the_labs(served_axis):
    assert "its EGU is mm" in served_axis.run("move_to", {"unit": "um"}, position=1).answer
    assert "does not suit" in served_axis.run("move_to", {"high": "5 deg"}, position=1).answer
    assert served_axis.writes() == []
    assert served_axis.run("move_to", {"unit": "millimeter"}, position=1).status == "done"


def test_a_record_that_is_not_there_is_named(served_axis, monkeypatch):
    monkeypatch.setattr(_channel_access, "_CONNECT_SECONDS", 0.1)
    record = served_axis.run("move_to", {"pv": "sim:samW"}, position=1)
    assert (record.status, record.state["samX"]["states"]) == ("refused", ["disconnected"])
    assert "sim:samW does not answer" in record.answer


def test_optional_fields_may_be_absent_and_required_ones_may_not(served_axis):
    port = _channel_access.ChannelAccess("sim:samX")
    port.get(["RBV"])
    (absent,) = port._channels._context.get_pvs("sim:samX.ABSENT")
    port._channels._pvs["sim:samX.VMAX"] = absent
    assert port.get(["RBV"], ["VMAX", "EGU"]) == {"RBV": 0, "EGU": "mm"}
    with pytest.raises(ConnectionError, match=r"sim:samX\.VMAX does not answer"):
        port.get(["VMAX"])
    port.close()


def test_another_client_can_drive_the_served_record(served_axis):
    with Context() as context:
        motor, readback = context.get_pvs("sim:samX", "sim:samX.RBV")
        motor.write([7.0], wait=True, timeout=30)
        assert readback.read(timeout=30).data[0] == 7
    context.broadcaster.disconnect(wait=False)


def test_the_server_refuses_a_bad_port():
    done = sciborg("sim", "epics", "--port", 70000)
    assert (done.returncode, "from 1024 to 65535" in done.stderr) == (2, True)
