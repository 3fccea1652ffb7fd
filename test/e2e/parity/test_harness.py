"""The comparison itself must be able to fail."""

import numpy as np
import pytest
from harness import assert_close


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ({"x": [1, np.nan]}, {"x": [1, 2]}),
        ({"x": [1, 2]}, {"x": [1, np.nan]}),
        ({"x": [1, np.nan]}, {"x": [1, np.nan]}),
        ({"x": [1, 2]}, {"x": [1, np.inf]}),
        ({"x": [1, 2.0001]}, {"x": [1, 2]}),
        ({"x": [[1, 2]]}, {"x": [1, 2]}),
        ({"x": [1], "y": [1]}, {"x": [1]}),
        ({}, {}),
    ],
)
def test_a_difference_fails(actual, expected):
    with pytest.raises(AssertionError):
        assert_close(actual, expected, 1e-5)
