"""Tells someone that a run is waiting or has failed."""

from __future__ import annotations

import os
import socket
import sys
from urllib.parse import urlsplit

from sciborg_graph._base.errors import InputError
from sciborg_graph._journal.record import Record

_SECONDS = 5.0
_TRIES = 3


def webhook_url(given: str | None) -> str | None:
    """Such a URL is often a secret, so it is never stored or shown."""
    url = given or os.environ.get("SCIBORG_WEBHOOK", "").strip()
    try:
        valid = urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname
    except ValueError:
        valid = False
    if url and not valid:
        raise InputError("The webhook (SCIBORG_WEBHOOK) must be an http:// or https:// URL.")
    return url or None


def notify(url: str, record: Record) -> None:
    if record.status not in ("waiting", "failed"):
        return
    import httpx
    import tenacity

    verb = "is waiting for a person" if record.status == "waiting" else "has failed"
    # Chat services read `text` as markup, so only our own words go there.
    text = f"The run {record.run_id} on {socket.gethostname()} {verb}."
    body = {"text": text, "run_id": record.run_id, "status": record.status}
    body["answer"] = record.answer[:2000]
    retrying = tenacity.Retrying(
        stop=tenacity.stop_after_attempt(_TRIES),
        retry=tenacity.retry_if_exception_type(httpx.HTTPError)
        | tenacity.retry_if_result(lambda response: response.is_server_error),
        retry_error_callback=lambda last: last.outcome and last.outcome.result(),
    )
    try:
        response = retrying(httpx.post, url, json=body, timeout=_SECONDS)
        if response.is_success:
            return
        problem = f"status {response.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        problem = type(error).__name__
    print(f"sciborg: The webhook did not take the notice ({problem}).", file=sys.stderr)
