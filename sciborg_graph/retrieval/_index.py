"""Passages and their vectors in SQLite, searched with FAISS and BM25. Nothing is pickled."""

from __future__ import annotations

import bisect
import os
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sciborg_graph._base.errors import InputError, ModelError, needs_extra
from sciborg_graph._base.json import encodable
from sciborg_graph._journal.database import connect, storage_errors
from sciborg_graph.retrieval._embedding import Embedder, Vectors
from sciborg_graph.retrieval._sections import Section, passages_of

FORMAT = 1
MOST_PASSAGES = 20_000
_SCHEMA = """
CREATE TABLE IF NOT EXISTS sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT, collection TEXT NOT NULL, name TEXT NOT NULL,
    version TEXT NOT NULL, problem TEXT, UNIQUE (collection, name));
CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY, source INTEGER NOT NULL, page INTEGER, heading TEXT NOT NULL,
    text TEXT NOT NULL, vector BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS passages_by_source ON passages (source);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (text, tokenize = 'porter unicode61');
"""
_IN = "JOIN sources ON sources.id = passages.source WHERE collection = ?"
_CANDIDATES = 60
# How much a passage's share of the best BM25 score adds to its cosine.
_WEIGHT_OF_WORDS = 0.25
_ASKING = set(
    "a an and are as at be by can could do does for from how i if in is it its me my of on or our "
    "say says should tell that the their there this to was we what when where which who why will "
    "with would you about according documents document manual docs".split()
)


@dataclass(frozen=True)
class Passage:
    """`similarity` is a cosine, and `coverage` the share of the question's words that it has."""

    source: str
    page: int | None
    heading: str
    text: str
    similarity: float
    coverage: float


