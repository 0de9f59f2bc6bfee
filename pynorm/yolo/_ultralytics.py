"""Reads what decoding needs from the metadata of an Ultralytics export."""

import ast
import re
from collections.abc import Mapping
from typing import Any

from .. import _native
from . import _settings

MAX_CHARACTERS = 1_000_000  # of one value
_FLAGS = {"true": True, "false": False}


def _unusable(key: str, value: object, needed: str) -> ValueError:
    text = repr(value)
    shown = text if len(text) <= 80 else text[:77] + "..."
    return ValueError(f"metadata[{key!r}] is {shown}; {needed} is needed")


def _value(metadata: Mapping[str, object], key: str, needed: str) -> Any:
    """ONNX holds each value as the text of a Python literal; a metadata.yaml holds it parsed."""
    if key not in metadata:
        raise ValueError(f"metadata has no {key!r}, which should be {needed}")
    value = metadata[key]
    if not isinstance(value, str):
        return value
    if len(value) > MAX_CHARACTERS:
        raise _unusable(key, value[:100], f"at most {MAX_CHARACTERS} characters of text")
    if (text := value.strip()).lower() in _FLAGS:
        return _FLAGS[text.lower()]
    try:
        return ast.literal_eval(text)  # which reads literals alone, and runs nothing
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        raise _unusable(key, value, needed) from None


def _names(metadata: Mapping[str, object]) -> list[str]:
    needed = "a name for each class from 0, as in {0: 'person', 1: 'bicycle'}"
    names = _value(metadata, "names", needed)
    if isinstance(names, dict):
        by_number = {str(number): name for number, name in names.items()}
        names = [by_number.get(str(number)) for number in range(len(names))]
    # YAML reads a class called 7 as a number.
    is_list = isinstance(names, list | tuple) and len(names) > 0
    if not is_list or not all(isinstance(name, str | int | float) for name in names):
        raise _unusable("names", metadata["names"], needed)
    return [str(name) for name in names]


def _input_shape(metadata: Mapping[str, object]) -> tuple[int, int]:
    needed = "[height, width], or else the argument input_shape"
    size = _value(metadata, "imgsz", needed)
    try:
        return _native.checked_sides(size if _native.is_sequence(size) else (size, size), "imgsz")
    except (TypeError, ValueError):
        raise _unusable("imgsz", metadata["imgsz"], needed) from None


def _keypoint_shape(metadata: Mapping[str, object]) -> tuple[int, int]:
    needed = "[points, 2] or [points, 3]"
    shape = _value(metadata, "kpt_shape", needed)
    try:
        return _settings.keypoint_shape(shape)
    except (TypeError, ValueError):
        raise _unusable("kpt_shape", metadata["kpt_shape"], needed) from None


def _is_final(metadata: Mapping[str, object], model: str) -> bool:
    if "args" in metadata:
        arguments = _value(metadata, "args", "a dict of the export's arguments")
        if not isinstance(arguments, dict):
            raise _unusable("args", metadata["args"], "a dict of the export's arguments")
        if arguments.get("nms") is True:  # suppression is part of the graph
            return True
    if "end2end" not in metadata:  # exports older than that key
        return "v10" in model
    if not isinstance(final := _value(metadata, "end2end", "True or False"), bool):
        raise _unusable("end2end", metadata["end2end"], "True or False")
    return final


def read(metadata: Mapping[str, object], *, needs_input_shape: bool) -> dict[str, Any]:
    """Arguments for `Decoder`."""
    if not isinstance(metadata, Mapping):
        raise TypeError(
            "metadata must be a mapping, such as session.get_modelmeta().custom_metadata_map, "
            f"not {type(metadata).__name__}"
        )
    if "task" not in metadata:
        raise ValueError(
            "metadata has no 'task': for a model that Ultralytics did not export, "
            "give its settings to Decoder itself"
        )
    if not isinstance(task := metadata["task"], str) or task not in _settings.TASKS:
        raise _unusable("task", task, f"one of {', '.join(map(repr, _settings.TASKS))}")
    source = "head" if "head" in metadata else "description"
    model = str(metadata.get(source, ""))
    if re.search("(?i)rt-?detr", model):
        raise _unusable(source, model, "a YOLO model, not RT-DETR,")

    is_26 = "YOLO26" in str(metadata.get("description")) or model.endswith("26")
    names = _names(metadata)
    return {
        "kind": "v26" if is_26 else "v8",  # their flat and final outputs are alike
        "input_shape": _input_shape(metadata) if needs_input_shape else None,
        "num_classes": len(names),
        "layout": "final" if _is_final(metadata, model) else "flat",
        "activated": True,
        "task": task,
        "names": names,
    } | ({"keypoint_shape": _keypoint_shape(metadata)} if task == "pose" else {})
