"""Refinement, X-ray arithmetic, and the folders that a model may reach."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from sciborg_graph import Lab
from sciborg_graph.testing import ScriptedModel, call
from sciborg_instruments.xrd import Reduction

CIF = """data_ceria
_cell_length_a {a}
_cell_length_b {a}
_cell_length_c {a}
_cell_angle_alpha 90
_cell_angle_beta 90
_cell_angle_gamma 90
_symmetry_space_group_name_H-M 'F m -3 m'
loop_
_atom_site_label
_atom_site_type_symbol
_atom_site_fract_x
_atom_site_fract_y
_atom_site_fract_z
Ce1 Ce 0 0 0
O1 O 0.25 0.25 0.25
"""


@pytest.fixture
def refine(xrd, tmp_path):
    def run(pattern, a=5.36, **args):
        (tmp_path / "phase.cif").write_text(CIF.format(a=a))
        return xrd(refine={"pattern": pattern, "cif": tmp_path / "phase.cif"} | args).steps[0]

    return run


@pytest.fixture
def xye(integrate, save, scene, tmp_path):
    wide = replace(scene, width=1.0)
    integrate(save("f.tif", wide.expose(wide.rate(), 2000)), bins=600)
    return tmp_path / "out" / "f.xye"


@pytest.mark.parametrize("method", ["pawley", "lebail", "rietveld"])
def test_refinement_finds_the_cell_from_a_cif_that_is_off(method, refine, xye):
    assert refine(xye, method=method).result["a"] == pytest.approx(5.41165, abs=0.002)


def test_the_wrong_phase_gives_no_cell(refine, xye):
    step = refine(xye, a=4.0)
    assert (step.outcome, step.result) == ("failed", {})


def test_a_pattern_in_q_is_not_taken_for_two_theta(refine, integrate, save, image, tmp_path):
    integrate(save("f.tif", image), unit="q")
    assert "Integrate in 2θ" in refine(tmp_path / "out" / "f.qye").reason


def test_calibrate_integrate_and_refine_a_real_frame(shared_data, xrd, refine, tmp_path):
    frames, wavelength = [shared_data / "xrd" / "ceo2_pilatus2m_hexrd"], 0.2021516
    common = {"out": tmp_path, "plots": False}
    xrd(
        calibrate={"standards": frames, "calibrant": "CeO2", "wavelength": wavelength} | common,
        integrate={"frames": frames} | common,
    )
    assert refine(next(tmp_path.glob("*.xye"))).result["a"] == pytest.approx(5.4116, abs=0.002)


def test_x_ray_arithmetic(xrd):
    args = {"energy": "63 keV", "d_spacing": 3.1244, "material": "Al", "thickness": "1 cm"}
    result = xrd(calculate=args).steps[0].result
    assert result["wavelength"] == pytest.approx(0.19680, abs=1e-5)
    assert result["two_theta"] == pytest.approx(3.6096, abs=1e-3)
    assert result["transmission"] == pytest.approx(49.5, abs=1.5)


@pytest.mark.parametrize(
    "args",
    [
        {},
        {"energy": 63, "wavelength": 1},
        {"energy": 8, "d_spacing": 0.1},
        {"energy": 8, "material": "cheese"},
    ],
)
def test_arithmetic_with_no_answer_is_bad_input(args, xrd):
    assert xrd(calculate=args).steps[0].refusal == "malformed"


@pytest.mark.parametrize(
    ("request_text", "path", "allowed"),
    [
        ("Look at {}/my data.", "my data/f.npy", True),
        ("Look at my data/*.npy", "my data/f.npy", True),
        ("Look around", "lab/f.npy", True),
        ("Look at {}/my data", "private/f.npy", False),
        ("Look at {}/my data / or .. or ~", "my data/../private/f.npy", False),
        ("Look at {}/my data", "my data/link.npy", False),
        ("Look at {}/my data", "my data", False),
        ("Look at {}/private2", "private/f.npy", False),
    ],
)
def test_a_model_reaches_only_named_folders(
    request_text, path, allowed, make_agent, save, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for folder in ("my data", "private", "lab"):
        save(f"{folder}/f.npy", np.ones((20, 20)))
    (tmp_path / "my data" / "link.npy").symlink_to(tmp_path / "private" / "f.npy")
    model = ScriptedModel([call("xrd__inspect", files=[path]), "I looked."])
    agent = make_agent(Lab({"xrd": Reduction(folders=[tmp_path / "lab"])}), model)
    step = agent.run(request_text.format(tmp_path)).steps[0]
    assert (step.outcome == "done") == allowed
    assert allowed or "outside the folders" in step.reason


def test_the_declarations_load_without_the_heavy_libraries():
    code = "import sys, sciborg_instruments.detector; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"pyFAI", "fabio", "h5py", "numba", "matplotlib"} & set(loaded.stdout.split())
