"""Absorbed factors against dense least squares on their dummies."""

import numpy as np
import pytest
from firm_graphs import GRAPHS, workers_and_firms
from numpy.testing import assert_allclose, assert_array_equal

from glmkit.linalg.absorption import Absorbed, Absorption, identified, prune, solver, sum_of_effects
from glmkit.sources.threads import in_parallel, single_threaded_blas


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
    fitted = sum_of_effects(absorption.factors, projection.effects(columns[0]))
    assert_allclose(fitted, columns[0] - expected[0], atol=1e-7)
    assert projection.converged
    assert_allclose(projection.residuals(columns, overwrite=True), expected, atol=1e-7)
    assert_allclose(columns, expected, atol=1e-7)

    design = dummies(factors)
    assert absorption.rank == (np.linalg.matrix_rank(design), True)
    outside = dummies(new) - dummies(new) @ np.linalg.pinv(design, rcond=1e-10) @ design
    assert_array_equal(identified(new, absorption.null_vectors), np.abs(outside).max(axis=1) < 1e-8)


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


def planted(name, size, decades=0):
    """Residuals that cancel within each pair of like rows, and a response that has them."""
    random = np.random.default_rng(size)
    factors = workers_and_firms(name, random, size)
    pairs = len(factors[0].codes) // 2
    weights = np.repeat(10 ** random.uniform(0, decades, pairs), 2)
    residuals = np.repeat(random.normal(size=pairs), 2) * np.tile([1, -1], pairs)
    y = residuals + sum(random.normal(size=factor.count)[factor.codes] for factor in factors)
    return factors, weights, residuals, y


@pytest.mark.parametrize("decades", [0, 8])
@pytest.mark.parametrize("name", GRAPHS)
def test_any_graph_is_solved(name, decades):
    factors, weights, expected, y = planted(name, 10_000, decades)
    projection = Absorption.of(factors).weighted(weights)
    errors = projection.residuals(y) - expected
    assert projection.converged
    assert errors**2 @ weights < 1e-16 * expected**2 @ weights


@pytest.mark.parametrize("name", ["chain", "core_with_arms"])
def test_a_third_wide_factor_and_a_narrow_one(name):
    factors, _, expected, y = planted(name, 4000)
    random = np.random.default_rng(0)
    for count in (400, 7):
        factors.append(Absorbed(np.repeat(random.integers(count, size=len(y) // 2), 2), count))
        y = y + random.normal(size=count)[factors[-1].codes]
    projection = Absorption.of(factors).weighted(None)
    assert_allclose(projection.residuals(y), expected, atol=1e-6)
    assert projection.converged


def test_a_solve_that_falls_short_says_so(monkeypatch):
    monkeypatch.setattr(solver, "_STAGES", (10,))
    factors, _, _, y = planted("core_with_arms", 4000)
    projection = Absorption.of(factors).weighted(None)
    projection.residuals(y)
    assert not projection.converged


def test_threads_change_no_digit():
    factors, weights, _, y = planted("expander", 25_000, 1)
    alone, threaded = (
        Absorption.of(factors, each).weighted(weights) for each in (map, in_parallel)
    )
    with single_threaded_blas():
        assert_array_equal(alone.residuals(y), threaded.residuals(y))


def test_slopes_far_from_zero_lose_nothing():
    random = np.random.default_rng(0)
    a, b, time = random.integers(30, size=(3, 400))
    y, weights = random.normal(size=400), random.uniform(0.1, 10, 400)
    near, far = ([Absorbed(a, 30, [time + start]), Absorbed(b, 30)] for start in (0.0, 1.7e9))
    absorption = Absorption.of(far)
    found = absorption.weighted(weights).residuals(y)
    assert_allclose(found, dense_residuals(near, y, weights), atol=1e-8)
    assert absorption.rank == (89, True)
    assert identified(far, absorption.null_vectors).all()


def test_the_second_factor_is_zero_in_each_components_first_row():
    a, b = np.array([0, 0, 1, 1, 2, 2]), np.array([1, 0, 0, 1, 3, 2])
    y = np.array([10.0, 20, 30])[a] + np.array([1.0, 2, 3, 5])[b]
    first, second = Absorption.of([Absorbed(a, 3), Absorbed(b, 4)]).weighted(None).effects(y)
    assert_allclose(first, [[12, 22, 35]])
    assert_allclose(second, [[-1, 0, -2, 0]], atol=1e-12)


def test_a_chain_of_singletons_unravels_whole():
    rows = np.arange(2001)
    assert prune([Absorbed(rows // 2, 1001), Absorbed((rows + 1) // 2, 1001)]).singletons.all()
