"""Generalised variance inflation for each term."""

from math import inf, nan

import numpy as np
import pandas as pd

from glmkit.results.working_model import WorkingModel


def vif(model: WorkingModel) -> pd.DataFrame:
    """As car's `vif`; infinite for terms in an exact relation, NaN for those that separate."""
    terms = model.data.design.columns
    logs, counts = model.log_inflations([term.span for term in terms])
    related, infinite = model.coefficients.related, model.coefficients.infinite
    for place, term in enumerate(terms):
        if related[term.span].any() or infinite[term.span].any():
            logs[place], counts[place] = inf if related[term.span].any() else nan, len(term.span)
    columns = {"GVIF": np.exp(logs), "Df": counts, "GVIF^(1/(2*Df))": np.exp(logs / (2 * counts))}
    return pd.DataFrame(columns, [term.label for term in terms])
