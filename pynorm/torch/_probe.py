"""Finding out what a module computes, by running a copy of it on inputs made to tell."""

import copy
import inspect
import itertools
import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from ._recognised import Formula

# Far above float32's rounding, and far below the difference between any two formulas.
_TOLERANCE = 2e-5
_HALF_TOLERANCE = 0.05


class Unrecognised(Exception):
    """Why a module is left alone."""


def recognise(module: nn.Module) -> Formula:
    """What the module computes. Neither the module nor torch's random state changes."""
    parameters = dict(module.named_parameters(remove_duplicate=False))
    if next(module.children(), None) is not None or next(module.buffers(), None) is not None:
        raise Unrecognised("it has submodules or buffers")
    if "weight" not in parameters or not parameters.keys() <= {"weight", "bias"}:
        raise Unrecognised("its parameters are not a weight and perhaps a bias")
    if any(nn.parameter.is_lazy(each) or each.dim() != 1 for each in parameters.values()):
        raise Unrecognised("its weight or bias is not a vector")
    if "forward" in vars(module):
        raise Unrecognised("its forward has been replaced")
    names = [
        name
        for name, value in vars(module).items()
        if "eps" in name.lower() and isinstance(value, float) and 0 < value < 1
    ]
    if not names or not _takes_one_tensor(module):
        raise Unrecognised("it has no eps, or its forward needs more than one argument")

    with torch.random.fork_rng([]), torch.no_grad(), torch.autocast("cpu", enabled=False):
        torch.default_generator.manual_seed(0)
        for formula in _candidates(names, "bias" in parameters):
            probe = _Probe(module, formula)
            if ranks := tuple(filter(probe.agrees, formula.ranks)):
                return formula._replace(ranks=ranks)
    raise Unrecognised("on a probe input it computes neither a layer norm nor an RMS norm")


def _takes_one_tensor(module: nn.Module) -> bool:
    try:
        inspect.signature(module.forward).bind(None)
    except TypeError:
        return False
    return True


def _candidates(eps_names: list[str], has_bias: bool) -> Iterator[Formula]:
    kinds = ["layer_norm"] if has_bias else ["rms_norm", "layer_norm"]
    for kind, name, adds_one in itertools.product(kinds, eps_names, (False, True)):
        yield Formula(kind, name, adds_one, has_bias, False, True, (3, 2, 4))
        for keeps_layout in (False, True) if kind == "layer_norm" else ():
            yield Formula(kind, name, adds_one, has_bias, True, keeps_layout, (4,))


class _Probe:
    def __init__(self, module: nn.Module, formula: Formula) -> None:
        self._formula, self._eps = formula, getattr(module, formula.eps_name)
        self._size = len(module.weight)
        self._twin = copy.copy(module)
        self._weight, self._bias = torch.randn(2, self._size, dtype=torch.float32, device="cpu")

    def agrees(self, rank: int) -> bool:
        """On data of usual size, of the size of eps and very large; when training; in halves."""
        trials = [
            (1, False, torch.float32),
            (math.sqrt(self._eps), False, torch.float32),
            (1e6, True, torch.float32),
            (1, True, torch.bfloat16),
        ]
        try:
            return all(self._agrees_on(rank, *trial) for trial in trials)
        except Exception:  # whatever the module's own code raises, it is then not this formula
            return False

    def _agrees_on(self, rank: int, scale: float, is_training: bool, dtype: torch.dtype) -> bool:
        formula, twin = self._formula, self._twin
        rows = torch.randn(*(2, 3, 5)[: rank - 1], self._size, dtype=torch.float32, device="cpu")
        rows = ((rows + 0.5) * scale).to(dtype)
        weight, bias = self._weight.to(dtype), self._bias.to(dtype) if formula.has_bias else None
        given = {"weight": weight, "bias": bias}
        twin._parameters = {name: given.get(name) for name in twin._parameters}
        twin.training = is_training

        x = rows.movedim(-1, 1).contiguous() if formula.channels_first else rows.clone()
        y = twin.forward(x)
        if not isinstance(y, Tensor) or (y.shape, y.dtype) != (x.shape, dtype):
            return False
        as_rows = y.movedim(1, -1) if formula.channels_first else y
        is_unchanged = torch.equal(x.movedim(1, -1) if formula.channels_first else x, rows)
        if not is_unchanged or not (y if formula.keeps_layout else as_rows).is_contiguous():
            return False
        bound = _TOLERANCE if dtype == torch.float32 else _HALF_TOLERANCE
        return bool(
            torch.allclose(as_rows.double(), self._expected(rows, weight, bias), bound, bound)
        )

    def _expected(self, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        rows = rows.double()
        if self._formula.kind == "layer_norm":
            rows = rows - rows.mean(-1, keepdim=True)
        y = rows * (rows.square().mean(-1, keepdim=True) + self._eps).rsqrt()
        return y * (weight.double() + self._formula.adds_one) + (0 if bias is None else bias)
