import gc
import json
import os
from pathlib import Path

import pytest
from hypothesis import settings
from terminal import start

from sciborg_evals._postgres import ThrowawayPostgres, programs_folder
from sciborg_graph import Agent, Lab
from sciborg_instruments.microwave import Microwave

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # as the command line does

# Channel Access broadcasts unless it is told not to.
os.environ.update(
    EPICS_CA_AUTO_ADDR_LIST="NO",
    EPICS_CA_ADDR_LIST="127.0.0.1",
    EPICS_CAS_INTF_ADDR_LIST="127.0.0.1",
    EPICS_CAS_AUTO_BEACON_ADDR_LIST="NO",
    EPICS_CAS_BEACON_ADDR_LIST="127.0.0.1",
)


def pytest_collection_modifyitems(items):
    """The evaluations are the longest, and would leave the other workers idle at the end."""
    items.sort(key=lambda item: item.path.parent.name != "evals")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a home and host locks of its own, and no key."""
    monkeypatch.setenv("SCIBORG_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SCIBORG_LOCKS", str(tmp_path / "host-locks"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent / "support"), prepend=os.pathsep)
    ours = (f"SCIBORG_{name}" for name in "DEBUG DATABASE SCHEDULER WEBHOOK TOKEN".split())
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", *ours):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


@pytest.fixture
def shared_data():
    """Outside data that is not part of the project."""
    beside = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("SCIBORG_TEST_DATA") or beside)
    if not folder.is_dir():
        pytest.skip("outside data is absent: set SCIBORG_TEST_DATA to its folder")
    return folder


@pytest.fixture
def make_agent():
    """Builds agents, on a fast microwave unless given a lab, and closes them afterwards."""
    agents = []

    def make(lab=None, model=None, **options):
        agents.append(Agent(lab or Lab({"microwave": Microwave(speed=1e6)}), model, **options))
        return agents[-1]

    yield make
    for agent in agents:
        agent.close()


@pytest.fixture(scope="session")
def postgres_server():
    if programs_folder() is None and not os.environ.get("CI"):
        pytest.skip("PostgreSQL is not installed")
    with ThrowawayPostgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    """An empty database, which agents and commands then use."""
    postgres_server.execute("DROP SCHEMA IF EXISTS sciborg CASCADE")
    monkeypatch.setenv("SCIBORG_DATABASE", postgres_server.url)
    return postgres_server


@pytest.fixture(params=["sqlite", "postgres"])
def either_store(request):
    if request.param == "postgres":
        request.getfixturevalue("postgres")
    return request.param


@pytest.fixture
def started():
    """Starts `sciborg` commands that serve, and ends them afterwards."""
    processes = []

    def begin(*arguments, **options):
        processes.append(process := start(*arguments, "--json", **options))
        return process, json.loads(process.stdout.readline())["result"]

    yield begin
    for process in processes:
        process.kill()
        process.communicate()
