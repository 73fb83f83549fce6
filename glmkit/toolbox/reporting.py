"""Tables for a report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import isclose
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmkit.errors import OptionError, check_choice, check_level, listing
from glmkit.formula.design import Design
from glmkit.formula.variables import FactorVariable
from glmkit.inference.effects.ratios import references
from glmkit.report.publication import STAR_LEVELS, Column, Stars, ratio_table, side_by_side
from glmkit.report.table import Table
from glmkit.results.coefficients import Coefficients
from glmkit.toolbox.coefficient_labels import Entries, Renaming, coefficient_labels, labelled
from glmkit.toolbox.support import NEEDS, Part, require

if TYPE_CHECKING:
    from glmkit.toolbox.fit import Fit

TIDY = ["term", "estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]
_DECIMALS = range(1, 11)

NEEDS["compare"] = ()


def ratios(fit: Fit, level: float, method: str, digits: int) -> Table:
    check_choice("method", method, ("wald", "profile"))
    check_choice("digits", digits, _DECIMALS)
    name, frame = fit._ratio_name(), fit.tidy(level, exponentiate=True).set_index("term")
    frame = frame[["estimate", "conf_low", "conf_high", "p_value"]].assign(reference=False)
    how = f"{_intervals(fit)} intervals."
    if method == "profile" and not fit._robust:
        with np.errstate(over="ignore"):
            limits = fit.confint(level, method="profile").to_numpy()
            frame.iloc[fit._main_places, 1:3] = np.exp(limits)
        how = "Profile likelihood intervals; Wald p-values."
    has_errors = Part.COVARIANCE in fit._PARTS
    notes = [*[how] * has_errors, *_reading_notes(fit._data.design), *_cautions(fit)]
    frame, heading = _with_references(frame, fit._coefficients), f"{name}s for {fit._modelled}"
    return ratio_table(frame, name, level if has_errors else None, digits, heading, notes)


def _with_references(frame: pd.DataFrame, coefficients: Coefficients) -> pd.DataFrame:
    """The intercept, which is no ratio, goes; each reference takes its place among its levels."""
    design, places, names = coefficients.design, [], []
    known = references(design)
    for term in design.columns:
        (piece, *others), label = term.pieces, term.pieces[0].variable.label
        if not others and piece.contrasted and (reference := known[label]):
            for place in coefficients.places(term.span[:1]):
                places.append(place + reference.position - 0.5)
                stem = coefficients.names[place].removesuffix(piece.suffixes[0])
                names.append(stem + reference.level)
    added = pd.DataFrame({"estimate": 1.0, "reference": True}, pd.Index(names, name="term"))
    order = np.argsort([*range(len(frame)), *places], kind="stable")
    whole = pd.concat([frame, added]) if names else frame
    return whole.iloc[order[~np.isin(order, coefficients.places(design.intercepts))]]


def _reading_notes(design: Design) -> Iterator[str]:
    """Where a row is not a plain ratio against a reference."""
    if others := [label for label, found in references(design).items() if found is None]:
        yield f"The rows of {listing(others)} are contrasts, not ratios against a reference level."
    terms = [term for term in design.columns if not term.smoother]
    for term in terms:
        piece = term.pieces[0]
        is_factor = len(term.pieces) == 1 and isinstance(piece.variable, FactorVariable)
        if is_factor and not piece.contrasted and design.terms.intercept:
            yield f"The rows of {term.label} are ratios against the intercept, not a reference."
        elif is_factor and not piece.contrasted:
            yield f"Without an intercept, the rows of {term.label} are baselines, not ratios."
    if any(len(term.pieces) > 1 for term in terms):
        yield (
            "A variable in an interaction has its own ratio where the others in it are zero or at "
            "their reference; the interaction's rows multiply that ratio."
        )


def _cautions(fit: Fit) -> list[str]:
    """What a reader of the bare numbers must be told."""
    return [*(message for message, _ in fit._concerns()), *fit._method_notes, *fit._robust_notes]


def _intervals(fit: Fit) -> str:
    return "Credible" if fit._coefficients.is_posterior else "Wald"


def compare(
    *fits: Fit,
    names: Sequence[str] | None = None,
    exponentiate: bool = False,
    level: float = 0.95,
    digits: int = 3,
    keep: Entries | None = None,
    drop: Entries | None = None,
    rename: Renaming | None = None,
    stars: Sequence[float] | Mapping[str, float] | None = STAR_LEVELS,
    extra_rows: Mapping[str, Sequence[Any]] | None = None,
) -> Table:
    """Fits side by side: estimates with stars and standard errors, then figures of the whole fit.

    - `names`: a heading for each fit.
    - `exponentiate`: odds or rate ratios, with Wald intervals at `level` in place of the errors.
    - `digits`: decimals; an estimate gets more if its error needs them.
    - `keep`, `drop`: the coefficients to show, in that order, or to leave out. Each entry is a
      coefficient, a term, a column such as "cyl" for `factor(cyl)`, or a pattern from `re.compile`.
    - `rename`: labels for coefficients and terms, or replacements for patterns.
    - `stars`: the p-values that each earn one more star, a dict such as `{"+": 0.1}`, or None.
    - `extra_rows`: labels, each with a value for each fit, as `{"Controls": [False, True]}`.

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
        require(fit, "compare")
    level = check_level(level)
    named = dict(zip(_headings(names, len(fits)), fits, strict=True))
    tabled = {name: fit for name, fit in named.items() if Part.COEFFICIENTS in fit._PARTS}
    labels = coefficient_labels([fit._coefficients for fit in tabled.values()], keep, drop, rename)
    notes = ["Standard errors in parentheses."]
    if exponentiate:
        kinds = dict.fromkeys(fit._ratio_name().lower() + "s" for fit in fits)
        ways = " or ".join(dict.fromkeys(map(_intervals, fits)))
        notes = [f"{' and '.join(kinds).capitalize()}, with {100 * level:g}% {ways} intervals."]
    elif posteriors := [n for n, fit in tabled.items() if fit._coefficients.is_posterior]:
        notes.append(f"Those of {listing(posteriors)} are a posterior's, which has no tests.")
    notes += _differences(named)
    notes += [f"{name}: {note}" for name, fit in named.items() for note in _cautions(fit)]
    columns = [
        Column(
            name,
            {"Response": fit._modelled, "Model": fit._kind},
            labelled(fit.tidy(level, exponentiate), labels)
            if name in tabled
            else pd.DataFrame(columns=TIDY, dtype=float),
            {"Rows": int(fit.nobs), **fit._figures},
        )
        for name, fit in named.items()
    ]
    return side_by_side(
        columns,
        labels.values(),
        {} if extra_rows is None else extra_rows,
        intervals=exponentiate,
        digits=digits,
        stars=Stars.of(stars),
        notes=notes,
    )


