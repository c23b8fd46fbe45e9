"""In a browser: what the page says of a stop, a device or a run is true."""

import threading

import pytest
from bench import REACTION, READY, microwave, sent, step
from moody import Doser, DoserDevice
from terminal import wait_until

from sciborg_graph import Lab, Place
from sciborg_instruments.microwave import Microwave

expect = pytest.importorskip("playwright.sync_api").expect
HEAT = {"plan": [*READY, step("heat_vial")], "yes": True}
PHONE = {"width": 390, "height": 700}


def heater(home, state):
    wait_until(lambda: microwave(home).state()["heater"] == state)


def card(page, name):
    return page.get_by_role("article", name=name, exact=True)


def test_stop_goes_through_with_many_tabs_open_and_every_connection_taken(console, page, home):
    client = console(lab={"microwave": Microwave(speed=1)})
    for tab in [page, *(page.context.new_page() for _ in range(6))]:
        tab.goto(client.page)
        expect(card(tab, "microwave")).to_be_visible()
    client.post("/api/runs", json=HEAT)
    heater(home, "heating")
    freed, taken = threading.Event(), []
    client.console.instruments.read_afresh = lambda: taken.append(1) or (freed.wait(120) and {})
    page.evaluate("""() => { for (let n = 0; n < 8; n++) fetch(`/api/state?${n}`,
        {headers: {Authorization: `Bearer ${sessionStorage.token}`}}).catch(() => {}) }""")
    try:
        wait_until(lambda: len(taken) == 6)
        page.get_by_role("button", name="Stop all").click()
        wait_until(lambda: microwave(home).state()["heater"] == "idle", 30)
    finally:
        freed.set()
    expect(tab.locator("#stopped")).to_contain_text("Stopped microwave")


def test_the_warning_stays_when_the_server_is_gone(page, started, tmp_path):
    (tmp_path / "lab.toml").write_text('[instruments.microwave]\nuse = "microwave"')
    process, found = started("serve", "--lab", tmp_path / "lab.toml", "--port", 0)
    page.goto(found["url"])
    page.get_by_label("Token").fill(found["token"])
    page.keyboard.press("Enter")
    expect(card(page, "microwave")).to_be_visible()
    process.kill()
    process.wait()
    page.get_by_role("button", name="Stop all").click()
    expect(page.locator("#lost")).to_contain_text("out of date")
    for _ in range(3):
        page.wait_for_event("requestfailed")
    expect(page.locator("#not-stopped")).to_contain_text("NOT STOPPED")


def test_on_a_phone_a_stop_that_failed_says_so_first(console, page):
    lab = {f"a_long_named_doser_{n}": Doser() for n in range(8)}
    page.set_viewport_size(PHONE)
    page.goto(console(lab=lab | {"microwave": Microwave(faults=["offline"])}).page)
    offline = card(page, "microwave")
    expect(offline).to_contain_text("It has never answered")
    assert offline.locator('[data-active="true"], .readings, button').count() == 0
    page.mouse.wheel(0, 5000)
    page.get_by_role("button", name="Stop all").click()
    banner = page.locator("#stopped.bad", has_text="DID NOT STOP")
    expect(banner).to_be_in_viewport(ratio=1)
    assert banner.inner_text().splitlines()[1].startswith("microwave DID NOT STOP")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_the_banner_clears_when_the_lab_is_started_elsewhere(console, page, make_agent, home):
    lab = {"microwave": Microwave(speed=1)}
    page.goto(console(lab=lab).page)
    page.get_by_role("button", name="Stop all").click()
    expect(page.locator("#stopped")).to_contain_text("Stopped microwave")
    agent = make_agent(Lab(lab))
    (elsewhere := threading.Thread(target=agent.run, kwargs=HEAT)).start()
    try:
        expect(card(page, "microwave").locator(".badge")).to_have_text("active")
        expect(page.locator("#stopped")).to_have_count(0)
    finally:
        agent.stop()
        elsewhere.join()


