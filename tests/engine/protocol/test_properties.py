"""Generated protocols, held against Python itself as the plain reference interpreter."""

import contextlib
import random
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st
from paper_lab import PaperRun, proof_of
from protocols import protocols

from sciborg_graph import InputError
from sciborg_graph._protocol.proof.findings import Disproved
from sciborg_graph._protocol.requests import Failure


class StepFailed(Exception):
    pass


def world(seed, failing=0.0):
    """The same results for the same seed, by the step's number."""

    def respond(step, number):
        dice = random.Random(seed * 1000 + number)
        if dice.random() < failing:
            return Failure("failed", "it jammed")
        return {"conversion": dice.choice([0, 10, 30, 50, 70, 100])}

    return respond


def by_python(text, respond):
    steps, rows = [], []

    class Instrument:
        def __init__(self, name):
            self.name = name

        def __getattr__(self, command):
            def send(**args):
                steps.append((f"{self.name}.{command}", args))
                if isinstance(result := respond(None, len(steps)), Failure):
                    raise StepFailed
                return SimpleNamespace(**result)

            return send

    names = {name: Instrument(name) for name in ("samX", "samY", "microwave", "detector")}
    names |= {"StepFailed": StepFailed, "report": lambda **row: rows.append(row)}
    try:
        exec(text, names)
    except StepFailed:
        return steps, rows, "failed"
    return steps, rows, None


@settings(max_examples=80)
@given(protocols(always_legal=True), st.integers(0, 99), st.sampled_from([0, 0.15]))
def test_the_steps_are_python_s_wherever_it_is_restored_from_a_checkpoint(text, seed, failing):
    def respond(step, number):
        return world(seed, failing * (number > 7))(step, number)

    run = PaperRun(text, respond, restores=True)
    steps, rows, ending = by_python(text, respond)
    assert (run.steps, run.table.rows, run.failure and run.failure.cause) == (steps, rows, ending)
    assert len(set(run.keys)) == len(run.keys)
    assert PaperRun(text, respond).keys == run.keys


@settings(max_examples=80)
@given(protocols(always_legal=False), st.booleans())
def test_a_proved_protocol_is_never_refused_and_stays_in_its_envelope(text, complete):
    try:
        proof = proof_of(text, complete=complete)
    except Disproved:
        return
    for seed in range(4) if not proof.unproved else ():
        run = PaperRun(text, world(seed), complete=complete)
        assert run.failure is None
        assert len(run.steps) <= proof.steps
        for machine, command, step, times in run.seen:
            if machine.commands[command].consequence.physical:
                assert proof.envelope.outside(machine, command, step, times) is None


WORDS = [
    *"x x y = = ( ) ( ) [ ] { } , , : . + - * / ** % // < == in not and or if else for".split(),
    *"0 1 2.5 -3 1e308 None True 'a' '5mm' '2°C' '1h' f'{x}' samX.position samX.status() y[0]".split(),
    *"range span points zip enumerate len min max sum mean abs round sorted int list str".split(),
    *"samX.move_to xrd.inspect report wait wait_until append get items key rows elapsed".split(),
]


def expressions():
    leaves = st.sampled_from([*WORDS[29:45], *"x y r r.position r.state r.low o".split()])
    functions = st.sampled_from(WORDS[45:60])
    signs = st.sampled_from("+ - * / ** % // < == in and or".split())
    return st.recursive(
        leaves,
        lambda inner: st.one_of(
            st.builds("({} {} {})".format, inner, signs, inner),
            st.builds(lambda f, a: f"{f}({', '.join(a)})", functions, st.lists(inner, max_size=3)),
            st.builds("[{}, {}]".format, inner, inner),
            st.builds("{{{}: {}}}".format, inner, inner),
            st.builds("({})[{}]".format, inner, inner),
            st.builds("({})[{}:]".format, inner, inner),
            st.builds("[{} for x in {}]".format, inner, inner),
        ),
        max_leaves=6,
    )


PLACES = [
    *["x = {}", "samX.move_to({})", "xrd.inspect({})", "detector.mount({})", "report(v={})"],
    *["wait({})", "if {}: pass", "for z in {}: break", "y.append({})", "y[{}] = 1", "a, b = {}"],
    *[
        "y += {}",
        "x = f'''{{ {} :.2f}}'''".replace(" :", ":"),
        "for t in optimize(v={}, trials=1): t.tell(t.v)",
    ],
]


def is_refused_or_runs(line):
    text = f"x = 2\ny = [1, '2 mm']\nr = samY.status()\no = xrd.list_calibrants()\n{line}"
    with contextlib.suppress(InputError, Disproved):
        proof_of(text)
    with contextlib.suppress(InputError):
        table = PaperRun(text, lambda *_: {"position": 1.5, "state": "idle", "low": None}).table
        assert table.csv() and (table.text() or not table.rows)


@settings(max_examples=400)
@given(st.sampled_from(PLACES), expressions())
def test_any_expression_is_refused_cleanly_or_runs(place, expression):
    is_refused_or_runs(place.format(expression))


@settings(max_examples=100)
@given(st.one_of(st.text(), st.lists(st.sampled_from(WORDS), max_size=8).map(" ".join)))
def test_any_text_is_refused_cleanly_or_runs(text):
    is_refused_or_runs(text)
