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
from glmkit.results.coefficients import Coefficients
from glmkit.results.predictive import LinearPredictive
from glmkit.sources.model_data import ModelData

MAX_PAIRS = 200_000


class _Means(NamedTuple):
    """Means as linear functions of the coefficients, or as their tangents at the estimates."""

    rows: sparse.csr_array
    offsets: Floats
    cells: dict[str, Indices]  # each one's place on each axis; the first varies fastest
    levels: dict[str, list[Any]]
    compared: list[str]  # the first axes, within each combination of the others

    @property
    def by(self) -> list[str]:
        return [name for name in self.cells if name not in self.compared]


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
) -> tuple[pd.DataFrame, list[str]]:
    """The table of means or of pairs, and what must be said beside it."""
    response = model.data.response_label if model.outcomes else None
    named = ([name for name in names if name != response] for names in (compared, by))
    grid = ReferenceGrid(model.data, next(named), next(named), at)
    notes = [f"{name} is nested in {listing(groups)}." for name, groups in grid.nesting.items()]
    notes += [f"Averaged over the levels of {listing(grid.averaged, 12)}."] * bool(grid.averaged)
    cells, coefficients = grid.cells(grid.focal), model.coefficients
    levels = {name: grid.axes[name].levels for name in cells}
    means, scale = _Means(*grid.means(cells), cells, levels, grid.compared), None
    if model.family:
        fitted = _fitted_scale(model.data, model.family.link.name)
        scale = ResponseScale.of(model.data, model.family) if on_response_scale and fitted else None
    else:
        fitted = "the response scale" if on_response_scale else model.link_scale
        means = _by_outcome(model, grid, means, on_response_scale, response in compared)
    where = "intervals" if coefficients.is_posterior else "tests"
    if pairwise:
        first, second, groups = _pair_places(means)
        frame, count = _pairs(coefficients, means, first, second, groups, level)
        is_open = frame["estimate"].isna()
        what, inverses = (scale and scale.of_pairs()) or ("", [])
        if scale and scale.inverses and what:
            # A decreasing function turns the comparison round.
            frame["statistic"] *= np.sign(inverses[0].factor)
            frame = back_transformed(frame, inverses)
            notes.append(f"{what} of {scale.response}; the {where} are on {fitted}.")
        elif fitted:
            notes.append(f"Differences are on {fitted}.")
        index = _pair_index(means, first, second, " - " if what in ("", "Differences") else " / ")
        if count > 2:
            notes.append(f"P-values and intervals are Tukey-adjusted for {count:,} means.")
    else:
        frame, index = _tested(coefficients, means.rows, means.offsets, level), _cell_index(means)
        is_open = frame["estimate"].isna()
        if scale and scale.inverses:
            frame = back_transformed(frame, scale.inverses)
            notes.append(
                f"Back-transformed to {scale.response} from {fitted}, where the {where} are."
            )
        elif fitted:
            notes.append(f"Results are on {fitted}.")
    if (frame["estimate"].isna() & ~is_open).any():
        beside = "" if coefficients.is_posterior else " beside a test"
        notes.append(f"NA{beside} marks a mean on {fitted} that no response gives.")
    if is_open.any():
        notes.append("NA marks what the data cannot estimate, such as a mean over an empty cell.")
    return frame.set_axis(index), notes


def _fitted_scale(data: ModelData, link: str) -> str:
    """The linear predictor's scale in words, or nothing if it is a column's own."""
    is_made = isinstance(data.design.terms.response, Call) and data.recipe.response != "proportions"
    if link == "identity":
        return f"the scale of {data.response_label}" if is_made else ""
    return f"the {link} scale" + f" of {data.response_label}" * is_made


def _by_outcome(
    model: LinearPredictive,
    grid: ReferenceGrid,
    means: _Means,
    on_response_scale: bool,
    is_compared: bool,
) -> _Means:
    """The means of each outcome or of each linear predictor, with an axis for those."""
    names = model.outcomes if on_response_scale else model.coefficients.predictors
    offsets = np.tile(means.offsets, len(names))
    if on_response_scale:
        rows, tangents = _response_means(model, grid)
        offsets = np.where(np.isnan(offsets), nan, tangents)
    else:
        rows = model.by_coefficient(sparse.block_diag([means.rows] * len(names), format="csr"))
    response = model.data.response_label
    cells = {name: np.tile(places, len(names)) for name, places in means.cells.items()}
    cells[response] = np.repeat(np.arange(len(names)), len(means.offsets))
    compared = means.compared + [response] * is_compared
    axes = list(dict.fromkeys([*compared, *cells]))
    order = np.lexsort([cells[name] for name in axes])
    cells, levels = {n: cells[n][order] for n in axes}, means.levels | {response: list(names)}
    return _Means(rows[order], offsets[order], cells, levels, compared)


