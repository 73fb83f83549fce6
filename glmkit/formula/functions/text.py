"""Functions of text, worked out once for each distinct string."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from glmkit.formula.functions.arguments import MAX_LEVELS, Argument, Site
from glmkit.formula.functions.levels import as_strings, labels_of, numbers_by_level, to_factor
from glmkit.formula.functions.table import function
from glmkit.formula.values import Numeric, Value

_EDITS: dict[str, Callable[[str], str]] = {
    "toupper": str.upper,
    "tolower": str.lower,
    "trimws": str.strip,
    "as.character": str,
}


@function(*_EDITS)
def edited(site: Site, x: Argument) -> Value:
    factor, edit = to_factor(site, x), _EDITS[site.node.function.rpartition(":")[2]]
    return as_strings(factor.codes, list(map(edit, labels_of(factor))))


@function("substr")
def substring(site: Site, x: Argument, start: int, stop: int) -> Value:
    factor, part = to_factor(site, x), slice(max(start - 1, 0), max(stop, 0))
    return as_strings(factor.codes, [label[part] for label in labels_of(factor)])


@function("nchar")
def characters(site: Site, x: Argument) -> Value:
    factor = to_factor(site, x)
    return Numeric(numbers_by_level(factor, list(map(len, labels_of(factor)))), integer=True)


@function("paste")
def paste(site: Site, x: Argument, *more: Argument, sep: str = " ") -> Value:
    site.check_lengths(x, *more)
    codes, labels = np.array(0), [""]
    for position, part in enumerate([x, *more]):
        factor = to_factor(site, part)
        endings = [(sep if position else "") + label for label in ["NA", *labels_of(factor)]]
        pairs = codes * len(endings) + factor.codes.astype(np.intp) + 1
        codes, seen = pd.factorize(np.reshape(pairs, -1))
        codes = codes.reshape(np.shape(pairs))
        site.limit(len(seen), MAX_LEVELS, "levels")
        labels = [labels[i // len(endings)] + endings[i % len(endings)] for i in seen.tolist()]
    return as_strings(codes, labels)


@function("paste0")
def paste0(site: Site, x: Argument, *more: Argument) -> Value:
    return paste(site, x, *more, sep="")
