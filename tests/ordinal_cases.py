"""Simulated ordered classes, and their likelihood written out plainly."""

import numpy as np
import pandas as pd
from scipy import stats

NOISES = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "cauchit": stats.cauchy,
}


def simulated(rows=300, classes=4, levels=3, seed=0):
    rng = np.random.default_rng(seed)
    (x, z, o), g = rng.normal(size=(3, rows)), rng.integers(levels, size=rows)
    latent = x + np.sin(g) + rng.logistic(size=rows)
    y = np.quantile(latent, np.arange(1, classes) / classes).searchsorted(latent)
    columns = {"y": y, "x": x, "z": z, "o": o, "n": rng.integers(1, 4, rows)}
    return pd.DataFrame(columns).assign(g=pd.Categorical(g))


def row_logliks(coef, x, y, link="logit", offset=0):
    """For the slopes of x's columns and then the thresholds, with classes counted from zero."""
    slopes, thresholds = np.split(coef, [x.shape[1]])
    cuts, eta, noise = np.r_[-np.inf, thresholds, np.inf], x @ slopes + offset, NOISES[link]
    return np.log(noise.cdf(cuts[y + 1] - eta) - noise.cdf(cuts[y] - eta))


def derivative(function, at, step=1e-4):
    """By central differences, along a new first axis."""
    moves = step * np.eye(len(at))
    return np.array([(function(at + move) - function(at - move)) / (2 * step) for move in moves])


def information_and_scores(fit, y, weights, offset=0):
    x, coef = fit.model_matrix().to_numpy()[:, 1:], fit.tidy()["estimate"].to_numpy()

    def scores(coef):
        return weights * derivative(lambda c: row_logliks(c, x, y, fit.link, offset), coef)

    return -derivative(scores, coef).sum(axis=2), scores(coef).T
