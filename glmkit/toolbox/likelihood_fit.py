"""The figures of a fit by maximum likelihood, and those that an M-estimate shares."""

from typing import ClassVar, Self

from glmkit.results.likelihood import Likelihood
from glmkit.sources.model_data import ModelData
from glmkit.storage.record import Facts
from glmkit.toolbox.call import ModelCall
from glmkit.toolbox.fit import Fit


class IterativeFit(Fit):
    """A fit that has learned a `Likelihood`, or what stands in for one, as an M-estimate does."""

    def __init__(self, call: ModelCall, data: ModelData, state: Likelihood) -> None:
        super().__init__(call, data, state)
        self._likelihood, self._coefficients = state, state.coefficients

    def _facts(self) -> Facts:
        return {"estimate": self._CODEC.write(self._likelihood, self._coefficients)}

    @property
    def _reported(self) -> Likelihood:
        """For the figures: if weights count rows, the likelihood of the repeated rows."""
        return self._likelihood.repeated(self._repeats) if self._repeats else self._likelihood

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased."""
        return self._likelihood.rank

    @property
    def df_residual(self) -> int:
        """The rows used, once for each linear predictor, less the rank."""
        return self._reported.df_residual

    @property
    def iterations(self) -> int:
        """The number of IRLS iterations over all the rows."""
        return self._likelihood.convergence.iterations

    @property
    def converged(self) -> bool:
        """Whether the optimum was reached."""
        return self._likelihood.convergence.converged


class LikelihoodFit(IterativeFit):
    """A fit that maximises a likelihood."""

    _GLANCE: ClassVar[tuple[str, ...]] = ("loglik", "aic", "bic", "deviance", "df_residual")

    def _refitted(self, data: ModelData) -> Self:
        likelihood = self._likelihood.refitted(data, range(data.design.size))
        return type(self)(self._call, data, likelihood)._warned()

    @property
    def loglik(self) -> float:
        """The log-likelihood; NaN for a quasi family."""
        return self._reported.loglik

    @property
    def aic(self) -> float:
        """Akaike's information criterion, as R's `AIC`."""
        return self._reported.aic

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, as R's `BIC`."""
        return self._reported.bic

    @property
    def deviance(self) -> float:
        """The residual deviance; for an lm, the weighted residual sum of squares."""
        return self._likelihood.deviance

    @property
    def _figures(self) -> dict[str, float]:
        criteria = {"AIC": self.aic, "BIC": self.bic}
        return {"Deviance": self.deviance, "Log-likelihood": self.loglik, **criteria}
