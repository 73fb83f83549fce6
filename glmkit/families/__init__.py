"""Error distributions and link functions, in a registry that users can extend."""

from glmkit.families.distributions import negative_binomial
from glmkit.families.family import Family
from glmkit.families.links import Link
from glmkit.families.registry import get_family, get_link, quasi, register
from glmkit.families.tweedie_family import tweedie

__all__ = [
    "Family",
    "Link",
    "get_family",
    "get_link",
    "negative_binomial",
    "quasi",
    "register",
    "tweedie",
]
