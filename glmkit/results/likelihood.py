"""A maximised likelihood, and the refits that tests of terms and profiles ask of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from math import log
from typing import NamedTuple, Self

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.errors import ConvergenceWarning, warn
from glmkit.linalg.root import Root
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import AbsentSource


class Convergence(NamedTuple):
    """How the search for the optimum ended."""

    iterations: int
    converged: bool
    on_boundary: bool = False
    many_peaks: bool = False


class Submodel(NamedTuple):
    """How well some columns fit. Under a penalty, only differences of `deviance` count."""

    deviance: float
    rank: int


class Refits(ABC):
    """Fits of some of the design's columns, which must be in ascending order.

    Each is made once. Only its figures are kept, since a covariance can be large.
    """

    def __init__(self, likelihood: "Likelihood") -> None:
        own = likelihood.coefficients
        places = np.union1d(own.free, np.flatnonzero(own.aliased))
        self._columns = np.unique(own.loadings.columns[places]) if own.loadings else places
        self._own = Submodel(likelihood.deviance, likelihood.rank)
        self._known = {self._columns.tobytes(): (self._own, own.multipliers)}

    @abstractmethod
    def _refit(self, columns: Indices) -> tuple[Submodel, Floats, bool]:
        """The model, the user's coefficients, and whether it converged."""

    @abstractmethod
    def _score(self, columns: Indices, coefficients: Floats) -> float:
        """Rao's statistic in the model of these columns, at the user's coefficients."""

    def fit(self, columns: Indices) -> Submodel:
        return self._refitted(columns)[0]

    def score(self, small: Indices, large: Indices) -> float:
        """Rao's statistic for the columns that `large` adds, before division by the dispersion."""
        return self._score(large, self._refitted(small)[1])

    def _refitted(self, columns: Indices) -> tuple[Submodel, Floats]:
        if (key := columns.tobytes()) not in self._known:
            model, coefficients, converged = self._refit(columns)
            if not converged:
                warn("A refit did not converge, so its test is not reliable.", ConvergenceWarning)
            self._known[key] = model, coefficients
        return self._known[key]


class Likelihood(ABC):
    """What a model supplies to be compared with others.

    A fit that was loaded has the figures, but no rows: the methods that refit then raise.
    """

    data: ModelData
    coefficients: Coefficients  # with the model's own covariance
    deviance: float
    convergence: Convergence

    known_dispersion: float | None = 1.0  # None where it is estimated
    is_quadratic = False  # so that a Wald statistic is exactly a rise in the deviance
    penalty: str | None = None  # the name of one that differs from model to model

    @property
    @abstractmethod
    def distribution(self) -> str:
        """As a message would name it. Likelihoods of different ones cannot be compared."""

    @property
    @abstractmethod
    def loglik(self) -> float:
        """NaN for a quasi-likelihood."""

    @abstractmethod
    def refits(self) -> Refits:
        """On the same rows, weights and offset, with any parameter beside the coefficients held."""

    @abstractmethod
    def on(self, data: ModelData, columns: Iterable[int]) -> Self:
        """As `refits`, for some columns of another design on the same rows."""

    def refitted(self, data: ModelData, columns: Iterable[int]) -> Self:
        """As `on`, but with every parameter estimated again."""
        return self.on(data, columns)

    def repeated(self, repeats: int) -> Self:
        """Only the figures, for rows that are repeated by their weights, which adds so many."""
        source = AbsentSource(self.data.source.totals._replace(rows=self.data.rows + repeats))
        return replace(self, data=replace(self.data, source=source))  # type: ignore[type-var]

    @abstractmethod
    def score_test(self, coefficients: Floats) -> tuple[float, float]:
        """Rao's statistic at other coefficients, and the deviance there."""

    def structure(self) -> Root:
        """Of X'WX under the prior weights. Only a model of one linear predictor is asked."""
        raise NotImplementedError

    def structure_on(self, data: ModelData, columns: Iterable[int]) -> Root:
        """As `structure`, for some columns of other data with the same response."""
        raise NotImplementedError

    def profile(self, places: Indices, level: float) -> Floats | None:
        """Some coefficients' two limits by profile likelihood, if the model can find them."""
        return None

    def wald_limits(self, places: Indices, level: float) -> Floats:
        return self.coefficients.each.intervals(level)[places]

    @property
    def dispersion(self) -> float:
        return 1.0

    @property
    def rank(self) -> int:
        return len(self.coefficients.free)

    @property
    def observations(self) -> int:
        """The degrees of freedom before any fit."""
        return self.data.rows

    @property
    def df_residual(self) -> int:
        return self.observations - self.rank

    @property
    def parameters(self) -> int:
        """How many the AIC counts."""
        return self.rank

    @property
    def fits_shape(self) -> bool:
        """Whether it estimates a parameter beside the coefficients, such as theta."""
        return self.parameters > self.rank

    @property
    def sample_size(self) -> float:
        """As the BIC counts it."""
        return self.data.rows

    @property
    def aic(self) -> float:
        return 2 * self.parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return log(self.sample_size) * self.parameters - 2 * self.loglik

    def criterion(self, k: float) -> float:
        """R's `extractAIC`, for a cost of k a coefficient."""
        return k * self.rank - 2 * self.loglik

    def scaled(self, deviances: Floats) -> Floats:
        """Minus twice the log-likelihood of submodels, but for a constant."""
        return deviances / self.dispersion
