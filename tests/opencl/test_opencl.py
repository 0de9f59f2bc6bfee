"""mean_std on an OpenCL device, against the CPU back end and exact integer arithmetic.

These also run under Oclgrind, which is slow: mark as `native` a test with more than a few pixels.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pynorm

pytestmark = [
    pytest.mark.peer,
    pytest.mark.opencl,
    pytest.mark.filterwarnings("error:.*compiler output"),
]

DTYPES = ["uint8", "int8", "uint16", "int16"]


@pytest.fixture(scope="module")
def cl():
    import pyopencl.array

    return pyopencl


@pytest.fixture(scope="module")
def queue(cl):
    return cl.CommandQueue(cl.create_some_context(interactive=False))


@pytest.fixture(scope="module")
def upload(cl, queue):
    return lambda array: cl.array.to_device(queue, array)


def image(shape, dtype="uint8", seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max + 1, shape).astype(dtype)


def assert_same(found, expected):
    for ours, cpus in zip(found, expected, strict=True):
        assert type(ours) is type(cpus)
        np.testing.assert_array_equal(ours, cpus, strict=True)


def check(x, axis=None, **keywords):
    found = pynorm.mean_std(x, axis, backend="opencl", **keywords)
    assert_same(found, pynorm.mean_std(x, axis, **keywords))
    return found


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
def test_whole_and_per_channel_with_and_without_a_mask(dtype, channels):
    x = image((13, 29, channels), dtype)
    for axis in (None, (0, 1)):
        check(x, axis)
        check(x, axis, where=image((13, 29, 1), seed=1) & 0x81, ddof=1, keepdims=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_against_exact_integers(dtype):
    x = image((31, 45), dtype)
    values = x.ravel().tolist()
    mean = Fraction(sum(values), len(values))
    variance = sum((value - mean) ** 2 for value in values) / len(values)
    assert check(x) == pytest.approx((float(mean), math.sqrt(variance)), rel=1e-15)


def test_every_width_across_the_strips():
    x = image((3, 40, 3), "uint16")
    for width in range(1, 35):
        check(x[:, 1 : 1 + width], (0, 1))


def test_a_row_and_a_column_longer_than_a_tile():
    check(image(33_000))
    check(image((4200, 3))[:, :2])


@pytest.mark.parametrize(
    "view",
    [
        pytest.param(lambda x: x[2:-1, 3:-2], id="crop"),
        pytest.param(lambda x: x[::-1, ::-1, ::-1], id="flipped"),
        pytest.param(lambda x: x[::2, ::3], id="subsampled"),
        pytest.param(lambda x: x[..., :3], id="without alpha"),
        pytest.param(lambda x: x.transpose((1, 0, 2)), id="transposed"),
    ],
)
def test_views_on_the_host_and_on_the_device(upload, view):
    x, mask = image((12, 21, 4), "int16"), image((12, 21, 1), seed=1) > 99
    expected = check(view(x), (0, 1), where=view(mask))
    for where in (view(upload(mask)), view(mask)):
        assert_same(pynorm.mean_std(view(upload(x)), (0, 1), where=where), expected)


@pytest.mark.native
def test_a_mask_from_a_comparison_on_the_device(upload):
    x, crop = image((12, 21)), np.s_[2:-1, 3::2]
    on_device = upload(x)
    found = pynorm.mean_std(on_device[crop], where=(on_device > 99)[crop])
    assert_same(found, pynorm.mean_std(x[crop], where=x[crop] > 99))


def test_planar_images_batches_and_a_mask_per_element():
    x = image((2, 3, 9, 17))
    check(x[0], (1, 2))
    check(x, (0, 2, 3), where=x > 50)
    check(x.transpose(0, 2, 3, 1).copy(), (1, 2), where=x[0].transpose(1, 2, 0) > 50)


def test_unusual_storage():
    x = image((5, 40), "uint16")
    check(x.astype(">u2"))
    check(x > 9999)
    check(np.broadcast_to(x[0], (7, 40)))
    check(np.ndarray((5, 30), "uint16", x, offset=1, strides=(61, 2)))
    check(x[0, 0])


def test_any_byte_but_zero_is_a_true_bool(upload):
    stored = image((5, 43, 3)) & 0xC1  # Pillow stores True as 255
    expected = check(stored != 0, (0, 1))
    assert_same(pynorm.mean_std(stored.view(bool), (0, 1), backend="opencl"), expected)
    assert_same(pynorm.mean_std(upload(stored.view(bool)), (0, 1)), expected)


def test_a_device_without_64_bit_integers_is_refused(cl, upload, monkeypatch):
    on_device = upload(np.uint8([1, 3]))
    monkeypatch.setattr(cl.Device, "profile", "EMBEDDED_PROFILE")
    monkeypatch.setattr(cl.Device, "extensions", "cl_khr_fp16 cles_khr_int64")
    assert pynorm.mean_std(on_device) == (2, 1)
    monkeypatch.setattr(cl.Device, "extensions", "cl_khr_fp16")
    for x in (on_device, on_device.get()):
        with pytest.raises(pynorm.BackendError, match="needs 64-bit integers"):
            pynorm.mean_std(x, backend="opencl")
    assert "64-bit integers" in pynorm.get_config()["absent_backends"]["opencl"]


def test_nothing_selected_gives_nan(upload):
    x = image((4, 9, 3))
    assert np.isnan(check(x, (0, 1), where=False)).all()
    assert np.isnan(check(x[:0], (0, 1))).all()
    assert np.isnan(pynorm.mean_std(upload(x[:0]), (0, 1))).all()
    assert np.isnan(check(x, (0, 1), where=[True, False, True]).std).tolist() == [0, 1, 0]


@pytest.mark.native
@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data())
def test_any_shape_strides_axes_and_mask(data):
    shape = data.draw(st.lists(st.sampled_from([1, 2, 3, 4, 9, 37]), min_size=1, max_size=4))
    axes = range(len(shape))
    steps = [slice(None, None, data.draw(st.sampled_from([1, 1, -1, 2]))) for _ in axes]
    x = image(shape, data.draw(st.sampled_from(DTYPES)))[tuple(steps)]
    x = x.transpose(data.draw(st.permutations(axes)))
    mask_shape = [data.draw(st.sampled_from([1, size])) for size in x.shape]
    where = image(mask_shape, seed=1) > 80 if data.draw(st.booleans()) else None
    check(x, tuple(data.draw(st.sets(st.sampled_from(axes)))), where=where)


@pytest.mark.native
def test_flat_frames_have_no_spread():
    for level in range(256):
        assert check(np.full((1080, 1920), level, np.uint8)) == (level, 0)
    for level, dtype in [(65535, "uint16"), (-32768, "int16"), (-128, "int8")]:
        assert check(np.full((1080, 1920), level, dtype)) == (level, 0)


@pytest.mark.native
def test_a_real_photo_on_the_device(upload):
    from skimage.data import astronaut

    photo = astronaut()
    bright = photo.max(axis=2, keepdims=True) > 128
    found = pynorm.mean_std(upload(photo), (0, 1), where=upload(bright), backend="opencl")
    assert_same(found, check(photo, (0, 1), where=bright))
    np.testing.assert_allclose(found.std, photo.std((0, 1), where=bright), rtol=1e-9)


@pytest.mark.native
@pytest.mark.slow
def test_more_than_2_to_the_32_pixels_whose_squares_pass_64_bits():
    row = np.tile(np.uint16([65535, 65533]), 2**15)
    x = np.broadcast_to(row, (2**16 + 100, 2**16))
    assert pynorm.mean_std(x, backend="opencl") == (65534, 1)


def test_input_larger_than_a_buffer_goes_in_pieces(cl, monkeypatch):
    from pynorm._backends.opencl import _totals

    sizes, make_buffer = [], cl.Buffer

    def buffer(*args, **keywords):
        made = make_buffer(*args, **keywords)
        sizes.append(made.size)
        return made

    monkeypatch.setattr(cl, "Buffer", buffer)
    monkeypatch.setattr(_totals, "_LARGEST_BUFFER", 1000)
    x = image((20, 50, 3), "int16")
    check(x[::-1], (0, 1), where=image((20, 500, 1))[:, ::10] > 99)
    check(x[:2], 0)  # here it is the totals that do not fit
    assert 0 < max(sizes) <= 1000


def test_a_device_array_is_not_copied(cl, upload, monkeypatch):
    x = image((64, 64))
    on_device, moved, copy, make_buffer = upload(x), [], cl.enqueue_copy, cl.Buffer

    def watch(function, size):
        return lambda *a, **k: (moved.append(size(*a, **k)), function(*a, **k))[1]

    monkeypatch.setattr(cl, "enqueue_copy", watch(copy, lambda _, to, *a, **k: to.nbytes))
    buffer_size = lambda context, flags, size=0, hostbuf=b"": size or memoryview(hostbuf).nbytes  # noqa: E731
    monkeypatch.setattr(cl, "Buffer", watch(make_buffer, buffer_size))
    assert_same(pynorm.mean_std(on_device), pynorm.mean_std(x))
    assert 0 < sum(moved) < x.nbytes / 8


@pytest.mark.native
def test_waits_for_an_arrays_pending_events(cl, queue, upload):
    x = upload(np.zeros(100, np.uint8))
    gate, other_queue = cl.UserEvent(queue.context), cl.CommandQueue(queue.context)
    x.add_event(cl.enqueue_fill_buffer(other_queue, x.data, np.uint8(7), 0, 100, wait_for=[gate]))
    other_queue.flush()
    with ThreadPoolExecutor() as pool:
        call = pool.submit(pynorm.mean_std, x)
        try:
            with pytest.raises(TimeoutError):
                call.result(timeout=0.3)
        finally:
            gate.set_status(cl.command_execution_status.COMPLETE)
        assert call.result() == (7, 0)


def test_the_program_is_built_once_per_context(cl, queue, monkeypatch):
    built, build = [], cl.Program.build
    monkeypatch.setattr(cl.Program, "build", lambda self: built.append(self) or build(self))
    context = cl.Context([queue.device])
    for dtype in DTYPES:
        x = image((4, 9, 3), dtype)
        on_device = cl.array.to_device(cl.CommandQueue(context), x)
        assert_same(pynorm.mean_std(on_device, (0, 1)), pynorm.mean_std(x, (0, 1)))
        assert_same(pynorm.mean_std(on_device.with_queue(None)), pynorm.mean_std(x))
    assert len(built) == 1


@pytest.mark.native
def test_many_threads_share_one_kernel():
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, [image((50, 60 + seed), seed=seed) for seed in range(200)]))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, **keywords: pynorm.sum(x, **keywords),
        lambda x, **keywords: pynorm.max(x, 0, out=np.empty(4, np.uint8), **keywords),
        lambda x, **keywords: pynorm.layer_norm(x, **keywords),
        lambda x, **keywords: pynorm.normalize(x, 0, 1, **keywords),
    ],
)
def test_other_calls_are_refused(upload, call):
    with pytest.raises(pynorm.BackendError, match="has only mean_std"):
        call(image((3, 4)), backend="opencl")
    with pytest.raises(pynorm.BackendError, match="has only mean_std"):
        call(upload(image((3, 4))))


@pytest.mark.parametrize("dtype", ["float32", "float16", "int32"])
def test_other_dtypes_are_refused(upload, dtype):
    for x in (np.ones(4, dtype), upload(np.ones(4, dtype))):
        with pytest.raises(pynorm.BackendError, match=f"x has dtype {dtype}.*uint8"):
            pynorm.mean_std(x, backend="opencl")


def test_misplaced_arrays_are_refused(cl, queue, upload):
    x = upload(image(4))
    elsewhere = cl.array.to_device(cl.CommandQueue(cl.Context([queue.device])), image(4))
    with pytest.raises(ValueError, match="where belongs to another OpenCL context"):
        pynorm.mean_std(x, where=elsewhere)
    with pytest.raises(pynorm.BackendError, match="x lives on the opencl back end"):
        pynorm.mean_std(x, backend="cpu")
    with pytest.raises(TypeError, match="where"):
        pynorm.mean_std(image(4), where=x, backend="opencl")
    with pytest.raises(TypeError, match=r"x must be a pyopencl\.array\.Array, not a Buffer"):
        pynorm.mean_std(x.data)
