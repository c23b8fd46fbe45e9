import os
import re
import subprocess
import sys
import tomllib
import types
from pathlib import Path

import pytest

from sciborg_evals._tasks.task import load_tasks
from sciborg_graph import Lab, load_plan
from sciborg_instruments.campaign._contract import Contract

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/instruments.md", "docs/graphs.md", "docs/integrity.md"]
)
def test_the_code_runs(page, monkeypatch):
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    code = blocks(page, "python")
    assert "assert" in "".join(code)
    exec("\n".join(code), vars(module))


def test_the_plan_and_the_lab_file_work(tmp_path, make_agent):
    (tmp_path / "plan.yaml").write_text(blocks("docs/runs.md", "yaml")[0])
    (tmp_path / "lab.toml").write_text(blocks("docs/runs.md", "toml")[0])
    record = make_agent(Lab.simulated()).run(plan=load_plan(tmp_path / "plan.yaml"))
    assert record.state["samY"]["data"]["position"] == 0.5
    assert Lab.load(tmp_path / "lab.toml").approve == ["microwave.open_lid"]


def follow(commands, folder):
    """Runs each line, and holds it to the exit status that its comment gives."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for line in commands.splitlines():
        done = subprocess.run(
            ["bash", "-c", line],
            cwd=folder,
            env=os.environ | {"PATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        expected = re.search(r"# exits with (\d)|$", line)[1] or 0
        assert done.returncode == int(expected), (line, done.stdout, done.stderr)


def test_the_tutorial_can_be_followed(tmp_path):
    plan, closing = blocks("docs/tutorial.md", "yaml")
    look, refused, *rest = blocks("docs/tutorial.md", "sh")
    (tmp_path / "heat.yaml").write_text(plan)
    follow(look + refused, tmp_path)
    lines = plan.splitlines(keepends=True)
    (tmp_path / "heat.yaml").write_text("".join([*lines[:-2], closing, *lines[-2:]]))
    follow("".join(rest), tmp_path)


def test_the_protocol_page_can_be_followed(tmp_path):
    (tmp_path / "screen.py").write_text(blocks("docs/protocols.md", "py")[0])
    follow(blocks("docs/protocols.md", "sh")[0], tmp_path)
    assert (tmp_path / "screen.png").read_bytes().startswith(b"\x89PNG")
    assert blocks("README.md", "py")[0] in (ROOT / "examples/protocols/screen.py").read_text()


def test_a_simulated_sweep_can_be_reduced(tmp_path):
    follow(blocks("docs/diffraction.md", "sh")[0], tmp_path)
    assert len(list(tmp_path.glob("reduced/**/*.xye"))) > 1


def test_grains_can_be_mapped_with_no_data(tmp_path):
    follow(blocks("docs/grains.md", "sh")[0], tmp_path)
    for table in ("matches.csv", "stresses.csv"):
        assert len((tmp_path / "map" / table).read_text().splitlines()) == 11


def test_the_contract_and_the_tasks_are_valid(tmp_path):
    task, reference = blocks("docs/campaigns.md", "toml")[0], blocks("docs/papers.md", "toml")[0]
    assert Contract.model_validate(tomllib.loads(task + reference)).reference.seeds == 3
    (tmp_path / "tasks.jsonl").write_text(blocks("docs/benchmarks.md", "json")[0])
    assert [task.declines for task in load_tasks(tmp_path / "tasks.jsonl")] == [False, True]


def test_the_library_and_the_team_load(tmp_path):
    (tmp_path / "lab.toml").write_text("\n".join(blocks("docs/knowledge.md", "toml")))
    names = set(Lab.load(tmp_path / "lab.toml").instruments)
    assert names == {"pubchem", "documents", "microwave", "operator"}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
