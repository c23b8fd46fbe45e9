"""Proves protocols one after another, each from every state that those before it can leave."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from sciborg_graph._base.errors import InputError
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._lab.model import LabModel
from sciborg_graph._protocol.completion import Own
from sciborg_graph._protocol.limits import Mistake
from sciborg_graph._protocol.program import Program
from sciborg_graph._protocol.proof.findings import Findings, Proof
from sciborg_graph._protocol.proof.path import Path
from sciborg_graph._protocol.proof.prover import _check_what_is_written_out, _Prover
from sciborg_graph._protocol.proof.steps import Steps
from sciborg_graph._protocol.proof.supposing import Supposing
from sciborg_graph._protocol.requests import End

MOST_SITUATIONS = 32


@dataclass(frozen=True)
class Situation:
    """One way that the lab may be between two protocols. Its fields are those of a proof's `Path`."""

    states: dict[str, Snapshot]
    own: Own = frozenset()
    others: dict[str, tuple[Snapshot, ...]] = field(default_factory=dict)
    loose: frozenset[str] = frozenset()
    unread: frozenset[tuple[str, str]] = frozenset()
    lost: frozenset[str] = frozenset()

    @property
    def key(self) -> tuple[Any, ...]:
        states = frozenset((name, state.key) for name, state in self.states.items())
        others = frozenset((name, *(s.key for s in more)) for name, more in self.others.items())
        return states, others, self.own, self.loose, self.unread, self.lost

    def of(self, names: Collection[str]) -> Situation:
        """The part that is about these instruments."""
        return Situation(
            {name: state for name, state in self.states.items() if name in names},
            frozenset(each for each in self.own if each[0] in names),
            {name: more for name, more in self.others.items() if name in names},
            self.loose.intersection(names),
            frozenset(each for each in self.unread if each[0] in names),
            self.lost.intersection(names),
        )

    def then(self, part: Situation) -> Situation:
        """With the instruments of `part` as it has them."""
        rest = self.of(self.states.keys() - part.states.keys())
        return Situation(**{name: value | vars(part)[name] for name, value in vars(rest).items()})


class _Ends(Findings):
    """Also keeps the lab as each path leaves it on which nothing fails, since a failure holds the queue."""

    def __init__(self) -> None:
        super().__init__()
        self.situations: list[Situation] = []

    def ended(self, path: Path) -> None:
        super().ended(path)
        request = path.runner.request
        if isinstance(request, End) and request.failure is None and not path.failed_at:
            kept = {name: getattr(path, name) for name in Situation.__dataclass_fields__}
            self.situations.append(Situation(**kept))


class Forecast:
    """Every situation that the lab may be in, once the protocols given so far have run."""

    def __init__(self, model: LabModel, now: Situation) -> None:
        self._model, self._situations = model, [now]
        self._thinned: set[str] = set()

    def prove(self, program: Program, names: Collection[str]) -> Proof:
        """`names` are all the instruments that bear on it. Raises InputError or Disproved, and
        the forecast is then as it was."""
        prover, findings = _Prover(program, self._model, None), _Ends()
        prover.findings, prover.steps = findings, Steps(self._model, None, findings)
        ends: dict[tuple[Any, ...], list[Situation]] = {}
        try:
            for start in _distinct(each.of(names) for each in self._situations):
                findings.situations = []
                given: dict[str, Any] = vars(start.of(names))  # a copy, which the path changes
                prover.follow(Path(Supposing(replace(program, reports=True)), **given))
                _check_what_is_written_out(program, self._model, start.states)
                unknown = replace(start, lost=frozenset(names))
                ends[start.key] = _distinct(findings.situations) or [unknown]
            findings.raise_what_never_passed()
        except Mistake as mistake:
            raise InputError(str(mistake)) from None
        proof = findings.proof()
        if not self._thinned.isdisjoint(names):
            proof.unproved.append(
                "The jobs before it can end in too many ways, so some were tried."
            )
        after = (each.then(end) for each in self._situations for end in ends[each.of(names).key])
        self._keep(_distinct(after))
        return proof

    def _keep(self, situations: list[Situation]) -> None:
        if (count := len(situations)) > MOST_SITUATIONS:
            first = situations[0].states
            self._thinned |= {n for s in situations for n in first if s.states[n] != first[n]}
            situations = [situations[n * count // MOST_SITUATIONS] for n in range(MOST_SITUATIONS)]
        self._situations = situations


def _distinct(situations: Iterable[Situation]) -> list[Situation]:
    return list({each.key: each for each in situations}.values())
