"""Estimated marginal means and their pairwise comparisons, as R's emmeans gives them."""

from collections.abc import Mapping, Sequence
from math import nan, sqrt
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.errors import InputTypeError, LimitError, OptionError, listing
from glmkit.formula.collation import level_label
from glmkit.formula.deparse import deparse
from glmkit.formula.syntax import Call, Name, Node, Number, parse
from glmkit.inference.effects.reference_grid import ReferenceGrid
from glmkit.inference.effects.response_scale import ResponseScale, back_transformed
from glmkit.inference.effects.tukey import StudentizedRange
from glmkit.results.predictive import LinearPredictive

MAX_PAIRS = 200_000


class Means(NamedTuple):
    frame: pd.DataFrame
    notes: list[str]


def specification(term: Any, by: Any, columns: Sequence[str]) -> tuple[list[str], list[str]]:
    """The variables to compare and those to compare within, from text such as "a * b | c"."""

    def split(given: Any) -> tuple[list[str], list[str]]:
        if isinstance(given, list | tuple):
            parts = list(map(split, given))
            return [n for part in parts for n in part[0]], [n for part in parts for n in part[1]]
        if not isinstance(given, str):
            raise InputTypeError(f"term and by take the names of variables, not {given!r}.")
        if given in columns:
            return [given], []
        node = parse(given.strip().removeprefix("~"))
        if isinstance(node, Call) and node.function == "|":
            return _operands(node.args[0]), _operands(node.args[1])
        return _operands(node), []

    compared, within = split(term)
    return compared, within + ([] if by is None else split(by)[0])


def _operands(node: Node) -> list[str]:
    if isinstance(node, Call) and node.function in ("+", "*", ":", "("):
        return [name for argument in node.args for name in _operands(argument)]
    if node == Number(1):
        return []
    return [node.name if isinstance(node, Name) else deparse(node)]


def emmeans(
    model: LinearPredictive,
    compared: Sequence[str],
    by: Sequence[str],
    at: Mapping[str, Any],
    *,
    pairwise: bool,
    on_response_scale: bool,
    level: float,
) -> Means:
    """The table of means or of pairs, and what must be said beside it."""
    grid = ReferenceGrid(model.data, compared, by, at)
    rows, offsets = grid.means()
    notes = [f"{name} is nested in {listing(groups)}." for name, groups in grid.nesting.items()]
    notes += [f"Averaged over the levels of {listing(grid.averaged, 12)}."] * bool(grid.averaged)
    fitted = _fitted_scale(model)
    scale = ResponseScale.of(model) if on_response_scale and fitted else None
    if pairwise:
        first, second, groups = _pair_places(grid)
        frame, count = _pairs(model, rows, offsets, first, second, groups, level)
        what, inverses = (scale and scale.of_pairs()) or ("", [])
        if scale and scale.inverses and what:
            # A decreasing function turns the comparison round.
            frame["statistic"] *= np.sign(inverses[0].factor)
            frame = back_transformed(frame, inverses)
            notes.append(f"{what} of {scale.response}; the tests are on {fitted}.")
        elif fitted:
            notes.append(f"Differences are on {fitted}.")
        frame.index = _pair_index(
            grid, first, second, " - " if what in ("", "Differences") else " / "
        )
        if count > 2:
            notes.append(f"P-values and intervals are Tukey-adjusted for {count:,} means.")
    else:
        frame = _tested(model, rows, offsets, level).set_axis(_cell_index(grid))
        if scale and scale.inverses:
            frame = back_transformed(frame, scale.inverses)
            notes.append(
                f"Back-transformed to {scale.response} from {fitted}, where the tests are."
            )
        elif fitted:
            notes.append(f"Results are on {fitted}.")
    if frame["statistic"][frame["estimate"].isna()].notna().any():
        notes.append(f"NA beside a test marks a mean on {fitted} that no response gives.")
    if frame[["estimate", "statistic"]].isna().all(axis=1).any():
        notes.append("NA marks what the data cannot estimate, such as a mean over an empty cell.")
    return Means(frame, notes)


def _fitted_scale(model: LinearPredictive) -> str:
    """The linear predictor's scale in words, or nothing if it is a column's own."""
    data, link = model.data, model.family.link.name
    is_made = isinstance(data.design.terms.response, Call) and data.recipe.response != "proportions"
    if link == "identity":
        return f"the scale of {data.response_label}" if is_made else ""
    return f"the {link} scale" + f" of {data.response_label}" * is_made


