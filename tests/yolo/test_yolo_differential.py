"""Random calls against the references. PYNORM_FUZZ_CASES sets how many; PYNORM_FUZZ_SEED which."""

import numpy as np
import pytest
import reference as ref
import yolo_reference as yolo_ref
from memory import scattered
from test_differential import CASES, FIRST, pick
from yolo_checks import EVERYTHING, Model, assert_equal, assert_everything, assert_region, thin_out

import pynorm
from pynorm import yolo

ODD_VALUES = [np.nan, -np.nan, np.inf, -np.inf, 100, -100, 0.0, -0.0, 1e-42, -1e-42, 6e-8]
THRESHOLDS = [0, 0, 1e-40, 0.001, 0.05, 0.25, 0.25, 0.5, 0.9, 1]
CLASSES = [1, 1, 2, 3, 4, 7, 8, 9, 16, 20, 31, 32, 33, 64, 80, 257]

pytestmark = pytest.mark.usefixtures("restore_threads")


def each_case(check, *arguments):
    for seed in range(FIRST, FIRST + CASES):
        rng = np.random.default_rng(seed)
        pynorm.set_num_threads(pick(rng, [1, 2, 3]))
        try:
            check(rng, *arguments)
        except Exception:
            print(f"PYNORM_FUZZ_SEED={seed} PYNORM_FUZZ_CASES=1 repeats this")
            raise


def sprinkle(rng, array, values=ODD_VALUES):
    chosen = rng.random(array.shape) < pick(rng, [0.002, 0.05, 0.5])
    array[chosen] = rng.choice(values, chosen.sum())


def stow(rng, array):
    if array.dtype.kind in "fiu" and array.dtype.name != "bfloat16" and rng.random() < 0.05:
        array = array.astype(array.dtype.newbyteorder())
    return scattered(array, rng) if rng.random() < 0.4 else array


def check_region(rng, backend):
    rows, cols = (pick(rng, [1, 2, 3, 5, 8, 9, 13]) for _ in range(2))
    shape = (pick(rng, [1, 1, 2]), rows, cols, pick(rng, [1, 2, 3]), 5 + pick(rng, [0, *CLASSES]))
    dtype = pick(rng, [*ref.FLOATS, "float32", "float32", "int8", "uint16", "int32"])
    head = rng.normal(pick(rng, [-4, 0]), pick(rng, [1, 4]), shape)
    if dtype in ref.INTEGERS:
        head = head if dtype != "uint16" else np.abs(head)
    elif rng.random() < 0.3:
        sprinkle(rng, head)
    head = head.astype(ref.dtype_of(dtype))
    options = {
        "scale_xy": pick(rng, [1, 1.05, 2]),
        "new_coords": dtype in ref.FLOATS and rng.random() < 0.25,
        "softmax": rng.random() < 0.3,
        "object_threshold": pick(rng, THRESHOLDS),
        "class_threshold": pick(rng, THRESHOLDS),
    }
    if options["new_coords"]:
        head = yolo_ref.sigmoid(head.astype(float)).astype(head.dtype)
    anchors, size = rng.uniform(1, 400, (shape[3], 2)), (8 * rows, 8 * cols)
    array, layout = yolo_ref.lay_out(head, pick(rng, yolo_ref.LAYOUTS))
    out = None
    if rng.random() < 0.3:
        result = head.dtype if dtype in ref.FLOATS else np.result_type(dtype, np.float32)
        out = stow(rng, np.full((shape[0], rows * cols * shape[3], shape[4]), 77, result))
    table = yolo.region(
        stow(rng, array),
        anchors,
        input_shape=size,
        layout=layout,
        out=out,
        backend=backend,
        **options,
    )
    assert_region(table, head, anchors, size, **options)


def check_nms(rng):
    count = pick(rng, [0, 1, 2, 15, 17, 40, 40, 100, 100, 300, 700])
    boxes = yolo_ref.corners(
        rng.normal(0, pick(rng, [1, 10, 50]), (count, 2)), rng.uniform(-2, 30, (count, 2))
    )
    scores = rng.normal(size=count) * 10
    boxes, scores = (each.round() if rng.random() < 0.3 else each for each in (boxes, scores))
    if rng.random() < 0.3:
        sprinkle(rng, scores)
        sprinkle(rng, boxes, ODD_VALUES[:8])
    boxes, scores = (each.astype(ref.dtype_of(pick(rng, ref.FLOATS))) for each in (boxes, scores))
    class_ids = pick(rng, [None, rng.integers(-1, 2, count), rng.integers(30, size=count) << 58])
    threshold, most = pick(rng, [0, 0.25, 0.45, 0.5, 0.7, 1]), pick(rng, [None, None, 1, 20, 300])
    kept = yolo.nms(
        stow(rng, boxes), stow(rng, scores), threshold, class_ids=class_ids, max_detections=most
    )
    measured = boxes if boxes.dtype == np.float64 else boxes.astype(np.float32)
    np.testing.assert_array_equal(kept, yolo_ref.nms(measured, scores, threshold, class_ids, most))


def check_detect(rng):
    kind = pick(rng, ["v2", "v3", "v5", "v8", "v8"])
    dtype = pick(rng, [*ref.FLOATS, "float32", "int8", "uint8", "uint16", "int16"])
    model = Model.make(
        rng,
        kind,
        dtype,
        grid=(pick(rng, [1, 2, 3]), pick(rng, [1, 2, 3, 5, 9])),
        scales=pick(rng, [1, 2, 2, 3]),
        classes=pick(rng, CLASSES),
        images=pick(rng, [1, 1, 1, 2]),
        activated=rng.random() < 0.4,
        mean=pick(rng, [-8, -5, -2, 1]),
        anchor_counts=rng.integers(1, 4, 3),
    )
    odd = dtype in ref.FLOATS and rng.random() < 0.25
    for head in model.heads if odd else []:
        sprinkle(rng, head, [np.nan, -np.nan, -0.0, 1, 1e-42] if model.activated else ODD_VALUES)
    multi_label = model.classes <= 20 and rng.random() < 0.5
    everything = model.detect(multi_label=multi_label, **EVERYTHING)
    if not odd:
        for found, *expected in zip(everything, *model.decode_everything(), strict=True):
            assert_everything(found, *expected, multi_label)

    # The shortcut, in another layout and anywhere in memory, gives exactly what that implies.
    options = {
        "score_threshold": pick(rng, [*THRESHOLDS, *everything[0].scores[:6]]),
        "iou_threshold": pick(rng, [0, 0.45, 0.7]),
        "class_agnostic": rng.random() < 0.3,
        "max_detections": pick(rng, [1, 30, 30, 100]),
    }
    batch = model.detect(
        pick(rng, yolo_ref.LAYOUTS[: 2 if kind == "v8" else 4]),
        split=kind == "v8" and rng.random() < 0.5,
        place=lambda head: stow(rng, head),
        multi_label=multi_label,
        **options,
    )
    for found, whole in zip(batch, everything, strict=True):
        assert_equal(found, thin_out(whole, **options))


def test_region(backend):
    each_case(check_region, backend)


def test_nms(isa):
    each_case(check_nms)


def test_detect(isa):
    each_case(check_detect)
