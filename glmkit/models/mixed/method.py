"""How a mixed model is fitted, and which ones cannot be."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from math import exp
from typing import Self

import numpy as np

from glmkit.engine.estimate import Estimate, estimate
from glmkit.engine.fitting import log_likelihood, problem_of, saturated_loglik
from glmkit.engine.problem import GLM_TOLERANCE, LM_TOLERANCE
from glmkit.errors import DataError, FormulaError, OptionError, check_whole
from glmkit.families.family import Family
from glmkit.families.tweedie_family import lacks_power
from glmkit.immutable import immutable
from glmkit.models.mixed.design import Effects, learn_effects
from glmkit.models.mixed.optimum import LaplaceOptimum, LinearOptimum, MixedOptimum
from glmkit.models.negative_binomial.theta import ThetaLikelihood
from glmkit.sources.model_data import ModelData
from glmkit.sources.used_rows import passes_over

MAX_NODES = 100


@immutable
class Method:
    """The Gaussian has an exact likelihood, and every other family an approximate one."""

    family: Family  # where theta is estimated, at its first value
    is_reml: bool = False
    nodes: int = 1  # of the quadrature; one is Laplace's approximation
    has_theta: bool = False

    @classmethod
    def generalised(cls, family: Family, quadrature: int, has_theta: bool = False) -> Self:
        if family.linear and family.log_density:
            raise OptionError(
                'glmer needs a family, such as "binomial" or "poisson". The Gaussian with the '
                "identity link is for lmer()."
            )
        if lacks_power(family):
            raise OptionError('glmer needs the power of a Tweedie family, as in "tweedie(1.5)".')
        if family.log_density is None:
            raise OptionError(
                f"The {family.name} family has no likelihood, which a mixed model needs. For "
                "overdispersion use glmer_nb(), or add a random intercept with a level for each "
                "row."
            )
        if (nodes := check_whole("quadrature", quadrature)) > MAX_NODES:
            raise OptionError(f"quadrature is limited to {MAX_NODES} nodes, not {nodes:,}.")
        return cls(family, False, nodes, has_theta)

    def effects(self, data: ModelData) -> list[Effects]:
        """Of the formula's random terms, if the rows can tell them from the noise."""
        if not (random := data.recipe.terms.random):
            plain = "lm" if self.family.linear else "glm_nb" if self.has_theta else "glm"
            raise FormulaError(
                f"{data.recipe.terms.text} has no random term. Add one, as in (1 | group), or use "
                f"{plain}()."
            )
        if any(data.recipe.terms.response in term.variables for term in random):
            raise FormulaError(f"The response {data.response_label} is on both sides of the ~.")
        terms = learn_effects(random, passes_over(data))
        if self.nodes > 1 and sum(term.width for term in terms) > 1:
            raise OptionError(
                "quadrature is for a model with one random effect to each level of one grouping, "
                "as (1 | group) has. Leave it out, for Laplace's approximation."
            )
        for term in terms:
            self._check_identified(term, data)
        return terms

    def _check_identified(self, term: Effects, data: ModelData) -> None:
        label, count, totals = term.grouping.label, term.grouping.count, data.source.totals
        if count == 1:
            raise DataError(
                f"{label} has one level, {term.grouping.index[0]!r}, in the rows used, and a "
                "variance between levels needs more. Drop its term."
            )
        is_binary = self.family.counts_trials and totals.weight == totals.rows
        if count == totals.rows and (self.family.linear or is_binary):
            raise DataError(
                f"{label} has a level for each of the {count:,} rows, so its variance cannot be "
                "told from that of the rows themselves. Drop its term."
            )
        if self.family.linear and count * term.width >= totals.rows:
            raise DataError(
                f"The term for {label} has {count * term.width:,} random effects for "
                f"{totals.rows:,} rows, so their variances cannot be told from the residual "
                f"variance. Give it fewer effects, as in (1 | {label})."
            )

    def plain(self, data: ModelData, columns: Iterable[int] | None = None) -> Estimate:
        """The fit with no random effects, which settles aliasing and separation."""
        family = replace(self.family, name="negative binomial") if self.has_theta else self.family
        problem = problem_of(data, family, LM_TOLERANCE if family.linear else GLM_TOLERANCE)
        fitted = estimate(problem if columns is None else problem.select(columns))
        if family.likelihood_has_dispersion and not fitted.deviance > 1e-24 * problem.scales.size:
            raise DataError(
                f"The fixed effects fit {data.response_label} exactly, and leave no variance for "
                "the random ones to explain."
            )
        return fitted

    @np.errstate(all="ignore")
    def optimum(self, data: ModelData, plain: Estimate, terms: Sequence[Effects]) -> MixedOptimum:
        if self.family.linear:
            return LinearOptimum.of(plain, terms, passes_over(data), self.is_reml)
        theta = self.family.parameter if self.has_theta else None
        return LaplaceOptimum.of(plain, terms, passes_over(data), self.nodes, theta)

    @np.errstate(all="ignore")
    def without_effects(self, data: ModelData, plain: Estimate, optimum: MixedOptimum) -> float:
        """The least of the optimum's criterion where every random effect is zero."""
        if self.family.linear:
            return optimum.criterion(np.zeros_like(optimum.point.parameters)).value
        if self.has_theta:
            return -2 * ThetaLikelihood.maximised(data, plain.problem).loglik
        if not self.family.likelihood_has_dispersion:
            return -2 * log_likelihood(data.source, self.family, plain.deviance)
        from scipy.optimize import minimize_scalar

        # A glm's likelihood only approximates its best dispersion, which would inflate a ratio.
        def misfit(shift: float) -> float:
            dispersion = exp(shift) * plain.deviance / data.rows
            saturated = data.source.reduce(partial(saturated_loglik, self.family, dispersion))
            return plain.deviance / dispersion - 2 * saturated

        return float(minimize_scalar(misfit, (-0.1, 0.1)).fun)
