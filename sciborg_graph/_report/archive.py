"""A run as one zip file, with its ledger and its files, that can be verified anywhere."""

from __future__ import annotations

import json
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import InputError, StorageError
from sciborg_graph._base.files import replacing
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.driver import stream_hash
from sciborg_graph._journal.database import too_new
from sciborg_graph._journal.ledger import Entry, RunRow
from sciborg_graph._journal.record import read_record
from sciborg_graph._journal.store import Store
from sciborg_graph._report.verify import Verification, recorded_files, verify_run

FORMAT = 2
_MAX_LEDGER_BYTES = 4 * 2**30
_MAX_LINE_BYTES = 64 * 2**20
_MAX_FILE_BYTES = 2**40


def export_run(store: Store, run: str, path: Path) -> Verification:
    """Write the archive. One of a run that no longer verifies is written too, and says so."""
    ledger, row = store.ledger, store.ledger.run(run)
    if path.exists():
        raise InputError(f"{path} exists already. Choose another --out.")
    if store.is_running(run):
        raise InputError(f"The run {run} is still going on. Export it when it ends or waits.")
    # Its answer may cite the receipts of its conversation's earlier runs.
    same = ledger.conversation(row.conversation, 10**6) if row.conversation else []
    rows = [*(earlier for earlier in same if earlier.started < row.started), row]
    files = {
        name: f"files/{number}/{Path(name).name}"
        for number, name in enumerate(recorded_files(ledger, run), 1)
        if Path(name).is_file()
    }
    manifest = {"format": FORMAT, "runs": list(map(asdict, rows)), "files": files}
    try:
        with (
            replacing(path) as draft,
            zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
        ):
            archive.writestr("manifest.json", json.dumps(manifest, indent=1))
            archive.writestr("record.json", _record_text(store, run))
            with archive.open("ledger.jsonl", "w", force_zip64=True) as lines:
                for entry in (entry for each in rows for entry in ledger.chain(each.id)):
                    lines.write(f"{_json.dumps(astuple(entry))}\n".encode())
            for name, member in files.items():
                archive.write(name, member, compresslevel=1)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror} ({error.filename}).") from None
    return verify_archive(path)[1]


def verify_archive(path: Path, head: str | None = None) -> tuple[RunRow, Verification]:
    """Nothing is unpacked, and no file outside the archive is read."""
    try:
        with (
            zipfile.ZipFile(path) as archive,
            tempfile.TemporaryDirectory() as folder,
            Store(Path(folder)) as store,
        ):
            return _verify(archive, store, head)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is no zip file ({error}).") from None
    except (LookupError, TypeError, ValueError, AttributeError, StorageError) as error:
        raise InputError(
            f"{path} is not an archive as `sciborg export` writes it: {error}"
        ) from None


def _verify(
    archive: zipfile.ZipFile, store: Store, head: str | None
) -> tuple[RunRow, Verification]:
    manifest: Json = json.loads(_small(archive, "manifest.json"))
    if manifest["format"] > FORMAT:
        raise InputError(str(too_new(archive.filename, manifest["format"], FORMAT)))
    rows = [RunRow(**row) for row in manifest["runs"]]

    def restore() -> None:
        for row in rows:
            store.ledger.restore(row, _entries(archive) if row is rows[-1] else ())

    def hash_of(name: str) -> str:
        if manifest["files"].get(name) not in archive.NameToInfo:
            raise FileNotFoundError(2, "it is not in the archive")
        member = _within(archive, manifest["files"][name], _MAX_FILE_BYTES)
        with archive.open(member) as file:
            return stream_hash(file, member.file_size)

    store.ledger.together(restore)
    run = rows[-1]
    found = verify_run(store.ledger, run.id, head, hash_of)
    for earlier in rows[:-1]:
        if altered := verify_run(store.ledger, earlier.id, None, None).altered:
            found.altered = found.altered or f"In the earlier run {earlier.id}: {altered}"
    stored = _within(archive, "record.json", _MAX_LEDGER_BYTES)
    if not found.altered and archive.read(stored).decode() != _record_text(store, run.id):
        found.altered = "record.json does not match the ledger."
    return run, found


def _record_text(store: Store, run: str) -> str:
    """Only the lasting part of a record, so that later releases write the same."""
    record = read_record(store, run, as_recorded=True).to_json()
    step = ("receipt", "instrument", "command", "args", "outcome", "result", "reason")
    record["steps"] = [{name: each[name] for name in step} for each in record["steps"]]
    kept = ("run_id", "status", "answer", "result", "steps", "state", "ledger_head")
    return json.dumps({name: record[name] for name in kept}, indent=1)


def _within(archive: zipfile.ZipFile, name: str, most: int) -> zipfile.ZipInfo:
    member = archive.getinfo(name)
    if member.file_size > most:
        raise InputError(f"{name} in {archive.filename} is over the limit of {most:,} bytes.")
    return member


def _small(archive: zipfile.ZipFile, name: str) -> bytes:
    return archive.read(_within(archive, name, _MAX_LINE_BYTES))


def _entries(archive: zipfile.ZipFile) -> Iterator[Entry[Any]]:
    with archive.open(_within(archive, "ledger.jsonl", _MAX_LEDGER_BYTES)) as lines:
        while line := lines.readline(_MAX_LINE_BYTES):
            yield Entry(*json.loads(line))
