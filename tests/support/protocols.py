"""A Hypothesis strategy for protocols that are also plain Python, given stand-in instruments."""

from hypothesis import strategies as st

START = """\
microwave.allocate_session()
microwave.open_lid()
microwave.load_vial(vial=1)
microwave.close_lid()
microwave.set_heating(duration=1, temperature=100, pressure=2)
microwave.heat_vial()
c = microwave.get_conversion().conversion
n = 0
seen = [0]
alias = seen
report(n=n, c=c, seen=0)
"""
HARMLESS = [
    "samX.move_to(position=n % 7)",
    "samY.move_to(position=len(alias) % 5 - seen[-1] % 3)",
    "c = microwave.get_conversion().conversion",
    "microwave.heat_vial()",
    "n += 1",
    "n = (n * 3 + len(seen)) % 11",
    "seen.append(n)",
    "seen[0] = sum(k % 2 for k in alias)",
    "report(n=n, c=c, seen=len(seen))",
]
RISKY = [
    "detector.open_shutter()",
    "detector.close_shutter()",
    "detector.mount(standard='CeO2')",
    "microwave.open_lid()",
    "microwave.load_vial(vial=n % 3 + 1)",
    "samX.move_by(distance=45)",
    "samX.move_to(position=float(c) / 2)",
    "microwave.set_heating(duration=1, temperature=200 + 20 * n, pressure=1)",
]
TESTS = [
    "c < 50",
    "c >= 30",
    "c == 50",
    "n % 2",
    "c > 10 * n",
    "10 < c < 70",
    "n > 1 and microwave.get_conversion().conversion > 30",
    "c < 30 or microwave.get_conversion().conversion < c",
]


def _indented(lines):
    return [f"    {line}" for line in lines]


@st.composite
def _block(draw, simple, depth, in_a_loop):
    lines = []
    for _ in range(draw(st.integers(1, 3))):
        kind = draw(st.sampled_from(["simple"] * 3 + ["if", "for", "while", "try", "leave"]))

        def inner(loop=in_a_loop):
            return _indented(draw(_block(simple, depth + 1, loop)))

        test = draw(st.sampled_from(TESTS))
        if kind == "leave" and in_a_loop:
            lines += [f"if {test}:", f"    {draw(st.sampled_from(['break', 'continue']))}"]
        elif kind in ("simple", "leave") or depth > 2:
            lines.append(draw(st.sampled_from(simple)))
        elif kind == "if":
            lines += [f"if {test}:", *inner()] + (
                ["else:", *inner()] if draw(st.booleans()) else []
            )
        elif kind == "for":
            series = draw(st.sampled_from(["range(2)", "[3, 1]", "seen[:2]", "range(n % 3)"]))
            lines += [f"for n in {series}:", *inner(True)]
        elif kind == "while":
            count = f"rounds{depth}"
            lines += [f"{count} = 0", f"while {count} < 2 and ({test}):", f"    {count} += 1"]
            lines += inner(True)
        else:
            handles, cleans = draw(st.sampled_from([(1, 0), (0, 1), (1, 1)]))
            lines += ["try:", *inner()] + (["except StepFailed:", *inner()] if handles else [])
            lines += ["finally:", *inner(False)] if cleans else []
    return lines


def protocols(always_legal):
    simple = HARMLESS + ([] if always_legal else RISKY)
    return _block(simple, 0, False).map(lambda lines: START + "\n".join(lines) + "\n")
