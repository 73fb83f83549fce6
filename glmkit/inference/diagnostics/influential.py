"""The rows that sway a fit, and the call that leaves them out."""

import numpy as np

from glmkit.arrays import Indices
from glmkit.errors import listing
from glmkit.formula.deparse import deparse
from glmkit.formula.syntax import Node
from glmkit.immutable import immutable
from glmkit.inference.diagnostics.influence import Influence
from glmkit.inference.diagnostics.outliers import Bonferroni
from glmkit.results.working_model import WorkingModel
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block

_NAMED = 5  # rows
_LONGEST = 200  # characters, in a list of row numbers
_FEW = 30  # residual degrees of freedom
_LARGE = 2  # a studentized residual


@immutable
class Influential:
    """Finds the rows that sway the fit more than any row of a sound model would."""

    influence: Influence
    excess: float  # the dispersion found, over the one assumed
    frequencies: bool
    outlying: float  # a studentized residual that no row should reach by chance
    swaying: float  # a Cook's distance

    @staticmethod
    def of(
        model: WorkingModel, dispersion: float, frequencies: bool, chance: float
    ) -> "Influential":
        outlying = Bonferroni.of(model, dispersion).limit(2 * chance)
        # With few rows to spare, a distance of one is common in a sound model.
        limits = outlying, max(1, _FEW / model.df_residual)
        return Influential(Influence.of(model), dispersion / model.dispersion, frequencies, *limits)

    def __call__(self, block: Block) -> tuple[list[tuple[float, int]], list[int]]:
        hat, distance, _, studentized, _ = self.influence(block)
        repeats = (
            np.maximum(block.weights, 1) if self.frequencies and block.weights is not None else 1
        )
        distance = distance / (self.excess * repeats**2)
        size = np.abs(studentized) / np.sqrt(self.excess * repeats)
        shift = size * np.sqrt(hat / (repeats - hat))
        # A far row that agrees with the rest is no fault, unless nothing is left to check it by.
        sways = (distance > self.swaying) & ((size > _LARGE) | (hat > 0.9))
        rows = np.flatnonzero(sways | ((size > self.outlying) & (shift > 1)))
        found = zip(distance[rows].tolist(), (block.start + rows).tolist(), strict=True)
        return list(found), (block.start + np.flatnonzero(hat == 1)).tolist()


def named_rows(data: ModelData, places: list[int]) -> str:
    """Some of the rows used, by their labels if they have any."""
    plural = "s" * (len(places) > 1)
    if not data.source.in_memory:
        return f"{len(places):,} row{plural}"
    return f"row{plural} {listing(map(repr, data.index[places].tolist()), _NAMED)}"


def advice_to_drop(data: ModelData, places: list[int]) -> str:
    """The call that leaves out the rows named. It replaces the fit's subset, so must include it."""
    lead = f"compare with the fit without {'it' if len(places) == 1 else 'the rows named'}"
    places, subset = places[:_NAMED], data.recipe.subset
    rows = data.frame_rows
    frame = np.arange(rows) if data.used is None else np.arange(rows)[data.used]
    numbers = ", ".join(map(str, np.sort(frame[places]) + 1))
    if subset is None:
        text = f"-c({numbers})"
    elif isinstance(subset, Node) and _is_condition(data, subset):
        text = f"({deparse(subset)}) & !(1:{rows} %in% c({numbers}))"
    elif len(kept := _ranges(np.delete(frame, places) + 1)) > _LONGEST:
        labels = data.index[places].tolist()
        return f"{lead}:\nupdate(subset=fit.residuals.index.drop({labels}))"
    else:
        text = f"c({kept})"
    quoted = repr(text) if '"' in text or "\\" in text else f'"{text}"'
    return f"{lead}. In R text, rows count from 1:\nupdate(subset={quoted})"


def _is_condition(data: ModelData, node: Node) -> bool:
    return getattr(data.scope(data.table).evaluate(node), "kind", None) == "logical"


def _ranges(numbers: Indices) -> str:
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    return ", ".join(f"{run[0]}:{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
