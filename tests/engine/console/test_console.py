import base64
import io
import json
import threading
import zipfile

import pytest
from bench import REACTION, READY, sent, step
from loopback import serving
from moody import Doser
from terminal import wait_until

from sciborg_graph import Lab
from sciborg_graph.testing import ScriptedModel, ScriptedServer
from sciborg_instruments.detector import Detector
from sciborg_instruments.microwave import Microwave

MARKUP = "<img src=x onerror=\"document.title='hacked'\">"


def until(client, run, status):
    wait_until(lambda: client.get(f"/api/runs/{run}").json()["status"] == status)
    return client.get(f"/api/runs/{run}").json()


def test_without_the_token_nothing_is_read_or_started(console, home):
    client = console()
    routes = client.get("/api/openapi.json").json()["paths"]
    unlisted = {"/api/openapi.json": ["get"], "/api/page/feed": ["get"], "/api/page/stop": ["post"]}
    assert len(routes) >= 10
    for route, methods in [*routes.items(), *unlisted.items()]:
        for method, token in ((m, t) for m in methods for t in ("", "Bearer wrong")):
            reply = client.request(
                method, route, json={"plan": READY}, headers={"Authorization": token}
            )
            assert reply.status_code == 401
    assert (sent(home), client.get("/api/runs").json()) == ([], {"runs": [], "count": 0})


@pytest.mark.parametrize("header", [{"Origin": "http://example.org"}, {"Host": "example.org"}])
def test_foreign_origins_and_hosts_are_refused(console, header):
    assert console().post("/api/runs", json={"plan": READY}, headers=header).status_code == 403


@pytest.mark.parametrize(
    "body",
    [b"{", b"{}", b'{"request": ""}', b'{"plan": [1]}', b'{"plan": [], "sudo": 1}', b"[" * 9999],
)
def test_bad_input_gets_a_reason(console, body):
    reply = console().post("/api/runs", content=body, headers={"Content-Type": "application/json"})
    assert (reply.status_code, isinstance(reply.json()["detail"], str)) == (400, True)


def test_a_reply_covers_only_the_question_that_was_shown(console, make_agent, home):
    client = console()
    make_agent().run(plan=[*REACTION, step("heat_vial")], run_id="begun-elsewhere")
    first = until(client, "begun-elsewhere", "waiting")
    assert first["to_come"][1]["call_text"] == "microwave.get_conversion()"
    reply = {"question": first["waiting"]["key"], "approve": True}
    assert client.post("/api/runs/begun-elsewhere/reply", json=reply).status_code == 202
    wait_until(lambda: "get_conversion" in sent(home))
    until(client, "begun-elsewhere", "waiting")
    wait_until(
        lambda: client.post("/api/runs/begun-elsewhere/reply", json=reply).status_code == 400
    )
    assert sent(home).count("heat_vial") == 1


def test_stop_works_while_the_model_is_stuck(console):
    asked, freed = threading.Event(), threading.Event()
    client = console(ScriptedModel(lambda _: asked.set() or (freed.wait(60) and "Done.")))
    run = client.post("/api/runs", json={"request": "Think"}).json()["run_id"]
    asked.wait(60)
    assert client.post("/api/stop").json()["status"] == "done"
    until(client, run, "stopped")
    freed.set()


def test_only_recorded_artifacts_are_served_and_only_as_recorded(console, make_agent, tmp_path):
    agent = make_agent(Lab({"detector": Detector(folder=tmp_path, size=360)}))
    (file,) = (
        agent.run(plan=[step("take_dark", "detector", exposure=1)], run_id="r").steps[0].artifacts
    )
    client, base = console(), "/api/runs/r/receipts/r1/artifacts"
    assert client.get(f"{base}/0").content == (tmp_path / file).read_bytes()
    assert {client.get(f"{base}/{n}").status_code for n in ("1", "-1", "..%2f0")} <= {400, 404}
    (tmp_path / file).write_text("something else")
    assert "has changed" in client.get(f"{base}/0").json()["detail"]


def test_a_webhook_hears_of_waiting_and_failing_and_of_nothing_else(make_agent):
    heard = []
    with serving(lambda _, body: heard.append(json.loads(body)) or (200, {})) as url:
        agent = make_agent(
            Lab({"microwave": Microwave(speed=1e6, faults=["overheats"])}), webhook=url
        )
        agent.run(plan=READY)
        agent.run(plan=[step("heat_vial")], run_id="r")
        agent.resume("r", yes=True)
    assert [(each["run_id"], each["status"]) for each in heard] == [
        ("r", "waiting"),
        ("r", "failed"),
    ]
    assert agent.run(plan=[step("stop")]).status == "done"


def test_a_notebook_shows_charts_and_tables_with_text_as_text(make_agent):
    agent = make_agent()
    record = agent.run(plan=[step(MARKUP)])
    assert ("<table>" in record._repr_html_(), "<img" in record._repr_html_()) == (True, False)
    assert agent.lab._repr_html_().count("<svg") == 4


