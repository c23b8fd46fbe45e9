import sys

import pytest

from sciborg_graph import Agent, InputError, Lab, stop_everything

REST = """
[instruments.m]
use = "motor"
[instruments.n]
use = "motor"
[[interlocks]]
reason = "post"
keep_out = {"d.position" = [1, 2], "n.position" = [1, 2]}
"""


@pytest.fixture
def lab_with(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(table):
        (tmp_path / "lab.toml").write_text(f'approve = ["m"]\n[instruments.d]\n{table}{REST}')
        return Lab.load(tmp_path / "lab.toml")

    return load


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('use = "nowhere:Oven"\nport = 1', "Cannot import nowhere:Oven"),
        ('use = "json:Oven"', "json has no 'Oven'"),
        ('use = "json:loads"', "not a subclass"),
        ('use = "mcp"\ncommand = ["no-such-program"]', "no-such-program does not answer"),
    ],
)
def test_an_instrument_that_cannot_be_made_is_named_and_the_rest_works(
    lab_with, make_agent, tmp_path, table, said
):
    agent = make_agent(lab_with(table))
    with pytest.raises(InputError, match=f"d cannot be used.*{said}"):
        agent.run(protocol="d.heat(1)")
    record = agent.run(protocol="m.move_to(1)", yes=True)
    assert (record.status, said in record.state["d"]["data"]["problem"]) == ("done", True)
    assert agent.run(protocol="n.move_to(1.5)").status == "refused"
    assert "d DID NOT STOP" in stop_everything(agent.lab, home=tmp_path).answer


def test_a_run_resumes_without_an_instrument_only_if_it_began_so(lab_with, make_agent, tmp_path):
    home = tmp_path / "resumed"
    with Agent(lab_with('use = "motor"'), home=home) as agent:
        had_it = agent.run(protocol="m.move_to(1)").run_id
    with Agent(lab_with('use = "nowhere:Oven"'), home=home) as agent:
        lacked_it = agent.run(protocol="m.move_to(1)").run_id
    with pytest.raises(InputError, match="Cannot import"):
        Agent.for_run(had_it, home=home)
    (tmp_path / "lab.toml").unlink()
    with Agent.for_run(lacked_it, home=home) as agent:
        assert agent.resume(lacked_it, yes=True).status == "done"
