"""From encoded rows to the optimum of a mixed model's criterion."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import inf, log, nan, sqrt
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices, Mask
from glmkit.engine.estimate import Estimate
from glmkit.errors import DataError
from glmkit.immutable import cached, immutable
from glmkit.linalg.variance import Covariance
from glmkit.models.mixed.design import Effects
from glmkit.models.mixed.identification import check_identified, warn_of_separated_levels
from glmkit.models.mixed.laplace import LaplaceCriterion
from glmkit.models.mixed.linear import LinearCriterion, Sums
from glmkit.models.mixed.profile import Profile, Quantity
from glmkit.models.mixed.responses import ResponseModel, Responses
from glmkit.models.mixed.rows import FixedBasis, RandomRows
from glmkit.models.mixed.satterthwaite import Satterthwaite, Uncertainty
from glmkit.models.mixed.search import Criterion, Point, Roots
from glmkit.models.mixed.starts import first_variances, least
from glmkit.models.mixed.system import Structure
from glmkit.progress import progress
from glmkit.results.likelihood import Convergence
from glmkit.sources.used_rows import Pass, UsedRows

# The share of the squares of least squares below which the residual variance is lost in rounding.
_EXACT = 1e-11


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

    def component_limits(self, level: float) -> Floats:
        """By profile likelihood, a row for each term's standard deviations and then correlations.

        A last row is for any residual standard deviation, root of a dispersion, or theta.
        """
        rows: list[list[float]] = []
        with self._profiled(level) as profile:
            last = np.eye(len(profile.optimum.parameters))[-1]
            noise = last * isinstance(self.criterion, LinearCriterion)
            for at, standardiser in enumerate(self.criterion.structure.standardisers):
                rows += profile.of_term(at, self.terms[at].to_user @ standardiser, noise)
            if len(last) > profile.packing.size + len(self.departure):
                rows.append(profile.limits(self._spread(last)))
        return np.array(rows)

    def coefficient_limits(self, places: Indices, level: float) -> Floats:
        """By profile likelihood, for some of the user's coefficients. NaN for an aliased one."""
        layout, limits = self.basis.layout, np.full((len(places), 2), nan)
        origin = layout.to_user(self.basis.origin)
        moves = layout.to_user(self.basis.directions)
        with self._profiled(level) as profile:
            for row, place in enumerate(progress(places, "confint")):
                if size := np.linalg.norm(moves[:, place]):
                    weights = np.zeros(len(profile.optimum.parameters))
                    weights[profile.packing.size :][: len(moves)] = moves[:, place] / size
                    found = profile.limits(Quantity.linear(weights, float))
                    limits[row] = origin[place] + size * np.array(found)
        return limits

    @contextmanager
    def _profiled(self, level: float) -> Iterator[Profile]:
        if not self.convergence.converged:
            raise DataError('The fit did not converge, so it has no profile. Try method="wald".')
        with self.criterion.structure.working():
            criterion, point = self._likelihood()
            yield Profile(criterion, self.criterion.structure.packing, point, level)

    def _likelihood(self) -> tuple[Criterion, Point]:
        """The likelihood in all its parameters, and its maximum."""
        return self.criterion, self.point

    def _spread(self, last: Floats) -> Quantity:
        """The rows' own spread, which is the last parameter."""
        return Quantity.linear(last, lambda value: np.exp(value / 2))


