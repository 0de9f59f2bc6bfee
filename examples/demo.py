"""Show pynorm's three jobs on made-up data, each beside plain NumPy, and save a picture."""

import argparse
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from skimage import data
from stack import made_frames

import pynorm
from pynorm import yolo


def milliseconds(call: Callable[[], object]) -> str:
    return f"{min(timeit.repeat(call, number=1, repeat=7)) * 1e3:8.2f} ms"


def combine_a_stack(before: Axes, after: Axes) -> None:
    stack = np.stack(list(made_frames()))
    print(f"\nA stack of frames with cosmic rays: {stack.dtype} {stack.shape}")
    print("  pynorm median      ", milliseconds(lambda: pynorm.median(stack, 0)))
    print("  NumPy median       ", milliseconds(lambda: np.median(stack, 0)))
    clean = pynorm.sigma_clipped_stats(stack, 0, stdfunc="mad_std").mean
    darkest, brightest = pynorm.quantile(clean, [0.01, 0.995], skipna=True)
    for axes, image in (before, pynorm.mean(stack, 0, skipna=True)), (after, clean):
        axes.imshow(image, cmap="gray", vmin=darkest, vmax=brightest)
    before.set_title("A stack's plain mean")
    after.set_title("Its sigma-clipped mean")


def made_up_network_output() -> np.ndarray:
    """What a YOLO11 gives: 8,400 guesses, of which a few hundred crowd round each object."""
    rng = np.random.default_rng(0)
    output = rng.uniform(0, 0.05, (1, 84, 8400)).astype(np.float32)
    eyes_and_nose = [(243, 268, 115, 100), (450, 297, 85, 90), (372, 452, 110, 85)]
    for part, box in enumerate(eyes_and_nose):
        guesses = slice(200 * part, 200 * (part + 1))
        misses = rng.normal(0, 4, (4, 200))
        output[0, :4, guesses] = np.reshape(box, (4, 1)) + misses
        output[0, 4 + part, guesses] = 0.95 - np.abs(misses).sum(0) / 100
    return output


def decode_a_frame(before: Axes, after: Axes) -> None:
    photo, size = data.chelsea(), (640, 640)  # CC0, by Stefan van der Walt
    decoder = yolo.Decoder("v8", size, 80, layout="flat", activated=True)
    output = made_up_network_output()
    print(f"\nA camera frame to boxes: {photo.dtype} {photo.shape}, and a made-up network output")
    print("  pynorm preprocess  ", milliseconds(lambda: yolo.preprocess(photo, size, source="rgb")))
    print("  pynorm detect      ", milliseconds(lambda: decoder.detect(output)))
    before.imshow(yolo.preprocess(photo, size, source="rgb")[0].transpose(1, 2, 0))
    before.set_title("A frame, as a network takes it")
    (found,) = decoder.detect(output, image_shape=photo.shape)
    print(f"  {output.shape[2]} guesses became {len(found.boxes)} boxes")
    after.imshow(photo)
    for x1, y1, x2, y2 in found.boxes:
        after.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color="cyan", lw=2))
    after.set_title("Boxes from a made-up output")


def numpy_group_norm(x: np.ndarray, groups: int) -> np.ndarray:
    """Group norm as one writes it in NumPy, in x's own precision."""
    split = x.reshape(len(x), groups, -1)
    y = (split - split.mean(2, keepdims=True)) / np.sqrt(split.var(2, keepdims=True) + 1e-5)
    return y.reshape(x.shape)


def normalise_features(theirs: Axes, ours: Axes) -> None:
    x = np.random.default_rng(0).normal(40_000, 1, (2, 320, 64, 64)).astype(np.float32)
    exact = numpy_group_norm(x.astype(np.float64), 32)
    print(f"\nGroup norm of a UNet's features, with a mean of 40,000: {x.dtype} {x.shape}")
    for name, norm, axes in (
        ("pynorm", pynorm.group_norm, ours),
        ("NumPy", numpy_group_norm, theirs),
    ):
        errors = np.abs(norm(x, 32) - exact).reshape(64, -1).max(1)
        time = milliseconds(lambda norm=norm: norm(x, 32))
        print(f"  {name:19}", time, f"  worst error {errors.max():.1e}")
        axes.bar(range(64), errors, log=True)
        axes.set(ylim=(1e-8, 1e-1), xlabel="group", title=f"Group norm's error in {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default=Path("build/demo.png"))
    picture = parser.parse_args().picture
    config = pynorm.get_config()
    print(f"pynorm {config['version']} on {config['isa']}, threads: {config['threads']}")

    figure = Figure(figsize=(10, 6.5), layout="constrained")
    panels = figure.subplots(2, 3)
    for job, pair in zip(
        (combine_a_stack, decode_a_frame, normalise_features), panels.T, strict=True
    ):
        job(*pair)
    for axes in panels[:, :2].flat:
        axes.set_axis_off()
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture)
    print(f"\nSaved {picture}")


if __name__ == "__main__":
    main()
