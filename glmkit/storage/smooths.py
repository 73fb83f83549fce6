"""What a smooth term learned. A thin plate spline's knots are values of its variables."""

from math import comb

import numpy as np

from glmkit.formula.smooths.basis import Basis
from glmkit.formula.smooths.calls import SmoothCall, is_smooth
from glmkit.formula.smooths.margin import Functions
from glmkit.formula.smooths.piecewise import Piecewise
from glmkit.formula.smooths.radial import MAX_GRID, Radial
from glmkit.formula.smooths.terms import Smoother
from glmkit.formula.syntax import Node
from glmkit.storage.record import Facts, Record


def smoother_facts(smoother: Smoother) -> Facts:
    basis = smoother.basis
    return {
        "shapes": smoother.shapes,
        "sp": np.array(smoother.sp, dtype=float),
        "by_ordered": smoother.by_ordered,
        "basis": basis
        and {
            "margins": list(map(_margin_facts, basis.margins)),
            "ranges": basis.ranges,
            "shifts": basis.shifts,
        },
    }


def read_smoother(record: Record, node: Node) -> Smoother:
    if not is_smooth(node):
        raise record.wrong("of a smooth term")
    call, shapes = SmoothCall(node), record["shapes"].floats(None, None)
    basis = record["basis"].maybe(_read_basis, len(call.variables), shapes.shape[1])
    sp = tuple(record["sp"].floats(len(shapes)).tolist())
    return Smoother(call, basis, shapes, sp, record["by_ordered"].flag())


def _read_basis(record: Record, variables: int, columns: int) -> Basis:
    margins = tuple(map(_read_margin, record["margins"].each()))
    shifts = record.get("shifts").maybe(Record.floats, columns, columns + 1)
    basis = Basis(margins, record["ranges"].floats(variables, 2), shifts)
    if (sum(margin.variables for margin in margins), basis.size) != (variables, columns):
        raise record["margins"].wrong(f"{columns} functions of {variables} variables")
    return basis


def _margin_facts(margin: Functions) -> Facts:
    if isinstance(margin, Radial):
        own: Facts = {"centre": margin.centre, "knots": margin.knots, "order": margin.order}
        own["grid"] = margin.grid
    else:
        own = {"breaks": margin.breaks, "origins": margin.origins, "cyclic": margin.is_cyclic}
    return own | {"coefficients": margin.coefficients}


def _read_margin(record: Record) -> Functions:
    coefficients = record["coefficients"]
    if record.get("knots").value is not None:
        knots, order = record["knots"].floats(None, None), record["order"].count(1, below=10)
        count = knots.shape[1] + comb(order + len(knots) - 1, len(knots))
        centre = record["centre"].floats(len(knots), 1)
        grid = record["grid"].maybe(Record.floats, 2, None)
        if grid is not None and not (3 < grid.shape[1] <= MAX_GRID and (np.diff(grid) > 0).all()):
            raise record["grid"].wrong(f"from 4 to {MAX_GRID} ascending values of each variable")
        return Radial(centre, knots, order, coefficients.floats(count, None), grid)
    breaks = record["breaks"].floats(None)
    if len(breaks) < 2 or not (np.diff(breaks) >= 0).all():
        raise record["breaks"].wrong("ascending")
    origins = record["origins"].floats(len(breaks) + 1)
    return Piecewise(
        breaks, origins, coefficients.floats(len(origins), None, None), record["cyclic"].flag()
    )
