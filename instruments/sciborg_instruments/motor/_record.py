"""A simulated EPICS motor record, with the real one's traps. It shares no logic with the checks."""

from __future__ import annotations

import math
import time
from collections.abc import Collection
from typing import Any

from sciborg_graph import Place, Simulator

State = dict[str, Any]

_SETTINGS = [
    *"VELO VMAX VBAS JVEL HVEL BVEL ACCL BDST RDBD MRES DLY PREC TWV DHLM DLLM OFF DIR SET".split(),
    *"DISA DISV DISP HLSV FOFF".split(),
]
_ACTIONS = "VAL RLV TWF TWR STOP SPMG JOGF JOGR HOMF HOMR HLM LLM".split()
WRITABLE = (*_SETTINGS, *_ACTIONS)
_CONDITIONS: tuple[str, ...] = (
    "high_switch",
    "low_switch",
    "obstacle",
    "problem",
    "offline",
    "position",
)
_CONDITIONS += ("home", "turns_back", "homes", "unit", "comm_error", "following_error")
_ORDERS = ("VAL", "RLV", "TWF", "TWR", "STOP", "JOGF", "JOGR", "HOMF", "HOMR")
_STOP, _PAUSE, _MOVE, _GO = range(4)
_NEW: State = {"changed": {}, "dial": None, "goal": None, "motion": None, "lvio": 0}
_NEW |= {"homed": False, "paused": False, "stored": {}}
_FAR = 1e12


