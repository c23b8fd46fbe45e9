import hashlib
import json
from pathlib import Path

import h5py
import numpy as np
import pyFAI
import pytest
from pyFAI.method_registry import IntegrationMethod


def pattern(tmp_path, name="f"):
    return np.loadtxt(tmp_path / "out" / f"{name}.xye").T


def by_pyfai(poni, data, bins, **options):
    options = {
        "unit": "2th_deg",
        "error_model": "poisson",
        "dummy": -2,
        "delta_dummy": 1.5,
    } | options
    method = ("bbox", "csr", "cython")
    return np.array(pyFAI.load(str(poni)).integrate1d(data, bins, method=method, **options))


@pytest.mark.parametrize(
    ("bins", "ours", "theirs"),
    [
        (300, {}, {}),
        (7, {}, {}),
        (3000, {}, {}),
        (300, {"unit": "q"}, {"unit": "q_A^-1"}),
        (300, {"polarization": 0.95}, {"polarization_factor": 0.95}),
    ],
)
def test_it_agrees_with_pyfai(bins, ours, theirs, integrate, save, image, poni, tmp_path):
    assert integrate(save("f.tif", image), bins=bins, **ours).status == "done"
    np.testing.assert_allclose(pattern(tmp_path), by_pyfai(poni, image, bins, **theirs), rtol=1e-4)


def test_opencl_agrees_with_the_cpu(integrate, save, image, poni, tmp_path):
    pyFAI.load(str(poni))
    if not IntegrationMethod.select_method(1, "bbox", "csr", "opencl", degradable=False):
        pytest.skip("there is no OpenCL device: install pocl-opencl-icd")
    file, found = save("f.tif", image), []
    for engine in ("cpu", "opencl"):
        assert integrate(file, engine=engine, dark=save("d.tif", image * 0 + 3)).status == "done"
        found.append(pattern(tmp_path))
    np.testing.assert_allclose(*found, rtol=1e-4, atol=1e-4)


def test_d_puts_the_strongest_ring_at_its_spacing(integrate, save, image, tmp_path):
    integrate(save("f.tif", image), unit="d", bins=1000)
    spacing, intensity, _ = pattern(tmp_path)
    assert (np.diff(spacing) > 0).all()
    assert spacing[intensity.argmax()] == pytest.approx(3.1244, abs=0.01)


def test_the_dark_is_scaled_by_exposure_and_adds_its_variance(
    integrate, save, image, poni, tmp_path
):
    dark = np.full(image.shape, 10, np.int32)
    integrate(save("f.edf", image, count_time=3), dark=save("d.edf", dark, count_time=1), bins=200)
    options = {
        "dark": 3.0 * dark,
        "variance": np.maximum(image, 1) + 9.0 * dark,
        "error_model": None,
    }
    np.testing.assert_allclose(pattern(tmp_path), by_pyfai(poni, image, 200, **options), rtol=1e-4)


@pytest.mark.parametrize(
    ("kind", "bad"), [("u4", 2**32 - 1), ("u2", 65535), ("i4", -1), ("f4", np.nan), ("f8", np.inf)]
)
def test_bad_pixels_are_masked_frame_by_frame(kind, bad, integrate, save, tmp_path):
    flat = np.full((400, 440), 100, kind)
    spoilt = flat.copy()
    spoilt[::3, ::5] = bad
    record = integrate(save("f.npy", flat), save("g.npy", spoilt), bins=100)
    np.testing.assert_allclose(pattern(tmp_path, "g")[1], pattern(tmp_path)[1], rtol=1e-3)
    assert sorted(step.result["masked_pixels"] for step in record.steps[1:3]) == [0, 134 * 88]


