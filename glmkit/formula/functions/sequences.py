"""Functions that count, repeat or rearrange, so that an entry depends on the others."""

import math

import numpy as np
import pandas as pd

from glmkit.formula.functions.arguments import MAX_SEQUENCE, Argument, Array, Site
from glmkit.formula.functions.factors import factor
from glmkit.formula.functions.levels import as_strings, labels_of, to_factor, with_learned_levels
from glmkit.formula.functions.table import function
from glmkit.formula.values import Factor, Numeric, Value, array_of, taken

_TIES = ("average", "min", "max", "first")


def _steps(site: Site, start: float, end: float, step: float) -> Array:
    count = (end - start) / step if step and end != start else 0.0
    if not count >= 0 or (not step and end != start) or math.isinf(start):
        raise site.error(f"steps of {step:g} do not lead from {start:g} to {end:g}")
    site.limit(count, MAX_SEQUENCE, "values")
    values = start + step * np.arange(int(count + 1e-10) + 1)
    return np.minimum(values, end) if step > 0 else np.maximum(values, end)


@function("seq", "seq.int")
def sequence(
    site: Site,
    from_: float | None = None,
    to: float | None = None,
    by: float | None = None,
    length_out: int | None = None,
) -> Value:
    if length_out is None:
        if to is None:
            from_, to = (1.0, 1.0 if from_ is None else from_) if by is None else (from_, 1.0)
        start = 1.0 if from_ is None else from_
        step = math.copysign(1, to - start) if by is None else by
        return Numeric(_steps(site, start, to, step), integer=by is None and start.is_integer())
    if length_out < 0 or None not in (from_, to, by):
        raise site.error("length.out must be 0 or more, with at most two of from, to and by")
    site.limit(length_out, MAX_SEQUENCE, "values")
    if from_ is not None and to is not None:
        return Numeric(np.linspace(from_, to, length_out))
    steps = (1.0 if by is None else by) * np.arange(length_out)
    return Numeric((1.0 if from_ is None else from_) + steps if to is None else to - steps[::-1])


@function("seq_len")
def up_to(site: Site, length_out: int) -> Value:
    return Numeric(_steps(site, 1, length_out, 1), integer=True)


@function("rep")
def repeat(
    site: Site, x: Argument, times: Array | None = None, length_out: int = 0, each: int = 1
) -> Value:
    size = array_of(site.constant(x, "x").value).size
    counts = np.ones(1) if times is None else times
    if not (counts >= 0).all() or length_out < 0 or each < 1 or len(counts) not in (1, size * each):
        raise site.error("times must be one count or a count for each value, and each 1 or more")
    site.limit(max(size * each * max(counts.mean(), 1), length_out), MAX_SEQUENCE, "values")
    picks, whole = np.arange(size).repeat(each), counts.astype(int)
    if length_out and size:
        return taken(x.value, np.resize(picks, length_out))
    return taken(x.value, np.tile(picks, whole[0]) if len(whole) == 1 else picks.repeat(whole))


@function("gl")
def generate_levels(
    site: Site, n: int, k: int, length: int = 0, labels: Argument | None = None
) -> Value:
    numbers = Argument(up_to(site, n), site.node, False)
    repeated = Argument(repeat(site, numbers, None, length, k), site.node, False)
    return factor(site, repeated, numbers, labels)


@function("diff")
def differences(site: Site, x: Argument) -> Value:
    if x.per_row:
        site.scope.take_as_constant(x)
    if x.per_row:
        raise site.error("a row would be lost: make the column with the frame's own diff()")
    return Numeric(np.diff(site.vector(x)))


@function("seq_along")
def row_numbers(site: Site, along_with: Argument) -> Value:
    site.needs_all_rows(along_with)
    return Numeric(np.arange(1.0, array_of(along_with.value).size + 1), integer=True)


@function("which", summary=True)
def which(site: Site, x: Argument) -> Value:
    site.needs_all_rows(x)
    return Numeric(np.flatnonzero(site.vector(x) == 1).astype(float) + 1, integer=True)


@function("cumsum", "np.cumsum")
def running_total(site: Site, x: Argument) -> Value:
    site.needs_all_rows(x)
    return Numeric(site.vector(x).cumsum(), integer=x.whole)


@function("rank")
def rank(site: Site, x: Argument, *, ties_method: str = "average") -> Value:
    site.needs_all_rows(x)
    if ties_method not in _TIES:
        raise site.error(f"ties.method must be one of {', '.join(_TIES)}")
    return Numeric(pd.Series(site.vector(x)).rank(method=ties_method).to_numpy())


@function("rev")
def reverse(site: Site, x: Argument) -> Value:
    site.needs_all_rows(x)
    return taken(x.value, np.arange(array_of(x.value).size)[::-1])


@function("sort")
def sort(site: Site, x: Argument, decreasing: bool = False) -> Value:
    site.needs_all_rows(x)
    is_text = isinstance(x.value, Factor)
    keys = with_learned_levels(site, x).codes.reshape(-1) if is_text else site.vector(x)
    order = np.argsort(keys, kind="stable")
    order = order[keys[order] >= (0 if is_text else -np.inf)]  # without the missing values
    return taken(x.value, order[::-1] if decreasing else order)


@function("unique", summary=True)
def unique(site: Site, x: Argument) -> Value:
    """In order of first appearance, without missing values."""

    def compute() -> list[float] | list[str]:
        if x.kind == "number":
            return pd.Series(site.vector(x)).dropna().unique().tolist()
        made = to_factor(site, x)
        labels = labels_of(made)
        return [labels[code] for code in pd.unique(made.codes.reshape(-1)) if code >= 0]

    found = site.learn_whole(x, compute, "write the values out in c()")
    if found and isinstance(found[0], str):
        return as_strings(np.arange(len(found)), found)
    return Numeric(np.array(found, dtype=float), integer=x.whole)


@function("levels", summary=True)
def levels(site: Site, x: Argument) -> Value:
    labels = labels_of(with_learned_levels(site, x, keep_unused=True))
    return as_strings(np.arange(len(labels)), labels)
