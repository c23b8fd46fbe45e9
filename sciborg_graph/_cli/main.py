"""The `sciborg` command. It imports nothing heavy until a subcommand runs."""

from __future__ import annotations

import argparse
import gc
import importlib
import io
import json
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from importlib import metadata
from typing import Any, NoReturn

from sciborg_graph._base.errors import (
    DeclarationError,
    InputError,
    SciborgError,
    describe,
    near_miss,
)
from sciborg_graph._base.interrupt import interrupt

_EXIT_CODES = (
    "Exit status: 0 done; 1 refused, failed or stopped; 2 bad input; 3 waiting for a person."
)
_YES = "approve in advance whatever stays inside the limits"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message.rstrip('.')}. See `{self.prog} --help`.")


_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def _later(target: str) -> Callable[[argparse.Namespace], int]:
    module, _, name = target.partition(":")

    def handler(options: argparse.Namespace) -> int:
        return int(getattr(importlib.import_module(f"sciborg_graph._cli.{module}"), name)(options))

    return handler


def _add_model_options(parser: argparse.ArgumentParser, *, yes: bool = True) -> None:
    add = parser.add_argument
    add("--model", metavar="NAME", help="a model at --base-url, a Hugging Face one, or a GGUF file")
    add("--base-url", metavar="URL", help="an OpenAI-compatible endpoint (key: OPENAI_API_KEY)")
    add("--planner", choices=["tools", "goal"], help="default: goal for a local model, else tools")
    if yes:
        add("--yes", action="store_true", help=_YES)
    add("--max-steps", type=int, metavar="N", help="a model's budget of steps (default 100)")
    add("--max-model-calls", type=int, metavar="N", help="its budget of calls (default 120)")
    add("--max-time", metavar="TIME", help='its budget of time, such as "30 min" (default 12 h)')


def _add_queue(queue: argparse.ArgumentParser) -> None:
    queue.epilog = _EXIT_CODES
    actions = queue.add_subparsers(title="actions", metavar="ACTION")

    def add(name: str, text: str, *, job: bool = False) -> argparse.ArgumentParser:
        sub = actions.add_parser(name, help=text, description=text, allow_abbrev=False)
        sub.set_defaults(handler=_later(f"queueing:{'list_jobs' if name == 'list' else name}"))
        # With no default of their own, these may stand before the action or after it.
        unset = argparse.SUPPRESS
        sub.add_argument("--lab", default=unset, metavar="FILE", help="each lab has its own queue")
        sub.add_argument("--json", action="store_true", default=unset, help="print only JSON")
        if job:
            sub.add_argument("job", metavar="JOB", help="its id, or its number in the list")
        return sub

    new = add("add", "prove a protocol, and put it last in the queue")
    new.add_argument("protocol", metavar="FILE")
    new.add_argument("--complete", action="store_true", help="add its prerequisites")
    new.add_argument(
        "--input", action="append", default=[], metavar="NAME=VALUE", help="one of its inputs"
    )
    new.add_argument("--yes", action="store_true", help="approve it, unless it needs a closer look")
    new.add_argument("--run-id", metavar="ID", help="a name for the job and its run")
    new.add_argument("--title", metavar="TEXT", help="default: the file's name")
    add("list", "list the jobs, and say what each waits for")
    add("show", "a job's protocol, proof and envelope", job=True)
    approve = add("approve", "approve a job's envelope ahead of its turn", job=True)
    approve.add_argument("--proof", metavar="KEY", help="approve this proof and no other")
    add("move", "give a job another place", job=True).add_argument("place", type=int, metavar="N")
    add("remove", "take a job out", job=True)
    add("hold", "let no further job begin")
    add("release", "go on after a hold, and carry on the jobs that were cut short")
    run = add("run", "work through the queue, until it is empty or needs a person")
    run.add_argument("--scheduler", metavar="ADDRESS", help="Dask's, for compute steps")


