"""The norms' gradients. docs/api.md gives the rules that they share."""

from typing import Any

from ._backends import choose
from ._native import (
    GroupNorm,
    LayerNorm,
    Norm,
    RmsNorm,
    checked_integer,
    cpu_backend,
    differentiate,
)
from ._types import Axis, gives_gradients, gives_two_gradients


def _run(norm: Norm, dy: Any, x: Any, weight: Any, bias: Any, backend: str | None) -> Any:
    chosen = choose(x, backend) or cpu_backend(x)  # which refuses a lazy x
    return differentiate(norm, chosen, dy, x, weight, bias)


@gives_gradients
def group_norm_backward(
    dy: Any,
    x: Any,
    num_groups: int,
    weight: Any = None,
    bias: Any = None,
    *,
    eps: float = 1e-5,
    channel_axis: int = 1,
    activation: str | None = None,
    backend: str | None = None,
) -> Any:
    """The gradients of `group_norm`. For `instance_norm`, pass one group for each channel.

    Parameters
    ----------
    dy : array of x's shape
        The gradient of a loss with respect to the norm's result.
    x, num_groups, weight, bias, eps, channel_axis, activation
        As they were in `group_norm`. The statistics are found again from x.
    backend : {None, "cpu"}

    Returns
    -------
    (dx, dweight, dbias)
        Each has the shape and dtype of its array, and is None where that was None. dx keeps x's
        memory order. An array of integers gets the float dtype that a norm would give it.

    Examples
    --------
    >>> x, dy = np.float32([[40000, 40001, 40002]]), np.float32([[1, 0, 0]])
    >>> dx, dweight, dbias = pynorm.group_norm_backward(dy, x, 1, np.ones(3, np.float32))
    >>> dx.round(3), dbias
    (array([[ 0.204, -0.408,  0.204]], dtype=float32), None)
    """
    norm = GroupNorm(checked_integer(num_groups, "num_groups"), channel_axis, activation, eps)
    return _run(norm, dy, x, weight, bias, backend)


@gives_gradients
def layer_norm_backward(
    dy: Any,
    x: Any,
    weight: Any = None,
    bias: Any = None,
    *,
    axis: Axis = -1,
    eps: float = 1e-5,
    backend: str | None = None,
) -> Any:
    """The gradients (dx, dweight, dbias) of `layer_norm`, as in `group_norm_backward`.

    Examples
    --------
    >>> pynorm.layer_norm_backward([[1.0, 2.0], [3.0, 4.0]], np.eye(2), None, np.zeros(2))[2]
    array([4., 6.])
    """
    return _run(LayerNorm(axis, eps), dy, x, weight, bias, backend)


@gives_two_gradients
def rms_norm_backward(
    dy: Any,
    x: Any,
    weight: Any = None,
    *,
    axis: Axis = -1,
    eps: float | None = 1e-5,
    backend: str | None = None,
) -> Any:
    """The gradients (dx, dweight) of `rms_norm`, as in `group_norm_backward`.

    Examples
    --------
    >>> pynorm.rms_norm_backward([1.0, 1.0], [1.0, 7.0], [1.0, 1.0], eps=0.0)[1].round(6)
    array([0.2, 1.4])
    """
    return _run(RmsNorm(axis, eps), dy, x, weight, None, backend)[:2]
