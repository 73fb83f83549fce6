"""An additive model's terms: which are parametric, and which smooths a user has named."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.errors import OptionError, listing, suggestion
from glmkit.formula.design import Design
from glmkit.formula.smooths.penalties import Smooth, smooths_of
from glmkit.results.coefficients import Coefficients
from glmkit.toolbox.scopes import texts


def parametric_columns(design: Design) -> Indices:
    """They come before those of the smooths."""
    return np.arange(min((smooth.span.start for smooth in smooths_of(design)), default=design.size))


def named_smooths(design: Design, labels: str | Sequence[str], option: str) -> list[Smooth]:
    """By the summary's labels, or by their terms as the formula has them."""
    smooths, named = smooths_of(design), []
    for label in texts(labels, option):
        found = [
            smooth
            for smooth in smooths
            if _bare(label) in map(_bare, (smooth.label, design.columns[smooth.term].label))
        ]
        if not found:
            known = [smooth.label for smooth in smooths]
            hint = suggestion(label, known) or f" It has {listing(known) or 'none'}."
            raise OptionError(f"{option} names {label!r}, which is no smooth of the fit.{hint}")
        named += found
    return named


def _bare(label: str) -> str:
    return label.replace(" ", "").replace("'", '"')


def without(found: Coefficients, labels: str | Sequence[str]) -> Coefficients:
    """With the coefficients of some smooths known to be zero."""
    if not labels:
        return found
    layout, kept = found.layout, np.ones(len(found.centred))
    for smooth in named_smooths(found.design, labels, "exclude"):
        kept[smooth.span] = 0

    def cleared(coef: Floats) -> Floats:
        return layout.from_user(kept * layout.to_user(coef))

    moved = replace(found.covariance, factor=cleared(found.covariance.factor))
    covariance = moved.only(np.flatnonzero(kept))
    return replace(found, centred=cleared(found.centred), find_covariance=covariance.itself)
