"""Seeded heavy-tailed data for every family and link, and an optimiser that shares no code.

`test_sweep.py` runs a few of the cases, and `benchmarks/sweep.py` thousands.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

import glmkit as gk

POWERS = {"identity": 1, "sqrt": 0.5, "inverse": -1, "1/mu^2": -2}
VARIANCE_POWERS = {"poisson": 1, "quasipoisson": 1, "Gamma": 2, "inverse.gaussian": 3}
MODELS = [
    (family, link)
    for families, links in [
        (["gaussian"], "identity log inverse sqrt"),
        (["binomial"], "logit probit cloglog cauchit log identity"),
        (["quasibinomial"], "logit cauchit"),
        (["poisson", "negative binomial", "glm_nb"], "log sqrt identity"),
        (["quasipoisson"], "log identity"),
        (["Gamma"], "inverse log identity sqrt"),
        (["inverse.gaussian"], "1/mu^2 inverse log identity"),
        (["tweedie 1.2", "tweedie 1.8", "tweedie 2.5"], "log sqrt"),
    ]
    for family in families
    for link in links.split()
]
THETA = 0.7  # of the negative binomial whose theta is known


@dataclass
class Case:
    family: str
    link: str
    data: dict
    x: np.ndarray  # the model matrix, built by hand
    formula: str

    @property
    def power(self):
        tweedie = self.family.startswith("tweedie")
        return float(self.family[8:]) if tweedie else VARIANCE_POWERS.get(self.family)

    def fit(self):
        """The fit, and the categories of its warnings."""
        family = self.family
        if family.startswith("tweedie"):
            family = gk.families.tweedie(self.power)
        elif family == "negative binomial":
            family = gk.families.negative_binomial(THETA)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            if family == "glm_nb":
                fit = gk.glm_nb(self.formula, self.data, link=self.link, weights="w")
            else:
                fit = gk.glm(self.formula, self.data, family, link=self.link, weights="w")
        return fit, {warning.category for warning in caught}


def case(seed, rows=None, model=None, heavy=True):
    """A tenth of the seeds have over 20,000 rows. Without `heavy`, the data is ordinary."""
    random = np.random.default_rng(seed)
    family, link = model or MODELS[seed % len(MODELS)]
    usual = random.choice([30, 200, 2000, 25_000], p=[0.25, 0.4, 0.25, 0.1])
    rows, count, has_factor = rows or usual, random.integers(1, 4), random.random() < 0.25
    predictors = [
        lambda: random.normal(size=rows),
        lambda: random.lognormal(0, 1.5, rows),
        lambda: random.lognormal(0, 2.5, rows),
        lambda: random.standard_t(2, rows),
        lambda: random.standard_cauchy(rows),
    ]
    data = {f"x{i}": predictors[random.integers(5) * heavy]() for i in range(count)}
    x = np.column_stack([np.ones(rows), *data.values()])
    signal = x[:, 1:].clip(-3, 3) @ random.normal(0, 0.5 if heavy else 0.1, count)
    if has_factor:
        data["g"] = np.array(list("abc"))[codes := np.arange(rows) % 3]
        x, signal = np.column_stack([x, codes == 1, codes == 2]), signal + 0.3 * codes
    formula = "y ~ " + " + ".join(data)
    spread = random.choice([0.3, 1, 2, 3]) if heavy else 0.3
    data["y"] = _response(random, family, signal, spread, heavy)
    data["w"] = random.lognormal(0, random.choice([0, 0, 1, 3]) * heavy, rows)
    return Case(family, link, data, x, formula)


def _response(random, family, signal, spread, heavy):
    rows = len(signal)
    if family.endswith("binomial") and " " not in family:
        return 1.0 * (random.logistic(size=rows) < spread * 3 * signal - 0.5)
    mean = np.exp(signal + (random.choice([-3, 1, 1, 8]) if heavy else 2))
    noises = [
        lambda: random.gamma(spread**-2, spread**2, rows),
        lambda: random.lognormal(0, spread, rows),
        lambda: random.wald(1, spread**-2, rows),
    ]
    amount = mean * np.maximum(noises[random.integers(3) * heavy](), 1e-9)
    if family in ("poisson", "quasipoisson", "negative binomial", "glm_nb"):
        return 1.0 * random.poisson(np.minimum(amount / min(mean.mean(), 1), 1e12))
    if family in ("tweedie 1.2", "tweedie 1.8"):
        return amount * (random.random(rows) < 0.7)
    return amount


def _log_probabilities(link, eta):
    if link == "log":
        return eta, np.log(-np.expm1(eta))
    if link == "identity":
        return np.log(eta), np.log1p(-eta)
    if link == "cloglog":
        return np.where(eta < -30, eta, np.log(-np.expm1(-np.exp(eta)))), -np.exp(eta)
    log_cdf = {
        "logit": special.log_expit,
        "probit": special.log_ndtr,
        "cauchit": lambda eta: np.log(np.arctan2(1, -eta) / np.pi),
    }[link]
    return log_cdf(eta), log_cdf(-eta)


def unit_deviances(case, eta, theta=THETA):
    """NaN where eta is not valid. For glm_nb, -2 log-likelihood."""
    y, link, power = case.data["y"], case.link, case.power
    if case.family in ("binomial", "quasibinomial"):
        log_p, log_q = _log_probabilities(link, eta)
        return np.where(np.isnan(log_p + log_q), np.nan, -2 * np.where(y == 1, log_p, log_q))
    if case.family == "gaussian" and link in ("identity", "inverse"):
        return (y - eta ** POWERS[link]) ** 2
    log_mu = eta if link == "log" else np.log(eta) / POWERS[link]
    if case.family == "gaussian":
        return (y - np.exp(log_mu)) ** 2
    if power == 1 or theta == np.inf:
        best = -special.gammaln(y + 1) if power is None else y - special.xlogy(y, y)
        return 2 * (np.exp(log_mu) - y * log_mu - best)
    if power == 2:
        return 2 * (y * np.exp(-log_mu) - 1 + log_mu - np.log(y))
    if power:
        a, b = 1 - power, 2 - power
        return 2 * (y**b / (a * b) - np.exp(np.log(y) + a * log_mu) / a + np.exp(b * log_mu) / b)
    odds = log_mu - np.log(theta)
    loss = 2 * (theta * np.logaddexp(0, odds) + y * np.logaddexp(0, -odds))
    if case.family == "glm_nb":
        return loss + 2 * (np.log(theta + y) + special.betaln(theta, y + 1))
    return loss + 2 * (special.xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta))


def loss(case, coefficients, theta=THETA):
    with np.errstate(all="ignore"):
        total = case.data["w"] @ unit_deviances(case, case.x @ coefficients, theta)
    return total if np.isfinite(total) else np.inf


def _constant(case):
    mean = np.clip(np.average(case.data["y"], weights=case.data["w"]), 1e-9, None)
    if case.family in ("binomial", "quasibinomial") and case.link not in ("log", "identity"):
        return special.logit(min(mean, 1 - 1e-9)) / 2
    return np.log(mean) if case.link == "log" else mean ** POWERS[case.link]


def _descend(case, start, theta, scales):
    """A trust-region search, with each row's derivatives in eta by differences."""
    x, weights = case.x * scales, case.data["w"]

    def derivatives(point):
        eta = x @ point
        nudge = 1e-4 * np.maximum(np.abs(eta), 1e-2 * (case.link not in POWERS))
        below, at, above = (unit_deviances(case, eta + k * nudge, theta) for k in (-1, 0, 1))
        pair = (above - below) / (2 * nudge), (above + below - 2 * at) / nudge**2
        return [np.nan_to_num(weights * each).clip(-1e100, 1e100) for each in pair]

    found = optimize.minimize(
        lambda point: loss(case, point * scales, theta),
        start / scales,
        method="trust-exact",
        jac=lambda point: derivatives(point)[0] @ x,
        hess=lambda point: (x.T * derivatives(point)[1]) @ x,
        options={"maxiter": 60, "gtol": 1e-9 * abs(loss(case, start, theta))},
    )
    return found.x * scales


