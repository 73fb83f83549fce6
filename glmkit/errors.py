"""Every error and warning that glmkit raises on purpose."""

import difflib
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from inspect import currentframe
from math import inf
from numbers import Real
from types import FrameType
from typing import Any

import numpy as np


class GlmkitError(Exception):
    """The base of every error that glmkit raises on purpose.

    >>> import glmkit as gk
    >>> try:
    ...     gk.lm("mpg ~ weight", gk.dataset("mtcars"))
    ... except gk.GlmkitError as error:
    ...     print(type(error).__name__)
    FormulaError
    """


class FormulaError(GlmkitError, ValueError):
    """The formula cannot be read, or names something that does not exist.

    >>> import glmkit as gk
    >>> gk.lm("dist ~ sped", gk.dataset("cars"))
    Traceback (most recent call last):
    glmkit.errors.FormulaError: ... Did you mean 'speed'?...
    """


class DataError(GlmkitError, ValueError):
    """The data cannot give the model that was asked for.

    >>> import glmkit as gk
    >>> gk.glm("Species ~ Petal.Width", gk.dataset("iris"), family="binomial")
    Traceback (most recent call last):
    glmkit.errors.DataError: ...Species...
    """


class NoValidMeansError(DataError):
    """No coefficients keep every mean in the family's range."""


class UnseenLevelError(DataError):
    """New rows have a level that the training rows did not."""


class UnsolvedError(DataError):
    """A linear program, such as the one that decides separation, could not be solved."""


class OptionError(GlmkitError, ValueError):
    """An argument has a value that the call does not take.

    >>> import glmkit as gk
    >>> gk.lm("dist ~ speed", gk.dataset("cars")).confint(level=95)
    Traceback (most recent call last):
    glmkit.errors.OptionError: level must lie between 0 and 1, such as 0.95, not 95.
    """


class InputTypeError(GlmkitError, TypeError):
    """An argument is the wrong kind of object.

    >>> import glmkit as gk
    >>> gk.lm("dist ~ speed", gk.dataset("cars"), context=[])
    Traceback (most recent call last):
    glmkit.errors.InputTypeError: context must be a dict, not a list.
    """


class UnsupportedError(InputTypeError, AttributeError):
    """The method is not valid for this kind of model.

    >>> import glmkit as gk
    >>> gk.ridge("mpg ~ wt + hp", gk.dataset("mtcars")).drop1()
    Traceback (most recent call last):
    glmkit.errors.UnsupportedError: drop1 is not valid for a fit of ridge. ...
    """


class LimitError(GlmkitError, ValueError):
    """The input is past one of the stated limits.

    >>> import glmkit as gk
    >>> gk.lm("dist ~ poly(speed, 500)", gk.dataset("cars"))
    Traceback (most recent call last):
    glmkit.errors.LimitError: ...poly...
    """


class SavedFitError(GlmkitError, ValueError):
    """A fit cannot be saved, or a file is not a whole saved fit that this release can read.

    >>> import glmkit as gk
    >>> gk.load(gk.__file__)
    Traceback (most recent call last):
    glmkit.errors.SavedFitError: ...
    """


class MissingCodeError(SavedFitError):
    """A saved fit needs a function, family or link of the user's that `load` was not given.

    >>> import tempfile
    >>> import glmkit as gk
    >>> fit = gk.lm("dist ~ half(speed)", gk.dataset("cars"), context={"half": lambda x: x / 2})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/cars.glmkit")
    ...     gk.load(f"{folder}/cars.glmkit")
    Traceback (most recent call last):
    glmkit.errors.MissingCodeError: ...half...
    """


class MissingPackageError(GlmkitError, ImportError):
    """The call needs an optional package that is not installed."""


class NoBoundaryError(GlmkitError, AttributeError):
    """The classifier has no one w: it has more than two classes, or is not linear."""


class OtherNameError(GlmkitError, AttributeError):
    """The name is another library's for something that glmkit has."""


class GlmkitWarning(UserWarning):
    """The base of every warning that glmkit gives.

    >>> import warnings
    >>> import glmkit as gk
    >>> with warnings.catch_warnings(action="error", category=gk.GlmkitWarning):
    ...     gk.lm("dist ~ speed", gk.dataset("cars")).nobs
    50
    """


class ConvergenceWarning(GlmkitWarning):
    """The fit stopped before it reached the optimum.

    >>> import warnings
    >>> import glmkit as gk
    >>> with warnings.catch_warnings(action="error"):
    ...     gk.perceptron("y ~ x", {"x": [1, 2, 3], "y": ["a", "b", "a"]})
    Traceback (most recent call last):
    glmkit.errors.ConvergenceWarning: ...
    """


class SeparationWarning(GlmkitWarning):
    """Some coefficients are infinite: the predictors tell some responses exactly.

    >>> import warnings
    >>> import glmkit as gk
    >>> with warnings.catch_warnings(action="error"):
    ...     gk.glm("y ~ x", {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}, family="binomial")
    Traceback (most recent call last):
    glmkit.errors.SeparationWarning: Separation: ...
    """


class BoundaryWarning(GlmkitWarning):
    """The optimum puts some fitted means on the edge of their valid range.

    >>> import warnings
    >>> import glmkit as gk
    >>> with warnings.catch_warnings(action="error"):
    ...     gk.glm_nb("y ~ 1", {"y": [4, 5, 5, 6]})
    Traceback (most recent call last):
    glmkit.errors.BoundaryWarning: ...
    """


