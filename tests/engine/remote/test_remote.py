import itertools
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import httpx
import pytest
from bench import OFF, ON, REACTION, READY, dose, microwave, outcomes, sent, step
from loopback import serving
from terminal import start, wait_until

from sciborg_evals._crash.dispenser import Dispenser, DispenserSimulator
from sciborg_graph import InputError, Lab, Place, Stopped
from sciborg_graph._journal import locks
from sciborg_graph._remote import client
from sciborg_graph._remote.api import host_app
from sciborg_graph._remote.host import Host
from sciborg_graph._serving import Server
from sciborg_instruments.microwave import Microwave
from sciborg_instruments.motor import Motor

TOKEN = "a-token-for-these-tests"
SIGNED = {"Authorization": f"Bearer {TOKEN}"}
COMMANDS = [each["command"] for each in REACTION]


@pytest.fixture
def far(tmp_path, monkeypatch):
    """The server's home."""
    monkeypatch.setenv("SCIBORG_TOKEN", TOKEN)
    return tmp_path / "far"


@pytest.fixture
def host(far, monkeypatch):
    """Serves one instrument from this process, and gives its URL."""
    with ExitStack() as stack:

        def serve(name="microwave", instrument=None, lease=10):
            with monkeypatch.context() as patch:
                patch.setenv("SCIBORG_HOME", str(far))
                hosted = Host(Lab({name: instrument or Microwave(speed=1e6)}), lease)
            stack.enter_context(closing(hosted))
            server = stack.enter_context(Server(host_app(hosted, TOKEN), on_exit=hosted.end))
            return f"{server.url}/instruments/{name}"

        yield serve


@pytest.fixture
def host_process(started, far, tmp_path):
    def begin(speed, port=0, lease="10 s"):
        (tmp_path / "far.toml").write_text(
            f'[instruments.microwave]\nuse="microwave"\nspeed={speed}'
        )
        options = ["--lab", tmp_path / "far.toml", "--port", port, "--lease", lease]
        process, found = started("host", *options, env=os.environ | {"SCIBORG_HOME": str(far)})
        return process, found["instruments"]["microwave"]

    return begin


def at(url):
    return Lab({"microwave": Microwave().served_at(url)})


def post(url, route, **body):
    return httpx.post(f"{url}/{route}", json=body, headers=SIGNED, trust_env=False)


@contextmanager
def proxy_to(url, meddle):
    """`meddle(path, forward)` gives the reply, and `forward()` the real server's."""
    base, _, name = url.partition("/instruments/")
    headers = SIGNED | {"Content-Type": "application/json"}

    def answer(request, body):
        def forward():
            real = session.request(
                request.command, base + request.path, content=body, headers=headers
            )
            return real.status_code, real.content

        return meddle(request.path, forward)

    with httpx.Client(trust_env=False) as session, serving(answer) as proxy:
        yield Lab({name: Dispenser().served_at(f"{proxy}/instruments/{name}")})


def test_a_url_alone_is_enough_and_approval_resumes(host, far, home, make_agent, tmp_path):
    (tmp_path / "lab.toml").write_text(f'[instruments.microwave]\nurl = "{host()}"')
    assert (
        make_agent(Lab.load(tmp_path / "lab.toml")).run(plan=REACTION, run_id="r").status
        == "waiting"
    )
    with make_agent().for_run("r") as agent:
        record = agent.resume("r", yes=True)
    assert (record.steps[-1].result["conversion"], record.steps[-1].simulated) == (82.32, True)
    assert (sent(far), sent(home)) == (COMMANDS, [])
    assert TOKEN.encode() not in b"".join(path.read_bytes() for path in home.glob("ledger*"))


def test_its_chart_and_schemas_need_the_token(host):
    url = host()
    assert httpx.get(url, trust_env=False).status_code == 401
    about = httpx.get(url, headers=SIGNED, trust_env=False).json()
    assert about["commands"]["load_vial"]["schema"]["properties"]["vial"]["maximum"] == 10
    assert {"open_lid", "overheat"} <= {step["event"] for step in about["chart"]["transitions"]}


