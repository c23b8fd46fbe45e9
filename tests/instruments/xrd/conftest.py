import fabio
import numpy as np
import pytest

from sciborg_graph import Lab, Step
from sciborg_instruments.detector import Scene
from sciborg_instruments.xrd import Reduction


@pytest.fixture(scope="session")
def scene():
    return Scene("CeO2", 0.3, (400, 440), 200, 150, (231.3, 170.6), 3.0, 50.0, gaps=True)


@pytest.fixture(scope="session")
def image(scene):
    return scene.expose(scene.rate(), 2000)


@pytest.fixture
def poni(scene, tmp_path):
    scene.geometry().save(str(tmp_path / "true.poni"))
    return tmp_path / "true.poni"


@pytest.fixture
def last():
    """The result of a run's last step, which must have been done."""

    def result(record):
        assert record.steps[-1].outcome == "done", record.answer
        return record.steps[-1].result

    return result


@pytest.fixture
def save(tmp_path):
    """Writes an array under `tmp_path`, in the format of its extension."""

    def write(name, data, **header):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".npy":
            np.save(path, data)
        else:
            kind = {".tif": "tif", ".cbf": "cbf", ".edf": "edf", ".mar2300": "mar345"}[path.suffix]
            image = fabio.fabioformats.factory(f"{kind}image").__class__(data=data, header=header)
            if kind == "mar345":
                image.byteorder = "<"  # fabio cannot write one with its own default
            image.write(str(path))
        return path

    return write


@pytest.fixture
def xrd(make_agent, tmp_path):
    """Runs commands as one fixed plan: xrd(load_poni={...}, integrate={...})."""
    agent = make_agent(Lab({"xrd": Reduction(output=tmp_path / "default")}))
    return lambda **steps: agent.run(plan=[Step("xrd", name, args) for name, args in steps.items()])


@pytest.fixture
def integrate(xrd, poni, tmp_path):
    def run(*frames, geometry=poni, **args):
        args = {"frames": list(frames), "out": tmp_path / "out", "plots": False} | args
        args.setdefault("overwrite", True)
        return xrd(load_poni={"poni": geometry}, integrate=args)

    return run


@pytest.fixture
def calibrate(xrd, tmp_path):
    def run(*frames, **args):
        usual = {"calibrant": "CeO2", "wavelength": 0.3, "pixel_size": 200, "plots": False}
        return xrd(calibrate={"standards": list(frames), "out": tmp_path / "out"} | usual | args)

    return run
