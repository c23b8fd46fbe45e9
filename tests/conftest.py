import os
from pathlib import Path

import pytest
from hypothesis import settings

from sciborg_graph import Agent, Lab
from sciborg_instruments.microwave import Microwave

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Channel Access broadcasts unless it is told not to.
os.environ.update(
    EPICS_CA_AUTO_ADDR_LIST="NO",
    EPICS_CA_ADDR_LIST="127.0.0.1",
    EPICS_CAS_INTF_ADDR_LIST="127.0.0.1",
    EPICS_CAS_AUTO_BEACON_ADDR_LIST="NO",
    EPICS_CAS_BEACON_ADDR_LIST="127.0.0.1",
)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a home and host locks of its own, and no key."""
    monkeypatch.setenv("SCIBORG_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SCIBORG_LOCKS", str(tmp_path / "host-locks"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent / "support"))
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "SCIBORG_DEBUG"):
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
