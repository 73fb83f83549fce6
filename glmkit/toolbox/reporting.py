"""Tables for a report."""

from collections.abc import Iterator, Sequence
from math import isclose, nan
from typing import Literal

import numpy as np
import pandas as pd

from glmkit.engine.fitting import concerns
from glmkit.engine.profile import intervals
from glmkit.errors import InputTypeError, OptionError, check_choice, check_level, listing
from glmkit.formula.collation import level_label
from glmkit.formula.design import Design
from glmkit.formula.variables import FactorVariable
from glmkit.inference.effects.ratios import ratio_name, references
from glmkit.models.generalised.regression import RegressionFit
from glmkit.report.publication import Column, ratio_table, side_by_side
from glmkit.report.table import Table

_DECIMALS = range(1, 11)


class Reporting(RegressionFit):
    """The report tables of one fit."""

    def ratios(
        self, level: float = 0.95, method: Literal["wald", "profile"] = "wald", digits: int = 3
    ) -> Table:
        """exp(coefficient) with its interval, and a row for each factor's reference level.

        These are odds ratios under the logit link; rate, risk or mean ratios under the log link;
        and hazard ratios under cloglog. Other links are refused.

        >>> import glmkit as gk
        >>> gk.glm("breaks ~ tension", gk.dataset("warpbreaks"), family="poisson").ratios()
        Rate ratios for breaks
                 Rate ratio   95% interval p-value
        tensionL      1.000      reference
        tensionM      0.725 [0.644, 0.816]  <0.001
        tensionH      0.595 [0.525, 0.675]  <0.001
        Wald intervals.
        """
        check_choice("method", method, ("wald", "profile"))
        check_choice("digits", digits, _DECIMALS)
        name, design = ratio_name(self.family), self._data.design
        frame = self.tidy(level, exponentiate=True).set_index("term")
        frame = frame[["estimate", "conf_low", "conf_high", "p_value"]].assign(reference=False)
        is_profile = method == "profile" and not self._regression.robust
        if is_profile:
            with np.errstate(over="ignore"):
                ends = np.exp(intervals(self._regression, np.arange(design.size), level, False))
            frame[["conf_low", "conf_high"]] = ends
        notes = [
            "Profile likelihood intervals; Wald p-values." if is_profile else "Wald intervals.",
            *_reading_notes(design),
            *_cautions(self),
        ]
        heading = f"{name}s for {_response(self)}"
        return ratio_table(_with_references(frame, design), name, level, digits, heading, notes)


def _with_references(frame: pd.DataFrame, design: Design) -> pd.DataFrame:
    """The intercept, which is no ratio, goes; each reference takes its place among its levels."""
    known, places, names = references(design), [], []
    for term in design.columns:
        (piece, *others), label = term.pieces, term.pieces[0].variable.label
        if not others and piece.contrasted and (reference := known[label]):
            places.append(term.span.start + reference.position - 0.5)
            names.append(label + reference.level)
    added = pd.DataFrame({"estimate": 1.0, "reference": True}, pd.Index(names, name="term"))
    order = np.argsort([*range(len(frame)), *places], kind="stable")
    whole = pd.concat([frame, added]) if names else frame
    return whole.iloc[order[int(design.terms.intercept) :]]


def _reading_notes(design: Design) -> Iterator[str]:
    """Where a row is not a plain ratio against a reference."""
    if others := [label for label, found in references(design).items() if found is None]:
        yield f"The rows of {listing(others)} are contrasts, not ratios against a reference level."
    for term in design.columns:
        piece = term.pieces[0]
        is_factor = len(term.pieces) == 1 and isinstance(piece.variable, FactorVariable)
        if is_factor and not piece.contrasted:
            yield f"Without an intercept, the rows of {term.label} are baselines, not ratios."
    if any(len(term.pieces) > 1 for term in design.columns):
        yield (
            "A variable in an interaction has its own ratio where the others in it are zero or at "
            "their reference; the interaction's rows multiply that ratio."
        )


def _response(fit: RegressionFit) -> str:
    label, classes = fit._data.response_label, fit._data.classes
    return f"{label} = {level_label(classes[1])}" if classes else label


def _cautions(fit: RegressionFit) -> list[str]:
    """What a reader of the bare numbers must be told."""
    notes = [message for message, _ in concerns(fit._data, fit._estimate)]
    if fit._call.options.get("method") == "firth":
        notes.append("Fitted by Firth's penalised likelihood.")
    if robust := fit._regression.robust:
        notes.append(f"Standard errors are robust: {robust.description}.")
        notes += robust.caveats
    return notes


