"""Time for a check, counted so that a busy machine gets as much done as a quiet one."""

from __future__ import annotations

import time

_CLOCK_SECONDS_EACH = 10


class Budget:
    """Seconds of CPU time. The clock counts too, at a tenth, for simulators that only sleep."""

    def __init__(self, seconds: float, *, by_the_clock: bool = False) -> None:
        self.seconds, self._slack = seconds, 1 if by_the_clock else _CLOCK_SECONDS_EACH
        self._cpu, self._clock = time.process_time(), time.monotonic()

    @property
    def used(self) -> float:
        return max(time.process_time() - self._cpu, (time.monotonic() - self._clock) / self._slack)

    @property
    def is_spent(self) -> bool:
        return self.used >= self.seconds
