import numpy as np
import pytest
from oracle import assert_close

from glmkit.linalg.lanczos import leading_eigenpairs


@pytest.mark.parametrize(("size", "count", "decay"), [(200, 10, 4), (200, 30, 1), (6, 6, 2)])
def test_the_eigenpairs_largest_in_size_are_found(size, count, decay):
    vectors = np.linalg.qr(np.random.default_rng(1).normal(size=(size, size)))[0]
    values = np.where(np.arange(size) % 3, 1, -1) / np.arange(1, size + 1) ** decay
    found, directions = leading_eigenpairs(((vectors * values) @ vectors.T).dot, size, count)
    order = np.argsort(-values[:count])
    assert_close(found, values[order], 1e-9)
    assert_close(np.abs(directions.T @ vectors[:, order]), np.eye(count), atol=1e-7)
