import numpy as np
import pytest

from pynorm import yolo


@pytest.mark.parametrize("anchors", [2, 3, 5, 70])
@pytest.mark.parametrize("grid", [(1, 1), (3, 7), (13, 13), (8, 8), (70, 1)])
def test_nhwc_is_read_in_memory_order_to_the_same_bits(isa, rng, schedules, anchors, grid):
    head = rng.standard_normal((2, *grid, anchors * 24), np.float32)
    sizes, options = rng.uniform(1, 90, (anchors, 2)), {"input_shape": (416, 416)}
    planar = yolo.region(head.transpose(0, 3, 1, 2).copy(), sizes, layout="nchw", **options)
    schedules()
    np.testing.assert_array_equal(yolo.region(head, sizes, layout="nhwc", **options), planar)
    assert grid == (1, 1) or "region: anchors in turn" in schedules()
