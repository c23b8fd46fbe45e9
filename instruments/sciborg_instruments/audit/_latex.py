"""Reads LaTeX with pylatexenc, following `\\input` and the manuscript's own macros."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pylatexenc import latexwalker as nodes
from pylatexenc import macrospec
from pylatexenc.latex2text import LatexNodes2Text, get_default_latex_context_db

from sciborg_graph import InputError
from sciborg_instruments.audit._manuscript import (
    CITATION,
    ITEM,
    PARAGRAPH,
    Cell,
    Manuscript,
    Table,
    Text,
)

_MOST_NESTED, _MOST_EXPANDED = 20, 2**20
_CITES = "cite citep citet citealp citeauthor citeyear parencite textcite autocite".split()
_DEFINES = ("newcommand", "renewcommand", "providecommand", "DeclareRobustCommand")
_HEADINGS = ("chapter", "section", "subsection", "subsubsection")
# Each macro's arguments, none of which is text.
_SILENT = {
    "{": "ref eqref cref Cref autoref pageref label url bibliography bibliographystyle cline "
    "graphicspath arrayrulecolor thanks date phantom hphantom vphantom noalign pagestyle",
    "": "maketitle today",
    "*{": "vspace hspace",
    "[{": "usepackage documentclass color rowcolor cellcolor columncolor author",
    "{{": "setlength addtolength setcounter newcolumntype fontsize",
    "[{{": "rule",
    "{{{": "definecolor specialrule",
    "[": "toprule midrule bottomrule addlinespace",
    "*{[[{{": "newenvironment renewenvironment",
}
# Of these, only the last argument is text.
_WRAPPERS = {
    "{{": "href colorbox scalebox rotatebox raisebox texorpdfstring",
    "[{{": "textcolor parbox",
    "*{{{": "resizebox",
    "{{{": "multicolumn",
    "[{[{[{": "multirow",
    "[{": "makecell shortstack thead num footnote",
    "{": "textbf textit texttt textsc textrm textsf emph underline text mathbf mathrm mathit bm "
    "boldsymbol mbox textsubscript ensuremath",
}
_OTHERS = {"caption": "*[{", "title": "[{", "includegraphics": "*[{", "item": "[", "\\": "*["}
_OTHERS |= {"input": "{", "include": "{", "subfile": "{", "import": "{{", "subimport": "{{"}
_OTHERS |= {"SI": "[{{", "qty": "[{{", "paragraph": "*{", "captionof": "*{[{"}
_OTHERS |= dict.fromkeys(_CITES, "*[[{") | dict.fromkeys(_HEADINGS, "*[{")
_OTHERS |= dict.fromkeys(_DEFINES, "*{[[{")
_TABULARS = {"tabular": "[{", "longtable": "[{", "NiceTabular": "[{[", "tblr": "[{"}
_TABULARS |= dict.fromkeys(("tabular*", "tabularx", "tabulary"), "{[{")
_FLOATS = {"table": "[", "table*": "[", "figure": "[", "figure*": "[", "sidewaystable": "["}
_FLOATS |= {"wraptable": "[{{", "wrapfigure": "[{{", "subtable": "[{", "subfigure": "[{"}
_FLOATS |= {"minipage": "[{", "adjustbox": "{"}
_LISTS = dict.fromkeys(("itemize", "enumerate", "description"), "[")
_NOT_PROSE = "thebibliography tikzpicture equation align gather multline eqnarray algorithmic"
_RAW = re.compile(
    r"(?s)\\begin\{(filecontents\*?|verbatim|lstlisting|minted|comment)\}.*?\\end\{\1\}"
    r"|\\iffalse\b.*?\\fi\b|\\verb(\W)[^\n]*?\2|\\cmidrule(?:\[\w*\])?(?:\(\w*\))?\{[^}]*\}"
)
_SYMBOLS = {"sim": "≈", "cdot": "×", "to": "→", ",": "", "!": "", ";": " ", " ": " ", "-": ""}
_SYMBOLS |= {"textless": "<", "textgreater": ">", "textminus": "-"}
_SPECIALS = {"~": " ", "--": "–", "---": " — ", "``": '"', "''": '"'}
_SLIP = "\uff05"


@dataclass(frozen=True)
class _Place:
    """Where nodes come from: a file that starts at `base`, or a macro that is used there."""

    base: int
    depth: int = 0
    expanded: bool = False

    def of(self, node: Any) -> int:
        return self.base if self.expanded else self.base + int(node.pos)


def _by_name(groups: dict[str, str]) -> dict[str, str]:
    return {name: arguments for arguments, names in groups.items() for name in names.split()}


def read_latex(manuscript: Manuscript) -> None:
    _, text = manuscript.load(manuscript.path)
    try:
        _Reader(manuscript).read(text, _Place(0), manuscript.prose)
    except (RecursionError, nodes.LatexWalkerError):
        raise InputError(f"{manuscript.path} is nested too deeply, or is not LaTeX.") from None


class _Reader:
    def __init__(self, manuscript: Manuscript) -> None:
        self._manuscript = manuscript
        self._silent, self._wrappers = _by_name(_SILENT), _by_name(_WRAPPERS)
        self._context = macrospec.LatexContextDb()
        self._context.add_context_category(
            "manuscript",
            [
                macrospec.MacroSpec(*spec)
                for spec in (self._silent | self._wrappers | _OTHERS).items()
            ],
            [macrospec.EnvironmentSpec(*spec) for spec in (_TABULARS | _FLOATS | _LISTS).items()],
            [macrospec.SpecialsSpec(special) for special in ("&", *_SPECIALS)],
        )
        self._context.set_unknown_macro_spec(macrospec.MacroSpec(""))
        self._context.set_unknown_environment_spec(macrospec.EnvironmentSpec(""))
        self._macros: dict[str, tuple[int, str | None, str]] = {}
        self._expanded = 0
        self._rows: list[list[Cell]] = []
        self._caption = ""
        self._text_context = get_default_latex_context_db()
        self._as_text = LatexNodes2Text().latex_to_text

    def read(self, text: str, place: _Place, out: Text) -> None:
        text = _RAW.sub(lambda match: re.sub(r".", " ", match[0]), text)
        # A percent sign between a digit and more words is a slip, and no comment.
        text = re.sub(r"(?<=\d)%(?= ?[\w(),.;&])", _SLIP, text)
        walker = nodes.LatexWalker(text, latex_context=self._context, tolerant_parsing=True)
        self._walk(walker.get_latex_nodes()[0], place, out)

    def _walk(self, listed: Iterable[Any], place: _Place, out: Text) -> None:
        rest = deque(filter(None, listed))
        while rest:
            node = rest.popleft()
            # In a table, text goes to the cell that is open, which a macro may have changed.
            into = self._rows[-1][-1] if self._rows and isinstance(out, Cell) else out
            if isinstance(node, nodes.LatexCharsNode):
                into.add(
                    node.chars.replace(_SLIP, "%"), place.of(node), in_place=not place.expanded
                )
            elif isinstance(node, nodes.LatexMacroNode):
                self._macro(node, rest, place, into)
            elif isinstance(node, nodes.LatexEnvironmentNode):
                self._environment(node, place, into)
            elif isinstance(node, nodes.LatexSpecialsNode):
                if node.specials_chars == "&" and isinstance(into, Cell):
                    self._rows[-1].append(Cell())
                else:
                    into.add(_SPECIALS.get(node.specials_chars, " "), place.of(node))
            elif isinstance(node, nodes.LatexCommentNode):
                into.add(" ", place.of(node))
            elif getattr(node, "displaytype", "") != "display":
                self._walk(node.nodelist, place, into)

    def _words(self, node: Any, place: _Place) -> Text:
        self._walk([node], place, words := Text())
        return words

    def _environment(self, node: Any, place: _Place, out: Text) -> None:
        name, manuscript, at = node.environmentname, self._manuscript, place.of(node)
        if name.rstrip("*") in _NOT_PROSE.split():
            out.add(" ", at)
        elif name in _TABULARS and isinstance(out, Cell):
            for part in node.nodelist:  # it only breaks a cell's lines
                is_break = getattr(part, "macroname", "") == "\\"
                out.add(
                    " " if is_break else self._words(part, place).plain()[0] + " ", place.of(part)
                )
        elif name in _TABULARS:
            self._rows, outer = [[Cell()]], self._rows
            manuscript.tables.append(table := Table(self._rows))
            self._walk(node.nodelist, place, self._rows[0][0])
            self._rows, table.caption = outer, self._caption * (name == "longtable")
        elif name in _FLOATS:
            first, outer_caption, self._caption = len(manuscript.tables), self._caption, ""
            self._walk(node.nodelist, place, out)
            for table in manuscript.tables[first:]:
                table.caption = f"{self._caption} {table.caption}".strip()
            self._caption = outer_caption
        else:
            if name == "document":  # what came before it is no text
                del out.characters[:], out.offsets[:]
            if name == "abstract":
                manuscript.begin_section(name, at)
            self._walk(node.nodelist, place, out)
            out.add(PARAGRAPH, at)

    def _macro(self, node: Any, rest: deque[Any], place: _Place, out: Text) -> None:
        name, manuscript, at = node.macroname, self._manuscript, place.of(node)
        arguments = list(node.nodeargd.argnlist) if node.nodeargd else []
        last = arguments[-1] if arguments else None
        if name in _DEFINES or name in ("def", "gdef"):
            self._define(arguments, rest)
        elif name in self._macros and not arguments:
            self._expand(node, rest, place, out)
        elif name in self._wrappers:
            if name == "multicolumn" and isinstance(out, Cell) and _inside(arguments[0]).isdigit():
                out.columns = min(int(_inside(arguments[0])), 100)
            out.add(" " * (name == "footnote"), at)
            self._walk([last], place, out)
        elif name in ("input", "include", "subfile", "import", "subimport") and last:
            file = "".join(self._words(part, place).plain()[0] for part in arguments)
            if len(file) == 1 and rest and hasattr(rest[0], "chars"):  # as in \input results
                file += "".join(re.findall(r"^\S*", rest[0].chars))
            start, text = manuscript.include([f"{file}.tex", file], at)
            self._read_inner(text, _Place(start, place.depth + 1), out)
        elif name == "\\" and isinstance(out, Cell):
            self._rows.append([Cell()])
        elif name in ("caption", "captionof"):
            words = self._words(last, place)
            self._caption = words.plain()[0]
            manuscript.prose.add(PARAGRAPH, at)
            manuscript.prose.characters += [*words.characters, PARAGRAPH]
            manuscript.prose.offsets += [*words.offsets, at]
        elif name in _HEADINGS:
            above = manuscript.sections[-1][1].partition(": ")[0] if manuscript.sections else ""
            title = self._words(last, place).plain()[0]
            manuscript.begin_section(f"{above}: {title}" if name.startswith("sub") else title, at)
        elif name == "title":
            manuscript.title = self._words(last, place).plain()[0]
        elif name == "includegraphics":
            manuscript.figures.append((_inside(last), at))
        elif name in ("SI", "qty", "paragraph", "item"):
            out.add({"item": ITEM, "paragraph": PARAGRAPH}.get(name, ""), at)
            for argument in arguments[name != "item" :]:
                self._walk([argument], place, out)
                out.add(" ", at)
        elif name in _CITES:
            out.add(CITATION, at)
        elif name not in self._silent:
            known = _SYMBOLS.get(name, "%" if name == "percent" else None)
            out.add(self._symbol(name) if known is None else known, at)
            out.add(" " * bool(node.macro_post_space and known != "-"), at)

    def _symbol(self, name: str) -> str:
        spec = self._text_context.get_macro_spec(name)
        if spec and re.search(r"%[s(]", str(spec.simplify_repl)):
            return ""  # only its arguments are text
        try:
            return " " if name == "\\" else str(self._as_text(f"\\{name}"))
        except Exception:  # it is one that wants arguments
            return " "

    def _read_inner(self, text: str, place: _Place, out: Text) -> None:
        self._expanded += len(text) * place.expanded + 20
        if place.depth > _MOST_NESTED or self._expanded > _MOST_EXPANDED:
            raise InputError(
                f"The macros of {self._manuscript.path} go more than {_MOST_NESTED} deep, or expand "
                f"to more than {_MOST_EXPANDED:,} characters."
            )
        self.read(text, place, out)

    def _define(self, arguments: list[Any], rest: deque[Any]) -> None:
        if arguments:
            _, name, count, default, body = arguments
            number = int(_inside(count)) if _inside(count).isdigit() else 0
        else:
            name, number, default, body = rest.popleft() if rest else None, 0, None, None
            while rest and not isinstance(body := rest.popleft(), nodes.LatexGroupNode):
                number += body.latex_verbatim().count("#")
        key = _inside(name).lstrip("\\")
        # One that uses itself, or TeX's conditionals, cannot be followed by substitution.
        if not re.search(rf"\\(?:{re.escape(key)}(?![A-Za-z])|if|@)", _inside(body)):
            self._macros[key] = number, default and _inside(default), _inside(body)

    def _expand(self, node: Any, rest: deque[Any], place: _Place, out: Text) -> None:
        count, default, body = self._macros[node.macroname]
        given: list[str] = []
        if default is not None:
            option = re.fullmatch(r"\[(.*)\]", getattr(rest[0], "chars", "")) if rest else None
            given.append(option[1] if option and rest.popleft() else default)
        while len(given) < count and rest and isinstance(rest[0], nodes.LatexGroupNode):
            given.append(_inside(rest.popleft()))
        text = re.sub(r"#([1-9])", lambda m: "".join(given[int(m[1]) - 1 : int(m[1])]), body)
        self._read_inner(text, _Place(place.of(node), place.depth + 1, expanded=True), out)
        out.add(" " * bool(node.macro_post_space), place.of(node))


def _inside(node: Any) -> str:
    """An argument's source, without its brackets."""
    source = str(node.latex_verbatim()) if node else ""
    return (source[1:-1] if isinstance(node, nodes.LatexGroupNode) else source).strip()
