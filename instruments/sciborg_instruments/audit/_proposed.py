"""Has a model say what each claim refers to. Code then looks the values up, and compares.

It binds without seeing the files' values, so it cannot choose whatever happens to match. It sees them
only afterwards, when it can make a finding into a lead and can confirm nothing.
"""

from __future__ import annotations

import json
import math
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field, StrictBool, ValidationError

from sciborg_instruments.audit._addresses import Addresses, Unworkable
from sciborg_instruments.audit._directions import Comparison
from sciborg_instruments.audit._evidence import Fact
from sciborg_instruments.audit._formulas import Amount, Formulas, joined
from sciborg_instruments.audit._inferred import Claims
from sciborg_instruments.audit._naming import Reading
from sciborg_instruments.audit._prompts import BIND, REVIEW, Claim, Marked, Part, span_of
from sciborg_instruments.audit._report import NO_FINDING, Report, Verdict
from sciborg_instruments.audit._stated import UNBOUND, Stated, mix_up

Chat = Callable[[list[dict[str, str]]], Any]
_MOST_INDEX, _MOST_TURNS, _REVIEWED_AT_ONCE = 80_000, 3, 50
_CHANGES = ("abs", "negative", "difference", "percent_change")
_UNITS = (1, 100, 1e3, 1e6, 1e9, 60, 3600, 2**10, 2**20, 2**30)
_BY_A_MODEL = "as a model bound it: "
_UNSOURCED = "; but no file confirms what it rests on"
_REJECTED = Verdict("unbound", "it is none of the results, though one has its value")


class Binding(BaseModel):
    id: int | list[int] = []
    quote: str = ""
    formula: Any = Field(alias="is")
    times: float = 1

    @property
    def ids(self) -> list[int]:
        return self.id if isinstance(self.id, list) else [self.id]

    @property
    def rests_on_the_paper(self) -> bool:
        return '"#' in json.dumps(self.formula)

    @property
    def is_a_change(self) -> bool:
        return isinstance(self.formula, list) and self.formula[0] in _CHANGES


class Opinion(BaseModel):
    id: int
    stands: StrictBool
    why: str = ""


def audit_proposed(report: Report, claims: Claims, chat: Chat) -> None:
    audit = _Audit(report, claims, chat)
    index = audit.index()
    parts = Marked(report.manuscript, audit.claims).parts()
    proposed = [(part, binding) for part in parts for binding in audit.ask(part, index)]
    # What is worked out from the paper's other numbers comes after those.
    for part, binding in sorted(proposed, key=lambda entry: audit.rank(entry[1])):
        with suppress(Unworkable):
            audit.apply(part, binding)
    audit.review()


def _objects(reply: str) -> Iterator[Any]:
    text, decoder, at = reply.rpartition("</think>")[2], json.JSONDecoder(), 0
    while (at := text.find("{", at)) >= 0:
        try:
            found, end = decoder.raw_decode(text, at)
        except (ValueError, RecursionError):
            found, end = {}, at + 1
        is_an_answer = "id" in found or "quote" in found
        yield from [found] * is_an_answer
        at = end if is_an_answer else at + 1


def _is_found(claim: Claim) -> bool:
    return claim.verdict.status not in NO_FINDING


def _prevailing(claim: Claim, proposed: Verdict, binding: Binding) -> Verdict | None:
    """What a claim's verdict becomes, or None if it keeps the one that it has."""
    held, detail = claim.verdict, _BY_A_MODEL + proposed.detail
    if _is_found(claim) and claim.is_proposed:
        return None
    if proposed.status == "unbound" and held.status != "unbound":
        # A binding that holds on the paper's word confirms nothing, but it disputes code's finding.
        disputes = _is_found(claim) and proposed.detail.endswith(_UNSOURCED)
        if not (disputes or proposed is _REJECTED):
            return None
    if _is_found(claim) and proposed.status in NO_FINDING:
        # Only a number that fits a value that the model never saw is stronger than code's finding.
        is_strong = isinstance(claim, Stated) and claim.bits > 6 and not binding.rests_on_the_paper
        detail = f"{detail}; but as code bound it: {held.detail}"
        is_strong &= proposed.status != "unbound"
        return Verdict("note" if is_strong else "lead", detail, proposed.file)
    return Verdict(proposed.status, detail, proposed.file)


