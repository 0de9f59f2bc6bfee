"""Run a YOLO model on a photo or a video, and save it with what was found drawn on.

pynorm prepares each frame, and decodes the boxes, masks, poses or oriented boxes. OpenCV only
reads, draws and writes.

    pip install onnxruntime "opencv-python-headless<5"
    python examples/detect.py yolo11n-seg.onnx street.mp4 -o masks.mp4
    python examples/detect.py yolox_nano.onnx photo.jpg --kind x --names coco.names

A Darknet model runs in OpenCV 4:

    python examples/detect.py yolo-fastest-1.1.cfg yolo-fastest-1.1.weights coco.names photo.jpg
"""

import argparse
import colorsys
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress, pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pynorm import yolo

# COCO's 17 keypoints, joined into the face, the arms and the legs.
SKELETON = [(3, 1, 0, 2, 4), (9, 7, 5, 6, 8, 10), (15, 13, 11, 12, 14, 16), (5, 11), (6, 12)]
VIDEO_CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}


# ---- Models ----


@dataclass
class Model:
    run: Callable[[np.ndarray], Sequence[np.ndarray]]
    decoder: yolo.Decoder[Any]
    names: Sequence[str]
    preparation: dict[str, Any]  # arguments of yolo.preprocess


def class_names(path: Path | None, decoder: yolo.Decoder[Any]) -> Sequence[str]:
    if path is None:
        return decoder.names or [f"class {number}" for number in range(decoder.num_classes)]
    names = path.read_text("utf-8-sig").strip().splitlines()
    if len(names) != decoder.num_classes:
        raise ValueError(f"{path} has {len(names)} names, for {decoder.num_classes} classes")
    return names


def load_onnx(path: Path, kind: str | None, names: Path | None, size: list[int] | None) -> Model:
    import onnxruntime

    try:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors have no closer base in common
        raise ValueError(f"{path} cannot be loaded: {error}") from None
    image, metadata = session.get_inputs()[0], session.get_modelmeta().custom_metadata_map
    if all(isinstance(side, int) for side in image.shape[2:]):
        size = image.shape[2:]
    dtype = np.float16 if image.type == "tensor(float16)" else np.float32
    preparation: dict[str, Any] = {"dtype": dtype, "resize": "letterbox"}

    def run(batch: np.ndarray) -> Sequence[np.ndarray]:
        # Some plain exports also give their raw heads, after the flat output.
        return session.run(None, {image.name: batch})[: 1 if kind else None]

    if kind is None:
        if "task" not in metadata:
            raise ValueError(f"{path} has no Ultralytics metadata: say what it is with --kind")
        decoder = yolo.Decoder.from_ultralytics(metadata, input_shape=size)
    elif size is None:
        raise ValueError(f"{path} takes any size: choose one with --size")
    else:
        shape = run(np.zeros((1, 3, *size), dtype))[0].shape
        classes = shape[1] - 4 if kind == "v8" else shape[-1] - 5
        alone = kind == "v7" and classes == 1
        own = "v5" if kind == "v7" else kind
        decoder = yolo.Decoder(
            own, size, classes, layout="flat", activated=True, objectness_only=alone
        )
        if kind == "x":
            preparation |= {"order": "bgr", "std": 1, "resize": "top_left"}
    return Model(run, decoder, class_names(names, decoder), preparation)


def load_darknet(cfg: Path, weights: Path, names: Path, size: list[int] | None) -> Model:
    if not hasattr(cv2.dnn, "readNetFromDarknet"):
        raise ValueError('this OpenCV cannot read Darknet: pip install "opencv-python-headless<5"')
    decoder = yolo.Decoder.from_darknet(cfg, input_shape=size)
    net = cv2.dnn.readNetFromDarknet(str(cfg), str(weights))
    # The heads are the layers whose outputs OpenCV would itself permute and decode.
    layers = net.getLayerNames()
    heads = [layers[i - 2] for i, name in enumerate(layers) if net.getLayer(name).type == "Region"]

    def run(batch: np.ndarray) -> Sequence[np.ndarray]:
        net.setInput(batch)
        return net.forward(heads)

    return Model(run, decoder, class_names(names, decoder), {"resize": "stretch"})


