"""Many tabs open on one console: Chromium's if it is installed, or else clients that ask as they do."""

from __future__ import annotations

import importlib.util
import shutil
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import httpx

_ONLY_LOOPBACK = ["--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1", "--no-proxy-server"]
_SECONDS_BETWEEN_POLLS = 0.4


@dataclass(frozen=True)
class Tabs:
    kind: str
    press_stop: Callable[[int], object]


def _client_for(server: dict[str, str]) -> httpx.Client:
    headers = {"Authorization": f"Bearer {server['token']}"}
    return httpx.Client(
        base_url=f"{server['url']}/api", headers=headers, trust_env=False, timeout=60
    )


def open_tabs(server: dict[str, str], count: int) -> AbstractContextManager[Tabs]:
    chromium = shutil.which("chromium")
    if chromium and importlib.util.find_spec("playwright"):
        return _in_a_browser(server, count, chromium)
    return _imitated(server, count)


@contextmanager
def _in_a_browser(server: dict[str, str], count: int, chromium: str) -> Iterator[Tabs]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_ONLY_LOOPBACK)
        window = browser.new_context()
        pages = [window.new_page() for _ in range(count)]
        for page in pages:
            page.goto(f"{server['url']}/#token={server['token']}")
            page.get_by_role("article", name="microwave").wait_for()
        box = pages[0].locator("#stop").bounding_box()
        x, y = (box["x"] + 10, box["y"] + 10) if box else (0, 0)
        yield Tabs("Chromium tabs", lambda number: pages[number].mouse.click(x, y))
        browser.close()


@contextmanager
def _imitated(server: dict[str, str], count: int) -> Iterator[Tabs]:
    closed = threading.Event()

    def poll() -> None:
        mark = ""
        while not closed.wait(_SECONDS_BETWEEN_POLLS):
            mark = client.get("/page/feed", params={"since": mark}).json()["mark"]

    with _client_for(server) as client, ThreadPoolExecutor(2 * count) as pool:
        for _ in range(count):
            pool.submit(poll)
        try:
            kind = "imitated tabs (for real ones, install Chromium and playwright)"
            yield Tabs(kind, lambda _: pool.submit(client.post, "/page/stop"))
        finally:
            closed.set()
