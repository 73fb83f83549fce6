"""What every classifier has: its classes, predictions, confusion table and decision plot."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, overload

import numpy as np
import pandas as pd

from glmkit.arrays import Floats, Mask
from glmkit.classify.classes import (
    Scorer,
    block_confusion,
    check_class_count,
    class_names,
    confusion_counts,
    counted_classes,
    positions,
    softmax,
    winners,
)
from glmkit.classify.codec import class_count
from glmkit.classify.linear import LinearRule
from glmkit.classify.regions import Side, chosen_sides
from glmkit.errors import (
    DataError,
    FormulaError,
    NoBoundaryError,
    OptionError,
    check_choice,
    listing,
)
from glmkit.formula.columns import to_value
from glmkit.formula.deparse import deparse
from glmkit.formula.frames import Data
from glmkit.formula.variables import as_factor, recoded
from glmkit.immutable import cached
from glmkit.inference.effects.effect_curves import with_constant_offset
from glmkit.inference.effects.grid import Grid
from glmkit.labelled import level_index
from glmkit.report.confusion import confusion_table
from glmkit.report.numbers import format_numbers
from glmkit.report.plots import canvas
from glmkit.report.plots.regions import plot_regions
from glmkit.report.summary import NamedVector, call_section, dropped_section
from glmkit.report.table import Table
from glmkit.results.distribution import ClassDistribution, Distribution
from glmkit.results.predictive import LinearPredictive, Predictive
from glmkit.sources.batches import as_batches
from glmkit.sources.model_data import ModelData
from glmkit.sources.new_weights import with_new_rows
from glmkit.sources.survey import columns_read
from glmkit.sources.unseen import UNSEEN_CHOICES, Unseen
from glmkit.storage.labels import label_facts, read_labels
from glmkit.storage.record import Facts, Record
from glmkit.toolbox.call import ModelCall, Request
from glmkit.toolbox.fit import Fit
from glmkit.toolbox.pictures import class_title
from glmkit.toolbox.predictions import predicted
from glmkit.toolbox.support import Part

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def read_classes(request: Request, takes_counts: bool = False) -> ModelData:
    """The rows, for a response of classes or, if it is allowed, of counts by class."""
    encoded = request.encode("classes")
    if takes_counts and encoded.classes is None:
        encoded = replace(encoded, classes=counted_classes(encoded, request.table))
    if offsets := encoded.recipe.terms.offsets:
        raise FormulaError(f"A classifier has no use for an offset: remove {deparse(offsets[0])}.")
    check_class_count(encoded)
    return encoded


class Classifier(Fit):
    """What every classifier has."""

    _PARTS = frozenset({Part.PREDICTIONS})  # the scores are log probabilities, but for a constant
    _GLANCE: ClassVar[tuple[str, ...]] = ("accuracy",)

    def _facts(self) -> Facts:
        # Saving never reads batches again for the accuracy alone.
        is_at_hand = self._data.source.in_memory or "accuracy" in vars(self)
        accuracy = self.accuracy if is_at_hand else np.nan
        return super()._facts() | {"labels": label_facts(self._labels), "accuracy": accuracy}

    @classmethod
    def _read(cls, record: Record, call: ModelCall, data: ModelData) -> Self:
        fit = super()._read(record, call, data)
        fit._labels = read_labels(record["labels"], class_count(data))
        saved = record.get("accuracy")
        fit.accuracy = np.nan if saved.value is None else saved.number()
        return fit

    @property
    @abstractmethod
    def _scorer(self) -> Scorer:
        """From a Block to (classes, rows) scores, of which the highest wins. It must pickle."""

    @property
    def _probabilities(self) -> Scorer | None:
        """From a Block to (classes, rows) probabilities, if the scores are their logs."""
        return partial(softmax, self._scorer) if Part.PREDICTIONS in self._PARTS else None

    @property
    def _ringed(self) -> Any:
        """The positions, among the rows used, of those that the plot circles."""
        return None

    @property
    def classes(self) -> list[Any]:
        """The response's labels, in the order of every result's rows or columns.

        >>> import glmkit as gk
        >>> gk.lda("cyl ~ wt", gk.dataset("mtcars")).classes
        [4, 6, 8]
        """
        return self._labels.tolist()

    @cached
    def accuracy(self) -> float:
        """The share of the training rows, under their weights, that get their own class."""
        counts = self.confusion().to_frame().to_numpy()
        return float(counts.trace() / counts.sum())

    @overload
    def predict(
        self,
        newdata: Any = ...,
        type: Literal["class"] = ...,
        *,
        offset: Any = ...,
        unseen: Unseen = ...,
    ) -> pd.Series: ...

    @overload
    def predict(
        self,
        newdata: Any = ...,
        type: Literal["prob", "probs", "score"] = ...,
        *,
        offset: Any = ...,
        unseen: Unseen = ...,
    ) -> pd.DataFrame: ...

    def predict(
        self,
        newdata: Any = None,
        type: Literal["class", "prob", "probs", "score"] = "class",
        *,
        offset: Any = None,
        unseen: Unseen = "error",
    ) -> pd.Series | pd.DataFrame:
        """A Series of classes, or a frame of each class's probability or score.

        There is one row for each row of `newdata`, missing where a predictor is missing. The
        class is the first with the highest score. "probs" is nnet's name for "prob".

        `offset` takes the place of the fit's own for the new rows. `unseen` says what a level that
        the fit never saw gives: an "error", "nan", or what follows from the "average" of the row's
        scores, or of its latent value, over the factor's training levels.

        >>> import glmkit as gk
        >>> fit = gk.lda("cyl ~ wt", gk.dataset("mtcars"))
        >>> fit.predict({"wt": [2.0, 4.0]}).tolist()
        [4, 8]
        >>> fit.predict({"wt": [3.0]}, type="prob").round(2)
              4     6     8
        0  0.35  0.41  0.24
        """
        check_choice("type", type, ("class", "prob", "probs", "score"))
        if offset is not None and not self._data.recipe.offsets:
            raise OptionError("The fit has no offset for offset= to replace.")
        if type == "class":
            return self._predicted_classes(newdata, offset, unseen)
        function = self._scorer if type == "score" else self._probabilities
        if function is None:
            raise OptionError(
                f"{self._call.function.__name__} gives no probabilities. Ask for "
                'type="score", or fit a model that has them, such as multinom or lda.'
            )
        return self._predicted(newdata, function, self.classes, offset=offset, unseen=unseen)

    def confusion(
        self, newdata: Any = None, *, weights: Any = None, unseen: Unseen = "error"
    ) -> Table:
        """Counts of actual against predicted classes, and the accuracy.

        Rows count by their weights. The arguments are as in `score`.

        >>> import glmkit as gk
        >>> table = gk.lda("Species ~ .", gk.dataset("iris")).confusion()
        >>> table.to_frame().loc["versicolor"].tolist()
        [0, 48, 2]
        """
        from glmkit.toolbox.scoring import is_own_rows, over_new_rows

        data, count = self._data, len(self.classes)
        if is_own_rows(newdata, weights, unseen):
            with np.errstate(all="ignore"):
                counts = data.source.reduce(partial(block_confusion, self._scorer, count))
            return confusion_table(counts, self.classes, 0)
        best = partial(winners, self._for_new_levels(self._scorer, unseen))
        parts = over_new_rows(
            data, newdata, weights, unseen, best, partial(confusion_counts, count)
        )
        skipped = sum(unpredicted + incomplete for (_, unpredicted), incomplete in parts)
        return confusion_table(
            np.sum([part[0][0] for part in parts], axis=0), self.classes, skipped
        )

    def plot(
        self, x: str | None = None, y: str | None = None, *, ax: "Axes | None" = None
    ) -> "Axes":
        """The training rows over the region of each class, in the plane of two variables.

        By default these are the first two numeric ones. Any others are held at their mean or
        commonest level. With one variable, each class's rows are a strip along it.

        >>> import glmkit as gk
        >>> gk.qda("Species ~ .", gk.dataset("iris")).plot("Petal.Length").get_ylabel()
        'Sepal.Length'
        """
        data = with_constant_offset(self._data)
        grid, response = Grid(data), class_title(data)
        sides, names = chosen_sides(grid, x, y), self._class_names
        rows = grid.rows({side.name: side.values for side in sides})
        best = predicted(data, rows, partial(winners, self._scorer), "class").to_numpy()
        codes = self._data.source.gather(positions)
        title = grid.held(*(side.name for side in sides))
        if len(sides) == 1:
            sides.append(Side.of_levels(response, np.arange(len(names)), codes, names))
            best = np.tile(best, len(sides[1].steps))
        across, up = sides
        ax = plot_regions(
            across.steps,
            up.steps,
            np.fmax(best, -1),
            across.points + canvas.jitter(len(codes), 0.3) if across.levels else across.points,
            up.points + canvas.jitter(len(codes), 0.3, 1) if up.levels else up.points,
            codes,
            names,
            xlabel=across.name,
            ylabel=up.name,
            title=title,
            legend=response,
            ringed=self._ringed,
            ax=ax,
        )
        for side, axis in zip(sides, (ax.xaxis, ax.yaxis), strict=True):
            if side.levels:
                canvas.name_ticks(axis, side.levels)
        return ax

    @property
    def _predictive(self) -> Predictive | LinearPredictive:
        if self._probabilities is None:
            return super()._predictive
        return Predictive(self._data, self._probabilities, tuple(self._class_names))

    @property
    def _distribution(self) -> Distribution:
        return ClassDistribution(self._scorer, self._labels, Part.PREDICTIONS in self._PARTS)

    def _augmented(self, newdata: Any, unseen: Unseen) -> Mapping[str, pd.Series]:
        columns = {"class": self.predict(newdata, unseen=unseen)}
        if self._probabilities:
            chances = self.predict(newdata, "prob", unseen=unseen).items()
            for name, (_, column) in zip(self._class_names, chances, strict=True):
                columns[f"prob_{name}"] = column
        return columns

    def _predicted_classes(self, newdata: Any, offset: Any, unseen: Unseen) -> Any:
        best = partial(winners, self._scorer)
        if not (batches := as_batches(newdata)):
            places = self._predicted(newdata, best, "class", offset=offset, unseen=unseen)
            return _labelled(self._labels, places)
        check_choice("unseen", unseen, UNSEEN_CHOICES)
        header, data = Data(batches.header()), self._data.without_rows()
        if offset is not None:
            data = with_new_rows(data, None, offset, header, is_lazy=True)
        # Every batch must have the one type, whether or not it has a missing row.
        choices = _labelled(self._labels, pd.Series([*range(len(self._labels)), -1])).array
        predict = partial(_batch_classes, data, self._for_new_levels(best, unseen), unseen, choices)
        like = pd.Series(choices[:1], name="class")
        return batches.lazily(columns_read(data.recipe.inputs, header), predict, like)

    @cached
    def _labels(self) -> pd.Index:
        """The classes in the response's own type."""
        data, name = self._data, self._data.response_label
        assert data.classes
        if data.data is not None and name in data.data:
            with suppress(DataError):  # a matrix has no type to take
                distinct = data.table.column(name).drop_duplicates()
                factor = as_factor(to_value(distinct, name), name)
                codes = recoded(factor, data.classes, name, np.zeros(len(distinct), bool)).codes
                places, firsts = np.unique(codes, return_index=True)
                labels = distinct.iloc[firsts[places >= 0]]
                return pd.Index(labels, labels.dtype).rename(None)
        return level_index(data.classes)

    @property
    def _class_names(self) -> list[str]:
        """The classes as R prints them."""
        return class_names(self._data)

    @property
    def _opening(self) -> list[str]:
        """A summary's call, and its count of incomplete rows."""
        *lines, blank = call_section(self._call_text)
        return [*lines, *dropped_section(self._data.incomplete), blank]

    def _by_class(self, values: Floats, columns: Any, start: int = 0) -> pd.DataFrame:
        """A frame with a row for each class from `start` on."""
        return pd.DataFrame(values, self.classes[start:], columns, copy=True)

    def _class_table(self, heading: str, values: Floats, columns: Any, start: int = 0) -> Table:
        return Table(pd.DataFrame(values, self._class_names[start:], columns), heading=heading)

    def _class_vector(self, values: Floats) -> NamedVector:
        """A value for each class, as R prints a named vector."""
        return NamedVector(self._class_names, format_numbers(values.tolist()))

    @property
    def _predictors(self) -> list[str]:
        """The names of the columns, less any intercept."""
        return self._data.design.names[self._data.design.terms.intercept :]

    @property
    def _aliased(self) -> Mask:
        """The columns that have no coefficient."""
        return np.zeros(len(self._names), dtype=bool)

    @property
    def _aliasing_notes(self) -> list[str]:
        names = self._names[self._aliased]
        return [f"Not defined because of singularities: {listing(names)}."] if len(names) else []


