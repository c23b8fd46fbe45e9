"""The simulated data and documents that tasks are about, and the lab that they run in."""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path

from sciborg_graph import Agent, Lab, SciborgError, Step, needs_extra
from sciborg_instruments.detector import Detector, Scene
from sciborg_instruments.documents import Documents
from sciborg_instruments.grains import Grains
from sciborg_instruments.materials import Materials
from sciborg_instruments.xrd import Analysis, Reduction

SCENE = Scene("CeO2", 0.4, (700, 700), 200.0, 150.0, (341.5, 362.25), 0.8, 30.0)
_CUBIC = """data_{name}
_cell_length_a {a}
_cell_length_b {a}
_cell_length_c {a}
_cell_angle_alpha 90
_cell_angle_beta 90
_cell_angle_gamma 90
_symmetry_space_group_name_H-M '{group}'
loop_
_atom_site_label
_atom_site_type_symbol
_atom_site_fract_x
_atom_site_fract_y
_atom_site_fract_z
{sites}
"""
# Each cell is a little off, so that only a refinement gives the right one.
_PHASES = {
    "ceo2": ("CeO2", 5.40, "F m -3 m", "Ce1 Ce 0 0 0\nO1 O 0.25 0.25 0.25"),
    "lab6": ("LaB6", 4.15, "P m -3 m", "La1 La 0 0 0\nB1 B 0.1996 0.5 0.5"),
    "nickel": ("Ni", 3.515, "F m -3 m", "Ni1 Ni 0 0 0"),
}


def save_frame(scene: Scene, path: Path, counts: float = 3000, seed: int = 0) -> None:
    from PIL import Image

    header = f"# Pixel_size {scene.pixel:g}e-6 m x {scene.pixel:g}e-6 m\n"
    header += f"# Wavelength {scene.wavelength:.8f} A\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(scene.expose(scene.rate(), counts, seed)).save(path, description=header)


def build_data(data: Path) -> None:
    needs_extra("xrd", "PIL", "pyFAI", "rietx")
    shutil.copytree(Path(__file__).with_name("documents"), data / "documents")
    SCENE.geometry().save(str(data / "detector.poni"))
    for name, (calibrant, a, group, sites) in _PHASES.items():
        save_frame(replace(SCENE, calibrant=calibrant), data / f"{name}.tif")
        (data / f"{name}.cif").write_text(_CUBIC.format(name=name, a=a, group=group, sites=sites))
    save_frame(SCENE, data / "blank.tif", counts=1e-4)
    save_frame(SCENE, data / "calibration" / "ceo2_001.tif")
    for number in range(1, 4):
        save_frame(replace(SCENE, calibrant="Ni"), data / "sweep" / f"ni_{number}.tif", seed=number)
    frames = [str(data / f"{name}.tif") for name in _PHASES]
    plan = [
        Step("xrd", "load_poni", {"poni": str(data / "detector.poni")}),
        Step("xrd", "integrate", {"frames": frames, "bins": 900, "out": str(data), "plots": False}),
    ]
    with Agent(Lab({"xrd": Reduction()}), home=data / ".home") as agent:
        if (record := agent.run(plan=plan)).status != "done":
            raise SciborgError(f"The tasks' data could not be made. {record.answer}")


def task_lab(data: Path, output: Path, *, beamline: bool = False) -> Lab:
    own = {
        "detector": Detector(folder=output / "frames", size=720),
        "xrd": Reduction(folders=[data], output=output),
        "documents": Documents(folder=data / "documents", manual=True),
        "grains": Grains(folders=[data], output=output),
        "materials": Materials(folders=[data], output=output),
    }
    instruments = Lab.simulated().instruments | own
    if beamline:
        del instruments["microwave"]
        instruments["patterns"] = Analysis(folders=[data], output=output)
    return Lab(instruments)
