"""A folder of results as quantities: what each measures, of which run, and its mean and spread."""

from __future__ import annotations

import bisect
import copy
import csv
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sciborg_graph import InputError, Number, rounds_to
from sciborg_instruments.audit._result_files import (
    MOST_REPLICATIONS,
    REPLICATE,
    Series,
    read_results,
    result_files,
)
from sciborg_instruments.audit._wording import is_measured, is_only_a_metric

MAX_QUANTITIES = 50_000
ALL = "*"
_SPREAD = re.compile(r"(?i)(?<![a-z])(?:std[a-z]*|sd|sem?|ci\d*|variance)(?![a-z])")
_STATISTIC = re.compile(rf"(?i)(?<![a-z])(?:means?|avg|average)(?![a-z])|{_SPREAD.pattern[4:]}")
_HOLDER = re.compile(
    r"(?i)(?:[a-z]+_)*(?:info|dict|values?|raw|results?|metrics?|summary|data|per_seed)"
)

_END = r"(?:(?P<low>lo|low|lower|lb)|hi|high|upper|ub)"
_BOUND = re.compile(
    rf"(?i)(?=.*(?:ci|conf|interval|bound|95)|(?:lower|upper)$)(?P<of>.*?)(?<![a-z]){_END}(?![a-z])"
)
# Under a metric's name, these are still something else.
_OF_A_METRIC = re.compile(
    r"(?i)(?<![a-z])(?:stat(?:istic)?|cohens?|hedges|rho|tau|effect|count|diff(?:erence)?|delta)(?![a-z])|^n(?:_|$)"
)
_INTERVAL = re.compile(r"(?i)(?<![a-z])(?:ci|confidence.interval)(?![a-z])")
_P_VALUE = re.compile(r"(?i)(?<![a-z])p[ _-]?val(?:ue)?s?(?![a-z])|^p(?:$|_(?:adj|corr|holm|bonf))")


@dataclass
class Inference:
    """The intervals and p-values of one record of a file, and the quantities beside them."""

    name: str
    file: str
    lows: dict[str, float] = field(default_factory=dict)
    highs: dict[str, float] = field(default_factory=dict)
    p_values: list[float] = field(default_factory=list)
    estimates: list[Quantity] = field(default_factory=list)

    @property
    def intervals(self) -> list[tuple[float, float]]:
        return [(low, self.highs[of]) for of, low in self.lows.items() if of in self.highs]

    def take(self, series: Series) -> bool:
        """False if it is neither kind of statistic."""
        key, numbers = series.keys[-1] if series.keys else "", series.numbers
        if _P_VALUE.search(key):
            self.p_values += numbers
        elif (end := _BOUND.match(key)) and len(numbers) == 1:
            (self.lows if end["low"] else self.highs)[end["of"]] = numbers[0]
        elif _INTERVAL.search(key) and len(numbers) == 2 and numbers[0] <= numbers[1]:
            self.lows[key], self.highs[key] = numbers
        else:
            return False
        return True


@dataclass(eq=False)
class Quantity:
    """One metric of one run, however many keys of a file tell of it.

    Attributes:
        labels: the folders, file and keys that say whose it is. ALL is a mean over that place.
        values: what a paper may report as it, each with how it was got. The first is the usual one.
        samples: single replications or points, which are no source of themselves.
        as_printed: its value as the manuscript first rounds it, which its writer may have worked from.
        in_the_path: how many of its labels are folders or the file, and not keys in it.
        stored_as: the files' own quantity, if this is that under the words of a table.
    """

    file: str
    labels: tuple[str, ...]
    metric: str
    values: dict[str, float] = field(default_factory=dict)
    spreads: dict[str, float] = field(default_factory=dict)
    samples: Sequence[float] = ()
    is_a_curve: bool = False
    as_printed: float | None = None
    in_the_path: int = 0
    stored_as: Quantity | None = None

    @property
    def value(self) -> float:
        return next(iter(self.values.values()))

    @property
    def name(self) -> str:
        return " / ".join([*self.labels, self.metric])

    @property
    def is_replicated(self) -> bool:
        return (len(self.samples) > 1 and not self.is_a_curve) or any(self.spreads.values())

    def __str__(self) -> str:
        return f"{self.name} is {self.value:.6g}"

    def gives(self, number: Number, scale: float = 1) -> bool:
        return any(shows(number, value * scale) for value in self.values.values())


