"""Seeded data, and a plain dense fit to compare the engine with."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose


def frame(rows, seed=0):
    """Predictors of every kind, and the responses `amount`, `count` and `hit`."""
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, rows))
    a, g, h = (random.integers(levels, size=rows) for levels in (2, 6, 9))
    eta = 0.3 * np.tanh(x) + 0.2 * a + 0.2 * np.sin(g)
    letters = np.array(list("abcdefghi"))
    columns = {
        "x": x,
        "z": z,
        "year": 2000.0 + random.integers(20, size=rows),
        "a": letters[a],
        "g": letters[g],
        "h": letters[h],
        "region": letters[h // 3],
        "w": random.integers(1, 4, rows),
        "e": random.uniform(0, 0.2, rows),
        "amount": random.gamma(5, np.exp(eta) / 5),
        "count": random.poisson(np.exp(1 + eta)),
        "hit": random.binomial(1, 0.3 * np.exp(eta)),
    }
    return pd.DataFrame(columns)


def dense_fit(x, y, family, start, weights=1.0, offset=0.0, penalty=0.0):
    """Coefficients, the root of their unscaled covariance, and the dispersion, by QR steps."""
    coefficients, penalty = np.array(start), np.broadcast_to(penalty, len(start))
    for _ in range(4):
        eta = x @ coefficients + offset
        mu, slope = family.link.inverse(eta), family.link.derivative(eta)
        precision = weights / family.variance(mu)
        rows = np.vstack([x * (slope * np.sqrt(precision))[:, None], np.diag(np.sqrt(penalty))])
        root = np.linalg.inv(np.linalg.qr(rows, mode="r"))
        gradient = x.T @ (precision * slope * (y - mu)) - penalty * coefficients
        coefficients += root @ (root.T @ gradient)
    pearson = np.sum(precision * (y - mu) ** 2) / (len(y) - len(start))
    return coefficients, root, family.dispersion or pearson


def assert_near(got, want, errors):
    """Within the 0.002 standard errors that the engine promises."""
    assert_allclose((np.asarray(got) - np.asarray(want)) / np.asarray(errors), 0, atol=0.002)
