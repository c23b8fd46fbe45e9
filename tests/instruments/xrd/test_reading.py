import fabio
import h5py
import hdf5plugin
import numpy as np
import pytest
from PIL import Image


def totals(tmp_path):
    with h5py.File(tmp_path / "out" / "sweep.nxs") as file:
        names = [name.decode() for name in file["entry/data/frame"]]
        return names, np.nansum(file["entry/data/intensity"], axis=1)


def test_formats_give_the_same_pattern(integrate, save, image, tmp_path):
    for name in ("a.tif", "b.cbf", "c.edf", "d.npy"):
        save(f"in/{name}", image)
    save("in/e.npy", image.astype(">i4"))
    Image.fromarray(image).save(tmp_path / "in" / "f.tif", compression="tiff_lzw")
    with h5py.File(tmp_path / "in" / "g.h5", "w") as file:
        file.create_dataset("deep/down", data=image, **hdf5plugin.Bitshuffle())
    assert integrate(tmp_path / "in").status == "done"
    names, sums = totals(tmp_path)
    assert names == list("abcdefg")
    assert len(set(sums)) == 1


def test_every_frame_is_read_in_natural_order(integrate, save, tmp_path):
    frames = [np.full((400, 440), number, np.int32) for number in range(1, 9)]
    save("in/s2.tif", frames[0])
    pages = [Image.fromarray(frame) for frame in frames[1:3]]
    pages[0].save(tmp_path / "in" / "s9.tif", save_all=True, append_images=pages[1:])
    series = fabio.edfimage.EdfImage(data=frames[3])
    series.append_frame(data=frames[4])
    series.write(str(tmp_path / "in" / "s10.edf"))
    with h5py.File(tmp_path / "in" / "s100.h5", "w") as file:
        file["entry/data/data"] = frames[5:]
    assert integrate(tmp_path / "in" / "s*").status == "done"
    names, sums = totals(tmp_path)
    assert names[:3] == ["s2", "s9_00000", "s9_00001"]
    np.testing.assert_allclose(sums / sums[0], range(1, 9), rtol=1e-5)


def test_a_ge_file_gives_all_its_frames(xrd, tmp_path):
    (tmp_path / "f.ge2").write_bytes(bytes(8192) + np.ones((2, 2048, 2048), "<u2").tobytes())
    result = xrd(inspect={"files": [tmp_path / "f.ge2"]}).steps[0].result
    assert (result["frames"], result["shapes"]) == (2, "2048 × 2048")


def test_an_eiger_master_brings_its_data_mask_and_header(xrd, integrate, tmp_path):
    (folder := tmp_path / "in").mkdir()
    with h5py.File(folder / "e_master.h5", "w") as master:
        for number in (1, 2, 3):
            name = f"e_data_{number:06}.h5"
            master[f"entry/data/data_{number:06}"] = h5py.ExternalLink(name, "/entry/data/data")
            with h5py.File(folder / name, "w") as part:
                part["entry/data/data"] = np.full((2, 400, 440), number, np.uint32)
        detector = master.create_group("entry/instrument/detector")
        detector["detectorSpecific/pixel_mask"] = np.eye(400, 440, dtype=np.uint32)
        for axis in "xy":
            detector.create_dataset(f"{axis}_pixel_size", data=7.5e-5).attrs["units"] = "m"
        master["entry/instrument/beam/incident_wavelength"] = 0.7
    found = xrd(inspect={"files": [folder]}).steps[0].result
    assert (found["frames"], found["pixel_size"], found["wavelength"]) == (6, 75, None)
    (folder / "e_data_000003.h5").unlink()
    record = integrate(folder)
    assert (record.steps[-1].result["integrated"], record.status) == (4, "failed")
    assert "e_data_000003.h5" in record.answer
    assert {step.result.get("masked_pixels") for step in record.steps} == {400, None}
    assert str(folder / "e_data_000002.h5") in {
        path for step in record.steps for path in step.inputs
    }


def test_of_two_datasets_neither_is_guessed(integrate, image, tmp_path):
    with h5py.File(path := tmp_path / "two.h5", "w") as file:
        file["one"], file["other"] = image, [image, image]
    assert "one, other" in integrate(path).steps[-1].reason
    assert integrate(path, dataset="/other").steps[-1].result["integrated"] == 2


@pytest.mark.parametrize("kind", ["tif", "cbf", "edf", "npy"])
def test_a_truncated_frame_is_named_and_the_sweep_goes_on(kind, integrate, save, image, tmp_path):
    files = [save(f"in/f{number}.{kind}", image) for number in range(3)]
    files[0].write_bytes(files[0].read_bytes()[:-9000])
    record = integrate(tmp_path / "in")
    assert (record.status, record.steps[-1].result["skipped"]) == ("failed", 1)
    assert f"f0.{kind} is truncated" in record.answer
    assert totals(tmp_path)[0] == ["f1", "f2"]


def test_a_series_cut_short_keeps_its_whole_frames(integrate, image, tmp_path):
    series = fabio.edfimage.EdfImage(data=image)
    for _ in range(2):
        series.append_frame(data=image)
    series.write(str(path := tmp_path / "s.edf"))
    path.write_bytes(path.read_bytes()[:-9000])
    result = integrate(path).steps[-1].result
    assert (result["integrated"], result["skipped"]) == (2, 1)


def test_a_truncated_mar345_image_is_not_filled_in(xrd, save):
    file = save("f.mar2300", np.random.default_rng(0).poisson(50, (300, 300)).astype(np.uint32))
    assert xrd(inspect={"files": [file]}).status == "done"
    file.write_bytes(file.read_bytes()[:-500])
    assert "truncated" in xrd(inspect={"files": [file]}).steps[0].reason
