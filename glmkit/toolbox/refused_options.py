"""Options that a model refuses, though it has the method that takes them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from glmkit.errors import UnsupportedError

if TYPE_CHECKING:
    from glmkit.toolbox.fit import Fit


def require_option(fit: Fit, call: str) -> None:
    """The model's `_REFUSALS` may have a reason under such a call as 'robust("CR2")'."""
    if reason := fit._REFUSALS.get(call):
        name = fit._call.function.__name__
        raise UnsupportedError(f"{call} is not valid for this fit of {name}. {reason}")
