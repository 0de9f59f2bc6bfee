from typing import Any

from numpy.typing import NDArray

from ._planner import Finishing, Loop, NormPlan, ReducePlan
from ._protocols import RegionParams
from .yolo._decoder import Detections
from .yolo._levels import Level
from .yolo._placement import Placement

_Array = NDArray[Any]
_Tuple = tuple[Any, ...]

class Nest:
    loops: tuple[Loop, ...]
    def __init__(self, loops: tuple[Loop, ...]) -> None: ...

def address(array: _Array) -> int: ...
def norm(
    plan: NormPlan,
    x: Any,
    y: Any,
    weight: Any,
    bias: Any,
    eps: float,
    given: tuple[Any, Any] | None,
    saved: tuple[Any, Any] | None,
    y_is_reused: bool,
) -> None: ...
def reduce(
    plan: ReducePlan,
    x: Any,
    mask: Any,
    initial: _Array | None,
    ddof: float,
    result: Any,
    std: Any,
    partials: _Array | None = None,
) -> bool: ...
def finish(
    plan: ReducePlan | Finishing,
    partials: _Array,
    initial: _Array | None,
    ddof: float,
    result: _Array,
    std: _Array | None,
    squared: bool = False,
) -> bool: ...
def merge(plan: ReducePlan | Finishing, into: _Array, other: _Array) -> None: ...
def remember_norm(
    options: _Tuple, arrays: _Tuple, plan: NormPlan, codes: tuple[int, ...], size: int
) -> None: ...
def repeat_norm(options: _Tuple, x: Any, first: Any, second: Any, eps: Any, out: Any) -> Any: ...
def remember_reduction(options: _Tuple, x: Any, mask: Any, plan: ReducePlan) -> None: ...
def repeat_reduction(options: _Tuple, x: Any, mask: Any, ddof: float) -> Any: ...
def isa() -> str: ...
def usable_isas() -> list[str]: ...
def set_isa(name: bytes) -> bool: ...
def has_openmp() -> bool: ...
def set_num_threads(count: int) -> None: ...
def get_num_threads() -> int: ...
def configure_threads(*, count: int, quota: int, is_dynamic: bool, has_wait_rule: bool) -> None: ...
def note_fork() -> None: ...
def watch_schedules(watch: bool) -> set[str]: ...
def region(head: Any, out: Any, params: RegionParams) -> None: ...
def nms(
    boxes: _Array, scores: _Array, class_ids: _Array | None, iou_threshold: float, max_kept: int
) -> _Array: ...
def frame_key(heads: list[_Array], quantization: Any) -> object: ...

class DetectPlan:
    images: int
    def __init__(
        self,
        levels: list[Level],
        images: int,
        classes: int,
        input_shape: tuple[int, int],
        coding: int,
        objectness: bool,
        softmax: bool,
        activated: bool,
    ) -> None: ...
    def detect(
        self,
        heads: list[_Array],
        score_threshold: float,
        iou_threshold: float,
        multi_label: bool,
        class_agnostic: bool,
        max_detections: int,
        placements: list[Placement] | None,
        result_type: type[Detections],
    ) -> list[Detections]: ...
