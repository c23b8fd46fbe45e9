import json

import numpy as np

from sciborg_evals._diffraction import accuracy, grains, midas, speed
from sciborg_evals._diffraction.command import run_xrd
from sciborg_graph._cli.main import run_command


def test_random_geometries_are_recovered(capsys):
    code = run_command(["eval", "diffraction", "--part", "random", "--geometries", "4", "--json"])
    result = json.loads(capsys.readouterr().out)["result"]["random"]
    assert (code, result["recovered"], result["wrong"]) == (0, 4, [])


def test_a_fit_that_is_off_counts_as_wrong(tmp_path, monkeypatch):
    monkeypatch.setattr(accuracy, "_errors", lambda *_: (0.0, 0.6))
    met, _, result = accuracy.random_geometries(1, 0, tmp_path)
    assert (met, result["wrong"]) == (False, [0])


def test_the_benchmark_measures_disagreement_with_pyfai(tmp_path):
    poni, files = speed._record(360, tmp_path)
    theirs = speed._integrate(speed.pyFAI.load(str(poni)), files[0], ("csc", "cython"))
    np.savetxt(tmp_path / "off.xye", np.column_stack(theirs) * [1, 1.01, 1])
    assert abs(speed._difference(poni, files[0], tmp_path / "off.xye") - 0.01) < 1e-4


def test_simulated_grains_are_scored(tmp_path):
    met, lines, result = grains.simulated_grains(0, tmp_path, (("Mg", 4),))
    assert met and "4 found and 0 false" in lines[0] and result["Mg-4"]["cpu"] > 0


def test_the_scan_for_midas_is_the_simulated_one(tmp_path):
    frames, parameters = midas.simulate_for_midas(1, tmp_path, count=3)
    home = tmp_path / "home"
    run_xrd(home, "grains", frames, "--geometry", parameters, "--cif", "Ni", "--out", tmp_path)
    assert grains.score(home, tmp_path, "Ni") == (3, 0)
