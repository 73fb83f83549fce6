"""R's lm and glm for Python: an R formula in, R's numbers and summary out."""

import lazy_loader

# These two load now, so that a first fit pays for no import. The rest load on first use.
from glmkit.models.generalised.fit import glm as glm
from glmkit.models.linear.fit import lm as lm
from glmkit.toolbox import other_names

__version__ = "0.1.0"

_look_up, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = other_names.with_other_names(_look_up)
