"""Gaussian classes: Fisher's linear discriminant, and the quadratic one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.classify.classes import Scorer
from glmkit.classify.linear import LinearRule
from glmkit.classify.moments import Classes, Scatter
from glmkit.errors import DataError, FormulaError, LimitError, listing
from glmkit.immutable import immutable
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix
from glmkit.linalg.root import Root
from glmkit.sources.source import Block, Source
from glmkit.sources.unseen import mean_over_levels

MAX_COVARIANCES = 25_000_000  # entries, over all the classes
_NEGLIGIBLE_DIRECTION = 1e-4  # beside the first; MASS's `tol`
_NEGLIGIBLE_GAP = 1e-6  # between classes, in deviations within them


class SingularCovarianceError(DataError):
    """Some columns are constant or collinear within classes."""


@immutable
class Gaussians:
    """The classes as normal distributions, over the model's columns less any intercept."""

    prior: Floats
    means: Floats  # classes x columns, in the user's terms
    covariances: Floats  # (one, or one for each class) x columns x columns


@immutable
class Fisher(Gaussians):
    """The rule's scores are log posteriors, but for a constant in each row."""

    rule: LinearRule
    scaling: Floats  # columns x directions, each with unit variance within classes
    separations: Floats  # for each direction, the ratio of between to within class deviations
    collinear: tuple[str, ...]  # the columns that, within classes, earlier ones determine
    separated: bool  # whether the classes differ in a direction with no spread within them

    @property
    def trace_shares(self) -> Floats:
        """Each direction's share of the variance between classes."""
        return self.separations**2 / (self.separations @ self.separations)


@immutable
class Quadratic(Gaussians):
    """Each class's score is its constant less half of |whitener x - centre|^2."""

    whiteners: Floats  # classes x columns x the whole model's columns
    centres: Floats
    constants: Floats

    def scorer(self, layout: Layout) -> Scorer:
        stored = np.array([layout.expand(whitener) for whitener in self.whiteners])
        return _Distances(layout, stored, self.centres, self.constants)


@immutable
class _Distances:
    layout: Layout
    stored: Floats
    centres: Floats
    constants: Floats

    def __call__(self, block: Block) -> Floats:
        return mean_over_levels(lambda x, _: self._scores(self.layout.view(x)), block.x)

    def _scores(self, x: Matrix) -> Floats:
        distances = np.empty((len(self.stored), x.rows))
        for rows in x.slices(self.centres.shape[1]):
            for position, whitener in enumerate(self.stored):
                gaps = x.take(rows).times(whitener) - self.centres[position, :, None]
                distances[position, rows] = np.einsum("ji,ji->i", gaps, gaps)
        return self.constants[:, None] - distances / 2


def fisher(
    source: Source,
    layout: Layout,
    names: Sequence[str],
    classes: Sequence[str],
    *,
    intercept: bool,
    prior: Floats | None = None,
    mle: bool = False,
    penalty: float = 0.0,
) -> Fisher:
    """The linear discriminant of any columns; `names` has one for each, and is for errors.

    `intercept` says that column 0 is ones, and no predictor. `penalty` is added to the diagonal
    of the scatter within classes (not of the covariance), which then cannot be singular.
    As in MASS, directions with no spread within classes are left out.
    """
    count, columns = len(classes), _predictors(layout, intercept, 1)
    sizes = Classes.of(source, layout, count)
    total, rows = sizes.weights.sum(), sizes.rows.sum()
    if rows <= count:
        raise DataError(f"{count} classes of one row each have no spread to estimate.")
    degrees = _degrees(total, 0 if mle else count, "all the classes")
    scatter = replace(Scatter.of(source, layout, columns, sizes, pooled=True)[0], penalty=penalty)
    root = scatter.root()
    _check_spread(root.empty, "constant", names, "every class")
    whitener, separated = root.whitener * np.sqrt(degrees), False

    prior = sizes.weights / total if prior is None else prior
    means = layout.contract(sizes.means)
    centre = prior @ means
    if root.singular:
        spread = np.ones(layout.size)
        spread[columns] = np.sqrt(scatter.square.diagonal() / degrees)
        whitener, separated = _without_flat_directions(whitener, root, spread, means - centre)
    gaps = (means - centre) @ whitener.T
    coef = gaps @ whitener
    bias = _log(prior) - np.vecdot(gaps, gaps) / 2 - coef @ centre
    rule = LinearRule(coef, bias, np.zeros(layout.size, dtype=bool))

    shares = np.sqrt(total * prior / (count if mle else count - 1))
    _, separations, axes = np.linalg.svd(gaps * shares[:, None], full_matrices=False)
    rank = min(np.count_nonzero(separations > _NEGLIGIBLE_DIRECTION * separations[0]), count - 1)
    # The sign is free: each direction runs from the first class towards the last.
    axes = axes[:rank] * np.where(axes[:rank] @ (gaps[-1] - gaps[0]) < 0, -1, 1)[:, None]
    scaling = (axes @ whitener)[:, columns].T
    covariance = scatter.square[None] / degrees
    means = _user_means(layout, means, columns)
    collinear = tuple(names[column] for column in root.dependent)
    return Fisher(prior, means, covariance, rule, scaling, separations[:rank], collinear, separated)


