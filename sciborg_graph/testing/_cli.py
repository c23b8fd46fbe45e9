"""`sciborg check`. `sciborg --help` imports this, so it stays light."""

from __future__ import annotations

import argparse
import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sciborg_graph._lab.lab import Lab
    from sciborg_graph.testing._finding import Report

_VERDICTS = {
    "unnoticed": "No invariant or property notices the loss of",
    "idle": "Decided no step in the states searched",
    "skipped": "Not removed, being methods of the chart",
}


def configure(parser: argparse.ArgumentParser) -> None:
    """Check an instrument, a lab, a workflow or a protocol for bugs, on simulators."""
    add = parser.add_argument
    add("instrument", nargs="?", metavar="INSTRUMENT", help="a name, or module:Class")
    add("--lab", metavar="FILE", help="take INSTRUMENT from this lab, or check all of it")
    add("--workflow", metavar="NAME", help="check this workflow on the lab: module:function")
    add("--protocol", metavar="FILE", help="check this protocol on the lab")
    add("--complete", action="store_true", help="add the protocol's prerequisites")
    add("--inputs", metavar="JSON", help="their inputs, or module:name of strategies or a model")
    add("--holds", metavar="NAME", help="a property of your own for them: module:function")
    add("--replay", metavar="JSON", help="run only this case of an earlier finding")
    add("--bound", type=int, metavar="N", help="steps that the search may try (default 30000)")
    add("--examples", type=int, metavar="N", help="random sequences to send (default 15)")
    add("--seconds", type=float, metavar="S", help="CPU time for the drivers, at most (default 20)")
    add("--seed", type=int, metavar="N", help="chooses the random sequences (default 0)")
    add("--out", dest="folder", metavar="DIR", help="for a bug's plan (default: a temporary one)")
    add("--hardware", action="store_true", help="drive the real devices: they WILL move")
    add("--json", action="store_true", help="print JSON and nothing else")
    parser.set_defaults(handler=_check)


def _check(options: argparse.Namespace) -> int:
    from sciborg_graph._base.errors import InputError
    from sciborg_graph._cli.display import console_for, plain
    from sciborg_graph._journal.record import Record
    from sciborg_graph._lab.lab import Lab
    from sciborg_graph.testing._check import check, describe

    is_a_workflow = options.workflow or options.protocol
    if not is_a_workflow and (
        options.inputs or options.holds or options.replay or options.complete
    ):
        raise InputError(
            "--inputs, --holds, --replay and --complete need --workflow or --protocol."
        )
    if is_a_workflow and (options.hardware or options.bound):
        raise InputError("--hardware and --bound are not for a workflow or a protocol.")
    has_no_lab = is_a_workflow and not (options.instrument or options.lab)
    lab = Lab.simulated() if has_no_lab else _lab(options.instrument, options.lab)
    given = {key: vars(options)[key] for key in ("bound", "examples", "seconds", "seed")}
    chosen = {key: value for key, value in given.items() if value is not None}
    if is_a_workflow:
        report = _check_a_workflow(lab, options, chosen)
        bugs = [
            f"{bug}\n  Replay: add --replay {shlex.quote(json.dumps(bug.case))}"
            for bug in report.findings
        ]
    else:
        report = check(lab, hardware=options.hardware, **chosen)
        bugs = describe(report, lab, options.folder)
    names, count = is_a_workflow or ", ".join(lab.instruments), len(bugs)
    verdict = f"{names} passed." if report.passed else f"{names}: {count} bug{'s' * (count > 1)}."
    lines = [(line, "") for line in _coverage(report)]
    lines += [(f"Note: {note}", "yellow") for note in report.notes]
    lines += [(f"\n✗ {bug}", "red") for bug in bugs]
    lines.append((f"\n{verdict}", "bold green" if report.passed else "bold red"))
    if options.json:
        answer = "\n".join(text for text, _ in lines)
        record = Record(None, "done" if report.passed else "failed", answer, report.to_json())
        print(json.dumps(record.to_json()), file=options.out, flush=True)
    else:
        for text, style in lines:
            console_for(options.out).print(plain(text, style))
    return 0 if report.passed else 1


