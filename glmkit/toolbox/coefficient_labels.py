"""Which coefficients a table or a picture shows, in what order, and under what labels."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from glmkit.arrays import Indices
from glmkit.errors import InputTypeError, OptionError, as_typed, listing, suggestion
from glmkit.formula.pieces import Columns
from glmkit.formula.syntax import names_in
from glmkit.formula.terms import prefixed
from glmkit.results.coefficients import Coefficients

# A string is never read as a pattern, since names such as log(x) and I(a*b) look like one.
Entry: TypeAlias = str | re.Pattern[str]
Entries: TypeAlias = Entry | Sequence[Entry]
Renaming: TypeAlias = Mapping[Any, str]  # by `Entry`


def coefficient_labels(
    fits: Sequence[Coefficients],
    keep: Entries | None,
    drop: Entries | None,
    rename: Renaming | None,
) -> dict[str, str]:
    """The label for each coefficient's name that is shown, in order.

    The choice is made for all the fits at once, so a row that is shown is whole.

    >>> import glmkit as gk
    >>> fit = gk.lm("mpg ~ log(wt) + factor(cyl)", gk.dataset("mtcars"))
    >>> coefficient_labels([fit._coefficients], ["cyl", "log(wt)"], None, {"factor(cyl)": "Size"})
    {'factor(cyl)6': 'Size 6', 'factor(cyl)8': 'Size 8', 'log(wt)': 'log(wt)'}
    """
    labels = _renamed(fits, {} if rename is None else rename)
    kept = labels if keep is None else _matches(fits, "keep", keep)
    dropped = set() if drop is None else set(_matches(fits, "drop", drop))
    return {name: labels[name] for name in kept if name not in dropped}


def coefficient_places(found: Coefficients, parm: Entries) -> Indices:
    """Of the coefficients that `parm` names, as `keep` would, each once."""
    places = {name: at for at, name in enumerate(found.names)}
    names = dict.fromkeys(_matches([found], "parm", parm))
    return np.array([places[name] for name in names], dtype=np.intp)


def labelled(tidy: pd.DataFrame, labels: Mapping[str, str]) -> pd.DataFrame:
    """The rows of a fit's `tidy` that have a label, in the labels' order and under them."""
    ranks = pd.Index(list(labels)).get_indexer(tidy["term"])
    rows = tidy.iloc[np.argsort(ranks, kind="stable")[np.count_nonzero(ranks < 0) :]]
    return rows.assign(term=[labels[name] for name in rows["term"]])


def entries(given: Any, option: str) -> list[Entry]:
    found = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    for entry in found:
        if not isinstance(entry.pattern if isinstance(entry, re.Pattern) else entry, str):
            raise InputTypeError(
                f"{option} takes names, or patterns from re.compile, not {as_typed(entry)}."
            )
    return found


def _matches(fits: Sequence[Coefficients], option: str, given: Entries) -> Iterator[str]:
    names = dict.fromkeys(name for fit in fits for name in fit.names)
    terms, variables = _column_groups(fits)
    for entry in entries(given, option):
        if isinstance(entry, re.Pattern):
            found = list(filter(entry.search, names))
        else:
            groups = terms.get(entry) or ([] if entry in names else variables.get(entry, []))
            found = [entry] * (entry in names)
            found += [fit.names[at] for fit, columns in groups for at in fit.places(columns)]
        if not found:
            raise _unmatched(fits, option, entry, [*variables, *terms, *names])
        yield from found


_Groups = dict[str, list[tuple[Coefficients, range]]]


def _column_groups(fits: Sequence[Coefficients]) -> tuple[_Groups, _Groups]:
    """Columns by their term's label or their own name; and main effects by the data they read."""
    terms: _Groups = defaultdict(list)
    variables: _Groups = defaultdict(list)
    for fit in fits:
        design = fit.design
        for column, name in enumerate(design.names):
            terms[name].append((fit, range(column, column + 1)))
        for term in design.columns:
            terms[term.label].append((fit, term.span))
            if len(term.pieces) == 1:
                for name in names_in(design.terms.variables[term.pieces[0].position]):
                    variables[name].append((fit, term.span))
    return terms, variables


def _renamed(fits: Sequence[Coefficients], rename: Renaming) -> dict[str, str]:
    """Every coefficient's label."""
    if not (isinstance(rename, Mapping) and all(isinstance(new, str) for new in rename.values())):
        raise InputTypeError(f"rename must be a dict of names to labels, not {as_typed(rename)}.")
    labels = {name: name for fit in fits for name in fit.names}
    if not rename:
        return labels
    known = dict.fromkeys(labels)
    for fit in fits:
        design = fit.design
        known |= dict.fromkeys(design.names)
        columns = {at: rename[name] for at, name in enumerate(design.names) if name in rename}
        for own, term in zip(design.terms.terms, design.columns, strict=True):
            parts = (p.variable.label + end for p in term.pieces for end in ("", *p.suffixes))
            known |= (keys := dict.fromkeys([term.label, *parts]))
            if keys.keys() & rename.keys():
                part = "" if term.label in rename else own.part
                renamed = (prefixed(part, label) for label in _column_labels(term, rename))
                columns = dict(zip(term.span, renamed, strict=True)) | columns
        for column, new in columns.items():
            # What comes before the column's name tells the linear predictors apart.
            old, places = design.names[column], fit.places(range(column, column + 1))
            names = (fit.names[at] for at in places)
            labels |= {name: name.removesuffix(old) + new for name in names if name.endswith(old)}
    labels |= {name: rename[name] for name in labels if name in rename}
    for entry in entries(rename, "rename"):
        if isinstance(entry, re.Pattern) and any(map(entry.search, labels.values())):
            labels = {name: entry.sub(rename[entry], label) for name, label in labels.items()}
        elif entry not in known:
            raise _unmatched(fits, "rename", entry, known)
    return labels


def _column_labels(term: Columns, rename: Renaming) -> list[str]:
    """A term's columns, with any new label for the term or for the variables and levels in it."""

    def part(variable: str, suffix: str) -> str:
        plain = f"{rename[variable]} {suffix}".strip() if variable in rename else variable + suffix
        return rename.get(variable + suffix, plain)

    variables = [piece.variable.label for piece in term.pieces]
    # The first variable's levels vary fastest.
    cells = (cell[::-1] for cell in product(*(piece.suffixes for piece in term.pieces[::-1])))
    if term.label in rename:
        return [part(term.label, ":".join(filter(None, cell))) for cell in cells]
    return [":".join(map(part, variables, cell)) for cell in cells]


def _unmatched(
    fits: Sequence[Coefficients], option: str, entry: Entry, known: Iterable[str]
) -> OptionError:
    terms = dict.fromkeys(term.label for fit in fits for term in fit.design.columns)
    hint = suggestion(entry, known) if isinstance(entry, str) else ""
    if not hint:
        hint = f" The terms are {listing(terms)}." * bool(terms)
        hint += " A string is a whole name; for a pattern, use re.compile." * isinstance(entry, str)
    return OptionError(f"{option} has {entry!r}, which matches no coefficient or term.{hint}")
