"""All that turns new rows into a model's columns. How they are stored is decided again on load."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmkit.formula.collation import level_label
from glmkit.formula.design import Design
from glmkit.formula.syntax import Node, is_indicators
from glmkit.formula.values import Level, Numeric
from glmkit.formula.variables import FactorVariable, IndicatorVariable, NumericVariable, Variable
from glmkit.sources.model_data import ModelData
from glmkit.sources.recipe import Recipe
from glmkit.sources.source import AbsentSource, Totals
from glmkit.sources.text import TextData
from glmkit.storage.context import KINDS, context_facts, read_context
from glmkit.storage.formulas import expression_facts, read_expression, read_terms, terms_facts
from glmkit.storage.record import Facts, Record, sparse_facts

_RESPONSES = ("numbers", "proportions", "classes", "ordered", "none")
_MOMENTS = ("count", "sum", "mean", "squares", "min", "max")


def design_facts(data: ModelData) -> Facts:
    recipe = data.recipe
    return {
        "formula": terms_facts(recipe.terms),
        "response": recipe.response,
        "wide": recipe.wide,
        "classes": data.classes,
        "weights": _option_facts(recipe.weights),
        "offset": _option_facts(recipe.offset),
        "subset": _option_facts(recipe.subset),
        "text": expression_facts(data.text) if isinstance(data, TextData) else None,
        "contrasts": [
            {"variable": label, "name": spec if isinstance(spec, str) else None}
            for label, spec in (recipe.contrasts or {}).items()
        ],
        "context": context_facts(data),
        "learned": data.learned,
        "variables": [_variable_facts(data.design.variables[at]) for at in recipe.terms.in_terms],
        "centres": data.layout.centre,
        "sizes": data.layout.magnitudes,
        "rows": _row_facts(data.source.totals, data.incomplete),
    }


def read_design(record: Record) -> ModelData:
    terms, totals = read_terms(record["formula"]), _read_totals(record["rows"])
    recipe = Recipe(
        terms,
        record["response"].choice(_RESPONSES),
        weights=record["weights"].maybe(_read_option),
        offset=record["offset"].maybe(_read_option),
        subset=record["subset"].maybe(_read_option),
        context=read_context(record["context"], record.context),
        wide=bool(record.get("wide").maybe(Record.flag)),
    )
    entries = zip(terms.in_terms, record["variables"].each(len(terms.in_terms)), strict=True)
    variables = {
        at: _read_variable(entry, terms.labels[at], terms.variables[at], recipe)
        for at, entry in entries
    }
    design = Design.of(terms, variables, totals.rows, recipe.wide)
    centre = record["centres"].maybe(Record.floats, design.size)
    if centre is not None:
        # Only a dense column can be centred.
        columns = (replace(t, cells=0) if centre[t.span].any() else t for t in design.columns)
        design = replace(design, columns=tuple(columns))
    parts: dict[str, Any] = {
        "recipe": replace(recipe, contrasts=_read_contrasts(record["contrasts"], design)),
        "design": design,
        "layout": replace(
            design.layout(), centre=centre, magnitudes=record["sizes"].floats(design.size)
        ),
        "source": AbsentSource(totals),
        "learned": _read_learned(record["learned"]),
        "classes": record["classes"].maybe(Record.levels),
        "incomplete": record["rows"]["incomplete"].count(),
    }
    text = record["text"].maybe(read_expression)
    return ModelData(**parts) if text is None else TextData(**parts, text=text)


def _read_learned(record: Record) -> dict[str, Any]:
    if not isinstance(record.value, dict):
        raise record.wrong("an object")
    for key, statistic in record.value.items():
        is_polynomial = key.startswith("polynomials ")
        if isinstance(statistic, dict) or is_polynomial or key.split(" of ")[0].endswith("moments"):
            for name in ("count", "origin") if is_polynomial else _MOMENTS:
                record[key][name].number()
            if is_polynomial:
                for entry in (*record[key]["centres"].each(), *record[key]["norms"].each()):
                    entry.number()
    return record.value


def _option_facts(option: Node | Numeric | None) -> object:
    if option is None:
        return None
    return "array" if isinstance(option, Numeric) else expression_facts(option)


def _read_option(record: Record) -> Node | Numeric:
    is_array = isinstance(record.value, str) and record.choice(["array"])
    return Numeric(np.empty(0)) if is_array else read_expression(record)


def _variable_facts(variable: Variable) -> Facts:
    if isinstance(variable, NumericVariable):
        return {"type": variable.kind, "suffixes": variable.suffixes}
    matrix = variable.contrasts
    return {
        "type": "factor",
        "levels": variable.levels,
        "contrasts": sparse_facts(matrix) if sparse.issparse(matrix) else matrix,
        "suffixes": None if matrix is None else variable.suffixes,
        "every_level": variable.every_level,
    } | ({"exact": True} if any(map(_is_long, variable.levels)) else {})


def _is_long(level: Level) -> bool:
    return isinstance(level, int) and 2**53 <= abs(level) < 2**1000


def _read_variable(record: Record, label: str, node: Node, recipe: Recipe) -> Variable:
    if (kind := record["type"].choice((*KINDS, "factor"))) != "factor":
        is_packed = is_indicators(node) and not callable(recipe.context.get(node.function))
        numeric = IndicatorVariable if is_packed else NumericVariable
        return numeric(label, kind, record["suffixes"].texts())
    levels, contrasts = record["levels"].levels(), record["contrasts"]
    if len(levels) < 2:
        raise record["levels"].wrong("two or more")
    labels = tuple(map(level_label, levels[1:]))
    if record.get("exact").value is None and any(map(_is_long, levels)):
        # Without the key, long integers may have been rounded, and new ones must match as floats.
        levels = tuple(float(x) if _is_long(x) and float(x) == x else x for x in levels)
    if contrasts.value is None:
        every_level = bool(record.get("every_level").maybe(Record.flag))
        return FactorVariable(label, levels, None, labels, every_level)
    suffixes = record["suffixes"].texts()
    reader = contrasts.sparse if isinstance(contrasts.value, dict) else contrasts.floats
    return FactorVariable(label, levels, reader(len(levels), len(suffixes)), suffixes)


def _read_contrasts(record: Record, design: Design) -> dict[str, Any] | None:
    """The `contrasts=` option, in which a matrix is the one that its factor was given."""
    factors = {v.label: v for v in design.variables.values() if isinstance(v, FactorVariable)}
    contrasts = {}
    for entry in record.each():
        factor = factors[entry["variable"].choice(factors)]
        spec: Any = entry["name"].maybe(Record.text)
        if spec is None and isinstance(factor.contrasts, np.ndarray):
            spec = pd.DataFrame(factor.contrasts, map(level_label, factor.levels), factor.suffixes)
        contrasts[factor.label] = spec
    return contrasts or None


def _row_facts(totals: Totals, incomplete: int) -> Facts:
    return {
        "used": totals.rows,
        "incomplete": incomplete,
        "weight": float(totals.weight),
        "response_sum": totals.sum_y,
        "response_squares": totals.sum_y_squared,
        "response_fractions": totals.fractions,
        "response_range": totals.y_range,
        "offset_sum": totals.sum_offset,
        "offset_range": totals.offset_range,
    }


def _read_totals(record: Record) -> Totals:
    def extent(key: str) -> tuple[float, float]:
        low, high = record[key].each(2)
        return low.number(), high.number()

    if not record["weight"].number() > 0:
        raise record["weight"].wrong("positive")
    return Totals(
        rows=record["used"].count(1),
        weight=record["weight"].number(),
        sum_y=record["response_sum"].number(),
        sum_y_squared=record["response_squares"].number(),
        sum_offset=record["offset_sum"].number(),
        fractions=record["response_fractions"].count(),
        y_range=extent("response_range"),
        offset_range=extent("offset_range"),
    )
