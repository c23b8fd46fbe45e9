"""The subcommands that serve a lab, and adopt."""

from __future__ import annotations

import argparse
import json
import os
import sys
import webbrowser
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from sciborg_graph._agent import Agent
from sciborg_graph._base import units as _units
from sciborg_graph._base.errors import InputError, needs_extra
from sciborg_graph._base.json import Json
from sciborg_graph._cli.display import print_record
from sciborg_graph._journal.record import Record
from sciborg_graph._lab.lab import Lab

if TYPE_CHECKING:
    from sciborg_graph._serving import Server

_CONSOLE_PORT, _HOST_PORT = 8700, 8701


def _lab(options: argparse.Namespace) -> Lab:
    return Lab.load(options.lab) if options.lab else Lab.simulated()


def serve(options: argparse.Namespace) -> int:
    needs_extra("server", "fastapi", "uvicorn")
    from sciborg_graph._cli.running import make_agent
    from sciborg_graph._console.api import console_app
    from sciborg_graph._console.console import Console
    from sciborg_graph._serving import Server, choose_token

    token, port = choose_token(), _CONSOLE_PORT if options.port is None else options.port
    with closing(Console(make_agent(options, lambda _: None))) as console:
        app = console_app(console, token, options.allow_host)
        server = Server(app, port, options.host, on_exit=console.end)
        # After "#", the token is never sent in a request's line, and so is in no log.
        page = f"{server.url}/#token={token}"
        _announce(options, f"The console is at {page}", {"url": server.url, "token": token})
        console.work_through_the_queue()
        has_a_screen = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & {*os.environ}
        if has_a_screen and sys.stdin.isatty() and not (options.no_browser or options.json):
            # Without the token, which other users could read in the browser's command line.
            webbrowser.open(server.url)
        return _run(server)


def host(options: argparse.Namespace) -> int:
    needs_extra("server", "fastapi", "uvicorn")
    from sciborg_graph._remote.api import host_app
    from sciborg_graph._remote.host import Host
    from sciborg_graph._serving import TOKEN_VARIABLE, Server, choose_token

    try:
        seconds = _units.magnitude(options.lease, "s")
    except ValueError as error:
        raise InputError(f"--lease: {error}.") from None
    if not 0.5 <= seconds <= 3600:
        raise InputError("--lease must be from 0.5 s to 1 h.")
    token, port = choose_token(), _HOST_PORT if options.port is None else options.port
    with closing(Host(_lab(options), seconds)) as hosted:
        app = host_app(hosted, token, options.allow_host)
        server = Server(app, port, options.host, on_exit=hosted.end)
        urls = {name: f"{server.url}/instruments/{name}" for name in hosted.lab.instruments}
        lines = [f'[instruments.{name}]\nurl = "{url}"' for name, url in urls.items()]
        given = "the same as here" if os.environ.get(TOKEN_VARIABLE) else token
        text = f"A client needs {TOKEN_VARIABLE} set to {given}, and in its lab file:"
        found = {"url": server.url, "token": token, "instruments": urls}
        _announce(options, "\n\n".join([text, *lines]), found)
        return _run(server)


def mcp(options: argparse.Namespace) -> int:
    needs_extra("mcp", "mcp")
    from sciborg_graph._mcp.server import LabServer

    with (
        _taking_standard_output() as line,
        Agent(_lab(options)) as agent,
        suppress(KeyboardInterrupt),
    ):
        LabServer(agent, all_tools=options.all_tools, yes=options.yes).run(line)
    return 0


@contextmanager
def _taking_standard_output() -> Iterator[TextIO]:
    """It is the client's line. What drivers, their C libraries and their child processes print
    goes to standard error, up to the process's exit. Only for an error's record is it given back."""
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as line, redirect_stdout(sys.stderr):
        os.dup2(2, 1)
        try:
            yield line
        except Exception:
            if sys.__stdout__ is not None:
                sys.__stdout__.flush()
            os.dup2(line.fileno(), 1)
            raise


def adopt(options: argparse.Namespace) -> int:
    from sciborg_graph._adopt.adopt import adopt_driver

    record = adopt_driver(options.driver, Path(options.folder), options.model, options.base_url)
    return print_record(record, options.out, as_json=options.json)


def _announce(options: argparse.Namespace, text: str, result: Json) -> None:
    from sciborg_graph._serving import is_loopback

    if not is_loopback(options.host):
        print("sciborg: This is plain HTTP. Put TLS or an SSH tunnel before it.", file=sys.stderr)
    record = Record(None, "done", text, result)
    print(json.dumps(record.to_json()) if options.json else text, file=options.out, flush=True)


def _run(server: Server) -> int:
    with suppress(KeyboardInterrupt):
        server.run()
    return 0
