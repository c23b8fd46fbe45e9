import re
import sys
import types
from pathlib import Path

import pytest

from sciborg_graph import Lab, load_plan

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


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
