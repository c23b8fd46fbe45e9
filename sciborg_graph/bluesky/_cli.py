"""`sciborg bluesky`. `sciborg --help` imports this, so it stays light."""

from __future__ import annotations

import argparse
import json
from collections import Counter
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    """Write a run as Bluesky documents."""
    parser.add_argument("run", metavar="RUN_ID")
    parser.add_argument("--out", dest="file", metavar="FILE", help="default: RUN_ID.jsonl")
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")
    parser.set_defaults(handler=_export)


def _export(options: argparse.Namespace) -> int:
    from sciborg_graph._base.errors import InputError, needs_extra
    from sciborg_graph._base.files import replacing
    from sciborg_graph._cli.display import print_record
    from sciborg_graph._journal.record import Record
    from sciborg_graph._journal.store import open_store
    from sciborg_graph.bluesky._composing import Composer

    needs_extra("bluesky", "event_model")
    from event_model import DocumentNames, schema_validators

    counts: Counter[str] = Counter()
    with open_store(None, None) as store:
        composer = Composer(store.ledger, options.run)
        path = Path(options.file or f"{options.run}.jsonl")
        try:
            with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
                for name, document in composer.fresh():
                    schema_validators[DocumentNames[name]].validate(document)
                    print(json.dumps([name, document]), file=file)
                    counts[name] += 1
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    text = (
        f"Wrote {counts.total():,} documents, of which {counts['event']:,} are events, to {path}."
    )
    text += "" if composer.has_ended else " The run has not ended, so there is no stop document."
    record = Record(None, "done", text, {"file": str(path), "documents": dict(counts)})
    return print_record(record, options.out, as_json=options.json)
