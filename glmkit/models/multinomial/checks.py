"""What can be wrong with a softmax regression, beside its estimates."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import special

from glmkit.arrays import Floats
from glmkit.classify.classes import Scorer
from glmkit.inference.diagnostics.checks import CHANCE, MOST_DISPERSION
from glmkit.report.findings import Finding
from glmkit.results.likelihood import Likelihood
from glmkit.sources.source import Block


def lack_of_fit(likelihood: Likelihood, probabilities: Scorer) -> Iterator[Finding]:
    """Of counts by class. Sparse ones inflate either statistic alone, so the smaller is taken."""
    statistic = likelihood.data.source.reduce(partial(_statistics, probabilities)).min()
    df = likelihood.df_residual
    if df and statistic > MOST_DISPERSION * df and special.chdtrc(df, statistic) < CHANCE:
        yield Finding(
            "lack of fit",
            f"Lack of fit: the counts are further from their fitted shares than chance allows "
            f"(chi-square {statistic:,.1f} on {df:,} df), so the standard errors are too small. "
            "If no term or interaction is missing, use robust().",
        )


def _statistics(probabilities: Scorer, block: Block) -> Floats:
    """Pearson's and the likelihood ratio's, against each row's own shares."""
    if block.shares is None:
        return np.zeros(2)
    chances = np.maximum(probabilities(block), 1e-300)
    terms = [(block.shares - chances) ** 2 / chances, 2 * special.rel_entr(block.shares, chances)]
    return np.sum(terms, axis=1) @ block.trials
