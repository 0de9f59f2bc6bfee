"""The work round a network, for a 1080p frame. A YOLOX runs in ONNX Runtime in each pass.

That network only leaves the caches and the cores as a real one would. The outputs that are decoded
are made up, and are copied afresh in each pass, as a runtime would have just written them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.programs.harness import Program, Stopwatch, Unavailable, Variant, need
from benchmarks.programs.threads import floats, yolox
from pynorm import yolo

OPENCV = "OpenCV + NumPy"


def network() -> Callable[[], object]:
    return partial(yolox(), floats(1, 3, 416, 416))


def frames() -> Any:
    need("cv2")
    return need("benchmarks.frames")


def in_a_loop(
    part: str,
    ours: Callable[..., object],
    name: str,
    theirs: Callable[..., object],
    *arrays: np.ndarray,
) -> Program:
    run_network, fresh = network(), [each.copy() for each in arrays]

    def variant(who: str, call: Callable[..., object]) -> Variant:
        def run_once(watch: Stopwatch) -> None:
            run_network()
            for target, source in zip(fresh, arrays, strict=True):
                target[...] = source
            with watch(part):
                call(*fresh)

        return Variant(who, run_once)

    return Program([variant("pynorm", ours), variant(name, theirs)], 0.8)


def preparing(
    source: str, shape: tuple[int, int] = (1080, 1920), fill: int | None = None
) -> Program:
    """The peer paints its padding once, and with no `fill` so does pynorm."""
    peer = frames()
    frame = peer.frame(source, shape)
    placement = yolo.place(frame, (640, 640), source=source)
    out = yolo.preprocess(frame, placement)

    def ours(pixels: np.ndarray) -> np.ndarray:
        return yolo.preprocess(pixels, placement, fill=fill, out=out)

    theirs = peer.opencv_preprocess(placement)
    # The peer shrinks chroma to half the result's size, which blurs its colours.
    assert np.abs(ours(frame) - theirs(frame)).mean() < (0.5 if source == "bgr" else 3) / 255
    return in_a_loop("preprocess", ours, OPENCV, theirs, frame)


def decoding(task: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    peer, classes = frames(), 80 if task == "segment" else 1
    decoder = yolo.Decoder("v8", (640, 640), classes, layout="flat", activated=True, task=task)

    def theirs(table: np.ndarray, *prototypes: np.ndarray) -> Any:
        *found, fields = peer.opencv_boxes(table[0], classes)
        if task == "pose":
            return *found, peer.opencv_keypoints(fields)
        return *found, peer.opencv_masks(found[0], fields, prototypes[0][0])

    return lambda *heads: decoder.detect(heads, image_shape=peer.FRAME_SHAPE)[0], theirs


def assert_alike(found: Any, expected: Any) -> None:
    np.testing.assert_allclose(found.boxes, expected[0], atol=1e-3)
    if isinstance(found, yolo.Poses):
        np.testing.assert_allclose(found.keypoints, expected[3], atol=1e-3)
    for mask, pixels in zip(getattr(found, "masks", ()), expected[3], strict=False):
        assert np.mean(mask.pixels != pixels) < 1e-4


def masks(count: int) -> Program:
    """Only pynorm's time includes reading the boxes, from a final output."""
    peer = frames()
    table, prototypes = peer.outputs("segment", count)
    boxes, scores, ids, weights = peer.opencv_boxes(table[0], 80)
    rows = np.column_stack([boxes * peer.GAIN + (0, peer.TOP) * 2, scores, ids, weights])[None]
    decoder = yolo.Decoder("v26", (640, 640), 80, layout="final", activated=True, task="segment")

    def ours(cells: np.ndarray) -> Any:
        return decoder.detect([rows, cells], image_shape=peer.FRAME_SHAPE)[0]

    def theirs(cells: np.ndarray) -> Any:
        return peer.opencv_masks(boxes, weights, cells[0])

    assert len(boxes) == count
    assert_alike(ours(prototypes), (boxes, scores, ids, theirs(prototypes)))
    return in_a_loop("masks", ours, OPENCV, theirs, prototypes)


def oriented(count: int) -> Program:
    peer = frames()
    boxes, scores = peer.turned_boxes(count)
    if not (theirs := peer.ultralytics_nms()):
        raise Unavailable("ultralytics and torch")
    ours = partial(yolo.nms, iou_threshold=peer.IOU, oriented=True)
    np.testing.assert_array_equal(ours(boxes, scores), theirs(boxes, scores))
    return in_a_loop("oriented NMS", ours, "Ultralytics", theirs, boxes, scores)


def whole_frame(task: str) -> Program:
    peer, run_network = frames(), network()
    frame, heads = peer.frame("bgr"), peer.outputs(task, 10)
    placement = yolo.place(frame, (640, 640))
    out = yolo.preprocess(frame, placement)
    ours, theirs = decoding(task)
    assert_alike(ours(*heads), theirs(*heads))
    fresh = [each.copy() for each in (frame, *heads)]

    def variant(who: str, prepare: Callable[..., object], decode: Callable[..., object]) -> Variant:
        def run_once(watch: Stopwatch) -> None:
            fresh[0][...] = frame
            with watch("preprocess"):
                prepare(fresh[0])
            run_network()
            for target, source in zip(fresh[1:], heads, strict=True):
                target[...] = source
            with watch("detect"):
                decode(*fresh[1:])
            watch.samples["both"].append(
                watch.samples["preprocess"][-1] + watch.samples["detect"][-1]
            )

        return Variant(who, run_once)

    prepare = partial(yolo.preprocess, input_shape=placement, fill=None, out=out)
    return Program(
        [
            variant("pynorm", prepare, ours),
            variant(OPENCV, peer.opencv_preprocess(placement), theirs),
        ],
        0.8,
    )


PROGRAMS: dict[str, Callable[[], Program]] = {
    "1080p BGR to 640²": partial(preparing, "bgr"),
    "1080p BGR to 640², padding and all": partial(preparing, "bgr", fill=114),
    "1080p YUYV to 640²": partial(preparing, "yuyv"),
    "1080p NV12 to 640²": partial(preparing, "nv12"),
    "1200×1600 BGR to 640²": partial(preparing, "bgr", (1200, 1600)),
    "1200×1600 NV12 to 640²": partial(preparing, "nv12", (1200, 1600)),
    "10 masks at 1080p": partial(masks, 10),
    "50 masks at 1080p": partial(masks, 50),
    "100 oriented boxes": partial(oriented, 100),
    "2000 oriented boxes": partial(oriented, 2000),
    "a 1080p frame to 10 masks": partial(whole_frame, "segment"),
    "a 1080p frame to 10 poses": partial(whole_frame, "pose"),
}
