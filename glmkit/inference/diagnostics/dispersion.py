"""Whether counts vary as much as their family says: Cameron and Trivedi (1990), Dean (1992)."""

from functools import partial
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy import special

from glmkit.arrays import Floats
from glmkit.errors import (
    DataError,
    OptionError,
    UnsupportedError,
    check_choice,
    check_positive,
)
from glmkit.inference.diagnostics.verdicts import Verdict, sided
from glmkit.results.likelihood import Likelihood
from glmkit.results.working_model import WorkingModel, WorkingRows
from glmkit.sources.source import Block

_ALTERNATIVES = {"greater": "above", "two.sided": "not", "less": "below"}


def spread_is_fitted(likelihood: Likelihood) -> bool:
    """By a dispersion, or by a parameter beside the coefficients, such as theta."""
    return likelihood.known_dispersion is None or likelihood.fits_shape


def weights_are_frequencies(model: WorkingModel) -> bool:
    """Weights on whole responses count repeated rows. On rates and shares they are their sizes."""
    is_pair = getattr(model.data.design.terms.response, "function", None) == "cbind"
    is_whole = not model.data.source.totals.fractions
    return model.family.dispersion is not None and is_whole and not is_pair


def dispersion_test(
    model: WorkingModel,
    likelihood: Likelihood,
    method: str | None,
    trafo: float | None,
    alternative: str,
) -> Verdict:
    check_choice("method", method, (None, "cameron-trivedi", "dean"))
    family = model.family
    if spread_is_fitted(likelihood) or family.dispersion != 1:
        raise UnsupportedError(
            f"The dispersion test is for a family whose dispersion is 1, and this {family.name} "
            "fit has a spread of its own. Test the poisson or binomial fit or, for a continuous "
            'response, use test("breusch-pagan").'
        )
    is_poisson = family.variance_power == 1
    if is_poisson and method != "dean":
        verdict = _cameron_trivedi(model, trafo, alternative)
    elif method == "cameron-trivedi" or trafo is not None:
        raise OptionError("Only a poisson fit has Cameron and Trivedi's test, which takes trafo.")
    elif found := dean(model):
        columns = {"dispersion": found.ratio, "statistic": found.statistic, "df": found.df}
        columns["p_value"] = found.p_value(alternative)
        verdict = Verdict.of("Dean's dispersion test", "Chisq", columns)
    else:
        raise UnsupportedError(
            "A response of single trials cannot be overdispersed. Pool the rows of each unit as "
            'cbind(successes, failures), or test the fit with test("hosmer-lemeshow").'
        )
    tested = "the dispersion is {} 1" if trafo is None else "alpha is {} 0"
    return verdict.noting(f"Alternative: {tested.format(_ALTERNATIVES[alternative])}.")


def _sizes(frequencies: bool, block: Block) -> tuple[Floats, Floats]:
    """The trials or exposure behind each response, and how many times its row counts."""
    ones = np.ones(len(block.y))
    sizes = ones if frequencies else block.weighted(ones) if block.trials is None else block.trials
    return sizes, block.weighted(ones) / sizes


def _cameron_trivedi(model: WorkingModel, trafo: float | None, alternative: str) -> Verdict:
    """Least squares for alpha, in a variance of mu + alpha mu^trafo."""
    power = 1 if trafo is None else check_positive("trafo", trafo, or_zero=True)
    sums = partial(_excess_sums, model.rows, weights_are_frequencies(model), power)
    rows, ((shapes, products), (_, squares)) = model.data.source.reduce(sums)
    alpha = products / shapes
    if not (rows > 1 and (rest := squares - alpha * products) > 1e-12 * squares):
        raise DataError('The rows are too few or too alike for this test. Use method="dean".')
    z = alpha / sqrt(rest / (rows - 1) / shapes)
    columns = {"dispersion": 1 + alpha} if trafo is None else {"alpha": alpha}
    columns |= {"statistic": z, "p_value": sided(alternative, special.ndtr(-z), special.ndtr(z))}
    return Verdict.of("Cameron and Trivedi's dispersion test", "z", columns)


def _excess_sums(
    working: WorkingRows, frequencies: bool, power: float, block: Block
) -> tuple[float, Floats]:
    sizes, repeats = _sizes(frequencies, block)
    y, mu = sizes * block.y, sizes * working.family.link.inverse(working.eta(block))
    columns = np.array([mu ** (power - 1), np.where(y > 0, ((y - mu) ** 2 - y) / mu, mu)])
    return repeats.sum(), columns * repeats @ columns.T


class Dean(NamedTuple):
    """Dean's score, as a ratio of variances that is about a chi-square over its df."""

    ratio: float
    df: float

    @property
    def statistic(self) -> float:
        return self.df * max(self.ratio, 0)

    def p_value(self, alternative: str = "greater") -> float:
        tails = (tail(self.df, self.statistic) for tail in (special.chdtrc, special.chdtr))
        return sided(alternative, *tails)


def dean(model: WorkingModel) -> Dean | None:
    """None if no row could show any extra variance."""
    sums = partial(_score_sums, model.rows, weights_are_frequencies(model))
    squares, expected, variance = model.data.source.reduce(sums)
    if not (expected > 1e-6 and variance > 0):
        return None
    return Dean(1 + squares / expected, 2 * expected**2 / variance)


def _score_sums(working: WorkingRows, frequencies: bool, block: Block) -> Floats:
    """Dean's score for extra variance, what a unit of dispersion adds to it, and its variance."""
    family = working.family
    mu = family.link.inverse(working.eta(block))
    sizes, repeats = _sizes(frequencies, block)
    rest = 1 - working.leverages(block, working.weights(block))
    # These differences are exact for variances up to quadratic, as those of counts are.
    below, variance, above = (family.variance(mu + step) for step in (-0.5, 0, 0.5))
    slope, bend, gap = above - below, 4 * (above + below - 2 * variance), block.y - mu
    noise = np.maximum(2 + bend / sizes, 0)  # zero for a single trial, which cannot overdisperse
    excess = (sizes * gap**2 - slope * gap) / variance - 1 + (1 - rest) / np.maximum(repeats, 1)
    # Rows that expect almost no events have wild residuals, and count for less.
    weights = np.where(noise > 1e-6, np.minimum(sizes * variance, 1) * repeats, 0)
    counted = weights > 1e-10
    terms = [weights * excess, weights * rest, weights**2 / repeats * noise * rest]
    return np.array([term[counted].sum() for term in terms])
