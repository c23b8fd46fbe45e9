"""LangGraph's PostgreSQL checkpointer, on a connection that is made again when it is lost."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.postgres import PostgresSaver

from sciborg_graph._journal.checkpoints import Checkpoints
from sciborg_graph._journal.postgres import SPACE, Connection, Patience, Postgres

T = TypeVar("T")
_SETTING_UP = (SPACE, -1)


class PostgresCheckpoints(Checkpoints):
    def __init__(self, url: str, patience: Patience) -> None:
        super().__init__()
        self._database = Postgres(url, patience, self._set_up)
        self._saver: PostgresSaver

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._with(lambda saver: saver.get_tuple(config))

    def list(self, config: RunnableConfig | None, **filters: Any) -> Iterator[CheckpointTuple]:
        return iter(self._with(lambda saver: [*saver.list(config, **filters)]))

    def put(self, config: RunnableConfig, *checkpoint: Any) -> RunnableConfig:
        def replace(saver: PostgresSaver) -> RunnableConfig:
            saved = saver.put(config, *checkpoint)
            if not self.keeps_history:
                saver.prune([saved["configurable"]["thread_id"]])
            return saved

        return self._with(replace)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        self._with(lambda saver: saver.put_writes(config, writes, task_id, task_path))

    def delete_thread(self, thread_id: str) -> None:
        self._with(lambda saver: saver.delete_thread(thread_id))

    def close(self) -> None:
        self._database.close()

    def _with(self, work: Callable[[PostgresSaver], T]) -> T:
        return self._database.using(lambda _: work(self._saver))

    def _set_up(self, connection: Connection) -> None:
        self._saver = PostgresSaver(connection)
        # Its indexes are built CONCURRENTLY, which would deadlock with a session waiting here.
        take = "SELECT pg_try_advisory_lock(%s, %s)"
        while not connection.execute(take, _SETTING_UP).fetchall()[0][0]:
            time.sleep(0.02)
        self._saver.setup()
        connection.execute("SELECT pg_advisory_unlock(%s, %s)", _SETTING_UP)