class _Audit:
    def __init__(self, report: Report, claims: Claims, chat: Chat) -> None:
        self._report, self._all, self._chat = report, claims, chat
        every: list[Claim] = [*claims.numbers, *claims.comparisons]
        every.sort(key=lambda claim: claim.passage.offsets[span_of(claim)[0]])
        self.claims = dict(enumerate(every, 1))
        self._numbers = {i: claim for i, claim in self.claims.items() if isinstance(claim, Stated)}
        self._evidence = claims.names[-1].evidence
        self._addresses = Addresses(self._evidence)
        self._formulas = Formulas(self._addresses, self._numbers)

    def index(self) -> str:
        """Of every file if that fits, and else of those that the manuscript draws on most."""
        files = self._addresses.files
        if len(whole := self._addresses.index(files)) <= _MOST_INDEX:
            return whole
        used = Counter(s.verdict.file for s in self._numbers.values() if s.is_confirmed)
        sizes = {file: len(self._addresses.index([file])) for file in files}
        files.sort(key=lambda file: (-used[file], file.count("/"), sizes[file]))
        shown: list[str] = []
        # Files that are laid out alike share their lines, so a second pass finds more room.
        for _ in range(3):
            room = _MOST_INDEX - len(self._addresses.index(shown))
            for file in files:
                if file not in shown and sizes[file] <= room:
                    shown.append(file)
                    room -= sizes[file]
        left_out = [file for file in files if file not in shown]
        if not left_out:
            return whole
        more = f" and {len(left_out) - 1} more files" * (len(left_out) > 1)
        self._report.not_checked.append(
            f"by the model, {left_out[0]}{more}, which did not fit in its index"
        )
        return f"{self._addresses.index(sorted(shown))}\nLeft out, for room: {left_out[0]}{more}."

    def ask(self, part: Part, index: str) -> list[Binding]:
        context = f"# From elsewhere in the paper, for reference only\n\n{part.context}"
        question = f"# Index of the results\n\n{index}\n\n{context * bool(part.context)}"
        question += f"# The paper: {self._report.manuscript.title}\n\n{part.text}"
        turns = [{"role": "system", "content": BIND}, {"role": "user", "content": question}]
        bindings: list[Binding] = []
        for turn in range(_MOST_TURNS):
            reply, faults = self._chat(turns), []
            for line in _objects(reply.text):
                try:
                    binding = Binding.model_validate(line)
                    self._verdicts(part, binding)
                    bindings.append(binding)
                except (ValidationError, Unworkable) as error:
                    why = error if isinstance(error, Unworkable) else "it is not of the form asked"
                    faults.append(f"{json.dumps(line, ensure_ascii=False)[:300]}: {why}")
            is_cut = reply.finish_reason == "length"
            if not is_cut and (turn or not faults):
                break
            more = ["Mend these lines, or leave them out. Do not repeat the others.", *faults]
            more = more * bool(faults) + ["You were cut off. Go on from there."] * is_cut
            turns.append({"role": "assistant", "content": reply.text})
            turns.append({"role": "user", "content": "\n".join(more)})
        first, last = (block.section or "the start" for block in (part.blocks[0], part.blocks[-1]))
        where = f"(from “{first}” to “{last}”)"
        # A model was asked for, so a part that it left unread is no pass.
        listed = self._report.unsettled if is_cut or not bindings else self._report.not_checked
        said = textwrap.shorten(reply.text.rpartition("</think>")[2], 80) or "nothing"
        for is_so, what in (
            (is_cut, "some claims, since its reply was cut off"),
            (faults, f"{len(faults)} claims whose bindings could not be worked out"),
            (not (bindings or faults or is_cut), f"any claim, since it replied with: {said}"),
        ):
            if is_so:
                listed.append(f"by the model, {what} {where}")
        return bindings

    def rank(self, binding: Binding) -> tuple[bool, bool, bool]:
        claim = self.claims.get(binding.ids[0]) if binding.ids else None
        is_a_cell = claim is not None and claim.passage.place is not None
        return not isinstance(claim, Stated), binding.rests_on_the_paper, not is_a_cell

    def apply(self, part: Part, binding: Binding) -> None:
        for claim, verdict, fact in self._verdicts(part, binding):
            if not (prevailing := _prevailing(claim, verdict, binding)):
                continue
            claim.verdict, claim.is_proposed = prevailing, True
            if isinstance(claim, Stated):
                claim.fact = fact if prevailing.status != "lead" else None
                is_a_change = binding.is_a_change or claim.is_size_only
                claim.is_size_only = is_a_change and not (claim.is_signed or claim.passage.place)
                continue
            claim.is_listed = True
            if not any(claim is known for known in self.claims.values()):
                self.claims[len(self.claims) + 1] = claim
                self._all.comparisons.append(claim)

    def _verdicts(self, part: Part, binding: Binding) -> list[tuple[Claim, Verdict, Fact | None]]:
        if binding.formula is None:
            rejected = (self._numbers.get(i) for i in binding.ids if i in part.open_ids)
            return [(s, _REJECTED, None) for s in rejected if s and s.is_confirmed]
        if not binding.ids:
            return [self._compared(self._quoted(part, binding.quote), binding)]
        if not self.claims.keys() >= {*binding.ids}:
            raise Unworkable("there is no such mark")
        claims, asked = [self.claims[id_] for id_ in binding.ids], {*part.open_ids}
        if all(isinstance(claim, Comparison) for claim in claims):
            return [self._compared(self.claims[i], binding) for i in binding.ids if i in asked]
        if not all(id_ in self._numbers for id_ in binding.ids):
            raise Unworkable("its ids are of numbers and of words")
        units = (u for unit in _UNITS for u in (unit, 1 / unit))
        if not (
            times := next((u for u in units if math.isclose(u, binding.times, rel_tol=0.01)), 0)
        ):
            raise Unworkable('"times" is no change of unit')
        amounts = self._formulas.amounts(binding.formula, binding.ids)
        if len(amounts) not in (1, len(claims)):
            raise Unworkable(f"it gives {len(amounts)} numbers for {len(claims)} ids")
        pairs = zip(binding.ids, amounts * (len(claims) // len(amounts)), strict=True)
        return [self._held(self._numbers[i], amount, times) for i, amount in pairs if i in asked]

    def _quoted(self, part: Part, quote: str) -> Comparison:
        words = " ".join("".join(piece.split("⟧")[-1] for piece in quote.split("⟦")).split())
        passages = [p for block in part.blocks for p in block.passages if words and words in p.text]
        if len({passage.text for passage in passages}) != 1:
            raise Unworkable("give an id, or a quote that is in just one sentence")
        start = passages[0].text.index(words)
        return Comparison(passages[0], start, start + len(words), UNBOUND)

    def _compared(self, claim: Claim, binding: Binding) -> tuple[Claim, Verdict, None]:
        truth = joined(self._formulas.truths(binding.formula))
        file = truth.facts[0].quantity.file if truth.facts else ""
        if not truth.holds:
            return claim, Verdict("wrong_direction", truth.text, file), None
        doubt = self._doubt(claim, truth.facts, is_sourced=truth.is_sourced)
        return claim, Verdict("unbound" if doubt else "confirmed", truth.text + doubt, file), None

    def _held(
        self, stated: Stated, amount: Amount, times: float
    ) -> tuple[Claim, Verdict, Fact | None]:
        scales = [times, *(s for s in stated.scales if s != 100 or times == 1)]
        scales += [0.01] * (times == 1 and not stated.is_percent and 1 < amount.value <= 100)
        scale = min(scales, key=lambda s: abs(abs(amount.value) * s - abs(stated.value)))
        value, file = amount.value * scale, amount.facts[0].quantity.file if amount.facts else ""
        fact = amount.facts[0] if amount.is_a_result else None
        fact = fact and fact._replace(scale=fact.scale * scale)
        within = min(max(stated.value, amount.low * scale), amount.high * scale)
        if not (
            stated.is_near(value) or (not amount.is_a_result and stated.is_rounded_from(within))
        ):
            if fact:
                return (
                    stated,
                    Verdict(mix_up(stated, fact.source, self._evidence), amount.text, file),
                    fact,
                )
            return stated, Verdict("wrong_arithmetic", amount.text, file), None
        if doubt := self._doubt(stated, amount.facts, is_sourced=amount.is_sourced, fact=fact):
            return stated, Verdict("unbound", amount.text + doubt, file), None
        is_exact = stated.is_rounded_from(value) or (value - stated.value) * stated.side > 0
        return stated, Verdict("confirmed" if is_exact else "note", amount.text, file), fact

    def _doubt(
        self, claim: Claim, facts: Sequence[Fact], *, is_sourced: bool, fact: Fact | None = None
    ) -> str:
        """Why a binding that agrees still confirms nothing."""
        passage = claim.passage
        if not is_sourced or not facts:
            return _UNSOURCED
        reading = Reading(passage.labels if passage.place else passage.text, self._all.names[-1])
        if all(reading.standing(each.source.quantity).against for each in facts):
            return "; but the words name another result"
        table = passage.place and passage.place[0]
        is_taken = (
            fact
            and passage.place
            and any(
                other.passage.place[0] == table and other.fact.source.name == fact.source.name
                for other in self._numbers.values()
                if other.passage.place and other.fact and other is not claim
                if other.is_confirmed or other.is_firm or other.is_proposed
            )
        )
        return "; but another cell of its table is that result" if is_taken else ""

    def review(self) -> None:
        found = [
            (id_, claim)
            for id_, claim in self.claims.items()
            if _is_found(claim) and not (isinstance(claim, Stated) and claim.is_firm)
        ]
        for start in range(0, len(found), _REVIEWED_AT_ONCE):
            asked = dict(found[start : start + _REVIEWED_AT_ONCE])
            items = "\n\n".join(self._item(id_, claim) for id_, claim in asked.items())
            turns = [{"role": "system", "content": REVIEW}, {"role": "user", "content": items}]
            for line in _objects(self._chat(turns).text):
                with suppress(ValidationError):
                    opinion = Opinion.model_validate(line)
                    if not opinion.stands and (claim := asked.pop(opinion.id, None)):
                        why = " ".join(opinion.why.split())[:200]
                        detail = f"{claim.verdict.detail}; but a model doubts that binding: {why}"
                        claim.verdict = Verdict("lead", detail.rstrip(": "), claim.verdict.file)

    def _item(self, id_: int, claim: Claim) -> str:
        passage, (start, end) = claim.passage, span_of(claim)
        context = (
            f"{passage.caption} | {passage.labels} |" if passage.place else f"{passage.previous}."
        )
        text = f"{passage.text[:start]}«{passage.text[start:end]}»{passage.text[end:]}"
        lines = [f"id {id_}: {context.lstrip('.')} {text}", f"Bound to: {claim.verdict.detail}"]
        if isinstance(claim, Stated) and claim.bits > 4:
            facts = [fact for fact in claim.matches_in(self._evidence) if fact.is_usual]
            named = Reading(f"{context} {passage.text}", self._all.names[-1]).candidates
            facts.sort(key=lambda fact: (fact.quantity not in named, len(fact.quantity.keys)))
            equal = "; ".join(map(str, facts[:5])) or "none"
            lines.append(f"Results that round to it, perhaps by chance ({len(facts)}): {equal}")
        return "\n".join(lines)
