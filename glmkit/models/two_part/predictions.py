"""Predictions and residuals, as functions of a block."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from glmkit.arrays import Floats
from glmkit.errors import LimitError, OptionError, as_typed
from glmkit.models.two_part.distribution import TwoPartDistribution
from glmkit.models.two_part.mixtures import ZERO, Inflated
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block

PREDICTIONS = ("response", "count", "zero", "prob", "link")
MAX_COUNTS = 1000  # columns of probabilities, unless they are named


def prediction(
    distribution: TwoPartDistribution, data: ModelData, type: str, at: Any
) -> tuple[Callable[[Block], Floats], Sequence[Any] | str]:
    """The function, and the names of its columns."""
    if at is not None and type != "prob":
        raise OptionError('at= names the counts for type="prob".')
    if type == "link":
        return distribution.parameters, list(data.design.terms.parts)
    if type == "prob":
        counts = _counts(data, at)
        function = partial(distribution.probabilities, counts)
        return partial(_of_block, function, distribution), counts.astype(int).tolist()
    zero = _excess if isinstance(distribution.mixture, Inflated) else distribution.share
    functions = {"response": distribution.mean, "count": distribution.count_mean, "zero": zero}
    return partial(_of_block, functions[type], distribution), type


def _of_block(
    function: Callable[[Floats], Floats], distribution: TwoPartDistribution, block: Block
) -> Floats:
    return np.atleast_2d(function(distribution.parameters(block)))


def _excess(eta: Floats) -> Floats:
    return special.expit(eta[ZERO])


def _counts(data: ModelData, at: Any) -> Floats:
    if at is None:
        if (most := data.source.totals.y_range[1]) > MAX_COUNTS:
            raise LimitError(
                f"{data.response_label} runs to {most:,.0f}, and each count would get a column. "
                f"Past {MAX_COUNTS:,}, name the counts, as in at=range(10)."
            )
        return np.arange(most + 1)
    counts = np.atleast_1d(at)
    is_numbers = counts.ndim == 1 and counts.size and counts.dtype.kind in "iuf"
    if not (is_numbers and np.isfinite(counts).all() and (counts == np.abs(counts).round()).all()):
        raise OptionError(f"at must be whole numbers from 0 up, not {as_typed(at)}.")
    return counts.astype(float)


def residuals(
    distribution: TwoPartDistribution, type: str, draws: Floats | None, block: Block
) -> Floats:
    """Quantile residuals (Dunn and Smyth, 1996) take uniform `draws`, one for each row used."""
    y, eta = block.y, distribution.parameters(block)
    if draws is not None:
        above, from_here = (distribution.upper_tail(count, eta) for count in (y, y - 1))
        tail = above + draws[block.places] * (from_here - above)
        return -special.ndtri(tail.clip(1e-300, 1 - 2**-53))
    gaps = y - distribution.mean(eta)
    if type == "response":
        return gaps
    return np.where(gaps == 0, 0, gaps * np.sqrt(block.weighted(1 / distribution.variance(eta))))
