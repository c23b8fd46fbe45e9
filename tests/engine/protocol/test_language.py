# ruff: noqa: E501, RUF043
import pytest
from paper_lab import PaperRun, proof_of

from sciborg_graph import InputError
from sciborg_graph._protocol.requests import Failure


def value_of(expression, before=""):
    run = PaperRun(f"{before}\nreport(x={expression})")
    assert run.failure is None, run.failure
    return run.table.rows[0]["x"], run.table.units.get("x", "")


@pytest.mark.parametrize(
    ("expression", "value", "unit"),
    [
        ("span(1, 3)", [1, 2, 3], ""),
        ("span(3, 1)", [3, 2, 1], ""),
        ("span(-0.3, 0.3, 0.1)", [-0.3, -0.2, -0.1, 0, 0.1, 0.2, 0.3], ""),
        ('span("0 mm", "1 mm", "500 um")', [0, 0.5, 1], "mm"),
        ('span(0, "2 min")', [0, 1, 2], "min"),
        ('span("20 °C", "40 °C", "10 K")', [20, 30, 40], "°C"),
        ('points("30 min", "1 h", 3)', [30, 45, 60], "min"),
        ('2 * "10 min" + "1 h"', 80, "min"),
        ('"1 mm" + "500 um"', 1.5, "mm"),
        ('"run" + "7"', "run7", ""),
        ('"2 mm/s" * "1 min"', 120, "mm"),
        ('"6 mm" / "2 s"', 3, "mm/s"),
        ('"1 h" / "10 min"', 6, ""),
        ('"100 mm" * kelvin("20 °C") / "293.15 K"', 100, "mm"),
        ('[abs("30 °C" - "29.5 °C") < x for x in ["1 K", "0.8 °F"]]', [True, False], ""),
        ('"9 °F" - "0 °F"', 9, "°F"),
        ('("30 °C" - "20 °C") / "2 min"', 5, "K/min"),
        ('max("0.2 mL", 1)', 1, "mL"),
        ('["1 h" == "60 min", "1000 uL" in ["1 mL"], "1A" == "1000mA"]', [True, True, False], ""),
        ('{"1 mL": 3}.get("1000 uL", 9)', 3, ""),
        ('[x for x in ["N", "no", "0 mL", "0", "Y", "salt"] if x]', ["Y", "salt"], ""),
        ('"90 °C" + 20', 110, "°C"),
        ('"25 °C" + "2 K/min" * "5 min"', 35, "°C"),
        ('"50 %" / "10 min"', 5, "%/min"),
        ('(1 * "3 mm") ** 2', 9, "mm**2"),
        ('mean(["300 K", "36.85 °C"])', 305, "K"),
        ('max(["90 min", "2 h", "100 s"])', 2, "h"),
        ('round(1 * "1.26 mm", 1)', 1.3, "mm"),
        ('1 * "1 h" > "59 min" > 1 * "10 s"', True, ""),
        ('{60 * "1 min": 7}["1 h"]', 7, ""),
        ("[a * b for a, b in zip([1, 2, 3], range(9)) if b]", [2, 6], ""),
        ("sum(n for n, _ in enumerate([5, 5, 5], start=1))", 6, ""),
        ("sorted([3, 1, 2], reverse=True)[:2]", [3, 2], ""),
        (
            'f"vial {3:02d} at {1 * "1.234 mm":.1f}"'.replace('"1.234 mm"', "'1.234 mm'"),
            "vial 03 at 1.2 mm",
            "",
        ),
        ('"1A"', "1A", ""),
        ('"closed" in detector.states', True, ""),
        ("samX.position + 1", 1, "mm"),
    ],
)
def test_values_and_their_units(expression, value, unit):
    assert value_of(expression) == (value, unit)


