"""The editor's routes. They take a protocol only as its proof showed it, sheets included."""

from __future__ import annotations

from fastapi import APIRouter

from sciborg_graph._base.errors import Refused
from sciborg_graph._base.json import Json, digest
from sciborg_graph._console.console import Console
from sciborg_graph._console.decisions import proof_view
from sciborg_graph._console.protocols import GivenProtocol, read_given
from sciborg_graph._loop.titles import protocol_title
from sciborg_graph._protocol.proof.findings import Proof
from sciborg_graph._protocol.reading.reader import Protocol

_NOTHING_DONE = "Nothing was sent or queued. Read the new proof, then press again."


class Shown(GivenProtocol):
    """`protocol_key` and `steps_key` came with the proof that is on the page."""

    protocol_key: str
    steps_key: str | None = None
    title: str | None = None


def editor_routes(console: Console) -> APIRouter:
    router = APIRouter(prefix="/editor")

    def as_shown(shown: Shown) -> Protocol:
        protocol = read_given(shown, console.model, console.queue)
        if digest(protocol.to_json()) != shown.protocol_key:
            raise Refused(f"The protocol or a sheet has changed since its proof. {_NOTHING_DONE}")
        return protocol

    @router.post("/proof")
    def prove(given: GivenProtocol) -> Json:
        protocol = read_given(given, console.model, console.queue)
        found = console.prove(protocol)
        keys = {"protocol_key": digest(protocol.to_json()), "steps_key": _steps_key(found.proof)}
        proof = found.proof and proof_view(found.proof)
        return {"proof": proof, "problem": found.problem, "line": found.line, "keys": keys}

    @router.post("/run")
    def run(shown: Shown) -> Json:
        protocol = as_shown(shown)
        if _steps_key(console.prove(protocol).proof) != shown.steps_key:
            raise Refused(f"The lab has changed since the proof. {_NOTHING_DONE}")
        return {"run_id": console.start_protocol(protocol, yes=False, dry_run=False)}

    @router.post("/job")
    def add(shown: Shown) -> Json:
        protocol = as_shown(shown)
        title = shown.title or protocol_title(protocol.text, console.model.lab.instruments)
        return {"job": console.queue.add(protocol, title, None, yes=False).id}

    return router


def _steps_key(proof: Proof | None) -> str | None:
    """Without values, since one that follows a noisy reading is never the same twice."""
    if proof is None:
        return None
    return digest(
        [[each.instrument, each.command, each.times] for each in proof.envelope.allowances]
    )
