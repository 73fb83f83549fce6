"""Generalised variance inflation for each term."""

from math import inf, nan

import numpy as np
import pandas as pd

from glmkit.report.table import Table
from glmkit.results.working_model import WorkingModel


@np.errstate(all="ignore")
def vif(model: WorkingModel) -> Table:
    """As car's `vif`; infinite for terms in an exact relation, NaN for those that separate."""
    terms = model.data.design.columns
    logs, counts = model.log_inflations([term.span for term in terms])
    related, infinite = model.coefficients.related, model.coefficients.infinite
    for place, term in enumerate(terms):
        if related[term.span].any() or infinite[term.span].any():
            logs[place], counts[place] = inf if related[term.span].any() else nan, len(term.span)
    columns = {"GVIF": np.exp(logs), "Df": counts, "GVIF^(1/(2*Df))": np.exp(logs / (2 * counts))}
    notes = {
        "Without an intercept, the factors count a column's mean as collinearity.": (
            not model.data.design.terms.intercept
        ),
        "Inf marks terms in an exact relation.": model.coefficients.aliasing,
        "NA marks terms with infinite coefficients.": model.coefficients.recession,
    }
    frame = pd.DataFrame(columns, [term.label for term in terms])
    return Table(frame, notes=[note for note, applies in notes.items() if applies])