class Index:
    """A file of named collections. With `base_url`, `model` is an endpoint's, and else a local one."""

    def __init__(
        self, path: str | os.PathLike[str], model: str | None = None, base_url: str | None = None
    ) -> None:
        needs_extra("retrieval", "faiss", "onnxruntime", "tokenizers")
        self._path, self._embedder = Path(path), Embedder(model, base_url)
        self._lock = threading.RLock()
        self._loaded: dict[str, tuple[Any, list[int], Any]] = {}

    def update(
        self, collection: str, versions: Mapping[str, str], read: Callable[[str], Iterable[Section]]
    ) -> dict[str, str]:
        """Make a collection hold just these sources, reading only those whose version is new.

        Returns why each unreadable one was skipped, as `read` said by raising InputError.
        """
        collection = self._own(collection)
        query = "SELECT name, version FROM sources WHERE collection = ?"
        known = dict(self._rows(query, collection))
        for name in known.keys() - versions.keys():
            self._store(collection, name, None, [], None)
        for name, version in versions.items():
            if known.get(name) != version:
                try:
                    self._store(collection, name, version, self._embedded(read(name)), None)
                except InputError as error:
                    self._store(collection, name, version, [], encodable(str(error)))
        query = "SELECT name, problem FROM sources WHERE collection = ? AND problem IS NOT NULL"
        return dict(self._rows(query, collection))

    def count(self, collection: str) -> int:
        """Its passages."""
        return int(self._rows(f"SELECT count(*) FROM passages {_IN}", self._own(collection))[0][0])  # noqa: S608

    def search(self, collection: str, question: str, count: int = 5) -> list[Passage]:
        """The best passages, best first, however poor they are."""
        collection, question = self._own(collection), encodable(question)
        vector = self._embedder.embed([question])
        with self._lock:
            ids, vectors = self._vectors(collection)
            if not ids:
                return []
            if vectors.d != vector.shape[1]:
                raise ModelError(f"The model's vectors have changed in size. Delete {self._path}.")
            terms = list(dict.fromkeys(re.findall(r"[^\W_]+", question.lower())))[:64]
            quoted = [f'"{term}"' for term in terms if term not in _ASKING]
            worded = self._by_words(collection, " OR ".join(quoted)) if quoted else {}
            places = {
                ids[at]: int(at) for at in vectors.search(vector, _CANDIDATES)[1][0] if at >= 0
            }
            places |= {found: bisect.bisect_left(ids, found) for found in worded}
            cosines = {k: float(vectors.reconstruct(at) @ vector[0]) for k, at in places.items()}
            best = sorted(cosines, key=lambda k: -cosines[k] - _WEIGHT_OF_WORDS * worded.get(k, 0))
            return self._passages(best[:count], cosines, quoted)

    def close(self) -> None:
        with self._lock:
            if (connection := vars(self).pop("_connection", None)) is not None:
                connection.close()

    def _own(self, collection: str) -> str:
        return encodable(f"{collection} by {self._embedder.name}")

    @cached_property
    def _connection(self) -> Any:
        connection = connect(self._path, version=FORMAT, synchronous="NORMAL")
        connection.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")
        return connection

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._lock, storage_errors(self._path):
            return list(self._connection.execute(query, values))

    def _embedded(self, sections: Iterable[Section]) -> list[tuple[Section, Vectors]]:
        parts: list[Section] = []
        for section in sections:
            heading = " ".join(encodable(section.heading).split())[:200]
            parts += [Section(text, section.page, heading) for text in passages_of(section)]
            if len(parts) > MOST_PASSAGES:
                raise InputError(f"it has more than {MOST_PASSAGES:,} passages. Split it")
        texts = [f"{part.heading}\n{part.text}".strip() for part in parts]
        return list(zip(parts, self._embedder.embed(texts), strict=True)) if parts else []

    def _store(
        self,
        collection: str,
        name: str,
        version: str | None,
        parts: list[tuple[Section, Vectors]],
        problem: str | None,
    ) -> None:
        """Replace a source, whole or not at all. With no version it is removed."""
        with self._lock, storage_errors(self._path), self._connection as database:
            database.execute("BEGIN IMMEDIATE")
            remove = "DELETE FROM sources WHERE collection = ? AND name = ? RETURNING id"
            for old in database.execute(remove, (collection, name)).fetchall():
                own = "SELECT id FROM passages WHERE source = ?"
                database.execute(f"DELETE FROM words WHERE rowid IN ({own})", old)  # noqa: S608
                database.execute("DELETE FROM passages WHERE source = ?", old)
            if version is None:
                return
            add = "INSERT INTO sources VALUES (NULL, ?, ?, ?, ?)"
            source = database.execute(add, (collection, name, version, problem)).lastrowid
            for part, vector in parts:
                row = (source, part.page, part.heading, part.text, vector.astype("<f4").tobytes())
                new = database.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?)", row)
                words = (new.lastrowid, f"{part.heading} {part.text}")
                database.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", words)

    def _vectors(self, collection: str) -> tuple[list[int], Any]:
        import faiss

        stamp = self._rows("SELECT count(*), max(id) FROM sources WHERE collection = ?", collection)
        if collection not in self._loaded or self._loaded[collection][0] != stamp:
            query = f"SELECT passages.id, vector FROM passages {_IN} ORDER BY 1"  # noqa: S608
            rows, vectors = self._rows(query, collection), None
            if rows:
                vectors = faiss.IndexFlatIP(len(rows[0][1]) // 4)
                vectors.add(np.stack([np.frombuffer(row[1], "<f4") for row in rows]))
            self._loaded[collection] = stamp, [row[0] for row in rows], vectors
        return self._loaded[collection][1:]

    def _by_words(self, collection: str, match: str) -> dict[int, float]:
        rows = self._rows(
            "SELECT words.rowid, -bm25(words) FROM words JOIN passages ON passages.id = words.rowid "  # noqa: S608
            f"{_IN} AND words MATCH ? ORDER BY 2 DESC LIMIT {_CANDIDATES}",
            *(collection, match),
        )
        return {found: score / (rows[0][1] or 1) for found, score in rows}

    def _passages(
        self, ids: list[int], cosines: dict[int, float], terms: list[str]
    ) -> list[Passage]:
        among = ", ".join(map(str, ids))
        having = f"SELECT rowid FROM words WHERE words MATCH ? AND rowid IN ({among})"  # noqa: S608
        covered = Counter(row[0] for term in terms for row in self._rows(having, term))
        query = "SELECT name, page, heading, text FROM passages JOIN sources ON sources.id = source"
        return [
            Passage(*row, round(cosines[found], 3), covered[found] / (len(terms) or 1))  # type: ignore[call-arg]
            for found in ids
            for row in self._rows(f"{query} WHERE passages.id = ?", found)
        ]
