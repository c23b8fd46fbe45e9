"""Gets a local model's GGUF file, downloading and converting it the first time."""

from __future__ import annotations

import fcntl
import json
import logging
import math
import shutil
import sys
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from sciborg_graph._base.errors import ModelError, SciborgError, describe
from sciborg_graph._base.home import cache_folder
from sciborg_graph._base.threads import Background

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
_SMALL = 1024  # below this hidden size, four bits cost too much accuracy


def model_file(name: str) -> Path:
    """`name` is a GGUF file, a Hugging Face repository or a folder."""
    if Path(name).is_file():
        with Path(name).open("rb") as file:
            if file.read(4) != b"GGUF":
                raise ModelError(f"{name} is not a GGUF file.")
        return Path(name)
    if name.lower().endswith(".gguf"):
        raise ModelError(f"There is no model file {name}.")
    target = cache_folder() / "models" / f"{name.strip('/').replace('/', '--')}.gguf"
    if target.exists():
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not target.exists():
                _build(name, target)
    except SciborgError:
        raise
    except Exception as error:
        cause = describe(error).splitlines()[0][:200]
        raise ModelError(
            f"Cannot get the model {name} ({cause}). Check its name, the network and the space "
            f"in {target.parent}, or name a GGUF file with --model."
        ) from error
    return target


def _build(name: str, target: Path) -> None:
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    from sciborg_graph._models.local.convert import check_supported, convert

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    downloads, folder = target.with_suffix(".download"), Path(name)
    if not folder.is_dir():
        config = hf_hub_download(name, "config.json", local_dir=downloads)
        check_supported(json.loads(Path(config).read_text("utf-8")))
        print(f"Downloading {name} into {target.parent}. This happens once.", file=sys.stderr)
        wanted = ["config.json", "tokenizer*.json", "chat_template.jinja", "model*.safetensors"]
        folder = _download(name, wanted, downloads)
    small = json.loads((folder / "config.json").read_text("utf-8"))["hidden_size"] < _SMALL
    label = "Converting it for the CPU"
    with tqdm(
        desc=label, unit=" weights", unit_scale=True, mininterval=seconds_between_updates()
    ) as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        convert(folder, target, "Q8_0" if small else "Q4_0", progress)
    shutil.rmtree(downloads, ignore_errors=True)


def seconds_between_updates() -> float:
    return 0.1 if sys.stderr.isatty() else 10  # A log keeps each update.


def _download(name: str, wanted: list[str], folder: Path) -> Path:
    """The hub's own bars count files, and show nothing for minutes unless there is a terminal."""
    from huggingface_hub import hf_hub_download, list_repo_tree
    from huggingface_hub.hf_api import RepoFile
    from huggingface_hub.utils.tqdm import disable_progress_bars
    from tqdm import tqdm

    disable_progress_bars()
    # Not snapshot_download: it lists by commit, and a mirror may know only the branch.
    sizes = {
        file.path: file.size
        for file in list_repo_tree(name)
        if isinstance(file, RepoFile) and any(fnmatch(file.path, pattern) for pattern in wanted)
    }
    total = sum(sizes.values())
    task = Background(lambda: [hf_hub_download(name, path, local_dir=folder) for path in sizes])
    with tqdm(total=total, unit="B", unit_scale=True, mininterval=seconds_between_updates()) as bar:
        while not task.wait(0.2):
            with suppress(FileNotFoundError):  # a part has just been renamed
                stored = sum(file.stat().st_blocks * 512 for file in folder.rglob("*"))
                bar.update(min(stored, total) - bar.n)
        task.within(math.inf)
        bar.update(total - bar.n)
    return folder
