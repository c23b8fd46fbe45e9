"""A LaTeX formula, for both manuscripts. What is not known here is refused, and never passed on.

Converters pass over what they do not know, and TeX can run commands. So one strict reading gives
both forms, and no character of the author's reaches either as code.
"""

from __future__ import annotations

import re
import unicodedata
from collections import deque
from dataclasses import dataclass
from functools import cache

from sciborg_instruments.campaign._replies import Rejected

MOST_CHARACTERS, _MOST_DEPTH = 600, 20
_TOKEN = re.compile(
    r"\\(?:begin|end) *\{[^{}]*\}|\\(?:text(?:rm|it|bf|tt)?|mbox|operatorname\*?) *\{[^{}]*\}"
    r"|\\[A-Za-z]+|\\.|\S"
)
_WORDS = re.compile(r"(?:[A-Za-z0-9 .,:;!?()=+/'-]|\\[_%&,])*")
_SYMBOLS = """
alpha beta gamma delta zeta eta theta vartheta iota kappa lambda mu nu xi pi rho sigma tau upsilon
chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega sum prod int oint bigcup bigcap
infty partial nabla ell hbar emptyset forall exists times pm mp circ oplus otimes odot cup cap wedge
vee leq geq neq ll gg approx sim simeq equiv propto in notin subset subseteq supset supseteq perp
top leftarrow rightarrow leftrightarrow Rightarrow Leftarrow mapsto uparrow downarrow langle rangle
lceil rceil lfloor rfloor dagger lesssim gtrsim prec succ
""".split()
# Those that pylatexenc lacks, or gives as text and not as mathematics.
_OTHER_SYMBOLS = dict(
    pair.split(":")
    for pair in """
    epsilon:ϵ varepsilon:ε phi:ϕ varphi:φ le:≤ ge:≥ ne:≠ to:→ gets:← cdot:⋅ div:÷ ast:\u2217 star:⋆
    setminus:\u2216 mid:\u2223 land:∧ lor:\u2228 neg:¬ lnot:¬ implies:⟹ iff:⟺ Leftrightarrow:⇔ ldots:… dots:…
    cdots:⋯ vert:| lvert:| rvert:| Vert:‖ lVert:‖ rVert:‖ |:‖ {:{ }:} %:% _:_ #:# &:& prime:\u2032
    """.split()
)
_KEYBOARD = {sign: sign for sign in "+=<>()[]|/,.;:!?"} | {"-": "\N{MINUS SIGN}", "*": "\u2217"}
_FENCES = "()[]{}|‖/⟨⟩⌈⌉⌊⌋"
_OPERATORS = """
arg min max sup inf lim liminf limsup exp log ln lg sin cos tan cot sec csc arcsin arccos arctan sinh
cosh tanh det dim deg gcd ker Pr
""".split()
_SPACES = {r"\,": "thin", r"\:": "med", r"\;": "thick", "\\ ": "space", "~": "space"}
_SPACES |= {r"\quad": "quad", r"\qquad": "wide", r"\!": "#h(-1em/6)", r"\bmod": "med mod med"}
_OF_ONE = {
    **{name: name + "({})" for name in ("sqrt", "hat", "tilde", "dot", "overline", "underline")},
    "bar": "macron({})",
    "vec": "arrow({})",
    "ddot": "dot.double({})",
    "widehat": "hat({})",
    "widetilde": "tilde({})",
    "mathrm": "upright({})",
    "mathit": "italic({})",
    "mathbf": "bold(upright({}))",
    "mathsf": "sans(upright({}))",
    "mathtt": "mono({})",
    "boldsymbol": "bold({})",
    "mathbb": "bb({})",
    "mathcal": "cal({})",
    "pmod": r"quad \u{{28}} mod {} \u{{29}}",
}
_OF_TWO = {"frac": "frac", "tfrac": "frac", "dfrac": "frac", "binom": "binom"}
_TEXT_STYLES = {"textit": "italic", "textbf": "bold", "texttt": "mono"}
_MATRICES = {"matrix": "#none", "pmatrix": r'"\u{28}"', "bmatrix": r'"\u{5b}"', "vmatrix": '"|"'}
_ENDS = ("", "}", "&", r"\\", r"\right")


@dataclass(frozen=True)
class Formula:
    latex: str
    typst: str


