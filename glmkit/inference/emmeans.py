"""Estimated marginal means and their pairwise comparisons, as R's emmeans gives them."""

from collections.abc import Mapping, Sequence
from math import inf, log, nan, prod, sqrt
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from glmkit.arrays import Floats
from glmkit.errors import InputTypeError, LimitError, OptionError, listing
from glmkit.families.links import LOG, SQRT, Link
from glmkit.formula.collation import level_label
from glmkit.formula.deparse import deparse
from glmkit.formula.syntax import Call, Name, Node, Number, parse, summands
from glmkit.inference.combinations import std_errors, wald_frame
from glmkit.inference.reference_grid import ReferenceGrid
from glmkit.inference.regression import Regression
from glmkit.inference.tukey import StudentizedRange

MAX_PAIRS = 200_000


def _logarithm(base: int) -> Link:
    unit = log(base)
    return Link(
        f"log{base}", lambda y: np.log(y) / unit, lambda x: base**x, lambda x: unit * base**x
    )


# What type="response" can undo on the left of a linear model's formula.
_TRANSFORMS = {
    "log": LOG,
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "log1p": Link("log1p", np.log1p, np.expm1, np.exp),
    "sqrt": SQRT,
}
_RATIOS = {
    **{name: ("Ratios", _TRANSFORMS[name]) for name in ("log", "log2", "log10")},
    "logit": ("Odds ratios", LOG),
}


class Means(NamedTuple):
    frame: pd.DataFrame
    notes: list[str]


def specification(term: Any, by: Any, columns: Sequence[str]) -> tuple[list[str], list[str]]:
    """The variables to compare and those to compare within, from text such as "a * b | c"."""

    def split(given: Any) -> tuple[list[str], list[str]]:
        if isinstance(given, list | tuple):
            return [name for entry in given for name in split(entry)[0]], []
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
    regression: Regression,
    compared: Sequence[str],
    by: Sequence[str],
    at: Mapping[str, Any],
    *,
    pairwise: bool,
    on_response_scale: bool,
    level: float,
) -> Means:
    """The table of means or of pairs, and what must be said beside it."""
    grid = ReferenceGrid(regression.data, [*compared, *by], at)
    (rows, offsets), index = grid.means(), _cell_index(grid, grid.focal)
    notes = [f"Averaged over the levels of {listing(grid.averaged, 12)}."] * bool(grid.averaged)
    # R's emmeans uses t for these families alone.
    df = regression.test_df if regression.family.name in ("gaussian", "Gamma") else inf
    link, shift = _scale(regression)
    if pairwise:
        frame, count = _pairs(regression, grid, len(compared), rows, offsets, df, level)
        what, inverse = (
            _RATIOS.get(link.name, ("", None)) if on_response_scale and not shift else ("", None)
        )
        if inverse:
            frame = _transformed(frame, inverse)
            notes.append(f"{what}; the tests are on the {link.name} scale.")
        elif link.name != "identity":
            notes.append(f"Differences are on the {link.name} scale, not the response's.")
        frame.index = _pair_index(grid, len(compared), " / " if inverse else " - ")
        if count > 2:
            notes.append(f"P-values and intervals are Tukey-adjusted for {count:,} means.")
    else:
        frame = _tested(regression, rows, offsets, df, level).set_axis(index)
        if link.name != "identity" and on_response_scale:
            is_own = link is regression.family.link
            bounds = regression.family.eta_range if is_own else (0 if link is SQRT else -inf, inf)
            frame = _transformed(frame, link, bounds)
            frame[["estimate", "conf_low", "conf_high"]] -= shift
            notes.append(f"Back-transformed from the {link.name} scale, where the tests are.")
        elif link.name != "identity":
            notes.append(f"Results are on the {link.name} scale, not the response's.")
    if frame["estimate"].isna().any():
        notes.append("NA marks what the data cannot estimate, such as a mean over an empty cell.")
    return Means(frame, notes)


def _scale(regression: Regression) -> tuple[Link, float]:
    """The link or, if that is the identity, the response's transformation; and c in log(y + c)."""
    link, response = regression.family.link, regression.data.design.terms.response
    if link.name != "identity" or not isinstance(response, Call) or len(response.args) != 1:
        return link, 0.0
    transform = _TRANSFORMS.get(response.function.removeprefix("np."), link)
    constants = [(sign, n) for sign, n in summands(response.args[0]) if isinstance(n, Number)]
    return transform, sum(n.value if sign == "+" else -n.value for sign, n in constants)


def _tested(
    regression: Regression, rows: sparse.csr_array, offsets: Floats, df: float, level: float
) -> pd.DataFrame:
    errors, estimable = std_errors(regression, rows)
    estimates = np.where(estimable, rows @ regression.estimate.theta + offsets, nan)
    return wald_frame(regression, estimates, errors, level, df)


