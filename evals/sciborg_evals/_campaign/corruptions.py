"""Seeded corruptions of a campaign's paper, each of which the audit should catch."""

from __future__ import annotations

import argparse
import json
import random
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sciborg_evals._campaign import planted
from sciborg_graph import InputError, Record
from sciborg_instruments.audit import audit_manuscript

_TARGET = 0.8
_CLAIM = re.compile(r'#claim\("([^"]+)"\)\[([^\]]*)\];')
_OPPOSITE = {"higher": ["lower", "worse"], "lower": ["higher", "better"]}


@dataclass(frozen=True)
class Corruption:
    """A file with a span replaced. `line` is where the finding belongs, if it is in the text."""

    kind: str
    file: str
    start: int
    end: int
    replacement: bytes
    line: int | None = None


def evaluate(options: argparse.Namespace) -> Record:
    chance = random.Random(options.seed)
    if not any(Path(folder, "paper", "claims.json").is_file() for folder in options.folders):
        return _outside_papers(options, chance)
    made: Counter[str] = Counter()
    missed: list[str] = []
    clean = 0
    for folder in options.folders:
        if not Path(folder, "paper", "claims.json").is_file():
            raise InputError(f"{folder} is not the --out of a campaign that wrote its paper.")
        with tempfile.TemporaryDirectory() as scratch:
            paper = shutil.copytree(Path(folder, "paper"), Path(scratch, "paper"))
            clean += len(_findings(paper))
            possible = list(_corruptions(paper, chance))
            chance.shuffle(possible)
            taken: Counter[str] = Counter()
            for corruption in possible:
                taken[corruption.kind] += 1
                if taken[corruption.kind] <= options.each:
                    made[corruption.kind] += 1
                    missed += _missed(paper, corruption)
    lines = [f"{kind:<18}{count}" for kind, count in sorted(made.items())] + missed
    lines.append(
        f"Caught {made.total() - len(missed)} of {made.total()} corruptions. "
        f"Findings on the clean papers: {clean}."
    )
    result = {"corruptions": dict(made), "missed": missed, "clean_findings": clean}
    return Record(None, "failed" if missed or clean else "done", "\n".join(lines), result)


def _outside_papers(options: argparse.Namespace, chance: random.Random) -> Record:
    outcomes, findings = [], []
    for folder in map(Path, options.folders):
        planted.manuscript_in(folder)
        found, before = planted.plant(folder, options.each, chance)
        outcomes += found
        findings += [f"{folder.name} line {f['line']}: {f['text']}: {f['detail']}" for f in before]
    made = Counter(outcome.kind for outcome in outcomes)
    caught = Counter(outcome.kind for outcome in outcomes if outcome.caught)
    missed = [f"{outcome.kind}: {outcome.where}" for outcome in outcomes if not outcome.caught]
    lines = [f"Missed, {text}" for text in missed] + [f"As it stands: {text}" for text in findings]
    lines += [f"{kind:<18}{caught[kind]} of {made[kind]}" for kind in planted.KINDS]
    lines.append(
        f"Caught {caught.total()} of {made.total()} planted errors. Findings on the papers as they "
        f"stand, which need reading to tell true from false: {len(findings)}."
    )
    result = {"planted": dict(made), "caught": dict(caught), "missed": missed, "findings": findings}
    met = made and caught.total() >= _TARGET * made.total()
    return Record(None, "done" if met else "failed", "\n".join(lines), result)


def _findings(paper: Path) -> list[dict[str, Any]]:
    return list(audit_manuscript(paper / "paper.typ", paper / "evidence")["findings"])


def _missed(paper: Path, corruption: Corruption) -> list[str]:
    path = paper / corruption.file
    original = path.read_bytes()
    path.write_bytes(
        original[: corruption.start] + corruption.replacement + original[corruption.end :]
    )
    try:
        findings = _findings(paper)
    finally:
        path.write_bytes(original)
    if corruption.line is None:
        caught = any(finding["kind"] == corruption.kind for finding in findings)
    else:
        caught = any(finding["line"] == corruption.line for finding in findings)
    return [] if caught else [f"Missed: {corruption}"]


