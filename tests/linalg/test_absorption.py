"""Absorbed factors against dense least squares on their dummies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from glmkit.linalg.absorption import Absorbed, Absorption, prune


def dummies(factors):
    return np.hstack(
        [
            np.eye(factor.count)[factor.codes] * (1 if term is None else term[:, None])
            for factor in factors
            for term in factor.terms
        ]
    )


def dense_residuals(factors, columns, weights):
    design = dummies(factors)
    basis, values, _ = np.linalg.svd(design, full_matrices=False)
    basis, roots = basis[:, values > 1e-9 * values[0]], np.sqrt(weights)
    basis = np.linalg.qr(basis * roots[:, None])[0]
    return columns - (columns * roots) @ basis @ basis.T / roots


def random_factors(random, rows):
    """Up to four factors, in up to three islands, with some slopes and some empty levels."""
    islands, factors = random.integers(random.integers(1, 4), size=rows), []
    for _ in range(random.integers(1, 5)):
        count = int(random.choice([1, 2, 5, 15, 40]))
        codes = random.integers(count, size=rows) + count * islands * random.integers(2)
        slopes = random.integers(-2, 5, size=(random.choice([0, 0, 0, 1, 2]), rows)) / 2
        factors.append(Absorbed(codes, 3 * count, slopes, not len(slopes) or random.random() < 0.7))
    return factors


@pytest.mark.parametrize("seed", range(60))
def test_random_designs_match_their_dummies(seed):
    random = np.random.default_rng(seed)
    rows = int(random.choice([30, 100, 300]))
    both = random_factors(random, rows + 40)
    factors = [factor.take(np.arange(rows)) for factor in both]
    new = [factor.take(np.arange(rows - 5, rows + 40)) for factor in both]
    weights = np.exp(random.normal(size=rows) * (seed % 3))
    columns = random.normal(size=(3, rows)) + np.array([[0], [5], [1000]])

    absorption = Absorption.of(factors)
    projection = absorption.weighted(weights if seed % 3 else None)
    expected = dense_residuals(factors, columns, weights)
    assert_allclose(projection.residuals(columns), expected, atol=1e-7)
    fitted = absorption.times(projection.effects(columns[0]))
    assert_allclose(fitted, columns[0] - expected[0], atol=1e-7)
    assert projection.converged

    design = dummies(factors)
    assert absorption.rank == (np.linalg.matrix_rank(design), True)
    outside = dummies(new) - dummies(new) @ np.linalg.pinv(design, rcond=1e-10) @ design
    assert_array_equal(absorption.identified(new), np.abs(outside).max(axis=1) < 1e-8)


@pytest.mark.parametrize("seed", range(20))
def test_pruning_reaches_the_fixed_point(seed):
    random = np.random.default_rng(seed)
    factors = [Absorbed(random.integers(count, size=300), count) for count in (110, 70, 5)]
    edges = random.choice([[0], [-1, 0, 0], [-1, 1]][seed % 3], 300)
    kept, before = np.ones(300, dtype=bool), 301
    while kept.sum() < before:
        before = kept.sum()
        for factor in factors:
            for level in range(factor.count):
                rows = kept & (factor.codes == level)
                if rows.sum() == seed % 2 or abs(edges[rows].sum()) == rows.sum():
                    kept &= ~rows
    pruned = prune(factors, edges, singletons=bool(seed % 2))
    assert_array_equal(pruned.kept, kept)
    assert not (pruned.singletons & pruned.constant).any()
    assert edges[pruned.constant].all()
