"""Fisher's discriminant and principal components in a kernel's feature space."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from glmkit.classify.classes import Scorer, checked_prior, class_names
from glmkit.errors import check_positive, check_whole
from glmkit.formula.collation import level_label
from glmkit.formula.syntax import parse
from glmkit.kernel_methods.features import Features
from glmkit.kernel_methods.fit import (
    KernelClassifier,
    KernelMethod,
    kernel_request,
    read_training,
    shown_options,
)
from glmkit.kernels import Kernel
from glmkit.models.kernel_projections.codec import (
    component_facts,
    discriminant_facts,
    read_components,
    read_discriminant,
)
from glmkit.models.kernel_projections.directions import (
    Components,
    KernelDiscriminant,
    discriminant,
    principal_components,
)
from glmkit.report.plots.regions import plot_scores
from glmkit.report.summary import Summary
from glmkit.report.table import Table
from glmkit.sources.unseen import Unseen
from glmkit.storage.record import Codec
from glmkit.toolbox.call import Request
from glmkit.toolbox.support import Part

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(1, count + 1)]


class KernelLdaFit(KernelClassifier):
    """What `kernel_lda` returns. The scores are log posteriors, but for a constant in each row.

    >>> import glmkit as gk
    >>> gk.kernel_lda("Species ~ .", gk.dataset("iris")).classes
    ['setosa', 'versicolor', 'virginica']
    """

    _GLANCE = ("penalty", "accuracy")
    _CODEC = Codec(discriminant_facts, read_discriminant)
    _state: KernelDiscriminant

    @classmethod
    def _fit(
        cls,
        request: Request,
        kernel: Kernel | None,
        penalty: float | None,
        prior: Any,
        scale: bool,
        rank: int | None,
        seed: int,
    ) -> Self:
        penalty = None if penalty is None else check_positive("penalty", penalty, or_zero=True)
        data, setting, points, rows = read_training(request, "classes", kernel, scale, rank, seed)
        checked, names = checked_prior(prior, data), class_names(data)
        with np.errstate(all="ignore"):
            state = discriminant(
                setting.space, points, setting.sketch, rows, names, checked, penalty
            )
        sizing = shown_options(scale, rank, seed)
        call = request.call(kernel=kernel, penalty=penalty, prior=copy(prior), **sizing)
        return cls(call, data, state, setting)

    @property
    def penalty(self) -> float:
        """What was added to the diagonal of the scatter within classes."""
        return self._state.penalty

    @property
    def prior(self) -> pd.Series:
        """Each class's probability before the predictors are seen."""
        return pd.Series(self._state.prior, self.classes, name="prior", copy=True)

    def project(self, newdata: Any = None, *, unseen: Unseen = "error") -> pd.DataFrame:
        """Each row's place along Fisher's directions. `unseen` is as in `predict`.

        >>> import glmkit as gk
        >>> list(gk.kernel_lda("Species ~ .", gk.dataset("iris")).project())
        ['LD1', 'LD2']
        """
        function = partial(self._state.directions, self._data.layout)
        names = _numbered("LD", len(self._state.separations))
        return self._predicted(newdata, function, names, unseen=unseen)

    def summary(self) -> Summary:
        """The kernel, the penalty, the prior and how well each direction parts the classes.

        >>> import glmkit as gk
        >>> print(gk.kernel_lda("Species ~ .", gk.dataset("iris"), penalty=1).summary())
        <BLANKLINE>
        Call:
        ...
        Penalty: 1
        ...
        """
        squares = self._state.separations**2
        table = pd.DataFrame(
            [self._state.separations, squares / squares.sum()],
            ["Between / within deviation", "Proportion of trace"],
            _numbered("LD", len(squares)),
        )
        opening = self._described(self._penalty_line(self.penalty))
        prior = "Prior probabilities of groups:", self._class_vector(self._state.prior)
        directions = Table(table, digits=4) if len(squares) else "The classes have the same mean."
        return Summary([*opening, *prior, "", directions, ""])

    @property
    def _scorer(self) -> Scorer:
        return partial(self._state.scores, self._data.layout)


