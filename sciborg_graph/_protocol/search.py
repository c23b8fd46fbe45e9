"""`optimize`: the space that is searched, and Optuna's next proposal given the trials so far."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from sciborg_graph._protocol import limits
from sciborg_graph._protocol.limits import Mistake
from sciborg_graph._protocol.values import operations
from sciborg_graph._protocol.values.arithmetic import in_unit, made, quantity, settled, whole_number
from sciborg_graph._protocol.values.kinds import Progression, Scope, Value, show
from sciborg_graph._protocol.values.unknown import Choice, Unknown, derived, symbol

SETTINGS = ("trials", "maximize", "minimize", "seed")
RESERVED = ("tell", "best", "number", "value")
_MOST_CHOICES = 1000
_DIGITS = 6


@dataclass(frozen=True, slots=True)
class Dimension:
    """A proposal is a number from `low` to `high`, or the index of one of the `options`.

    Options that are a series have an order, which the optimiser uses. Those in a list have none.
    """

    name: str
    low: Any
    high: Any
    unit: str = ""
    whole: bool = False
    options: Value = None

    def value(self, proposal: Any, scope: Scope) -> Value:
        if self.options is None:
            return made(proposal, self.unit)
        if isinstance(proposal, Choice):
            return proposal
        if isinstance(proposal, Unknown):
            series = self.options
            travel = operations.binary("*", series.step, proposal, scope)
            return operations.binary("+", series.first, travel, scope)
        return operations.item_at(self.options, proposal, scope)

    def anything(self, place: object, scope: Scope) -> Value:
        """In the proof: whatever might be proposed."""
        name, origin = symbol(place, self.name), f"the proposed {self.name}"
        if isinstance(self.options, tuple):
            return Choice(name, origin, self.options, proposed=True)
        low, high = scope.facts.range(self.low)[0], scope.facts.range(self.high)[1]
        return Unknown(name, origin, low, high, self.whole, proposed=True)


@dataclass(frozen=True, slots=True)
class Trial:
    """`value` is None if nothing was told. An infeasible trial was refused."""

    proposal: dict[str, Any]
    value: Value = None
    infeasible: bool = False


@dataclass(frozen=True, slots=True)
class Search:
    dimensions: tuple[Dimension, ...]
    trials: int
    maximize: bool
    seed: int
    past: tuple[Trial, ...] = ()

    def after(self, trial: Trial) -> Search:
        return replace(self, past=(*self.past, trial))

    def score(self, trial: Trial) -> Any:
        """The number told, in the unit of the first that was."""
        first = next(other.value for other in self.past if other.value is not None)
        return in_unit(trial.value, first.unit)

    def best(self) -> Trial | None:
        told = [trial for trial in self.past if trial.value is not None]
        return (max if self.maximize else min)(told, key=self.score, default=None)


def read_search(given: dict[str, Value], whole: Collection[str], scope: Scope) -> Search:
    """From the arguments of `optimize`. `whole` names the ranges that must give whole numbers."""
    trials = whole_number(given["trials"], scope, "trials")
    seed = whole_number(given.get("seed", 0), scope, "seed")
    if isinstance(trials, Unknown) or not 1 <= trials <= limits.MAX_TRIALS:
        raise Mistake(f"trials must be a fixed number from 1 to {limits.MAX_TRIALS:,}")
    if isinstance(seed, Unknown):
        raise Mistake("seed must be a fixed number")
    maximize = operations.truth(given.get("maximize", True), scope)
    if "minimize" in given:
        maximize = not operations.truth(given["minimize"], scope)
    dimensions = tuple(
        _dimension(name, settled(value, scope), name in whole, scope)
        for name, value in given.items()
        if name not in SETTINGS
    )
    return Search(dimensions, trials, maximize, seed)


def _dimension(name: str, given: Value, whole: bool, scope: Scope) -> Dimension:
    if isinstance(given, tuple) and len(given) == 2 and _are_numbers(given, scope):
        first, last = (quantity(end, scope) for end in given)
        unit = first.unit or last.unit
        low, high = first.value, in_unit(last, unit)
        if whole:
            low, high = (whole_number(end, scope, f"each end of {name}") for end in given)
        if not (isinstance(low, Unknown) or isinstance(high, Unknown) or low < high):
            raise Mistake(f"{name} needs (LOW, HIGH), with the lower first, and has {show(given)}")
        return Dimension(name, low, high, unit, whole)
    if not isinstance(given, list | tuple | Progression):
        raise Mistake(f"{name} needs (LOW, HIGH), a span or a list, and has {show(given)}")
    count = operations.length(given, scope)
    if isinstance(count, Unknown):
        last_index = derived("last", [count], 0, scope.facts.range(count)[1])
        return Dimension(name, 0, last_index, whole=True, options=given)
    if not count or (count > _MOST_CHOICES and not isinstance(given, Progression)):
        raise Mistake(f"{name} needs from 1 to {_MOST_CHOICES:,} choices, and has {count:,}")
    options = given if isinstance(given, Progression) else tuple(given)
    return Dimension(name, 0, count - 1, whole=True, options=options)


def _are_numbers(values: tuple[Value, ...], scope: Scope) -> bool:
    try:
        return not any(isinstance(quantity(value, scope).value, bool) for value in values)
    except Mistake:
        return False


def propose(search: Search) -> dict[str, Any]:
    """The study is built afresh from the trials, so a resumed search proposes what it would have."""
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
    from optuna.trial import TrialState, create_trial

    space: dict[str, Any] = {}
    for each in search.dimensions:
        if isinstance(each.options, tuple):
            space[each.name] = CategoricalDistribution(range(len(each.options)))
        else:
            kind = IntDistribution if each.whole else FloatDistribution
            space[each.name] = kind(each.low, each.high)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sampler = optuna.samplers.TPESampler(
            seed=(search.seed * 100_003 + len(search.past)) % 2**32,
            n_startup_trials=min(10, max(3, search.trials // 4)),
        )
        direction: Any = "maximize" if search.maximize else "minimize"
        study = optuna.create_study(direction=direction, sampler=sampler)
        for trial in search.past:
            # The sampler ranks a pruned trial below every finished one, and ignores a failed one.
            untold = TrialState.PRUNED if trial.infeasible else TrialState.FAIL
            score = None if trial.value is None else search.score(trial)
            state = untold if score is None else TrialState.COMPLETE
            study.add_trial(
                create_trial(state=state, value=score, params=trial.proposal, distributions=space)
            )
        asked = study.ask(space).params
    return {each.name: _readable(asked[each.name], each) for each in search.dimensions}


def _readable(number: Any, dimension: Dimension) -> Any:
    """To a millionth of the range, so that what is shown is what was sent."""
    if dimension.whole:
        return int(number)
    digits = _DIGITS - int(f"{dimension.high - dimension.low:e}".partition("e")[2])
    return float(min(max(round(number, digits), dimension.low), dimension.high))
