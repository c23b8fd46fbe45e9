import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from bench import READY, microwave, outcomes, sent, step
from mcp import Client, StdioServerParameters, types
from terminal import COMMAND, wait_until

from sciborg_graph import Agent, InputError, Lab
from sciborg_graph._declaration.parameter import Parameter
from sciborg_graph._mcp import calls
from sciborg_graph._mcp.schemas import parameters
from sciborg_graph._mcp.server import LabServer
from sciborg_graph.testing import check


@pytest.fixture
def connect(tmp_path):
    def client(*flags, speed=1e6, **options):
        (tmp_path / "lab.toml").write_text(
            f'[instruments.microwave]\nuse="microwave"\nspeed={speed}'
        )
        arguments = [*COMMAND[1:], "mcp", "--lab", str(tmp_path / "lab.toml"), *flags]
        server = StdioServerParameters(command=COMMAND[0], args=arguments, env=dict(os.environ))
        return Client(server, **options)

    return client


async def names(client):
    listed = [tool.name.partition("__") for tool in (await client.list_tools()).tools]
    return {command for _, _, command in listed if command}


async def get_ready(client):
    for each in READY:
        result = await client.call_tool(f"microwave__{each['command']}", each["args"])
        assert not result.is_error, result.content


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_client_drives_the_microwave(connect, home, mode):
    asked, changed = [], asyncio.Event()

    async def person(_, params):
        asked.append(params.message)
        return types.ElicitResult(action="accept", content={"approve": len(asked) > 1})

    async def notice(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    async def drive():
        async with connect(
            mode=mode, elicitation_callback=person, message_handler=notice
        ) as client:
            assert await names(client) == {"allocate_session", "stop"}
            illegal = await client.call_tool("microwave__open_lid")
            assert (illegal.is_error, "Allowed now" in illegal.content[0].text) == (True, True)
            if mode == "legacy":
                await get_ready(client)
                await asyncio.wait_for(changed.wait(), 30)
            else:
                async with client.listen(tools_list_changed=True) as changes:
                    await get_ready(client)
                    await asyncio.wait_for(anext(aiter(changes)), 30)
            assert "heat_vial" in await names(client)
            assert (await client.call_tool("microwave__heat_vial")).is_error
            assert "heat_vial" not in sent(home)
            assert not (await client.call_tool("microwave__heat_vial")).is_error
            return await client.call_tool("microwave__get_conversion")

    receipt = json.loads(asyncio.run(drive()).content[1].text)
    assert (receipt["result"]["conversion"], receipt["receipt"]) == (82.32, "r9")
    assert "heat_vial() needs approval" in asked[0]


def test_with_no_form_a_person_approves_from_outside(connect, home):
    async def drive():
        async with connect("--all-tools") as client:
            assert await names(client) >= {"heat_vial", "unload_vial"}
            await get_ready(client)
            assert (await client.call_tool("microwave__heat_vial", {"approved": True})).is_error
            waits = [await client.call_tool("microwave__heat_vial") for _ in range(2)]
            (run,) = {re.search(r"resume (\S+)`", r.content[0].text)[1] for r in waits}
            assert "heat_vial" not in sent(home)
            with Agent.for_run(run) as agent:
                agent.resume(run, yes=True)
            return await client.call_tool("microwave__heat_vial")

    assert not asyncio.run(drive()).is_error
    assert sent(home).count("heat_vial") == 1


def test_a_heating_outlasts_a_clients_timeout_and_ends_at_a_stop_or_when_it_leaves(connect, home):
    def is_heating():
        return microwave(home).state()["heater"] == "heating"

    async def drive():
        told = asyncio.Event()

        async def progress(*_):
            told.set()

        async with connect("--yes", speed=1) as client:
            await get_ready(client)
            heat = asyncio.ensure_future(
                client.call_tool("microwave__heat_vial", {}, None, progress)
            )
            await asyncio.wait_for(told.wait(), 60)
            heat.cancel()
            told.clear()
            again = asyncio.ensure_future(
                client.call_tool("microwave__heat_vial", {}, None, progress)
            )
            await asyncio.wait_for(told.wait(), 60)
            assert (is_heating(), sent(home).count("heat_vial")) == (True, 1)
            assert not (await client.call_tool("microwave__stop")).is_error
            assert ((await again).is_error, is_heating()) == (True, False)
            heat = asyncio.ensure_future(client.call_tool("microwave__heat_vial"))
            await asyncio.to_thread(wait_until, is_heating)
            heat.cancel()
        await asyncio.to_thread(wait_until, lambda: not is_heating())

    asyncio.run(drive())


def test_a_protocol_is_a_tool_and_a_long_call_returns_in_time(make_agent, monkeypatch):
    server = LabServer(make_agent(Lab.simulated()))
    protocol = "wait('0.3 s')\nfor x in span(1, 2):\n    report(at=samX.move_to(x).position)"

    async def drive():
        async with Client(server._server) as client:
            listed = {tool.name for tool in (await client.list_tools()).tools}
            assert ("run_protocol" in listed, "analysis__peak" in listed) == (True, False)
            bad = await client.call_tool("run_protocol", {"protocol": "import os"})
            assert (bad.is_error, "ine 1" in bad.content[0].text) == (True, True)
            with monkeypatch.context() as patch:
                patch.setattr(calls, "REPLY_SECONDS", 0)
                early = (
                    await client.call_tool("run_protocol", {"protocol": protocol})
                ).structured_content
            assert early["status"] == "running"
            return await client.call_tool("get_outcome", {"run_id": early["run_id"]})

    with server._overview:
        assert asyncio.run(drive()).structured_content["result"]["table"] == [{"at": 1}, {"at": 2}]


def test_references_in_a_schema_are_followed():
    speed = {"type": "number", "maximum": 5}
    mode = {"anyOf": [{"$ref": "#/definitions/Mode"}, {"type": "null"}]}
    own = {
        "properties": {"speed": {"$ref": "#/definitions/Speed"}, "mode": mode},
        "required": ["speed"],
    }
    parts = {"Own": own, "Speed": speed, "Mode": {"enum": ["fast", "slow"]}}
    found = parameters({"$ref": "#/definitions/Own", "definitions": parts}, {"speed": "mm/s"}, {})
    speed, mode = (Parameter(each.name, each.annotation, each.default) for each in found)
    assert (speed.range({}), speed.required, mode.choices) == (
        "at most 5 mm/s",
        True,
        ["fast", "slow"],
    )


OVERLAY = """
states = ["closed", "open"]
stop = "abort"
tools.open-drawer = {consequence = "reversible", from = "closed", to = "open"}
tools.close = {consequence = "reversible", from = "open", to = "closed"}
[instruments.reader.tools.read]
consequence = "information"
from = "closed"
units = {wavelength = "nm"}
bounds = {wavelength = [200, 900]}
"""


@pytest.fixture(scope="module")
def mount(tmp_path_factory):
    def load(overlay):
        folder = tmp_path_factory.mktemp("mounted")
        program = [
            sys.executable,
            str(Path(__file__).parents[2] / "support/plate_reader.py"),
            "log",
        ]
        head = f'[instruments.reader]\nuse = "mcp"\ncommand = {json.dumps(program)}\n'
        (folder / "lab.toml").write_text(head + overlay)
        return Lab.load(folder / "lab.toml"), folder / "log"

    return load


@pytest.fixture(scope="module")
def mounted(mount):
    return mount(OVERLAY)


@pytest.fixture
def reader(mounted, make_agent):
    lab, log = mounted
    log.write_text("")
    return make_agent(lab), lambda: log.read_text().splitlines()


def test_a_mounted_server_is_gated_by_the_chart_laid_over_it(reader):
    agent, log = reader
    read = step("read_x", "reader", wavelength="0.45 um")
    assert "it is open" in agent.run(plan=[step("open_drawer", "reader"), read]).answer
    assert "200 to 900 nm" in agent.run(plan=[step("read_x", "reader", wavelength=5)]).answer
    odd = step("read_x", "reader", wavelength=300, well={"row": "A"})
    assert agent.run(plan=[odd]).status == "refused"
    assert log() == []
    record = agent.run(plan=[step("open_drawer", "reader"), step("close_x", "reader"), read])
    assert record.steps[-1].result == {"absorbance": 0.45}
    assert log() == ["open", "close", "read 450 top"]


def test_a_tool_with_no_class_needs_approval_and_resumes_from_the_stored_lab(reader):
    agent, log = reader
    assert agent.run(plan=[step("bleach", "reader")], run_id="r").status == "waiting"
    assert log() == []
    with Agent.for_run("r") as stored:
        assert stored.resume("r", yes=True).status == "done"
    assert log() == ["bleach"]


def test_a_server_that_dies_in_a_call_leaves_it_in_doubt(reader):
    agent, log = reader
    record = agent.run(plan=[step("bleach", "reader", dies=True)], yes=True)
    assert (outcomes(record), log().count("bleach")) == ([("bleach", "in_doubt")], 1)


def test_images_and_resources_become_artifacts_and_progress_is_passed_on(mounted, make_agent):
    events = []
    agent = make_agent(mounted[0], on_event=events.append)
    [receipt] = agent.run(plan=[step("photograph", "reader")], yes=True).steps
    assert [Path(file).read_bytes() for file in receipt.result["files"]] == [b"pixels", b"A1,0.5"]
    assert (list(receipt.artifacts), receipt.result["files"][0][-4:]) == (
        receipt.result["files"],
        ".png",
    )
    assert [(e["fraction"], e["message"]) for e in events if e["event"] == "progress"] == [
        (0.25, "focusing")
    ]


def test_a_mounted_server_can_be_checked_without_being_called(mounted):
    mounted[1].write_text("")
    assert check(mounted[0], bound=200, examples=2, seconds=3).passed
    assert mounted[1].read_text() == ""


def test_a_mistake_in_the_overlay_is_named(mount):
    with pytest.raises(InputError, match=r"no tool 'bleech'\. Did you mean 'bleach'"):
        mount('tools.bleech = {consequence = "compute"}')


def test_a_server_that_does_not_start_is_named(tmp_path):
    (tmp_path / "lab.toml").write_text(
        '[instruments.x]\nuse = "mcp"\ncommand = ["no-such-program"]'
    )
    with pytest.raises(InputError, match="no-such-program does not answer"):
        Lab.load(tmp_path / "lab.toml")


def test_nothing_that_a_lab_prints_reaches_the_client(tmp_path):
    (tmp_path / "noisy.py").write_text(
        "import atexit, ctypes, os, sys\nfrom moody import Doser\n"
        "print('python'); print('kept', file=sys.__stdout__); os.write(1, b'descriptor')\n"
        "ctypes.CDLL(None).puts(b'buffered'); atexit.register(print, 'last')\n"
    )
    (tmp_path / "lab.toml").write_text('[instruments.doser]\nuse = "noisy:Doser"')
    paths = os.pathsep.join([str(tmp_path), *sys.path])
    ended = subprocess.run(
        [*COMMAND, "mcp", "--lab", str(tmp_path / "lab.toml")],
        input=b"",
        capture_output=True,
        env=os.environ | {"PYTHONPATH": paths},
        check=True,
    )
    assert (ended.stdout, b"descriptor" in ended.stderr) == (b"", True)