def compare(
    *fits: RegressionFit,
    names: Sequence[str] | None = None,
    exponentiate: bool = False,
    level: float = 0.95,
    digits: int = 3,
) -> Table:
    """Fits side by side: estimates with stars and standard errors, then figures of the whole fit.

    - `names`: a heading for each fit.
    - `exponentiate`: odds or rate ratios, with Wald intervals at `level` in place of the errors.
    - `digits`: decimals; an estimate gets more if its error needs them.

    Notes say which fits have robust errors, and when they differ in rows or reference levels.

    >>> import glmkit as gk
    >>> cars = gk.dataset("mtcars")
    >>> gk.compare(gk.lm("mpg ~ wt", cars), gk.lm("mpg ~ wt + hp", cars), names=["short", "long"])
                      short       long
    Response            mpg        mpg
    Model                lm         lm
    <BLANKLINE>
    (Intercept)      37.285***  37.227***
                     (1.878)    (1.599)
    wt               -5.344***  -3.878***
                     (0.559)    (0.633)
    hp                         -0.0318**
                               (0.0090)
    <BLANKLINE>
    Rows                 32         32
    R-squared         0.753      0.827
    ...
    """
    check_choice("digits", digits, _DECIMALS)
    for fit in fits:
        if not isinstance(fit, RegressionFit):
            raise InputTypeError(
                "compare takes fits of lm, glm and glm_nb, as in compare(first, second) or "
                f"compare(*fits), not a {type(fit).__name__}."
            )
    level = check_level(level)
    named = dict(zip(_headings(names, len(fits)), fits, strict=True))
    notes = ["Standard errors in parentheses."]
    if exponentiate:
        kinds = dict.fromkeys(ratio_name(fit.family).lower() + "s" for fit in fits)
        notes = [f"{' and '.join(kinds).capitalize()}, with {100 * level:g}% Wald intervals."]
    notes += _differences(named)
    notes += [f"{name}: {note}" for name, fit in named.items() for note in _cautions(fit)]
    columns = [
        Column(
            name,
            {"Response": _response(fit), "Model": _kind(fit)},
            fit.tidy(level, exponentiate),
            _statistics(fit),
        )
        for name, fit in named.items()
    ]
    return side_by_side(columns, exponentiate, digits, notes)


def _headings(names: Sequence[str] | None, count: int) -> list[str]:
    if not count:
        raise OptionError("compare needs at least one fit.")
    if names is None:
        return [f"({number})" for number in range(1, count + 1)]
    headings = [str(names)] if np.isscalar(names) else list(map(str, names))
    if len(headings) != count or len(set(headings)) < count:
        raise OptionError(f"names must be {count} different headings, not {names!r}.")
    return headings


def _kind(fit: RegressionFit) -> str:
    family = fit.family
    name = family.name if fit._regression.theta_error is None else "neg. binomial"
    return "lm" if fit._regression.is_lm else f"{name}, {family.link.name}"


def _statistics(fit: RegressionFit) -> dict[str, float]:
    regression, is_lm = fit._regression, fit._regression.is_lm
    centred = is_lm and regression.problem.intercept
    return {
        "Rows": int(fit.nobs),
        "R-squared": regression.r_squared if centred else nan,
        "Adj. R-squared": regression.adj_r_squared if centred else nan,
        "Uncentred R-squared": regression.r_squared if is_lm and not centred else nan,
        "Residual SE": fit.dispersion**0.5 if is_lm else nan,
        "Deviance": nan if is_lm else fit.deviance,
        "Dispersion": fit.dispersion if not is_lm and fit.family.dispersion is None else nan,
        "Theta": nan if regression.theta_error is None else fit.family.parameter or nan,
        "Log-likelihood": fit.loglik,
        "AIC": fit.aic,
        "BIC": fit.bic,
    }


def _differences(named: dict[str, RegressionFit]) -> Iterator[str]:
    """What makes figures on one line of the table unlike each other."""
    first, *others = named.values()
    ways = {
        "use different rows": any(not _same_rows(first, fit) for fit in others),
        "have different responses": any(_response(first) != _response(fit) for fit in others),
    }
    weights = [fit._data.source.totals.weight for fit in named.values()]
    ways["have different weights"] = not any(ways.values()) and not isclose(
        min(weights), max(weights)
    )
    if found := [way for way, differs in ways.items() if differs]:
        yield f"The fits {' and '.join(found)}, so their likelihoods and AICs are not comparable."
    levels: dict[str, dict[str, str]] = {}
    for name, fit in named.items():
        for label, reference in references(fit._data.design).items():
            levels.setdefault(label, {})[name] = reference.level if reference else "none"
    for label, by_fit in levels.items():
        if len(set(by_fit.values())) > 1:
            each = ", ".join(f"{level} in {name}" for name, level in by_fit.items())
            yield f"The reference level of {label} differs: {each}."


def _same_rows(one: RegressionFit, other: RegressionFit) -> bool:
    """By their labels; and by the response's sums, since other frames may have the same labels."""
    first, second = one._data, other._data
    if first.rows != second.rows:
        return False
    has_labels = first.source.in_memory and second.source.in_memory
    if has_labels and not first.index.isin(second.index).all():
        return False
    a, b = first.source.totals, second.source.totals
    is_alike = _response(one) == _response(other) and isclose(a.weight, b.weight)
    return not is_alike or (a.y_range == b.y_range and isclose(a.sum_y_squared, b.sum_y_squared))
