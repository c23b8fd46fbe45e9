"""Errors planted in anyone's paper, one at a time. Where they go is decided without the audit."""

from __future__ import annotations

import random
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sciborg_graph import InputError, read_text
from sciborg_instruments.audit import audit_manuscript

KINDS = ("cell", "other row", "number in prose", "percentage", "sign", "direction")
_NUMBER = re.compile(r"(?<![\w.{=^-])\d+(?:\.\d+)?(?![\w^]|[.,]\d)")
_SIGN = re.compile(r"(?<=[ $(\[{])[-+](?=\d+\.\d)")
_FLIPS = (
    "higher/lower faster/slower better/worse increase/decrease increases/decreases "
    "increased/decreased reduction/increase reductions/increases reduces/increases reduced/increased "
    "reducing/increasing improved/worsened improves/worsens improvement/degradation fewer/more "
    "outperforms/underperforms outperformed/underperformed highest/lowest "
    "outperforming/underperforming surpasses/trails surpassing/trailing best/worst above/below "
    "largest/smallest drops/rises"
)
_OPPOSITE = {b: a for a, b in (pair.split("/") for pair in reversed(_FLIPS.split()))}
_OPPOSITE |= dict(pair.split("/") for pair in _FLIPS.split())
del _OPPOSITE["more"]
_WORD = re.compile(rf"\b(?:{'|'.join(_OPPOSITE)})\b")


@dataclass(frozen=True)
class Planted:
    kind: str
    start: int
    end: int
    replacement: str


@dataclass(frozen=True)
class Outcome:
    kind: str
    caught: bool
    where: str


def manuscript_in(folder: Path) -> Path:
    found = [
        p
        for p in sorted(folder.rglob("*.tex"))
        if r"\begin{document}" in read_text(p, "manuscript", 2)
    ]
    if not (found := found or sorted(folder.glob("*.md"))):
        raise InputError(f"{folder} is no campaign's --out, and holds no .tex or .md manuscript.")
    return found[0]


def plant(
    folder: Path, each: int, chance: random.Random
) -> tuple[list[Outcome], list[dict[str, Any]]]:
    """What became of each error, and the findings in the paper as it is."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, "paper"))
        path = manuscript_in(copy)
        text, before = read_text(path, "manuscript", 2), audit_manuscript(path, copy)["findings"]
        possible = list(_errors(text, _raw_numbers(copy), chance))
        chance.shuffle(possible)
        outcomes = []
        for error in (e for kind in KINDS for e in [e for e in possible if e.kind == kind][:each]):
            path.write_text(text[: error.start] + error.replacement + text[error.end :], "utf-8")
            line = text.count("\n", 0, error.start) + 1
            # A finding that the line had already catches nothing.
            caught = any(
                f["line"] == line and f not in before
                for f in audit_manuscript(path, copy)["findings"]
            )
            change = f"[{text[error.start : error.end]} → {error.replacement}]"
            context = text[max(0, error.start - 70) : error.start] + change
            where = " ".join(
                f"{folder.name} line {line}: {context}{text[error.end : error.end + 70]}".split()
            )
            outcomes.append(Outcome(error.kind, caught, where))
    return outcomes, before


def _raw_numbers(folder: Path) -> set[float]:
    files = [path for suffix in ("json", "csv") for path in folder.rglob(f"*.{suffix}")]
    return {float(n) for path in files for n in _NUMBER.findall(read_text(path, "results", 50))}


def _errors(text: str, results: set[float], chance: random.Random) -> Iterator[Planted]:
    def is_a_result(shown: str) -> bool:
        places = len(shown.partition(".")[2])
        rounded = (f"{value * scale:.{places}f}" for value in results for scale in (1, 100))
        return len(shown.replace(".", "").strip("0")) > 2 and shown in rounded

    def changed(kind: str, number: re.Match[str], least: float, most: float) -> Iterator[Planted]:
        factor = 1 + chance.choice((-1, 1)) * chance.uniform(least, most)
        wrong = f"{float(number[0]) * factor:.{len(number[0].partition('.')[2])}f}"
        yield from [Planted(kind, *number.span(), wrong)] * (wrong != number[0])

    columns: dict[int, list[re.Match[str]]] = {}
    for line in re.compile(r"(?m)^(?!\s*%).*\n").finditer(
        text, max(0, text.find(r"\begin{document}"))
    ):
        numbers = list(_NUMBER.finditer(text, *line.span()))
        known = [number for number in numbers if is_a_result(number[0])]
        for sign in _SIGN.finditer(text, *line.span()):
            if any(number.start() == sign.end() for number in known):
                yield Planted("sign", *sign.span(), "+" if sign[0] == "-" else "-")
        if re.search(r"\\end\{tabular|^\s*$", line[0]):
            columns = {}
        if re.search(r"&.*\\\\|^\|", line[0]):
            for cell in known:
                yield from changed("cell", cell, 0.02, 0.15)
                above = columns.setdefault(
                    len(re.findall(r"[&|]", text[line.start() : cell.start()])), []
                )
                if others := [other[0] for other in above if other[0] != cell[0]]:
                    yield Planted("other row", *cell.span(), chance.choice(others))
                above.append(cell)
            continue
        for sentence in re.compile(r"(?:[^.\n]|\.(?! [A-Z]))+").finditer(text, *line.span()):
            start, end = sentence.span()
            own = [number for number in known if start <= number.start() < end]
            words = list(_WORD.finditer(text, start, end))
            percents = [
                n
                for n in numbers
                if n not in own
                and re.match(r"\\?%", text[n.end() : end])
                and any(abs(w.start() - n.start()) < 25 for w in words)
            ]
            for number in own:
                yield from changed("number in prose", number, 0.02, 0.15)
            for number in percents:
                yield from changed("percentage", number, 0.2, 0.5)
            # Only a sentence with a result in it, or the baseline, says something of the files.
            for word in words if own or percents or "baseline" in sentence[0].lower() else ():
                yield Planted("direction", *word.span(), _OPPOSITE[word[0]])