def _corruptions(paper: Path, chance: random.Random) -> Iterator[Corruption]:
    text = (paper / "paper.typ").read_text(encoding="utf-8")
    claims = json.loads((paper / "claims.json").read_bytes())["claims"]
    uses = list(_CLAIM.finditer(text))

    def edit(kind: str, start: int, end: int, replacement: str) -> Corruption:
        span = (len(text[:position].encode()) for position in (start, end))
        line = text.count("\n", 0, start) + 1
        return Corruption(kind, "paper.typ", next(span), next(span), replacement.encode(), line)

    for use in uses:
        claim, shown = claims[use[1]], use[2]
        kind = "no_source" if claim["kind"] == "mean" else "wrong_arithmetic"
        yield edit(kind, *use.span(2), _nudged(shown, chance))
        yield edit("no_source", *use.span(), _nudged(shown, chance))
        if claim["kind"] == "mean" and not text.startswith("~±", use.end()):
            yield edit("no_replications", use.end(), use.end(), f" ± 0.00{chance.randint(11, 99)}")
        for other in uses if claim["kind"] == "mean" else ():
            mixed_up = _mix_up(claim, claims[other[1]])
            if mixed_up and abs(float(other[2]) - float(shown)) > _step(shown) + _step(other[2]):
                yield edit(mixed_up, *use.span(2), other[2])
                yield edit(mixed_up, *use.span(), other[0])
        if claim["kind"] == "difference":
            yield from (
                edit("wrong_direction", *word.span(1), opposite)
                for word in [re.compile(r"(?:~±~\S+)? (higher|lower)").match(text, use.end())]
                if word
                for opposite in _OPPOSITE[word[1]]
            )
            if shown[0] in "+-" and float(shown):
                yield edit("wrong_direction", use.start(2), use.start(2) + 1, "+-"[shown[0] == "+"])
    for match in re.finditer(r"(?m)(^ *caption:.*)?[Uu]nder the (search) evaluator", text):
        corruption = edit("search_as_final", *match.span(2), "final")
        # A wrong caption is reported at the numbers under it.
        yield replace(corruption, line=None) if match[1] else corruption
    for match in re.finditer(r"(?m)^= \w+\n\n", text):
        claim = chance.choice(
            ["The gain is statistically significant. ", "It is significantly better. "]
        )
        yield edit("no_replications", match.end(), match.end(), claim)
    for name, figure in json.loads((paper / "figures.json").read_bytes())["figures"].items():
        for file in (name, *(f"evidence/{source}" for source in figure["sources"])):
            size = (paper / file).stat().st_size
            yield Corruption("stale_figure", file, size, size, b"\n")


def _step(shown: str) -> float:
    digits, _, exponent = shown.rstrip("%").partition("e")
    return float(10.0 ** (int(exponent or 0) - len(digits.partition(".")[2])))


def _nudged(shown: str, chance: random.Random) -> str:
    """The same number, out by a few in its last digit."""
    digits, mark, rest = re.split(r"(e|%|$)", shown, maxsplit=1)
    places = len(digits.partition(".")[2])
    value = float(digits) + chance.randint(2, 9) * 10**-places * (-1 if digits[0] == "-" else 1)
    return f"{value:.{places}f}{mark}{rest}"


def _mix_up(claim: dict[str, Any], other: dict[str, Any]) -> str | None:
    differing = [key for key in ("kind", "run", "metric", "stage") if claim[key] != other[key]]
    if claim["stage"] not in ("search", "final"):
        return None
    if differing == ["stage"] and other["stage"] == "search":
        return "search_as_final"
    return f"wrong_{differing[0]}" if differing in (["run"], ["metric"]) else None
