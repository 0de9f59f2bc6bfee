"""Combine aligned FITS or TIFF frames into one clean image, by a clipped mean or a median.

Saves the result, and a picture of it beside the plain mean. With no frames, it makes some.

A file may hold several frames, as a FITS cube or a TIFF with pages. Of a FITS file only the first
image is read, and a cube of exactly three planes is taken for one colour frame. NaN and infinite
pixels are left out. A stack that is larger than --memory waits in temporary files beside the
output, and is combined a band of rows at a time. Needs astropy, tifffile, matplotlib and tqdm.
"""

import argparse
import logging
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from astropy.io import fits
from matplotlib.figure import Figure
from tqdm import tqdm

import pynorm

TIFF_SUFFIXES, FITS_SUFFIXES = (".tif", ".tiff"), (".fits", ".fit", ".fts")
METHODS = {"clip": "Sigma-clipped mean", "median": "Median"}


class FrameError(Exception):
    """Its message names the file."""


def fits_frames(path: Path) -> Iterator[np.ndarray]:
    with fits.open(path, memmap=False) as units:
        images = [unit for unit in units if unit.is_image and len(unit.shape) >= 2]
        if not images:
            raise ValueError("it holds no image")
        image = images[0]  # later ones are usually its errors and flags
        if image.shape[:-2] == (3,):
            yield np.moveaxis(image.section[...], 0, -1)
        else:
            yield from (image.section[(*index, ...)] for index in np.ndindex(image.shape[:-2]))


def raise_logged_errors(record: logging.LogRecord) -> bool:
    """Where a file's later pages are lost, tifffile only logs an error, and gives the others."""
    if record.levelno >= logging.ERROR:
        raise ValueError(record.getMessage())
    return True


def tiff_frames(path: Path) -> Iterator[np.ndarray]:
    with tifffile.TiffFile(path) as file:
        # ImageJ describes only the first page of a large stack, and stores the others behind it.
        if file.series[0].is_truncated:
            yield from tifffile.memmap(path, mode="r").reshape(-1, *file.pages[0].shape)
            return
        for page in file.pages:
            if not page.is_reduced:  # a thumbnail
                pixels = page.asarray()
                yield np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else pixels


def read_frames(paths: list[Path]) -> Iterator[np.ndarray]:
    """One at a time, each as (height, width) or (height, width, channels)."""
    shape = None
    for path in tqdm(paths, "reading", unit="file"):
        try:
            for frame in (tiff_frames if path.suffix.lower() in TIFF_SUFFIXES else fits_frames)(
                path
            ):
                shape = shape or frame.shape
                if frame.shape != shape:
                    raise ValueError(f"it has shape {frame.shape}, but {paths[0]} has {shape}")
                if frame.dtype.kind not in "buif" or not frame.size:
                    raise ValueError(f"it holds {frame.size} pixels of {frame.dtype}")
                yield frame
        except Exception as error:  # the readers raise many types on damaged files
            raise FrameError(f"cannot use {path}: {error}") from None


def made_frames(count: int = 15, side: int = 240) -> Iterator[np.ndarray]:
    """A galaxy among stars, with noise, cosmic rays, a satellite's trail and dead patches."""
    rng = np.random.default_rng(1)
    y, x = np.mgrid[:side, :side] - side / 2
    scene = 200 + 260 * np.exp(-np.hypot(0.8 * x + 0.6 * y, 2.2 * (0.8 * y - 0.6 * x)) / 24)
    for row, column in rng.uniform(-side / 2, side / 2, (45, 2)):
        scene += 70 * rng.pareto(1.5) * np.exp(-((y - row) ** 2 + (x - column) ** 2) / 4)
    for index in range(count):
        frame = rng.poisson(scene).astype(np.float32)
        frame[rng.random(frame.shape) < 0.0006] += 3000
        if index == 4:
            frame += 1500 * np.exp(-((y + 0.35 * x + 50) ** 2))
        top, left = rng.integers(0, side - 12, 2)
        frame[top : top + 12, left : left + 12] = np.nan
        yield frame


class FrameOnDisk:
    """Bare pixels in C order, from which a slice reads only its rows."""

    def __init__(self, frame: np.ndarray, path: Path) -> None:
        self.path, self.row = path, np.dtype((frame.dtype, frame.shape[1:]))
        frame.tofile(path)

    def __getitem__(self, rows: slice) -> np.ndarray:
        offset = rows.start * self.row.itemsize
        return np.fromfile(self.path, self.row, rows.stop - rows.start, offset=offset)


