"""Running statistics over chunks."""

import threading
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._backends import choose
from ._native import MEAN_STD, MOMENTS, PARTIAL_WORDS, Reduction
from ._types import Axis

_FLOAT64 = np.dtype(np.float64)
_STATE_VERSION = 1
# Merging replaces a state in one step, so readers need no lock, and no instance has to carry one.
_MERGING = threading.Lock()


class Moments:
    """Count, mean and variance over `axis`, gathered chunk by chunk.

    Chunks may differ in dtype, and in size along `axis`. The results are float64 NumPy arrays, and
    agree with one `mean_std` over all the data. Instances can be pickled.

    Examples
    --------
    >>> moments = pynorm.Moments(axis=0)
    >>> _ = moments.update([[0, 10], [1, 10], [2, 10]]).update([[3.0, 10.0]])
    >>> moments.count, moments.mean, moments.var()
    (array([4, 4]), array([ 1.5, 10. ]), array([1.25, 0.  ]))
    """

    __module__ = "pynorm"

    def __init__(self, axis: Axis = None) -> None:
        self._axis = _native.checked_axis(axis)
        self._partials: NDArray[np.float64] | None = None

    def update(self, x: Any, *, where: Any = None, skipna: bool = False) -> Self:
        """Add a chunk, with `where` and `skipna` as in `sum`. A failed update changes nothing."""
        if not (chosen := choose(x, None)):
            raise TypeError("x is lazy: pass x.compute() or its blocks, or call pynorm.mean_std(x)")
        reduction = Reduction(MOMENTS, self._axis, False, skipna, None, None, 0)
        return self._add(reduction.partials(chosen, x, where), "x")

    def merge(self, other: "Moments") -> Self:
        """Add all that another `Moments`, whose results have the same shape, has seen."""
        if not isinstance(other, Moments):
            raise TypeError(f"other must be a Moments, not {type(other).__name__}")
        return self if other._partials is None else self._add(other._partials.copy(), "other")

    def _add(self, partials: NDArray[np.float64], name: str) -> Self:
        with _MERGING:
            if self._partials is not None:
                if partials.shape != self._partials.shape:
                    raise ValueError(
                        f"{name} gives results of shape {partials.shape[:-1]}; this Moments, "
                        f"over axis {self._axis}, holds shape {self._partials.shape[:-1]}"
                    )
                _finishing(0).merge(_FLOAT64, _rows(partials), _rows(self._partials))
            self._partials = partials
        return self

    @property
    def count(self) -> Any:
        """How many elements each result has seen, as int64."""
        return self._current()[..., 0].astype(np.int64)[()]

    @property
    def mean(self) -> Any:
        """The mean so far; NaN where nothing was seen."""
        return self._finish(0, squared=False)[0]

    def var(self, ddof: float = 0) -> Any:
        """The variance so far, dividing by count - ddof."""
        return self._finish(ddof, squared=True)[1]

    def std(self, ddof: float = 0) -> Any:
        """The square root of `var`."""
        return self._finish(ddof, squared=False)[1]

    def _current(self) -> NDArray[np.float64]:
        return np.zeros(PARTIAL_WORDS) if self._partials is None else self._partials

    def _finish(self, ddof: float, squared: bool) -> tuple[Any, Any]:
        mean, spread = _finishing(ddof).finish(_FLOAT64, self._current(), squared)
        return mean[()], spread[()]

    def __repr__(self) -> str:
        return f"Moments(axis={self._axis}, count={self.count}, mean={self.mean}, std={self.std()})"

    # The state holds built-in types only, so that it loads under any NumPy. `moments` is
    # little-endian float64: count, pivot, s1, s2 and scale per result, as pynorm.h defines them.
    def __getstate__(self) -> dict[str, Any]:
        partials = self._partials
        return {
            "version": _STATE_VERSION,
            "axis": self._axis,
            "shape": None if partials is None else partials.shape[:-1],
            "moments": b"" if partials is None else partials.astype("<f8").tobytes(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != _STATE_VERSION:
            raise ValueError(
                f"this Moments was stored in format {state['version']}, and this pynorm reads "
                f"format {_STATE_VERSION}: upgrade pynorm"
            )
        self._axis, self._partials = state["axis"], None
        if state["shape"] is not None:
            stored = np.frombuffer(state["moments"], "<f8")
            self._partials = stored.astype(np.float64).reshape(*state["shape"], PARTIAL_WORDS)


def _rows(partials: NDArray[np.float64]) -> NDArray[np.float64]:
    return partials.reshape(-1, PARTIAL_WORDS)


def _finishing(ddof: float) -> Reduction:
    return Reduction(MEAN_STD, None, False, False, None, None, ddof)
