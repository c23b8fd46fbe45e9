"""What a model may say of a campaign's results: typed claims, which code evaluates and words."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from sciborg_instruments.campaign._claims import CYCLES, Claims, Json
from sciborg_instruments.campaign._contract import Contract, problems_of
from sciborg_instruments.campaign._replies import Rejected
from sciborg_instruments.campaign._typst import plain, quoted

EARLY = "That is the score of an early stage of the evaluator, whose threshold was not reached."
_SIGNS = {"higher": 1, "lower": -1, "none": 0}
# Each count's list, the list that it is a part of, and what it says of them.
_COUNTS = {
    "held": ("cycles", "The hypothesis held in"),
    "refuted": ("cycles", "The hypothesis failed in"),
    "improved": ("cycles", "A worker reached a new best in"),
    "rejected": ("tries", "The harness rejected, without a run,"),
    "incorrect": ("tries", "An incorrect program came of"),
}


class _Claim(BaseModel):
    # A key that was passed over, such as a misspelt "stage", would change what is claimed.
    model_config = ConfigDict(extra="forbid")


class _OfARun(_Claim):
    run: str = "selected"
    metric: str = "score"
    stage: Literal["search", "final", "diagnostic"] | None = None


class Value(_OfARun):
    claim: Literal["value"]


class Comparison(_OfARun):
    claim: Literal["compare"]
    against: str
    said: Literal["higher", "lower", "better", "worse", "same"] = Field(alias="is")
    percent: bool = False


class Rank(_OfARun):
    claim: Literal["rank"]
    said: Literal["best", "worst"] = Field(alias="is")


class Ablation(_Claim):
    claim: Literal["ablation"]
    run: str
    said: Literal["matters", "matters_most", "no_effect", "harms"] = Field(alias="is")


class Count(_Claim):
    claim: Literal["count"]
    of: Literal["held", "refuted", "improved", "rejected", "incorrect"]
    said: int = Field(alias="is")


_Any = Value | Comparison | Rank | Ablation | Count
_CLAIM: TypeAdapter[_Any] = TypeAdapter(Annotated[_Any, Field(discriminator="claim")])


class Statements:
    """Words a claim that the evidence bears out. For any other, it says what is true."""

    def __init__(self, claims: Claims, contract: Contract) -> None:
        self._claims, self._contract = claims, contract
        self._names: dict[str, str] = claims.notes["names"]
        self._ablations = {
            variant["run"]: variant["description"]
            for variant in claims.notes["variants"]
            if variant["run"] and variant["kind"] == "ablation"
        }

    def worded(self, fields: Json) -> str:
        """As markup. Raises Rejected if the claim is false, or is no claim."""
        try:
            claim = _CLAIM.validate_python(fields)
        except ValidationError as error:
            raise Rejected(f"it is no claim: {'; '.join(problems_of(error))}") from None
        match claim:
            case Value():
                return self._value(claim.run, claim.metric, self._stage(claim, claim.run))
            case Comparison():
                return self._comparison(claim)
            case Rank():
                return self._rank(claim)
            case Ablation():
                return self._ablation(claim)
        return self._count(claim)

    def subjects(self) -> Iterator[str]:
        """A line on each run that a claim can be about."""
        for stage in ("search", "final", "diagnostic"):
            for run, name in self._runs(stage).items():
                yield f"{run} ({name}), stage {stage}: {', '.join(self._metrics(run, stage))}"

    def _runs(self, stage: str) -> dict[str, str]:
        described = {d["run"]: d["description"] for d in self._claims.notes["diagnostics"]}
        published = dict(self._claims.published(stage))
        return {
            run: name
            for run, name in (described if stage == "diagnostic" else self._names).items()
            if run in published or self._claims.result(run, stage)
        }

    def _metrics(self, run: str, stage: str) -> list[str]:
        if not (result := self._claims.result(run, stage)):
            return ["score"]
        return [m for m in ("score", *result["metrics"]) if self._claims.samples(run, m, stage)]

    def _stage(self, claim: _OfARun, *runs: str) -> str:
        """The claim's, or else the last at which all those runs were measured."""
        for stage in [claim.stage] if claim.stage else ["final", "search", "diagnostic"]:
            known = self._runs(stage)
            if all(run in known and claim.metric in self._metrics(run, stage) for run in runs):
                return stage
        where = f"the stage {claim.stage}" if claim.stage else "any one stage"
        raise Rejected(f"there is no {claim.metric} of {' and '.join(runs)} at {where}")

    def _called(self, run: str, stage: str) -> str:
        if entry := dict(self._claims.published(stage)).get(run):
            return f"{quoted(entry['name'])}~#cite(<{entry['cite']}>);"
        return "the " * (run in ("initial", "selected")) + self._names[run]

    def _value(self, run: str, metric: str, stage: str) -> str:
        claims = self._claims
        if stage == "diagnostic":
            label = quoted(self._runs(stage)[run].rstrip("."), 300)
            value = claims.mean(run, metric, stage)
            return f"A diagnostic that a model wrote (“{label}”) gives {quoted(metric)} as {value}."
        called = self._called(run, stage)
        if not claims.result(run, stage):
            return f"The published score of {called} is {claims.published_value(run, stage)}."
        return (
            f"{self._under(run, stage)}, the {claims.metric_name(metric)} of {called} is "
            f"{claims.mean(run, metric, stage)}.{self._early(run, stage)}"
        )

    def _under(self, run: str, stage: str) -> str:
        """The search evaluator scores a program twice: in the search, and again after it."""
        if stage != "search" or self._claims.notes["job"] != "run":
            return f"Under the {stage} evaluator"
        if run.startswith("cycle-"):
            return "As seen during the search"
        again = "in new runs" if self._claims.notes["imported"] else "on fresh seeds"
        return f"Under the search evaluator, {again}"

    def _early(self, run: str, stage: str) -> str:
        return f" {EARLY}" * self._claims.stopped_early(run, stage)

    def _better(self, metric: str) -> int:
        declared = self._contract.metrics.get(metric)
        if sign := 1 if metric == "score" else declared and _SIGNS[declared.better]:
            return sign
        raise Rejected(f"the task does not say which way {metric} is better")

    def _gap(self, run: str, against: str, metric: str, stage: str) -> int:
        """The sign of a difference. It is 0 where the interval includes zero."""
        seeds = [
            [each.get("seed") for each in (self._claims.result(name, stage) or {}).get("runs", [])]
            for name in (run, against)
        ]
        if stage == "diagnostic" or run == against or seeds[0] != seeds[1]:
            raise Rejected(f"{run} and {against} are not two programs that ran on the same seeds")
        if not self._claims.on_one_scale(run, against, stage):
            raise Rejected(f"{run} and {against} ended at different stages of the evaluator")
        amount = statistics.mean(self._claims.differences(run, against, metric, stage))
        if abs(amount) <= self._claims.width_of_difference(run, against, stage, metric):
            return 0
        return 1 if amount > 0 else -1

    def _compared(
        self, run: str, against: str, metric: str, stage: str, *, percent: bool = False
    ) -> tuple[int, str]:
        claims, opening = self._claims, self._under(run, stage)
        if not (claims.result(run, stage) and claims.result(against, stage)):
            if percent:
                raise Rejected('no percentage is given of a published score. Leave out "percent"')
            return self._with_published(run, against, stage)
        sign = self._gap(run, against, metric, stage)
        own = f"the {claims.metric_name(metric)} of {self._called(run, stage)}"
        other = f"that of {self._called(against, stage)}"
        if not any(claims.differences(run, against, metric, stage)):
            return 0, f"{opening}, {own} is the same as {other}."
        amount = claims.difference(run, against, stage, signed=not sign, metric=metric)
        if not sign:
            return 0, f"{opening}, {own} cannot be told from {other}: the difference is {amount}."
        text = f"{opening}, {own} is {amount} {'higher' if sign > 0 else 'lower'} than {other}"
        if percent:
            if statistics.mean(claims.samples(against, metric, stage)) <= 0:
                raise Rejected(f'a percentage needs a {metric} above zero. Leave out "percent"')
            text += f", by {claims.percent(run, against, stage, metric)}"
        return sign, f"{text}."

    def _with_published(self, run: str, against: str, stage: str) -> tuple[int, str]:
        if run != "selected":
            raise Rejected('a published score is compared as "against", with the run "selected"')
        if self._claims.stopped_early(run, stage):
            raise Rejected("the selected program did not reach the evaluator's last stage")
        gap, direction = self._claims.gap_to_published(against, stage)
        how = f"is {gap} {direction} than" if gap else "cannot be told from"
        own, other = (self._called(name, stage) for name in (run, against))
        return _SIGNS.get(direction, 0), f"The score of {own} {how} that published for {other}."

    def _comparison(self, claim: Comparison) -> str:
        stage = self._stage(claim, claim.run, claim.against)
        sign, text = self._compared(
            claim.run, claim.against, claim.metric, stage, percent=claim.percent
        )
        said = _SIGNS.get(claim.said, 0)
        if claim.said in ("better", "worse"):
            said = self._better(claim.metric) * (1 if claim.said == "better" else -1)
        return _if_true(said == sign, text + self._early(claim.run, stage))

    def _ordered(self, runs: Sequence[str], metric: str, stage: str, sign: int) -> list[str]:
        samples = {run: self._claims.samples(run, metric, stage) for run in runs}
        measured = [run for run in runs if samples[run]]
        return sorted(measured, key=lambda run: -sign * statistics.mean(samples[run]))

    def _leads(self, run: str, rivals: Sequence[str], metric: str, stage: str, sign: int) -> None:
        """Raises Rejected unless the run can be told from every rival, in that direction."""
        for rival in rivals:
            found, text = self._compared(run, rival, metric, stage)
            _if_true(found == sign, text)

    def _rank(self, claim: Rank) -> str:
        run, metric, stage = claim.run, claim.metric, self._stage(claim, claim.run)
        sign = self._better(metric) * (1 if claim.said == "best" else -1)
        variants = [v["run"] for v in self._claims.notes["variants"]]
        field = self._ordered(["selected", "initial", *variants], metric, stage, sign)
        if run not in field or not (rivals := [other for other in field if other != run]):
            raise Rejected(f"a rank is of one of several programs, and here there are {field}")
        self._leads(run, rivals, metric, stage, sign)
        others = listed([self._called(rival, stage) for rival in rivals])
        return (
            f"{self._under(run, stage)}, {self._called(run, stage)} has the "
            f"{'highest' if sign > 0 else 'lowest'} {self._claims.metric_name(metric)}, "
            f"{self._claims.mean(run, metric, stage)}, of the programs measured. "
            f"The {'other is' if len(rivals) == 1 else 'others are'} {others}.{self._early(run, stage)}"
        )

    def _ablation(self, claim: Ablation) -> str:
        claims, run = self._claims, claim.run
        measured = self._ordered(list(self._ablations), "score", "search", -1)
        if run not in measured or not claims.result("selected"):
            raise Rejected(f"{run} is not one of the ablations that were measured, {measured}")
        sign = self._gap(run, "selected", "score", "search")
        amount = claims.difference(run, "selected", signed=not sign)
        if sign:
            effect = f"{'raises' if sign > 0 else 'lowers'} the search score by {amount}"
        elif any(claims.differences(run, "selected", "score", "search")):
            effect = f"moves the search score by {amount}, which cannot be told from no effect"
        else:
            effect = "leaves the search score as it was"
        # The code that it changes is in the table of ablations.
        label = quoted(re.split(r"\. (?:Out|In): “", self._ablations[run])[0].rstrip("."), 400)
        text = f"Ablation {self._names[run].rpartition(' ')[2]} ({label}) {effect}."
        _if_true(sign == {"no_effect": 0, "harms": 1}.get(claim.said, -1), text)
        if claim.said == "matters_most" and (rivals := [r for r in measured if r != run]):
            self._leads(run, rivals, "score", "search", -1)
            text += " No other ablation loses as much."
        return " ".join([text, *self.overshoot([run])]) + self._early(run, "search")

    def overshoot(self, ablations: Sequence[str]) -> Iterator[str]:
        """A warning, for those that lose more than the search gained."""
        claims = self._claims
        for run in ablations:
            values = claims.differences(run, "initial", "score", "search")
            if values and -statistics.mean(values) > claims.width_of_difference(run, "initial"):
                yield (
                    f"The score of {self._names[run]} is lower than that of the initial program. "
                    "Its loss thus includes harm that its own change does, and is no share of "
                    "the search's gain."
                )

    def _count(self, claim: Count) -> str:
        (whole, opening), search = _COUNTS[claim.of], self._claims.files[CYCLES]
        if not search[whole]:
            raise Rejected("there was no search")
        noun = ("cycle" if whole == "cycles" else "edit") + "s" * (len(search[whole]) != 1)
        text = f"{opening} {self._claims.count(claim.of)} of {self._claims.count(whole)} {noun}."
        return _if_true(claim.said == len(search[claim.of]), text)


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _if_true(holds: bool, truth: str) -> str:
    if not holds:
        raise Rejected(f"it is false. {plain(truth).rstrip('.')}")
    return truth