def _headings(names: Sequence[str] | None, count: int) -> list[str]:
    if not count:
        raise OptionError("compare needs at least one fit.")
    if names is None:
        return [f"({number})" for number in range(1, count + 1)]
    headings = [str(names)] if np.isscalar(names) else list(map(str, names))
    if len(headings) != count or len(set(headings)) < count:
        raise OptionError(f"names must be {count} different headings, not {names!r}.")
    return headings


def _differences(named: dict[str, Fit]) -> Iterator[str]:
    """What makes figures on one line of the table unlike each other."""
    first, *others = named.values()
    ways = {
        "use different rows": any(not _same_rows(first, fit) for fit in others),
        "have different responses": any(first._modelled != fit._modelled for fit in others),
    }
    weights = [fit._data.source.totals.weight for fit in named.values()]
    is_reweighted = not isclose(min(weights), max(weights))
    ways["have different weights"] = is_reweighted and not any(ways.values())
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


def _same_rows(one: Fit, other: Fit) -> bool:
    """By their labels; and by the response's sums, since other frames may have the same labels."""
    first, second = one._data, other._data
    if first.rows != second.rows:
        return False
    has_labels = first.source.in_memory and second.source.in_memory
    if has_labels and not first.index.isin(second.index).all():
        return False
    a, b = first.source.totals, second.source.totals
    is_alike = one._modelled == other._modelled and isclose(a.weight, b.weight)
    return not is_alike or (a.y_range == b.y_range and isclose(a.sum_y_squared, b.sum_y_squared))
