"""What a protocol may not exceed, and the error for whatever is wrong in one."""

from __future__ import annotations

MAX_MEGABYTES = 1
MAX_NESTING = 60
MAX_ROUNDS = 250_000
"""Of a `for` loop, multiplied by those of the loops around it."""
MAX_WHILE_ROUNDS = 10_000
MAX_TRIALS = 1_000
MAX_REPEATS = 100
"""Of an `only_while` block."""
MAX_BRANCHES = 16
MAX_ITEMS = 250_000
MAX_VALUE_NESTING = 20
MAX_TEXT = 10_000
MAX_WHOLE_NUMBER = 10**18
MAX_WAIT_SECONDS = 30 * 86_400
MAX_COMPUTATION = 1_000_000
"""Instructions and list items handled between one step, reading or wait and the next."""
MAX_REQUESTS = 2_000_000


class Mistake(Exception):
    """Something wrong in a protocol itself, such as an unknown name or a wrong unit.

    `lacking` marks a value that is absent, as when a list is empty, which results can cause.
    """

    def __init__(self, reason: str, line: int = 0, *, lacking: bool = False) -> None:
        super().__init__(reason)
        self.reason, self.line, self.lacking = reason.strip().rstrip("."), line, lacking

    def __str__(self) -> str:
        end = "" if self.reason.endswith("?") else "."
        return (f"Line {self.line}: " if self.line else "") + self.reason + end
