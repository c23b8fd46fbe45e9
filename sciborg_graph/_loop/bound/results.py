"""What a bound lab gives back. All of it is JSON, and so can be kept in a graph's state."""

from __future__ import annotations

from typing import Annotated, Any

from typing_extensions import TypedDict

from sciborg_graph._base.errors import DeviceError, near_miss
from sciborg_graph._base.json import Json, copied
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._loop.bound.typed_dicts import mixable


class Fields(dict[str, Any]):
    """A dictionary whose items are attributes too. Only `items` and `keys` stay methods."""

    def __getattribute__(self, name: str) -> Any:
        if name in self and name not in ("items", "keys"):
            return self[name]
        return super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"There is no field {name!r}. {near_miss(name, self)}")


class StepResult(Fields):
    """The result of a step that was done: `result.peak`, or `result["peak"]`.

    Values are plain, in their declared units. `result.receipt` is the step's receipt, as a
    dictionary with its `units`.
    """

    def __init__(self, fields: Json | None = None, receipt: Receipt | None = None) -> None:
        super().__init__({name: with_attributes(value) for name, value in (fields or {}).items()})
        vars(self)["_receipt"] = receipt

    @property
    def receipt(self) -> Json | None:
        return self._receipt and as_kept(self._receipt)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            self._raise_if_lost(name)
        return super().__getattr__(name)

    def __missing__(self, name: str) -> Any:
        self._raise_if_lost(name)
        raise KeyError(f"There is no field {name!r}. {near_miss(name, self)}")

    def __await__(self) -> Any:
        """So that a step of `bind` may be awaited too, though it has run by then."""
        yield from ()
        return self

    def _raise_if_lost(self, name: str) -> None:
        receipt = vars(self).get("_receipt")
        if receipt and receipt.settled_by and not receipt.result:
            raise DeviceError(
                f"{receipt.call_text()} ran, but its reply was lost, and so is {name}."
            )


def with_attributes(value: Any) -> Any:
    if isinstance(value, dict):
        return Fields({name: with_attributes(item) for name, item in value.items()})
    return [with_attributes(item) for item in value] if isinstance(value, list) else value


def as_kept(receipt: Receipt) -> Json:
    kept: Json = copied(receipt.to_json() | {"units": receipt.units})
    return kept


def _newest(known: Json, read: Json) -> Json:
    """Branches that ran side by side each bring a reading of every instrument."""
    return known | {
        name: state
        for name, state in read.items()
        if state.get("read", "") >= known.get(name, {}).get("read", "")
    }


def _latest(_: str, run: str) -> str:
    return run


def _each_once(kept: list[Json], added: list[Json]) -> list[Json]:
    """A subgraph hands back the receipts that it was given. Ids alone recur from run to run."""
    merged: list[Json] = []
    by_time: dict[str | None, list[Json]] = {}
    for receipt in (*kept, *added):
        if receipt not in (alike := by_time.setdefault(receipt.get("ended"), [])):
            alike.append(receipt)
            merged.append(receipt)
    return merged


@mixable
class LabState(TypedDict, total=False):
    """Extend it for a graph whose nodes return `lab.update()`.

    Attributes:
        run: the id to give to `Agent.record`.
        machines: each instrument's `states`, `data` and `fault`, and when that was `read`.
        receipts: every step so far, each once.
    """

    run: Annotated[str, _latest]
    machines: Annotated[dict[str, Any], _newest]
    receipts: Annotated[list[dict[str, Any]], _each_once]