def build_parser(wanted: str | None = None) -> argparse.ArgumentParser:
    """With a built-in subcommand `wanted`, no extension is imported: none can get in stop's way."""
    parser = _Parser(
        prog="sciborg",
        description="Runs instruments from plain English or a plan, gated by their state machines.",
        epilog=_EXIT_CODES,
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="subcommand")

    def add(name: str, target: str, text: str, *shared: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        sub.set_defaults(handler=_later(target))
        if "run_id" in shared:
            sub.add_argument("run_id", metavar="RUN_ID")
        if "instrument" in shared:
            sub.add_argument("instrument", metavar="INSTRUMENT", help="a name, or module:Class")
        if "lab" in shared:
            sub.add_argument("--lab", metavar="FILE", help="default: the simulated lab")
        if "scheduler" in shared:
            sub.add_argument("--scheduler", metavar="ADDRESS", help="Dask's, for compute steps")
        if "port" in shared:
            sub.add_argument("--port", type=int, metavar="N", help="0 takes any free one")
            sub.add_argument("--host", default="127.0.0.1", help="the address to listen on")
            sub.add_argument(
                "--allow-host", action="append", default=[], metavar="NAME", help="a name for it"
            )
        if "json" in shared:
            sub.add_argument("--json", action="store_true", help="print JSON and nothing else")
        return sub

    run = add(
        "run",
        "running:run",
        "carry out a request, a plan or a protocol",
        "lab",
        "scheduler",
        "json",
    )
    run.epilog = _EXIT_CODES
    run.add_argument("request", nargs="?", metavar="REQUEST", help="what to do, in plain English")
    run.add_argument("--plan", metavar="FILE", help="a JSON or YAML plan, run as written")
    run.add_argument("--protocol", metavar="FILE", help="an experiment, in a subset of Python")
    run.add_argument("--complete", action="store_true", help="add a protocol's prerequisites")
    run.add_argument("--workflow", metavar="NAME", help="a registered one, or module:function")
    run.add_argument(
        "--input", action="append", default=[], metavar="NAME=VALUE", help="one of its inputs"
    )
    run.add_argument("--dry-run", action="store_true", help="simulate and show the plan only")
    run.add_argument("--run-id", metavar="ID", help="a name for the run")
    _add_model_options(run)
    resume = add(
        "resume",
        "running:resume",
        "carry on a run that waits or crashed",
        "run_id",
        "scheduler",
        "json",
    )
    resume.add_argument("--yes", action="store_true", help="approve what it is waiting on")
    resume.add_argument("--no", action="store_true", help="decline what it is waiting on")
    resume.add_argument("--answer", metavar="TEXT", help="answer its question")
    resume.add_argument(
        "--settle", choices=["done", "not-done", "partly"], help="decide a step in doubt"
    )
    resume.add_argument("--question", metavar="KEY", help="reply to this question and no other")
    chat = add(
        "chat", "running:chat", "talk to the lab, a request a line", "lab", "scheduler", "json"
    )
    chat.add_argument("--name", default="chat", help="the conversation to carry on (default: chat)")
    _add_model_options(chat)
    runs = add("runs", "looking:runs", "list the runs, newest first", "json")
    runs.add_argument("--limit", type=int, default=30, metavar="N", help="how many (default 30)")
    runs.add_argument("--search", default="", metavar="WORDS", help="only runs with all of these")
    runs.add_argument("--status", action="append", default=[], help="only these, such as failed")
    _add_queue(add("queue", "queueing:list_jobs", "line protocols up, and run them", "lab", "json"))
    add("status", "looking:status", "read each instrument, and say what it allows", "lab", "json")
    show = add("show", "looking:show", "a run's steps, answer and claims", "run_id", "json")
    show.add_argument("--csv", action="store_true", help="print its table as CSV")
    show.add_argument("--plot", metavar="FILE", help="draw its table, as .png, .svg or .pdf")
    verify = add("verify", "looking:verify", "re-check a run, or an exported one", "run_id", "json")
    verify.add_argument("--head", metavar="HASH", help="the ledger_head from the run's record")
    export = add("export", "looking:export", "write a run as one archive", "run_id", "json")
    export.add_argument("--out", dest="file", metavar="FILE", help="default: RUN_ID.zip")
    add("stop", "stopping:stop", "stop every run and device now", "lab", "json")
    add("pause", "stopping:pause", "pause a run before its next step", "run_id", "json")
    add("reset", "running:reset", "clear an instrument's fault", "instrument", "lab", "json")
    diagram = add("diagram", "looking:diagram", "draw an instrument's state chart", "instrument")
    diagram.add_argument(
        "--format", choices=["mermaid", "md"], default="mermaid", help="md is a table"
    )
    serve = add("serve", "services:serve", "open the console", "lab", "port", "scheduler", "json")
    serve.add_argument("--no-browser", action="store_true", help="only print its address")
    _add_model_options(serve, yes=False)
    host = add(
        "host", "services:host", "serve a lab's instruments over HTTP", "lab", "port", "json"
    )
    host.add_argument(
        "--lease", default="10 s", metavar="TIME", help="how long one lasts unrenewed"
    )
    mcp = add("mcp", "services:mcp", "serve the lab over MCP, on standard input and output", "lab")
    mcp.add_argument("--all-tools", action="store_true", help="list those not allowed now, too")
    mcp.add_argument("--yes", action="store_true", help=_YES)
    adopt = add("adopt", "services:adopt", "draft an instrument from a driver's source", "json")
    adopt.add_argument("driver", metavar="DRIVER", help="module:Class, or FILE.py:Class")
    adopt.add_argument("--out", dest="folder", default=".", metavar="DIR", help="default: here")
    adopt.add_argument("--model", metavar="NAME", help="a model to help read its docstrings")
    adopt.add_argument("--base-url", metavar="URL", help="an OpenAI-compatible endpoint")
    if wanted not in commands.choices:
        for point in metadata.entry_points(group="sciborg.commands"):
            try:
                configure = point.load()
            except Exception as error:
                print(f"sciborg {point.name} cannot load: {describe(error)}", file=sys.stderr)
                continue
            text = (configure.__doc__ or "").partition("\n")[0]
            configure(
                commands.add_parser(
                    point.name, help=text[:1].lower() + text[1:-1], description=text
                )
            )
    if wanted and not wanted.startswith("-") and wanted not in commands.choices:
        raise InputError(f"There is no command {wanted!r}. {near_miss(wanted, commands.choices)}")
    return parser


def run_command(arguments: Sequence[str]) -> int:
    """A handler prints its record to `options.out`. With --json, anything else goes to stderr."""
    out, as_json = sys.stdout, "--json" in arguments
    try:
        parser = build_parser(arguments[0] if arguments else None)
        options = parser.parse_args(arguments, argparse.Namespace(out=out))
        if not hasattr(options, "handler"):
            parser.print_help(sys.stderr)
            return 2
        with redirect_stdout(sys.stderr if as_json else out):
            return int(options.handler(options))
    except KeyboardInterrupt:
        status, code, text = "stopped", 1, "Stopped."
    except BrokenPipeError:
        return 1
    except Exception as error:
        if os.environ.get("SCIBORG_DEBUG"):
            raise
        bad_input = isinstance(error, InputError | DeclarationError)
        status, code, text = (
            "refused" if bad_input else "failed",
            2 if bad_input else 1,
            describe(error),
        )
        if not isinstance(error, SciborgError):
            text += " (set SCIBORG_DEBUG=1 to see where)"
    print(f"sciborg: {text}", file=sys.stderr)
    if as_json:
        record: dict[str, Any] = {"run_id": None, "status": status, "answer": text, "result": {}}
        print(
            json.dumps(
                record
                | {
                    "steps": [],
                    "state": {},
                    "ledger_head": None,
                    "left_active": [],
                    "protocol": None,
                }
            ),
            file=out,
        )
    return code


def main() -> NoReturn:
    # At Python's default, a quarter of the start-up goes on collecting among freshly imported modules.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    if os.environ.get("SCIBORG_DEBUG"):
        logging.basicConfig(format="%(asctime)s %(name)s: %(message)s")
        logging.getLogger("sciborg").setLevel(logging.DEBUG)
    code = run_command(sys.argv[1:])
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    # A stopped run may leave a driver or the local model busy on a thread, in native code that
    # would hold up, or crash, an orderly shutdown. Everything that matters is on disk by now.
    if code == 1:
        os._exit(code)
    gc.freeze()  # or a tenth of a short run goes on collecting what the process is about to free
    sys.exit(code)
