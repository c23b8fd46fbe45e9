"""Gets a local model's GGUF file, downloading and converting it the first time."""

from __future__ import annotations

import fcntl
import json
import logging
import shutil
import sys
from pathlib import Path

from sciborg_graph._base.errors import ModelError, SciborgError, describe
from sciborg_graph._base.home import cache_folder

DEFAULT_MODEL = "ibm-granite/granite-3.3-2b-instruct"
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
    from huggingface_hub import hf_hub_download, snapshot_download
    from tqdm import tqdm

    from sciborg_graph._models.local.convert import check_supported, convert

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    downloads, folder = target.with_suffix(".download"), Path(name)
    if not folder.is_dir():
        config = hf_hub_download(name, "config.json", local_dir=downloads)
        check_supported(json.loads(Path(config).read_text("utf-8")))
        print(f"Downloading {name} into {target.parent}. This happens once.", file=sys.stderr)
        wanted = ["config.json", "tokenizer*.json", "chat_template.jinja", "model*.safetensors"]
        folder = Path(snapshot_download(name, allow_patterns=wanted, local_dir=downloads))
    small = json.loads((folder / "config.json").read_text("utf-8"))["hidden_size"] < _SMALL
    every = 0.1 if sys.stderr.isatty() else 10  # A log keeps each update.
    label = "Converting it for the CPU"
    with tqdm(desc=label, unit=" weights", unit_scale=True, mininterval=every) as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        convert(folder, target, "Q8_0" if small else "Q4_0", progress)
    shutil.rmtree(downloads, ignore_errors=True)
