import json
import os
import shutil
import threading
from contextlib import ExitStack, closing

import httpx
import pytest
from bench import REACTION, READY, microwave, sent, step
from loopback import serving
from terminal import wait_until

from sciborg_graph import Agent, Lab
from sciborg_graph._console.api import console_app
from sciborg_graph._console.console import Console
from sciborg_graph._serving import Server
from sciborg_graph.testing import ScriptedModel, ScriptedServer, call
from sciborg_instruments.detector import Detector
from sciborg_instruments.microwave import Microwave

TOKEN = "a-token-for-these-tests"
MARKUP = "<img src=x onerror=\"document.title='hacked'\">"


@pytest.fixture
def console():
    with ExitStack() as stack:

        def serve(model=None, speed=1e6):
            lab = Lab({"microwave": Microwave(speed=speed)})
            own = Console(lambda listener: Agent(lab, model, on_event=listener))
            stack.enter_context(closing(own))
            server = stack.enter_context(Server(console_app(own, TOKEN), on_exit=own.end))
            headers = {"Authorization": f"Bearer {TOKEN}"}
            return stack.enter_context(
                httpx.Client(base_url=server.url, headers=headers, trust_env=False)
            )

        yield serve


def until(client, run, status):
    wait_until(lambda: client.get(f"/api/runs/{run}").json()["status"] == status)
    return client.get(f"/api/runs/{run}").json()


def test_without_the_token_nothing_is_read_or_started(console, home):
    client = console()
    routes = client.get("/api/openapi.json").json()["paths"]
    assert len(routes) >= 10
    for route, methods in [*routes.items(), ("/api/openapi.json", ["get"])]:
        for method, token in ((m, t) for m in methods for t in ("", "Bearer wrong")):
            reply = client.request(
                method, route, json={"plan": READY}, headers={"Authorization": token}
            )
            assert reply.status_code == 401
    assert (sent(home), client.get("/api/runs").json()) == ([], {"runs": []})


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


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")) and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        yield browser.new_page()
        browser.close()


def test_in_a_browser(page, started, tmp_path, home):
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    quick = [
        *READY[:4],
        step("set_heating", duration=1, temperature=180, pressure=3),
        *REACTION[5:],
    ]
    slow = [step("set_heating", duration=120, temperature=50, pressure=1), step("heat_vial")]
    answer = f"The conversion is {{r7.conversion}}. {MARKUP.replace('document.title', 'title')}"
    script = [call("submit_plan", steps=quick), answer, call("submit_plan", steps=slow)]
    (tmp_path / "lab.toml").write_text('[instruments.microwave]\nuse = "microwave"\nspeed = 60')
    errors = []
    page.on("pageerror", errors.append)

    def ask_and_approve(request):
        page.get_by_label("Request").fill(request)
        page.get_by_role("button", name="Run", exact=True).click()
        expect(page.locator(".question")).to_contain_text("cannot be undone")
        page.get_by_role("button", name="Approve").click()

    def lit(state):
        return expect(page.locator(f'[data-state="{state}"]')).to_have_attribute(
            "data-active", "true"
        )

    with ScriptedServer(script) as model:
        options = ["--lab", tmp_path / "lab.toml", "--port", 0, "--base-url", model.url]
        _, found = started("serve", *options)
        page.goto(found["url"])
        expect(page.get_by_label("Token")).to_be_visible()
        page.goto(f"{found['url']}/#token={found['token']}")
        lit("empty")
        ask_and_approve(f"React vial 3 {MARKUP}")
        lit("loaded")
        page.locator("#answer .claim").click()
        expect(page.get_by_role("dialog")).to_contain_text("Receipt r7: microwave.get_conversion")
        expect(page.locator("#answer")).to_contain_text("<img src=x")
        assert page.locator("main img").count() == 0
        page.keyboard.press("Escape")
        ask_and_approve("Heat it for longer")
        lit("heating")
        page.set_viewport_size({"width": 390, "height": 700})
        page.mouse.wheel(0, 5000)
        expect(page.get_by_role("button", name="Stop all")).to_be_in_viewport()
        page.get_by_role("button", name="Stop all").click()
        lit("idle")
        expect(page.locator("#run .status").first).to_have_text("stopped")
    assert (microwave(home).state()["heater"], errors) == ("idle", [])
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
