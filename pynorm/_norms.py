"""The norms. docs/api.md gives the rules that they share."""

import math
from typing import Any

from . import _backends, _checks, _dtypes, _host, _native
from ._checks import Axis
from ._norm_call import run_norm, run_options
from ._planner import NormSettings, Scaling

_ACTIVATIONS = {None: 0, "relu": 1, "silu": 2, "gelu": 3}
_EPS_MODES = {"inside": Scaling.EPS_INSIDE, "outside": Scaling.EPS_OUTSIDE}


def group_norm(
    x: Any,
    num_groups: int,
    weight: Any = None,
    bias: Any = None,
    *,
    eps: float = 1e-5,
    channel_axis: int = 1,
    activation: str | None = None,
    return_stats: bool = False,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Normalise each group of channels of each sample.

    y = activation((x - mean) * rstd * weight + bias), with rstd = 1 / sqrt(var + eps) and the
    population variance.

    Parameters
    ----------
    x : array of rank 2 or more
        Axis 0 is the batch.
    num_groups : int
        Divides the C channels into runs of equal length.
    weight, bias : arrays of shape (C,), optional
    eps : float
    channel_axis : int
        -1 for channels-last shapes. A channels-last *view* of NCHW needs no change.
    activation : {None, "relu", "silu", "gelu"}
        Fused into the same pass. GELU is the erf form.
    return_stats : bool
        Return `(y, mean, rstd)`, the last two of shape (N, num_groups).
    out : array, optional
        Receives y and is returned. It may be x itself.
    backend : {None, "cpu", "cuda"}
        None runs where x lives.

    Returns
    -------
    array
        Of x's kind and memory order. Floats keep their dtype.

    Examples
    --------
    >>> x = np.float32([[40000, 40001, 40002, 40003]])
    >>> pynorm.group_norm(x, 1).round(4)
    array([[-1.3416, -0.4472,  0.4472,  1.3416]], dtype=float32)
    """
    options = (_group_settings, num_groups, channel_axis, activation)
    return run_options(options, x, weight, bias, eps, return_stats, out, backend)


def instance_norm(
    x: Any,
    weight: Any = None,
    bias: Any = None,
    *,
    eps: float = 1e-5,
    channel_axis: int = 1,
    activation: str | None = None,
    return_stats: bool = False,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Normalise each channel of each sample: `group_norm` with one channel per group.

    Examples
    --------
    >>> pynorm.instance_norm([[[1.0, 3.0], [10.0, 30.0]]], eps=0.0, activation="relu")
    array([[[0., 1.],
            [0., 1.]]])
    """
    options = (_instance_settings, channel_axis, activation)
    return run_options(options, x, weight, bias, eps, return_stats, out, backend)


def layer_norm(
    x: Any,
    weight: Any = None,
    bias: Any = None,
    *,
    axis: Axis = -1,
    eps: float = 1e-5,
    return_stats: bool = False,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Normalise over `axis`, with a weight and bias per element.

    Parameters
    ----------
    x : array
    weight, bias : arrays, optional
        Of x's shape along `axis`, with the axes in x's order.
    axis : int or tuple of int
        Exactly the axes that are normalised, as in NumPy.
    return_stats : bool
        Return `(y, mean, rstd)`, the last two of x's shape with `axis` set to 1.
    eps, out, backend
        As in `group_norm`.

    Examples
    --------
    >>> pynorm.layer_norm([[1.0, 3.0]], weight=[2.0, 2.0], bias=[10.0, 10.0], eps=0.0)
    array([[ 8., 12.]])
    """
    return run_options((_layer_settings, axis), x, weight, bias, eps, return_stats, out, backend)


def rms_norm(
    x: Any,
    weight: Any = None,
    *,
    axis: Axis = -1,
    eps: float = 1e-5,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Return x / sqrt(mean(x**2) + eps) * weight. The arguments are those of `layer_norm`.

    Examples
    --------
    >>> pynorm.rms_norm([1.0, 7.0], eps=0.0).round(6)
    array([0.2, 1.4])
    """
    return run_options((_rms_settings, axis), x, weight, None, eps, False, out, backend)


def mvn(
    x: Any,
    axis: Axis,
    *,
    normalize_variance: bool = True,
    eps: float = 1e-9,
    eps_mode: str = "inside",
    dtype: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Mean-variance normalisation over `axis`.

    Parameters
    ----------
    x : array
    axis : int, tuple of int or None
        None takes every axis.
    normalize_variance : bool
        False only subtracts the mean.
    eps_mode : {"inside", "outside"}
        Divide by sqrt(var + eps), or by std + eps as ONNX does.
    dtype : float dtype, optional
        Of the result. Floats keep theirs; integers get `np.result_type(x.dtype, np.float32)`.
    eps, out, backend
        As in `group_norm`.

    Examples
    --------
    >>> pynorm.mvn(np.uint8([[0, 10], [2, 30]]), axis=0)
    array([[-1., -1.],
           [ 1.,  1.]], dtype=float32)
    """
    options = (_mvn_settings, axis, normalize_variance, eps_mode, dtype)
    return run_options(options, x, None, None, eps, False, out, backend)


def normalize(
    x: Any,
    mean: Any,
    std: Any,
    *,
    channel_axis: int = -1,
    dtype: Any = None,
    out: Any = None,
    backend: str | None = None,
) -> Any:
    """Return (x - mean) / std for given values, always in C order.

    Parameters
    ----------
    x : array
    mean, std : scalars, or one value per channel
        A std of zero is refused.
    channel_axis : int
    dtype, out, backend
        As in `mvn`.

    Examples
    --------
    uint8 HWC to float32 CHW in one pass:

    >>> image = np.full((4, 6, 3), 130, np.uint8)
    >>> chw = pynorm.normalize(image.transpose(2, 0, 1), [110, 120, 130], 10, channel_axis=0)
    >>> chw.shape, chw.flags.c_contiguous, chw[:, 0, 0]
    ((3, 4, 6), True, array([2., 1., 0.], dtype=float32))
    """
    options = (normalize, channel_axis, dtype)
    y = _native.repeat_norm(options, x, mean, std, 0.0, out) if backend is None else None
    if y is not None:
        return y
    axis = _checks.integer(channel_axis, "channel_axis")
    arrays = _backends.NUMPY if _host.is_lazy(x) else _backends.select(x, backend)[0]
    mean, std = arrays.take(mean, "mean"), arrays.take(std, "std")
    scalars = axis == -1 and math.prod(mean.shape) == math.prod(std.shape) == 1
    settings = ("channel", None if scalars else axis, None, Scaling.GIVEN, 0, _dtypes.parse(dtype))
    return run_norm(settings, x, mean, std, 0.0, False, out, backend, options)


# ---- From each norm's options to its checked settings ----


def _instance_settings(
    channel_axis: Any, activation: Any, groups: int | None = None
) -> NormSettings:
    axis = _checks.integer(channel_axis, "channel_axis")
    code = _checks.choice(activation, "activation", _ACTIVATIONS)
    return "group", axis, groups, Scaling.EPS_INSIDE, code, None


def _group_settings(num_groups: Any, channel_axis: Any, activation: Any) -> NormSettings:
    return _instance_settings(channel_axis, activation, _checks.integer(num_groups, "num_groups"))


def _layer_settings(axis: Any) -> NormSettings:
    return "layer", _checks.axis(axis), None, Scaling.EPS_INSIDE, 0, None


def _rms_settings(axis: Any) -> NormSettings:
    return "layer", _checks.axis(axis), None, Scaling.RMS, 0, None


def _mvn_settings(axis: Any, normalize_variance: Any, eps_mode: Any, dtype: Any) -> NormSettings:
    scaling = _checks.choice(eps_mode, "eps_mode", _EPS_MODES)
    if not _checks.flag(normalize_variance, "normalize_variance"):
        scaling = Scaling.MEAN_ONLY
    return "mvn", _checks.axis(axis), None, scaling, 0, _dtypes.parse(dtype)
