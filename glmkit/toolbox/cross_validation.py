"""Cross-validation: its folds, and its result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from glmkit.arrays import Floats, Indices, Mask
from glmkit.errors import (
    DataError,
    GlmkitWarning,
    LimitError,
    OptionError,
    check_choice,
    check_whole,
    warn,
)
from glmkit.inference.resampling.attempts import account, attempt, each
from glmkit.inference.resampling.samples import dealt_folds
from glmkit.report.table import Table
from glmkit.results.distribution import Forecast
from glmkit.sources.threads import in_parallel
from glmkit.toolbox.held_out import HeldOut
from glmkit.toolbox.scoring import Judged, own_forecast
from glmkit.toolbox.support import needs
from glmkit.toolbox.units import Units, is_by_row, own_clusters, units_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from glmkit.toolbox.fit import Fit

MAX_FOLDS = 20_000  # that each need a refit


class CrossValidation(Table):
    """What `cross_validate` returns. It prints and exports as a table.

    - `predictions`: for each row used, from the fit that left its fold out. They are means, or a
      frame of each class's probability, or failing those its score.
    - `scores`: of those predictions taken together, as `score` gives them.
    - `folds`: each row's fold.
    - `problems`: a row for each thing that went wrong, with its `fold`, `kind` and `message`.

    >>> import glmkit as gk
    >>> gk.cross_validate(gk.lm("dist ~ speed", gk.dataset("cars"))).folds.nunique()
    10
    """

    def __init__(
        self,
        fit: Fit,
        forecast: Forecast,
        folds: pd.Series,
        problems: pd.DataFrame,
        heading: str,
        notes: Sequence[str],
    ) -> None:
        self._judged = Judged.of(fit, forecast)
        self.predictions = fit._distribution.labelled(forecast.predicted, folds.index.view())
        # Each set of scores sorts the rows, which threads can do side by side.
        jobs: list[Callable[[], pd.Series]] = [
            self._judged.scores,
            partial(_training_scores, fit, forecast.known),
        ]
        self.scores, training = in_parallel(lambda job: job(), jobs)
        self.folds, self.problems = folds, problems
        frame = pd.DataFrame({"Out of fold": self.scores, "Training": training})
        # A deviance is a total, and beside it the means would lose their digits.
        shown = frame.map(lambda value: f"{value:#.4g}" if abs(value) < 1e3 else f"{value:.1f}")
        super().__init__(frame, heading=heading, notes=notes, shown=shown)

    def plot_roc(self, *, ax: Axes | None = None) -> Axes:
        """As a fit's `plot_roc`, for the predictions out of fold.

        >>> import glmkit as gk
        >>> fit = gk.glm("am ~ hp", gk.dataset("mtcars"), family="binomial")
        >>> gk.cross_validate(fit).plot_roc().get_title()
        'am: AUC 0.680'
        """
        return self._judged.plot_roc(ax)

    def plot_calibration(self, *, groups: int = 10, ax: Axes | None = None) -> Axes:
        """As a fit's `plot_calibration`, for the predictions out of fold.

        >>> import glmkit as gk
        >>> fit = gk.glm("breaks ~ tension", gk.dataset("warpbreaks"), family="poisson")
        >>> gk.cross_validate(fit).plot_calibration(groups=3).get_ylabel()
        'breaks'
        """
        return self._judged.plot_calibration(groups, ax)


def _training_scores(fit: Fit, rows: Mask) -> pd.Series:
    own = own_forecast(fit)
    return Judged.of(fit, own if rows.all() else own.take(rows)).scores()


@needs()
def cross_validate(
    fit: Fit, folds: Any = 10, seed: Any = 0, *, unseen: Literal["nan", "average"] = "nan"
) -> CrossValidation:
    """Predict each fold of the rows from a fit to the others, and score those predictions.

    - `folds`: a count; "loo", to leave out one row at a time; or each row's fold, as a column's
      name, an R expression, an array or a Series.
    - `seed`: for dealing the rows into a count of folds, which share each class evenly.
    - `unseen`: as in `predict`, for a row with a level that the other folds lack. Rows with no
      prediction are counted in a warning.

    Whatever the formula or the model learns, such as knots or a penalty, each fold learns again.
    If the fit has clustered errors, a count or "loo" holds out whole clusters.

    >>> import glmkit as gk
    >>> gk.cross_validate(gk.lm("dist ~ poly(speed, 2)", gk.dataset("cars")), "loo")
    Leave-one-out cross-validation of dist ~ poly(speed, 2), on 50 rows
             Out of fold Training
    deviance     12151.5  10824.7
    rmse           15.59    14.71
    mae            11.78    11.11
    """
    check_choice("unseen", unseen, ("nan", "average"))
    index, units = fit._data.index.view(), folds_of(fit, folds, seed)
    held_out, count = HeldOut(fit, unseen, units.in_frame), len(units.labels)
    is_loo = count == fit.nobs
    if (
        is_loo
        and held_out.has_closed_form
        and held_out.is_final(forecast := held_out.by_leverage())
    ):
        problems, notes = account([], [], "fold")
    else:
        forecast, problems, notes = _by_refits(held_out, units.codes, units.labels)
    kind = "Leave-one-out" if is_loo else f"{count:,}-fold"
    heading = f"{kind} cross-validation of {fit._terms.text}, on {fit.nobs:,} rows"
    if units.name:
        notes.insert(0, f"Rows with the same value of {units.name} are held out together.")
    if skipped := np.count_nonzero(~forecast.known):
        note = (
            f"No prediction for {skipped:,} of the {fit.nobs:,} rows, which the scores leave out: "
            "the other folds lack their level or value, or could not be fitted."
        ) + ' unseen="average" predicts a new level.' * (unseen == "nan")
        if skipped == fit.nobs:
            raise DataError(note)
        warn(note, GlmkitWarning)
        notes.append(note)
    by_row = pd.Series(units.labels.take(units.codes), index, name="fold")
    return CrossValidation(fit, forecast, by_row, problems, heading, notes)


def folds_of(fit: Fit, folds: Any, seed: Any) -> Units:
    """Their `name` is that of the fit's own clusters, if it is those that were dealt."""
    if is_by_row(folds):
        return units_of(fit, folds, "folds")._replace(name="")
    clusters = own_clusters(fit, "folds")
    if fit._repeats and not clusters:
        raise OptionError(
            "The weights count rows, which would have to be dealt into folds one by one. Fit a "
            "frame that repeats them, such as data.loc[data.index.repeat(data['n'])], or give "
            "each row's fold in folds=."
        )
    units = clusters or Units(np.arange(fit.nobs), pd.RangeIndex(fit.nobs))
    if folds == "loo":
        return units
    if (count := check_whole("folds", folds, 2)) > (size := len(units.labels)):
        what = "clusters" if clusters else "rows"
        raise OptionError(f"folds is {count:,}, but the fit has only {size:,} {what}.")
    dealt = dealt_folds(count, np.zeros(size) if clusters else _strata(fit), seed)
    return units._replace(codes=dealt[units.codes], labels=pd.RangeIndex(count))


def _strata(fit: Fit) -> Floats:
    y = fit._data.source.gather(lambda block: block.y)
    return y if fit._data.classes or ((y == 0) | (y == 1)).all() else np.zeros(len(y))


def check_fold_count(count: int) -> None:
    if count > MAX_FOLDS:
        raise LimitError(
            f"Each of the {count:,} folds needs a refit, and the limit is {MAX_FOLDS:,}. "
            "With this many rows, folds=10 gives much the same scores."
        )


def _by_refits(
    held_out: HeldOut, codes: Indices, labels: pd.Index
) -> tuple[Forecast, pd.DataFrame, list[str]]:
    check_fold_count(len(labels))
    folds = [np.flatnonzero(codes == code) for code in range(len(labels))]
    work = partial(attempt, held_out.forecast)
    attempts = list(each(work, folds, "folds", len(folds)))
    problems, notes = account(attempts, labels.tolist(), "fold")
    pairs = zip(attempts, folds, strict=True)
    parts = [one.result or held_out.unpredicted(rows) for one, rows in pairs]
    order = np.empty(len(codes), dtype=np.intp)
    order[np.concatenate(folds)] = np.arange(len(codes))
    return Forecast.concatenate(parts).take(order), problems, notes
