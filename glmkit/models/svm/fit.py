"""Support vector machines, as in e1071."""

from collections.abc import Mapping
from functools import partial
from math import inf
from typing import Any, Self

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.classify.classes import Scorer, class_names
from glmkit.errors import Concerns, ConvergenceWarning, NoBoundaryError, check_positive
from glmkit.formula.deparse import deparse
from glmkit.kernel_methods.fit import KernelClassifier, kernel_request, read_training, shown_options
from glmkit.kernels import Kernel, Linear
from glmkit.models.svm.codec import machine_facts, read_machines, read_vectors, vector_facts
from glmkit.models.svm.machines import Machines, fit_machines, pairs
from glmkit.report.numbers import format_number
from glmkit.report.summary import Section, Summary
from glmkit.report.table import Table
from glmkit.sources.model_data import ModelData
from glmkit.sources.text import TextData, training_text
from glmkit.sources.unseen import Unseen
from glmkit.storage.record import Codec, Facts, Record
from glmkit.toolbox.call import ModelCall, Request

_UNITS = "The margin is in standard deviations of the columns; w and w0 are in the data's units."
_NOT_CONVERGED = (
    "The solver stopped before it reached the optimum. Lower cost=, or let scale=True "
    "standardise the columns."
)


class SvmFit(KernelClassifier):
    """What `svm` returns.

    With two classes the scores are zero and the decision value; with more, each class's votes.

    >>> import glmkit as gk
    >>> gk.svm("Species ~ .", gk.dataset("iris")).support_vectors.shape
    (51, 4)
    """

    _PARTS = frozenset()
    _GLANCE = ("cost", "accuracy")

    _saved_vectors: pd.DataFrame | None = None  # a loaded fit has no rows to take them from
    _CODEC = Codec(machine_facts, read_machines)
    _state: Machines

    @classmethod
    def _fit(
        cls,
        request: Request,
        kernel: Kernel | None,
        cost: float,
        scale: bool,
        rank: int | None,
        seed: int,
    ) -> Self:
        is_hard = isinstance(cost, float | np.floating) and cost == inf
        cost, sizing = inf if is_hard else check_positive("cost", cost), (scale, rank, seed)
        data, setting, points, rows = read_training(
            request, "classes", kernel, *sizing, as_e1071=True
        )
        names, shown = class_names(data), shown_options(*sizing)
        with np.errstate(all="ignore"):
            state = fit_machines(setting.space, points, rows, names, cost, setting.sketch)
        call = request.call(kernel=kernel, cost=None if cost == 1 else cost, **shown)
        return cls(call, data, state, setting)._warned()

    def _facts(self) -> Facts:
        # With a rank the model consists of its landmarks, and these would be mere training rows.
        is_exact = self._setting.sketch.rank is None
        vectors = vector_facts(self.support_vectors, self._data) if is_exact else None
        return super()._facts() | {"support_vectors": vectors}

    @classmethod
    def _read(cls, record: Record, call: ModelCall, data: ModelData) -> Self:
        fit = super()._read(record, call, data)
        fit._saved_vectors = record["support_vectors"].maybe(read_vectors, data, fit._names)
        return fit

    @property
    def cost(self) -> float:
        """The price of a unit of slack."""
        return self._state.cost

    @property
    def converged(self) -> bool:
        """Whether the solver reached the optimum for every pair of classes."""
        return self._state.converged

    @property
    def margin(self) -> float | pd.Series:
        """1 / |w| in the space where it was maximised, so after any standardisation.

        `w` is in the data's units: times each standardised column's deviation, it has this norm.
        With more than two classes, a Series with one for each pair.
        """
        margins = self._state.margins
        if len(margins) == 1:
            return float(margins[0])
        return pd.Series(margins, self._pairs, name="margin", copy=True)

    @property
    def support_vectors(self) -> pd.DataFrame:
        """The model matrix's rows, in the data's units, that lie on or inside a margin.

        Any text that the kernel reads is a last column.
        """
        if self._saved_vectors is not None:
            return self._saved_vectors.copy()
        rows = self.model_matrix()
        if isinstance(data := self._data, TextData):
            rows[deparse(data.text)] = training_text(data)
        return rows.iloc[self._state.support]

    @property
    def w(self) -> pd.Series:
        """With two classes and the linear kernel, the second is predicted where w'x + w0 > 0.

        Both are in the data's units, for the columns of `model_matrix()`.

        >>> import glmkit as gk
        >>> data = {"x": [0, 1, 5, 9], "t": ["a", "a", "b", "b"]}
        >>> fit = gk.svm("t ~ x", data, gk.kernels.Linear(), cost=float("inf"))
        >>> round(fit.w["x"].item(), 4), round(fit.w0, 4)
        (0.5, -1.5)
        """
        return self._by_column(self._boundary()[0][:, 0], "w")

    @property
    def w0(self) -> float:
        """The constant that goes with `w`."""
        return float(self._boundary()[1][0])

    def decision_values(self, newdata: Any = None, *, unseen: Unseen = "error") -> pd.DataFrame:
        """A column "b/a" for each pair of classes, which is positive where b beats a.

        >>> import glmkit as gk
        >>> list(gk.svm("cyl ~ wt", gk.dataset("mtcars")).decision_values())
        ['6/4', '8/4', '8/6']
        """
        function = partial(self._state.expansion, self._data.layout)
        return self._predicted(newdata, function, self._pairs, unseen=unseen)

    def summary(self) -> Summary:
        """The kernel, the cost, the support vectors and the margins.

        >>> import glmkit as gk
        >>> print(gk.svm("Species ~ .", gk.dataset("iris")).summary())
        <BLANKLINE>
        Call:
        ...
        Rows: 150
        ...
        """
        state = self._state
        cost = f"Cost: {format_number(state.cost)}{' (a hard margin)' * (state.cost == inf)}"
        sections: list[Section] = [
            *self._described(cost),
            f"Number of Support Vectors: {len(state.support):,}",
            self._class_vector(state.support_counts),
            "",
            Table(pd.DataFrame({"Margin": state.margins}, self._pairs), digits=4),
            "",
        ]
        is_scaled = self._setting.scale and self.kernel == Linear() and state.classes == 2
        return Summary(sections, alerts=self._alerts, notes=[_UNITS] if is_scaled else [])

    def _concerns(self) -> Concerns:
        return [] if self.converged else [(_NOT_CONVERGED, ConvergenceWarning)]

    @property
    def _scorer(self) -> Scorer:
        return partial(self._state.scores, self._data.layout)

    @property
    def _ringed(self) -> Any:
        return self._state.support

    @property
    def _pairs(self) -> list[str]:
        names = self._class_names
        return [f"{names[second]}/{names[first]}" for first, second in pairs(len(names))]

    def _boundary(self) -> tuple[Floats, Floats]:
        if self._state.classes != 2 or self.kernel != Linear():
            raise NoBoundaryError(
                "w and w0 are for two classes and the kernel Linear(), and this fit has "
                f"{self._state.classes} classes and {self.kernel!r}. See decision_values()."
            )
        return self._state.expansion.as_linear()


def svm(
    formula: str,
    data: Any = None,
    kernel: Kernel | None = None,
    cost: float = 1.0,
    *,
    scale: bool = True,
    rank: int | None = None,
    seed: int = 0,
    weights: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> SvmFit:
    """A support vector machine: minimises |w|^2 / 2 + cost * the sum of the slacks.

    With more than two classes, a machine for each pair has a vote. `cost=inf` is the hard margin,
    and an error if the classes overlap. A row's weight multiplies its cost. The other arguments
    are `kernel_lm`'s. A finite cost needs scikit-learn.

    >>> import glmkit as gk
    >>> fit = gk.svm("Species ~ .", gk.dataset("iris"))
    >>> len(fit.support_vectors), fit.predict().iloc[0]
    (51, 'setosa')
    """
    request = kernel_request(svm, formula, data, weights, None, subset, contrasts, context)
    return SvmFit._fit(request, kernel, cost, scale, rank, seed)