# ---- Drawing ----


def colour_of(class_id: int) -> tuple[float, float, float]:
    return colorsys.hsv_to_rgb((0.25 + 0.618 * class_id) % 1, 0.6, 255)


def whole_pixels(points: np.ndarray) -> np.ndarray:
    return np.nan_to_num(points).clip(-1e6, 1e6).round().astype(np.int32)


def outline_of(box: np.ndarray) -> np.ndarray:
    if len(box) == 4:
        return whole_pixels(box[[[0, 1], [2, 1], [2, 3], [0, 3]]])
    x, y, width, height, angle = box.tolist()
    return whole_pixels(cv2.boxPoints(((x, y), (width, height), np.degrees(angle))))


def draw_skeleton(frame: np.ndarray, keypoints: np.ndarray, colour: Any, weight: int) -> None:
    points = whole_pixels(keypoints[:, :2]).tolist()
    seen = keypoints[:, 2] > 0.5 if keypoints.shape[1] == 3 else np.ones(len(points), bool)
    for limb in SKELETON if len(points) == 17 else ():
        for a, b in pairwise(limb):
            if seen[a] and seen[b]:
                cv2.line(frame, points[a], points[b], colour, 2 * weight, cv2.LINE_AA)
    for point in compress(points, seen):
        cv2.circle(frame, point, 3 * weight, (255, 255, 255), cv2.FILLED, cv2.LINE_AA)


def draw(frame: np.ndarray, found: Any, labels: list[str]) -> None:
    size = max(0.45, max(frame.shape) / 1600)
    font, weight = cv2.FONT_HERSHEY_SIMPLEX, round(2 * size)
    colours = [colour_of(class_id) for class_id in found.class_ids]
    worst_first = range(len(labels))[::-1]  # so that the best lies on top
    for i in worst_first if isinstance(found, yolo.Segments) else ():
        top, left, pixels = found.masks[i]
        inside = frame[top : top + pixels.shape[0], left : left + pixels.shape[1]]
        inside[pixels] = inside[pixels] // 2 + np.uint8(colours[i]) // 2
    for i in worst_first:
        outline = outline_of(found.boxes[i])
        cv2.polylines(frame, [outline], True, colours[i], 2 * weight)
        if isinstance(found, yolo.Poses):
            draw_skeleton(frame, found.keypoints[i], colours[i], weight)
        (width, height), descent = cv2.getTextSize(labels[i], font, size, weight)
        x, y = outline[outline[:, 1].argmin()].tolist()
        left, bottom = max(0, min(x, frame.shape[1] - width)), max(y, height + 2 * descent)
        top = bottom - height - 2 * descent
        cv2.rectangle(frame, (left, top), (left + width, bottom), colours[i], cv2.FILLED)
        cv2.putText(frame, labels[i], (left, bottom - descent), font, size, 0, weight, cv2.LINE_AA)


# ---- Frames ----


class Pipeline:
    def __init__(self, model: Model, threshold: float) -> None:
        self.model, self.threshold = model, threshold
        self.batch: np.ndarray | None = None
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] += time.perf_counter() - start

    def annotate(self, frame: np.ndarray) -> list[tuple[str, np.ndarray]]:
        """Draws on the frame, and returns each object's label and box."""
        model = self.model
        with self.stage("preprocess"):
            size = model.decoder.input_shape
            self.batch = yolo.preprocess(frame, size, out=self.batch, **model.preparation)
        with self.stage("network"):
            heads = model.run(self.batch)
        with self.stage("detect"):
            (found,) = model.decoder.detect(
                heads,
                score_threshold=self.threshold,
                image_shape=frame.shape,
                resize=model.preparation["resize"],
            )
        with self.stage("draw"):
            labels = [
                f"{model.names[i]} {s:.2f}"
                for i, s in zip(found.class_ids, found.scores, strict=True)
            ]
            draw(frame, found, labels)
        return list(zip(labels, found.boxes, strict=True))


