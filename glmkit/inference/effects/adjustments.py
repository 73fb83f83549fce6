"""P-values and intervals that are adjusted for the other tests in their family."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.errors import LimitError
from glmkit.inference.effects.dunnett import dunnett
from glmkit.inference.effects.largest_t import LargestT, tukey
from glmkit.progress import progress
from glmkit.results.coefficients import Coefficients
from glmkit.results.combinations import quantile

METHODS = ("tukey", "dunnett", "holm", "bonferroni", "sidak", "fdr", "none")
MAX_DUNNETT = 1000


class Families(NamedTuple):
    """Some combinations of the coefficients, in runs that are adjusted apart from each other."""

    coefficients: Coefficients
    rows: sparse.csr_array
    runs: Indices  # a label for each row's run, in order
    weights: sparse.csr_array | None = None  # if the rows are contrasts, of which means


def adjusted(
    table: pd.DataFrame, families: Families, method: str, level: float
) -> tuple[pd.DataFrame, list[str]]:
    """A table of Wald tests once adjusted, and a note of how. Only rows with a test count."""
    places = np.flatnonzero(table["p_value"].notna() & (table["std_error"] > 0))
    runs, tested = families.runs[places], table.iloc[places]
    counts = np.bincount(runs)[runs]
    if method == "none" or counts.max(initial=0) < 2:
        return table, []
    p, df, t = tested["p_value"].to_numpy(), tested["df"].to_numpy(), tested["statistic"].to_numpy()
    if method in ("tukey", "dunnett"):
        counts = _means_compared(families, places) if method == "tukey" else counts
        laws = _tukey_laws(counts) if method == "tukey" else _dunnett_laws(families, places, counts)
        p, reach = p.copy(), quantile(df, level)
        for law, some in laws:
            p[some], reach[some] = (
                law.tail(np.abs(t[some]), df[some]),
                law.quantile(level, df[some]),
            )
    elif method == "sidak":
        p, reach = -np.expm1(counts * np.log1p(-p)), quantile(df, level ** (1 / counts))
    else:
        p = counts * p if method == "bonferroni" else _stepwise(p, runs, counts, method)
        reach = quantile(df, 1 - (1 - level) / counts)
    estimate, half_width = tested["estimate"], reach * tested["std_error"]
    ends = {"conf_low": estimate - half_width, "conf_high": estimate + half_width}
    table = table.copy()
    table.iloc[places] = tested.assign(p_value=np.minimum(p, 1), **ends)
    return table, [_note(method, counts, bool(runs[0] != runs[-1]))]


def _note(method: str, counts: Indices, is_grouped: bool) -> str:
    name = "FDR" if method == "fdr" else method.capitalize()
    how = f"P-values and intervals are {name}-adjusted"
    if method in ("holm", "fdr"):
        how = f"P-values are {name}-adjusted, and intervals Bonferroni-adjusted,"
    count = ("up to " if counts.min() < counts.max() else "") + f"{counts.max():,}"
    what = "means" if method == "tukey" else "tests"
    return f"{how} for {count} {what}{' in each group' * is_grouped}."


def _stepwise(p: Floats, runs: Indices, counts: Indices, method: str) -> Floats:
    """Holm's steps from the least p-value, or Benjamini and Hochberg's from the greatest."""
    order = np.lexsort([p if method == "holm" else -p, runs])
    left = counts - (np.arange(len(p)) - np.searchsorted(runs, runs))
    steps = pd.Series(p[order] * (left if method == "holm" else counts / left), order).groupby(runs)
    return (steps.cummax() if method == "holm" else steps.cummin()).sort_index().to_numpy()


def _means_compared(families: Families, places: Indices) -> Indices:
    """As in R, a family is those of a group's means that can be compared."""
    assert families.weights is not None
    runs, means = families.runs[places], families.weights[places].indices
    firsts = np.unique(means, return_index=True)[1]
    return np.bincount(runs[firsts // 2])[runs]


def _tukey_laws(counts: Indices) -> Iterator[tuple[LargestT, Indices]]:
    return ((tukey(n), np.flatnonzero(counts == n)) for n in np.unique(counts[counts > 2]))


def _dunnett_laws(
    families: Families, places: Indices, counts: Indices
) -> Iterator[tuple[LargestT, Indices]]:
    """Each law with the rows that follow it. Groups with the same correlations share one."""
    if counts.max() > MAX_DUNNETT:
        raise LimitError(
            f"Dunnett's adjustment is for up to {MAX_DUNNETT:,} tests, and there are "
            f'{counts.max():,}. Use adjust="holm" or "sidak".'
        )
    rows = families.rows[places]
    alike: dict[bytes, tuple[Floats, list[int]]] = {}
    for start in np.unique(families.runs[places], return_index=True)[1]:
        if counts[start] > 1:
            found = families.coefficients.correlations(rows[start : start + counts[start]])
            key = (found.round(9) + 0.0).tobytes()
            alike.setdefault(key, (found, []))[1].extend(range(start, start + counts[start]))
    return ((dunnett(found), np.array(some)) for found, some in progress(alike.values(), "groups"))