def _check_a_workflow(lab: Lab, options: argparse.Namespace, chosen: dict[str, Any]) -> Report:
    from sciborg_graph._base import json as _json
    from sciborg_graph._base import registry as _registry
    from sciborg_graph._base.errors import InputError
    from sciborg_graph.testing._workflows import check_workflow

    def given(flag: str) -> Any:
        text = vars(options)[flag]
        if text is None or not (flag == "replay" or text.lstrip().startswith("{")):
            return text and _registry.find("workflows", text, lab.folder or str(Path.cwd()))
        try:
            return _json.loads(text)
        except ValueError as error:
            raise InputError(f"--{flag} is not valid JSON: {error}.") from None

    found = {flag: given(flag) for flag in ("workflow", "inputs", "holds", "replay")}
    protocol = options.protocol and Path(options.protocol)
    return check_workflow(lab, protocol=protocol, complete=options.complete, **found, **chosen)


def _lab(name: str | None, file: str | None) -> Lab:
    from sciborg_graph._base import registry as _registry
    from sciborg_graph._base.errors import InputError, brief, near_miss
    from sciborg_graph._lab.lab import Lab
    from sciborg_graph._lab.lab_file import instrument_class
    from sciborg_graph.testing._check import as_lab

    if name is None:
        if file is None:
            raise InputError("Name an instrument, as in `sciborg check microwave`, or give --lab.")
        return Lab.load(file)
    if file is not None or (":" not in name and name not in _registry.registered("instruments")):
        instruments = (Lab.load(file) if file else Lab.simulated()).instruments
        if name in instruments:
            return Lab({name: instruments[name]})
        if file is not None:
            raise InputError(f"{file} has no {brief(name)}. {near_miss(name, instruments)}")
    found = instrument_class(name, str(Path.cwd()))
    try:
        instrument = found()
    except InputError as error:
        raise InputError(f"{name} needs settings, so check it with --lab FILE. {error}") from None
    return Lab({name: instrument}) if name.isidentifier() else as_lab(instrument)


def _coverage(report: Report) -> Iterator[str]:
    if runs := report.coverage.get("runs"):
        yield (
            "Runs:     {runs:,} on {inputs:,} sets of inputs, with {steps:,} steps; {faults:,} faults, "
            "{declines:,} declined approvals, {stops:,} stops and {kills:,} kills."
        ).format_map(runs)
        return
    search = report.coverage["search"]
    if search["states"]:
        yield (
            "Search:   {states:,} states and {steps:,} steps; {chart_states[0]} of "
            "{chart_states[1]} chart states, {commands[0]} of {commands[1]} commands. "
        ).format_map(search) + ("It hit its bound." if search["hit_bound"] else "It is complete.")
    if drivers := report.coverage.get("drivers"):
        yield (
            "Drivers:  {steps:,} steps ({refused:,} refused, {invalid:,} of them invalid), "
            "{faults:,} faults, {crashes:,} crashes; {commands[0]} of {commands[1]} commands ran"
        ).format_map(drivers) + (" ON HARDWARE." if drivers["hardware"] else ".")
    if rows := report.mutations:
        noticed = sum(row["verdict"] == "noticed" for row in rows)
        yield f"Mutation: the loss of {noticed} of {len(rows)} guards and interlocks is noticed."
        several = len({row["instrument"] for row in rows} - {None}) > 1
        form = "{guard} on " + "{instrument}." * several + "{command}"
        for verdict, text in _VERDICTS.items():
            if named := [
                ("the interlock '{guard}'" if row.get("interlock") else form).format_map(row)
                for row in rows
                if row["verdict"] == verdict
            ]:
                yield f"          {text}: {', '.join(named)}."
