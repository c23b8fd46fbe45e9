import os
import shutil
from contextlib import ExitStack, closing

import httpx
import pytest

from sciborg_graph import Agent, Lab
from sciborg_graph._console.api import console_app
from sciborg_graph._console.console import Console
from sciborg_graph._serving import Server
from sciborg_instruments.microwave import Microwave

TOKEN = "a-token-for-these-tests"


@pytest.fixture
def console():
    """Serves a console in this process, and gives a client of it."""
    with ExitStack() as stack:

        def serve(model=None, lab=None, **options):
            lab = Lab(lab or {"microwave": Microwave(speed=1e6)})
            own = stack.enter_context(closing(Console(Agent(lab, model, **options))))
            server = stack.enter_context(Server(console_app(own, TOKEN), on_exit=own.end))
            own.work_through_the_queue()
            headers = {"Authorization": f"Bearer {TOKEN}"}
            client = httpx.Client(base_url=server.url, headers=headers, trust_env=False, timeout=60)
            client.page, client.console = f"{server.url}/#token={TOKEN}", own
            return stack.enter_context(client)

        yield serve


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")) and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        quiet = ["--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        yield browser
        browser.close()


@pytest.fixture
def page(browser, console):
    """It is closed before its console, and must have thrown no error."""
    window, errors = browser.new_context(), []
    window.set_default_timeout(45_000)
    window.on("weberror", lambda thrown: errors.append(thrown.error.stack))
    yield window.new_page()
    window.close()
    assert errors == []
