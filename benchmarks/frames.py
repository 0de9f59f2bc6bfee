"""A 1080p frame, a model's outputs for it, and tuned OpenCV and NumPy code for each step.

The peers allocate their buffers once, paint the padding once, and work only inside each box.
"""

import importlib.metadata
import importlib.util
import os
import tempfile
from collections.abc import Callable
from typing import Any
from unittest import mock

import cv2
import numpy as np

FRAME_SHAPE, SIDE = (1080, 1920), 640
GAIN, ROWS, TOP = 1 / 3, 360, 140  # the letterbox
SCORE, IOU = 0.25, 0.45


def frame(source: str, shape: tuple[int, int] = FRAME_SHAPE) -> np.ndarray:
    coarse = np.random.default_rng(0).integers(60, 200, (27, 48, 3), np.uint8)
    picture = cv2.resize(coarse, shape[::-1])
    if source == "bgr":
        return picture
    planar = cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420)
    planar[shape[0] :] = planar[shape[0] :].reshape(2, -1).T.reshape(-1, shape[1])
    return planar


def opencv_preprocess(source: str, rows: int = ROWS) -> Callable[[np.ndarray], np.ndarray]:
    blob, top = np.full((1, 3, SIDE, SIDE), 114 / 255, np.float32), (SIDE - rows) // 2
    small, planes = np.empty((rows, SIDE, 3), np.uint8), list(np.empty((3, rows, SIDE), np.uint8))

    def run(picture: np.ndarray) -> np.ndarray:
        if source == "nv12":  # shrinking first leaves fewer colours to convert
            height = len(picture) * 2 // 3
            luma = cv2.resize(picture[:height], (SIDE, rows))
            chroma = picture[height:].reshape(height // 2, -1, 2)
            chroma = cv2.resize(chroma, (SIDE // 2, rows // 2))
            cv2.cvtColorTwoPlane(luma, chroma, cv2.COLOR_YUV2BGR_NV12, small)
        else:
            cv2.resize(picture, (SIDE, rows), small)
        for plane, target in zip(cv2.split(small, planes), blob[0, ::-1], strict=True):
            np.multiply(plane, np.float32(1 / 255), out=target[top : top + rows])
        return blob

    return run


def outputs(task: str, objects: int) -> list[np.ndarray]:
    """A flat export's. Each object is 90 to 540 pixels a side, and eight boxes find it."""
    rng = np.random.default_rng(0)
    classes, extras = {"segment": (80, 32), "pose": (1, 51)}[task]
    table = rng.uniform(0, 0.01, (4 + classes + extras, 8400))
    sizes = rng.uniform(30, 180, (objects, 2))
    centres = rng.uniform(sizes / 2 + (4, TOP + 4), (SIDE - 4, TOP + ROWS - 4) - sizes / 2)
    for number, first in enumerate(rng.choice(8400 // 8, objects, replace=False) * 8):
        found = table[:, first : first + 8]
        found[:4] = np.r_[centres[number], sizes[number]][:, None] + rng.normal(0, 1, (4, 8))
        found[4 + number % classes] = rng.uniform(0.3, 0.9, 8)
        found[4 + classes :] = rng.normal(size=(extras, 8))
        if task == "pose":
            found[5:] = rng.uniform((0, TOP, 0) * 17, (SIDE, TOP + ROWS, 1) * 17, (8, 51)).T
    heads = [table[None].astype(np.float32)]
    if task == "segment":
        coarse = rng.normal(size=(32, 20, 20)).astype(np.float32)
        heads.append(np.array([[cv2.resize(each, (160, 160)) for each in coarse]]))
    return heads


def opencv_boxes(table: np.ndarray, classes: int) -> tuple[np.ndarray, ...]:
    """Boxes in the frame, scores, classes, and the fields after the classes."""
    best = table[4 : 4 + classes].max(0)
    passing = np.flatnonzero(best > SCORE)
    rows, scores = table[:, passing].T, best[passing]
    ids = rows[:, 4 : 4 + classes].argmax(1).astype(np.int32)
    rows[:, :2] -= rows[:, 2:4] / 2
    kept = cv2.dnn.NMSBoxesBatched(rows[:, :4].astype(np.float64), scores, ids, SCORE, IOU)
    rows = rows[kept]
    rows[:, 2:4] += rows[:, :2]
    boxes = ((rows[:, :4] - (0, TOP) * 2) / GAIN).clip(0, FRAME_SHAPE[::-1] * 2)
    return boxes, scores[kept], ids[kept], rows[:, 4 + classes :]


def opencv_masks(
    boxes: np.ndarray, weights: np.ndarray, prototypes: np.ndarray
) -> list[np.ndarray]:
    """A cell is exactly 12 pixels here, so a plain resize of a crop samples the right places."""
    zoom, masks = round(4 / GAIN), []
    edges = np.ceil(boxes).astype(int) + (0, round(TOP / GAIN)) * 2
    for (x1, y1, x2, y2), coefficients in zip(edges.tolist(), weights, strict=True):
        left, top = max(0, (x1 - zoom // 2) // zoom), max(0, (y1 - zoom // 2) // zoom)
        crop = prototypes[
            :, top : (y2 + zoom // 2) // zoom + 1, left : (x2 + zoom // 2) // zoom + 1
        ]
        logits = (coefficients @ crop.reshape(32, -1)).reshape(crop.shape[1:])
        large = cv2.resize(logits, None, fx=zoom, fy=zoom)
        masks.append(
            large[y1 - top * zoom : y2 - top * zoom, x1 - left * zoom : x2 - left * zoom] > 0
        )
    return masks


def opencv_keypoints(fields: np.ndarray) -> np.ndarray:
    points = fields.reshape(-1, 17, 3)
    points[..., :2] = ((points[..., :2] - (0, TOP)) / GAIN).clip(0, FRAME_SHAPE[::-1])
    return points


def turned_boxes(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Ten oriented boxes round each object of a 1024 x 1024 picture, and their scores."""
    rng = np.random.default_rng(0)
    objects = rng.uniform((0, 0, 20, 10, 0), (1024, 1024, 90, 40, np.pi), (count // 10, 5))
    boxes = objects.repeat(10, 0) + rng.normal(0, (3, 3, 2, 1, 0.05), (count, 5))
    return boxes.astype(np.float32), rng.uniform(0.25, 1, count).astype(np.float32)


def ultralytics_nms() -> Callable[[np.ndarray, np.ndarray], Any] | None:
    """Its oriented NMS, if `pip install --no-deps ultralytics` has been run. It is AGPL."""
    if not all(map(importlib.util.find_spec, ["ultralytics", "torch"])):
        return None
    import torch

    # Importing it would limit torch to one thread, look for a network, and ask for torchvision.
    threads, real_version = torch.get_num_threads(), importlib.metadata.version
    os.environ.setdefault("YOLO_OFFLINE", "true")
    os.environ.setdefault("YOLO_CONFIG_DIR", tempfile.gettempdir())
    with (
        mock.patch.dict(os.environ),
        mock.patch(
            "importlib.metadata.version",
            lambda name: "0.0" if name == "torchvision" else real_version(name),
        ),
    ):
        from ultralytics.utils.metrics import batch_probiou
        from ultralytics.utils.nms import TorchNMS
    torch.set_num_threads(threads)
    return lambda boxes, scores: TorchNMS.fast_nms(
        torch.from_numpy(boxes), torch.from_numpy(scores), IOU, iou_func=batch_probiou
    )
