"""Whether the counts of the classes are as near to their fitted shares as chance allows."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import special

from glmkit.arrays import Floats
from glmkit.classify.classes import Scorer
from glmkit.inference.diagnostics import lack_of_fit as pooling
from glmkit.inference.diagnostics.checks import CHANCE, MOST_DISPERSION
from glmkit.inference.diagnostics.verdicts import Verdict
from glmkit.report.findings import Finding
from glmkit.results.likelihood import Likelihood
from glmkit.sources.source import Block


def lack_of_fit(likelihood: Likelihood, probabilities: Scorer) -> Iterator[Finding]:
    """Of counts by class. Sparse ones inflate either statistic alone, so the smaller is taken."""
    statistic = likelihood.data.source.reduce(partial(_row_statistics, probabilities)).min()
    df = likelihood.df_residual
    if df and statistic > MOST_DISPERSION * df and special.chdtrc(df, statistic) < CHANCE:
        yield Finding(
            "lack of fit",
            f"Lack of fit: the counts are further from their fitted shares than chance allows "
            f"(chi-square {statistic:,.1f} on {df:,} df), so the standard errors are too small. "
            "If no term or interaction is missing, use robust().",
        )


def lack_of_fit_test(likelihood: Likelihood, probabilities: Scorer) -> Verdict:
    """Against the model in which each pattern of the predictors has its own shares."""
    codes = pooling.patterns(likelihood.data, with_offset=True)
    counts = likelihood.data.source.gather(partial(_counts, probabilities))
    observed, expected = np.array([[np.bincount(codes, each) for each in kind] for kind in counts])
    totals = observed.sum(axis=0)
    df = (len(observed) - 1) * len(totals) - likelihood.rank
    pooling.check_trials(totals, "Try further terms with add1().")
    pooling.check_patterns(df)
    statistics = _statistics(observed / totals, expected / totals, totals)
    return pooling.chi_squares(statistics, df, len(totals)).noting(*pooling.sparseness(expected))


def _counts(probabilities: Scorer, block: Block) -> Floats:
    """The observed and the expected, each as (classes, rows)."""
    chances = probabilities(block)
    shares = block.y == np.arange(len(chances))[:, None] if block.shares is None else block.shares
    return block.weighted(np.array([shares, chances]))


def _row_statistics(probabilities: Scorer, block: Block) -> Floats:
    if block.shares is None or block.trials is None:
        return np.zeros(2)
    return _statistics(block.shares, probabilities(block), block.trials)


def _statistics(shares: Floats, chances: Floats, trials: Floats) -> Floats:
    """The likelihood ratio's and Pearson's."""
    chances = np.maximum(chances, 1e-300)
    terms = [2 * special.rel_entr(shares, chances), (shares - chances) ** 2 / chances]
    return np.sum(terms, axis=1) @ trials
