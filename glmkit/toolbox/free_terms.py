"""The terms that `free=` spares from a penalty, and how factors are coded beside them."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from glmkit.errors import FormulaError, InputTypeError, OptionError, listing, suggestion
from glmkit.formula.syntax import parse
from glmkit.formula.terms import Term, TermKey, Terms, formula_of, terms_of_side
from glmkit.sources.model_data import ModelData
from glmkit.sources.recipe import ResponseKind
from glmkit.toolbox.call import Request

NOTHING_PENALISED = "Every term is free, so there is nothing to penalise. Use glm()."


def free_terms(terms: Terms, free: Any) -> tuple[TermKey, ...]:
    """The terms that `free=` names, by one label or by several."""
    if free is None:
        return ()
    labels = list(free) if np.iterable(free) and not isinstance(free, str) else [free]
    if not all(isinstance(label, str) for label in labels):
        raise InputTypeError(f"free must be a term's label or a list of them, not {free!r}.")
    return tuple(dict.fromkeys(key for label in labels for key in _named_terms(terms, label)))


def _named_terms(terms: Terms, label: str) -> list[TermKey]:
    try:
        keys = list(terms_of_side(parse(label)).by_key)
    except FormulaError:
        keys = []
    if keys and all(key in terms.by_key for key in keys):
        return keys
    known = [term.label for term in terms.terms]
    hint = suggestion(label, known) or f" Its terms are {listing(known)}." * bool(known)
    raise OptionError(f"free names {label!r}, which is not a term of {terms.text}.{hint}")


def free_option(terms: Terms, free: Iterable[TermKey]) -> str | None:
    """As a call keeps it, and `free_terms` reads it."""
    return " + ".join(terms.by_key[key].label for key in free) or None


def encode_penalised(
    request: Request, response: ResponseKind, free: Iterable[TermKey], wide: bool = False
) -> ModelData:
    """A penalised term has a column for every level, and the free terms are coded as if alone.

    So no fit depends on which level is first, and no free column is redundant.
    """
    terms, free = request.terms, frozenset(free)
    in_free = frozenset().union(*free)
    # An update may bring terms that were recoded for other free terms.
    may_be_recoded = not all(all(term.contrasted) for term in terms.terms)
    if free or may_be_recoded:
        keys = sorted(terms.by_key, key=len)
        usual = _contrasted(_alone(terms, keys) if may_be_recoded else terms)
        # A free factor that was given contrasts keeps them in every term.
        uncontrasted = in_free.difference(request.contrasts or ())
        coding = {key: usual[key] - uncontrasted for key in keys}
        coding |= _contrasted(_alone(terms, [key for key in keys if key in free]))
        if not terms.intercept:
            # The first factor stands for the intercept, so it must be a free one if there is any.
            keys.sort(key=lambda key: key not in free)
        recoded = (_coded(terms, key, coding[key]) for key in keys)
        request = replace(request, terms=replace(terms, terms=tuple(recoded)))
    return request.encode(response, frozenset(terms.labels) - in_free, wide=wide)


def _alone(terms: Terms, keys: Iterable[TermKey]) -> Terms:
    return formula_of(None, [terms.product(key).variables for key in keys], True)


def _contrasted(terms: Terms) -> dict[TermKey, set[str]]:
    """For each term, the variables that have contrasts in it."""
    return {
        key: {terms.labels[at] for at in compress(term.variables, term.contrasted)}
        for key, term in terms.by_key.items()
    }


def _coded(terms: Terms, key: TermKey, contrasted: set[str]) -> Term:
    term = terms.by_key[key]
    return replace(term, contrasted=tuple(terms.labels[at] in contrasted for at in term.variables))
