"""F tests of a linear mixed model's terms, as in Kuznetsova, Brockhoff and Christensen (2017).

The hypotheses are those of least squares on the same columns. Satterthwaite's denominator depends
on which rows state a hypothesis, so each is given a unit diagonal on its term's coefficients.
"""

from collections.abc import Iterator
from math import nan

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import solve_triangular

from glmkit.arrays import Floats, Indices
from glmkit.formula.terms import TermKey
from glmkit.inference.hypotheses.significance import f_test
from glmkit.inference.hypotheses.sum_coding import sum_coding
from glmkit.models.mixed.likelihood import MixedLikelihood
from glmkit.report.table import Table
from glmkit.results.coefficients import Coefficients


@np.errstate(all="ignore")
def f_table(found: MixedLikelihood, type: int) -> Table:
    own = found.coefficients
    hypotheses = _averaged(own) if type == 3 else _adjusted(found, is_sequential=type == 1)
    chi_squares, df, df_error = np.reshape([_test(own, rows) for rows in hypotheses], (-1, 3)).T
    statistics, p_values = f_test(chi_squares, df, 1.0, df_error)
    columns = {
        "Sum Sq": chi_squares * found.noise,
        "Mean Sq": statistics * found.noise,
        "NumDF": df,
        "DenDF": df_error,
        "F value": statistics,
        "Pr(>F)": p_values,
    }
    frame = pd.DataFrame(columns, [term.label for term in own.design.columns])
    heading = f"Type {'I' * type} Analysis of Variance Table with Satterthwaite's method"
    return Table(frame, heading=heading, style="anova")


def _test(own: Coefficients, rows: Floats) -> tuple[float, int, float]:
    """Wald's chi-square, its df, and the denominator's."""
    if not len(rows):
        return nan, 0, nan
    assert own.small_sample
    centred = own.centring.centred_rows(sparse.csr_array(rows))
    root = np.linalg.qr((centred @ own.covariance.factor.T).T, mode="r")
    whitened = solve_triangular(root, centred @ own.centred, trans="T")
    return whitened @ whitened, len(rows), own.small_sample.joint_df(centred)[0]


def _free_columns(own: Coefficients) -> dict[TermKey, Indices]:
    pairs = zip(own.design.terms.by_key, own.design.columns, strict=True)
    return {key: np.intersect1d(term.span, own.free) for key, term in pairs}


def _averaged(own: Coefficients) -> Iterator[Floats]:
    """Type III: a term's coefficients are zero under sum-to-zero contrasts."""
    change = sum_coding(own)
    recoded = np.eye(own.design.size) if change is None else np.linalg.inv(change.toarray())
    for columns in _free_columns(own).values():
        yield np.linalg.solve(recoded[np.ix_(columns, columns)], recoded[columns])


def _adjusted(found: MixedLikelihood, is_sequential: bool) -> Iterator[Floats]:
    """Types I and II: a term adds nothing to those before it, or to all that do not contain it."""
    own = found.coefficients
    by_term, root = _free_columns(own), np.zeros((len(own.free), own.design.size))
    # Its cross-products are those of the model matrix.
    root[:, own.free] = np.linalg.inv(own.layout.to_user(found.origin.directions)[:, own.free]).T
    for at, (key, columns) in enumerate(by_term.items()):
        later = list(by_term)[at + 1 :] if is_sequential else [k for k in by_term if key < k]
        last = np.concatenate([columns, *(by_term[other] for other in later)])
        rows = np.zeros((len(columns), own.design.size))
        if later or is_sequential:
            first = np.setdiff1d(own.free, last)
            triangle = np.linalg.qr(root[:, [*first, *last]]).R[len(first) :, len(first) :]
            rows[:, last] = (triangle / triangle.diagonal()[:, None])[: len(columns)]
        else:
            rows[:, columns] = np.eye(len(columns))
        yield rows
