"""R's codings of a factor's levels as columns."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from glmkit.errors import DataError, LimitError, OptionError, listing
from glmkit.formula.collation import level_label
from glmkit.formula.library import from_formulaic
from glmkit.formula.values import Factor, Level, Numeric

MAX_POLYNOMIAL_LEVELS = 95  # as in R
MAX_DENSE_LEVELS = 2_000  # for codings in which most entries are not zero

NAMES = ("contr.treatment", "contr.sum", "contr.helmert", "contr.poly", "contr.SAS", "contr.sdif")
_BY_KEY = {name.removeprefix("contr.").lower(): name for name in NAMES}
_SPARSE_FROM = 64  # levels

Matrix: TypeAlias = NDArray[np.float64] | sparse.sparray


@dataclass(frozen=True, slots=True)
class Contrast:
    """A coding by name. For treatment coding, `base` is a level or a position from 1."""

    name: str
    base: Level | None = None


@dataclass(frozen=True, slots=True)
class FirstColumns:
    """Only the first columns of another coding, as R's `how.many` asks."""

    spec: Any
    count: int


def contrast_matrix(
    spec: Any, factor: Factor, variable: str
) -> tuple[Matrix | None, tuple[str, ...]]:
    """The levels x columns matrix and each column's suffix; None drops the first level."""
    labels = tuple(map(level_label, factor.levels))
    count = len(labels)
    if count < 2:
        held = f"only the level {labels[0]!r}" if labels else "no levels"
        raise DataError(f"{variable} has {held}; a factor needs two or more.")
    if isinstance(spec, FirstColumns) and isinstance(spec.spec, Numeric):
        return _users_matrix(spec.spec, labels, variable, spec.count)
    if isinstance(spec, FirstColumns):
        matrix, suffixes = dense_contrasts(spec.spec, factor, variable)
        return matrix[:, : spec.count], suffixes[: spec.count]
    if spec is None:
        if not factor.ordered:
            return None, labels[1:]
        spec = "contr.poly"
    if isinstance(spec, str):
        spec = Contrast(spec)
    if not isinstance(spec, Contrast):
        return _users_matrix(spec, labels, variable)

    name = _BY_KEY.get(spec.name.lower().removeprefix("contr.").removeprefix("contr_"))
    if name is None:
        raise OptionError(
            f"The contrasts for {variable} must be one of {listing(NAMES)} or a matrix, "
            f"not {spec.name!r}."
        )
    if name == "contr.treatment":
        return _treatment(_base_position(spec.base, labels, variable), labels)
    if spec.base is not None:
        raise OptionError(f"{name} for {variable} takes no base level.")
    if name == "contr.SAS":
        return _treatment(count - 1, labels)
    if name == "contr.poly":
        _check_levels(count, MAX_POLYNOMIAL_LEVELS, "polynomial contrasts", variable)
        suffixes = (".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, count)))
        return _polynomial(count), suffixes[: count - 1]
    if name == "contr.sdif":
        _check_levels(count, MAX_DENSE_LEVELS, "successive differences", variable)
        steps = np.arange(1, count) / count - np.triu(np.ones((count, count - 1)))
        return steps, tuple(f"{later}-{earlier}" for earlier, later in pairwise(labels))

    codings = from_formulaic("transforms.contrasts")
    if name == "contr.sum":
        return _coding(codings.SumContrasts(), count, count >= _SPARSE_FROM), numbered(count - 1)
    _check_levels(count, MAX_DENSE_LEVELS, "Helmert contrasts", variable)
    return _coding(codings.HelmertContrasts(), count, False), numbered(count - 1)


def dense_contrasts(
    spec: Any, factor: Factor, variable: str
) -> tuple[NDArray[np.float64], tuple[str, ...]]:
    """As `contrast_matrix`, with the matrix always written out."""
    _check_levels(len(factor.levels), MAX_DENSE_LEVELS, "a dense contrast matrix", variable)
    matrix, suffixes = contrast_matrix(spec, factor, variable)
    if matrix is None:
        matrix = np.eye(len(factor.levels))[:, 1:]
    return sparse.csr_array(matrix).toarray(), suffixes


def numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(1, count + 1)))


def _check_levels(count: int, limit: int, coding: str, variable: str) -> None:
    if count > limit:
        raise LimitError(f"{variable} has {count:,} levels; the limit for {coding} is {limit:,}.")


