"""`sciborg stop` and `sciborg pause`."""

from __future__ import annotations

import argparse

from sciborg_graph._base.errors import SciborgError
from sciborg_graph._base.home import home_folder
from sciborg_graph._base.threads import Background
from sciborg_graph._journal import locks


def stop(options: argparse.Namespace) -> int:
    home = home_folder()
    # First, and before the slow imports: a run that is alive stops its own devices at once.
    flagged = locks.flag_runs(home)

    from sciborg_graph._cli.display import print_record
    from sciborg_graph._gate.emergency import Source, sources_in, stop_flagged
    from sciborg_graph._journal.store import open_store
    from sciborg_graph._lab.lab import Lab

    sources: list[Source] = [("The simulated lab", lambda: Lab.simulated().instruments)]
    problems = []
    try:
        sources = sources_in(options.lab) if options.lab else sources
    except SciborgError as error:
        sources, problems = [], [f"The lab's own devices were NOT stopped. {error}"]
    try:
        store = open_store()
    except SciborgError as error:
        store = open_store(home)
        problems.append(f"Runs on other hosts were NOT told. {error}")
    record = stop_flagged(store, sources, flagged, problems)
    # A database that hangs has been given up on, and must not hold up the report now.
    Background(store.close).wait(1.0)
    return print_record(record, options.out, as_json=options.json)


def pause(options: argparse.Namespace) -> int:
    from sciborg_graph._cli.display import print_record
    from sciborg_graph._gate.pausing import ask_to_pause
    from sciborg_graph._journal.record import Record
    from sciborg_graph._journal.store import open_store

    with open_store() as store:
        ask_to_pause(store, options.run_id)
    text = f"{options.run_id} will pause before its next step. `sciborg resume` carries it on."
    return print_record(Record(None, "done", text), options.out, as_json=options.json)