def _tested(
    model: LinearPredictive, rows: sparse.csr_array, offsets: Floats, level: float
) -> pd.DataFrame:
    estimates, errors = model.coefficients.combine(rows)
    estimates = estimates + offsets
    return model.coefficients.table(estimates, np.where(np.isnan(estimates), nan, errors), level)


def _pair_places(grid: ReferenceGrid) -> tuple[Indices, Indices, Indices]:
    """The two cells of each pair, and the group of each cell. Nested groups differ in size."""
    cells = grid.cells(grid.focal)
    if not grid.compared:
        raise OptionError("There is nothing to compare. Name a variable that is not in by.")
    is_new = np.arange(len(cells[grid.focal[0]])) == 0
    for name in grid.by:
        is_new[1:] |= np.diff(cells[name]) != 0
    groups = np.cumsum(is_new) - 1
    later = np.cumsum(np.bincount(groups))[groups] - np.arange(len(groups)) - 1
    if not (total := int(later.sum())):
        where = "in each group" if grid.by else "on the grid"
        raise OptionError(
            f"{listing(grid.compared)} has one value {where}, so there is nothing to compare. "
            "A covariate needs two values or more in at=."
        )
    if total > MAX_PAIRS:
        raise LimitError(
            f"There are {total:,} pairs, and the limit is {MAX_PAIRS:,}. Choose levels with at=."
        )
    first = np.repeat(np.arange(len(groups)), later)
    return first, first + 1 + np.arange(total) - (np.cumsum(later) - later)[first], groups


def _pairs(
    model: LinearPredictive,
    rows: sparse.csr_array,
    offsets: Floats,
    first: Indices,
    second: Indices,
    groups: Indices,
    level: float,
) -> tuple[pd.DataFrame, int]:
    """The differences within each group, and the most means that a group compares."""
    # What all the means share cancels; taking it out first keeps the rows short.
    rows = rows - rows[np.zeros(len(offsets), dtype=np.intp)]
    frame = _tested(model, rows[first] - rows[second], offsets[first] - offsets[second], level)
    # As in R, a group's family is those of its means that can be compared.
    is_estimable, is_compared = frame["estimate"].notna().to_numpy(), np.zeros(len(offsets), bool)
    is_compared[first[is_estimable]] = is_compared[second[is_estimable]] = True
    sizes = np.bincount(groups, is_compared).astype(int)[groups[first]]
    for size in (
        np.unique(sizes[sizes > 2]).tolist()
        if model.coefficients.df and not model.coefficients.is_posterior
        else ()
    ):
        ranges, family = StudentizedRange(size, model.coefficients.df), frame[sizes == size]
        half_width = family["std_error"] * ranges.quantile(level) / sqrt(2)
        frame.loc[family.index] = family.assign(
            p_value=ranges.tail(family["statistic"].abs().to_numpy() * sqrt(2)),
            conf_low=family["estimate"] - half_width,
            conf_high=family["estimate"] + half_width,
        )
    return frame, 0 if model.coefficients.is_posterior else int(sizes.max())


def _columns(grid: ReferenceGrid) -> dict[str, list[Any]]:
    """Each variable's level in each cell. Whole numbers lose their decimal point."""
    columns = {}
    for name, places in grid.cells(grid.focal).items():
        levels = grid.axes[name].levels
        if all(isinstance(level, float) and level.is_integer() for level in levels):
            levels = list(map(int, levels))
        columns[name] = [levels[place] for place in places]
    return columns


def _index(columns: Sequence[Sequence[Any]], names: Sequence[str]) -> pd.Index:
    if len(columns) == 1:
        return pd.Index(columns[0], name=names[0])
    return pd.MultiIndex.from_arrays(columns, names=names)


def _cell_index(grid: ReferenceGrid) -> pd.Index:
    columns = list(_columns(grid).values())
    return _index(columns, grid.focal) if columns else pd.Index(["overall"])


def _pair_index(grid: ReferenceGrid, first: Indices, second: Indices, between: str) -> pd.Index:
    columns = _columns(grid)
    words = [
        [level if isinstance(level, str) else _word(name, level) for level in columns[name]]
        for name in grid.compared
    ]
    cells = [" ".join(cell) for cell in zip(*words, strict=True)]
    cells = [f"({cell})" if set(cell) & set("+-*/") else cell for cell in cells]
    pairs = [f"{cells[i]}{between}{cells[j]}" for i, j in zip(first, second, strict=True)]
    groups = [[columns[name][i] for i in first] for name in grid.by]
    return _index([pairs, *groups], ["contrast", *grid.by])


def _word(name: str, level: float) -> str:
    """As in R, a number is shown after its variable's name, lest 4 - 6 be read as a sum."""
    return level_label(level) if isinstance(level, bool) else name + level_label(level)
