"""What a motor record's fields mean."""

from __future__ import annotations

import math
from typing import Any

Fields = dict[str, Any]

# DMOV is read first: a position read after DMOV=1 is the final one.
MOTION = ("DMOV", "RBV", "VAL", "HLS", "LLS", "SET", "SPMG")
HEALTH = ("MSTA", "SEVR", "STAT", "DISA", "DISV", "DISP")
REQUIRED = (*MOTION, "HLM", "LLM", "VELO")
OPTIONAL = [
    *"EGU RDBD MRES BDST DIR VMAX VBAS HVEL BVEL DHLM DLLM DLY MOVN LVIO".split(),
    *"JOGF JOGR HOMF HOMR ATHM DRBV".split(),
    *HEALTH,
]
HOMED = 1 << 14
NO_LIMIT = 1e300

_SPMG = {0: "Stop", 1: "Pause", 2: "Move", 3: None}
_PAUSED = ("Stop", "Pause")
_PROBLEMS = {1 << 9: "a hardware problem", 1 << 12: "a communication error"}
_PROBLEMS |= {1 << 6: "a following error"}
_AT_HOME = 1 << 3 | 1 << 7
_MAJOR, _INVALID = 2, 3
_ALARMS = {7: "STATE", 9: "COMM", 10: "TIMEOUT", 14: "LINK", 17: "UDF"}
# HIHI, HIGH, LOLO, LOW and HWLIMIT say where it is, and it must be able to back off from there.
_OF_POSITION = (3, 4, 5, 6, 11)
_OF_DISABLING = 18


def is_disabled(fields: Fields) -> bool:
    return "DISA" in fields and fields["DISA"] == fields.get("DISV", 1)


def hold(fields: Fields) -> str | None:
    """What keeps the record from acting on a put, if anything."""
    if fields.get("DISP"):
        return "DISP"
    if is_disabled(fields):
        return "DISA"
    return "SET" if fields["SET"] else _SPMG.get(fields["SPMG"], "Stop")


def keeps_a_move_for_later(fields: Fields) -> bool:
    """Whether a target left in VAL would be gone to on Go, or once the record is enabled."""
    waits = is_disabled(fields) or _SPMG.get(fields["SPMG"]) in _PAUSED
    near = max(abs(fields.get("RDBD", 0)), abs(fields.get("MRES", 0)) / 2)
    return waits and not fields["SET"] and not abs(fields["VAL"] - fields["RBV"]) <= near


def is_moving(fields: Fields) -> bool:
    """DMOV stays 0 for as long as a move is paused."""
    is_paused = _SPMG.get(fields.get("SPMG", 3)) in _PAUSED and not fields.get("MOVN", 1)
    return not (fields.get("DMOV", 1) or is_paused)


def state(fields: Fields) -> str:
    if is_moving(fields):
        return "jogging" if fields.get("JOGF") or fields.get("JOGR") else "moving"
    return "at_high_limit" if fields["HLS"] else "at_low_limit" if fields["LLS"] else "idle"


def status_bits(fields: Fields) -> int:
    return int(status) if math.isfinite(status := fields.get("MSTA", 0)) else 0


def is_at_home(fields: Fields) -> bool:
    return bool(fields.get("ATHM") or status_bits(fields) & _AT_HOME)


def alarm(fields: Fields) -> str | None:
    """The record clears MSTA's bit for a communication error, so that only SEVR shows one."""
    for bit, problem in _PROBLEMS.items():
        if status_bits(fields) & bit:
            return f"its controller reports {problem} (MSTA)"
    severity, cause = fields.get("SEVR", 0), fields.get("STAT")
    on_a_switch = fields["HLS"] or fields["LLS"]
    is_placed = cause in _OF_POSITION or (cause is None and on_a_switch and severity == _MAJOR)
    if severity < _MAJOR or is_placed or cause == _OF_DISABLING:
        return None
    named = f" ({_ALARMS[cause]})" if cause in _ALARMS else ""
    return f"it is in {'an INVALID' if severity >= _INVALID else 'a MAJOR'} alarm{named}"
