"""Audits a manuscript against a folder of results."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sciborg_graph import InputError, needs_extra
from sciborg_instruments.audit._bound import audit_bound
from sciborg_instruments.audit._evidence import Evidence
from sciborg_instruments.audit._inferred import audit_inferred
from sciborg_instruments.audit._manuscript import read_manuscript
from sciborg_instruments.audit._report import Report
from sciborg_instruments.audit._view import write_view

PathLike = str | os.PathLike[str]


def audit_manuscript(
    manuscript: PathLike,
    evidence: PathLike,
    *,
    html: PathLike | None = None,
    added: Sequence[Mapping[str, str]] = (),
) -> dict[str, Any]:
    """`checked`, `findings`, `notes`, `unchecked` and `not_checked`. Raises InputError.

    A manuscript that binds its numbers with `#claim` is held to the claims.json beside it.
    `added` are further findings, each a `kind`, `text` and `detail`. Nothing can remove one.
    """
    needs_extra("campaign", "scipy")
    path, folder = Path(manuscript).expanduser(), Path(evidence).expanduser()
    report = Report(read_manuscript(path))
    claims = path.with_name("claims.json")
    if report.manuscript.bindings and claims.exists():
        # The campaign's folder, or the paper's, stands for the evidence that is staged in it.
        inner = [folder / "paper" / "evidence", folder / "evidence"]
        folder = next((candidate for candidate in inner if candidate.is_dir()), folder)
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the one that holds the result files.")
        audit_bound(report, claims, folder)
    else:
        found = Evidence(folder, path)
        audit_inferred(report, found)
        report.not_checked += found.skipped
        if report.manuscript.figures:
            report.not_checked.append(
                "the figures, since no manifest says what each was drawn from"
            )
    report.not_checked += [
        f"{name}, which line {report.manuscript.line_of(offset)} includes: audit it by itself"
        for name, offset in report.manuscript.includes
    ]
    for finding in added:
        start = max(0, report.manuscript.source.find(finding["text"]))
        report.statement(start, finding["text"], finding["kind"], finding["detail"])
    if html is not None:
        try:
            write_view(report, folder, Path(html))
        except OSError as error:
            raise InputError(f"Cannot write {html}: {error.strerror}.") from None
    return report.to_json()
