"""Building vectors and matrices, choosing between them and taking parts of them."""

import numpy as np

from glmkit.formula.functions.arguments import MAX_SEQUENCE, Argument, Array, Site, logical, missing
from glmkit.formula.functions.factors import interaction
from glmkit.formula.functions.levels import (
    Codes,
    as_strings,
    codes_from_one,
    entries,
    is_factor,
    labels_of,
    recode,
    to_factor,
)
from glmkit.formula.functions.sequences import sequence
from glmkit.formula.functions.table import function
from glmkit.formula.memory import for_each
from glmkit.formula.syntax import Name
from glmkit.formula.values import Factor, Numeric, Value, array_of, taken


def _typed(sources: list[Argument]) -> list[Argument]:
    """The sources whose type counts: a bare NA, or a column of nothing but None, suits any type."""

    def is_blank(x: Argument) -> bool:
        if isinstance(x.value, Factor):
            return not x.value.levels
        return not x.per_row and bool(missing(x.value).all())

    return [x for x in sources if not is_blank(x)] or sources


def _like(data: Array, sources: list[Argument]) -> Numeric:
    """Numbers drawn from `sources`, of the kind that those share."""
    typed = _typed(sources)
    kinds = {x.value.kind for x in typed if isinstance(x.value, Numeric)}
    kind = kinds.pop() if len(kinds) == 1 else "number"
    return Numeric(data, kind, integer=kind == "number" and all(x.whole for x in typed))


def _pooled(site: Site, parts: list[Argument]) -> tuple[list[Codes], list[str]]:
    """Every part's codes into one list of all their labels."""
    codes: list[Codes] = []
    labels: list[str] = []
    for part in parts:
        factor = to_factor(site, part)
        codes.append(recode(factor.codes, np.arange(len(factor.levels)) + len(labels)))
        labels += labels_of(factor)
    return codes, labels


@function("c", tags=True)
def combine(site: Site, *parts: Argument) -> Value:
    if len(parts) == 1 and parts[0].per_row:
        x = parts[0]
        return x.value if isinstance(x.value, Factor) else _like(site.vector(x), [x])
    sizes = [array_of(site.constant(x, "each part").value).size for x in parts]
    site.limit(sum(sizes), MAX_SEQUENCE, "values")
    if any(isinstance(x.value, Factor) for x in parts):
        codes, labels = _pooled(site, list(parts))
        return as_strings(np.concatenate(codes, axis=None), labels)
    arrays = [site.numbers(x).ravel(order="F") for x in parts]
    return _like(np.concatenate([np.empty(0), *arrays]), list(parts))


@function(":")
def colon(site: Site, x: Argument, y: Argument) -> Value:
    if isinstance(x.value, Factor) or isinstance(y.value, Factor):
        return interaction(site, x, y, sep=":", lex_order=True)
    if x.value.data.ndim or y.value.data.ndim:
        raise site.error("inside a function, : joins two factors or spans two single numbers")
    return sequence(site, float(x.value.data), float(y.value.data))