class LinearClassifier(Classifier):
    """Each class's score is linear in the model's columns."""

    @property
    def _rule(self) -> LinearRule:
        return self._state.rule

    @property
    def _scorer(self) -> Scorer:
        return self._rule.scorer(self._data.layout)

    @property
    def w(self) -> pd.Series:
        """With two classes, the second is predicted where w'x + w0 > 0. NaN where aliased.

        >>> import glmkit as gk
        >>> fit = gk.lda("am ~ wt", gk.dataset("mtcars"))
        >>> round(-fit.w0 / fit.w["wt"].item(), 2)
        2.95
        """
        return pd.Series(self._boundary()[0], self._predictors, name="w")

    @property
    def w0(self) -> float:
        """The constant that goes with `w`."""
        return self._boundary()[1]

    def _boundary(self) -> tuple[Any, float]:
        if len(names := self._class_names) != 2:
            raise NoBoundaryError(
                f"w and w0 are for two classes, and this fit has {len(names)}: {listing(names)}. "
                'predict(type="score") gives the score of each.'
            )
        return self._rule.boundary(self._data.layout, self._data.design.terms.intercept)

    @property
    def _aliased(self) -> Mask:
        return self._rule.aliased


def _labelled(labels: pd.Index, places: pd.Series) -> pd.Series:
    """The classes at some positions. A missing one needs the nullable kind of its type."""
    codes, choices = np.fmax(places.to_numpy(), -1).astype(np.intp), labels.to_series()
    if codes.min(initial=0) < 0 and labels.dtype.kind in "iub":
        choices = choices.convert_dtypes()
    return pd.Series(choices.array.take(codes, allow_fill=True), places.index, name="class")


def _batch_classes(
    data: ModelData, best: Scorer, unseen: Unseen, choices: Any, new: Data
) -> pd.Series:
    with np.errstate(all="ignore"):
        places, index = data.map_new(new, best, unseen)
    return pd.Series(choices[np.fmax(places[0], -1).astype(np.intp)], index, name="class")
