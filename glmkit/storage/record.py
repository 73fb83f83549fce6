"""Reading a manifest's values, each checked for its type and shape."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from glmkit.errors import SavedFitError
from glmkit.storage.archive import damaged

T = TypeVar("T")
Facts = dict[str, Any]  # what is written: JSON's values, and arrays


@dataclass(frozen=True)
class Record:
    """A value of the manifest and its place there. In a shape, None stands for any length."""

    value: Any
    place: str = "manifest"
    context: Mapping[str, Any] = field(default_factory=dict)  # the code that the user gives again

    def __getitem__(self, key: str) -> "Record":
        if key not in self._typed("an object", dict):
            raise damaged(f"{self.place} lacks {key!r}")
        return Record(self.value[key], f"{self.place}.{key}", self.context)

    def get(self, key: str) -> "Record":
        """For a key that earlier releases did not write, whose absence reads as null."""
        return Record(self._typed("an object", dict).get(key), f"{self.place}.{key}", self.context)

    def wrong(self, wanted: str) -> SavedFitError:
        return damaged(f"{self.place} should be {wanted}")

    def _typed(self, wanted: str, *types: type) -> Any:
        if type(self.value) not in types:
            raise self.wrong(wanted)
        return self.value

    def maybe(self, reader: Callable[..., T], *arguments: Any) -> T | None:
        """`reader(self, *arguments)`, or None for a null."""
        return None if self.value is None else reader(self, *arguments)

    def each(self, length: int | None = None) -> list["Record"]:
        entries = self._list(length)
        return [Record(v, f"{self.place}[{at}]", self.context) for at, v in enumerate(entries)]

    def _list(self, length: int | None) -> list[Any]:
        if length not in (None, len(self._typed("a list", list))):
            raise self.wrong(f"a list of {length:,}")
        return self.value

    def text(self) -> str:
        return self._typed("text", str)

    def texts(self, length: int | None = None) -> tuple[str, ...]:
        if not all(isinstance(entry, str) for entry in self._list(length)):
            raise self.wrong("a list of texts")
        return tuple(self.value)

    def levels(self) -> tuple[Any, ...]:
        entries = self._list(None)
        is_plain = all(isinstance(entry, str | int | float) for entry in entries)
        if not is_plain or len(set(entries)) < len(entries):
            raise self.wrong("a list of distinct levels")
        return tuple(entries)

    def choice(self, choices: Collection[str]) -> Any:
        if self.text() not in choices:
            raise self.wrong(f"one of {', '.join(choices)}")
        return self.value

    def flag(self) -> bool:
        return self._typed("true or false", bool)

    def number(self) -> float:
        return float(self._typed("a number", float, int))

    def count(self, least: int = 0, below: int = 2**63) -> int:
        if not least <= self._typed("a whole number", int) < below:
            raise self.wrong(f"from {least:,} to {below - 1:,}")
        return self.value

    def floats(self, *shape: int | None) -> np.ndarray:
        return self._array("f", "numbers", shape)

    def flags(self, *shape: int | None) -> np.ndarray:
        return self._array("b", "flags", shape)

    def positions(self, below: int, length: int | None = None) -> np.ndarray:
        array = self._array("i", "whole numbers", (length,))
        if array.size and not 0 <= array.min() <= array.max() < below:
            raise self.wrong(f"from 0 to {below - 1:,}")
        return array.astype(np.intp)

    def _array(self, kind: str, what: str, shape: tuple[int | None, ...]) -> np.ndarray:
        array = self._typed("an array", np.ndarray)
        pairs = zip(shape, array.shape, strict=True)
        is_shaped = array.ndim == len(shape) and all(want in (None, has) for want, has in pairs)
        if array.dtype.kind != kind or not is_shaped:
            wanted = str(shape).replace("None", "any")
            raise self.wrong(f"{what} of shape {wanted}, not {array.dtype} of shape {array.shape}")
        return array

    def sparse(self, rows: int, columns: int) -> sparse.csr_array:
        values = self["values"].floats(None)
        row = self["rows"].positions(rows, len(values))
        column = self["columns"].positions(columns, len(values))
        return sparse.csr_array((values, (row, column)), (rows, columns))


class Codec(NamedTuple):
    """How what a model has learned becomes plain facts, and how those are read back."""

    write: Callable[..., Facts]
    read: Callable[..., Any]  # from their Record and the ModelData


def sparse_facts(matrix: Any) -> Facts:
    entries = sparse.coo_array(matrix)
    return {"rows": entries.row, "columns": entries.col, "values": entries.data.astype(float)}
