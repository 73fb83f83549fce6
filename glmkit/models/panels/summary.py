"""The summary in fixest's layout."""

from collections.abc import Iterator, Mapping
from math import inf, isnan

import numpy as np
import pandas as pd

from glmkit.errors import listing
from glmkit.formula.deparse import deparse
from glmkit.formula.values import Numeric
from glmkit.models.panels.estimate import PanelEstimate
from glmkit.report.numbers import format_number, format_p_values
from glmkit.report.summary import Section
from glmkit.report.table import Table
from glmkit.results.coefficients import Coefficients

_DIGITS = 6


def summary_sections(
    title: str,
    found: PanelEstimate,
    coefficients: Coefficients,
    table: pd.DataFrame,
    figures: Mapping[str, float],
    tests: pd.DataFrame | None,
) -> list[Section]:
    robust, aliased = coefficients.robust, coefficients.aliased
    kept = table[~aliased]
    sections: list[Section] = [
        f"{title}, Dep. Var.: {found.data.response_label}",
        *_model_lines(found),
        f"Standard-errors: {robust.description if robust else 'IID'}",
        *([Table(kept, style="coefficients", digits=_DIGITS)] if len(kept) else []),
    ]
    if count := int(aliased.sum()):
        names = listing(np.array(coefficients.names)[aliased], 20)
        were = "variable was" if count == 1 else "variables were"
        sections.append(f"... {count:,} {were} removed because of collinearity ({names})")
    shown = [f"{name}: {_number(value)}" for name, value in figures.items() if not isnan(value)]
    sections += ["   ".join(shown[at : at + 3]) for at in range(0, len(shown), 3)]
    return sections + ([] if tests is None else list(_test_lines(tests)))


def _model_lines(found: PanelEstimate) -> Iterator[str]:
    terms, recipe = found.terms, found.data.recipe
    for role, side in (("Endo.", terms.sides.endogenous), ("Instr.", terms.sides.instruments)):
        if side:
            yield f"{role}: {deparse(side)}"
    yield f"Observations: {found.data.rows:,}"
    yield from (f"  ({count:,} removed: {why})" for why, count in _omitted(found).items() if count)
    for name in ("offset", "weights", "subset"):
        if (given := getattr(recipe, name)) is not None:
            shown = "an array" if isinstance(given, Numeric) else deparse(given)
            yield f"{name.capitalize()}: {shown}"
    levels = [f"{g.term.label}: {g.size:,}" for g in found.groupings if g.term.intercept]
    slopes = [
        f"{deparse(slope)} ({grouping.term.label}): {grouping.size:,}"
        for grouping in found.groupings
        for slope in grouping.term.slopes
    ]
    for name, entries in (("Fixed-effects", levels), ("Varying slopes", slopes)):
        if entries:
            yield f"{name}: {',  '.join(entries)}"


def _omitted(found: PanelEstimate) -> dict[str, int]:
    singletons, constant, separated = found.omissions
    ends = " or ".join(f"all {edge.mean:g}" for edge in found.family.edges)
    return {
        "missing values": found.data.incomplete,
        "singletons": singletons,
        f"in groups whose responses are {ends}": constant,
        "separated, and so fitted exactly": separated,
    }


def _test_lines(tests: pd.DataFrame) -> Iterator[str]:
    width = max(map(len, tests.index))
    for name, (statistic, df1, df2, p_value) in zip(tests.index, tests.to_numpy(), strict=True):
        df = f"{df1:,.0f}" + f" and {df2:,.10g}" * bool(df2 < inf)
        p = format_p_values([p_value], 4)[0].strip()
        p = f"< {p[1:].strip()}" if p.startswith("<") else f"= {p}"
        yield f"{name:>{width}}: stat = {_number(statistic)}, p {p}, on {df} DoF."


def _number(value: float) -> str:
    return format_number(value, _DIGITS)
