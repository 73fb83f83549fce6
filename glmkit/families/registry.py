"""Families and links by name."""

import re
from dataclasses import replace
from typing import TypeVar

from glmkit.errors import InputTypeError, OptionError, as_typed, listing, suggestion
from glmkit.families import distributions, links
from glmkit.families.family import Family
from glmkit.families.links import Link

Entry = TypeVar("Entry", Family, Link)

FAMILIES: dict[str, Family] = {}
LINKS: dict[str, Link] = {}

# R's own spellings: binomial(), binomial("probit"), binomial(link = "probit").
_R_CALL = re.compile(r"""([\w.]+)\s*\(\s*(?:link\s*=\s*)?["']?([^"'()\s]*)["']?\s*\)""")


def _key(name: str) -> str:
    return name.strip().lower().replace("_", ".")


def register(entry: Family | Link) -> None:
    """Make a family or a link known by its name. Built-in names cannot be taken.

    >>> import numpy as np, glmkit as gk
    >>> gk.families.register(
    ...     gk.families.Link("log2", np.log2, np.exp2, lambda e: np.log(2) * 2**e, (0, np.inf))
    ... )
    >>> gk.glm("carb ~ wt", gk.dataset("mtcars"), family="poisson", link="log2").family
    <family poisson, link log2>
    """
    if not isinstance(entry, Family | Link):
        raise InputTypeError(f"register takes a Family or a Link, not {type(entry).__name__}.")
    table: dict = FAMILIES if isinstance(entry, Family) else LINKS
    if _key(entry.name) in _BUILT_IN:
        raise OptionError(f"{entry.name!r} is built in; give yours another name.")
    table[_key(entry.name)] = entry


def _look_up(what: str, name: object, table: dict[str, Entry]) -> Entry:
    if not isinstance(name, str):
        raise InputTypeError(f"{what} must be a name or a {what.title()}, not {as_typed(name)}.")
    if _key(name) not in table:
        known = [entry.name for entry in table.values()]
        raise OptionError(
            f"There is no {what} {name!r}.{suggestion(name, known)} Known: {listing(known, 20)}."
        )
    return table[_key(name)]


def get_link(link: str | Link) -> Link:
    """The link of that name.

    >>> import glmkit as gk
    >>> gk.families.get_link("logit")
    <link logit>
    """
    return link if isinstance(link, Link) else _look_up("link", link, LINKS)


def get_family(family: str | Family, link: str | Link | None = None) -> Family:
    """The family of that name, with `link` in place of its default.

    >>> import glmkit as gk
    >>> gk.families.get_family('binomial(link = "probit")')
    <family binomial, link probit>
    """
    if isinstance(family, str) and (call := _R_CALL.fullmatch(family.strip())):
        if call[2] and link is not None:
            raise OptionError(f"The link is given twice: in {family!r} and as link={link!r}.")
        family, link = call[1], call[2] or link
    if not isinstance(family, Family):
        family = _look_up("family", family, FAMILIES)
    if link is None or get_link(link) is family.link:
        return family
    return replace(family, link=get_link(link), relinked=True)


def _quasi(family: Family) -> Family:
    return replace(family, name=f"quasi{family.name}", dispersion=None, log_density=None)


_families = [entry for entry in vars(distributions).values() if isinstance(entry, Family)]
_families += [_quasi(distributions.BINOMIAL), _quasi(distributions.POISSON)]
FAMILIES.update({_key(family.name): family for family in _families})
LINKS.update({link.name: link for link in vars(links).values() if isinstance(link, Link)})
_BUILT_IN = frozenset([*FAMILIES, *LINKS])
