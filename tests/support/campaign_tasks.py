"""Small tasks and scripted proposals for the campaign's tests."""

import json
import os
import textwrap
import time

import psutil

CONTRACT = """\
name = "Peak"
goal = "Guess where the peak is."
score = "closeness"
interface = { guess = [] }
metrics = { distance = { better = "lower" } }
limits = { seconds = 20 }
search = { evaluator = "evaluate.py", procedure = "Distance from the peak.", data = ["peak.txt"] }
final = { evaluator = "final.py", procedure = "Distance from another peak.", data = ["held/out.txt"] }
"""
PROGRAM = """\
# EVOLVE-BLOCK-START
X = 2.0
# EVOLVE-BLOCK-END


def guess():
    return X
"""
EVALUATOR = """\
def evaluate(candidate, context):
    distance = abs(candidate.guess() - float((context.task / "peak.txt").read_text()))
    return {"correct": True, "score": 10 - distance, "metrics": {"distance": distance}}
"""
FILES = {
    "task.toml": CONTRACT,
    "program.py": PROGRAM,
    "evaluate.py": EVALUATOR,
    "final.py": EVALUATOR.replace("peak.txt", "held/out.txt"),
    "peak.txt": "7.0\n",
    "held/out.txt": "7.25\n",
}


def write(folder, files):
    for name, text in files.items():
        if text is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(textwrap.dedent(text), encoding="utf-8")
    return folder


def peak_task(folder, changes=None):
    """The initial program scores 5, and X = 7 scores 10."""
    return write(folder / "task", FILES | (changes or {}))


def idea(above, **changes):
    fields = {
        "hypothesis": f"Moving X lifts the score above {above}.",
        "plan": ["Move X."],
        "target_rubrics": ["gain"],
        "rubrics": [{"id": "gain", "kind": "metric", "value": above}],
    }
    return json.dumps({k: v for k, v in (fields | changes).items() if v is not None})


def edit(search, replacement):
    return f"<<<<<<< SEARCH\n{search}\n=======\n{replacement}\n>>>>>>> REPLACE\n"


APPROVED = '{"approved": true, "problems": []}'


def survivors(mark, wait=5.0):
    """The processes whose command line still holds `mark`, after a moment for them to end."""
    deadline = time.monotonic() + wait
    while True:
        found = [
            process
            for process in psutil.process_iter(["cmdline"])
            if process.pid != os.getpid() and str(mark) in " ".join(process.info["cmdline"] or [])
        ]
        if not found or time.monotonic() >= deadline:
            return found
        time.sleep(0.05)


def playing(script, **by_opening):
    """A script in order, but for prompts that start with one of the words in `by_opening`."""
    replies, apart = iter(script), {"Sum": '{"conclusion": "X matters."}'} | by_opening

    def reply(request):
        opening = request["messages"][0]["content"].split()[0]
        said = apart[opening] if opening in apart else next(replies, "")
        return said(request) if callable(said) else said

    return reply
