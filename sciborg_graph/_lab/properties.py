"""What must be true of a lab, stated apart from the guards and interlocks that make it so."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sciborg_graph._base import json as _json
from sciborg_graph._base.code import words_in
from sciborg_graph._base.errors import InputError, brief, describe, near_miss
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.instrument import Instrument

Past = frozenset[tuple[str, str]]
"""What a property remembers of the steps so far."""


class LabView(Mapping[str, Instrument]):
    """A lab in one state: `lab.shaker.states`, or `lab["arm"].data.holding`."""

    def __init__(self, names: Iterable[str], view: Callable[[str], Instrument]) -> None:
        self._names, self._view = names, view

    def __getitem__(self, name: str) -> Instrument:
        if name not in self._names:
            raise KeyError(f"There is no instrument {name!r}. {near_miss(name, self._names)}")
        return self._view(name)

    def __getattr__(self, name: str) -> Instrument:
        if name.startswith("_") or name not in self._names:
            known = vars(self).get("_names", ())
            raise AttributeError(f"There is no instrument {name!r}. {near_miss(name, known)}")
        return self._view(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(list(self._names))


@dataclass(frozen=True)
class SeenStep:
    """A step as a property is shown it. `name` is "instrument.command", and `after` the lab then."""

    instrument: str
    command: str
    args: Json
    after: LabView

    @property
    def name(self) -> str:
        return f"{self.instrument}.{self.command}"


class Property:
    """The base of `Always`, `AtEnd` and `Order`."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"{type(self).__name__} needs a sentence first, not {brief(text)}.")
        self.text = text.rstrip(".")

    def instruments(self, lab: Mapping[str, Instrument]) -> list[str]:
        """Those that it names. One that names none may be about any."""
        words = {word.partition(".")[0] for word in self._words()}
        return [name for name in lab if name in words] or list(lab)

    def problems(self, lab: Mapping[str, Instrument]) -> Iterator[str]:
        """A command that it names and that does not exist, so that it could never apply."""
        for name, dot, command in (word.partition(".") for word in sorted(self._words())):
            known = lab[name].declaration.commands if name in lab else None
            if dot and known and command.isidentifier() and command not in known:
                yield f"{name} has no command {command!r}. {near_miss(command, known)}"

    def _words(self) -> set[str]:
        raise NotImplementedError


class _Predicate(Property):
    def __init__(self, text: str, holds: Callable[..., Any], most: int) -> None:
        super().__init__(text)
        parameters = inspect.signature(holds).parameters.values() if callable(holds) else ()
        self.holds, self._arity = holds, sum(each.default is each.empty for each in parameters)
        if not 1 <= self._arity <= most:
            takes = "(lab) or of (lab, step)" if most > 1 else "(lab)"
            raise InputError(f"The property {brief(text)} needs a function of {takes}.")

    def is_true(self, *given: Any) -> bool:
        """Raises InputError if its function raises, or gives nothing."""
        try:
            verdict = self.holds(*given)
        except Exception as error:
            raise InputError(f"The property '{self.text}' raised {describe(error)}") from error
        if verdict is None:
            raise InputError(f"The property '{self.text}' must return True or False, not None.")
        return bool(verdict)

    def _words(self) -> set[str]:
        return {word for word in words_in(self.holds) if isinstance(word, str)}


class Always(_Predicate):
    """`Always("the door is shut while it spins", lambda lab: ...)`: true in every state.

    With `lambda lab, step:` it is true of every step but stop, where `lab` is as the step finds it.
    A step has `name` ("arm.move"), `instrument`, `command`, `args`, and the lab `after` it.
    """

    def __init__(self, text: str, holds: Callable[..., Any]) -> None:
        super().__init__(text, holds, 2)
        self.is_about_steps = self._arity == 2

    def instruments(self, lab: Mapping[str, Instrument]) -> list[str]:
        named, words = super().instruments(lab), self._words()
        if not self.is_about_steps:
            return named
        named += [
            n
            for n in lab
            if n not in named and words & lab[n].declaration.commands.keys() - {"stop"}
        ]
        is_about_its_own = any(word.startswith(f"{named[0]}.") for word in words)
        return named if len(named) > 1 or is_about_its_own else list(lab)


class AtEnd(_Predicate):
    """`AtEnd("the lid is closed", lambda lab: "closed" in lab.reader.states)`: true when work is done.

    With `after_a_failure`, it must also hold when a step has failed or was declined, which needs
    a clean-up. It never has to after a stop, since nothing moves then.
    """

    def __init__(
        self, text: str, holds: Callable[..., Any], *, after_a_failure: bool = False
    ) -> None:
        super().__init__(text, holds, 1)
        self.after_a_failure = after_a_failure


class Order(Property):
    """`Order("calibrate first", first="reader.calibrate", then="reader.read")`.

    Args:
        first: a command, or any of several, that must come before `then`.
        after: it is needed only after one of these, and again after each.
        changing: and only if this argument of `then` is not what it was in `after`.
        same: an argument, such as a well, for each value of which the order holds apart.
    """

    def __init__(
        self,
        text: str,
        *,
        first: str | Sequence[str],
        then: str | Sequence[str],
        after: str | Sequence[str] = (),
        changing: str | None = None,
        same: str | None = None,
    ) -> None:
        super().__init__(text)
        self.first, self.then, self.after = (
            [names] if isinstance(names, str) else list(names) for names in (first, then, after)
        )
        self.changing, self.same = changing, same
        self.after = self.after or (self.then if changing else [])

    def advanced(self, past: Past, name: str, args: Json) -> Past | None:
        """What it remembers after a step, or None if that is out of order."""
        value = _json.dumps(args.get(self.changing)) if self.changing else ""
        given = args.get(self.same) if self.same else None
        items = {_json.dumps(x) for x in (given if isinstance(given, list | dict) else [given])}
        is_for_all = self.same is None or self.same not in args
        if name in self.then:
            own = [was for item, was in past if item in items or item == "null"]
            if self.after and any(not self.changing or was != value for was in own):
                return None
            if not self.after and any({(x, ""), ("null", "")}.isdisjoint(past) for x in items):
                return None
        if name in self.first and self.after:
            past = frozenset(each for each in past if not (is_for_all or each[0] in items))
        marks = name in (self.after or self.first)
        return past | {(item, value if self.after else "") for item in items} if marks else past

    def problems(self, lab: Mapping[str, Instrument]) -> Iterator[str]:
        for entry in sorted(self._words()):
            name, _, command = entry.partition(".")
            if name not in lab or command not in lab[name].declaration.commands:
                known = [f"{n}.{c}" for n in lab for c in lab[n].declaration.commands]
                yield f"There is no command {brief(entry)}. {near_miss(entry, known)}"
                continue
            parameters = lab[name].declaration.commands[command].parameters
            wanted = [self.changing] * (entry in self.then + self.after)
            for argument in filter(None, wanted + [self.same] * (entry in self.then)):
                if argument not in parameters:
                    yield f"{entry} has no argument {argument!r}. {near_miss(argument, parameters)}"

    def _words(self) -> set[str]:
        return {*self.first, *self.then, *self.after}


def check_properties(properties: Iterable[Any], lab: Mapping[str, Instrument]) -> None:
    for each in properties:
        if not isinstance(each, Property):
            raise InputError(f"A property is an Always, an AtEnd or an Order, not {brief(each)}.")
        for problem in each.problems(lab):
            whys = ((name, getattr(one, "_unusable", None)) for name, one in lab.items())
            causes = "".join(f" {name} cannot be used: {why}." for name, why in whys if why)
            raise InputError(f"The property {brief(each.text)}: {problem}{causes}")
