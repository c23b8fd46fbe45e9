"""The standard loggers: `sciborg`, and `sciborg.device.NAME` for each device."""

from __future__ import annotations

import logging

log = logging.getLogger("sciborg")


def device_log(name: str) -> logging.Logger:
    return log.getChild(f"device.{name}")