def test_the_server_enforces_the_machine_keys_leases_and_approval(host, far):
    url = host()
    lease = post(url, "lease", holder="me").json()["lease"]

    def send(key, command, **more):
        body = {"lease": lease, "key": key, "command": command} | more
        while (reply := post(url, "commands", **body)).json().get("outcome") == "running":
            pass
        return reply.json().get("outcome", reply.status_code)

    assert send("a", "open_lid") == "refused"
    assert [send("b", "allocate_session") for _ in range(2)] == ["done", "done"]
    assert send("b", "open_lid") == 400
    assert send("c", "open_lid", lease="another") == 410
    assert post(url, "lease", holder="someone else").status_code == 409
    for number, each in enumerate(READY[1:]):
        assert send(str(number), each["command"], args=each["args"]) == "done"
    assert send("d", "heat_vial") == "refused"
    assert sent(far) == COMMANDS[:5]


def test_a_large_move_by_the_servers_own_limit_needs_a_person(host, make_agent):
    url = host("samX", Motor(max_step=5))
    agent = make_agent(Lab({"samX": Motor().served_at(url)}))
    assert agent.run(plan=[step("move_to", "samX", position=4)]).status == "done"
    record = agent.run(plan=[step("move_to", "samX", position=20)], yes=True)
    assert (record.status != "done", record.state["samX"]["data"]["position"]) == (True, 4)


def test_lost_replies_repeat_nothing_even_with_no_read_back(host, far, make_agent):
    turns = itertools.count()

    def lose_two_in_three(path, forward):
        reply = forward()
        return None if path.endswith("commands") and next(turns) % 3 < 2 else reply

    with proxy_to(host("dispenser", Dispenser()), lose_two_in_three) as lab:
        plan = [step("dispense", "dispenser", well=n) for n in (1, 2, 3)]
        record = make_agent(lab).run(plan=plan, yes=True)
    assert record.status == "done", record.answer
    logged = DispenserSimulator(Place("dispenser", far), {}).log()
    assert [entry["args"]["well"] for entry in logged] == [1, 2, 3]


def test_a_second_client_is_told_who_has_it(host, make_agent, far):
    url = host()
    post(url, "lease", holder="night-shift")
    record = make_agent(at(url)).run(plan=READY)
    assert (record.status, "night-shift" in record.answer, sent(far)) == ("refused", True, [])


def test_a_killed_clients_lease_expires_and_stops_the_device(host, far, make_agent, tmp_path):
    url = host(instrument=Microwave(speed=1), lease=1)
    (tmp_path / "lab.toml").write_text(f'[instruments.microwave]\nurl = "{url}"')
    (tmp_path / "plan.json").write_text(json.dumps(REACTION))
    files = ["--lab", tmp_path / "lab.toml", "--plan", tmp_path / "plan.json"]
    with start("run", *files, "--yes", "--run-id", "r") as process:
        try:
            wait_until(lambda: "heat_vial" in sent(far))
            time.sleep(1.5)
            assert microwave(far).state()["heater"] == "heating"
        finally:
            process.kill()
    wait_until(lambda: microwave(far).state()["heater"] == "idle")
    with make_agent().for_run("r") as agent:
        wait_until(lambda: outcomes(agent.resume("r"))[-1] == ("heat_vial", "failed"))
    assert sent(far).count("heat_vial") == 1


def test_a_client_killed_in_a_step_gets_its_result_from_the_server(host, far, make_agent, tmp_path):
    url = host(instrument=Microwave(speed=3000))
    (tmp_path / "lab.toml").write_text(f'[instruments.microwave]\nurl = "{url}"')
    (tmp_path / "plan.json").write_text(json.dumps(REACTION))
    files = ["--lab", tmp_path / "lab.toml", "--plan", tmp_path / "plan.json"]
    with start("run", *files, "--yes", "--run-id", "r") as process:
        wait_until(lambda: "heat_vial" in sent(far))
        process.kill()
    with make_agent().for_run("r") as agent:
        heated = agent.resume("r").steps[5]
    assert (heated.settled_by, heated.result["vial"], sent(far)) == ("its server", 3, COMMANDS)