def shows(number: Number, value: float, *, any_sign: bool = False) -> bool:
    """Whether a value rounds to the number as written. Result files state no units."""
    value = abs(value) if any_sign and number.value > 0 else value
    if all(step and abs(value - shown) > 2 * step for shown, step in number.readings):
        return False  # most are far off, and that is quick to see
    return rounds_to(replace(number, unit="", implied_unit=""), value, "")


def is_percent(number: Number) -> bool:
    return (number.unit or number.implied_unit) in ("%", "percent", "per cent")


class Evidence:
    """Every quantity in a folder, with the means over runs, data sets or seeds that they allow."""

    def __init__(self, folder: Path, manuscript: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the one that holds the result files.")
        self.skipped: list[str] = []
        self._found: dict[tuple[str, ...], Quantity] = {}
        self._records: dict[tuple[str, ...], Inference] = {}
        self._metric_layouts: set[frozenset[tuple[str, ...]]] = set()
        paths = result_files(folder, manuscript)
        for path in sorted(paths, key=lambda path: not is_only_a_metric(path.stem)):
            name = path.relative_to(folder).as_posix()
            try:
                listed = read_results(path)
                is_one_metric = self._is_one_metric(path, listed)
                for series in listed:
                    self._add(name, series, is_one_metric=is_one_metric)
            except (InputError, ValueError, csv.Error, RecursionError, OverflowError) as error:
                self.skipped.append(f"{name} was not read: {error}")
            if len(self._found) > MAX_QUANTITIES:
                raise InputError(
                    f"{folder} holds more than {MAX_QUANTITIES:,} quantities. Give a folder with "
                    "just the results that the manuscript reports."
                )
        self.quantities = [quantity for quantity in self._found.values() if quantity.values]
        if not self.quantities:
            why = f" {self.skipped[0]}" if self.skipped else ""
            raise InputError(f"{folder} has no numbers in JSON, CSV or log files.{why}")
        self.inferences = [r for r in self._records.values() if r.intervals or r.p_values]
        self.hold(self.quantities)

    def with_only(self, quantities: list[Quantity]) -> Evidence:
        other = copy.copy(self)
        other.hold(quantities)
        return other

    def hold(self, quantities: list[Quantity]) -> None:
        """Those, and the means over them."""
        self.quantities = quantities
        self.quantities = [*quantities, *self._means()]
        self._by_value = sorted(
            (
                (value, quantity)
                for quantity in self.quantities
                for value in quantity.values.values()
            ),
            key=lambda entry: entry[0],
        )

    def matching(self, number: Number, scale: float = 1) -> list[Quantity]:
        """The quantities that round to a number, once multiplied by `scale`."""
        found: dict[Quantity, None] = {}
        for shown, step in number.readings:
            start, end = (
                bisect.bisect(
                    self._by_value, (shown + side * step) / scale, key=lambda entry: entry[0]
                )
                for side in (-1, 1)
            )
            found |= {
                q: None for value, q in self._by_value[start:end] if shows(number, value * scale)
            }
        return list(found)

    def _is_one_metric(self, path: Path, listed: Sequence[Series]) -> bool:
        """As accuracy.csv is, with a column for each method, and so any file laid out like it."""
        layout = frozenset(series.keys for series in listed)
        if is_only_a_metric(path.stem) and not any(is_measured(k) for keys in layout for k in keys):
            self._metric_layouts.add(layout)
        return layout in self._metric_layouts

    def _add(self, file: str, series: Series, *, is_one_metric: bool) -> None:
        at = (file, *series.keys[:-1])
        record = self._records.setdefault(at, Inference(" / ".join(at), file))
        if record.take(series):
            return
        path = Path(file).with_suffix("").parts
        parts = [*path, *series.keys]
        is_a_spread = any(map(_SPREAD.search, series.keys))
        # "means/loss_mean", "stderrs/loss_stderr" and "raw/loss" all tell of the same thing.
        bare = [_STATISTIC.sub("", part).strip("_ -./()") for part in parts]
        named = [part for part in bare if part and not _HOLDER.fullmatch(part)] or parts[-1:]
        seeds = [part for part in named[:-1] if REPLICATE.search(part) and re.search(r"\d", part)]
        named = [
            re.sub(r"(?i)[\W_]*(?:seed|trial|fold|rep\w*?)[\W_]*\d+", "", p) if p in seeds else p
            for p in named
        ]
        named = [part for part in named if part]
        places = [len(named) - 1] * bool(_OF_A_METRIC.search(named[-1]))
        places += [i for i in range(len(named))[:-3:-1] if is_measured(named[i])]
        places += [i for i, part in enumerate(named) if is_one_metric and part in Path(file).stem]
        # A number, such as a class or a rank, names no metric.
        places += [i for i in range(len(named))[::-1] if not named[i].isdigit()]
        place = places[0] if places else len(named) - 1
        metric, labels = named[place], (*named[:place], *named[place + 1 :])
        quantity = self._found.setdefault((*labels, metric), Quantity(file, labels, metric))
        if not (quantity.values or quantity.spreads):
            quantity.in_the_path = sum(any(x in part for part in path) for x in labels[: len(path)])
        if not is_a_spread and quantity not in record.estimates:
            record.estimates.append(quantity)
        if is_a_spread:
            quantity.spreads[f"its {series.keys[-1]}"] = series.numbers[0]
        elif seeds:
            last = series.numbers[-1] if series.is_a_curve else statistics.fmean(series.numbers)
            _summarise(quantity, [*quantity.samples, last], is_a_curve=False)
        elif len(series.numbers) > 1:
            _summarise(quantity, series.numbers, series.is_a_curve)
        else:
            quantity.values = {
                f"{file}: {'.'.join(series.keys)}": series.numbers[0]
            } | quantity.values

    def _means(self) -> Iterator[Quantity]:
        families: dict[tuple[tuple[str, ...], str, int], list[Quantity]] = defaultdict(list)
        for quantity in self.quantities:
            for place in range(len(labels := quantity.labels)):
                over = (*labels[:place], ALL, *labels[place + 1 :])
                families[over, quantity.metric, quantity.in_the_path].append(quantity)
        for (labels, metric, in_the_path), family in families.items():
            if 1 < len(family) <= MOST_REPLICATIONS:
                mean = Quantity(family[0].file, labels, metric, in_the_path=in_the_path)
                _summarise(mean, [member.value for member in family], is_a_curve=False)
                yield mean


def _summarise(quantity: Quantity, numbers: Sequence[float], is_a_curve: bool) -> None:
    quantity.samples, quantity.is_a_curve, count = numbers, is_a_curve, len(numbers)
    mean = statistics.fmean(numbers)
    if is_a_curve:
        quantity.values |= {"last": numbers[-1], "least": min(numbers), "most": max(numbers)}
    quantity.values["mean"] = mean
    if count > 1:
        from scipy.special import stdtrit

        squares = math.fsum((number - mean) ** 2 for number in numbers)
        for name, freedom in (("SD", count - 1), ("population SD", count)):
            error = (spread := math.sqrt(squares / freedom)) / math.sqrt(count)
            quantity.spreads |= {
                f"the {name}": spread,
                f"the standard error, by the {name}": error,
                f"the 95% normal interval, by the {name}": error * 1.96,
                f"the 95% t interval, by the {name}": error * float(stdtrit(count - 1, 0.975)),
            }
