"""The routes of `sciborg host`."""

from __future__ import annotations

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from starlette.types import ASGIApp

from sciborg_graph._base.json import Json
from sciborg_graph._protocol.step import Step
from sciborg_graph._remote.host import FORMAT, Host, Order, Unknown
from sciborg_graph._remote.leases import LeaseLost, RunStopped
from sciborg_graph._serving import Guard, at_once, new_app

Short = Annotated[str, Field(min_length=1, max_length=500)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class LeaseRequest(_Body):
    holder: Short


class Leased(_Body):
    lease: Short


class StopRequest(BaseModel):
    lease: str | None = None


class CommandRequest(Leased):
    key: Annotated[str, Field(min_length=1, max_length=2000)]
    command: Short
    args: dict[str, Any] = {}
    approved_by: Short | None = None
    attempt: Annotated[int, Field(ge=0)] = 0
    only_if_known: bool = False


def host_app(host: Host, token: str, hosts: Collection[str] = ()) -> ASGIApp:
    app = new_app("sciborg host", "/openapi.json", {Unknown: 404, LeaseLost: 410, RunStopped: 423})

    @app.get("/instruments")
    def instruments() -> Json:
        """The instruments' names."""
        return {"format": FORMAT, "instruments": list(host.lab.instruments)}

    @app.get("/instruments/{name}")
    def describe(name: str) -> Json:
        """Its chart, its commands' schemas and units, and its settings."""
        return host.describe(name)

    @app.get("/instruments/{name}/state")
    def state(name: str) -> Json:
        """A fresh reading, and the commands that it allows."""
        return host.state(name)

    @app.post("/instruments/{name}/lease")
    def take_lease(name: str, body: LeaseRequest) -> Json:
        """Take the lease. It lasts `seconds` from each use, and its expiry stops the device."""
        lease = host.leases.take(host.known(name), body.holder)
        return {"lease": lease, "seconds": host.leases.seconds}

    @app.post("/instruments/{name}/renew")
    async def renew_lease(name: str, body: Leased) -> Json:
        host.leases.renew(host.known(name), body.lease)
        return {}

    @app.post("/instruments/{name}/release")
    def release_lease(name: str, body: Leased) -> Json:
        host.leases.release(host.known(name), body.lease)
        return {}

    @app.post("/instruments/{name}/commands")
    def command(name: str, body: CommandRequest) -> Json:
        """Run a command once. While `outcome` is "running", send the same request again."""
        terms = body.model_dump(exclude={"command", "args"})
        return host.carry_out(Order(step=Step(name, body.command, body.args), **terms))

    @app.post("/instruments/{name}/stop")
    async def stop(name: str, body: StopRequest | None = None) -> Json:
        """Stop the device. It needs no lease, and without one it ends the run that has it too."""
        return (await at_once(lambda: host.stop(name, body.lease if body else None))).to_json()

    @app.post("/instruments/{name}/reset")
    def reset(name: str, body: Leased) -> Json:
        """Clear a fault."""
        return host.reset(name, body.lease).to_json()

    return Guard(app, token, hosts=hosts)