def _without_flat_directions(
    whitener: Floats, root: Root, spread: Floats, gaps: Floats
) -> tuple[Floats, bool]:
    """The pseudo-inverse's whitener on standardised columns, and whether it misses any of `gaps`.

    Unlike dropping columns, this does not depend on their order.
    """
    flat = np.linalg.qr((root.null_space().toarray() * spread).T)[0]
    whitener, gaps = whitener * spread, gaps / spread
    separated = np.abs(gaps @ flat).max() > _NEGLIGIBLE_GAP * max(np.abs(gaps).max(), 1)
    return (whitener - whitener @ flat @ flat.T) / spread, bool(separated)


def quadratic(
    source: Source,
    layout: Layout,
    names: Sequence[str],
    classes: Sequence[str],
    *,
    intercept: bool,
    prior: Floats | None = None,
    mle: bool = False,
) -> Quadratic:
    """As `fisher`, with a covariance for each class."""
    columns = _predictors(layout, intercept, len(classes))
    sizes = Classes.of(source, layout, len(classes))
    if (rows := sizes.rows.min()) <= len(columns):
        raise DataError(
            f"Class {classes[int(sizes.rows.argmin())]!r} has too few rows for a covariance of "
            f"its own: it has {rows:,} and needs {len(columns) + 1:,}. Use fewer columns, or lda."
        )
    scatters = Scatter.of(source, layout, columns, sizes, pooled=False)
    covariances, whiteners, log_determinants = [], [], []
    for name, weight, scatter in zip(classes, sizes.weights, scatters, strict=True):
        where, root = f"class {name!r}", scatter.root()
        degrees = _degrees(weight, 0 if mle else 1, where)
        _check_spread(root.empty, "constant", names, where)
        _check_spread(root.dependent, "collinear with earlier columns", names, where)
        covariances.append(scatter.square / degrees)
        whiteners.append(root.whitener * np.sqrt(degrees))
        log_determinants.append(root.log_determinant - root.rank * np.log(degrees))
    prior = sizes.weights / sizes.weights.sum() if prior is None else prior
    means = layout.contract(sizes.means)
    centres = np.vecdot(np.array(whiteners), means[:, None])
    constants = _log(prior) - np.array(log_determinants) / 2
    means = _user_means(layout, means, columns)
    return Quadratic(prior, means, np.array(covariances), np.array(whiteners), centres, constants)


def _predictors(layout: Layout, intercept: bool, covariances: int) -> Indices:
    columns = np.arange(int(intercept), layout.size)
    if not len(columns):
        raise FormulaError("A discriminant needs at least one predictor.")
    if (entries := covariances * len(columns) ** 2) > MAX_COVARIANCES:
        raise LimitError(
            f"{len(columns):,} columns make {entries:,} covariances, and the limit is "
            f"{MAX_COVARIANCES:,}. Use fewer columns, or naive_bayes."
        )
    return columns


def _degrees(weight: float, lost: int, whose: str) -> float:
    if weight <= lost:
        raise DataError(
            f"Weights count rows, and those of {whose} sum to {weight:g}, too few for an "
            'unbiased covariance. Scale them up, or use method="mle".'
        )
    return weight - lost


def _check_spread(culprits: Indices, fault: str, names: Sequence[str], where: str) -> None:
    if len(culprits):
        raise SingularCovarianceError(
            f"The covariance is singular: within {where}, {listing(names[c] for c in culprits)} "
            f"{'is' if len(culprits) == 1 else 'are'} {fault}. Leave that out, or use multinom."
        )


def _user_means(layout: Layout, means: Floats, columns: Indices) -> Floats:
    return (means if layout.centre is None else means + layout.centre)[:, columns]


def _log(prior: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(prior)
