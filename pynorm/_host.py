"""NumPy arrays and torch tensors in host memory, and the CPU engine."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _dtypes
from ._dtypes import DType


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_lazy(value: Any) -> bool:
    return hasattr(value, "__dask_graph__") and value.__dask_graph__() is not None


def detached(tensor: Any, name: str) -> Any:
    """A tensor whose memory holds its values; pynorm computes no gradients."""
    if tensor.requires_grad:
        if sys.modules["torch"].is_grad_enabled():
            raise ValueError(
                f"{name} needs a gradient, which pynorm does not compute: "
                f"pass {name}.detach(), use torch.no_grad(), or use the modules of pynorm.torch"
            )
        tensor = tensor.detach()
    return tensor


def _tensor_view(tensor: Any, name: str) -> NDArray[Any]:
    torch = sys.modules["torch"]
    tensor = detached(tensor, name)
    try:
        if tensor.dtype is torch.bfloat16:
            view = tensor.view(torch.int16).numpy().view(_dtypes.BFLOAT16)
        else:
            view = tensor.numpy()
    except (TypeError, RuntimeError) as error:
        raise TypeError(
            f"{name} must be a dense tensor of real numbers on the CPU: {error}"
        ) from None
    return view  # type: ignore[no-any-return]


class NumpyArrays:
    def take(self, value: Any, name: str) -> NDArray[Any]:
        if type(value) is np.ndarray:
            return value
        if is_tensor(value):
            return _tensor_view(value, name)
        if isinstance(value, np.ndarray) and hasattr(type(value), "mask"):
            raise TypeError(
                f"{name} is a masked array, whose mask would be ignored: pass {name}.data, "
                f"and to a statistic also where=~{name}.mask"
            )
        if is_lazy(value):
            raise TypeError(f"{name} is lazy and would have to be loaded: pass {name}.compute()")
        try:
            return np.asarray(value)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{name} cannot be read as an array on the host: {error}") from None

    def take_out(self, value: Any) -> NDArray[Any]:
        if not isinstance(value, np.ndarray) and not is_tensor(value):
            raise TypeError(f"out must be a NumPy array or a tensor, not {type(value).__name__}")
        target = self.take(value, "out")
        if not target.flags.writeable:
            raise ValueError("out is read-only; pass an array that can be written")
        if not isinstance(value, np.ndarray):
            # Autograd must learn that a tensor it saved has changed.
            sys.modules["torch"].autograd.graph.increment_version(value)
        return target

    def footprint(self, array: Any) -> NDArray[Any]:
        return array  # type: ignore[no-any-return]

    def vector(self, array: Any, dtype: DType, size: int) -> NDArray[Any]:
        if array.dtype is not dtype or not array.flags.aligned:
            array = _dtypes.cast(array, dtype)
        flat: NDArray[Any] = array.ravel()
        return flat if flat.size == size else flat.repeat(size)

    def empty(
        self, shape: tuple[int, ...], dtype: DType, strides: tuple[int, ...] | None = None
    ) -> NDArray[Any]:
        return np.ndarray(shape, dtype, None, 0, strides)

    def copy(self, target: Any, source: Any) -> None:
        if _dtypes.BFLOAT16 in (target.dtype, source.dtype):
            source = source.view(target.dtype)
        target[...] = source

    def give(self, array: Any) -> Any:
        return array if array.ndim else array[()]


class TorchArrays(NumpyArrays):
    def give(self, array: Any) -> Any:
        torch, array = sys.modules["torch"], np.asarray(array)
        if array.itemsize == 2 and _dtypes.name(array.dtype) == "bfloat16":
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)
