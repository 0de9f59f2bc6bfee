"""Agreement with torch and OpenCV."""

import importlib

import numpy as np
import pytest
import reference as ref

import pynorm

pytestmark = pytest.mark.peer


@pytest.fixture
def torch():
    torch = importlib.import_module("torch")
    torch.manual_seed(0)
    return torch


@pytest.fixture
def cv2():
    return importlib.import_module("cv2")


@pytest.fixture(params=["astronaut", "camera", "chelsea"])
def photos(request):
    photo = getattr(importlib.import_module("skimage.data"), request.param)()
    return [photo, photo[33:250, 101:333]]


@pytest.mark.parametrize("name", ref.FLOATS)
@pytest.mark.parametrize("channels_last", [False, True])
def test_norms_agree_with_torch_in_float64(isa, torch, name, channels_last):
    functional, dtype = torch.nn.functional, getattr(torch, name)
    x = (torch.randn(2, 12, 9, 12) + 3).to(dtype)
    x = x.contiguous(memory_format=torch.channels_last) if channels_last else x
    w, b = torch.rand(2, 12).to(dtype)
    exact, ew, eb = x.double(), w.double(), b.double()
    pairs = [
        (
            pynorm.group_norm(x, 3, w, b, activation="silu"),
            functional.silu(functional.group_norm(exact, 3, ew, eb)),
        ),
        (
            pynorm.instance_norm(x, w, b, activation="gelu"),
            functional.gelu(functional.instance_norm(exact, weight=ew, bias=eb)),
        ),
        (pynorm.layer_norm(x, w, b), functional.layer_norm(exact, (12,), ew, eb)),
        (pynorm.rms_norm(x, w), functional.rms_norm(exact, (12,), ew, 1e-5)),
    ]
    bound = {"float64": 1e-13, "float32": 4e-6}.get(name, 4e-6 + torch.finfo(dtype).eps)
    for ours, theirs in pairs:
        assert (ours.dtype, ours.stride()) == (dtype, x.stride())
        assert ((ours - theirs).abs() <= bound * theirs.abs().clamp(min=1)).all()


def test_reductions_agree_with_opencv(isa, cv2, photos):
    operations = [
        (pynorm.sum, cv2.REDUCE_SUM, cv2.CV_32S, {"dtype": np.int32}),
        (pynorm.mean, cv2.REDUCE_AVG, cv2.CV_64F, {}),
        (pynorm.min, cv2.REDUCE_MIN, -1, {}),
        (pynorm.max, cv2.REDUCE_MAX, -1, {}),
    ]
    for photo in photos:
        for function, operation, depth, options in operations:
            for axis in (0, 1):
                ours, theirs = (
                    function(photo, axis, keepdims=True, **options),
                    cv2.reduce(photo, axis, operation, dtype=depth),
                )
                assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
                np.testing.assert_allclose(ours, theirs, 1e-15)


def test_mean_std_agrees_with_opencv(isa, cv2, photos):
    for photo in photos:
        photo = np.atleast_3d(photo)
        for mask in (None, photo[..., 0] // 64):
            ours = pynorm.mean_std(photo, (0, 1), where=None if mask is None else mask[..., None])
            np.testing.assert_allclose(
                ours, np.array(cv2.meanStdDev(photo, mask=mask))[..., 0], 1e-12
            )
