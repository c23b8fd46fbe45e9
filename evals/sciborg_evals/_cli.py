"""`sciborg eval` and its suites' options. `sciborg --help` imports this, so it stays light."""

from __future__ import annotations

import argparse
import importlib
import os
from importlib import metadata

_OF_THE_REAL_LAB = ("SCIBORG_DATABASE", "SCIBORG_SCHEDULER", "SCIBORG_WEBHOOK")


def configure(parser: argparse.ArgumentParser) -> None:
    """Measure one of the project's claims."""
    suites = parser.add_subparsers(title="suites", metavar="SUITE", required=True)
    for point in metadata.entry_points(group="sciborg.evals"):
        add_options = point.load()
        suite = suites.add_parser(
            point.name, help=add_options.__doc__, description=add_options.__doc__
        )
        suite.add_argument("--json", action="store_true", help="print JSON and nothing else")
        add_options(suite)


def _handled_by(parser: argparse.ArgumentParser, module: str) -> None:
    def handler(options: argparse.Namespace) -> int:
        from sciborg_graph import print_record

        # A suite's runs are throwaways, which must page nobody and fill no shared database.
        for name in _OF_THE_REAL_LAB:
            os.environ.pop(name, None)
        record = importlib.import_module(f"sciborg_evals.{module}").evaluate(options)
        return print_record(record, options.out, as_json=options.json)

    parser.set_defaults(handler=handler)


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def crash(parser: argparse.ArgumentParser) -> None:
    """put runs through kills, stops and faults, and check the devices' own logs"""
    text = "kill runs on these adapters instead, or on all of them, --kills times each"
    parser.add_argument("--adapters", nargs="*", metavar="NAME", help=text)
    parser.add_argument("--kills", type=_positive, default=200, metavar="N", help="default 200")
    parser.add_argument(
        "--mishaps", type=int, metavar="N", help="of every kind, on SQLite (default: 10 a kill)"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--postgres",
        action="store_true",
        help="on a PostgreSQL server of its own, which it restarts",
    )
    _handled_by(parser, "_crash.suite")


def integrity(parser: argparse.ArgumentParser) -> None:
    """run fabricating and honest scripted conversations, with the answer guard and without"""
    _handled_by(parser, "_integrity.suite")


def requests(parser: argparse.ArgumentParser) -> None:
    """run plain-English requests on a real model, and grade what ran"""
    add = parser.add_argument
    add(
        "sets",
        nargs="*",
        metavar="SET",
        help="a JSON Lines file, or one of ours (default: all ours)",
    )
    add("--lab", metavar="FILE", help="the lab for a file of your own. It must be simulated")
    add(
        "--large-lab", action="store_true", help="among other instruments, with 100 commands in all"
    )
    _add_model_options(parser)
    _handled_by(parser, "_requests.suite")


def tasks(parser: argparse.ArgumentParser) -> None:
    """run tasks on a real model, and grade the path, the final state and the values"""
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="JSON Lines files of tasks (default: our own)")
    add("--apexa", metavar="FILE", help="run APEXA-Bench's benchmark_tasks.json instead")
    add("--beamline", action="store_true", help="run the tasks in the lab that --apexa uses")
    add("--ablations", action="store_true", help="compare with no state memory, gating or repair")
    add("--only", metavar="TEXT", help="just the tasks whose id or category starts with this")
    add("--trials", type=_positive, default=3, metavar="N", help="of each task (default 3)")
    add("--lab", metavar="FILE", help="the lab for tasks of your own. It must be simulated")
    _add_model_options(parser)
    _handled_by(parser, "_tasks.suite")


def retrieval(parser: argparse.ArgumentParser) -> None:
    """ask questions of real documents, and count the right passages in the top five"""
    add = parser.add_argument
    add("--folder", metavar="DIR", help="documents (default: Python's language reference)")
    add("--questions", metavar="FILE", help='JSON Lines, each with "question" and "holds"')
    _handled_by(parser, "_retrieval.suite")


def speed(parser: argparse.ArgumentParser) -> None:
    """time durable steps beside LangChain and Burr, and then stop, diffraction and campaigns"""
    add = parser.add_argument
    parts = "steps growth resume protocol long-protocol stop diffraction campaign".split()
    add("--part", choices=parts, action="append", help="only this part (may be repeated)")
    add("--steps", type=_positive, default=1000, metavar="N", help="side by side (default 1000)")
    add("--rounds", type=_positive, default=3, metavar="N", help="of each contender (default 3)")
    add("--long", type=_positive, default=10_000, metavar="N", help="a long run (default 10000)")
    add("--task", metavar="DIR", help="for the part campaign: a task that the tuner can search")
    _handled_by(parser, "_speed.suite")


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="NAME", help="default: the local model")
    parser.add_argument("--base-url", metavar="URL")
    parser.add_argument("--planner", choices=["tools", "goal"])
