"""The families that mgcv names: those whose theta or power is estimated with the smoothness."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from glmkit.families import Family, Link, get_family
from glmkit.families.distributions import NegativeBinomial, negative_binomial
from glmkit.families.links import LOG
from glmkit.families.tweedie_family import lacks_power
from glmkit.models.negative_binomial.theta import ThetaLikelihood
from glmkit.models.tweedie.likelihood import FIRST_POWER, PowerLikelihood

_NEGATIVE_BINOMIAL = re.compile(
    r"(?:nb|negbin|negative[._ ]binomial)\s*(?:\(\s*(?:(?:theta\s*=\s*)?(\d[\d.]*))?,?(.*)\))?",
    re.IGNORECASE,
)


class GamFamily(NamedTuple):
    family: Family  # where the search starts, if it has a shape to be estimated
    estimated: str | None = None  # the name that asks for that estimate

    @property
    def options(self) -> dict[str, Any]:
        """As a call shows them, and as `update` gives them again."""
        if not self.estimated:
            return {"family": self.family}
        link = self.family.link
        return {"family": self.estimated, "link": None if link is LOG else link}


def gam_family(family: str | Family, link: str | Link | None) -> GamFamily:
    if isinstance(family, str) and (call := _NEGATIVE_BINOMIAL.fullmatch(family.strip())):
        link = get_family(f"poisson({call[2] or ''})", link).link
        if not call[1]:
            return GamFamily(ThetaLikelihood.family_at(1.0, link), "nb")
        family = negative_binomial(float(call[1]))
    if isinstance(family, str):
        family = re.sub(r"^\s*tw\b", "tweedie", re.sub(r"\bp\s*=", "power=", family))
    family = get_family(family, link)
    if lacks_power(family):
        return GamFamily(PowerLikelihood.family_at(FIRST_POWER, family.link), "tw")
    # The restricted likelihood has no room for the extra dispersion that MASS estimates.
    is_counts = isinstance(family, NegativeBinomial)
    return GamFamily(replace(family, dispersion=1.0) if is_counts else family)
