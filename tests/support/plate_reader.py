"""Someone else's MCP server, which knows nothing of charts. It logs its calls to a file."""

import os
import sys
from pathlib import Path
from typing import Literal

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.types import ResourceLink
from pydantic import BaseModel

server = MCPServer("plate reader")


class Well(BaseModel):
    row: str
    column: int


def log(text):
    with Path(sys.argv[1]).open("a") as file:
        file.write(f"{text}\n")


@server.tool(name="open-drawer")
def open_drawer() -> str:
    """Open the drawer."""
    log("open")
    return "open"


@server.tool()
def close() -> str:
    """Close the drawer."""
    log("close")
    return "closed"


@server.tool()
def read(
    wavelength: float, mode: Literal["top", "bottom"] = "top", well: Well | None = None
) -> dict[str, float]:
    """Read the absorbance."""
    log(f"read {wavelength:g} {mode}")
    return {"absorbance": wavelength / 1000}


@server.tool()
def bleach(dies: bool = False) -> str:
    """Bleach the plate."""
    log("bleach")
    if dies:
        os._exit(1)
    return "bleached"


@server.resource("plate://table", mime_type="text/csv")
def table() -> str:
    return "A1,0.5"


@server.tool()
async def photograph(context: Context):
    """Take a picture."""
    await context.report_progress(1, 4, "focusing")
    link = ResourceLink(type="resource_link", name="table", uri="plate://table")
    return [Image(data=b"pixels", format="png"), link]


@server.tool()
def abort() -> str:
    log("abort")
    return "aborted"


server.run()
