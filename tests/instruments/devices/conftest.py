import itertools
import shutil
import sys
from pathlib import Path

import pytest

from sciborg_graph import Lab

EXAMPLES = Path(__file__).parents[3] / "examples" / "devices"
_numbers = itertools.count()


@pytest.fixture
def example(tmp_path, monkeypatch):
    """A copy of the examples, whose modules are imported afresh."""
    folder = shutil.copytree(EXAMPLES, tmp_path / "devices")
    monkeypatch.setattr(sys, "path", [str(folder), *sys.path])
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    yield folder
    for name in ("beamline", "deck"):
        sys.modules.pop(name, None)


@pytest.fixture
def lab_of(tmp_path, monkeypatch):
    """A lab from its file's text, in which MODULE names a module with the given code."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(text, code=""):
        name = f"devices_{next(_numbers)}"
        (tmp_path / f"{name}.py").write_text(code)
        (tmp_path / "lab.toml").write_text(text.replace("MODULE", name))
        return Lab.load(tmp_path / "lab.toml"), sys.modules.get(name)

    return load