def read_formula(source: str) -> Formula:
    """Raises Rejected, naming the part that cannot be set."""
    if len(source) > MOST_CHARACTERS:
        raise Rejected(f"it is longer than {MOST_CHARACTERS} characters")
    reader = _Reader(source)
    formula = reader.sequence()
    reader.expect("")
    return formula


@cache
def symbols() -> dict[str, str]:
    from pylatexenc.latex2text import LatexNodes2Text

    known = {name: LatexNodes2Text().latex_to_text(f"\\{name}") for name in _SYMBOLS}
    return _KEYBOARD | {f"\\{name}": sign for name, sign in (known | _OTHER_SYMBOLS).items()}


def _escaped(text: str) -> str:
    return "".join(c if c.isascii() and c.isalnum() else f"\\u{{{ord(c):x}}}" for c in text)


class _Reader:
    def __init__(self, source: str) -> None:
        commands = {sign: name for name, sign in symbols().items() if not sign.isascii()}
        self._tokens = deque(commands.get(word, word) for word in _TOKEN.findall(source))
        self._depth = self._tables = 0

    def _peek(self) -> str:
        return self._tokens[0] if self._tokens else ""

    def _take(self) -> str:
        return self._tokens.popleft() if self._tokens else ""

    def _skip(self, word: str) -> bool:
        return self._peek() == word and bool(self._take())

    def expect(self, word: str) -> None:
        if (found := self._take()) != word:
            raise Rejected(f"it has {found or 'its end'} where {word or 'its end'} should be")

    def sequence(self) -> Formula:
        items = []
        while self._peek() not in _ENDS and not re.match(r"\\end\b", self._peek()):
            items.append(self._scripted())
        # The digits of a number stay together, for the audit to read.
        latex = re.sub(r"(?<=[\d.]) (?=[\d.])", "", " ".join(item.latex for item in items))
        return Formula(latex, " ".join(item.typst for item in items) or '""')

    def _scripted(self) -> Formula:
        base = Formula("{}", '""') if self._peek() in ("^", "_", "'") else self._atom()
        scripts: dict[str, Formula] = {}
        while (sign := self._peek()) in ("^", "_", "'"):
            if sign == "'":
                script = self._primes()
            else:
                self._take()
                script = self._atom(bare=True)
            if scripts.setdefault("_" if sign == "_" else "^", script) is not script:
                raise Rejected(f"it has a double {sign}, which needs braces")
        if not scripts:
            return base
        latex = "".join(f"{sign}{{{script.latex}}}" for sign, script in scripts.items())
        places = (f"{'b' if sign == '_' else 't'}: {s.typst}" for sign, s in scripts.items())
        return Formula(base.latex + latex, f"attach({base.typst}, {', '.join(places)})")

    def _primes(self) -> Formula:
        count = 0
        while self._skip("'"):
            count += 1
        return Formula(r"\prime" * count, "prime " * count)

    def _atom(self, *, bare: bool = False) -> Formula:
        """`bare` leaves out the braces of a group, as for an argument."""
        self._depth += 1
        if self._depth > _MOST_DEPTH:
            raise Rejected(f"it is nested more than {_MOST_DEPTH} deep")
        if self._skip("{"):
            found = self.sequence()
            self.expect("}")
            found = found if bare else Formula(f"{{{found.latex}}}", found.typst)
        else:
            found = self._of_word(self._take())
        self._depth -= 1
        return found

    def _of_word(self, word: str) -> Formula:
        name = word[1:] if word.startswith("\\") else ""
        if word.isascii() and word.isalnum():
            return Formula(word, word)
        if word in symbols():
            large = name in ("sum", "prod", "int", "bigcup", "bigcap")
            typst = _escaped(symbols()[word])
            if symbols()[word] in "|‖":  # Typst would keep the spaces around a bar
                typst = f'class("normal", {typst})'
            return self._with_limits(Formula(word, typst), large)
        if name in _OPERATORS:
            return self._with_limits(Formula(word, name), True)
        if word == "\\ " and self._tables:
            raise Rejected(r"a row ends in \\, which in JSON is four backslashes")
        if word in _SPACES:
            return Formula(word + "{}" * (word == "\\ "), _SPACES[word])
        if name in _OF_ONE:
            return self._of_one(name)
        if name in _OF_TWO:
            a, b = self._atom(bare=True), self._atom(bare=True)
            typst = f"{_OF_TWO[name]}({a.typst}, {b.typst})"
            return Formula(f"{word}{{{a.latex}}}{{{b.latex}}}", typst)
        if braced := re.fullmatch(r"(\w+\*?) *\{(.*)\}", name):
            command, text = braced.groups()
            return self._table(text) if command == "begin" else _words(command, text)
        return self._modified(word)

    def _with_limits(self, base: Formula, may: bool) -> Formula:
        if may and self._skip(r"\limits"):
            return Formula(rf"{base.latex}\limits", f"limits({base.typst})")
        return base

    def _of_one(self, name: str) -> Formula:
        if name == "sqrt" and self._skip("["):
            self._tokens.appendleft("{")
            if "]" not in self._tokens:
                raise Rejected(r"\sqrt[ has no ]")
            self._tokens[self._tokens.index("]")] = "}"
            index, body = self._atom(bare=True), self._atom(bare=True)
            latex = rf"\sqrt[{{{index.latex}}}]{{{body.latex}}}"
            return Formula(latex, f"root({index.typst}, {body.typst})")
        body = self._atom(bare=True)
        # LaTeX's fonts have other signs in the places of these alphabets' digits and small letters.
        if (name, body.latex) == ("mathbb", "1"):
            name = "mathbf"
        if name in ("mathbb", "mathcal") and not re.fullmatch("[A-Z ]+", body.latex):
            raise Rejected(f"\\{name} can be set only for capital letters")
        return Formula(f"\\{name}{{{body.latex}}}", _OF_ONE[name].format(body.typst))

    def _modified(self, word: str) -> Formula:
        """A command that changes the sign after it."""
        if word == r"\not":
            sign = unicodedata.normalize("NFC", symbols().get(self._peek(), "") + "\u0338")
            if len(sign) == 1 and sign != "\u0338":
                return Formula(f"\\not {self._take()}", _escaped(sign))
        if re.fullmatch(r"\\[bB]igg?[lr]?", word):
            fence = self._fence(word)
            return Formula(word + fence.latex, fence.typst)
        if word == r"\left":
            left, body = self._fence(word), self.sequence()
            self.expect(r"\right")
            right = self._fence(r"\right")
            latex = rf"\left{left.latex} {body.latex} \right{right.latex}"
            return Formula(latex, f"lr({left.typst} {body.typst} {right.typst})")
        raise Rejected(f"{word} cannot be set there" if word else "it ends too early")

    def _fence(self, after: str) -> Formula:
        if (word := self._take()) == ".":
            return Formula(word, '""')
        if symbols().get(word, "?") not in _FENCES:
            raise Rejected(f"{after} needs a bracket after it")
        return Formula(word, _escaped(symbols()[word]))

    def _table(self, kind: str) -> Formula:
        if kind not in ("cases", *_MATRICES):
            raise Rejected(f"the environment {kind} cannot be set")
        self._tables += 1
        rows = [[self.sequence()]]
        while self._peek() in ("&", r"\\"):
            if self._take() == "&":
                rows[-1].append(self.sequence())
            elif self._peek() == "[":
                raise Rejected(r"\\[ cannot be set")
            elif not self._peek().startswith(r"\end"):
                rows.append([self.sequence()])
        self.expect(rf"\end{{{kind}}}")
        self._tables -= 1
        if max(map(len, rows)) > (2 if kind == "cases" else 10):
            raise Rejected(f"a row of its {kind} has too many columns")
        body = r" \\{} ".join(" & ".join(cell.latex for cell in row) for row in rows)
        if kind == "cases":
            typst = f"cases({', '.join(' & quad '.join(c.typst for c in row) for row in rows)})"
        else:
            cells = "; ".join(", ".join(cell.typst for cell in row) for row in rows)
            typst = f"mat(delim: {_MATRICES[kind]}, {cells})"
        return Formula(rf"\begin{{{kind}}} {body} \end{{{kind}}}", typst)


def _words(command: str, text: str) -> Formula:
    if command == "end":
        raise Rejected(rf"\end{{{text}}} cannot be set there")
    if not _WORDS.fullmatch(text):
        raise Rejected(f"\\{command} may hold only plain words, and not {text}")
    string = '"' + _escaped(text.replace(r"\,", " ").replace("\\", "")) + '"'
    style = "op" if command.startswith("operatorname") else _TEXT_STYLES.get(command, "upright")
    return Formula(f"\\{command}{{{text}}}", f"{style}({string})")
