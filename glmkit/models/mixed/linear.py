"""The criterion of a linear mixed model, from one pass of sums over the rows."""

from collections.abc import Sequence
from functools import partial
from math import inf, log, pi
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from glmkit.arrays import Floats, Indices
from glmkit.immutable import immutable
from glmkit.models.mixed.design import Effects
from glmkit.models.mixed.identification import check_identified
from glmkit.models.mixed.rows import FixedBasis, FixedRows, RandomRows
from glmkit.models.mixed.search import Point
from glmkit.models.mixed.system import Structure, System
from glmkit.sources.source import Block
from glmkit.sources.used_rows import Pass, UsedRows


class Sums(NamedTuple):
    """Weighted cross-products. The residuals of least squares are a last column of X."""

    fixed: Floats  # X'WX
    cross: Floats  # Z'WX
    keys: list[Indices]
    random: list[Floats]  # Z'WZ
    log_weights: float

    @staticmethod
    def of(basis: FixedBasis, terms: Sequence[Effects], rows: UsedRows) -> "Sums":
        return Sums.of_rows(rows.block, basis.rows(rows.block), RandomRows.of(terms, rows))

    @staticmethod
    def of_rows(block: Block, x: FixedRows, z: RandomRows) -> "Sums":
        weights = block.prior_weights()
        weighted = block.weighted(residuals := block.y - x.origin)
        fixed = np.empty((len(x.mixtures) + 1,) * 2)
        fixed[:-1, :-1], fixed[-1, -1] = x.square(weights), weighted @ residuals
        fixed[-1, :-1] = fixed[:-1, -1] = x.sums(weighted)
        cross = np.column_stack([z.cross(x, weights), z.sums(weighted)])
        logs = 0.0 if block.weights is None else float(np.log(weights).sum())
        return Sums(fixed, cross, z.keys, z.square(weights), logs)

    def merge(self, other: "Sums") -> "Sums":
        keys, random = [], []
        for both in zip(self.keys, other.keys, self.random, other.random, strict=True):
            codes, distinct = pd.factorize(np.concatenate(both[:2]))
            keys.append(distinct)
            random.append(np.array([np.bincount(codes, row) for row in np.hstack(both[2:])]))
        logs = self.log_weights + other.log_weights
        return Sums(self.fixed + other.fixed, self.cross + other.cross, keys, random, logs)


class LinearSolution(NamedTuple):
    coef: Floats  # in the fixed basis
    root: Floats  # the inverse of a root of X'V^-1 X, so that the covariance is root' root * noise
    noise: float  # the residual variance


@immutable
class LinearCriterion:
    """The deviance or the REML criterion, in covariances relative to the residual variance."""

    structure: Structure
    sums: Sums
    rows: int
    is_reml: bool
    log_volume: float  # what the user's columns add to the log determinant of X'V^-1 X

    @staticmethod
    def of(
        basis: FixedBasis, terms: Sequence[Effects], over_rows: Pass, rows: int, is_reml: bool
    ) -> "LinearCriterion":
        sums = over_rows(partial(Sums.of, basis, terms), Sums.merge)
        square = basis.directions[:, basis.directions.any(axis=0)]
        volume = -2 * np.linalg.slogdet(square)[1]
        structure = Structure(terms, sums.keys, sums.random)
        products = sums.fixed[:-1, :-1], sums.cross[:, :-1]
        check_identified(terms, structure, sums.random, len(square), lambda: products)
        return LinearCriterion(structure, sums, rows, is_reml, volume)

    def __call__(self, parameters: Floats, near: Point | None = None) -> Point:
        """The coefficients and the noise are profiled out, unless the parameters end with them.

        The noise is then given by its log.
        """
        system = System(self.structure, parameters, self.sums.random)
        sums, free = system.scaled(self.sums.cross), parameters[self.structure.packing.size :]
        solved = system.solve(sums)
        factor, failed = lapack.dpotrf(self.sums.fixed - sums.T @ solved, lower=1)
        if failed or np.isnan(system.log_determinant):
            return Point(parameters, inf)
        root = lapack.dtrtri(factor, lower=1)[0][:-1, :-1]
        coef = free[:-1] if len(free) else factor[-1, :-1] @ root
        gap = coef @ factor[:-1, :-1] - factor[-1, :-1]
        squares, df = factor[-1, -1] ** 2 + gap @ gap, self.rows - self.is_reml * len(coef)
        noise = float(np.exp(free[-1]) if len(free) else squares / df)
        value = system.log_determinant - self.sums.log_weights + df * log(2 * pi * noise)
        value += squares / noise
        spherical, whitened = solved[:, -1] - solved[:, :-1] @ coef, solved[:, :-1] @ root.T
        traces = system.traces()
        if self.is_reml:
            value += 2 * np.log(factor.diagonal()[:-1]).sum() + self.log_volume
            traces = list(map(np.subtract, traces, system.outer(whitened, whitened)))

        variates = system.variates(spherical)
        fixed_ties, noise_ties = whitened.T @ variates, spherical @ variates
        average = variates.T @ variates - system.quadratic(variates) - fixed_ties.T @ fixed_ties
        average -= noise_ties[:, None] * (noise_ties / squares)
        slopes = system.slopes(traces, system.outer(spherical, spherical / noise), average / noise)
        point = Point(parameters, value, *slopes, LinearSolution(coef, root, noise))
        if not len(free):
            return point
        lower, size = factor[:-1, :-1], len(noise_ties)
        gradient = np.concatenate(
            [slopes.gradient, 2 * lower @ gap / noise, [df - squares / noise]]
        )
        information = np.zeros((len(gradient),) * 2)
        information[size:-1, size:-1] = 2 * lower @ lower.T / noise
        tied = np.concatenate([noise_ties / squares, np.zeros(len(coef)), [1]])
        information += np.outer(tied, tied) * (squares / noise)
        information[:size, :size] += slopes.information
        return point._replace(gradient=gradient, information=information)

    def modes(self, point: Point) -> tuple[System, Floats]:
        """The equations at a point, and u."""
        system = System(self.structure, point.parameters, self.sums.random)
        sums = self.sums.cross @ np.append(-point.solution.coef, 1)
        return system, system.solve(system.scaled(sums))