def test_a_protocol_comes_with_its_sheets_and_leaves_as_files(console, home):
    client = console()
    sheets = {"s.csv": base64.b64encode("vial;T (°C)\n2;90,5\n".encode("cp1252")).decode()}
    text = 'for row in rows("s.csv"):\n    microwave.set_heating(duration=1, temperature=row.t, pressure=1)\n    report(t=microwave.temperature)'  # noqa: E501
    given = {"protocol": text, "complete": True}
    assert client.post("/api/proofs", json=given | {"sheets": sheets}).json()["proof"]["steps"] == 2
    assert (sent(home), client.get("/api/runs").json()["count"]) == ([], 0)
    for bad in ({"../s.csv": ""}, {"s.csv": "?"}, {"other.csv": ""}):
        assert client.post("/api/runs", json=given | {"sheets": bad}).status_code == 400
    run = client.post("/api/runs", json=given | {"sheets": sheets}).json()["run_id"]
    until(client, run, "done")
    assert client.get(f"/api/runs/{run}/table.csv").text == "t (°C),receipts\n90.5,\n"
    wait_until(lambda: client.get(f"/api/runs/{run}/archive.zip").is_success)
    archive = zipfile.ZipFile(io.BytesIO(client.get(f"/api/runs/{run}/archive.zip").content))
    assert json.loads(archive.read("record.json"))["run_id"] == run
    assert client.post("/api/proofs", json=given | {"sheets_of": run}).json()["problem"] is None


def test_runs_are_searched_and_filtered(either_store, console, make_agent):
    agent, client = make_agent(), console()
    agent.run(protocol="# 100% of Émile_s\nmicrowave.allocate_session()", run_id="a")
    agent.run(plan=[step("heat_vial")], run_id="b")
    agent.run(plan=[*READY[1:], step("heat_vial")], run_id="c")

    def found(**query):
        return [run["run_id"] for run in client.get("/api/runs", params=query).json()["runs"]]

    assert found(search="100% OF") == found(search="e_s Émile") == found(search="%") == ["a"]
    assert (found(search="heat_vial"), found(search="' OR 1=1 --")) == (["c", "b"], [])
    assert found(status=["waiting", "done"]) == ["c", "a"]
    assert (found(status="crashed"), found(offset=1, limit=1)) == ([], ["b"])
    assert client.get("/api/runs?status=fine").status_code == 400


def test_a_search_ignores_the_case_of_any_letter(console, make_agent):
    make_agent().run(protocol="# Émulsion\nmicrowave.allocate_session()  # Ölbad, ПРОБА")
    client = console()
    words = ["émulsion", "ÉMULSION", "e\u0301mulsion", "ölbad", "проба", "ülbad"]
    counts = [client.get("/api/runs", params={"search": word}).json()["count"] for word in words]
    assert counts == [1, 1, 1, 1, 1, 0]


def test_the_editor_cannot_run_steps_that_its_proof_did_not_show(console, make_agent, home):
    client, given = console(), {"protocol": "microwave.open_lid()", "complete": True}
    keys = client.post("/api/page/editor/proof", json=given).json()["keys"]
    make_agent().run(plan=READY[:1])
    refusal = client.post("/api/page/editor/run", json=given | keys)
    assert (refusal.status_code, "open_lid" in sent(home)) == (409, False)


def test_the_event_stream_tells_of_the_lab_and_its_runs(console, make_agent):
    make_agent().run(plan=READY, run_id="r")
    events = {}
    with console().stream("GET", "/api/events") as stream:
        for line in (lines := stream.iter_lines()):
            if line.startswith("event: "):
                events[line[7:]] = json.loads(next(lines)[6:])
            if len(events) == 4 and events["state"]:
                break
    assert events["state"]["microwave"]["state"]["data"]["vial"] == 3
    assert (events["runs"][0]["run_id"], events["activity"], events["problem"]) == ("r", {}, None)


def test_a_stop_is_announced_until_a_run_is_resumed(console):
    client = console()

    def announced():
        return client.get("/api/page/feed").json()["parts"]["stop"]

    run = client.post("/api/runs", json={"protocol": "wait('1 h')"}).json()["run_id"]
    client.post("/api/stop")
    until(client, run, "stopped")
    wait_until(lambda: announced() and run in client.console._last_stop._at_rest)
    assert client.post(f"/api/runs/{run}/resume").status_code == 202
    wait_until(lambda: announced() is None)


def test_an_instrument_is_stopped_by_hand_while_a_run_holds_it(console, home):
    client = console(lab={"microwave": Microwave(speed=1)})
    client.post("/api/runs", json={"plan": REACTION, "yes": True})
    wait_until(lambda: "heat_vial" in sent(home))
    until(client, client.post("/api/runs", json={"plan": [step("stop")]}).json()["run_id"], "done")
    assert "stop" in sent(home)


def test_a_new_conversation_is_told_nothing_of_the_last_and_outlives_the_server(console):
    with ScriptedServer(["Hello.", "Hello."]) as model:
        client = console(base_url=model.url)
        for count, request in enumerate(["Greet the ferret", "Greet me"], 1):
            client.post("/api/runs", json={"request": request})
            wait_until(lambda n=count: client.get("/api/runs?status=done").json()["count"] == n)
            client.post("/api/page/conversation")
        assert ("ferret" in str(model.requests[0]), "ferret" in str(model.requests[-1])) == (
            True,
            False,
        )
    assert console().console.conversation == client.console.conversation


def test_stop_all_holds_a_queue_that_has_never_had_a_job(console):
    client = console()
    client.post("/api/stop")
    assert client.get("/api/queue").json()["hold"] == "The lab was stopped."


def test_short_protocols_are_told_apart_by_their_values(console):
    job = {"protocol": "for i in range(2):\n    doser.add(volume=i + 1)"}
    added = console(lab={"doser": Doser()}).post("/api/queue/jobs", json=job).json()
    assert added["title"] == "for i in range(2): doser.add(volume=i + 1)"
