"""Calls to the user's own functions, which see numpy arrays and plain scalars."""

from collections.abc import Callable
from typing import Any

import numpy as np

from glmkit.errors import GlmkitError
from glmkit.formula.columns import to_value
from glmkit.formula.functions.arguments import Argument, Site, missing
from glmkit.formula.values import Factor, Numeric, Value, array_of


def call_user_function(
    site: Site, function: Callable[..., Any], arguments: list[Argument]
) -> tuple[Value, bool]:
    """The function's value, and whether it has an entry for each row."""

    def run() -> Value:
        positional = [_to_python(x) for x in arguments if not x.keyword]
        named = {x.keyword: _to_python(x) for x in arguments if x.keyword}
        try:
            result = function(*positional, **named)
        except GlmkitError:
            raise
        except Exception as error:
            raise site.error(f"the function raised {error!r}") from error
        return to_value(result, site.label)

    column = next((x for x in arguments if x.per_row), None)
    if column is None:
        return run(), False
    memory = site.scope.memory
    if f"statistics of {site.label}" in memory.learned:
        return Numeric(np.array(site.learn_whole(column, list, ""))), False
    if not (rows := len(array_of(column.value))):
        # A lazy frame's header, or an empty batch. Many functions fail on no rows.
        return Factor(np.empty(0, dtype=np.intp), ()), True
    value = run()
    if array_of(value).shape[:1] == (rows,):
        return value, True
    if isinstance(value, Factor) or memory.replaying:
        raise site.data_error(f"the function must give one value for each of the {rows:,} rows")
    # Fewer values than rows make a statistic, such as a centre or knots: new rows must not move it.
    site.learn_whole(column, value.data.tolist, "give its value as a number")
    return value, False


def _to_python(x: Argument) -> Any:
    """A copy, so that a function that works in place cannot change the caller's data."""
    value = x.value
    if isinstance(value, Factor):
        return np.array([*value.levels, None], dtype=object)[value.codes]
    data: Any = value.data.copy()
    if value.kind in ("date", "datetime"):
        scale, unit = (1, "D") if value.kind == "date" else (1e6, "us")
        return np.round(data * scale).astype(f"datetime64[{unit}]")
    if value.kind == "logical" and not missing(value).any():
        data = data.astype(bool)
    if data.ndim:
        return data
    scalar = data.item()
    return int(scalar) if isinstance(scalar, float) and scalar.is_integer() else scalar
