"""From encoded rows to the optimum of a mixed model's criterion."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.estimate import Estimate
from glmkit.immutable import cached, immutable
from glmkit.linalg.variance import Covariance
from glmkit.models.mixed.design import Effects
from glmkit.models.mixed.laplace import LaplaceCriterion
from glmkit.models.mixed.linear import LinearCriterion
from glmkit.models.mixed.responses import Responses
from glmkit.models.mixed.rows import FixedBasis, RandomRows
from glmkit.models.mixed.satterthwaite import Satterthwaite, Uncertainty
from glmkit.models.mixed.search import Point, curvature_at, minimise
from glmkit.models.negative_binomial.theta import ThetaLikelihood
from glmkit.results.likelihood import Convergence
from glmkit.sources.used_rows import Pass, UsedRows


class Modes(NamedTuple):
    """One term's effects given the data, as (columns, levels)."""

    values: Floats
    errors: Floats


@immutable
class MixedOptimum:
    """What linear and generalised fits share. All that it gives is for the user's effects."""

    basis: FixedBasis
    terms: Sequence[Effects]
    criterion: LinearCriterion | LaplaceCriterion
    point: Point
    convergence: Convergence
    departure: Floats  # of the coefficients from the basis's origin
    unit: float  # of the variances: a linear model's are relative to the noise

    @property
    def coef(self) -> Floats:
        return self.basis.origin + self.departure @ self.basis.directions

    @cached
    def roots(self) -> list[Floats]:
        """Of each term's covariance, with a column for each dimension that it has."""
        structure = self.criterion.structure
        spectra = structure.packing.spectra(self.point.parameters)
        return [
            sqrt(self.unit) * term.to_user @ standardiser @ each.root()[:, each.variances > 0]
            for term, standardiser, each in zip(
                self.terms, structure.standardisers, spectra, strict=True
            )
        ]

    @cached
    def modes(self) -> list[Modes]:
        system, spherical = self.criterion.modes(self.point)
        blocks, found = system.covariance_blocks(), []
        effects = system.shape.by_term(system.effects(spherical))
        for term, root, values, at in zip(
            self.terms, self.roots, effects, system.structure.own, strict=True
        ):
            change = term.to_user * np.any(root, axis=1, keepdims=True)
            variances = np.array([np.kron(row, row) for row in change]) @ blocks[at]
            found.append(Modes(change @ values, np.sqrt(self.unit * variances)))
        return found


def _start(criterion: LinearCriterion | LaplaceCriterion, rows: int) -> Floats:
    """Each effect's variance is the noise of one row."""
    shape = criterion.structure.shape
    variances = [np.eye(d) * rows / n for d, n in zip(shape.widths, shape.counts, strict=True)]
    return criterion.structure.packing.pack(variances)


class LinearOptimum(MixedOptimum):
    criterion: LinearCriterion

    @staticmethod
    def of(
        plain: Estimate, terms: Sequence[Effects], over_rows: Pass, is_reml: bool
    ) -> "LinearOptimum":
        """`plain` is the fit with no random effects."""
        basis, rows = FixedBasis.of(plain), plain.problem.source.totals.rows
        criterion = LinearCriterion.of(basis, terms, over_rows, rows, is_reml)
        return LinearOptimum._found(basis, terms, criterion, _start(criterion, rows))

    @staticmethod
    def _found(
        basis: FixedBasis, terms: Sequence[Effects], criterion: LinearCriterion, start: Floats
    ) -> "LinearOptimum":
        point, ending = minimise(criterion, criterion.structure.packing, criterion(start))
        coef, _, noise = point.solution
        return LinearOptimum(basis, terms, criterion, point, ending, coef, noise)

    def by_maximum_likelihood(self) -> "LinearOptimum":
        """No row is read again."""
        criterion = replace(self.criterion, is_reml=False)
        return self._found(self.basis, self.terms, criterion, self.point.parameters)

    def covariance(self) -> Covariance:
        factor = sqrt(self.unit) * self.point.solution.root @ self.basis.directions
        return Covariance(factor, np.zeros(factor.shape[1]))

    def small_sample(self) -> Satterthwaite:
        factor = self.covariance().factor
        return Satterthwaite(partial(Uncertainty.of, self.criterion, self.point, factor))


class LaplaceOptimum(MixedOptimum):
    criterion: LaplaceCriterion

    @staticmethod
    def of(
        plain: Estimate, terms: Sequence[Effects], over_rows: Pass, nodes: int, theta: float | None
    ) -> "LaplaceOptimum":
        """With a first `theta`, a negative binomial's is estimated; else any dispersion is."""
        rows: UsedRows = over_rows(lambda rows: rows, max)
        basis, family, count = FixedBasis.of(plain), plain.problem.family, len(rows.block.y)
        responses: Callable[[Floats], Responses]
        if theta:
            responses, shape = partial(_with_theta, Responses(rows.block, family)), [log(theta)]
        elif family.likelihood_has_dispersion:
            responses = partial(_with_dispersion, Responses(rows.block, family))
            shape = [log(plain.deviance / count)]
        else:
            responses, shape = partial(_as_they_are, Responses(rows.block, family)), []
        x, z = basis.rows(rows.block), RandomRows.of(terms, rows)
        criterion = LaplaceCriterion(terms, x, z, responses, np.array(shape), nodes)
        packing, rank = criterion.structure.packing, len(basis.directions)
        start = np.concatenate([_start(criterion, count), np.zeros(rank), shape])
        point, ending = minimise(criterion, packing, criterion(start))
        departure = point.parameters[packing.size :][:rank]
        return LaplaceOptimum(basis, terms, criterion, point, ending, departure, 1.0)

    @property
    def responses(self) -> Responses:
        """With the family's own parameter at its estimate."""
        first = self.criterion.structure.packing.size + len(self.departure)
        return self.criterion.responses_at(self.point.parameters[first:])

    def covariance(self) -> Covariance:
        """From the Hessian in all the parameters, so that it allows for the variances' errors."""
        packing = self.criterion.structure.packing
        with np.errstate(all="ignore"):
            gradient = partial(self.criterion, is_gradient_enough=True)
            hessian = curvature_at(gradient, packing, self.point)[0]
        is_fixed = np.isin(np.arange(len(hessian)) - packing.size, range(len(self.departure)))
        ties, others = hessian[is_fixed][:, ~is_fixed], hessian[~is_fixed][:, ~is_fixed]
        # A variance about which the data say nothing has no bearing on the coefficients.
        values, vectors = np.linalg.eigh(others)
        explained = ties @ vectors[:, values > 1e-6] / np.sqrt(values[values > 1e-6])
        information = (hessian[is_fixed][:, is_fixed] - explained @ explained.T) / 2
        values, vectors = np.linalg.eigh(information)
        factor = (vectors / np.sqrt(values)).T @ self.basis.directions
        return Covariance(factor, np.zeros(factor.shape[1]))


def _as_they_are(responses: Responses, shape: Floats) -> Responses:
    return responses


def _with_dispersion(responses: Responses, shape: Floats) -> Responses:
    return replace(responses, dispersion=exp(shape.clip(-600, 600).item()))


def _with_theta(responses: Responses, shape: Floats) -> Responses:
    theta = exp(shape.clip(-30, 30).item())
    return replace(responses, family=ThetaLikelihood.family_at(theta, responses.family.link))