def improved(case, start, theta=THETA):
    """The least loss found from a start; glm_nb's theta moves too."""
    unit = abs(_constant(case)) if case.link in POWERS else 1.0
    scales = unit / np.sqrt(np.mean(case.x**2, axis=0))
    best = loss(case, start, theta)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        for _ in range(3 if case.family == "glm_nb" else 1):
            try:
                start = _descend(case, start, theta, scales)
            except (ValueError, UnboundLocalError):  # SciPy's own, on a singular curvature
                break
            if case.family == "glm_nb":
                search = optimize.minimize_scalar(
                    lambda at, start=start: loss(case, start, np.exp(at)), bounds=(-12, 14)
                )
                theta = np.exp(search.x)
            best = min(best, loss(case, start, theta))
    return best


def least_loss(case, starts=6):
    """The best of several searches: from a constant, and from random valid tilts of it."""
    random, constant = np.random.default_rng(0), np.zeros(case.x.shape[1])
    constant[0] = _constant(case)
    unit = abs(constant[0]) if case.link in POWERS else 1.0
    best = improved(case, constant)
    for _ in range(starts - 1):
        tilt = unit * random.normal(size=len(constant)) / np.abs(case.x).mean(axis=0)
        shorter = (constant + tilt / 2**k for k in range(60))
        start = next((each for each in shorter if loss(case, each) < np.inf), constant)
        best = min(best, improved(case, start))
    return best


def shortfall(case, fit, best):
    """How far the fit's loss is above the best known, in multiples of what is allowed.

    That is a thousandth of the dispersion, or 0.03 standard errors, plus the loss's rounding.
    """
    coefficients, theta = fit.coefficients.fillna(0).to_numpy(), getattr(fit, "theta", THETA)
    own = -2 * fit.loglik if case.family == "glm_nb" else fit.deviance
    # Rounding can put a mean that is on the boundary just outside it.
    if (recomputed := loss(case, coefficients, theta)) < np.inf:
        own, best = recomputed, min(best, improved(case, coefficients, theta))
    unit = np.fmin(fit.dispersion, fit.deviance / fit.df_residual)
    return (own - best) / (1e-3 * unit + 1e-10 * abs(own))