class LinearOptimum(MixedOptimum):
    criterion: LinearCriterion

    @staticmethod
    def of(
        plain: Estimate, terms: Sequence[Effects], over_rows: Pass, is_reml: bool
    ) -> "LinearOptimum":
        """`plain` is the fit with no random effects."""
        basis, rows = FixedBasis.of(plain), plain.problem.source.totals.rows
        criterion = LinearCriterion.of(basis, terms, over_rows, rows, is_reml)
        return LinearOptimum._found(
            basis, terms, criterion, first_variances(criterion.structure, rows)
        )

    @staticmethod
    def _found(
        basis: FixedBasis, terms: Sequence[Effects], criterion: LinearCriterion, start: Floats
    ) -> "LinearOptimum":
        criterion, point, ending = least(criterion, start)
        coef, _, noise = point.solution
        if noise * criterion.rows < _EXACT * criterion.sums.fixed[-1, -1]:
            ending = ending._replace(converged=False, on_boundary=True)
        return LinearOptimum(basis, terms, criterion, point, ending, coef, noise)

    def by_maximum_likelihood(self) -> "LinearOptimum":
        """No row is read again."""
        if not self.criterion.is_reml:
            return self
        criterion = replace(self.criterion, is_reml=False)
        return self._found(self.basis, self.terms, criterion, self.point.parameters)

    def refitter(self, rows: UsedRows) -> Callable[[Floats], "LinearOptimum"]:
        """From another response on all the fit's rows to its optimum."""
        x, z = self.basis.rows(rows.block), RandomRows.of(self.terms, rows)
        # The order of the levels that meet depends on how the rows were batched.
        structure = Structure(self.terms, z.keys, Sums.of_rows(rows.block, x, z).random)

        def refitted(y: Floats) -> LinearOptimum:
            sums = Sums.of_rows(replace(rows.block, y=y), x, z)
            criterion = replace(self.criterion, structure=structure, sums=sums)
            return self._found(
                self.basis, self.terms, criterion, first_variances(structure, len(y))
            )

        return refitted

    def _likelihood(self) -> tuple[Criterion, Point]:
        best = self.by_maximum_likelihood()
        parameters = np.concatenate([best.point.parameters, best.departure, [log(best.unit)]])
        return best.criterion, best.criterion(parameters)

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
        responses = ResponseModel(rows.block, family, bool(theta))
        shape = [log(plain.deviance / count)] if family.likelihood_has_dispersion else []
        shape = [responses.shape_at(theta)] if theta else shape
        x, z = basis.rows(rows.block), RandomRows.of(terms, rows)
        weights = responses(np.array(shape)).slopes(x.origin).weight
        structure = Structure(terms, z.keys, square := z.square(weights))
        check_identified(
            terms,
            structure,
            square,
            len(x.mixtures),
            lambda: (x.square(weights), z.cross(x, weights)),
        )
        if family.counts_trials:
            warn_of_separated_levels(terms, z, rows.block.y)
        criterion = LaplaceCriterion(structure, x, z, responses, nodes)
        start = np.concatenate(
            [first_variances(structure, count), np.zeros(len(basis.directions)), shape]
        )
        return LaplaceOptimum._found(basis, terms, criterion, start)

    @staticmethod
    def _found(
        basis: FixedBasis, terms: Sequence[Effects], criterion: LaplaceCriterion, start: Floats
    ) -> "LaplaceOptimum":
        criterion, point, ending = least(criterion, start)
        departure = point.parameters[criterion.structure.packing.size :][: len(basis.directions)]
        return LaplaceOptimum(basis, terms, criterion, point, ending, departure, 1.0)

    def refitter(self, rows: UsedRows) -> Callable[[Floats], "LaplaceOptimum"]:
        """From another response on all the fit's rows to its optimum."""
        responses, start = self.criterion.responses_at, self.point.parameters.copy()
        if responses.has_theta:
            start[-1] = responses.shape_at(self.theta)

        def refitted(y: Floats) -> LaplaceOptimum:
            other = replace(responses, block=replace(rows.block, y=y))
            criterion = replace(self.criterion, responses_at=other)
            return self._found(self.basis, self.terms, criterion, start)

        return refitted

    @property
    def theta(self) -> float:
        """A negative binomial's. If it is infinite, this is the Poisson fit."""
        return self.responses.family.parameter or inf

    def _spread(self, last: Floats) -> Quantity:
        responses = self.criterion.responses_at
        if not responses.has_theta:
            return super()._spread(last)
        # The likelihood is even in this parameter.
        sign = np.copysign(1, self.point.parameters[-1])
        return Quantity.linear(sign * last, responses.theta)._replace(bounds=(0, inf))

    @property
    def responses(self) -> Responses:
        """With the family's own parameter at its estimate."""
        first = self.criterion.structure.packing.size + len(self.departure)
        return self.criterion.responses_at(self.point.parameters[first:])

    def covariance(self) -> Covariance:
        """From the Hessian in all the parameters, so that it allows for the variances' errors.

        Short of a minimum there is only the information, which takes the variances as known.
        """
        size = self.criterion.structure.packing.size
        is_fixed = np.isin(np.arange(len(self.point.parameters)) - size, range(len(self.departure)))
        values, vectors = np.linalg.eigh(self.point.information[is_fixed][:, is_fixed])
        if len(values) and self.convergence.converged:
            full = np.linalg.eigh(self._profiled_hessian(is_fixed))
            values, vectors = full if full.eigenvalues[0] > 0 else (values, vectors)
        factor = (vectors * np.sqrt(2 / np.abs(values))).T @ self.basis.directions
        return Covariance(factor, np.zeros(factor.shape[1]))

    def _profiled_hessian(self, is_fixed: Mask) -> Floats:
        gradient, structure = (
            partial(self.criterion, is_gradient_enough=True),
            self.criterion.structure,
        )
        with structure.working():
            hessian = Roots(gradient, structure.packing, self.point).curvature()[0]
        ties, others = hessian[is_fixed][:, ~is_fixed], hessian[~is_fixed][:, ~is_fixed]
        # A variance about which the data say nothing has no bearing on the coefficients.
        values, vectors = np.linalg.eigh(others)
        explained = ties @ vectors[:, values > 1e-6] / np.sqrt(values[values > 1e-6])
        return hessian[is_fixed][:, is_fixed] - explained @ explained.T
