"""Fisher's discriminant and principal components in a kernel's feature space."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmkit.classify.classes import Scorer, checked_prior, class_names, softmax
from glmkit.errors import check_positive, check_whole
from glmkit.formula.collation import level_label
from glmkit.formula.syntax import parse
from glmkit.kernel_methods.features import Features
from glmkit.kernel_methods.fit import (
    KernelClassifier,
    KernelModel,
    Setting,
    read_training,
    shown_options,
)
from glmkit.kernels import Kernel
from glmkit.models.kernel_projections.directions import (
    Components,
    KernelDiscriminant,
    discriminant,
    principal_components,
)
from glmkit.report.plots.regions import plot_scores
from glmkit.report.summary import Summary
from glmkit.report.table import Table
from glmkit.sources.model_data import ModelData
from glmkit.toolbox.call import ModelCall, name_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(1, count + 1)]


class KernelLdaFit(KernelClassifier):
    """What `kernel_lda` returns. The scores are log posteriors, but for a constant in each row."""

    def __init__(
        self, call: ModelCall, data: ModelData, setting: Setting, state: KernelDiscriminant
    ) -> None:
        super().__init__(call, data, setting)
        self._state = state

    @property
    def penalty(self) -> float:
        """What was added to the diagonal of the scatter within classes."""
        return self._state.penalty

    @property
    def prior(self) -> pd.Series:
        """Each class's probability before the predictors are seen."""
        return pd.Series(self._state.prior, self.classes, name="prior", copy=True)

    def project(self, newdata: Any = None) -> pd.DataFrame:
        """Each row's place along Fisher's directions.

        >>> import glmkit as gk
        >>> list(gk.kernel_lda("Species ~ .", gk.dataset("iris")).project())
        ['LD1', 'LD2']
        """
        function = partial(self._state.directions, self._data.layout)
        return self._predicted(newdata, function, _numbered("LD", len(self._state.separations)))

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
        return Summary(
            [
                *self._described(self._penalty_line(self.penalty)),
                "Prior probabilities of groups:",
                *self._class_lines(self._state.prior),
                "",
                Table(table, digits=4) if len(squares) else "The classes have the same mean.",
                "",
            ]
        )

    @property
    def _scorer(self) -> Scorer:
        return partial(self._state.scores, self._data.layout)

    @property
    def _probabilities(self) -> Scorer:
        return partial(softmax, self._scorer)


class KernelPcaFit(KernelModel):
    """What `kernel_pca` returns."""

    def __init__(
        self, call: ModelCall, data: ModelData, setting: Setting, state: Components
    ) -> None:
        super().__init__(call, data, setting)
        self._state = state

    @property
    def variances(self) -> pd.Series:
        """The variance of each component's training scores."""
        return pd.Series(self._state.variances, self._components, name="variances", copy=True)

    def predict(self, newdata: Any = None) -> pd.DataFrame:
        """The scores of each row of `newdata`, or of each row used.

        >>> import glmkit as gk
        >>> gk.kernel_pca("~ . - Species", gk.dataset("iris")).predict().shape
        (150, 2)
        """
        function = partial(self._state.scores, self._data.layout)
        return self._predicted(newdata, function, self._components)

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
    penalty = None if penalty is None else check_positive("penalty", penalty, or_zero=True)
    options = {"weights": weights, "subset": subset, "contrasts": contrasts, "context": context}
    encoded, setting, points, rows = read_training(
        formula, data, "classes", kernel, scale, rank, seed, **options
    )
    checked = checked_prior(prior, encoded)
    with np.errstate(all="ignore"):
        names = class_names(encoded)
        state = discriminant(setting.space, points, setting.sketch, rows, names, checked, penalty)
    shown = {"kernel": kernel, "penalty": penalty, "prior": copy(prior)}
    call = ModelCall(kernel_lda, shown | shown_options(scale, rank, seed), name_of(data))
    return KernelLdaFit(call, encoded, setting, state)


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
    components = None if components is None else check_whole("components", components)
    options = {"subset": subset, "contrasts": contrasts, "context": context}
    encoded, setting, points, _ = read_training(
        formula, data, "none", kernel, scale, rank, seed, **options
    )
    with np.errstate(all="ignore"):
        features = Features.of(setting.space, points, setting.sketch)
        state = principal_components(features, components)
    shown = {"kernel": kernel, "components": components}
    call = ModelCall(kernel_pca, shown | shown_options(scale, rank, seed), name_of(data))
    return KernelPcaFit(call, encoded, setting, state)