def _pairs(
    regression: Regression,
    grid: ReferenceGrid,
    compared: int,
    rows: sparse.csr_array,
    offsets: Floats,
    df: float,
    level: float,
) -> tuple[pd.DataFrame, int]:
    """The differences within each group, and the most means that a group compares."""
    count = prod(len(grid.axes[name].levels) for name in grid.focal[:compared])
    if count < 2:
        raise OptionError(
            f"{listing(grid.focal[:compared]) or 'The overall mean'} has one value on the grid, "
            "so there is nothing to compare. Give a covariate's values with at=."
        )
    if (total := len(offsets) * (count - 1) // 2) > MAX_PAIRS:
        raise LimitError(
            f"There are {total:,} pairs, and the limit is {MAX_PAIRS:,}. Choose levels with at=."
        )
    starts = np.arange(0, len(offsets), count)[:, None]
    first, second = ((starts + places).ravel() for places in np.triu_indices(count, 1))
    # What all the means share cancels; taking it out first keeps the rows short.
    rows = rows - rows[np.zeros(len(offsets), dtype=np.intp)]
    differences = rows[first] - rows[second]
    frame = _tested(regression, differences, offsets[first] - offsets[second], df, level)
    # As in R, a group's family is those of its means that can be compared.
    is_estimable, is_compared = frame["estimate"].notna().to_numpy(), np.zeros(len(offsets), bool)
    is_compared[first[is_estimable]] = is_compared[second[is_estimable]] = True
    sizes = is_compared.reshape(-1, count).sum(axis=1)[first // count]
    for size in np.unique(sizes[sizes > 2]).tolist() if df else ():
        ranges, family = StudentizedRange(size, df), frame[sizes == size]
        reach = family["std_error"] * ranges.quantile(level) / sqrt(2)
        frame.loc[family.index] = family.assign(
            p_value=ranges.tail(family["statistic"].abs().to_numpy() * sqrt(2)),
            conf_low=family["estimate"] - reach,
            conf_high=family["estimate"] + reach,
        )
    return frame, int(sizes.max())


def _transformed(
    frame: pd.DataFrame, link: Link, bounds: tuple[float, float] = (-inf, inf)
) -> pd.DataFrame:
    eta, errors = frame["estimate"].to_numpy(), frame["std_error"].to_numpy()
    ends = [
        link.inverse(np.clip(frame[end].to_numpy(), *bounds)) for end in ("conf_low", "conf_high")
    ]
    return frame.assign(
        estimate=link.inverse(eta),
        std_error=np.where(np.isinf(errors), inf, errors * np.abs(link.derivative(eta))),
        conf_low=np.minimum(*ends),
        conf_high=np.maximum(*ends),
    )


def _columns(grid: ReferenceGrid, names: Sequence[str]) -> list[list[Any]]:
    """Each variable's level in each cell. Whole numbers lose their decimal point."""
    columns = []
    for name, places in grid.cells(names).items():
        levels = grid.axes[name].levels
        if all(isinstance(level, float) and level.is_integer() for level in levels):
            levels = list(map(int, levels))
        columns.append([levels[place] for place in places])
    return columns


def _index(columns: Sequence[Sequence[Any]], names: Sequence[str]) -> pd.Index:
    if len(columns) == 1:
        return pd.Index(columns[0], name=names[0])
    return pd.MultiIndex.from_arrays(columns, names=names)


def _cell_index(grid: ReferenceGrid, names: Sequence[str]) -> pd.Index:
    return _index(_columns(grid, names), names) if names else pd.Index(["overall"])


def _pair_index(grid: ReferenceGrid, compared: int, between: str) -> pd.Index:
    names, by = grid.focal[:compared], grid.focal[compared:]
    words = [
        [level if isinstance(level, str) else _word(name, level) for level in column]
        for name, column in zip(names, _columns(grid, names), strict=True)
    ]
    cells = [" ".join(cell) for cell in zip(*words, strict=True)]
    cells = [f"({cell})" if set(cell) & set("+-*/") else cell for cell in cells]
    pairs = [f"{one}{between}{other}" for i, one in enumerate(cells) for other in cells[i + 1 :]]
    groups = [[level for level in column for _ in pairs] for column in _columns(grid, by)]
    repeats = len(groups[0]) // len(pairs) if groups else 1
    return _index([pairs * repeats, *groups], ["contrast", *by])


def _word(name: str, level: float) -> str:
    """As in R, a number is shown after its variable's name, lest 4 - 6 be read as a sum."""
    return level_label(level) if isinstance(level, bool) else name + level_label(level)
