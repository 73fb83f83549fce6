"""Families and links by name."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from inspect import signature
from typing import Any, TypeVar

from glmkit.errors import InputTypeError, OptionError, as_typed, check_choice, listing, suggestion
from glmkit.families import distributions, links
from glmkit.families.family import Family
from glmkit.families.links import Link
from glmkit.families.quasi_families import QUASI_BASES, quasi_of
from glmkit.families.tweedie_family import tweedie

Entry = TypeVar("Entry", Family, Link)

FAMILIES: dict[str, Family] = {}
LINKS: dict[str, Link] = {}

# R's own spellings: binomial(), binomial("probit"), quasi(link = log, variance = "mu(1-mu)").
_R_CALL = re.compile(r"([\w.]+)\s*\((.*)\)", re.DOTALL)


def key_of(name: str) -> str:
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
    if key_of(entry.name) in BUILT_IN:
        raise OptionError(f"{entry.name!r} is built in; give yours another name.")
    table[key_of(entry.name)] = entry


def _look_up(what: str, name: object, table: dict[str, Entry], more: Iterable[str] = ()) -> Entry:
    if not isinstance(name, str):
        raise InputTypeError(f"{what} must be a name or a {what.title()}, not {as_typed(name)}.")
    if key_of(name) not in table:
        known = [*(entry.name for entry in table.values()), *more]
        raise OptionError(
            f"There is no {what} {name!r}.{suggestion(name, known)} Known: {listing(known, 20)}."
        )
    return table[key_of(name)]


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
        family, link = _called(call[1], call[2], link)
    elif isinstance(family, str) and key_of(family) in _MAKERS:
        family, link = _called(family, "", link)
    if not isinstance(family, Family):
        family = _look_up("family", family, FAMILIES, _MAKERS)
    if link is None or get_link(link) is family.link:
        return family
    return replace(family, link=get_link(link), relinked=True)


def _called(name: str, text: str, link: str | Link | None) -> tuple[str | Family, Any]:
    """The family and the link of a call in R, whose arguments are `text`."""
    maker = None if key_of(name) in FAMILIES else _MAKERS.get(key_of(name))
    known = list(dict.fromkeys([*(signature(maker).parameters if maker else ()), "link"]))
    pairs = [part.rpartition("=") for part in re.sub(r"""[\s"']""", "", text).split(",") if part]
    given: dict[str, Any] = {key: _value(value) for key, _, value in pairs if key}
    unnamed = (_value(value) for key, _, value in pairs if not key)
    given |= zip([key for key in known if key not in given], unnamed, strict=False)
    if len(given) < len(pairs) or not given.keys() <= {*known}:
        raise OptionError(f"{name}({text}) cannot be read: its arguments are {listing(known)}.")
    if "link" in given and link is not None:
        raise OptionError(f"The link is given twice: in {name}({text}) and as link={link!r}.")
    link = given.pop("link", link)
    return maker(**given) if maker else name, link


def _value(text: str) -> str | float:
    return float(text) if re.fullmatch(r"\d+\.?\d*", text) else text


def quasi(link: str | Link = "identity", variance: str = "constant") -> Family:
    """R's `quasi`: a link and a variance, with an estimated dispersion and no likelihood.

    `variance` is "constant", "mu(1-mu)", "mu", "mu^2" or "mu^3".

    >>> import glmkit as gk
    >>> family = gk.families.quasi(link="log", variance="mu^2")
    >>> round(gk.glm("count ~ spray", gk.dataset("InsectSprays"), family).dispersion, 3)
    0.288
    """
    check_choice("variance", variance, QUASI_BASES)
    family = quasi_of(QUASI_BASES[variance])
    plain = replace(family, name="quasi", link=links.IDENTITY, variance_name=variance)
    return get_family(plain, link)


_MAKERS: dict[str, Callable[..., Family]] = {"quasi": quasi, "tweedie": tweedie}
_families = [entry for entry in vars(distributions).values() if isinstance(entry, Family)]
_families += [quasi_of(distributions.BINOMIAL), quasi_of(distributions.POISSON)]
FAMILIES.update({key_of(family.name): family for family in _families})
LINKS.update({link.name: link for link in vars(links).values() if isinstance(link, Link)})
BUILT_IN = frozenset([*FAMILIES, *LINKS])
