"""Finds a model's quotation in a result, and gives the whole sentences that it stands in."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sciborg_graph._journal.receipt import Receipt, one_line
from sciborg_graph._report.evidence import leaves
from sciborg_graph._report.values import Lookup, Untrue

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z0-9])")
_OMISSION = re.compile(r"\[?(?:\.{3}|…)\]?")


def passages(lookup: Lookup, of: Sequence[str], words: str) -> list[tuple[Receipt, str]]:
    """Case and punctuation may differ, and an ellipsis may leave words out. Raises Untrue."""
    named = [step for text in of for step in lookup.steps(text)]
    parts = [part for part in (re.findall(r"\w+", p) for p in _OMISSION.split(words)) if part]
    found = []
    for part in parts:
        pattern = re.compile(r"(?i)(?<!\w)" + r"\W+".join(part))
        if any(step.outcome != "done" and pattern.search(step.reason or "") for step in named):
            continue  # the account gives the reason, whole
        found.append(_first(lookup, named or lookup.evidence.done, pattern))
    if not parts:
        raise Untrue('"is" must be the words')
    return found


def _first(lookup: Lookup, steps: Sequence[Receipt], words: re.Pattern[str]) -> tuple[Receipt, str]:
    for step in (s for s in steps if s.outcome == "done" and not lookup.is_a_colleagues(s)):
        given = {value for _, value in leaves(step.args, "") if isinstance(value, str)}
        for _, value in leaves(step.result, ""):
            text = " ".join(value.split()) if isinstance(value, str) and value not in given else ""
            if match := words.search(text):
                # Whole sentences, so that a "not" cannot be cut off.
                cuts = [0, *(m.end() for m in _SENTENCE_END.finditer(text)), len(text)]
                first = max(cut for cut in cuts if cut <= match.start())
                last = min(cut for cut in cuts if cut >= match.end())
                return step, one_line(text[first:last].strip())
    if any(map(lookup.is_a_colleagues, steps[:1])):
        raise Untrue("a colleague's answer is no source. Cite the receipts that it names")
    raise Untrue("those words are not in the result")
