"""The variances of a mixed model: their table, their bounds, and their shares of the whole."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations
from math import inf, log1p, nan, pi, sqrt
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import listing
from glmkit.formula.memory import Moments
from glmkit.linalg.layout import Layout
from glmkit.models.mixed.design import Effects
from glmkit.models.mixed.likelihood import MixedLikelihood
from glmkit.models.mixed.optimum import Modes
from glmkit.sources.used_rows import UsedRows, passes_over

RESIDUAL = "Residual"
# The variance of the distribution whose quantile function is the link.
_LATENT = {"logit": pi**2 / 3, "probit": 1.0, "cloglog": pi**2 / 6}


class Component(NamedTuple):
    """A variance or a covariance, under lme4's names."""

    grp: str
    var1: str | None
    var2: str | None
    vcov: float
    sdcor: float  # the standard deviation, or the correlation


def term_names(terms: Sequence[Effects]) -> Iterator[str]:
    """As in lme4, the second term of a grouping g is g.1."""
    seen: Counter[str] = Counter()
    for label in (term.grouping.label for term in terms):
        yield f"{label}.{seen[label]}" if seen[label] else label
        seen[label] += 1


def correlations(root: Floats) -> Floats:
    """NaN beside a variance of zero."""
    with np.errstate(invalid="ignore"):
        directions = root / np.linalg.norm(root, axis=1, keepdims=True)
    return (directions @ directions.T).clip(-1, 1) if root.size else np.full([len(root)] * 2, nan)


def components(found: MixedLikelihood) -> Iterator[Component]:
    for group, term, root in zip(term_names(found.terms), found.terms, found.roots, strict=True):
        names, covariance, scaled = term.design.names, root @ root.T, correlations(root)
        for name, variance in zip(names, covariance.diagonal().tolist(), strict=True):
            yield Component(group, name, None, variance, sqrt(variance))
        for a, b in combinations(range(term.width), 2):
            yield Component(group, names[a], names[b], covariance[a, b], scaled[a, b])
    if found.has_dispersion:
        yield Component(RESIDUAL, None, None, found.noise, sqrt(found.noise))


def labelled_components(found: MixedLikelihood) -> dict[str, Component]:
    """As "x | g", whichever of the terms of g has x, so that the labels of two fits line up."""
    groupings = dict(zip(term_names(found.terms), found.terms, strict=True))
    labelled: dict[str, Component] = {}
    for each in components(found):
        label = RESIDUAL
        if effects := ", ".join(filter(None, (each.var1, each.var2))):
            label = f"{effects} | {groupings[each.grp].grouping.label}"
        labelled[f"{effects} | {each.grp}" if label in labelled else label] = each
    return labelled


def component_frame(found: MixedLikelihood) -> pd.DataFrame:
    frame = pd.DataFrame(components(found), columns=Component._fields, dtype=object)
    return frame.astype({"vcov": float, "sdcor": float})


def variance_parameters(found: MixedLikelihood) -> pd.Series:
    """The standard deviations and correlations, and then any theta."""
    values = {
        f"{'cor' if c.var2 else 'sd'}({label})": c.sdcor
        for label, c in labelled_components(found).items()
    }
    theta = {"theta": found.family.parameter or inf} if found.method.has_theta else {}
    return pd.Series(values | theta)


def by_level(found: MixedLikelihood, part: Callable[[Modes], Floats]) -> dict[str, pd.DataFrame]:
    """For each grouping, one part of the modes of all its terms, with a row for each level."""
    frames: dict[str, list[pd.DataFrame]] = {}
    for term, modes in zip(found.terms, found.origin.modes, strict=True):
        labels = term.grouping.index.view(), term.design.names
        frame = pd.DataFrame(part(modes).T, *labels, copy=True)
        frames.setdefault(term.grouping.label, []).append(frame)
    return {label: pd.concat(each, axis=1) for label, each in frames.items()}


def bounds_reached(found: MixedLikelihood) -> Iterator[str]:
    """For each term whose covariance is singular, in what way."""
    for term, root in zip(found.terms, found.roots, strict=True):
        names, group, (width, rank) = term.design.names, term.grouping.label, root.shape
        if rank == width:
            continue
        if not rank:
            verb = "variances of {} in {} are" if width > 1 else "variance of {} in {} is"
            yield f"the {verb.format(listing(names), group)} zero"
            continue
        scaled, pairs = correlations(root), combinations(range(width), 2)
        perfect = [(a, b) for a, b in pairs if abs(scaled[a, b]) > 1 - 1e-9]
        for a, b in perfect:
            yield f"the correlation of {names[a]} and {names[b]} in {group} is {scaled[a, b]:+.0f}"
        if not perfect:
            yield f"{listing(names)} in {group} vary in only {rank} dimensions of their {width}"


class Shares(NamedTuple):
    """Of the variance on the link scale: Nakagawa, Johnson and Schielzeth (2017)."""

    fixed: float
    random: float  # with slopes, the mean over the rows, as in Johnson (2014)
    residual: float

    @staticmethod
    def of(found: MixedLikelihood) -> "Shares":
        layout, rows = found.coefficients.layout, found.data.rows
        sums = partial(_sums, layout, found.coefficients.centred, found.terms, found.roots)
        fixed, random = passes_over(found.data)(sums, _merged)
        # A term with a level for each row stands for overdispersion.
        by_row = np.array([term.grouping.count == rows for term in found.terms])
        between, within = (float(random[which].sum()) / rows for which in (~by_row, by_row))
        return Shares(fixed.squares / (rows - 1), between, within + _row_variance(found))


def _sums(
    layout: Layout, coef: Floats, terms: Sequence[Effects], roots: Sequence[Floats], rows: UsedRows
) -> tuple[Moments, Floats]:
    eta = layout.view(rows.block.x).times(layout.expand(coef))
    pairs = zip(terms, roots, strict=True)
    squares = [np.square(root.T @ term.user_columns(rows, len(eta))).sum() for term, root in pairs]
    return Moments.of(eta), np.array(squares)


def _merged(one: tuple[Moments, Floats], other: tuple[Moments, Floats]) -> tuple[Moments, Floats]:
    return one[0].merge(other[0]), one[1] + other[1]


def _row_variance(found: MixedLikelihood) -> float:
    """Of a row of weight one: latent, lognormal or by the delta method, at the mean response."""
    family, mean = found.family, np.array([found.data.source.totals.mean])
    if family.linear:
        return found.noise
    if family.counts_trials and family.link.name in _LATENT:
        return _LATENT[family.link.name]
    with np.errstate(all="ignore"):
        slope = family.link.derivative(family.link.link(mean))
        variance = (found.noise * family.variance(mean) / slope**2).item()
    return log1p(variance) if family.link.name == "log" else variance
