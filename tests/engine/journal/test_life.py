import re
import select
import socket
import sqlite3
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from bench import OFF, ON, dose

from sciborg_graph import InputError, Step
from sciborg_graph._journal import postgres as database
from sciborg_graph._journal.entries import Intent, Resumed
from sciborg_graph._journal.life import RunChart
from sciborg_graph._journal.store import open_store


def test_the_ledger_takes_only_what_the_runs_chart_allows(make_agent, hardware):
    agent = make_agent(hardware.lab)
    agent.run(plan=[dose(1)], run_id="r")
    intent = Intent(
        key="k", attempt=0, instrument="a", command="b", args={}, before={}, expected={}
    )
    with open_store() as store:
        with pytest.raises(InputError, match="is waiting, and takes no new intent"):
            store.ledger.append("r", "k:0", intent)
        agent.resume("r", no=True)
        with pytest.raises(InputError, match="has ended"):
            store.ledger.append("r", None, Resumed())
        assert store.ledger.life("r").status == store.ledger.run("r").status == "refused"


def test_the_manual_draws_the_chart_as_it_is_declared():
    page = (Path(__file__).parents[3] / "docs" / "architecture.md").read_text()
    assert (
        re.search(r"```mermaid\n(.*?)\n```", page, re.S)[1] == format(RunChart, "mermaid").rstrip()
    )


def test_damaged_checkpoints_are_made_afresh(make_agent, hardware, home):
    with make_agent(hardware.lab) as agent:
        agent.run(plan=[dose(1)], run_id="r")
    (home / "checkpoints.sqlite").write_bytes(b"damaged " * 600)
    assert make_agent(hardware.lab).resume("r", yes=True).status == "done"


def test_a_format_1_ledger_numbers_its_conversations_on(
    either_store, request, make_agent, hardware, home
):
    with make_agent(hardware.lab) as agent:
        agent.run(plan=[ON, OFF], conversation="c")
    if either_store == "postgres":
        server = request.getfixturevalue("postgres_server")
        server.execute("DROP TABLE sciborg.conversations; UPDATE sciborg.format SET version = 1")
    else:
        with sqlite3.connect(home / "ledger.sqlite") as ledger:
            ledger.executescript("DROP TABLE conversations; PRAGMA user_version=1")
    assert make_agent(hardware.lab).run(plan=[ON], conversation="c").steps[0].receipt == "r3"


def test_a_frozen_database_is_given_up_on_and_nothing_is_lost(
    postgres, make_agent, hardware, monkeypatch
):
    monkeypatch.setattr(database, "REPLY_SECONDS", 2)
    monkeypatch.setattr(database, "RECONNECT_SECONDS", 1)
    url, frozen, kept = urlsplit(postgres.url), threading.Event(), []
    relay = socket.create_server(("127.0.0.1", 0))

    def pass_on(near):
        with socket.create_connection((url.hostname, url.port)) as far:
            while not frozen.is_set():
                for side in select.select([near, far], [], [], 0.02)[0]:
                    if not frozen.is_set():
                        (far if side is near else near).sendall(side.recv(65536))

    def serve():
        while not frozen.is_set():
            kept.append(relay.accept()[0])
            threading.Thread(target=pass_on, args=(kept[-1],), daemon=True).start()

    def freeze(event):
        if event["event"] == "step" and event["command"] == "dose":
            frozen.set()

    threading.Thread(target=serve, daemon=True).start()
    through = (
        postgres.url.replace(f":{url.port}", f":{relay.getsockname()[1]}") + "?connect_timeout=2"
    )
    with make_agent(hardware.lab, database=through, on_event=freeze) as agent:
        record = agent.run(plan=[ON, dose(1), Step("pump", "drain")], yes=True, run_id="r")
    assert (record.status, record.resumable, hardware.now()["on"]) == ("failed", True, False)
    agent = make_agent(hardware.lab)
    assert agent.resume("r").waiting["reasons"] == [
        "heater is not as the run left it: it is cold, not hot"
    ]
    assert (agent.resume("r", yes=True).status, hardware.sent()) == (
        "done",
        ["switch_on", "dose 1", "drain"],
    )