def test_empty_bins_are_flagged_in_every_format(integrate, save, image, tmp_path):
    y, x = np.indices(image.shape)
    mask = save("mask.npy", np.hypot(x - 231, y - 170) < 30)
    record = integrate(save("f.tif", image), mask=mask, bins=200, formats=["chi", "fxye", "cake"])
    angle, intensity, error = pattern(tmp_path)
    empty, out = record.steps[-1].result["empty_bins"], tmp_path / "out"
    assert 10 < empty == (error == 0).sum()
    assert f"empty bins: {empty}" in (out / "f.xye").read_text()
    np.testing.assert_allclose(np.loadtxt(out / "f.chi", skiprows=4)[:, 1], intensity[empty:], 1e-6)
    np.testing.assert_allclose(np.loadtxt(out / "f.fxye", skiprows=2)[:, 0], angle * 100, 1e-5)
    with h5py.File(out / "sweep.nxs") as sweep, h5py.File(out / "f.cake.nxs") as cake:
        assert np.isnan(sweep["entry/data/intensity"][0]).sum() == empty
        assert np.nansum(cake["entry/data/intensity"], axis=0).argmax() == intensity.argmax()


def test_every_file_written_is_on_a_receipt(integrate, save, image, tmp_path):
    file = save("f.tif", image)
    record = integrate(file, plots=True)
    written = {Path(path).name for step in record.steps for path in step.artifacts}
    assert written == {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {"f.xye", "sweep.nxs", "manifest.json", "report.html"}
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    digest = "sha256:" + hashlib.sha256(file.read_bytes()).hexdigest()
    assert manifest["frames"][0]["inputs"] == {str(file): digest}
    assert manifest["versions"]["pyFAI"]


def test_no_output_overwrites_another_or_an_input(integrate, save, image, tmp_path):
    frames = [save(name, image) for name in ("a/x.tif", "b/x.tif", "b/x.edf", "c/b/x.tif")]
    (out := tmp_path / "out").mkdir()
    with h5py.File(out / "sweep.nxs", "w") as file:
        file["entry/data/data"] = image
    before = (out / "sweep.nxs").read_bytes()
    assert integrate(*frames, out / "sweep.nxs").status == "done"
    assert len(list(out.glob("*.xye"))) == 5
    assert (out / "sweep.nxs").read_bytes() == before
    assert integrate(out).steps[-1].result["integrated"] == 1


def test_a_shape_mismatch_names_both_shapes(integrate, save, image):
    small = save("small.tif", image[:100, :50])
    for record in (integrate(small), integrate(save("f.tif", image), dark=small)):
        assert record.status == "failed"
        assert "100 × 50" in record.steps[-1].reason
        assert "400 × 440" in record.steps[-1].reason


OLD_PONI = (
    "PixelSize1: 2e-4\nPixelSize2: 2e-4\nDistance: {}\nPoni1: 0.03\nPoni2: 0.04\nRot1: 0\nRot2: 0\n"
)


def test_an_old_poni_without_a_wavelength_serves_until_one_is_needed(integrate, save, image, poni):
    poni.write_bytes(
        (OLD_PONI.format(0.1) + OLD_PONI.format(0.2)).replace("\n", "\r\n").encode("utf-16")
    )
    record = integrate(save("f.tif", image))
    assert (record.status, record.steps[0].result["distance"]) == ("done", 200)
    assert "2 calibrations" in record.steps[0].result["notes"]
    assert "no wavelength" in integrate(save("f.tif", image), unit="q").steps[-1].reason


@pytest.mark.parametrize(
    "text",
    [
        "",
        OLD_PONI.format("0,2"),
        OLD_PONI.format("nan"),
        OLD_PONI.format(-1),
        OLD_PONI.format(0.2)[34:],
    ],
)
def test_a_bad_poni_is_bad_input(text, xrd, poni):
    poni.write_text(text)
    (step,) = xrd(load_poni={"poni": poni}).steps
    assert (step.outcome, step.refusal) == ("failed", "malformed")
    assert str(poni) in step.reason


def test_a_flipped_poni_is_pointed_out(integrate, save, image):
    assert integrate(save("f.tif", image)).steps[-1].result["notes"] is None
    assert "top to bottom" in integrate(save("g.tif", image[::-1].copy())).steps[-1].result["notes"]


def test_a_real_dioptas_poni_is_pointed_out(integrate, shared_data):
    folder = shared_data / "xrd" / "ceo2_pilatus1m_cpf"
    notes = [
        integrate(folder, geometry=folder / name).steps[-1].result["notes"]
        for name in ("reference.poni", "source_original.poni")
    ]
    assert notes[0] is None
    assert "Dioptas" in notes[1]
