from unicodedata import normalize

import pytest
import typst
from hypothesis import given
from hypothesis import strategies as st
from pypdfium2 import PdfDocument

from sciborg_instruments.campaign._formulas import read_formula, symbols
from sciborg_instruments.campaign._replies import Rejected


def printed(source):
    document = f"#set page(width: auto)\n${read_formula(source).typst}$"
    pdf = PdfDocument(typst.compile(document.encode(), ignore_system_fonts=True))
    return "".join(normalize("NFKC", pdf[0].get_textpage().get_text_range()).split())


@pytest.mark.parametrize(
    ("source", "signs"),
    [
        (r"b^* = \arg\min_b c_b", "b\u2217=argminbcb"),
        (r"e^{-g/c}", "e−g/c"),
        (r"g \not\in (8, 24)", "g∉(8,24)"),
        (r"\frac{a, b; c}{d} \sqrt[3]{x}", "a,b;cd3√x"),
        (r"\begin{cases} g & n > 3 \\ 0 & \text{or else} \end{cases}", "{gn>30orelse"),
        (r"\operatorname{clip}(x) \le 5\% ≤ θ", "clip(x)≤5%≤θ"),
    ],
)
def test_every_sign_is_printed(source, signs):
    assert sorted(printed(source)) == sorted(signs)


def test_each_symbol_is_one_sign():
    assert [name for name, sign in symbols().items() if len(sign) != 1] == []


def test_a_script_takes_what_it_does_in_tex():
    formula = read_formula(r"x^23 + \frac12")
    assert formula.latex == r"x^{2} 3 + \frac{1}{2}"
    assert formula.typst.startswith("attach(x, t: 2) 3")


@pytest.mark.parametrize(
    "source",
    [
        *r"\input{a} \text{\input{a}} ^^5cinput \def\a{b} #panic() a%b a&b a\\b x^2^3 {a a}".split(),
        *r"\frac{a} \left(a \mathcal{l} \begin{align}a\end{align} \begin{cases}a \not{a}".split(),
        r"\begin{cases} a & b \ c & d \end{cases}",
        "{" * 50 + "}" * 50,
        "a\\",
    ],
)
def test_what_cannot_be_set_is_refused(source):
    with pytest.raises(Rejected):
        read_formula(source)


@given(st.lists(st.sampled_from(r"a 1 ^ _ { } ( ] , ; ' \frac \sqrt \left \right \hat".split())))
def test_an_accepted_formula_compiles_and_keeps_its_letters(words):
    try:
        text = printed(" ".join(words))
    except Rejected:
        return
    assert [text.count(sign) for sign in "a1,;"] == [words.count(sign) for sign in "a1,;"]
