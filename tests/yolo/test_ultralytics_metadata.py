import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pynorm.yolo import Decoder

METADATA = {
    "description": "Ultralytics YOLO11n-pose model trained on coco-pose.yaml",
    "task": "pose",
    "imgsz": "[384, 640]",
    "names": "{0: 'person', 1: \"l'été, 007\"}",
    "kpt_shape": "[21, 2]",
    "args": "{'batch': 1, 'nms': False}",
}


def load(change, **options):
    metadata = {key: value for key, value in (METADATA | change).items() if value is not None}
    return Decoder.from_ultralytics(metadata, **options)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"names": '{"1": "l\'été, 007", "0": "person"}'},
        {"names": " ['person', \"l'été, 007\"]\n", "args": None, "end2end": "false"},
        {"names": {0: "person", 1: "l'été, 007"}, "imgsz": [384, 640], "kpt_shape": [21, 2]},
    ],
)
def test_ways_of_writing_give_the_same_decoder(change):
    decoder = load(change)
    assert (decoder.kind, decoder.layout, decoder.activated) == ("v8", "flat", True)
    assert (decoder.task, decoder.keypoint_shape) == ("pose", (21, 2))
    assert (decoder.input_shape, decoder.names) == ((384, 640), ("person", "l'été, 007"))


@pytest.mark.parametrize(
    "change",
    [
        {"end2end": "True"},
        {"end2end": True},
        {"args": "{'nms': True}", "end2end": "False"},
        {"description": "Ultralytics YOLOv10n model"},
    ],
)
def test_exports_that_need_no_nms(change):
    assert load(change).layout == "final"


def test_arguments_override_the_metadata():
    decoder = load({"imgsz": None}, input_shape=(32, 64), normalized=True)
    assert (decoder.input_shape, decoder.normalized) == ((32, 64), True)
    assert load({"imgsz": "320"}).input_shape == (320, 320)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *((key, None) for key in ("task", "imgsz", "names", "kpt_shape")),
        ("task", "classify"),
        ("head", "RTDETRDecoder"),
        ("imgsz", "[640, 0]"),
        ("imgsz", "640x640"),
        ("kpt_shape", "[17, 4]"),
        ("kpt_shape", "[1.5, 3]"),
        ("names", "{}"),
        ("names", "{0: 'a', 2: 'b'}"),
        ("names", "{0: 'a', 1: 'b"),
        ("names", "'person'"),
        ("names", "dict(enumerate('ab'))"),
        pytest.param("names", "[" * 5000, id="nested"),
        pytest.param("names", "[" + "'a'," * 300_000 + "]", id="huge"),
        ("end2end", "1.5"),
        ("args", "[]"),
    ],
)
def test_a_missing_or_unusable_key_is_named(key, value):
    with pytest.raises(ValueError, match=re.escape(repr(key))) as caught:
        load({key: value})
    assert len(str(caught.value)) < 300


def test_metadata_is_never_run(tmp_path):
    with pytest.raises(ValueError, match="'names'"):
        load({"names": f"[open({str(tmp_path / 'made')!r}, 'w').name]"})
    assert not (tmp_path / "made").exists()


def test_metadata_must_be_a_mapping():
    with pytest.raises(TypeError, match="custom_metadata_map"):
        Decoder.from_ultralytics("model.onnx")


@given(st.sampled_from([*METADATA, "end2end"]), st.text("[]{}(),:'0123 -.eTrue\0", max_size=12))
def test_any_text_gives_a_decoder_or_names_its_key(key, text):
    try:
        outcome = load({key: text}).task
    except ValueError as error:
        outcome = str(error)
    assert outcome == "pose" or repr(key) in outcome
