"""Each form of a long product gives the plain sum, whichever kernels this machine has."""

import numpy as np
import pytest

from glmkit.linalg import long_products
from glmkit.linalg.long_products import product, square

LAYOUTS = {
    "own": lambda x: x,
    "by row": np.asfortranarray,
    "view": lambda x: np.hstack([x, x])[:, : x.shape[1]],
    "backwards": lambda x: x[::-1].copy()[::-1],
}


def whole_numbers(count, rows):
    """Their products are exact in any order."""
    return np.random.default_rng([count, rows]).integers(-9, 10, (count, rows))


@pytest.mark.parametrize("has_small_kernel", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rows", [1, 300, 8_009])
def test_a_square_is_exact_for_every_count_of_columns(monkeypatch, has_small_kernel, layout, rows):
    monkeypatch.setattr(long_products, "_has_small_kernel", lambda: has_small_kernel)
    for count in (*range(1, 11), 16, 21, 32, 33, 34):
        x = whole_numbers(count, rows)
        np.testing.assert_array_equal(square(LAYOUTS[layout](1.0 * x)), x @ x.T)


@pytest.mark.parametrize("pieces", [1, 7, 2000])
def test_pieces_leave_no_row_out(pieces):
    x, y = whole_numbers(30, 1009), whole_numbers(20, 1009)
    np.testing.assert_array_equal(product(1.0 * x, 1.0 * y, pieces), x @ y.T)