def test_a_device_that_hangs_is_stale_and_holds_up_no_other(console, page, home):
    client = console(lab={"doser": Doser(), "microwave": Microwave(speed=1)})
    page.goto(client.page)
    expect(card(page, "doser").get_by_role("button", name="add")).to_be_visible()
    (hangs := DoserDevice(Place("doser", home)).mood("hangs")).touch()
    try:
        expect(card(page, "doser").locator(".badge")).to_have_text("stale")
        expect(card(page, "doser").get_by_role("button")).to_have_text(["stop"])
        microwave(home).allocate_session()
        expect(page.locator('[data-state="allocated"]')).to_have_attribute("data-active", "true")
        page.get_by_role("button", name="Stop all").click()
        expect(page.locator("#stopped")).to_contain_text("NOT CONFIRMED")
        assert sent(home)[-1] == "stop"
    finally:
        hangs.unlink()
    expect(page.locator("#stopped")).to_contain_text("Stopped doser, microwave")
    expect(card(page, "doser").locator(".badge")).to_have_count(0)


def test_declining_what_was_approved_elsewhere_says_that_it_ran(console, page, make_agent):
    client, agent = console(), make_agent()
    agent.run(plan=REACTION, run_id="r")
    page.goto(client.page)
    expect(page.get_by_role("button", name="Decline")).to_be_enabled()
    page.route("**/page/**", lambda route: route.abort())  # so the page does not learn of it
    agent.resume("r", yes=True)
    page.get_by_role("button", name="Decline").click()
    expect(page.locator("#error")).to_contain_text("It has already run.")


def test_a_dry_run_and_a_fault_look_like_what_they_are(console, page, make_agent, home):
    lab = {"doser": Doser(), "microwave": Microwave(speed=1e6, faults=["overheats"])}
    agent = make_agent(Lab(lab))
    agent.run(plan=READY, dry_run=True, run_id="dry")
    agent.run(**HEAT)
    page.goto(console(lab=lab).page)
    expect(page.locator("#attention")).to_have_text("Fault microwave")
    expect(page.locator(".instrument h2")).to_have_text(["microwave", "doser"])
    lit = '[data-state="{}"][data-active="true"] rect'.format
    fills = {page.locator(lit(state)).get_attribute("fill") for state in ("overheated", "ready")}
    assert len(fills) == 2
    page.get_by_role("button", name="Clear the fault").click()
    expect(page.locator("#attention")).to_have_count(0)
    assert sent(home)[-1] == "reset"
    page.get_by_role("link", name="Runs").click()
    expect(page.locator("#runs .badge")).to_have_text(["done", "failed", "dry run"])


def test_clicks_and_scrolling_work_while_a_fast_run_goes_on(console, page):
    client = console(lab={"doser": Doser()})
    text = "for n in range(5000):\n    doser.note(n)\n    wait('20 ms')"
    run = client.post("/api/runs", json={"protocol": text}).json()["run_id"]
    page.goto(client.page)
    page.locator(f'.run a[href$="{run}"]').click()
    steps = page.get_by_role("region", name="The steps")
    page.get_by_label("Search the steps").press_sequentially("note", delay=100)
    expect(steps.get_by_role("button", name="r1", exact=True)).to_be_attached()
    expect(steps.locator("li").nth(99)).to_be_attached()  # the table above has stopped growing
    steps.hover()
    page.mouse.wheel(0, 60)
    wait_until(lambda: steps.evaluate("box => box.scrollTop") == 60)
    for number in range(6, 16):
        steps.evaluate("box => box.scrollIntoView({block: 'center'})")  # a plot may appear above
        box = steps.get_by_role("button", name=f"r{number}", exact=True).bounding_box()
        page.mouse.click(box["x"] + 4, box["y"] + 6, delay=120)
        expect(page.get_by_role("dialog")).to_contain_text(f"Receipt r{number}: doser.note")
    assert steps.evaluate("box => box.scrollTop") == 60
    assert page.get_by_label("Search the steps").input_value() == "note"
    expect(page.locator("#run .badge").first).to_have_text("running")
