import numpy as np
import pytest
import reference as ref

import pynorm


@pytest.mark.parametrize("name", ref.DTYPES)
def test_bounds_shapes_and_dtypes(pn, rng, name):
    x, where = ref.sample(rng, (37, 5, 41), name, 300), ref.sample(rng, (37, 1, 41), "bool")
    default = x.dtype if name in ref.FLOATS else np.float64
    for axis, mask, keepdims in ((None, None, False), (0, where, True), ((0, 2), None, False)):
        options = {"ddof": 1, "where": mask, "keepdims": keepdims}
        std = pn.std(x, axis, dtype=np.float64, **options)
        ref.assert_mean_std((pn.mean_std(x, axis, **options).mean, std), x, axis, **options)
        var = pn.var(x, axis, dtype=np.float64, **options)
        np.testing.assert_allclose(var, std**2, 1e-15)
        for function, wide in ((pn.std, std), (pn.var, var)):
            narrow = function(x, axis, **options)
            assert (narrow.dtype, narrow.shape) == (default, wide.shape)
            ref.assert_close(narrow, wide, wide * (2.0**-8 if narrow.itemsize == 2 else 2.0**-24))


def test_holes_and_too_few_elements(pn):
    x = np.array([[1, np.nan, 3], [np.nan, np.nan, 5], [np.nan] * 3])
    np.testing.assert_array_equal(pn.var(x, 1, skipna=True), [1, 0, np.nan])
    np.testing.assert_array_equal(pn.var(x, 1, skipna=True, ddof=1), [2, np.nan, np.nan])
    assert np.isnan([pn.std(x), pn.std([]), pn.var([1, np.inf])]).all()


def test_a_std_is_finite_where_only_the_variance_overflows(pn):
    x = np.array([-1e300, 1e300])
    assert (pn.std(x), pn.var(x)) == (pytest.approx(1e300, 1e-12), np.inf)
    assert pn.std(np.float32([-3e38, 3e38])) == pytest.approx(3e38, 2e-6)


def test_out_and_dtype(pn):
    out = np.zeros((2, 2), np.float32)[:, 0]
    assert pn.std([[1, 3], [0, 8]], 1, dtype=np.float32, out=out) is out
    np.testing.assert_array_equal(out, [1, 4])
    with pytest.raises(TypeError, match="dtype must be a float dtype, not int32"):
        pn.var([1, 2], dtype=np.int32)


def test_long_doubles_keep_their_dtype():
    assert pynorm.var(np.longdouble([1, 3])).dtype == np.longdouble
