"""examples/stack.py, on files as astropy and tifffile write them."""

import runpy
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from order_reference import clipped, sky

pytestmark = pytest.mark.peer


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(Path(__file__).parents[2] / "examples/stack.py"))


@pytest.fixture
def stack(example, tmp_path, monkeypatch):
    """Runs the example in an empty folder, and gives its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["stack.py", *arguments])
        try:
            return example["main"]()
        except SystemExit as stop:
            return stop.code

    return run


@pytest.fixture
def fits(example):
    return example["fits"]


@pytest.fixture
def tifffile(example):
    return example["tifffile"]


def test_with_no_arguments(stack, example, fits, capsys):
    assert stack() == 0
    assert "combining: 100%" in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["stacked.fits", "stacked.png"]
    frames = np.array([*example["made_frames"]()])
    truth = np.nanmedian(frames, 0)
    assert abs((np.nanmean(frames, 0) - truth) / truth**0.5).max() > 10
    assert abs((fits.getdata("stacked.fits") - truth) / truth**0.5).max() < 1.5


def test_files_of_every_kind(stack, fits, tifffile, rng):
    frames = sky(rng, (14, 9, 11), "u2") + np.uint16(40_000)
    fits.writeto("scaled é.fits", frames[0])  # stored as int16 with an offset
    fits.writeto("zipped.fits.gz", frames[1].astype(">f4"))
    fits.HDUList([fits.PrimaryHDU(), fits.CompImageHDU(frames[2])]).writeto("tiles.fz")
    fits.writeto("cube.FIT", frames[3:5])
    tifffile.imwrite("pages.TIF", frames[5:10], byteorder=">", compression="zlib")
    tifffile.imwrite("imagej.tif", frames[10:12], imagej=True, truncate=True)
    with tifffile.TiffWriter("thumbnail.tiff") as file:
        file.write(frames[12])
        file.write(frames[12, ::2, ::2], subfiletype=1)
    frames = frames.astype(float)
    frames[13, 0, :2] = np.nan, np.inf
    fits.writeto("holes.fits", frames[13])
    names = [path.name for path in Path().iterdir()]

    assert stack(*names, "--sigma", "2.5") == 0
    expected = clipped(frames, 0, sigma=2.5, stdfunc="mad_std")[0]
    np.testing.assert_allclose(fits.getdata("stacked.fits"), expected, rtol=1e-14)
    assert stack(*names, "--method", "median", "-o", "m.tif", "--memory", "0.005") == 0
    expected = np.nanmedian(np.where(np.isinf(frames), np.nan, frames), 0)
    np.testing.assert_array_equal(tifffile.imread("m.tif"), expected)


def test_colour(stack, fits, tifffile, rng):
    frames = sky(rng, (3, 8, 10, 3), "u1")
    tifffile.imwrite("a.tif", frames[0])
    tifffile.imwrite("b.tif", frames[1].transpose(2, 0, 1), photometric="rgb", planarconfig=2)
    fits.writeto("c.fits", frames[2].transpose(2, 0, 1))
    assert stack("a.tif", "b.tif", "c.fits", "--method", "median") == 0
    found = fits.getdata("stacked.fits").transpose(1, 2, 0)
    np.testing.assert_array_equal(found, np.median(frames, 0))


def test_a_stack_larger_than_memory(example, fits, tmp_path, rng):
    frames = sky(rng, (100, 100, 200), "f4")
    fits.writeto(tmp_path / "cube.fits", frames)
    peaks = []
    for _ in range(2):  # in one of them, a table of Python's own may happen to grow
        tracemalloc.start()
        stack = example["Stack"](example["read_frames"]([tmp_path / "cube.fits"]), 1e6, tmp_path)
        clean, _ = example["combine"](stack, "median", 3)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert min(peaks) < 2e6 < frames.nbytes / 3
    np.testing.assert_array_equal(clean, np.median(frames, 0))


def test_a_bad_file_is_named(stack, fits, tifffile, capsys):
    fits.writeto("good.fits", np.ones((50, 60), "f4"))
    before = Path("good.fits").read_bytes()
    fits.writeto("small.fits", np.ones((5, 60), "f4"))
    fits.writeto("spectrum.fits", np.ones(60))
    tifffile.imwrite("complex.tif", np.ones((50, 60), complex))
    tifffile.imwrite("cut.tif", np.ones((50, 60), "f4"))
    Path("cut.tif").write_bytes(Path("cut.tif").read_bytes()[:3000])
    tifffile.imwrite("lost pages.tif", np.ones((6, 50, 60), "f4"))
    Path("lost pages.tif").write_bytes(Path("lost pages.tif").read_bytes()[:20_000])
    Path("cut.fits").write_bytes(before[:6000])
    Path("notes.txt").write_text("not a frame")
    Path("empty.tif").write_bytes(b"")
    Path("no pages.tif").write_bytes(b"II*\0\0\0\0\0")
    names = {path.name for path in Path().iterdir()}
    for name in [*names - {"good.fits"}, "absent.fits"]:
        assert stack("good.fits", name) == 1, name
        assert f"cannot use {name}: " in capsys.readouterr().err
    for options in ["-o", "good.fits"], ["-o", "a.jpg"], ["-o", "no/a.fits"], ["--sigma", "-1"]:
        assert stack("good.fits", *options) == 2
    assert {path.name for path in Path().iterdir()} == names
    assert Path("good.fits").read_bytes() == before
