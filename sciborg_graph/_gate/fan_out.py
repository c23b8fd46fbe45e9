"""Runs a list of steps: side by side where that changes nothing, and in order at the devices."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from sciborg_graph._declaration.command import Consequence
from sciborg_graph._gate import gate
from sciborg_graph._gate.context import Context
from sciborg_graph._journal.keys import StepKey
from sciborg_graph._journal.receipt import Receipt, already_so
from sciborg_graph._protocol.step import Step, StepLike, parse_step


class FanOut:
    """A physical step waits for every step before it. After a failure, no device gets another."""

    def __init__(self, context: Context, workers: int) -> None:
        self._context, self._workers = context, workers
        self._halted_by: str | None = None

    def run(self, group: str, steps: Iterable[StepLike]) -> list[Receipt]:
        held, receipts = self._context.held, []
        running: deque[Future[Receipt]] = deque()
        last_at: dict[str, Future[Receipt]] = {}
        with ThreadPoolExecutor(self._workers) as pool:
            try:
                for number, step in enumerate(map(parse_step, steps), 1):
                    key, physical = StepKey.numbered(group, number), gate.is_physical(held, step)
                    while len(running) > (0 if physical else 4 * self._workers):
                        receipts.append(running.popleft().result())
                    if physical:
                        receipts.append(self._at_a_device(key, step, None))
                    elif self._is_off_device(step):
                        running.append(pool.submit(gate.perform, self._context, key, step))
                    else:
                        turn = pool.submit(
                            self._at_a_device, key, step, last_at.get(step.instrument)
                        )
                        running.append(turn)
                        last_at[step.instrument] = turn
                return receipts + [future.result() for future in running]
            except BaseException as error:
                if not isinstance(error, Exception):
                    held.halt()
                pool.shutdown(cancel_futures=True)
                raise

    def _is_off_device(self, step: Step) -> bool:
        """A step that names nothing known may have been meant for a device."""
        held = self._context.held
        if (command := held.declared(step)) is None:
            return False
        no_address = held.devices[step.instrument].record is None
        return no_address or command.consequence is Consequence.COMPUTE

    def _at_a_device(self, key: StepKey, step: Step, after: Future[Receipt] | None) -> Receipt:
        held = self._context.held
        if after is not None:
            after.result()
        if self._halted_by and step.command != "stop" and not gate.has_begun(held, key):
            return gate.pass_over(held, key, step, self._halted_by)
        receipt = gate.perform(self._context, key, step)
        if receipt.outcome != "done" and not already_so(receipt):
            self._halted_by = self._halted_by or f"{receipt.call_text()[:200]} was not done"
        return receipt
