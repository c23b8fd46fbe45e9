"""The pages on graphs run, and the API reference is current."""

import re
import shutil
import sys
import types
from pathlib import Path

import pytest
import reference
from cell_bench import doses
from terminal import sciborg

ROOT = Path(__file__).parents[1]
CELL = ROOT / "examples" / "cell"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run python tests/support/reference.py"


@pytest.mark.parametrize("page", ["cell.md", "agents.md"])
def test_the_code_runs(page, monkeypatch):
    monkeypatch.setitem(sys.modules, "page", module := types.ModuleType("page"))
    exec("\n".join(blocks(page, "python")), vars(module))


def test_the_cell_page_shows_the_examples_own_code():
    source = (CELL / "cell.py").read_text() + (CELL / "titrate.py").read_text()
    assert [code in source for code in blocks("cell.md", "py")] == [True] * 3


def test_the_cell_runs_from_the_command_line(tmp_path, monkeypatch, home):
    monkeypatch.chdir(shutil.copytree(CELL, tmp_path / "cell"))
    lines = blocks("cell.md", "sh")[0].splitlines()
    codes = [sciborg(*line.partition("#")[0].split()[1:]).returncode for line in lines]
    assert (codes, doses(home)) == ([3, 0], [("B2", 30)])
