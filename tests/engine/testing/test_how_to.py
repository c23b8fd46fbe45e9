"""Follows docs/checking.md as a reader would."""

import re
import subprocess
import sys
from pathlib import Path

from terminal import sciborg

PAGE = (Path(__file__).parents[3] / "docs" / "checking.md").read_text()


def replace_in(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_the_how_to(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    for code, name in re.findall(r"```(?:python|toml)\n(# (\S+)\n.*?)```", PAGE, re.S):
        Path(name).write_text(code)

    first = sciborg("check", "balance:Balance", "--out", "bugs")
    promised = re.search(r"\$ sciborg check balance:Balance\n(.*?)  Replay", PAGE, re.S)[1]
    assert (first.returncode, promised in first.stdout) == (1, True), first.stdout

    for diff in re.findall(r"```diff\n(.*?)```", PAGE, re.S):
        old, new = ("\n".join(re.findall(rf"(?m)^\{sign}(.*)", diff)) for sign in "-+")
        replace_in(Path("balance.py"), old, new)
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "2 passed" in tests.stdout, tests.stdout

    replace_in(Path("balance_driver.py"), "mass * 1000", "mass")
    last = sciborg("check", "--lab", "lab.toml", "--bound", 500, "--out", "bugs")
    assert (last.returncode, "the device disagrees" in last.stdout) == (1, True)