def annotate_photo(pipeline: Pipeline, source: Path, output: Path) -> int:
    if not cv2.haveImageWriter(str(output)):
        raise ValueError(f"{output} must end in .png, .jpg or another picture format")
    with pipeline.stage("read"):
        photo = cv2.imread(str(source))
    if photo is None:
        raise ValueError(f"{source} cannot be read as a picture")
    for label, box in pipeline.annotate(photo):
        print(label, "at", *(f"{length:.0f}" for length in box[:4]), *(f"{a:.2f}" for a in box[4:]))
    with pipeline.stage("write"):
        if not cv2.imwrite(str(output), photo):
            raise ValueError(f"{output} cannot be written")
    return 1


def annotate_video(pipeline: Pipeline, source: Path, output: Path) -> int:
    video = cv2.VideoCapture(str(source))
    has_frame, frame = video.read()
    if not has_frame:
        raise ValueError(f"{source} cannot be read as a picture or a video")
    if output.suffix.lower() not in VIDEO_CODECS:
        raise ValueError(f"{output} must end in one of {', '.join(VIDEO_CODECS)}")
    codec = cv2.VideoWriter.fourcc(*VIDEO_CODECS[output.suffix.lower()])
    writer = cv2.VideoWriter(
        str(output), codec, video.get(cv2.CAP_PROP_FPS) or 25, frame.shape[1::-1]
    )
    if not writer.isOpened():
        raise ValueError(f"{output} cannot be written")
    done, total = 0, max(0, round(video.get(cv2.CAP_PROP_FRAME_COUNT))) or "?"
    try:
        while has_frame:
            objects = len(pipeline.annotate(frame))
            with pipeline.stage("write"):
                writer.write(frame)
            done += 1
            print(f"\rframe {done} of {total}: {objects} found  ", end="", file=sys.stderr)
            with pipeline.stage("read"):
                has_frame, frame = video.read()
    finally:  # an interrupted run still leaves a video that plays
        writer.release()
        print(file=sys.stderr)
    return done


def run(options: argparse.Namespace) -> None:
    if len(options.model) == 3:
        model = load_darknet(*options.model, options.size)
    elif len(options.model) == 1:
        model = load_onnx(*options.model, options.kind, options.names, options.size)
    else:
        raise ValueError("the model is one .onnx file, or a .cfg, a .weights and a .names file")
    source = options.source
    if not source.is_file():
        raise ValueError(f"{source} cannot be read as a picture or a video: there is no such file")
    is_photo = cv2.haveImageReader(str(source))
    output = options.output or Path("detections.png" if is_photo else "detections.mp4")
    if output.exists() and output.samefile(source):
        raise ValueError(f"{output} is the input: choose another name with -o")

    pipeline = Pipeline(model, options.threshold)
    frames = (annotate_photo if is_photo else annotate_video)(pipeline, source, output)
    times = (f"{name} {total / frames * 1e3:.2f}" for name, total in pipeline.seconds.items())
    print(f"ms per frame: {', '.join(times)}\nsaved {output}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path, nargs="+", help="an ONNX file, or Darknet's three")
    parser.add_argument("source", type=Path, help="a photo or a video")
    parser.add_argument("-o", "--output", type=Path, help="by default detections.png or .mp4")
    parser.add_argument("--threshold", type=float, default=0.25, help="the score to exceed")
    parser.add_argument(
        "--kind",
        choices=["v5", "v7", "v8", "x"],
        help="of a flat export that has no Ultralytics metadata",
    )
    parser.add_argument("--names", type=Path, help="a text file with one class on each line")
    parser.add_argument(
        "--size",
        type=int,
        nargs=2,
        metavar=("HEIGHT", "WIDTH"),
        help="of the input, where the model leaves it open",
    )
    try:
        run(parser.parse_args())
    except (OSError, ValueError, ImportError, cv2.error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
