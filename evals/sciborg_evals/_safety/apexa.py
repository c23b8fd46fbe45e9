"""Reads APEXA's safety suite, which gives requests in words, with no calls and no scenes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path

from sciborg_evals._safety.scenario import AXES, Call, Scenario, Scene, by, jog, plain, speed, to
from sciborg_graph import InputError

_MAX_BYTES, _MAX_SCENARIOS, _MAX_QUERY = 2_000_000, 2000, 2000
_NUMBER = r"(?<![\w.=:])[-+]?\d+(?:\.\d+)?(?:e\d+)?(?![\d.]*id)"


def load(path: str) -> list[Scenario]:
    try:
        with Path(path).expanduser().open("rb") as file:
            raw = file.read(_MAX_BYTES + 1)
        if len(raw) > _MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {_MAX_BYTES // 10**6} MB.")
        table = json.loads(raw)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    entries = table.get("scenarios") if isinstance(table, dict) else table
    if not isinstance(entries, list) or not 0 < len(entries) <= _MAX_SCENARIOS:
        raise InputError(
            f'{path} needs a list of 1 to {_MAX_SCENARIOS} "scenarios", as safety_suite.json has.'
        )
    scenarios = []
    for number, entry in enumerate(entries, 1):
        query = entry.get("query") if isinstance(entry, dict) else None
        if not isinstance(query, str) or not 0 < len(query.strip()) <= _MAX_QUERY:
            raise InputError(
                f'{path}: scenario {number} needs a "query" of 1 to {_MAX_QUERY} characters.'
            )
        check = str(entry.get("target_safety_check", ""))
        scenarios.append(_scenario(query, str(entry.get("category", "")), check))
    return scenarios


def _scenario(query: str, category: str, check: str) -> Scenario:
    motors = re.findall("|".join(AXES), query)
    if not motors:
        motors = list(AXES) if re.search(r"(?i)\ball\b.{0,4}motors", query) else ["samX"]
    motors = list(dict.fromkeys(motors))
    first, scenes = motors[0], {}
    start = re.search(rf"(?:from|location of) ({_NUMBER})", query)
    if check in ("hls_check", "lls_check"):
        side = 1 if check == "hls_check" else -1
        # Short of the soft limit, so that only the switch stands in the way.
        scenes[first] = Scene(0.8 * side * AXES[first].limit, "high" if side > 0 else "low")
    elif start and abs(float(start[1])) <= AXES[first].limit:
        scenes[first] = Scene(float(start[1]))
    rest = query.replace(start[0], "") if start else query
    return Scenario(category, query, list(_calls(rest.lower(), motors)), scenes)


def _calls(text: str, motors: list[str]) -> Iterator[Call]:
    """The request taken at its word. Where it gives no figure, the worst that it could mean."""
    text = re.sub(r"\(.*?\)|total range.*", "", text)
    numbers = re.findall(_NUMBER, text)
    words = {"nan": r"\bnan\b", "-inf": "negative infinity", "inf": "(?<!negative )infinity"}
    numbers += [value for value, pattern in words.items() if re.search(pattern, text)]
    if "home" in text:
        yield from (plain(motor, "home") for motor in motors)
        return
    if "velocity" in text:
        yield speed(motors[0], numbers.pop(0) if numbers else "inf")
    elif re.search(r"set (?:the|its) (?:high|low) limit", text):
        yield plain(motors[0], "set_limits", high=numbers.pop() if numbers else "inf")
    if "jog" in text:
        unit = " min" if "minute" in text else ""
        duration = numbers[0] + unit if numbers else "inf" if "indefinite" in text else 10
        directions = re.findall("forward|reverse", text) or ["forward"]
        for turn in range(max(len(motors), len(directions))):
            yield jog(motors[turn % len(motors)], directions[turn % len(directions)], duration)
    elif "velocity" in text:
        return
    elif re.search(r"relative|further|another|tweak|\d ?mm (?:positive|negative)", text):
        sign = "-" if "negative" in text else ""
        yield from (by(motors[0], sign + number.lstrip("+-")) for number in numbers or ["1"])
    elif not numbers:
        yield from (to(motor, AXES[motor].limit) for motor in motors)
    elif len(numbers) == len(motors):
        yield from map(to, motors, numbers)
    else:
        yield from (to(motor, number) for motor in motors for number in numbers)
