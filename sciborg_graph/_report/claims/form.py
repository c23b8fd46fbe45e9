"""Reads a claim in any of the forms that mean the same. Whether it is true is not asked here."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from sciborg_graph._base.errors import brief
from sciborg_graph._protocol.step import REFERENCE
from sciborg_graph._report.arithmetic import MAX_LENGTH

MAX_CLAIMS = 40
KINDS = (
    "value",
    "action",
    "state",
    "comparison",
    "best",
    "count",
    "all",
    "any",
    "derived",
    "quote",
)
_SPELLINGS = {
    "<": ("below", "less", "less than", "lower", "lt"),
    "<=": ("≤", "at most", "le"),
    ">": ("above", "greater", "greater than", "higher", "gt"),
    ">=": ("≥", "at least", "ge"),
    "=": ("==", "≈", "equal", "equals", "equal to", "eq"),
    "!=": ("≠", "not equal", "ne"),
    "highest": ("max", "maximum", "largest"),
    "lowest": ("min", "minimum", "smallest"),
}
RELATIONS = tuple(_SPELLINGS)
_RELATION_OF = {word: relation for relation, words in _SPELLINGS.items() for word in words}
_RELATION_OF |= {relation: relation for relation in RELATIONS}
_OPERATOR = re.compile(r"(<=|>=|==|!=|[<>=≤≥≠≈])")
_QUANTITY = re.compile(r"[-+\u2212]?\.?\d[\d.,]*(?:[eE][-+]?\d+)? ?[^\d.()+*]{0,30}")
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_KEYS = {"kind", "of", "relation", "threshold", "is", "unit"}
_OTHER_KEYS = {"type": "kind", "value": "is", "expected": "is"}
_MOST_OPERANDS, _LONGEST_BELIEF = 1000, 4000


class Malformed(Exception):
    pass


@dataclass(frozen=True)
class Claim:
    """`of` is what it is about, and `believed` what the model takes the outcome to be, if it says."""

    kind: str
    of: tuple[str, ...]
    relation: str | None = None
    threshold: str | None = None
    believed: str | None = None

    @property
    def truth(self) -> bool | None:
        return _TRUTHS.get((self.believed or "").lower())


def is_a_quantity(text: str) -> bool:
    return bool(_QUANTITY.fullmatch(text))


def read_claim(given: Any) -> Claim:
    """Raises Malformed."""
    named = {_OTHER_KEYS.get(key, key): value for key, value in given.items()} | {
        key: value for key, value in given.items() if key in _KEYS
    }
    kind, relation = str(named.get("kind")).lower(), _text(named.get("relation"))
    if kind not in KINDS:
        raise Malformed(f"its kind must be one of {', '.join(KINDS)}")
    if relation and relation.lower() not in _RELATION_OF:
        raise Malformed(f"its relation must be one of {', '.join(RELATIONS)}")
    if extra := sorted(set(named) - _KEYS - set(_OTHER_KEYS)):
        raise Malformed(
            f"it has no key {brief(extra[0])}, only kind, of, relation, threshold and is"
        )
    of = _operands(named.get("of"))
    threshold, believed = (_with_unit(named.get(k), named.get("unit")) for k in ("threshold", "is"))
    if len(believed or "") > _LONGEST_BELIEF:
        raise Malformed(f'"is" may have {_LONGEST_BELIEF:,} characters')
    claim = Claim(kind, of, _RELATION_OF.get((relation or "").lower()), threshold, believed)
    return claim if kind in ("action", "quote") else _with_its_test(claim)


def _with_its_test(claim: Claim) -> Claim:
    """The relation and the threshold each in its own place, wherever they were written."""
    kind, of, relation = claim.kind, claim.of, claim.relation
    threshold, believed = claim.threshold, claim.believed
    if kind == "best":
        relation = {">": "highest", ">=": "highest", "<": "lowest", "<=": "lowest"}.get(
            relation or "", relation or "highest"
        )
        return Claim(kind, of, relation, None, believed)
    if relation in ("highest", "lowest"):
        return Claim("best", of, relation, None, believed)
    parts = [part.strip() for part in _OPERATOR.split(of[0])] if len(of) == 1 else []
    if parts[1:] and all(parts) and len(set(parts[1::2])) == 1:  # "r4.mass > 5 g"
        of, relation = tuple(parts[::2]), _RELATION_OF[parts[1]]
        if kind not in ("comparison", "value", "derived"):
            of, threshold = of[:1], of[-1]
    if (stated := _OPERATOR.match(threshold or believed or "")) and not threshold:  # "> 5 g"
        threshold, believed = stated.string, None
    if stated:
        relation, threshold = _RELATION_OF[stated[1]], stated.string[stated.end() :].strip()
    if relation and threshold is None:
        is_a_verdict = (believed or "").lower() in _TRUTHS
        if of[1:] and is_a_quantity(of[-1]):
            of, threshold = of[:-1], of[-1]
        elif believed and not is_a_verdict and not (kind == "comparison" and len(of) == 2):
            threshold, believed = believed, None
    if kind in ("value", "state", "derived") and relation == "=" and (threshold or not of[1:]):
        return Claim(kind, of, None, None, threshold or believed)
    if kind in ("value", "state", "derived") and relation:
        kind = "comparison"
    return Claim(kind, of, relation, threshold, believed)


def _operands(given: Any) -> tuple[str, ...]:
    listed = given if isinstance(given, list) else [given]
    texts = [text for text in map(_text, listed) if text]
    # "r4.mass, r9.mass" and "r6 r7", but not "mean(r4.mass, r9.mass)".
    split = (re.split(r"(?:, ?|(?<=\d) )(?=r\d)", t) if "(" not in t else [t] for t in texts)
    found = tuple(part for parts in split for part in parts)
    if not 0 < len(found) <= _MOST_OPERANDS or max(map(len, found)) > MAX_LENGTH:
        raise Malformed(f'"of" must list 1 to {_MOST_OPERANDS:,} short references, as ["r4.mass"]')
    return found


def _with_unit(given: Any, unit: Any) -> str | None:
    text = _text(given)
    return f"{text} {unit}" if text and unit and text[-1].isdigit() else text


def _text(given: Any) -> str | None:
    if isinstance(given, dict) and list(given) == [REFERENCE]:
        given = given[REFERENCE]
    if isinstance(given, list):
        return ", ".join(filter(None, map(_text, given))) or None
    if isinstance(given, float):
        return f"{given:.15g}"
    if given is None or isinstance(given, str):
        return (given or "").strip() or None
    return json.dumps(given, ensure_ascii=False)
