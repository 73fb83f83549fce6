"""R's lm and glm for Python: an R formula in, R's numbers and summary out."""

import lazy_loader

# These two load now, so that a first fit pays for no import. The rest load on first use.
from glmkit.models.generalised.fit import glm as glm
from glmkit.models.linear.fit import lm as lm

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
