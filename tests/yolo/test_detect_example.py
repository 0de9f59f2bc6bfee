import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.peer

SCRIPT = Path(__file__).parents[2] / "examples" / "detect.py"


@pytest.fixture
def run(test_data):
    def call(photo, output, cfg="yolo-fastest-1.1.cfg"):
        files = [
            test_data / "yolo" / name for name in (cfg, "yolo-fastest-1.1.weights", "coco.names")
        ]
        command = [sys.executable, SCRIPT, *files, photo, "-o", output]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return call


def test_finds_and_frames_the_astronaut(run, tmp_path):
    import cv2
    import skimage.data

    photo = skimage.data.astronaut()[..., ::-1]
    cv2.imwrite(str(tmp_path / "in.png"), photo)
    result = run(tmp_path / "in.png", tmp_path / "out.png")
    label, score, _, *box = result.stdout.splitlines()[0].split()
    assert (label, float(score)) == ("person", pytest.approx(0.836, abs=0.02))
    np.testing.assert_allclose(np.float32(box), [18, 67, 365, 503], atol=4)
    changed = (cv2.imread(str(tmp_path / "out.png")) != photo).any(-1)
    x1, y1, x2, y2 = map(int, box)
    assert changed[y2, x1:x2].all()
    assert not changed[y1 + 9 : y2 - 9, x1 + 9 : x2 - 9].any()


@pytest.mark.parametrize(
    ("cfg", "words"),
    [("yolo-fastest-1.1.cfg", "cannot be read as a picture"), ("yolo-fastest-1.1.weights", "1 MB")],
)
def test_wrong_files_get_a_message(run, tmp_path, cfg, words):
    result = run(tmp_path / "absent.png", tmp_path / "out.png", cfg)
    assert result.returncode == 1
    assert words in result.stderr
    assert "Traceback" not in result.stderr


def example(*arguments):
    command = [sys.executable, SCRIPT, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_video_through_a_trained_yolox(test_data, tmp_path):
    import cv2
    import skimage.data

    writer = cv2.VideoWriter(
        str(tmp_path / "in.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 5, (448, 300)
    )
    for shift in range(3):
        writer.write(skimage.data.chelsea()[:, shift : shift + 448, ::-1].copy())
    writer.release()
    arguments = (
        test_data / "yolox" / "yolox_nano.onnx",
        tmp_path / "in.avi",
        "-o",
        tmp_path / "out.mp4",
    )
    assert "--kind" in example(*arguments).stderr
    result = example(*arguments, "--kind", "x")
    assert "frame 3 of 3: 1 found" in result.stderr
    assert all(stage in result.stdout for stage in ("preprocess", "network", "detect"))
    assert cv2.VideoCapture(str(tmp_path / "out.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 3


def constant_model(path, task, outputs):
    """An Ultralytics export of 64 x 64 pixels that always gives these outputs."""
    from onnx import TensorProto, helper, numpy_helper, save

    names = [f"output{i}" for i in range(len(outputs))]
    nodes = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.float32(value)))
        for name, value in zip(names, outputs, strict=True)
    ]
    image = helper.make_tensor_value_info("images", TensorProto.FLOAT, (1, 3, 64, 64))
    results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
    graph = helper.make_graph(nodes, "constant", [image], results)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
    metadata = {"task": task, "names": "{0: 'thing'}", "end2end": "True", "kpt_shape": "[17, 3]"}
    helper.set_model_props(model, metadata)
    save(model, path)


BOX = [10, 20, 50, 60, 0.9, 0]
LEFT_HALF = np.broadcast_to(np.repeat([1, -1], 8), (1, 32, 16, 16))
SHOULDERS = [0, 0, 0] * 5 + [20, 40, 1, 40, 40, 1] + [30, 50, 0] * 10


@pytest.mark.parametrize(
    ("task", "outputs", "drawn", "bare"),
    [
        ("segment", [[[BOX + [1] * 32]], LEFT_HALF], (40, 20), (40, 40)),
        ("pose", [[[BOX + SHOULDERS]]], (40, 30), (50, 30)),
        ("obb", [[[[32, 32, 40, 14.14, 0.9, 0, np.pi / 4]]]], (37, 27), (20, 44)),
    ],
)
def test_each_task_is_drawn(tmp_path, task, outputs, drawn, bare):
    import cv2

    constant_model(tmp_path / "model.onnx", task, outputs)
    cv2.imwrite(str(tmp_path / "in.png"), np.zeros((640, 640, 3), np.uint8))
    result = example(tmp_path / "model.onnx", tmp_path / "in.png", "-o", tmp_path / "out.png")
    assert result.stdout.startswith("thing 0.90 at"), result.stderr
    changed = cv2.imread(str(tmp_path / "out.png"))[::10, ::10].any(-1)
    assert (changed[drawn], changed[bare]) == (True, False)
