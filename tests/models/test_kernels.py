"""The kernel functions against their definitions."""

from collections import Counter

import numpy as np
import pytest

import glmkit as gk
from glmkit.kernels import Gaussian, Linear, Polynomial, Spectrum

A, B = np.random.default_rng(0).normal(size=(2, 7, 3))


def gaussian(a, b, sigma):
    return np.exp(-((a[:, None] - b) ** 2).sum(axis=2) / (2 * sigma**2))


def spectrum(first, second, weights):
    def runs(text, length):
        return Counter(text[at : at + length] for at in range(len(text) - length + 1))

    return sum(
        weight * count * runs(second, length)[run]
        for length, weight in enumerate(weights, 1)
        for run, count in runs(first, length).items()
    )


def test_sums_products_and_multiples():
    kernel = np.float64(2) * Gaussian(1.5) + (Linear() + Polynomial(3, offset=1)) * Linear() * 0.5
    dot = A @ B.T
    want = 2 * gaussian(A, B, 1.5) + (dot + (dot + 1) ** 3) * dot / 2
    np.testing.assert_allclose(kernel(A, B), want)
    assert eval(repr(kernel), vars(gk.kernels).copy())(A, B) == pytest.approx(want)


@pytest.mark.parametrize("shift, sigma", [(0, 0.3), (1e9, 1), (0, 1e-9), (0, 1e9)])
def test_gaussian_keeps_its_digits(shift, sigma):
    rows = A + shift
    np.testing.assert_allclose(Gaussian(sigma)(rows), gaussian(rows, rows, sigma), atol=1e-12)


@pytest.mark.parametrize("alphabet", ["AC", "ACGT", "abcdefghijklmnopqrstuvwxyzé😀 \0"])
@pytest.mark.parametrize("weights", [[1], [0, 0, 1], [1, 0.5, 0, 2, 1]])
def test_spectrum_counts_runs(alphabet, weights):
    random = np.random.default_rng(1)
    texts = [
        "".join(alphabet[i] for i in random.integers(len(alphabet), size=n)) for n in range(45)
    ]
    first, second = [*texts[::3], "unseen"], texts[1:]
    want = [[spectrum(a, b, weights) for b in second] for a in first]
    np.testing.assert_allclose(Spectrum(weights)(first, second), want)


@pytest.mark.parametrize(
    "make, named",
    [
        (lambda: Gaussian(-1.5), "sigma.*-1.5"),
        (lambda: Gaussian(0), "sigma"),
        (lambda: Gaussian(np.nan), "sigma.*nan"),
        (lambda: Gaussian()(A), "width"),
        (lambda: Polynomial(2.5), "degree.*2.5"),
        (lambda: Polynomial(2, offset=-1), "offset.*-1"),
        (lambda: Spectrum(3), "list of weights"),
        (lambda: Spectrum([0, 0]), "not all zero"),
        (lambda: Spectrum([1, -2]), "-2"),
        (lambda: -2 * Linear(), "factor.*-2"),
        (lambda: Linear()(A, B[:, :2]), "3 and of 2"),
        (lambda: Linear()(["AC"]), "numbers"),
        (lambda: Spectrum([1])(A), "strings"),
    ],
)
def test_bad_arguments_are_named(make, named):
    with pytest.raises(gk.GlmkitError, match=named):
        make()
