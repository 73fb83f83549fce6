"""A text column carried beside the encoded rows, where it is strings and not a factor."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import DataError, FormulaError, listing
from glmkit.formula.deparse import deparse
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Node
from glmkit.formula.terms import Terms
from glmkit.formula.values import Factor
from glmkit.immutable import fields_of, immutable
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block, MemorySource
from glmkit.sources.unseen import Unseen


@dataclass(slots=True, eq=False)
class TextBlock(Block):
    text: tuple[str, ...] = ()


def _with_text(block: Block, strings: Any) -> TextBlock:
    return TextBlock(**fields_of(block), text=tuple(strings[block.places]))


@immutable
class TextData(ModelData):
    """Its blocks are TextBlocks. `text` is one of the recipe's variables, but is in no term."""

    _: KW_ONLY
    text: Node

    @staticmethod
    def of(data: ModelData, text: Node) -> "TextData":
        found = TextData(**fields_of(data), text=text)
        strings, _ = found._strings(data.table)
        strings = strings if data.used is None else strings[data.used]
        blocks = data.source.map(lambda block: _with_text(block, strings))
        return replace(found, source=MemorySource(blocks))

    def map_new(
        self, data: Data, function: Callable[[Block], Floats], unseen: Unseen = "error"
    ) -> tuple[Floats, pd.Index]:
        strings, missing = self._strings(data)
        data.rows = len(strings)  # the text may be a mapping's only column
        used = self.new_frame(data, unseen).used
        strings = strings if used is None else strings[used]
        values, index = super().map_new(data, lambda b: function(_with_text(b, strings)), unseen)
        values[..., missing] = np.nan
        return values, index

    def _strings(self, data: Data) -> tuple[Any, Any]:
        """Each row's string, and whether it is missing."""
        value = self.scope(data).evaluate(self.text)
        if not isinstance(value, Factor) and np.isnan(value.data).all():
            value = Factor(np.full(value.data.shape[:1], -1), ())
        if not _is_text(value):
            raise DataError(f"{deparse(self.text)} was text in the fit, but here it is not.")
        assert isinstance(value, Factor)
        codes = np.atleast_1d(value.codes)
        return np.array([*value.levels, ""], dtype=object)[codes], codes < 0


def text_of(block: Block) -> tuple[str, ...] | None:
    return block.text if isinstance(block, TextBlock) else None


def training_text(data: ModelData) -> tuple[str, ...]:
    """The string of each row used."""
    return tuple(string for run in data.source.map(text_of) for string in run or ())


def _is_text(value: Any) -> bool:
    return isinstance(value, Factor) and all(isinstance(level, str) for level in value.levels)


def text_variable(terms: Terms, data: ModelData) -> Node:
    """The one term whose strings a Spectrum kernel compares."""
    scope = data.scope(data.table)
    alone = [terms.variables[term.variables[0]] for term in terms.terms if len(term.variables) == 1]
    found: dict[Node, Any] = {n: v for n in alone if _is_text(v := scope.evaluate(n))}
    plain = [node for node, value in found.items() if value.from_text] or list(found)
    if len(plain) != 1:
        has = f"{listing(map(deparse, plain))}: write factor() around the others" if plain else ""
        raise FormulaError(f"A Spectrum kernel needs one text term, but there are {has or 'none'}.")
    at = terms.variables.index(plain[0])
    for term in terms.terms:
        if at in term.variables and len(term.variables) > 1:
            raise FormulaError(
                f"Text for a Spectrum kernel cannot be in an interaction, as in {term.label}. "
                "Multiply kernels instead, as in Spectrum([1, 1]) * Linear()."
            )
    return plain[0]
