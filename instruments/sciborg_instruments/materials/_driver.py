"""Hands the materials' commands to their code, with the database's address for those that need it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sciborg_graph import Job, Place
from sciborg_instruments.xrd._driver import ReductionDriver

_ONLINE = "search_cod", "fetch_cod"


class MaterialsDriver(ReductionDriver):
    package = "sciborg_instruments.materials"
    modules = dict.fromkeys(("list_phases", "describe", "fetch_cif", "list_rings"), "_describing")
    modules |= dict.fromkeys(_ONLINE, "_cod") | {"plan_scan": "_planning"}

    def __init__(self, place: Place, settings: Any) -> None:
        super().__init__(place, settings)
        self._url = settings.url.rstrip("/")

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> Any:
        address = {"url": self._url} if command in _ONLINE else {}
        return super().perform(command, {**args, **address}, job)