def test_a_server_killed_in_a_step_repeats_nothing(host_process, far, make_agent):
    process, url = host_process(speed=1500)
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(make_agent(at(url)).run, plan=REACTION, yes=True)
        wait_until(lambda: "heat_vial" in sent(far))
        process.kill()
        process.wait()
        host_process(speed=1500, port=httpx.URL(url).port)
        assert run.result().status == "done", run.result().answer
    assert sent(far) == COMMANDS


@pytest.mark.parametrize("reply", [(200, b"<html>"), (200, {"outcome": "done"}), (500, {}), None])
def test_nonsense_in_place_of_a_receipt_is_never_taken_for_one(
    host, make_agent, monkeypatch, reply
):
    monkeypatch.setattr(client, "PATIENCE_SECONDS", 0.2)

    def meddle(path, forward):
        return reply if path.endswith("commands") else forward()

    with proxy_to(host("dispenser", Dispenser()), meddle) as lab:
        record = make_agent(lab).run(plan=[step("dispense", "dispenser", well=1)], yes=True)
    assert (record.status, outcomes(record)) == ("waiting", [("dispense", "in_doubt")])


def test_a_server_that_is_down_or_a_wrong_token_runs_nothing(host, make_agent, monkeypatch, far):
    with serving(lambda *_: None) as gone:
        pass
    record = make_agent(at(f"{gone}/instruments/microwave")).run(plan=READY)
    assert (record.status, "cannot be read" in record.answer) == ("refused", True)
    monkeypatch.setenv("SCIBORG_TOKEN", "not-the-token")
    assert "does not take the token" in make_agent(at(host())).run(plan=READY).answer
    assert sent(far) == []


def test_a_server_cannot_have_us_import_a_module(host, tmp_path):
    (tmp_path / "lab.toml").write_text(f'[instruments.d]\nurl = "{host("d", Dispenser())}"')
    with pytest.raises(InputError, match="If you trust that name"):
        Lab.load(tmp_path / "lab.toml")


def test_a_clients_lease_keeps_runs_on_the_servers_host_off_the_device(host, make_agent, hardware):
    heater = hardware.lab.instruments["heater"]
    remote, local = (
        Lab({"heater": heater.served_at(host("heater", heater))}),
        make_agent(hardware.lab),
    )
    with make_agent(remote).open() as run:
        assert run.call("heater", "switch_on").outcome == "done"
        assert "heater is held by the run" in local.run(plan=[OFF], run_id="local").answer
        assert [run.call("heater", name).outcome for name in ("stop", "switch_on")] == ["done"] * 2
    assert local.resume("local").status == "done"


def test_a_stop_at_the_server_ends_its_clients_run(host, make_agent, hardware, tmp_path):
    heater = hardware.lab.instruments["heater"]
    agent = make_agent(Lab({"heater": heater.served_at(host("heater", heater))}))
    with pytest.raises(Stopped), agent.open("r") as run:
        run.map([ON, OFF], key="first")
        # Only what the server's own host would see: the flag on the device's lock.
        locks.request_stop(locks.device_lock(tmp_path, f"bench:{tmp_path}/heater"))
        run.call("heater", "switch_on")
        run.call("heater", "switch_on")
    assert (agent.record("r").status, hardware.sent()) == ("stopped", ["switch_on", "switch_off"])


def test_a_stop_at_the_server_voids_what_a_waiting_client_had_asked(
    host, make_agent, hardware, tmp_path
):
    pump = hardware.lab.instruments["pump"]
    agent = make_agent(Lab({"pump": pump.served_at(host("pump", pump))}))
    agent.run(plan=[dose(1)], run_id="r")
    agent.reply("r", yes=True)
    locks.flag_runs(tmp_path / "far")
    assert ("last stop at its server" in agent.resume("r").answer, hardware.sent()) == (True, [])