def test_two_names_share_one_list_even_across_a_checkpoint():
    text = "a = []\nb = {1: a}\nfor n in range(3):\n samX.status()\n b[1].append(n)\na += [9]\nreport(a=a, b=b[1])"
    assert PaperRun(text, restores=True).table.rows == [{"a": [0, 1, 2, 9], "b": [0, 1, 2, 9]}]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("import os", "cannot import"),
        ("samX.__class__", "__class__ is private"),
        ("x = __import__('os')", "__import__ is private"),
        ("x = open('f')", "no function 'open'"),
        ("x = eval('1')", "no function 'eval'"),
        ("x = 'a'.format(1)", "no method 'format'"),
        ("def f(): pass", "cannot define a function"),
        ("samx.move_to(position=1)", "Did you mean 'samX'?"),
        ("samX.moveto(position=1)", "Did you mean 'move_to'?"),
        ("samX.move_to(positon=1)", "Did you mean 'position'?"),
        ("x = samX.positon", "Did you mean 'position'?"),
        ("x = samX.status().positon", "Did you mean 'position'?"),
        ("samX.move_to()", "needs position"),
        ("samX.move_to(position=5 mm)", 'goes in quotes, as in "5 mm"'),
        ("samX.move_to(position=“5 mm”)", "curly quotes"),
        ("microwave.set_heating(10, 100, 2)", "give each argument its name"),
        ("microwave.open_lid", "To send it, write microwave.open_lid(…)"),
        ("samX.position = 3", "only a command can change samX"),
        ('x = samX.position + "1 s"', "1 s does not convert to mm"),
        ('x = 1 * "300 K" - "20 °C"', "Write both in one scale"),
        ('x = 1 / "20 °C"', "write kelvin"),
        ('x = "1 mL" * "20 °C"', "write kelvin"),
        ('x = "20 °C" / "300 K"', "write kelvin"),
        ('x = "50 %" * "2 mL"', "ambiguous"),
        ("wait(5)", "a time needs its unit"),
        ('wait("5 mm")', "does not convert to s"),
        ('wait_until("samX.position > 1")', "reads no instrument"),
        ("wait_until(samX.move_by(distance=1))", "It may only read"),
        ("x = span(0, 10, 3)", "do not land on 10"),
        ("x = [1][3]", "no item 3"),
        ("x = 1 / 0", "divides by zero"),
        ("x = 9 ** 9 ** 9", "too large"),
        ("x = [0] * 10 ** 9", "at most 250,000 items"),
        ("x = range(10 ** 12)", "the limit is 250,000"),
        ("x = []; x.append(x)", "cannot hold itself"),
        ("while True: pass", "not ended after 10,000 rounds"),
        ("x = " + "[" * 70 + "]" * 70, "nested more than 60 deep"),
        ("x = 1" + " + 1" * 50_000, "nested more than 60 deep"),
        ("x = [samX.status() for a in range(1000) for b in range(1000)]", "1,000,000 rounds"),
        ("break", "not in a loop"),
        ("with together(): samX.move_to(1); samX.move_to(2)", "both use samX"),
        ("with together(): x = samX.status(); samY.move_to(x.position)", "one changes x"),
        ("for t in optimize(x=(0, 1), trials=3): samX.move_to(t.x)", "t.tell(VALUE)"),
        ("for t in optimize(x=(1, 0), trials=3): t.tell(1)", "the lower first"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_is_named_with_its_line(text, said):
    with pytest.raises(InputError) as caught:
        proof_of(f"samZ.status()\n{text}\n")
    assert str(caught.value).startswith("Line 2: ")
    assert said in str(caught.value)


@pytest.mark.parametrize("growth", ["x = [x, x]", "x = x + x", "y = y + y", "n = n * n"])
def test_a_value_cannot_grow_without_bound(growth):
    with pytest.raises(InputError, match="at most"):
        proof_of(f"x = [1]\ny = 'ab'\nn = 3\nfor _ in range(99):\n  {growth}\nsamX.status()")


def test_an_input_takes_the_place_of_its_default_and_is_never_ignored():
    text = "to = 1\nsamX.move_to(to)"
    assert PaperRun(text, inputs={"to": "2 cm"}).steps[0][1] == {"position": 20}
    with pytest.raises(InputError, match="no use for the input 'too'. Did you mean 'to'"):
        proof_of(text, inputs={"too": 2})
    with pytest.raises(InputError, match="Line 1: it sets to"):
        proof_of("for to in [1]: samX.move_to(to)", inputs={"to": 2})


def fails(*numbers):
    return lambda step, number: Failure("failed", "it jammed") if number in numbers else {}


def positions(run):
    return [args["position"] for _, args in run.steps]


def test_a_failed_sample_is_skipped_and_clean_up_runs_once():
    text = """
try:
    for n in [1, 2, 3]:
        try:
            samX.move_to(n)
            samY.move_to(10 + n)
        except StepFailed:
            continue
finally:
    samZ.move_to(9)
"""
    run = PaperRun(text, fails(3), restores=True)
    assert (positions(run), run.failure) == ([1, 11, 2, 3, 13, 9], None)


def test_clean_up_runs_on_failure_and_passes_over_what_is_so_already():
    text = "try:\n samX.move_to(1)\n detector.open_shutter()\nfinally:\n detector.close_shutter()\n samX.move_to(0)"
    run = PaperRun(text, fails(1))
    assert (positions(run), run.failure) == ([1, 0], Failure("failed", "it jammed", 2))


def test_a_wait_for_a_condition_fails_at_its_timeout_after_few_looks():
    run = PaperRun('wait("3 min")\nwait_until(samX.position > 1, timeout="1 h")')
    assert run.failure.reason == "samX.position > 1 did not come to hold within 60 min"
    assert (run.now, len(run.keys) < 1700) == (3780, True)


def test_each_round_is_a_row_unless_the_protocol_reports():
    text = "for x in span('0 mm', '1 mm'):\n samX.move_to(x)\n for y in [5, 6]:\n  samY.move_to(y)\n samY.move_to(0)"
    table = PaperRun(text, lambda step, n: {"position": n}).table
    assert table.rows[-1] == {"x": 1, "y": 6, "samX.position": 5, "samY.position": 7}
    assert (len(table.rows), table.units["x"], table.receipts[-1]) == (4, "mm", ["r5", "r7"])


def test_csv_keeps_text_as_text():
    table = PaperRun("report(name='=1+1', code='007', t='-5 °C', note='a,b')").table
    assert table.csv() == 'name,code,t (°C),note,receipts\n\'=1+1,007,-5,"a,b",\n'


def test_the_checkpoint_does_not_grow_with_the_rounds():
    sizes = PaperRun("for x in points(0, 1, 400):\n samX.status()", restores=True).sizes
    assert max(sizes) < max(sizes[:10]) + 30


SEARCH = """
for trial in optimize(x=(-200, 200), vial=(1, 9), kind=["CeO2", "LaB6"], t=span("1 s", "3 s"), trials=30, maximize=False):
    samX.move_to(trial.x)
    microwave.load_vial(trial.vial)
    trial.tell(abs(trial.x - 31.4))
report(x=trial.best.x, vial=trial.best.vial, kind=trial.best.kind, t=trial.best.t)
"""


def test_a_search_learns_and_takes_a_refusal_as_infeasible():
    run = PaperRun(SEARCH, complete=True, restores=True)
    best, moves = run.table.rows[0], [a["position"] for name, a in run.steps if "move" in name]
    assert run.failure is None
    assert 15 < len(moves) < 30
    assert best["x"] == min(moves, key=lambda x: abs(x - 31.4)) == pytest.approx(31.4, abs=8)
    assert (type(best["vial"]), best["t"] in (1, 2, 3), run.table.units) == (int, True, {"t": "s"})
    assert PaperRun(SEARCH, complete=True).steps == run.steps


def test_a_plain_number_does_not_take_another_rows_unit():
    table = PaperRun("for v in ['500 um', 2]: report(v=v)").table
    assert [row["v"] for row in table.rows] == [500, "2 (no unit)"]


def test_a_difference_of_temperatures_is_not_converted_as_a_temperature():
    table = PaperRun("for t in ['68 °F', '30 °C']: report(rise=t - t)").table
    assert [row["rise"] for row in table.rows] == [0, "0 °C"]