class NonIntegerWarning(GlmkitWarning):
    """A family for counts was given fractions.

    >>> import warnings
    >>> import glmkit as gk
    >>> with warnings.catch_warnings(action="error"):
    ...     gk.glm("mpg ~ wt", gk.dataset("mtcars"), family="poisson")
    Traceback (most recent call last):
    glmkit.errors.NonIntegerWarning: The response mpg has values that are not whole...
    """


class LookalikeWarning(GlmkitWarning):
    """Two levels of a text column differ only in case, spaces, stray punctuation or encoding.

    >>> import warnings
    >>> import glmkit as gk
    >>> with warnings.catch_warnings(action="error"):
    ...     gk.lm("y ~ g", {"g": ["a", "a ", "b", "b"], "y": [1, 2, 3, 5]})
    Traceback (most recent call last):
    glmkit.errors.LookalikeWarning: ...
    """


Concerns = list[tuple[str, type[GlmkitWarning]]]  # told both as warnings and in the summary


def caller() -> tuple[FrameType, int]:
    """The nearest frame outside glmkit, and how many calls away it is."""
    frame, depth = currentframe(), 0
    assert frame
    while frame.f_back and _is_ours(frame):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


_FOLDER = caller.__code__.co_filename.removesuffix("errors.py")


def _is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_FOLDER)


def warn(message: str, category: type[GlmkitWarning]) -> None:
    """Warn at the user's own line, however deep in glmkit the cause was found."""
    if (heard := _heard.get()) is None:
        warnings.warn(message, category, stacklevel=caller()[1])
    else:
        heard.append((message, category))


_heard: ContextVar[Concerns | None] = ContextVar("heard", default=None)


@contextmanager
def collected_warnings() -> Iterator[Concerns]:
    """This thread's warnings go to a list. `catch_warnings` would act on every thread."""
    token = _heard.set(heard := Concerns())
    try:
        yield heard
    finally:
        _heard.reset(token)


def suggestion(name: str, known: Iterable[str]) -> str:
    """' Did you mean ...?' for the known name nearest to `name`, or '' when none is near."""
    folded = {candidate.strip().casefold(): candidate for candidate in known}
    word = name.strip().casefold()
    nearest = difflib.get_close_matches(word, folded, n=1, cutoff=0.75)
    # Swapped letters make a short name look far from the one that was meant.
    nearest = nearest or [other for other in folded if sorted(other) == sorted(word)]
    return f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""


def listing(items: Iterable[object], most: int = 6) -> str:
    """The first few items, comma-separated, and a count of the rest."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


_PLAIN = (str, int, np.bool_, np.integer, type(None))  # an array would compare cell by cell
_LARGEST_ALPHA = 0.2


def check_choice(option: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not one of an option's choices."""
    if not isinstance(value, _PLAIN) or value not in choices:
        allowed = ", ".join(map(repr, choices))
        raise OptionError(f"{option} must be one of {allowed}, not {as_typed(value)}.")


def check_level(level: object) -> float:
    """Refuse a confidence level that is not a probability, or is plainly a test's alpha."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise OptionError(f"level must lie between 0 and 1, such as 0.95, not {as_typed(level)}.")
    if (share := float(level)) <= _LARGEST_ALPHA:
        raise OptionError(
            f"level is the interval's coverage, such as 0.95, and not alpha: {share:g} would "
            f"give a {100 * share:g}% interval. For that alpha, write level={1 - share:.10g}."
        )
    return share


def check_flag(option: str, value: object) -> bool:
    """Refuse what is only truthy, such as the text "FALSE"."""
    if not isinstance(value, bool | np.bool_):
        raise OptionError(f"{option} must be True or False, not {as_typed(value)}.")
    return bool(value)


def check_positive(option: str, value: Any, or_zero: bool = False) -> float:
    """Refuse anything but a finite number above zero."""
    if not (_is_number(value) and (value > 0 or (or_zero and value == 0))):
        wanted = f"{'zero or ' * or_zero}a positive number"
        raise OptionError(f"{option} must be {wanted}, not {as_typed(value)}.")
    return float(value)


def check_whole(option: str, value: Any, least: int = 1) -> int:
    """Refuse anything but a whole number of `least` or more."""
    if not (_is_number(value) and value >= least and value % 1 == 0):
        raise OptionError(
            f"{option} must be a whole number, {least} or more, not {as_typed(value)}."
        )
    return int(value)


def check_count(option: str, value: Any, least: int, most: int) -> int:
    """As `check_whole`, up to a limit that depends on the fit."""
    if (count := check_whole(option, value, least)) > most:
        raise LimitError(f"{option} is limited to {most:,} for this fit, not {count:,}.")
    return count


def random_generator(seed: Any) -> "np.random.Generator":
    """Refuse a seed that NumPy does not take."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise OptionError(f"seed must be a whole number, zero or more, not {seed!r}.") from None


def _is_number(value: Any) -> bool:
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    return is_real and -inf < value < inf and int(abs(value)) <= sys.float_info.max


def as_typed(value: object) -> str:
    """A value for a message. A frame or anything else that is long is named by its type."""
    text = str(value) if isinstance(value, Real) else repr(value)
    if len(text) <= 80 and "\n" not in text:
        return text
    return f"{text[:60]}..." if isinstance(value, str | Real) else f"a {type(value).__name__}"
