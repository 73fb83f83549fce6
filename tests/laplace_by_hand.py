"""The likelihood of a weighted model with (1 | unit), by Laplace's method, which lmer's equals."""

import numpy as np
from every_model import DATA, response
from scipy import stats

W, UNITS = DATA["n"].to_numpy(float), DATA["unit"].to_numpy()


def parameters(fit):
    """The coefficients, the units' standard deviation, and any sigma or theta."""
    theta = [fit.theta] if hasattr(fit, "theta") else []
    return np.array([*fit.coefficients, *fit.variance_components["sdcor"], *theta])


def loglik(fit, model, values):
    x, y = fit.model_matrix().to_numpy(), DATA[response(model)].to_numpy()
    fixed, deviation, last = x @ values[: x.shape[1]], values[x.shape[1]], values[-1]
    effects = np.zeros(UNITS.max() + 1)
    for _ in range(40):
        eta = fixed + effects[UNITS]
        mu = eta if model == "lmer" else np.exp(eta)
        damping = {"lmer": last**-2, "glmer": 1, "glmer_nb": 1 / (1 + mu / last)}[model]
        curvature = np.bincount(UNITS, W * damping * (1 if model == "lmer" else mu)) + deviation**-2
        effects += (np.bincount(UNITS, W * damping * (y - mu)) - effects / deviation**2) / curvature
    if model == "lmer":
        rows = stats.norm.logpdf(y, mu, last / np.sqrt(W)).sum()
    elif model == "glmer":
        rows = W @ stats.poisson.logpmf(y, mu)
    else:
        rows = W @ stats.nbinom.logpmf(y, last, last / (last + mu))
    return rows - (effects**2 / deviation**2 + np.log(curvature * deviation**2)).sum() / 2


def covariance(fit, model):
    """lmer's takes the variances as known."""
    values, count = parameters(fit), len(fit.coefficients)
    steps = 1e-3 * np.eye(len(values))[: count if model == "lmer" else None]

    def bend(a, b):
        high, low = (
            sum(loglik(fit, model, values + s * v) for s in (1, -1)) for v in (a + b, a - b)
        )
        return (low - high) / 4e-6

    return np.linalg.inv([[bend(a, b) for b in steps] for a in steps])[:count, :count]
