"""LangGraph's checkpointers on our own stores, usable with await."""

from __future__ import annotations

import asyncio
import secrets
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.checkpoint.sqlite import SqliteSaver

from sciborg_graph._base.errors import StorageError
from sciborg_graph._base.logs import log
from sciborg_graph._journal.database import connect, storage_errors

FORMAT = 1
# Ids sort by time. A subgraph's namespace starts with its parent's, and is finished with it.
_SUPERSEDED = "WHERE thread_id = ?1 AND instr(checkpoint_ns, ?2) = 1 AND checkpoint_id < ?3"


class Checkpoints(BaseCheckpointSaver[str]):
    """A run that resumes from an older checkpoint, or from none, catches up from the ledger.

    So only the latest is kept, unless it `keeps_history`.
    """

    keeps_history = False

    def close(self) -> None:
        raise NotImplementedError

    def get_next_version(self, current: str | None, channel: None) -> str:
        number = f"{int(str(current or 0).partition('.')[0]) + 1:016}"
        # Two forks of a history must not share a version.
        return f"{number}.{secrets.randbelow(10**16):016}" if self.keeps_history else number

    async def aget_delta_channel_history(self, **which: Any) -> Any:
        return await asyncio.to_thread(lambda: self.get_delta_channel_history(**which))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self, config: RunnableConfig | None, **filters: Any
    ) -> AsyncIterator[CheckpointTuple]:
        for found in await asyncio.to_thread(lambda: [*self.list(config, **filters)]):
            yield found

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await asyncio.to_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)


class SqliteCheckpoints(Checkpoints, SqliteSaver):
    def __init__(self, home: Path, sync_ledger: Callable[[], None]) -> None:
        self._sync_ledger = sync_ledger
        self._path = home / "checkpoints.sqlite"
        try:
            connection = self._checked()
        except StorageError as error:
            if type(error.__cause__) is not sqlite3.DatabaseError:
                raise
            log.warning("%s was damaged, and is made afresh. No run is lost.", self._path)
            for path in home.glob("checkpoints.sqlite*"):
                path.unlink(missing_ok=True)
            connection = self._checked()
        super().__init__(connection)

    def _checked(self) -> sqlite3.Connection:
        connection = connect(self._path, version=FORMAT, synchronous="FULL")
        with storage_errors(self._path):
            # The file is small, but for the histories of users' own graphs.
            if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("it is damaged")
        return connection

    @contextmanager
    def cursor(self, transaction: bool = True) -> Iterator[sqlite3.Cursor]:
        if transaction:
            self._sync_ledger()  # a checkpoint may be behind the ledger, but never ahead of it
        with self.lock, storage_errors(self._path):
            self.setup()
            with closing(self.conn.cursor()) as cursor, self.conn:
                if transaction:
                    cursor.execute("BEGIN IMMEDIATE")
                yield cursor

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        saved = super().put(config, checkpoint, metadata, new_versions)
        if self.keeps_history:
            return saved
        where = saved["configurable"]
        values = (str(where["thread_id"]), where["checkpoint_ns"], checkpoint["id"])
        with self.cursor() as cursor:
            for table in ("checkpoints", "writes"):
                cursor.execute(f"DELETE FROM {table} {_SUPERSEDED}", values)  # noqa: S608
        return saved

    def close(self) -> None:
        self.conn.close()
