"""What a mixed model has learned. A file holds each level's effects, but no rows."""

from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from glmkit.errors import GlmkitWarning, SeparationWarning
from glmkit.formula.groupings import Grouping
from glmkit.models.generalised.codec import own_coefficient_facts, read_own_coefficients
from glmkit.models.mixed.conditional import term_data
from glmkit.models.mixed.design import Effects
from glmkit.models.mixed.likelihood import MixedLikelihood, Saved
from glmkit.models.mixed.method import Method
from glmkit.models.mixed.optimum import Modes
from glmkit.models.mixed.satterthwaite import Satterthwaite, Uncertainty
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData
from glmkit.storage.designs import design_facts, read_design
from glmkit.storage.estimates import read_convergence
from glmkit.storage.families import family_facts, read_family
from glmkit.storage.formulas import expression_facts, read_expression
from glmkit.storage.record import Facts, Record


def mixed_facts(found: MixedLikelihood, coefficients: Coefficients) -> Facts:
    groupings, rule = (
        list(dict.fromkeys(t.grouping for t in found.terms)),
        coefficients.small_sample,
    )
    terms = [
        {
            "grouping": groupings.index(term.grouping),
            "design": design_facts(replace(term_data(found.data, term), learned={})),
            "root": root,
            **modes._asdict(),
        }
        for term, root, modes in zip(found.terms, found.roots, found.origin.modes, strict=True)
    ]
    return {
        "since": 2,
        "family": family_facts(found.family),
        "reml": found.method.is_reml,
        "nodes": found.method.nodes,
        "has_theta": found.method.has_theta,
        **own_coefficient_facts(coefficients),
        "satterthwaite": rule.uncertainty.changes if isinstance(rule, Satterthwaite) else None,
        "directions": found.origin.directions,
        "doubts": [[text, kind is SeparationWarning] for text, kind in found.origin.doubts],
        "groupings": list(map(_grouping_facts, groupings)),
        "terms": terms,
        "noise": found.noise,
        "minimum": found.minimum,
        **found.convergence._asdict(),
    }


def read_mixed(record: Record, data: ModelData) -> MixedLikelihood:
    family = read_family(record["family"])
    flags = record["reml"].flag(), record["nodes"].count(1), record["has_theta"].flag()
    coefficients = read_own_coefficients(record, data, family.linear)
    if family.linear:
        factor = coefficients.covariance.factor
        changes = record["satterthwaite"].floats(None, len(factor), len(factor))
        rule = Satterthwaite(partial(Uncertainty, factor, changes))
        coefficients = replace(coefficients, small_sample=rule)
    groupings = list(map(_read_grouping, record["groupings"].each()))
    terms, roots, modes = [], [], []
    for entry in record["terms"].each(len(data.recipe.terms.random)):
        grouping = groupings[entry["grouping"].count(below=len(groupings))]
        design = read_design(entry["design"]).design
        terms.append(Effects(grouping, design, np.zeros(design.size)))
        roots.append(entry["root"].floats(design.size, None))
        modes.append(
            Modes(*(entry[key].floats(design.size, grouping.count) for key in Modes._fields))
        )
    directions = record["directions"].floats(len(coefficients.free), data.design.size)
    saved = Saved(modes, directions, list(map(_read_doubt, record["doubts"].each())))
    figures = record["noise"].number(), record["minimum"].number(), read_convergence(record)
    method = Method(family, *flags)
    return MixedLikelihood(data, method, family, coefficients, terms, roots, *figures, saved)


def _read_doubt(record: Record) -> tuple[str, type[GlmkitWarning]]:
    text, is_separation = record.each(2)
    return text.text(), SeparationWarning if is_separation.flag() else GlmkitWarning


def _grouping_facts(grouping: Grouping) -> Facts:
    nodes = list(map(expression_facts, grouping.nodes))
    shape = tuple(map(len, grouping.levels))
    cells = np.ravel_multi_index(tuple(grouping.cells), shape) if len(nodes) > 1 else None
    return {"factors": nodes, "levels": grouping.levels, "cells": cells}


def _read_grouping(record: Record) -> Grouping:
    nodes = tuple(map(read_expression, record["factors"].each()))
    levels = tuple(map(Record.levels, record["levels"].each(len(nodes))))
    shape = tuple(map(len, levels))
    keys = record["cells"].positions(prod(shape)) if len(nodes) > 1 else np.arange(shape[0])
    return Grouping(nodes, levels, np.array(np.unravel_index(keys, shape)))