class Stack:
    """Frames in memory while they fit in half of it, and then in files."""

    def __init__(self, frames: Iterator[np.ndarray], memory: float, folder: Path) -> None:
        self.memory = memory
        self.frames: list[np.ndarray | FrameOnDisk] = []
        self.dtype, held = np.dtype(bool), 0
        for frame in frames:
            self.shape, self.dtype = frame.shape, np.result_type(self.dtype, frame.dtype)
            held += frame.nbytes
            if held <= memory / 2:
                self.frames.append(frame)
            else:
                self.frames.append(FrameOnDisk(frame, folder / str(len(self.frames))))

    def bands(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Some rows of every frame, in the other half of the memory. One array serves them all."""
        row_bytes = len(self.frames) * np.prod(self.shape[1:]) * self.dtype.itemsize
        height = int(np.clip(self.memory / 2 // row_bytes, 1, self.shape[0]))
        room = np.empty((len(self.frames), height, *self.shape[1:]), self.dtype)
        for top in tqdm(range(0, self.shape[0], height), "combining", unit="band"):
            rows, band = slice(top, top + height), room[:, : self.shape[0] - top]
            for part, frame in zip(band, self.frames, strict=True):
                part[...] = frame[rows]
                if part.dtype.kind == "f":
                    part[np.isinf(part)] = np.nan
            yield rows, band


def combine(stack: Stack, method: str, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """The clean image, and the plain mean."""
    clean, plain = np.empty((2, *stack.shape), np.result_type(stack.dtype, np.float32))
    for rows, band in stack.bands():
        plain[rows] = pynorm.mean(band, 0, skipna=True)
        if method == "median":
            clean[rows] = pynorm.median(band, 0, skipna=True)
        else:
            # Among a few frames, one cosmic ray would inflate the std enough to hide behind it.
            clean[rows] = pynorm.sigma_clipped_stats(band, 0, sigma=sigma, stdfunc="mad_std").mean
    return clean, plain


def save(path: Path, image: np.ndarray) -> None:
    if path.suffix.lower() in TIFF_SUFFIXES:
        is_colour = image.shape[2:] in ((3,), (4,))
        planes = {"planarconfig": "contig"} if image.ndim == 3 else {}
        tifffile.imwrite(path, image, photometric="rgb" if is_colour else "minisblack", **planes)
    else:
        fits.writeto(path, np.moveaxis(image, -1, 0) if image.ndim == 3 else image, overwrite=True)


def draw(path: Path, images: dict[str, np.ndarray], first_row_on_top: bool) -> None:
    """Both in grey, on the scale of the last, with the faint parts stretched."""
    greys = [pynorm.mean(np.atleast_3d(image), 2) for image in images.values()]
    black, white = np.nan_to_num(pynorm.quantile(greys[-1], [0.05, 0.998], skipna=True))
    figure = Figure(figsize=(6.4, 3.5), layout="constrained")
    for axes, title, grey in zip(figure.subplots(1, 2), images, greys, strict=True):
        shown = np.arcsinh(4 * np.clip((grey - black) / (white - black or 1), 0, 1))
        origin = "upper" if first_row_on_top else "lower"
        axes.imshow(shown, "gray", vmin=0, vmax=np.arcsinh(4), origin=origin)
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(path, dpi=100)


def positive(text: str) -> float:
    if not 0 < float(text) < np.inf:
        raise argparse.ArgumentTypeError(f"must be a positive number, not {text}")
    return float(text)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("frames", nargs="*", type=Path)
    parser.add_argument("-o", "--output", type=Path, default="stacked.fits", help="FITS or TIFF")
    parser.add_argument("--method", choices=METHODS, default="clip")
    parser.add_argument("--sigma", type=positive, default=3, help="where to clip (default: 3)")
    parser.add_argument("--memory", type=positive, default=1000, help="MB (default: 1000)")
    options = parser.parse_args()
    output, picture = options.output, options.output.with_suffix(".png")
    if output.suffix.lower() not in TIFF_SUFFIXES + FITS_SUFFIXES:
        parser.error(f"{output} must end in one of {', '.join(FITS_SUFFIXES + TIFF_SUFFIXES)}")
    if not output.parent.is_dir():
        parser.error(f"{output.parent} is not a folder")
    if output.exists() and any(p.exists() and p.samefile(output) for p in options.frames):
        parser.error(f"{output} is one of the frames, and would be overwritten")
    warnings.filterwarnings("error", "File may have been truncated")  # astropy's
    tifffile.logger().addFilter(raise_logged_errors)

    frames = read_frames(options.frames) if options.frames else made_frames()
    try:
        with tempfile.TemporaryDirectory(prefix=".frames-", dir=output.parent) as folder:
            stack = Stack(frames, options.memory * 1e6, Path(folder))
            clean, plain = combine(stack, options.method, options.sigma)
        save(output, clean)
        is_tiff = any(path.suffix.lower() in TIFF_SUFFIXES for path in options.frames)
        draw(picture, {"Plain mean": plain, METHODS[options.method]: clean}, is_tiff)
    except (FrameError, OSError) as error:
        print(f"\n{error}", file=sys.stderr)
        return 1
    sys.stdout.reconfigure(errors="backslashreplace")  # file names can hold any bytes
    print(f"Combined {len(stack.frames)} frames into {output}; {picture} shows the result")
    return 0


if __name__ == "__main__":
    sys.exit(main())
