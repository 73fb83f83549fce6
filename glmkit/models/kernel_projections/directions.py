"""Directions in a kernel's feature space: of most variance, or that best part the classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from glmkit.arrays import Floats
from glmkit.classify.classes import class_weights
from glmkit.engine.evidence import choose_strengths
from glmkit.engine.penalty import Penalty
from glmkit.engine.problem import Problem
from glmkit.errors import DataError
from glmkit.families import get_family
from glmkit.immutable import immutable
from glmkit.kernel_methods.features import ROUNDING, Features, Sketch
from glmkit.kernel_methods.space import Expansion, Space
from glmkit.kernels import Points
from glmkit.linalg.layout import Layout
from glmkit.models.discriminant.gaussians import SingularCovarianceError, fisher
from glmkit.sources.source import Block, MemorySource


@immutable
class Components:
    """Principal components, the largest first."""

    scores: Expansion
    variances: Floats
    total_variance: float


def principal_components(features: Features, count: int | None) -> Components:
    """Without a `count`, two components, or one if there is no second."""
    x = features.of_rows(slice(None))
    mean, size = x.mean(axis=0), float(np.vdot(x, x))
    x = x - mean
    squares, axes = _leading(x, min(count or 2, features.size))
    found = int(np.count_nonzero(squares > ROUNDING * size))
    if found < (count or 1):
        raise DataError(
            f"components={count or 1} is too many: under the kernel {features.space.kernel!r} "
            f"these {len(x):,} rows vary in {found:,} direction{'s' * (found != 1)}."
        )
    # The sign is free: the row farthest out is put on the positive side.
    scores = x @ axes[:, :found]
    axes = axes[:, :found] * np.sign(scores[np.abs(scores).argmax(axis=0), np.arange(found)])
    variances, total = squares[:found] / (len(x) - 1), float(np.vdot(x, x)) / (len(x) - 1)
    return Components(features.expansion(axes, -mean @ axes), variances, total)


def _leading(x: Floats, count: int) -> tuple[Floats, Floats]:
    """The largest eigenvalues of x'x, and their vectors."""
    size = x.shape[1]
    if not size:
        return np.empty(0), np.empty((0, 0))
    if size < max(1000, 20 * count):
        values, vectors = eigh(x.T @ x, subset_by_index=(size - count, size - 1))
    else:
        from scipy.sparse.linalg import eigsh

        start = np.random.default_rng(0).normal(size=size)
        values, vectors = eigsh(x.T @ x, count, which="LA", v0=start, tol=1e-12)
    return values[::-1], vectors[:, ::-1]


@immutable
class KernelDiscriminant:
    """Fisher's discriminant in feature space."""

    scores: Expansion  # for each class: its log posterior, but for a constant
    directions: Expansion  # each with unit variance within classes, penalty included
    separations: Floats
    prior: Floats
    penalty: float


def discriminant(
    space: Space,
    points: Points,
    sketch: Sketch,
    rows: Block,
    classes: Sequence[str],
    prior: Floats | None,
    penalty: float | None,
) -> KernelDiscriminant:
    """`penalty` is added to the diagonal of the scatter within classes."""
    features = Features.of(space, points, sketch)
    source, layout = features.source(rows, intercept=True)
    if penalty is None:
        smaller = sketch.searched(len(points))
        searched = features if smaller == sketch else Features.of(space, points, smaller)
        penalty = _scatter_penalty(*searched.source(rows, intercept=True), len(classes))
    names = [f"kernel feature {number}" for number in range(layout.size)]
    singular = DataError(
        f"With penalty=0 the scatter within classes is singular under the kernel "
        f"{space.kernel!r}. Give a positive penalty, or leave it out."
    )
    try:
        found = fisher(source, layout, names, classes, intercept=True, prior=prior, penalty=penalty)
    except SingularCovarianceError as error:
        raise singular from error
    if found.separated:
        raise singular
    scores = features.expansion(found.rule.coef[:, 1:].T, found.rule.bias)
    directions = features.expansion(found.scaling, -found.prior @ found.means @ found.scaling)
    return KernelDiscriminant(scores, directions, found.separations, found.prior, penalty)


def _scatter_penalty(source: MemorySource, layout: Layout, count: int) -> float:
    """Ridge regression on class indicators has the same directions, and can choose its penalty."""
    largest = np.argsort(-class_weights(source, count), kind="stable")[: min(count - 1, 3)]
    logs = []
    for position in largest:
        blocks = [replace(block, y=1.0 * (block.y == position)) for block in source.blocks]
        problem = Problem.of(MemorySource(blocks), layout, get_family("gaussian"), True)
        logs.append(np.log(choose_strengths(problem, Penalty.even(layout.size, True)).strengths))
    return float(np.exp(np.mean(logs)))
