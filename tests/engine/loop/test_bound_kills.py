"""A graph of one's own, in a process that is really killed."""

import signal
import subprocess
import sys

import pytest
from cell_bench import doses

SCRIPT = """
import os, signal, sqlite3, sys
from cell_bench import cell
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from sciborg_graph import Agent

kind, path, dies = sys.argv[1], sys.argv[2], sys.argv[3] == "dies"
agent, config = Agent(cell.make_cell()), {"configurable": {"thread_id": "t", "yes": True}}


class Lagging(SqliteSaver):
    def put(self, config, checkpoint, metadata, versions):
        return super().put(config, checkpoint, metadata, versions) if keeps(metadata) else config


def keeps(metadata):
    return not dies or metadata["step"] < 1


def dose(state):
    agent.bind().handler.dispense(reagent="dye", wells=["A1"], volumes=[state["round"]])
    if dies and state["round"] == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return {"round": state["round"] + 1}


builder = StateGraph(dict).add_node(dose).add_edge(START, "dose")
builder.add_conditional_edges("dose", lambda state: END if state["round"] > 4 else "dose")
in_a_file = Lagging(sqlite3.connect(path, check_same_thread=False))
graph = builder.compile(InMemorySaver() if kind == "memory" else in_a_file)
graph.invoke({"round": 1} if dies or kind == "memory" else None, config, durability="sync")
print(agent.record(config).status, len(agent.record(config).steps))
"""


@pytest.mark.parametrize("saver", ["memory", "sqlite"])
def test_no_dose_is_repeated_though_checkpoints_are_lost(saver, tmp_path, home):
    def run(fate):
        command = [sys.executable, "-c", SCRIPT, saver, tmp_path / "own.sqlite", fate]
        return subprocess.run(command, capture_output=True, text=True)

    assert run("dies").returncode == -signal.SIGKILL
    resumed = run("lives")
    assert resumed.stdout == "done 4\n", resumed.stderr
    assert doses(home) == [("A1", volume) for volume in (1, 2, 3, 4)]
