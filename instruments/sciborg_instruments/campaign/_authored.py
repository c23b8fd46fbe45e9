"""Turns a model's prose into markup: its placeholders become claims, and its citations are checked."""

from __future__ import annotations

import re

from sciborg_instruments.campaign._claims import SOURCES, Claims
from sciborg_instruments.campaign._sources import citation_key
from sciborg_instruments.campaign._typst import prose

_NAME = r"[A-Z][^\W\d_]+"
_OTHERS = rf"(?: et al\.?| (?:and|&) {_NAME})?"
_YEAR = r"(?:19|20)\d\d"
_PIECE = re.compile(
    r"\{\{ *(?P<claim>[\w.-]{1,200}) *\}\}"
    r"|\[(?P<keys>@[^\]]{1,300})\]|\\cite\w*\{(?P<latex_keys>[^}]{1,300})\}"
    rf"|(?P<said>(?P<name>{_NAME}){_OTHERS}) \((?P<year>{_YEAR})\)"
    rf"|\((?P<bracketed>{_NAME}){_OTHERS},? (?P<bracketed_year>{_YEAR})\)"
    r"|\$(?P<formula>[^$\n]{1,300})\$"
)
_UNKNOWN = "a source that is not in the bibliography"


class Authored:
    """`dropped` are the citations that no bibliography has, which the paper does not print."""

    def __init__(self, claims: Claims) -> None:
        self._claims = claims
        self._references = claims.files.get(SOURCES, {}).get("references", {})
        self.dropped: list[str] = []

    def paragraphs(self, text: str) -> list[str]:
        return [self.line(part) for part in re.split(r"\n\s*\n", text) if part.strip()]

    def line(self, text: str) -> str:
        text, pieces, position = " ".join(text.replace("`", "").split()), [], 0
        for match in _PIECE.finditer(text):
            pieces += [_spaced(text[position : match.start()]), self._piece(match)]
            position = match.end()
        return f"#authored[{''.join(pieces)}{_spaced(text[position:])}];"

    def _piece(self, match: re.Match[str]) -> str:
        if match["claim"]:
            return self._claims.markup.get(match["claim"], '#claim("unknown")[0];')
        if match["formula"]:
            return prose(_in_unicode(match["formula"]))
        if keys := match["keys"] or match["latex_keys"]:
            named = [citation_key(key.strip().lstrip("@")) for key in re.split("[;,]", keys)]
            return "".join(self._cited(key, key) for key in named)
        name, year = match["name"] or match["bracketed"], match["year"] or match["bracketed_year"]
        for key, entry in self._references.items():
            if entry.get("year") == year and name in f"{entry.get('author')} {entry.get('title')}":
                return _spaced(f"{match['said']} " if match["said"] else "") + self._cited(key, key)
        return self._cited("", match[0])

    def _cited(self, key: str, written: str) -> str:
        if key in self._references:
            return f"#cite(<{key}>);"
        self.dropped.append(written)
        return prose(f"[{_UNKNOWN}]")


def _spaced(text: str) -> str:
    return (
        " " * text[:1].isspace() + prose(text) + " " * (text[-1:].isspace() and bool(text.strip()))
    )


def _in_unicode(formula: str) -> str:
    from pylatexenc.latex2text import LatexNodes2Text

    try:
        return str(LatexNodes2Text().latex_to_text(f"${formula}$"))
    except Exception:  # it fails in many ways on a formula that is not well formed
        return formula