@function("matrix")
def matrix(site: Site, data: Array, nrow: int = 0, ncol: int = 0, byrow: bool = False) -> Value:
    shape = (nrow or len(data) // (ncol or 1), ncol or (len(data) // nrow if nrow else 1))
    if min(shape) < 1 or shape[0] * shape[1] != len(data):
        raise site.error(f"the {len(data):,} values must fill the rows and columns exactly")
    return Numeric(data.reshape(shape, order="C" if byrow else "F"))


@function("cbind", tags=True)
def bind_columns(site: Site, *parts: Argument) -> Value:
    if not parts:
        raise site.error("there is nothing to bind")
    site.check_lengths(*parts)
    arrays = for_each(lambda x: _numbers_or_codes(site, x), parts)
    names: list[str] = []
    for x, array in zip(parts, arrays, strict=True):
        if array.ndim == 2:
            names += x.names or [""] * array.shape[1]
        else:
            names.append(x.keyword or (x.node.name if isinstance(x.node, Name) else ""))
    data = site.matrix(next((len(array) for array in arrays if array.ndim), 1), len(names))
    start = 0
    for array in arrays:
        block = array if array.ndim == 2 else array.reshape(-1, 1)
        data[:, start : start + block.shape[1]] = block
        start += block.shape[1]
    return Numeric(data, names=tuple(names) if any(names) else None)


def _numbers_or_codes(site: Site, x: Argument) -> Array:
    return codes_from_one(site, x).data if is_factor(site, x, "codes") else site.numbers(x)


@function("ifelse", "np.where")
def ifelse(site: Site, test: Argument, yes: Argument, no: Argument) -> Value:
    arguments, choices = [test, yes, no], [yes, no]
    if any(isinstance(x.value, Factor) for x in _typed(choices)):
        # R would give a factor's codes in place of its labels, which nobody means.
        codes, labels = _pooled(site, choices)
        truth, a, b = site.aligned(arguments, [_flat(site, test), *codes])
        return as_strings(np.where(np.isnan(truth), -1, np.where(truth != 0, a, b)), labels)
    truth, a, b = site.aligned(arguments, [site.numbers(x) for x in arguments])
    return _like(np.where(np.isnan(truth), np.nan, np.where(truth != 0, a, b)), choices)


@function("replace")
def replace_where(site: Site, x: Argument, list: Argument, values: Argument) -> Value:
    if list.kind != "logical" or array_of(values.value).ndim:
        raise site.error("give a condition and one value, as in replace(x, x > 9, NA)")
    chosen = Argument(logical(site.numbers(list) == 1), list.node, list.per_row)
    return ifelse(site, chosen, values, x)


def _flat(site: Site, x: Argument) -> Array:
    return site.vector(x) if array_of(x.value).ndim else site.numbers(x)


def _picks(site: Site, index: Argument, size: int, names: tuple[str, ...] | None) -> Codes:
    """The positions, from 0, that an R index picks."""
    if isinstance(index.value, Factor):
        wanted = entries(site, index, "the index")
        if names is None or not set(wanted) <= set(names):
            raise site.error(f"no column has the name {index.label}")
        return np.array([names.index(str(name)) for name in wanted], dtype=np.intp)
    numbers = np.trunc(site.numbers(site.constant(index, "the index")).reshape(-1))
    if index.kind == "logical":
        if len(numbers) in (1, size) and not np.isnan(numbers).any():
            return np.flatnonzero(np.broadcast_to(numbers, size))
    elif ((numbers >= 1) & (numbers <= size)).all():
        return numbers.astype(np.intp) - 1
    elif ((numbers <= -1) & (numbers >= -size)).all():
        return np.delete(np.arange(size), -numbers.astype(np.intp) - 1)
    raise site.error(f"the index {index.label} is out of range: positions run from 1 to {size}")


@function("[")
def part(
    site: Site, x: Argument, i: Argument | None = None, j: Argument | None = None, drop: bool = True
) -> Value:
    value, array = x.value, array_of(x.value)
    if i is not None and x.per_row and array.ndim == 1:
        if i.per_row and i.kind == "logical":
            # As in mean(x[treated]). Alone it has too few rows, which the model frame refuses.
            site.check_lengths(x, i)
            return taken(value, np.flatnonzero(site.vector(i) == 1))
        site.scope.take_as_constant(x)
    if i is not None and (x.per_row or array.ndim == 2):
        raise site.error("[ picks a matrix's columns, as in X[, 1]; subset= picks rows")
    if j is not None:
        if isinstance(value, Factor) or array.ndim != 2:
            raise site.error(f"{x.label} is not a matrix")
        picks = _picks(site, j, array.shape[1], value.names)
        if not len(picks):
            raise site.error("no column is picked")
        if len(picks) == 1 and drop:
            return _like(array[:, picks[0]], [x])
        site.limit(len(picks), array.shape[1], "columns")
        names = value.names and tuple(value.names[pick] for pick in picks)
        return Numeric(array[:, picks], value.kind, names)
    if i is None:
        return value
    return taken(value, _picks(site, i, array.size, None))
