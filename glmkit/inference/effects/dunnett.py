"""The largest |t| among statistics with any correlations, which Dunnett's adjustment needs.

Independent means that are compared with one control have the correlations of a single common
factor, and then one integral gives the answer. Any others start from the nearest such model, and
a fixed quasi-random sample corrects for the rest.
"""

from math import pi, sqrt

import numpy as np
from scipy import special

from glmkit.arrays import Floats
from glmkit.inference.effects.largest_t import HEIGHTS, LargestT

_MOST_SHARED = 0.999  # of a variance; the quadrature's step shrinks with the root of the rest


def dunnett(correlation: Floats) -> LargestT:
    """The correlations may be singular, as those of all the pairs are."""
    is_first = ~np.triu(np.abs(correlation) > 1 - 1e-10, 1).any(axis=0)
    correlation = correlation[np.ix_(is_first, is_first)]
    loadings = _loadings(correlation)
    tails, nearest = _one_factor_tails(loadings), np.outer(loadings, loadings)
    np.fill_diagonal(nearest, 1)
    if np.abs(correlation - nearest).max() > 1e-7:
        # The same points serve both, so most of their error cancels. At zero it is known.
        points = _normal_points(len(loadings))
        ratios = _sampled_tails(correlation, points) / _sampled_tails(nearest, points)
        tails *= ratios / ratios[0] ** tails
    return LargestT(tails)


def _loadings(correlation: Floats) -> Floats:
    """Under one factor, a squared loading is r_ij r_ik / r_jk. This pools those of all j and k."""
    others = correlation - np.eye(len(correlation))
    squares = (others**2).sum(axis=1)
    spare = squares.sum() - 2 * squares
    pooled = np.vecdot(others @ others, others) / np.maximum(spare, 1e-14)
    shared = np.where(spare > 1e-14, pooled, np.sqrt(squares)).clip(0, _MOST_SHARED)
    return np.copysign(np.sqrt(shared), correlation[shared.argmax()])


def _one_factor_tails(loadings: Floats) -> Floats:
    """Given the factor's value z, the statistics are independent."""
    sizes, counts = np.unique(np.abs(loadings).round(12), return_counts=True)
    rests, heights = np.sqrt(1 - sizes**2), HEIGHTS[:, None]
    # The trapezoid rule over half of an even function, as far as z can matter.
    step = rests.min() / (1.5 + np.log(len(loadings)) / 3)
    z = np.arange(step / 2, sizes.max() * HEIGHTS[-1] + 8, step)
    rows, columns = np.nonzero(z < sizes.max() * heights + 8)
    heights, z, log_inside = HEIGHTS[rows], z[columns], np.zeros(len(rows))
    for size, rest, count in zip(sizes, rests, counts, strict=True):
        outside = sum(special.ndtr((side * z - heights) / rest) for side in (size, -size))
        log_inside += count * np.log1p(-np.minimum(outside, 1 - 1e-16))
    return np.bincount(rows, -np.expm1(log_inside) * np.exp(-z * z / 2)) * step * sqrt(2 / pi)


def _sampled_tails(correlation: Floats, points: Floats) -> Floats:
    """The sum, over the statistics, of the chance that one is the largest and passes a height.

    Given the others' residuals on it, it is the largest once it passes a threshold, and that
    chance is known. So the relative error stays small however far out the tail is.
    """
    values, vectors = np.linalg.eigh(correlation)
    # A covariance that is clustered several ways may have negative eigenvalues.
    root = vectors * np.sqrt(values.clip(0)) @ vectors.T
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    # Many statistics share the points out, in the powers of two that keep Sobol's even.
    shares, thresholds = np.split(root @ points.T, 2 ** (len(root) // 16).bit_length(), axis=1), []
    for own, slopes in enumerate((root @ root.T)[..., None]):
        draws = shares[own % len(shares)]
        residuals = draws - slopes * draws[own]
        needed = (np.abs(residuals) + slopes * residuals) / np.maximum(1 - slopes**2, 1e-14)
        needed[own] = 0
        thresholds.append(needed.max(axis=0))
    found = np.sort(np.concatenate(thresholds))
    lower = np.searchsorted(found, HEIGHTS)
    beyond = np.append(special.ndtr(-found[::-1]).cumsum()[::-1], 0)
    return lower * special.ndtr(-HEIGHTS) + beyond[lower]


def _normal_points(dimensions: int) -> Floats:
    from scipy.stats import qmc

    points = qmc.Sobol(dimensions, rng=0).random_base2(15 if dimensions < 100 else 14)
    return special.ndtri(points + 2**-31)  # Each is moved to the middle of its cell, off zero.