class SimulatedRecord(Simulator):
    """It moves by the clock, `speed` times faster than life, even if its caller dies.

    As on the real record, a put succeeds unless DISP is set: a target past a limit only sets LVIO,
    NaN reaches the output, VELO is clamped silently, STOP cancels no move that is paused or was
    given to a disabled record, and homing ignores the soft limits. `log()` lists every put, with
    the fields as they stood before it. Motion has no acceleration, and no steps until MRES is set.
    """

    lag, poll = 0.0, 0.002

    def __init__(
        self,
        place: Place,
        *,
        unit: str = "mm",
        low: float = -100.0,
        high: float = 100.0,
        max_velocity: float = 10.0,
        speed: float = 3000.0,
    ) -> None:
        super().__init__(place, _NEW)
        self.speed = speed
        self.poll = 0.002 if speed > 100 else 0.02
        margin, velocity = (high - low) / 50, max_velocity / 10
        # Only what was changed is stored, so that an edit to the lab file still takes effect.
        self._defaults: State = dict.fromkeys(_SETTINGS, 0.0) | {
            "EGU": unit,
            "DLLM": low,
            "DHLM": high,
            "VMAX": max_velocity,
            "VELO": velocity,
            "JVEL": velocity,
            "HVEL": velocity,
            "BVEL": velocity,
            "DISV": 1,
            "SREV": 200,
            "UREV": 0.0,
            "ERES": 0.0,
            "OUT": "",  # which ophyd-async connects to
            "RDBD": (high - low) / 2e6,
            "PREC": 4,
            "TWV": 1.0,
            "SPMG": _GO,
            "low_switch": low - margin,
            "high_switch": high + margin,
            "home": min(max(0.0, low), high),
            "obstacle": None,
            "problem": False,
            "offline": False,
            "comm_error": False,
            "following_error": False,
            "turns_back": True,
            "homes": True,
        }

    def get(self, required: Collection[str] = (), optional: Collection[str] = ()) -> State:
        """The named fields, or all of them."""
        state = self.state()
        self._connect(state)
        fields = self._fields(state)
        return {name: fields[name] for name in (*required, *optional)} or fields

    def put(self, field: str, value: float) -> None:
        """Write a field, as `caput` would."""
        if field not in WRITABLE:
            raise ValueError(f"{field} cannot be written. These can: {', '.join(WRITABLE)}.")
        stood = self.get(["RBV", "VELO", "JVEL", "HLS", "LLS", "SET", "SPMG", "DISP"])
        if stood.pop("DISP") and field != "DISP":
            return
        logged = value if math.isfinite(value) else str(value)
        with self.changing("put", field=field, value=logged, before=stood) as state:
            self._put(state, field, value)

    def arrange(self, **conditions: Any) -> None:
        """Change the world around the record. This is not a put, and is not logged.

        `position` carries the stage there by hand. `high_switch`, `low_switch` and `home` say where
        the switches are, and `obstacle` where it stalls, all in dial units. `problem`, `comm_error`
        and `following_error` raise their alarms, `unit` is EGU, and `offline` drops the connection.
        Without `turns_back`, a search that leads away from home ends on a limit switch. Without
        `homes`, the controller ignores the order.
        """
        if unknown := conditions.keys() - _CONDITIONS:
            raise ValueError(f"There is no condition {unknown.pop()!r}. Known: {_CONDITIONS}.")
        with self.changing() as state:
            if (position := conditions.pop("position", None)) is not None:
                state["dial"] = self._to_dial(state, position)
                self._halt(state)
            state["changed"] |= {"EGU" if k == "unit" else k: v for k, v in conditions.items()}

    def stop(self) -> None:
        self.put("STOP", 1)

    def advance(self, state: State) -> None:
        if state["dial"] is None:
            state["dial"] = state["goal"] = self._defaults["home"]
        if (motion := state["motion"]) is None:
            return
        seconds, here = max(time.time() - motion["began"], 0.0), motion["from"]
        for leg, there in enumerate(motion["path"], 1):
            rate = motion["rate"]
            if leg == len(motion["path"]) and motion.get("last_leg"):
                rate *= motion["last_leg"]
            if seconds * rate < abs(there - here):
                state["dial"] = here + math.copysign(seconds * rate, there - here)
                return
            seconds, here = seconds - (abs(there - here) / rate if rate else 0), there
        state["dial"], state["motion"] = here, None
        state["homed"] |= motion["kind"].startswith("HOM") and not motion["cut_short"]
        if motion["kind"] != "VAL" or any(self._switches(state)):
            state["goal"] = here
        if self._values(state)["SPMG"] == _MOVE:
            state["changed"]["SPMG"] = _PAUSE

    def _values(self, state: State) -> State:
        values: State = self._defaults | state["changed"]
        return values

    def _connect(self, state: State) -> None:
        if self._values(state)["offline"]:
            raise ConnectionError("the simulated record is offline")

    def _to_dial(self, state: State, user: float) -> float:
        values = self._values(state)
        return float((user - values["OFF"]) * (-1 if values["DIR"] else 1))

    def _switches(self, state: State) -> tuple[bool, bool]:
        values = self._values(state)
        return state["dial"] <= values["low_switch"], state["dial"] >= values["high_switch"]

    def _fields(self, state: State) -> State:
        values, kind = self._values(state), (state["motion"] or {}).get("kind")
        sign, switches = -1 if values["DIR"] else 1, self._switches(state)
        low, high = (values[name] * sign + values["OFF"] for name in ("DLLM", "DHLM")[::sign])
        bits = {1: not kind, 2: switches[1], 9: values["problem"], 10: kind, 13: switches[0]}
        bits |= {3: state["dial"] == values["home"], 14: state["homed"]}
        bits |= {6: values["following_error"]}
        step = abs(values["MRES"])
        dial = round(state["dial"] / step) * step if step else state["dial"]
        return (
            {name: value for name, value in values.items() if name.isupper()}
            | {name: int(name == kind) for name in ("JOGF", "JOGR", "HOMF", "HOMR")}
            | dict.fromkeys(("RLV", "TWF", "TWR", "STOP"), 0)
            | dict(zip(("LLS", "HLS"), map(int, switches[::sign]), strict=True))
            | {"LLM": low, "HLM": high, "LVIO": state["lvio"]}
            | {"RBV": dial * sign + values["OFF"], "DRBV": dial, "ATHM": int(bits[3])}
            | {"TDIR": int(state["goal"] >= state["dial"])}
            | dict(zip(("SEVR", "STAT"), _alarm(values, any(switches)), strict=True))
            | {"VAL": state["goal"] * sign + values["OFF"], "DVAL": state["goal"]}
            | {"DMOV": int(not (kind or state["paused"])), "MOVN": int(bool(kind))}
            | {"MSTA": sum(1 << bit for bit, is_set in bits.items() if is_set)}
            | dict(state["stored"])
        )

    def _put(self, state: State, field: str, value: float) -> None:
        now, changed = self._fields(state), state["changed"]
        sign = -1 if now["DIR"] else 1
        if field in _ORDERS and now["DISA"] == now["DISV"]:
            state["stored"] = state["stored"] | {field: value}
        elif field == "VAL":
            self._drive(state, value)
        elif field == "RLV":
            self._drive(state, now["VAL"] + value)
        elif field in ("TWF", "TWR") and value:
            self._drive(state, now["VAL"] + now["TWV"] * (1 if field == "TWF" else -1))
        elif field == "STOP" and state["paused"]:
            pass
        elif (field == "STOP" and value) or (field in ("JOGF", "JOGR") and now[field] > value):
            self._halt(state)
        elif field in ("JOGF", "JOGR") and value and now["SPMG"] == _GO:
            self._start(state, field, [_FAR * sign * (1 if field == "JOGF" else -1)], now["JVEL"])
        elif field in ("HOMF", "HOMR") and value and now["SPMG"] == _GO:
            self._search(state, field)
        elif field == "SPMG":
            self._switch_to(state, int(value))
        elif field in ("HLM", "LLM"):
            changed["DHLM" if (field == "HLM") == (sign > 0) else "DLLM"] = self._to_dial(
                state, value
            )
        elif field == "VELO":
            changed[field] = max(min(value, now["VMAX"] or math.inf), now["VBAS"])
        elif field in _SETTINGS:
            changed[field] = value
            if field == "DIR":
                changed["OFF"] = now["RBV"] - state["dial"] * (-1 if value else 1)
            if field in ("DISA", "DISV") and state["stored"]:
                stored, state["stored"] = state["stored"], {}
                for order in stored.keys() - {"STOP"}:
                    self._put(state, order, stored[order])

    def _search(self, state: State, field: str) -> None:
        values = self._values(state)
        if not values["homes"]:
            return
        state["homed"], way = False, 1 if field == "HOMF" else -1
        finds_it = values["turns_back"] or (values["home"] - state["dial"]) * way >= 0
        self._start(state, field, [values["home"] if finds_it else _FAR * way], values["HVEL"])

    def _switch_to(self, state: State, mode: int) -> None:
        state["changed"]["SPMG"] = min(max(mode, _STOP), _GO)
        if mode == _STOP:
            self._halt(state)
        elif mode == _PAUSE:
            state["paused"], state["motion"] = state["paused"] or bool(state["motion"]), None
        elif state["paused"]:
            state["paused"] = False
            self._set_off(state)

    def _drive(self, state: State, user: float) -> None:
        values, goal = self._values(state), self._to_dial(state, user)
        if values["SET"]:
            state["changed"]["OFF"] = user - state["dial"] * (-1 if values["DIR"] else 1)
            state["goal"] = state["dial"]
            return
        limits_on = values["DHLM"] != 0 or values["DLLM"] != 0
        # Written as the record writes it, so that NaN passes.
        outside = any(at > values["DHLM"] or at < values["DLLM"] for at in self._route(state, goal))
        state["lvio"] = int(limits_on and outside)
        if not state["lvio"]:
            state["goal"], state["paused"] = goal, values["SPMG"] in (_STOP, _PAUSE)
            if not state["paused"]:
                self._set_off(state)

    def _route(self, state: State, goal: float) -> list[float]:
        backlash = self._values(state)["BDST"]
        return [goal - backlash, goal] if backlash * (goal - state["dial"]) < 0 else [goal]

    def _set_off(self, state: State) -> None:
        # A controller sent NaN runs away.
        goal = state["goal"] if math.isfinite(state["goal"]) else -_FAR
        values, route = self._values(state), self._route(state, goal)
        backlash = values["BDST"]
        # Backlash is taken up at BVEL, and so is the whole of a move that is shorter than it.
        if backlash and len(route) == 1 and abs(goal - state["dial"]) > abs(backlash):
            route = [goal - backlash, goal]
        self._start(state, "VAL", route, values["VELO"])
        if backlash and values["VELO"] and not state["motion"]["cut_short"]:
            state["motion"]["last_leg"] = values["BVEL"] / values["VELO"]

    def _start(self, state: State, kind: str, wanted: list[float], velocity: float) -> None:
        values, here = self._values(state), state["dial"]
        path: list[float] = []
        for there in wanted:
            end = min(max(there, min(here, values["low_switch"])), max(here, values["high_switch"]))
            if (obstacle := values["obstacle"]) is not None and (obstacle - here) * (
                end - obstacle
            ) > 0:
                end = obstacle
            path.append(here := end)
            if end != there:
                break
        state["motion"] = {
            "kind": kind,
            "from": state["dial"],
            "path": path,
            "cut_short": path != wanted,
            "began": time.time(),
            "rate": velocity * self.speed,
        }

    @staticmethod
    def _halt(state: State) -> None:
        state["motion"], state["goal"], state["paused"] = None, state["dial"], False


def _alarm(values: State, on_a_switch: bool) -> tuple[int, int]:
    """SEVR and STAT. A communication error shows in no bit of MSTA."""
    if values["comm_error"]:
        return 3, 9
    if values["problem"] or values["following_error"]:
        return 2, 7
    return (int(values["HLSV"]), 4) if on_a_switch and values["HLSV"] else (0, 0)
