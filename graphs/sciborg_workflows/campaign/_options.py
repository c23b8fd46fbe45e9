"""What a campaign is asked to do. It is stored with the run, so that resuming needs none of it."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Positive = Annotated[float, Field(gt=0)]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, protected_namespaces=())

    format: Literal[1, 2] = 2
    job: Literal["draft", "validate", "evaluate", "search", "run", "reproduce", "implement"]
    task: Path
    out: Path
    sandbox: bool = True
    has_model: bool = False
    proposer: Literal["tuner", "model", "command"] = "tuner"
    cycles: Annotated[int, Field(ge=1, le=100_000)] = 20
    workers: Annotated[int, Field(ge=1, le=256)] = 2
    attempts: Annotated[int, Field(ge=1, le=100)] = 3
    max_seconds: Positive | None = None
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    guidance: Annotated[str, Field(max_length=4000)] = ""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    ablations: Annotated[int, Field(ge=0, le=26)] = 8
    checkpoints: bool = False
    cutoff: Annotated[float, Field(ge=0)] = 20
    agent_scores: Annotated[int, Field(ge=0, le=1000)] = 10
    earlier: Path | None = None
    bibliography: Path | None = None
    model_name: str = ""
    agent_name: str = ""
    program: str = ""
    timeout: Positive | None = None
    seeds: Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], Field(max_length=100)] = []
    final: bool = False
    brief: Annotated[str, Field(max_length=50_000)] = ""
    publish_to: Path | None = None
