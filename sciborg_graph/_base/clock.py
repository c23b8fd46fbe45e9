"""The time by which a run's waits go."""

from __future__ import annotations

import time


class Clock:
    def now(self) -> float:
        return time.time()

    def skip_to(self, deadline: float) -> None:
        """Called as a plain wait begins. Only a check's clock does anything."""
