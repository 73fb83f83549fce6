"""C(), which gives a factor its contrasts, and R's functions that make contrast matrices."""

from dataclasses import replace
from typing import Any

import numpy as np

from glmkit.formula.collation import level_label
from glmkit.formula.contrasts import (
    MAX_DENSE_LEVELS,
    NAMES,
    Contrast,
    FirstColumns,
    dense_contrasts,
)
from glmkit.formula.functions.arguments import Argument, Site
from glmkit.formula.functions.factors import as_factor, factor, place_of
from glmkit.formula.functions.levels import entries, positions, with_learned_levels
from glmkit.formula.functions.table import function
from glmkit.formula.syntax import Call, Name, Node, Text
from glmkit.formula.values import Factor, Numeric, Value

_SPELLINGS = {
    spelling: name
    for name in NAMES
    for short in [name.removeprefix("contr.")]
    for package in ["MASS" if short == "sdif" else "stats"]
    for spelling in (short, short.capitalize(), name, f"{package}::{name}")
}


@function(*NAMES)
def coding(site: Site, n: Argument, base: int | None = None) -> Value:
    """The matrix for a number of levels, or for the levels themselves."""
    levels = [level for level in entries(site, n, "n") if level is not None]
    is_count = n.kind == "number" and len(levels) == 1
    count = float(levels[0]) if is_count else len(levels)
    site.limit(abs(count), MAX_DENSE_LEVELS, "levels")
    made = Factor(np.array(0), tuple(range(1, int(count) + 1) if is_count else levels))
    contrast = Contrast(_SPELLINGS[site.node.function.rpartition("::")[2]], base)
    matrix, names = dense_contrasts(contrast, made, site.label)
    return Numeric(matrix, names=names)


@function("C")
def with_contrast(
    site: Site,
    object: Argument,
    contr: Node | None = None,
    how_many: int | None = None,
    *,
    base: Argument | None = None,
    levels: Argument | None = None,
) -> Value:
    made = as_factor(site, object) if levels is None else factor(site, object, levels)
    spec: Any = made.contrast
    # C(x) is how patsy's users ask for a coefficient for each level.
    is_ordered = made.ordered and (contr is not None or how_many is not None)
    if contr is not None:
        spec = _specification(site, contr)
    if isinstance(contr, Call) and contr.function == "Treatment" and contr.args:
        if contr.keywords not in ((None,), ("reference",), ("base",)):
            raise site.error("Treatment takes only a reference level")
        base = site.scope.argument(contr.args[0])
    if base is not None:
        if spec != "contr.treatment" and (spec is not None or is_ordered):
            raise site.error("only treatment contrasts have a base level")
        if levels is None:
            made = with_learned_levels(site, object, keep_unused=True)
        find = _patsy_place if isinstance(contr, Call) else place_of
        spec = Contrast("contr.treatment", level_label(made.levels[find(site, object, made, base)]))
    if how_many is not None and how_many < 1:
        raise site.error("how.many must be 1 or more")
    spec = spec if how_many is None else FirstColumns(spec, how_many)
    return replace(made, ordered=is_ordered, contrast=spec)


def _specification(site: Site, contr: Node) -> str | Numeric:
    """The name of a coding, or a matrix."""
    if isinstance(contr, Call):
        # patsy writes Sum() and Treatment("b"); R's contr.sum(3) is a matrix.
        spelling = contr.function if contr.function.istitle() else ""
    else:
        spelling = contr.name if isinstance(contr, Name) else getattr(contr, "value", "")
    if spelling in _SPELLINGS:
        if isinstance(contr, Call) and contr.args and spelling != "Treatment":
            raise site.error(f"{spelling} takes no arguments here")
        return _SPELLINGS[spelling]
    if isinstance(contr, Call) or (not isinstance(contr, Text) and site.scope.knows(spelling)):
        value = site.constant(site.scope.argument(contr), "the contrasts").value
        if isinstance(value, Numeric) and value.data.ndim:
            return value
    raise site.error(f"the contrasts must be a matrix or one of {', '.join(NAMES)}")


def _patsy_place(site: Site, x: Argument, made: Factor, base: Argument) -> int:
    """To patsy a number names a level if it can, and is otherwise a position from 0."""
    chosen = entries(site, base, "the reference level")
    if base.kind != "number" or len(chosen) != 1 or chosen[0] is None:
        return place_of(site, x, made, base)
    if (place := positions([chosen[0]], made.levels)[0]) >= 0:
        return place
    return place_of(site, x, made, replace(base, value=Numeric(np.asarray(site.numbers(base) + 1))))
