"""What a fit with absorbed effects has learned."""

from dataclasses import replace

import numpy as np
import pandas as pd

from glmkit.errors import UnsupportedError
from glmkit.formula.design import Design
from glmkit.formula.panel_terms import AbsorbedTerm, PanelTerms, panel_terms_in
from glmkit.models.generalised.codec import own_coefficient_facts, read_own_coefficients
from glmkit.models.panels.effects import Effects, Relation, Values
from glmkit.models.panels.estimate import Figures, PanelEstimate, Saved
from glmkit.models.panels.groups import Groups
from glmkit.models.panels.instruments import TEST_COLUMNS
from glmkit.models.panels.rows import Omissions, with_fixest_names
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData
from glmkit.storage.estimates import read_convergence
from glmkit.storage.families import family_facts, read_family
from glmkit.storage.record import Facts, Record


def estimate_facts(found: PanelEstimate, coefficients: Coefficients) -> Facts:
    _check_readable(found)
    effects = found.effects
    return {
        "since": 2,
        "family": family_facts(found.family),
        **own_coefficient_facts(coefficients),
        **found.convergence._asdict(),
        "deviance": found.deviance,
        **found.figures._asdict(),
        "omitted": found.omissions._asdict(),
        "groups": list(map(_grouping_facts, effects.groupings)),
        "effects": effects.values,
        "null_vectors": effects.null_vectors,
        "relation": effects.relation and effects.relation._asdict(),
    }


def _check_readable(found: PanelEstimate) -> None:
    """A file holds the formula, whose text does not show the two parts of a first stage."""
    design, written = found.data.design, panel_terms_in(found.terms.sides.tree)
    if found.terms.endogenous or written.terms == design.terms.terms:
        return
    if Design.of(written, design.variables, found.data.rows, False).names != design.names:
        raise UnsupportedError(
            f"This first stage cannot be saved: read as one formula, {written.text} has other "
            "columns. Write its interactions of a factor and a number as i(f, x)."
        )


def _grouping_facts(groups: Groups) -> Facts:
    grouping = groups.grouping
    levels = [each.tolist() if each.dtype == object else each * 1.0 for each in grouping.levels]
    return {"levels": levels, "cells": list(grouping.cells)}


def read_estimate(record: Record, data: ModelData) -> PanelEstimate:
    if not isinstance(terms := data.recipe.terms, PanelTerms):
        raise record.wrong("that of a formula with absorbed effects")
    data, family = with_fixest_names(data), read_family(record["family"])
    rank, is_exact = record["effects_rank"].count(), record["is_rank_exact"].flag()
    figures = Figures(rank, is_exact, *(record[name].number() for name in Figures._fields[2:]))
    coefficients = read_own_coefficients(record, data, family.dispersion is None)
    if not (coefficients.robust and coefficients.robust.df):
        coefficients = replace(coefficients, df=max(coefficients.df - rank, 0))
    entries = record["groups"].each(len(terms.absorbed))
    groupings = list(map(_read_grouping, entries, terms.absorbed))
    relation = None
    if (facts := record["relation"]).value is not None:
        mix = facts["mix"].floats(data.design.size)
        relation = Relation(mix, _read_values(facts["values"], groupings))
    null_vectors = [_read_values(each, groupings) for each in record["null_vectors"].each()]
    effects = Effects(groupings, _read_values(record["effects"], groupings), null_vectors, relation)
    omissions = Omissions(*(record["omitted"][name].count() for name in Omissions._fields))
    ending = record["deviance"].number(), read_convergence(record), groupings, omissions
    return PanelEstimate(data, family, *ending, Saved(coefficients, figures, effects))


def _read_grouping(record: Record, term: AbsorbedTerm) -> Groups:
    levels = tuple(map(_read_levels, record["levels"].each(len(term.groups))))
    entries = record["cells"].each(len(levels))
    count = len(entries[0].positions(len(levels[0])))
    cells = [entry.positions(len(own), count) for entry, own in zip(entries, levels, strict=True)]
    return Groups.of(term, levels, np.array(cells))


def _read_levels(record: Record) -> np.ndarray:
    if isinstance(record.value, list):
        return np.array(record.levels(), dtype=object)
    return record.floats(None).astype(np.int64)


def _read_values(record: Record, groupings: list[Groups]) -> Values:
    pairs = zip(record.each(len(groupings)), groupings, strict=True)
    return [entry.floats(len(grouping.term.labels), grouping.size) for entry, grouping in pairs]


def facts_of_tests(tests: pd.DataFrame) -> Facts:
    return {"names": tests.index.tolist(), "values": tests.to_numpy()}


def read_tests(record: Record) -> pd.DataFrame:
    names = record["names"].texts()
    return pd.DataFrame(record["values"].floats(len(names), 4), list(names), TEST_COLUMNS)