class KernelPcaFit(KernelMethod):
    """What `kernel_pca` returns.

    >>> import glmkit as gk
    >>> round(gk.kernel_pca("~ . - Species", gk.dataset("iris")).variance_explained, 2)
    0.58
    """

    _GLANCE = ("variance_explained",)
    _REFUSALS: ClassVar[Mapping[Part | str, str]] = dict.fromkeys(
        [*Part, "compare", "score", "plot_roc", "cross_validate"],
        "It has no response. predict() gives the scores.",
    )
    _CODEC = Codec(component_facts, read_components)
    _state: Components

    @classmethod
    def _fit(
        cls,
        request: Request,
        components: int | None,
        kernel: Kernel | None,
        scale: bool,
        rank: int | None,
        seed: int,
    ) -> Self:
        components = None if components is None else check_whole("components", components)
        data, setting, points, _ = read_training(request, "none", kernel, scale, rank, seed)
        with np.errstate(all="ignore"):
            features = Features.of(setting.space, points, setting.sketch)
            state = principal_components(features, components)
        sizing = shown_options(scale, rank, seed)
        call = request.call(kernel=kernel, components=components, **sizing)
        return cls(call, data, state, setting)

    def _augmented(self, newdata: Any, unseen: Unseen) -> Mapping[str, pd.Series]:
        return {str(name): pc for name, pc in self.predict(newdata, unseen=unseen).items()}

    @property
    def variance_explained(self) -> float:
        """The components' share of the variance in feature space."""
        return float(self._state.variances.sum() / self._state.total_variance)

    @property
    def variances(self) -> pd.Series:
        """The variance of each component's training scores."""
        return pd.Series(self._state.variances, self._components, name="variances", copy=True)

    def predict(self, newdata: Any = None, *, unseen: Unseen = "error") -> pd.DataFrame:
        """The scores of each row of `newdata`, or of each row used. `unseen` is as for a glm.

        >>> import glmkit as gk
        >>> gk.kernel_pca("~ . - Species", gk.dataset("iris")).predict().shape
        (150, 2)
        """
        function = partial(self._state.scores, self._data.layout)
        return self._predicted(newdata, function, self._components, unseen=unseen)

    def summary(self) -> Summary:
        """The kernel, and each component's share of the variance in feature space.

        >>> import glmkit as gk
        >>> print(gk.kernel_pca("~ . - Species", gk.dataset("iris")).summary())
        <BLANKLINE>
        Call:
        ...
        Rows: 150
        ...
        """
        shares = self._state.variances / self._state.total_variance
        table = pd.DataFrame(
            [np.sqrt(self._state.variances), shares, shares.cumsum()],
            ["Standard deviation", "Proportion of Variance", "Cumulative Proportion"],
            self._components,
        )
        importance = Table(table, heading="Importance of components:", digits=4)
        return Summary([*self._described(), importance, ""])

    def plot(self, by: str | None = None, *, ax: Axes | None = None) -> Axes:
        """The training rows' first two scores, coloured by the column or expression `by`.

        >>> import glmkit as gk
        >>> ax = gk.kernel_pca("~ . - Species", gk.dataset("iris")).plot(by="Species")
        """
        data, scores = self._data, self.predict().to_numpy().T
        codes, names = None, []
        if by is not None:
            groups = data.groups(parse(by))
            codes, names = groups.codes, [level_label(level) for level in groups.levels]
        second, ylabel = (scores[1], "PC2") if len(scores) > 1 else (None, "")
        return plot_scores(
            scores[0], second, codes, names, xlabel="PC1", ylabel=ylabel, legend=by or "", ax=ax
        )

    @property
    def _components(self) -> list[str]:
        return _numbered("PC", len(self._state.variances))


def kernel_lda(
    formula: str,
    data: Any = None,
    kernel: Kernel | None = None,
    *,
    penalty: float | None = None,
    prior: Any = None,
    scale: bool = True,
    rank: int | None = None,
    seed: int = 0,
    weights: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> KernelLdaFit:
    """Fisher's discriminant in feature space, with `penalty` added to the scatter's diagonal.

    `penalty=0` with the linear kernel is `lda`. `prior` is `lda`'s, and the other arguments are
    `kernel_lm`'s.

    >>> import glmkit as gk
    >>> fit = gk.kernel_lda("Species ~ Petal.Length + Petal.Width", gk.dataset("iris"))
    >>> fit.predict({"Petal.Length": [4.2], "Petal.Width": [1.3]}).tolist()
    ['versicolor']
    """
    request = kernel_request(kernel_lda, formula, data, weights, None, subset, contrasts, context)
    return KernelLdaFit._fit(request, kernel, penalty, prior, scale, rank, seed)


def kernel_pca(
    formula: str,
    data: Any = None,
    components: int | None = None,
    kernel: Kernel | None = None,
    *,
    scale: bool = True,
    rank: int | None = None,
    seed: int = 0,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> KernelPcaFit:
    """Principal components in feature space, from a formula with no response.

    There are two unless `components` says otherwise. The other arguments are `kernel_lm`'s.

    >>> import glmkit as gk
    >>> fit = gk.kernel_pca("~ . - Species", gk.dataset("iris"), kernel=gk.kernels.Linear())
    >>> fit.variances.round(3).tolist()
    [2.918, 0.914]
    """
    request = kernel_request(kernel_pca, formula, data, None, None, subset, contrasts, context)
    return KernelPcaFit._fit(request, components, kernel, scale, rank, seed)
