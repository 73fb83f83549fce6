import numpy as np
import pytest

from glmkit.linalg.sparse_cholesky import SparseCholesky, SparsePattern


@pytest.mark.parametrize("first_dense", [0, 1, 25, 39, 40])
@pytest.mark.parametrize("density", [0.0, 0.03, 0.3])
def test_the_factor_agrees_with_dense_algebra(first_dense, density):
    rng, size = np.random.default_rng(first_dense), 40
    half = rng.normal(size=(size, size)) * (rng.random((size, size)) < density)
    matrix = half @ half.T + np.eye(size)
    rows, columns = np.nonzero(matrix)
    pattern = SparsePattern.of(rows, columns, size, first_dense)
    values, slots = np.zeros(pattern.slot_count), pattern.slots(rows, columns)
    values[slots] = matrix[rows, columns]
    factor, inverse = SparseCholesky(pattern, values), np.linalg.inv(matrix)
    right = rng.normal(size=(size, 3))

    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1], abs=1e-10)
    np.testing.assert_allclose(factor.solve(right), inverse @ right, atol=1e-12)
    np.testing.assert_allclose(factor.solve(right[:, 0]), inverse @ right[:, 0], atol=1e-12)
    np.testing.assert_allclose(factor.quadratic(right), right.T @ inverse @ right, atol=1e-11)
    np.testing.assert_allclose(factor.inverse()[slots], inverse[rows, columns], atol=1e-12)


@pytest.mark.parametrize("first_dense", [0, 1, 2])
def test_an_indefinite_matrix_has_no_determinant(first_dense):
    rows, columns = np.triu_indices(2)
    pattern = SparsePattern.of(rows, columns, 2, first_dense)
    values = np.zeros(pattern.slot_count)
    values[pattern.slots(rows, columns)] = 1, 2, 1
    with np.errstate(all="ignore"):
        assert np.isnan(SparseCholesky(pattern, values).log_determinant)