def _response_means(
    model: LinearPredictive, grid: ReferenceGrid
) -> tuple[sparse.csr_array, Floats]:
    """As in R, each outcome is predicted in every cell of the grid, and only then averaged."""
    (cells, shares), coef = grid.whole(), model.coefficients.multipliers
    x, offsets = grid.means(cells)
    eta = (x @ model.by_predictor(coef).T).T + offsets
    rows = sparse.vstack([shares @ each for each in model.gradients(x, eta)], format="csr")
    return rows, (shares @ model.inverse_link(eta).T).T.ravel() - rows @ coef


def _tested(
    coefficients: Coefficients, rows: sparse.csr_array, offsets: Floats, level: float
) -> pd.DataFrame:
    found = coefficients.combine(rows)
    return found.valued(found.values + offsets).table(level)


def _pair_places(means: _Means) -> tuple[Indices, Indices, Indices]:
    """The two cells of each pair, and the group of each cell. Nested groups differ in size."""
    if not means.compared:
        raise OptionError("There is nothing to compare. Name a variable that is not in by.")
    is_new = np.arange(len(means.offsets)) == 0
    for name in means.by:
        is_new[1:] |= np.diff(means.cells[name]) != 0
    groups = np.cumsum(is_new) - 1
    later = np.cumsum(np.bincount(groups))[groups] - np.arange(len(groups)) - 1
    if not (total := int(later.sum())):
        where = "in each group" if means.by else "on the grid"
        raise OptionError(
            f"{listing(means.compared)} has one value {where}, so there is nothing to compare. "
            "A covariate needs two values or more in at=."
        )
    if total > MAX_PAIRS:
        raise LimitError(
            f"There are {total:,} pairs, and the limit is {MAX_PAIRS:,}. Choose levels with at=."
        )
    first = np.repeat(np.arange(len(groups)), later)
    return first, first + 1 + np.arange(total) - (np.cumsum(later) - later)[first], groups


def _pairs(
    coefficients: Coefficients,
    means: _Means,
    first: Indices,
    second: Indices,
    groups: Indices,
    level: float,
) -> tuple[pd.DataFrame, int]:
    """The differences within each group, and the most means that an adjustment is for."""
    rows, offsets = means.rows, means.offsets
    # What a group's means share cancels; taking it out first keeps the rows short.
    rows = rows - rows[np.searchsorted(groups, groups)]
    frame = _tested(
        coefficients, rows[first] - rows[second], offsets[first] - offsets[second], level
    )
    if coefficients.is_posterior:
        return frame, 0
    # As in R, a group's family is those of its means that can be compared.
    is_estimable, is_compared = frame["estimate"].notna().to_numpy(), np.zeros(len(offsets), bool)
    is_compared[first[is_estimable]] = is_compared[second[is_estimable]] = True
    sizes = np.bincount(groups, is_compared).astype(int)[groups[first]]
    for size in np.unique(sizes[sizes > 2]).tolist() if coefficients.df else ():
        ranges, family = StudentizedRange(size, coefficients.df), frame[sizes == size]
        half_width = family["std_error"] * ranges.quantile(level) / sqrt(2)
        frame.loc[family.index] = family.assign(
            p_value=ranges.tail(family["statistic"].abs().to_numpy() * sqrt(2)),
            conf_low=family["estimate"] - half_width,
            conf_high=family["estimate"] + half_width,
        )
    return frame, int(sizes.max())


def _columns(means: _Means) -> dict[str, list[Any]]:
    """Each variable's level in each cell. Whole numbers lose their decimal point."""
    columns = {}
    for name, places in means.cells.items():
        levels = means.levels[name]
        if all(isinstance(level, float) and level.is_integer() for level in levels):
            levels = list(map(int, levels))
        columns[name] = [levels[place] for place in places]
    return columns


def _index(columns: Sequence[Sequence[Any]], names: Sequence[str]) -> pd.Index:
    if len(columns) == 1:
        return pd.Index(columns[0], name=names[0])
    return pd.MultiIndex.from_arrays(columns, names=names)


def _cell_index(means: _Means) -> pd.Index:
    columns = list(_columns(means).values())
    return _index(columns, list(means.cells)) if columns else pd.Index(["overall"])


def _pair_index(means: _Means, first: Indices, second: Indices, between: str) -> pd.Index:
    columns = _columns(means)
    words = [
        [level if isinstance(level, str) else _word(name, level) for level in columns[name]]
        for name in means.compared
    ]
    cells = [" ".join(cell) for cell in zip(*words, strict=True)]
    cells = [f"({cell})" if set(cell) & set("+-*/") else cell for cell in cells]
    pairs = [f"{cells[i]}{between}{cells[j]}" for i, j in zip(first, second, strict=True)]
    groups = [[columns[name][i] for i in first] for name in means.by]
    return _index([pairs, *groups], ["contrast", *means.by])


def _word(name: str, level: float) -> str:
    """As in R, a number is shown after its variable's name, lest 4 - 6 be read as a sum."""
    return level_label(level) if isinstance(level, bool) else name + level_label(level)