def _coding(contrasts: Any, count: int, is_sparse: bool) -> Matrix:
    matrix = contrasts.get_coding_matrix(range(count), sparse=is_sparse)
    return sparse.csr_array(matrix) if is_sparse else matrix.to_numpy(dtype=np.float64, copy=True)


def _base_position(base: Level | None, labels: tuple[str, ...], variable: str) -> int:
    if base is None:
        return 0
    if not isinstance(base, str | bool) and base in range(1, len(labels) + 1):
        return int(base) - 1
    if level_label(base) in labels:
        return labels.index(level_label(base))
    raise OptionError(
        f"The base {level_label(base)!r} is neither a level of {variable} ({listing(labels)}) "
        f"nor a position from 1 to {len(labels)}."
    )


def _treatment(base: int, labels: tuple[str, ...]) -> tuple[Matrix | None, tuple[str, ...]]:
    count, suffixes = len(labels), labels[:base] + labels[base + 1 :]
    if base == 0:
        return None, suffixes
    identity = np.eye(count) if count < _SPARSE_FROM else sparse.eye_array(count, format="csr")
    return identity[:, np.delete(np.arange(count), base)], suffixes


def _polynomial(count: int) -> NDArray[np.float64]:
    # formulaic's three-term recurrence loses orthogonality at high degrees.
    scores = np.arange(count) - (count - 1) / 2
    basis = np.full((count, count), count**-0.5)
    for degree in range(1, count):
        column, lower = scores * basis[:, degree - 1], basis[:, :degree]
        for _ in range(2):
            column -= lower @ (lower.T @ column)
        basis[:, degree] = column / np.linalg.norm(column)
    return basis[:, 1:]


def _users_matrix(
    spec: Any, labels: tuple[str, ...], variable: str, wanted: int | None = None
) -> tuple[Matrix, tuple[str, ...]]:
    """As in R, a matrix in `contrasts=` keeps its columns.

    A vector, or a matrix in C(), is cut or completed to `wanted`, or to one less than the levels.
    """
    matrix, names = _read_matrix(spec, labels, variable)
    is_whole = matrix.ndim == 2 and not isinstance(spec, Numeric)
    matrix = matrix.reshape(len(matrix), -1)
    count, given = len(labels), matrix.shape[1]
    wanted = wanted or (given if is_whole else count - 1)
    if len(matrix) != count:
        raise OptionError(
            f"The contrast matrix for {variable} has {len(matrix):,} rows, "
            f"but there are {count:,} levels: {listing(labels)}."
        )
    if given >= min(wanted, count - 1):
        return matrix[:, :wanted], (names or numbered(given))[:wanted]

    _check_levels(count, MAX_DENSE_LEVELS, "completing a contrast matrix", variable)
    with_constant = np.column_stack([np.ones(count), matrix])
    basis, triangle = np.linalg.qr(with_constant, mode="complete")
    if (np.abs(np.diag(triangle)) <= 1e-7 * np.linalg.norm(with_constant, axis=0)).any():
        raise OptionError(
            f"The contrast matrix for {variable} is singular: its columns and a constant "
            "must be linearly independent."
        )
    # R leaves the added columns unnamed, so that they share one name; here they are numbered.
    suffixes = (names or numbered(given)) + numbered(count - 1)[given:]
    return np.column_stack([matrix, basis[:, given + 1 :]])[:, :wanted], suffixes[:wanted]


def _read_matrix(
    spec: Any, labels: tuple[str, ...], variable: str
) -> tuple[NDArray[np.float64], tuple[str, ...] | None]:
    names = None
    if isinstance(spec, Numeric):
        spec, names = spec.data, spec.names
    elif isinstance(spec, pd.DataFrame | pd.Series):
        rows = [level_label(row) if isinstance(row, Level) else str(row) for row in spec.index]
        if not isinstance(spec.index, pd.RangeIndex) and sorted(rows) == sorted(labels):
            spec = spec.set_axis(rows).loc[list(labels)]
        if isinstance(spec, pd.DataFrame) and not isinstance(spec.columns, pd.RangeIndex):
            names = tuple(map(str, spec.columns))
    try:
        matrix = np.array(spec.toarray() if sparse.issparse(spec) else spec, dtype=np.float64)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.ndim not in (1, 2) or not matrix.size or not np.isfinite(matrix).all():
        raise OptionError(
            f"The contrasts for {variable} must be one of {listing(NAMES)}, "
            "or a matrix of finite numbers with a row for each level."
        )
    return matrix, names
