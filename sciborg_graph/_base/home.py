"""Where things are kept, and the names they may have."""

from __future__ import annotations

import os
import re
import secrets
import time
from pathlib import Path

import platformdirs

from sciborg_graph._base.errors import InputError, brief

RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


def home_folder(given: str | os.PathLike[str] | None = None) -> Path:
    folder = given or os.environ.get("SCIBORG_HOME") or platformdirs.user_data_path("sciborg")
    return Path(folder).expanduser().absolute()


def cache_folder() -> Path:
    folder = os.environ.get("SCIBORG_CACHE") or platformdirs.user_cache_path("sciborg")
    return Path(folder).expanduser().absolute()


def host_lock_folder() -> Path:
    # Not tempfile.gettempdir(): that differs between users, and these locks must not.
    return Path(os.environ.get("SCIBORG_LOCKS") or "/tmp/sciborg-locks")  # noqa: S108


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


def check_run_id(run_id: str) -> str:
    if not RUN_ID.fullmatch(run_id):
        raise InputError(
            f"{brief(run_id)} cannot name a run. Use up to 100 letters, digits, dots, hyphens "
            "and underscores, starting with a letter or digit."
        )
    return run_id
