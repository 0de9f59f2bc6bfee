"""The statistics. docs/api.md gives the rules that they share."""

from typing import Any, NamedTuple

from ._backends import choose
from ._native import MAX, MEAN, MEAN_STD, MIN, SUM, Reduction
from ._types import Axis, gives_array


def _run(reduction: Reduction, x: Any, where: Any, out: Any, backend: str | None) -> Any:
    if chosen := choose(x, backend):
        return reduction.run(chosen, x, where, out)
    from ._dask.reductions import reduce_tree

    return reduce_tree(reduction, x, where, out, backend)


class MeanStd(NamedTuple):
    """What `mean_std` returns."""

    mean: Any
    std: Any


MeanStd.__module__ = "pynorm"


@gives_array
def sum(
    x: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    keepdims: bool = False,
    where: Any = None,
    skipna: bool = False,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Sum over `axis`. Integers are summed exactly, and floats as accurately at any length.

    Parameters
    ----------
    x : array
    axis : int, tuple of int or None
    dtype : float or integer dtype, optional
        Of the result, never of the accumulator; NumPy's by default. An integer result is rounded
        half to even, then saturated.
    keepdims : bool
    where : bool or uint8 array, optional
        Broadcasts to x. Only elements where it is not zero count.
    skipna : bool
        Leave NaN out.
    out : array, optional
        Of the result's shape and dtype. It is returned.
    backend : {None, "cpu", "cuda"}
        None runs where x lives.

    Examples
    --------
    >>> pynorm.sum(np.uint8([[200, 100], [1, 2]]), axis=1, dtype=np.uint8)
    array([255,   3], dtype=uint8)
    """
    return _run(Reduction(SUM, axis, keepdims, skipna, dtype, None, 0), x, where, out, backend)


@gives_array
def mean(
    x: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    keepdims: bool = False,
    where: Any = None,
    skipna: bool = False,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Mean over `axis`, with the arguments of `sum`. Of nothing it is NaN, or 0 as an integer.

    Examples
    --------
    >>> pynorm.mean([[1.0, np.nan], [3.0, 4.0]], axis=0, skipna=True)
    array([2., 4.])
    """
    return _run(Reduction(MEAN, axis, keepdims, skipna, dtype, None, 0), x, where, out, backend)


@gives_array
def min(
    x: Any,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    where: Any = None,
    initial: Any = None,
    skipna: bool = False,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Least element over `axis`. The arguments are those of `sum`, and `initial`.

    Parameters
    ----------
    initial : scalar, optional
        Counts as one more element. Without it, the minimum of nothing is NaN for floats under
        `skipna`, and otherwise a ValueError.

    Examples
    --------
    >>> pynorm.min([[5, 2], [7, 9]], axis=1, where=[True, False], initial=6)
    array([5, 6])
    """
    return _run(Reduction(MIN, axis, keepdims, skipna, None, initial, 0), x, where, out, backend)


@gives_array
def max(
    x: Any,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    where: Any = None,
    initial: Any = None,
    skipna: bool = False,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Greatest element over `axis`, with the arguments of `min`.

    Examples
    --------
    >>> pynorm.max([[1.0, np.nan], [3.0, 4.0]], axis=0)
    array([ 3., nan])
    """
    return _run(Reduction(MAX, axis, keepdims, skipna, None, initial, 0), x, where, out, backend)


def mean_std(
    x: Any,
    axis: Axis = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = None,
    skipna: bool = False,
    backend: str | None = None,
) -> MeanStd:
    """Mean and standard deviation over `axis`, in float64, from one read of x.

    Parameters
    ----------
    ddof : number
        The variance divides by count - ddof. Where that is not positive, the std is NaN.
    backend : {None, "cpu", "cuda", "opencl"}
    x, axis, keepdims, where, skipna
        As in `sum`.

    Returns
    -------
    MeanStd
        The named tuple (mean, std).

    Examples
    --------
    >>> mean, std = pynorm.mean_std(np.uint8([[[0, 7], [2, 7]]]), axis=(0, 1))
    >>> mean, std
    (array([1., 7.]), array([1., 0.]))
    """
    reduction = Reduction(MEAN_STD, axis, keepdims, skipna, None, None, ddof)
    return MeanStd(*_run(reduction, x, where, None, backend))
