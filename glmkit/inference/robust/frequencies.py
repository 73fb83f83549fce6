"""Weights that count rows."""

from dataclasses import replace

import numpy as np

from glmkit.errors import DataError, OptionError
from glmkit.results.coefficients import Coefficients, Robust
from glmkit.results.likelihood import Likelihood
from glmkit.results.scores import row_counts
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block

MODEL_BASED = Robust("model-based", is_sandwich=False)


def repeats_in(data: ModelData) -> int:
    """How many more rows the weights stand for than there are."""
    if data.recipe.weights is None:
        raise OptionError("frequencies=True says that the weights count rows, but there are none.")
    total, fractions, proportions = data.source.reduce(_counts)
    if fractions:
        raise DataError(
            f"frequencies=True needs whole weights, and {fractions:,} are not. For sampling "
            "weights, call robust() without it."
        )
    if proportions and data.recipe.response == "proportions":
        raise DataError(
            f"The weights of the proportion {data.response_label} are its trials, and do not count "
            "rows. Give the successes and the failures a row each, with their counts as weights."
        )
    return round(total) - data.rows


def _counts(block: Block) -> tuple[float, int, int]:
    counts = row_counts(block)
    is_whole = np.isclose(counts, np.rint(counts), rtol=1e-12, atol=0)
    proportions = np.count_nonzero(block.y % 1) if block.trials is None else 0
    return counts.sum(), int(np.count_nonzero(~is_whole)), int(proportions)


def model_based(likelihood: Likelihood, own: Coefficients, repeats: int) -> Coefficients:
    """The model's own covariance, with any dispersion spread over the rows that are counted."""
    covariance, df = own.covariance, likelihood.df_residual
    if likelihood.known_dispersion is None and repeats:
        share = df / (df + repeats)
        factor, diagonal = covariance.factor * share**0.5, covariance.diagonal * share
        covariance = replace(covariance, factor=factor, diagonal=diagonal)
    return own.with_covariance(covariance, MODEL_BASED)
