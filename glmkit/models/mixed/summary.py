"""The summary in lme4's layout."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.formula.deparse import deparse
from glmkit.formula.values import Numeric
from glmkit.models.linear.residuals import DIGITS, QUANTILES
from glmkit.models.mixed.components import RESIDUAL, component_frame, correlations, term_names
from glmkit.models.mixed.likelihood import MixedLikelihood
from glmkit.report.call import call_lines
from glmkit.report.layout import visible
from glmkit.report.numbers import format_number, format_numbers, round_decimals, zap_small
from glmkit.report.summary import NamedVector, Section, aliased_remark, dropped_section
from glmkit.report.table import Table

_MOST_CORRELATED = 12  # coefficients, past which their correlations are not printed


def heading_sections(found: MixedLikelihood, data_name: str | None) -> list[Section]:
    method, family = found.method, found.family
    if family.linear:
        how = "REML" if method.is_reml else "maximum likelihood"
        lines = [f"Linear mixed model fit by {how}. t-tests use Satterthwaite's method"]
    else:
        how = "Laplace Approximation"
        if method.nodes > 1:
            how = f"Adaptive Gauss-Hermite Quadrature, nAGQ = {method.nodes}"
        lines = [
            "Generalized linear mixed model fit by maximum likelihood",
            f"  ({how})",
            f" Family: {family.name}  ( {family.link.name} )",
        ]
    lines += call_lines(f"Formula: {found.data.recipe.terms.text}")
    lines += [f"   Data: {data_name}"] * bool(data_name)
    for label, option in (("Weights", "weights"), (" Offset", "offset"), (" Subset", "subset")):
        if (given := getattr(found.data.recipe, option)) is not None:
            lines.append(f"{label}: {option if isinstance(given, Numeric) else deparse(given)}")
    return [*lines, "", _criteria(found), ""]


def _criteria(found: MixedLikelihood) -> Section:
    if found.method.is_reml:
        return (
            f"REML criterion at convergence: {format_number(round_decimals(found.minimum, 1), 15)}"
        )
    figures = [round_decimals(x, 1) for x in (found.aic, found.bic, found.loglik, found.minimum)]
    cells = [*format_numbers(figures, 15), str(found.data.rows - found.parameters)]
    return NamedVector(["AIC", "BIC", "logLik", "-2*log(L)", "df.resid"], cells)


def residual_sections(quantiles: Floats | None) -> list[Section]:
    if quantiles is None:
        return []
    cells = format_numbers(zap_small(quantiles.tolist(), DIGITS + 1), DIGITS)
    return ["Scaled residuals: ", NamedVector(QUANTILES, cells), ""]


def random_sections(found: MixedLikelihood) -> list[Section]:
    counts = {term.grouping.label: term.grouping.count for term in found.terms}
    groups = "; ".join(f"{label}, {levels}" for label, levels in counts.items())
    return [
        _variances(found),
        f"Number of obs: {found.data.rows}, groups:  {groups}",
        *dropped_section(found.data.incomplete),
        "",
    ]


def _variances(found: MixedLikelihood) -> Table:
    """Each term has the lower triangle of its correlations beside it."""
    frame, lines = component_frame(found), []
    for group, term, root in zip(term_names(found.terms), found.terms, found.roots, strict=True):
        triangle = _triangle(correlations(root), 2)
        lines += [
            [group * (not at), name, *triangle[at]] for at, name in enumerate(term.design.names)
        ]
    lines += [[RESIDUAL, ""]] * found.has_dispersion
    groups, names, *scaled = zip_longest(*lines, fillvalue="")
    variances = frame[frame["var2"].isna()]
    numbers = [format_numbers(variances[name].tolist(), DIGITS) for name in ("vcov", "sdcor")]
    headers = ["Groups", "Name", "Variance", "Std.Dev.", "Corr", *[""] * len(scaled)]
    columns = [[*map(visible, groups)], [*map(visible, names)], *numbers, *scaled]
    shown = _left_aligned(headers[: len(columns)], columns)
    return Table(frame, heading="Random effects:", index=False, shown=shown)


def _triangle(matrix: Floats, decimals: int) -> list[list[str]]:
    """The entries left of the diagonal, all of one width."""
    texts = [
        [f"{x:z.{decimals}f}".replace("nan", "NaN") for x in row[:at]]
        for at, row in enumerate(matrix)
    ]
    width = max((len(text) for row in texts for text in row), default=0)
    return [[text.rjust(width) for text in row] for row in texts]


def _left_aligned(headers: Sequence[str], columns: Sequence[Sequence[str]]) -> pd.DataFrame:
    whole = [[header, *cells] for header, cells in zip(headers, columns, strict=True)]
    first, *rows = zip(
        *([c.ljust(max(map(len, each))) for c in each] for each in whole), strict=True
    )
    return pd.DataFrame(rows, columns=first)


def fixed_sections(table: pd.DataFrame, aliased: int) -> list[Section]:
    if table.empty:
        return ["No fixed effect coefficients"]
    return [Table(table, heading=f"Fixed effects:{aliased_remark(aliased)}", style="coefficients")]


def correlation_sections(found: MixedLikelihood) -> list[Section]:
    own = found.coefficients
    kept = np.flatnonzero(np.isfinite(own.std_errors))
    if not 1 < len(kept) <= _MOST_CORRELATED:
        return []
    names, errors = [own.names[at] for at in kept], own.std_errors[kept]
    matrix = own.vcov()[np.ix_(kept, kept)] / np.outer(errors, errors)
    columns = list(zip_longest(*_triangle(matrix, 3)[1:], fillvalue=""))
    shown = _left_aligned(abbreviated(names, 6)[:-1], columns)
    shown.index = pd.Index(abbreviated(names, 11)[1:])
    frame = pd.DataFrame(matrix, names, names)
    return ["", Table(frame, heading="Correlation of Fixed Effects:", shown=shown)]


def abbreviated(names: Sequence[str], length: int) -> list[str]:
    """As R's `abbreviate` is documented. Names that come out alike are given more letters.

    >>> abbreviated(["(Intercept)", "period2", "MachineB"], 6)
    ['(Intr)', 'perid2', 'MachnB']
    """
    short = [_shortened(name, length) for name in names]
    for longer in range(length + 1, max(map(len, names)) + 1):
        pairs = zip(names, short, strict=True)
        short = [_shortened(name, longer) if short.count(s) > 1 else s for name, s in pairs]
    return short


def _shortened(name: str, length: int) -> str:
    """From the end, small vowels go, then other small letters, then anything but the first."""
    letters = list(name)
    kinds: list[Callable[[str], bool]] = ["aeiou".__contains__, str.islower, bool]
    for is_spare in kinds:
        for at in range(len(letters) - 1, 0, -1):
            if len(letters) > length and is_spare(letters[at]):
                del letters[at]
    return "".join(letters)
