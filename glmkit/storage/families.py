"""Families and links by name. Those of the user's own making are asked for on load."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from glmkit.errors import MissingCodeError
from glmkit.families.distributions import NegativeBinomial, negative_binomial
from glmkit.families.family import Family
from glmkit.families.links import Link
from glmkit.families.quasi_families import QUASI_BASES
from glmkit.families.registry import BUILT_IN, FAMILIES, LINKS, key_of, quasi
from glmkit.families.tweedie_family import tweedie
from glmkit.storage.record import Facts, Record

Entry = TypeVar("Entry", Family, Link)
_MAKERS = {"negative.binomial": negative_binomial, "tweedie": tweedie}


def family_facts(family: Family) -> Facts:
    link = family.link
    known = LINKS.get(link.name) if link.name in BUILT_IN else None
    return {
        "name": family.name,
        "distribution": _distribution(family),
        "parameter": family.parameter,
        "dispersion": family.dispersion,
        "link": link.name,
        "own_link": known is None or not _is_same(known.inverse, link.inverse),
        "default_link": not family.relinked,
        **({"variance": family.variance_name, "since": 2} if family.variance_name else {}),
    }


def _distribution(family: Family) -> str | None:
    """The built-in that the family was made from. A user's own may have taken any name."""
    key = key_of(family.name)
    known = FAMILIES.get(key) if key in BUILT_IN else None
    if family.parameter is not None and (key == "tweedie" or type(family) is NegativeBinomial):
        key = key if key == "tweedie" else "negative.binomial"
        known = _MAKERS[key](family.parameter)
    elif family.variance_name in QUASI_BASES:
        key, known = "quasi", quasi(variance=family.variance_name)
    if known is None or type(known) is not type(family):
        return None
    parts = ("variance", "deviance", "log_density")
    return key if all(_is_same(getattr(known, p), getattr(family, p)) for p in parts) else None


def _is_same(first: Any, second: Any) -> bool:
    """Partial functions are equal only to themselves, so they are compared by their parts."""
    parts = [(getattr(f, "func", f), getattr(f, "args", ())) for f in (first, second)]
    return parts[0] == parts[1]


def read_family(record: Record) -> Family:
    name, link_name = record["name"].text(), record["link"].text()
    distribution = record["distribution"].maybe(Record.choice, [*FAMILIES, *_MAKERS, "quasi"])
    if distribution is None:
        family = _own(Family, name, FAMILIES, record.context)
    elif distribution in _MAKERS:
        family = _MAKERS[distribution](record["parameter"].number())
    elif distribution == "quasi":
        family = quasi(variance=record["variance"].choice(QUASI_BASES))
    else:
        family = FAMILIES[distribution]
    if not record["own_link"].flag():
        link = LINKS[record["link"].choice(LINKS)]
    elif distribution is None and family.link.name == link_name:
        link = family.link
    else:
        link = _own(Link, link_name, LINKS, record.context)
    return replace(
        family,
        name=name,
        link=link,
        dispersion=record["dispersion"].maybe(Record.number),
        relinked=not record["default_link"].flag(),
    )


def _own(
    kind: type[Entry], name: str, table: dict[str, Entry], context: Mapping[str, Any]
) -> Entry:
    registered = None if key_of(name) in BUILT_IN else table.get(key_of(name))
    for found in (context.get(name), registered):
        if isinstance(found, kind):
            return found
    raise MissingCodeError(
        f"The fit has your own {kind.__name__} {name!r}, and a saved fit holds no code. Register "
        f"it, or give it again, as in load(path, context={{{name!r}: ...}})."
    )
