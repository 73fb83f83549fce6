"""Which of the toolbox's methods a model has, and why it lacks the others."""

from collections.abc import Callable
from enum import Enum
from functools import wraps
from typing import Any, TypeVar, cast

from glmkit.errors import InputTypeError, UnsupportedError, as_typed

Method = TypeVar("Method", bound=Callable[..., Any])


class Part(Enum):
    """What a model can supply. The value is the usual reason for a model that does not."""

    COEFFICIENTS = "It has no coefficient for each column. predict() shows what it does."
    COVARIANCE = "Its estimates have no covariance, so no errors. Those of glm() and multinom() do."
    LIKELIHOOD = (
        "It does not maximise a likelihood of the response, on which tests and checks rest. "
        "Use glm() or multinom(), or compare predictions on new rows."
    )
    SCORES = "A sandwich needs the scores of a likelihood at its maximum. Use glm() or multinom()."
    WORKING_MODEL = "It is not one weighted regression on the columns, as lm() and glm() are."
    PREDICTIONS = 'It predicts no mean or probability. predict(type="score") gives what it has.'
    LINEAR_PREDICTORS = "It has no linear predictor with errors. Use predict() on rows of your own."


NEEDS: dict[str, tuple[Part, ...]] = {}  # by the name of each method or function of the toolbox


def needs(*parts: Part) -> Callable[[Method], Method]:
    """Refuses a fit, which is the first argument, that lacks one of these parts."""

    def decorate(method: Method) -> Method:
        NEEDS[method.__name__] = parts

        @wraps(method)
        def checked(fit: Any, *arguments: Any, **options: Any) -> Any:
            require(fit, method.__name__)
            return method(fit, *arguments, **options)

        return cast(Method, checked)

    return decorate


def refusal(model: type, method: str) -> str | None:
    """Why a class of fit does not have a method of the toolbox, if it does not."""
    reasons, parts = model._REFUSALS, model._PARTS  # type: ignore[attr-defined]
    lacking = (reasons.get(part, part.value) for part in NEEDS[method] if part not in parts)
    return reasons.get(method) or next(lacking, None)


def require(fit: Any, method: str) -> None:
    if not hasattr(fit, "_PARTS"):
        hint = " Give each as its own argument, as in *fits." * isinstance(fit, list | tuple)
        raise InputTypeError(f"{method} takes fits, such as lm gives, not {as_typed(fit)}.{hint}")
    if reason := refusal(type(fit), method):
        name = fit._call.function.__name__
        raise UnsupportedError(f"{method} is not valid for a fit of {name}. {reason}")


def require_option(fit: Any, call: str) -> None:
    """The model's `_REFUSALS` may have a reason under such a call as 'robust("CR2")'."""
    if reason := fit._REFUSALS.get(call):
        name = fit._call.function.__name__
        raise UnsupportedError(f"{call} is not valid for this fit of {name}. {reason}")
