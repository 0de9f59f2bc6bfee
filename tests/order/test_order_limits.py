"""What holds for every order statistic: bounds, bits, memory, hard orders and errors."""

import numpy as np
import pytest
from memory import GuardedPages
from order_reference import sky, spread_out
from processes import PEAK, run

import pynorm

CALLS = [
    pynorm.median,
    lambda x, *rest, **options: pynorm.quantile(x, [0.1, 0.9], *rest, **options),
    pynorm.sigma_clipped_stats,
]


def bits(x, axis=None, **options):
    return [np.array(call(x, axis, **options)).tobytes() for call in CALLS]


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("dtype", ["u1", ">i2", "f4", "f8"])
def test_nothing_is_read_past_an_array(dtype, rng):
    pages, mask_pages = GuardedPages(), GuardedPages()
    for shape in (1, 1), (3, 5), (70, 3), (67, 7), (66, 17), (2, 65), (1, 1031):
        x, where = sky(rng, shape, dtype), rng.random(shape) < 0.8
        for axis in None, 0, 1:
            expected = bits(x, axis, where=where)
            for at_end in False, True:
                mask = mask_pages.place(where, at_end=at_end)
                assert bits(pages.place(x, at_end=at_end), axis, where=mask) == expected


@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize(
    ("shape", "axis", "dtype", "schedule"),
    [
        ((20, 9000), 0, "f4", "order: sorted columns"),
        ((40, 5000), 1, "f4", "order: copied row"),
        ((300_000,), None, "f4", "order: shared rows"),
        ((300_000,), None, "u2", "order: histogram"),
        ((5000, 100), 0, "f4", "order: bundled rows"),
    ],
)
def test_threads_change_no_bit(shape, axis, dtype, schedule, rng, schedules):
    x, results = sky(rng, shape, dtype), []
    for threads in 1, 2, 5:
        pynorm.set_num_threads(threads)
        results.append(bits(x, axis))
    assert results[0] == results[1] == results[2]
    assert schedule in schedules()


def hard_orders(count):
    rising = np.arange(count)
    yield from (rising, rising[::-1], np.zeros(count), rising % 2, rising % 1024)
    yield np.minimum(rising, count - rising)
    yield np.where(rising % 16, 0, rising - count // 2)
    yield np.log2(rising + 1).astype(int)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_hard_orders(dtype):
    qs = [0.01, 0.5, 0.97]
    for count in 3000, 70_000:
        for x in hard_orders(count):
            x = x.astype(dtype)
            expected = np.quantile(x, qs, method="lower")
            np.testing.assert_array_equal(pynorm.quantile(x, qs, method="lower"), expected)


@pytest.mark.usefixtures("isa")
def test_poor_pivots_give_way_to_halving(rng, schedules):
    """Among this many searches, some meet two poor pivots."""
    x = rng.standard_normal((3, 5000))
    found = pynorm.quantile(x, np.linspace(0, 1, 5000), 1, method="nearest")
    np.testing.assert_array_equal(found.T, np.sort(x))
    assert "order: halved range" in schedules()


def sampled_places(length, count):
    """Where a long row is sampled, as src/c/order/row.c has it."""
    factor, shift, part = np.uint64(0x9E3779B97F4A7C15), np.uint64(32), length // count
    scrambled = np.arange(1, count + 1, dtype=np.uint64) * factor
    scrambled = (scrambled ^ scrambled >> shift) * factor >> shift
    return np.arange(count) * part + (scrambled * np.uint64(part) >> shift).astype(int)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("reach", [(5, 6), (-1e6, 1e6)], ids=["misses", "overflows"])
def test_a_sample_that_misleads(reach, rng, schedules):
    x = rng.random(80_000)
    x[sampled_places(x.size, 512)] = np.linspace(*reach, 512)
    assert pynorm.median(x) == np.median(x)
    assert {"order: wrong guess", "order: copied row"} <= schedules()


@pytest.mark.linux
@pytest.mark.native
@pytest.mark.unsanitized
def test_scratch_is_far_less_than_a_stack():
    code = """
    pynorm.set_num_threads(2)
    x = np.random.default_rng(0).random(1 << 24, np.float32)
    cases = ((256, -1), 0), ((2048, -1), 0), ((1 << 16, -1), 0), ((-1, 4096), 1), (-1, 0)
    before = peak()
    for shape, axis in cases:
        pynorm.median(x.reshape(shape), axis)
        pynorm.sigma_clipped_stats(x.reshape(shape), axis, maxiters=1)
    print(peak() - before)
    """
    assert int(run(PEAK + code)) < 10 << 20  # of the stack's 64 MiB


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"q": 95}, ValueError, "q must lie from 0 to 1.*percentages"),
        ({"q": [0.5, -0.1]}, ValueError, "q must lie from 0 to 1.*percentages"),
        ({"q": np.nan}, ValueError, "q must lie from 0 to 1"),
        ({"q": [[0.5]]}, ValueError, r"q has shape \(1, 1\)"),
        ({"q": "half"}, TypeError, "q has dtype"),
        ({"q": None}, TypeError, "q has dtype"),
        ({"q": 0.5, "method": "cubic"}, ValueError, "method must be one of 'linear'"),
        ({"q": 0.5, "skipna": "yes"}, TypeError, "skipna"),
        ({"q": 0.5, "axis": 2}, np.exceptions.AxisError, "axis 2"),
        ({"q": 0.5, "where": np.ones(4, bool)}, ValueError, "where has shape"),
        ({"sigma": -1}, ValueError, "sigma must be 0 or more"),
        ({"sigma": np.nan}, ValueError, "sigma"),
        ({"sigma": None}, TypeError, "sigma must be a real number"),
        ({"sigma_lower": -1}, ValueError, "sigma_lower must be 0 or more"),
        ({"sigma_upper": -1}, ValueError, "sigma_upper must be 0 or more"),
        ({"maxiters": -1}, ValueError, "maxiters must be positive"),
        ({"maxiters": 2.5}, TypeError, "maxiters must be an integer"),
        ({"cenfunc": np.median}, ValueError, "cenfunc must be one of 'median', 'mean'"),
        ({"stdfunc": "mad"}, ValueError, "stdfunc must be one of 'std', 'mad_std'"),
        ({"ddof": "1"}, TypeError, "ddof"),
    ],
)
def test_errors_name_the_argument(options, kind, message):
    with pytest.raises(kind, match=message):
        (pynorm.quantile if "q" in options else pynorm.sigma_clipped_stats)(
            np.ones((2, 3)), **options
        )


@pytest.mark.parametrize("name", ["cuda", "opencl"])
def test_only_the_cpu_has_them(name):
    for call in CALLS:
        with pytest.raises(pynorm.BackendError):
            call(np.ones(3), backend=name)


@pytest.mark.peer
def test_tensors_give_tensors(rng):
    import torch

    x = spread_out(rng, (9, 4, 30), "f4").transpose(2, 0, 1)
    where = rng.random(x.shape) < 0.8
    for call in CALLS:
        found = call(torch.from_numpy(x), 1, where=torch.from_numpy(where))
        found = torch.stack(found) if isinstance(found, tuple) else found
        np.testing.assert_array_equal(found.numpy(), call(x, 1, where=where))
    found = pynorm.quantile(torch.tensor([1, 2, 4], dtype=torch.bfloat16), torch.tensor(0.75))
    assert torch.equal(found, torch.tensor(3, dtype=torch.bfloat16))
