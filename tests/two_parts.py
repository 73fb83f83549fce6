"""A zero-inflated or hurdle likelihood written out with SciPy, and differentiated numerically."""

import numpy as np
from scipy import special, stats


class ByHand:
    """For a fit to rows with these responses. Its parameters end with the log of a finite theta."""

    def __init__(self, fit, y, weights=1.0):
        self.is_hurdle, self.y, self.weights = repr(fit).startswith("<hurdle"), np.array(y), weights
        self.estimates = np.append(fit.coefficients, np.log([fit.theta] * (fit.theta < np.inf)))
        self.size, self._x = len(fit.coefficients), fit.model_matrix().to_numpy()
        is_zero = fit.coefficients.index.str.startswith("zero_")
        self._parts, self._offsets = np.array([~is_zero, is_zero]), 0
        self._offsets = fit.predict(type="link").to_numpy().T - self._eta(self.estimates)

    def _eta(self, parameters):
        return (self._parts * parameters[: self.size]) @ self._x.T + self._offsets

    def probabilities(self, parameters, y):
        (count, zero), thetas = self._eta(parameters), np.exp(parameters[self.size :])
        mu, p = np.exp(count), special.expit(zero)
        counts = stats.nbinom(thetas, thetas / (thetas + mu)) if len(thetas) else stats.poisson(mu)
        if self.is_hurdle:
            return np.where(y == 0, 1 - p, p * counts.pmf(y) / counts.sf(0))
        return p * (y == 0) + (1 - p) * counts.pmf(y)

    def means(self, parameters):
        counts = np.arange(400)
        return counts @ self.probabilities(parameters, counts[:, None])

    def rows(self, parameters):
        return self.weights * np.log(self.probabilities(parameters, self.y))

    def slopes(self, function, at=None):
        """Along the first axis."""
        at, steps = self.estimates if at is None else at, 1e-4 * np.eye(len(self.estimates))
        return np.array([function(at + step) - function(at - step) for step in steps]) / 2e-4

    def information(self):
        return -self.slopes(lambda at: self.slopes(self.rows, at).sum(axis=1))

    def profiled(self):
        """The information and each row's scores, for the coefficients once theta is estimated."""
        inverse = np.linalg.inv(self.information())
        information = np.linalg.inv(inverse[: self.size, : self.size])
        return information, self.slopes(self.rows).T @ inverse[:, : self.size] @ information
