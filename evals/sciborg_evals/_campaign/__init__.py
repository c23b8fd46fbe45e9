"""`sciborg eval campaign`. `sciborg --help` imports this, so it stays light."""

from __future__ import annotations

import argparse

from sciborg_evals._cli import _handled_by, _positive


def configure(parser: argparse.ArgumentParser) -> None:
    """time the same campaign with one worker and with two"""
    parser.add_argument("--cycles", type=_positive, default=12, metavar="N", help="default 12")
    parser.add_argument(
        "--work", type=_positive, default=1000, metavar="MS", help="CPU time of one evaluation"
    )
    _handled_by(parser, "_campaign.workers")
