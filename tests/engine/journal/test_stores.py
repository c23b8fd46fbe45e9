"""What a shared database adds, and what must hold under contention on either store."""

import json
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from bench import REACTION, READY, microwave, sent, step
from terminal import record_of, start, wait_until

from sciborg_graph import Agent, Busy, InputError, Lab, StorageError
from sciborg_graph._journal.store import open_store
from sciborg_graph._report.archive import export_run, verify_archive
from sciborg_graph._report.verify import verify_run
from sciborg_instruments.detector import Detector
from sciborg_instruments.microwave import Microwave


def heatings(name, count):
    values = {"temperature": 30, "pressure": 1}
    settings = [step("set_heating", name, duration=n, **values) for n in range(1, count + 1)]
    return [step("allocate_session", name), *settings]


def test_twenty_runs_at_once_lose_no_receipt(either_store):
    def run(number):
        with Agent(Lab({f"oven{number}": Microwave()})) as agent:
            return agent.run(plan=heatings(f"oven{number}", 9), run_id=f"run{number}")

    with ThreadPoolExecutor(20) as pool:
        records = list(pool.map(run, range(20)))
    with open_store() as store:
        for record in records:
            assert [s.receipt for s in record.steps] == [f"r{n}" for n in range(1, 11)]
            assert verify_run(store.ledger, record.run_id, record.ledger_head).altered is None


def test_a_contested_instrument_has_one_holder(either_store, tmp_path, monkeypatch):
    inside, numbers = [], []

    def contend(host):
        with open_store() as store:
            for _ in range(5):
                try:
                    lease = store.lease_device("serial:1", store.home, "oven", f"run{host}")
                except Busy:
                    continue
                inside.append(host)
                lease.check()
                numbers.append((lease.number, len(inside)))
                inside.remove(host)
                lease.release()

    if either_store == "postgres":
        # Each thread is a host of its own, so that only the database keeps them apart.
        own = lambda *_: tmp_path / f"{threading.get_ident()}.lock"  # noqa: E731
        monkeypatch.setattr("sciborg_graph._journal.locks.device_lock", own)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(contend, range(8)))
    assert len(numbers) >= 5
    assert numbers == [(number, 1) for number in range(1, len(numbers) + 1)]


def test_a_run_begun_on_one_host_resumes_on_another(postgres, make_agent, home, tmp_path):
    assert make_agent().run(plan=REACTION, run_id="r").status == "waiting"
    assert not list(home.glob("*.sqlite"))
    with Agent.for_run("r", home=tmp_path / "other", database=postgres.url) as other:
        assert other.resume("r", yes=True).steps[-1].result["conversion"] == 82.32
    assert sent(home) == [each["command"] for each in REACTION]


def test_another_host_sees_a_run_is_held_and_can_stop_it(postgres, home, tmp_path, monkeypatch):
    (tmp_path / "lab.toml").write_text('[instruments.microwave]\nuse = "microwave"\nspeed = 1')
    (tmp_path / "plan.json").write_text(json.dumps(REACTION))
    files = ["--lab", tmp_path / "lab.toml", "--plan", tmp_path / "plan.json"]
    with start("run", *files, "--yes", "--run-id", "r") as process:
        try:
            wait_until(lambda: "heat_vial" in sent(home))
            postgres.restart()
            monkeypatch.setenv("SCIBORG_HOME", str(tmp_path / "other"))
            with Agent.for_run("r") as other:
                wait_until(lambda: other.record("r").status == "running")
                with pytest.raises(Busy, match=f"process {process.pid} .* on "):
                    other.resume("r")
            assert "Told the run r to stop" in record_of("stop")[1]["answer"]
            assert process.wait(30) == 1
        finally:
            process.kill()
    assert microwave(home).state()["heater"] == "idle"


def test_a_run_rides_out_a_restart_of_the_server(postgres, make_agent, home):
    def restart(event):
        if event["event"] == "step" and event["command"] == "load_vial":
            postgres.restart()

    assert make_agent(on_event=restart).run(plan=REACTION, yes=True).status == "done"
    assert sent(home) == [each["command"] for each in REACTION]


def test_a_holder_that_lost_its_lease_cannot_act(postgres, make_agent, home):
    def usurp(event):
        if event["event"] == "receipt":
            postgres.execute("UPDATE sciborg.locks SET lease = lease + 1")

    record = make_agent(on_event=usurp).run(plan=READY)
    assert ("was lost" in record.answer, sent(home)) == (True, ["allocate_session"])


@pytest.mark.parametrize("url", ["mysql://me:secret@x/y", "postgresql://me:secret@[/y"])
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(InputError, match="postgresql://") as error:
        Agent(Lab({}), database=url)
    assert "secret" not in str(error.value)


def test_a_wrong_password_is_named_and_not_shown(postgres, make_agent, home):
    agent = make_agent(database=postgres.url.replace("sciborg:", "sciborg:secret"))
    with pytest.raises(StorageError, match="password") as error:
        agent.run(plan=READY)
    assert ("secret" in str(error.value), sent(home)) == (False, [])


def test_a_database_from_a_newer_release_is_left_alone(postgres, make_agent):
    make_agent().run(plan=READY[:1])
    postgres.execute("UPDATE sciborg.format SET version = 99")
    with pytest.raises(StorageError, match="Upgrade"):
        make_agent().run(plan=READY)


@pytest.fixture
def archive(make_agent, tmp_path):
    plan = [step("take_dark", "detector", exposure=1)]
    agent = make_agent(Lab({"detector": Detector(folder=tmp_path / "frames", size=360)}))
    record = agent.run(plan=plan, run_id="r")
    with open_store() as store:
        assert export_run(store, "r", tmp_path / "r.zip").altered is None
    next((tmp_path / "frames").iterdir()).unlink()
    return tmp_path / "r.zip", record.ledger_head


def test_an_archive_verifies_anywhere(either_store, archive, tmp_path, monkeypatch):
    monkeypatch.setenv("SCIBORG_HOME", str(tmp_path / "nowhere"))
    monkeypatch.delenv("SCIBORG_DATABASE", raising=False)
    code, record = record_of("verify", archive[0], "--head", archive[1])
    assert (code, record["result"]["artifacts"], record["run_id"]) == (0, 1, "r")


@pytest.mark.parametrize(
    ("member", "old", "new", "message"),
    [
        ("ledger.jsonl", b"take_dark", b"take_lark", "of the ledger"),
        (".tif", b"Simulated", b"Stimulate", "tif of r1 was altered"),
        ("record.json", b'"done"', b'"failed"', "record.json"),
        ("manifest.json", b"files/1", b"files/2", "not in the archive"),
    ],
)
def test_a_changed_archive_is_caught(archive, tmp_path, member, old, new, message):
    with zipfile.ZipFile(archive[0]) as source, zipfile.ZipFile(tmp_path / "x.zip", "w") as copy:
        for name in source.namelist():
            content = source.read(name)
            copy.writestr(name, content.replace(old, new) if name.endswith(member) else content)
    assert message in verify_archive(tmp_path / "x.zip")[1].altered


def test_what_is_no_archive_is_bad_input(archive, tmp_path):
    (tmp_path / "cut.zip").write_bytes(archive[0].read_bytes()[:500])
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as other:
        other.writestr("manifest.json", "[]")
    for name in ("cut.zip", "other.zip", "absent.zip"):
        with pytest.raises(InputError, match=name):
            verify_archive(tmp_path / name)
