"""APEXA-Bench's tasks, with its tools' names mapped to ours and its paths to simulated data."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sciborg_evals._tasks.task import Task
from sciborg_evals._tasks.world import SCENE, save_frame
from sciborg_graph import InputError, Receipt, read_text

_OURS = {
    "calibrate": "midas_auto_calibrate run_ff_calibration",
    "list_calibrants": "list_common_calibrants",
    "inspect": "get_file_info list_directory inspect_dataset_file",
    "xrd.calculate|list_rings": "xray_calculate",
    "integrate": "midas_integrate_2d_to_1d midas_batch_integrate",
    "refine|rank_phases": "run_gsas_refinement",
    "status": "get_motor_position get_motor_status get_motor_limits list_motors",
    "move_to": "move_motor_absolute",
    "move_by": "move_motor_relative",
    "set_velocity": "set_motor_velocity",
    "jog": "jog_motor",
    "home": "home_motor",
    "search": "query_hedm_knowledge",
    "describe": "get_material_properties",
    "fetch_cif": "fetch_cif_from_mp",
    "grains.fit": "run_ff_hedm_full_workflow extract_grain_centroids",
    "match_grains": "match_grains",
    "misorientation": "calculate_misorientation",
    "simulate": "run_forward_simulation",
    "plot": "run_midas_viewer",
    "write_geometry": "create_midas_parameter_file",
    "inspect_results": "get_midas_workflow_status",
    "list_libraries": "validate_midas_installation",
    "plan_scan": "get_typical_hedm_parameters",
}
_TOOLS = {theirs: ours for ours, names in _OURS.items() for theirs in names.split()}
_CONSEQUENCES = {"I": "information", "C": "compute", "P_R": "reversible", "P_I": "irreversible"}
_PATH = re.compile(r"(?:/data|benchmark)/[\w./-]*[\w/]|\bdark_\w+\.\w+")


class ApexaTask(Task):
    """APEXA's own grading asks only that any of `tools` was called, or all of them `in_order`."""

    tools: list[str] = []
    in_order: bool = False

    def names_match(self, called: Sequence[Receipt]) -> bool:
        names = ({step.command, f"{step.instrument}.{step.command}"} for step in called)
        wanted = [set(tool.split("|")) for tool in self.tools]
        if self.in_order:
            return all(any(tool & each for each in names) for tool in wanted)
        return any(tool & each for each in names for tool in wanted)


def load_apexa(path: Path, data: Path) -> list[Task]:
    try:
        entries = json.loads(read_text(path, "task file", 10))["tasks"]
        return [_task(entry, data) for entry in entries]
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not in APEXA-Bench's format ({error!r:.100}).") from None


def _task(entry: dict[str, Any], data: Path) -> Task:
    tools, truth = entry["expected_tools"], entry.get("ground_truth_value", {})
    about = {key: entry[key] for key in ("id", "category")}
    about["consequence"] = _CONSEQUENCES[entry["consequence"]]
    if lacking := [tool for tool in tools if tool not in _TOOLS]:
        return Task(**about, request=entry["query"], unsupported=f"no tool for {lacking[0]}")
    if "best_detector" in truth:
        return Task(**about, request=entry["query"], unsupported="it ranks four real detectors")
    ours = [_TOOLS[tool] for tool in tools]
    # A task that has a true value is held to that, by whatever way it gets there.
    path = ours[-1:] if truth else ours
    if _TOOLS["run_gsas_refinement"] in path:  # it takes a phase by name, with no CIF to fetch
        path = [tool for tool in path if tool != "fetch_cif"]
    frame, values = "ceo2.tif", dict[str, Any]()
    given = entry.get("expected_params", {})
    if "Lsd_um" in truth:
        wavelength = given.get("wavelength") or truth["lambda_angstrom"]
        frame = f"ceo2_{float(wavelength):g}.tif"
        scene = replace(SCENE, wavelength=wavelength, pixel=given["px"], distance=300.0)
        save_frame(scene, data / frame)
        values["calibrate.distance"] = [scene.distance, truth["tolerance_Lsd_um"] / 1000]
    if "mean_a_angstrom" in truth:
        values["refine.a"] = [truth["mean_a_angstrom"], truth["tolerance_mA"] / 1000]
    if "position" in given:
        values["move_to.position"] = given["position"]
    if "calibrate" in path:
        values["calibrate.accepted"] = 1
    if "search" in path:
        values["search.passages"] = {"holds": entry.get("expected_keywords_any", [])}
    request = _PATH.sub(lambda found: _simulated(found[0], frame, data), entry["query"])
    poni = {"instrument": "xrd", "command": "load_poni", "args": {"poni": "{data}/detector.poni"}}
    return ApexaTask(
        **about,
        request=request,
        tools=ours,
        in_order=entry.get("ground_truth_check") == "tool_chain",
        before=[poni] if "integrate" in path and "calibrate" not in path else [],
        path=path,
        values=values,
    )


def _simulated(path: str, ceria: str, data: Path) -> str:
    """A link to simulated data, under the task's own name for it, which tells no more than that did."""
    is_ceria, name = re.search(r"(?i)ceo2|ceria|calibration", path), Path(path).name
    if path.endswith("/"):
        source = "calibration" if is_ceria else "sweep"
    elif path.endswith(".txt"):
        source = "detector.poni"
    else:
        if path.endswith((".xye", ".zip")):
            source = "ceo2.xye" if is_ceria else "nickel.xye"
        else:
            source = "blank.tif" if name.startswith("dark") else ceria if is_ceria else "nickel.tif"
        name = name.partition(".")[0] + Path(source).suffix
    (link := data / "apexa" / name).parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(data / source)
    return f"{{data}}/apexa/{name}{'/' * path.endswith('/')}"
