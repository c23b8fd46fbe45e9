"""`sciborg stop`."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace

from sciborg_graph._base.errors import SciborgError
from sciborg_graph._base.home import home_folder
from sciborg_graph._journal import locks


def stop(options: argparse.Namespace) -> int:
    home = home_folder()
    # First, and before the slow imports: a run that is alive stops its own devices at once.
    flagged = locks.flag_runs(home)

    from sciborg_graph._cli.display import print_record
    from sciborg_graph._gate.emergency import stop_everything
    from sciborg_graph._journal.store import open_store
    from sciborg_graph._lab.lab import Lab

    lab = problem = None
    try:
        lab = Lab.load(options.lab) if options.lab else Lab.simulated()
    except SciborgError as error:
        problem = f"The lab's own devices were NOT stopped. {error}"
        print(f"sciborg: {problem}", file=sys.stderr)
    try:
        store = open_store()
    except SciborgError as error:
        store, problem = open_store(home), f"Runs on other hosts were NOT told. {error}"
    with store:
        record = stop_everything(store, lab, flagged)
    if problem:
        record = replace(record, status="failed", answer=f"{record.answer}\n{problem}")
    return print_record(record, options.out, as_json=options.json)
