"""The fit of a family beside absorbed factors."""

from glmkit.engine.absorbed.fitting import AbsorbedEstimate, fit_absorbed
from glmkit.engine.absorbed.likelihood import Observations

__all__ = ["AbsorbedEstimate", "Observations", "fit_absorbed"]
