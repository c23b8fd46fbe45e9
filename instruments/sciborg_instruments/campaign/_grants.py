"""What a user lets into the sandbox: toolchains, folders, variables and a GPU."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from sciborg_graph import InputError

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pkg", "src")
_GPU_DEVICES = ("nvidia*", "dri", "kfd", "dxg")
_GPU_FOLDERS = ("/sys", "/opt/rocm", "/opt/cuda", "/etc/OpenCL", "/etc/vulkan")
_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "LD_LIBRARY_PATH")
_NOT_FOUND = re.compile(
    r"No such file or directory: '([^'\n]+)'|([\w.+-]+): (?:command )?not found"
)


class Grants(BaseModel):
    """`variables` are names. Their values are read when a process starts, and never stored."""

    tools: list[Path] = []
    folders: list[Path] = []
    variables: list[str] = []
    gpu: bool = False

    def shown(self) -> Iterator[Path]:
        yield from self.folders
        for tool in [*self.tools, *map(Path.resolve, self.tools)]:
            # A tool that lies loose in a home folder must not bring that folder with it.
            yield tool.parent if tool.parent.name == "bin" else tool
            if tool.parent.name == "bin" and tool.parents[1] != Path.home():
                yield from (tool.parents[1] / name for name in _BESIDE_BIN)
        yield from map(Path, self._rustup().values())
        yield from map(Path, _GPU_FOLDERS * self.gpu)

    def devices(self) -> list[Path]:
        return [path for name in _GPU_DEVICES * self.gpu for path in Path("/dev").glob(name)]

    def environment(self, python: Path) -> dict[str, str]:
        names = [*self.variables, *_GPU_VARIABLES * self.gpu]
        path = [str(python.parent), *(str(tool.parent) for tool in self.tools), _SYSTEM_PATH]
        passed = {name: os.environ[name] for name in names if name in os.environ}
        return {"PATH": os.pathsep.join(path)} | self._rustup() | passed

    def check(self, task: Path) -> None:
        """Raises InputError for what is not there, or would show a candidate the task."""
        for folder in self.folders:
            if not folder.exists():
                raise InputError(f"There is no folder {folder} to show in the sandbox.")
            if folder.resolve().is_relative_to(task):
                raise InputError(f"{folder} is part of the task. List it in public_data instead.")
        for name in self.variables:
            if name not in os.environ:
                raise InputError(f"The variable {name} is not set. --env takes a variable's name.")
        if self.gpu and not self.devices():
            raise InputError("--gpu was given, and this machine has no GPU device under /dev.")

    def _rustup(self) -> dict[str, str]:
        """Its cargo and rustc only forward to a toolchain that is kept elsewhere."""
        if not any(tool.with_name("rustup").exists() for tool in self.tools):
            return {}
        return {"RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))}


def hidden_by_the_sandbox(failure: str, secret: Sequence[Path]) -> str:
    """How to let in what a run missed, if this machine has it."""
    for match in _NOT_FOUND.finditer(failure):
        name = match[1] or match[2]
        if "/" not in name and shutil.which(name) and not shutil.which(name, path=_SYSTEM_PATH):
            return f". The sandbox hides {name}: give --tool {name}"
        exists = name.startswith("/") and os.path.exists(name)  # noqa: PTH110 - Path.exists can raise
        if exists and not any(Path(name).resolve().is_relative_to(path) for path in secret):
            return f". The sandbox hides {name}: give --folder {name}"
    return ""
