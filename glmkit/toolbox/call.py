"""A call of a model, as data: what to fit, and the text that a summary shows for it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from glmkit.formula.deparse import deparse
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Node
from glmkit.formula.terms import Terms
from glmkit.formula.values import Factor, Numeric
from glmkit.immutable import immutable
from glmkit.sources.batches import Batches
from glmkit.sources.model_data import ModelData, prepare
from glmkit.sources.recipe import Recipe, ResponseKind
from glmkit.sources.survey import prepare_batches

ROW_OPTIONS = ("weights", "offset", "subset")


@immutable
class Request:
    """A formula with its data and the options that choose rows and columns, all checked."""

    function: Callable[..., Any]  # the public one, which names the model
    terms: Terms
    table: Data  # with no rows, if they are in `batches`
    batches: Batches | None
    data_name: str | None
    weights: Node | Numeric | None
    offset: Node | Numeric | None
    subset: Node | Numeric | None
    contrasts: Mapping[str, Any] | None
    context: Mapping[str, Any]

    def encode(
        self,
        response: ResponseKind,
        every_level: bool | frozenset[str] = False,
        passes: int | None = None,
        wide: bool = False,
    ) -> ModelData:
        """The one path from a formula and its data to encoded rows, for every model.

        A model that makes only a few `passes` over the rows says about how many.
        """
        rows = self.weights, self.offset, self.subset
        recipe = Recipe(
            self.terms, response, *rows, self.contrasts, self.context, every_level, wide
        )
        with np.errstate(all="ignore"):
            if self.batches:
                return prepare_batches(recipe, self.batches, self.table)
            return prepare(recipe, self.table, passes)

    def call(self, **options: Any) -> "ModelCall":
        """With the model's own options, each None if it has its default."""
        return ModelCall(self.function, options, self.data_name)


@immutable
class ModelCall:
    """How a fit was made. `options` are the function's own, apart from those in the recipe."""

    function: Callable[..., Any]
    options: Mapping[str, Any]
    data_name: str | None  # the caller's name for the data; None if there was no data argument

    def text(self, recipe: Recipe) -> str:
        """As R would show it."""
        shown = {"formula": recipe.terms.text}
        shown |= {name: _shown(value) for name, value in self.options.items() if value is not None}
        if self.data_name:
            shown["data"] = self.data_name
        for name in ROW_OPTIONS:
            if (given := getattr(recipe, name)) is not None:
                shown[name] = name if isinstance(given, Numeric) else deparse(given)
        if recipe.contrasts:
            pairs = (f"{name} = {_shown(spec)}" for name, spec in recipe.contrasts.items())
            shown["contrasts"] = f"list({', '.join(pairs)})"
        arguments = ", ".join(f"{name} = {text}" for name, text in shown.items())
        return f"{self.function.__name__}({arguments})"


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return f'"{value}"'
    if isinstance(value, bool):
        return str(value).upper()
    if hasattr(value, "r_call"):
        return value.r_call
    if np.ndim(value) or isinstance(value, Mapping | Numeric | Factor):
        return "..."
    return f"{value:g}" if isinstance(value, float) else str(value)
