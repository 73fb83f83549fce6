"""Weighted sums of chi-squares, against the cases that have closed forms."""

import numpy as np
import pytest
from scipy import stats

from glmkit.inference.diagnostics.chi_squares import chance_above


@pytest.mark.parametrize("df", [1, 2, 7, 300, 20_000])
@pytest.mark.parametrize("chance", [1 - 1e-9, 0.999, 0.5, 0.01, 1e-40])
def test_equal_weights_give_chi_square_and_f(df, chance):
    found = chance_above(np.array([3.0]), df, 3 * stats.chi2.isf(chance, df))
    assert found == pytest.approx(chance, rel=1e-6, abs=0)
    for below in (1, 5, 200, 10**6):
        f = stats.f.isf(max(chance, 1e-10), df, below)
        found = chance_above(np.array([1 / df, -f / below]), [df, below])
        assert found == pytest.approx(stats.f.sf(f, df, below), rel=1e-6, abs=0)


@pytest.mark.parametrize("threshold", [1e-3, 1.0, 8.0, 200.0])
def test_unequal_weights_give_a_mixture_of_exponentials(threshold):
    wanted = (3 * np.exp(-threshold / 6) - np.exp(-threshold / 2)) / 2
    assert chance_above(np.array([3.0, 3, 1, 1]), 1, threshold) == pytest.approx(
        wanted, abs=0, rel=1e-7
    )
