"""What to tell someone whose formula names a function or a variable that it cannot reach."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

from glmkit.errors import FormulaError, suggestion
from glmkit.formula.callers import visible_variables
from glmkit.formula.deparse import deparse
from glmkit.formula.diagnosis import unknown_name
from glmkit.formula.frames import Data
from glmkit.formula.functions import FUNCTIONS
from glmkit.formula.syntax import Call, Name

_CLUSTERS = "For errors that allow for dependence within groups, call robust(cluster=) on the fit."
# Functions of R, its packages and patsy that people bring with them.
_ADVICE = {
    "s te ti": (
        "A penalised smooth is fitted by gam(), as a term of its own. ns(x, df = 4) is a spline "
        "of fixed flexibility, for any model."
    ),
    "t2 lo pspline cs ps pb bbs": "The penalised smooths are s(), te() and ti(), in gam().",
    "rcs cr nsk": "The natural cubic spline is ns(x, df = 4), with knots of its own choosing.",
    "pol": "Write poly(x, 2, raw = TRUE).",
    "Surv strata frailty tt": "Survival models and conditional likelihoods are not fitted.",
    "Error": "Error strata are not fitted. In lmer(), write Error(a/b) as (1 | a/b).",
    "cluster": f"Leave the term out. {_CLUSTERS}",
    "lag lead shift L l f d": (
        "Make it a column first, with the frame's own shift(), in time order and within any groups."
    ),
    "sunab": "Cohorts' effects are not aggregated. i(cohort, i.period, ref2 = -1) gives each one.",
    "sw sw0 csw csw0 mvsw": "Fit each model with update(), and tabulate them with compare().",
    "weights": "Give the weights as the option weights=.",
    "logit": "Write qlogis(p).",
    "expit invlogit inv.logit": "Write plogis(x).",
    "ln": "The natural logarithm is log(x).",
    "exp2 exp10": "Write the power with ^, as in I(10^x).",
    "re random": "Write a random intercept as (1 | group), in lmer() or glmer().",
    # These are not slips, though each is spelled much like a function that does something else.
    "dnorm colMeans colSums rowsum rollmean ntile qcut order nlevels rescale mi se": (
        "Make it a column of the data first, or pass a function of your own in context=."
    ),
    "if_else case_when": "Write ifelse(test, yes, no).",
    "year month day hour": 'Write as.numeric(format(t, "%Y")), or "%m", "%d" or "%H".',
}
_LACKING = {name: advice for names, advice in _ADVICE.items() for name in names.split()}
_METHODS = {"std": "sd", "isna": "is.na", "isnull": "is.na", "diff": ""}  # in R's words


def unknown_function(node: Call, data: Data, context: Mapping[str, Any]) -> FormulaError:
    """The error for a call that is neither in the table of functions nor in the context."""
    name = node.function
    if name in ("&&", "||"):
        return FormulaError(f"{name} is for single values: use {name[0]} on columns.")
    if name == "~":
        return FormulaError("~ belongs between a formula's sides alone. Write ! for 'not'.")
    if not any(character.isalpha() for character in name) or name.startswith("%"):
        return FormulaError(f"The operator {name} cannot be used inside a variable.")
    return FormulaError(f"There is no function {name!r}.{_remedy(node, data, context)}")


def _remedy(node: Call, data: Data, context: Mapping[str, Any]) -> str:
    name, visible = node.function, visible_variables()[0]
    if name in context:
        return f" The entry in context= is a {type(context[name]).__name__}."
    if callable(visible.get(name)):
        return f" A formula does not see your functions: pass context={{{name!r}: {name}}}."
    if advice := _LACKING.get(name.rpartition("::")[2]):
        return f" {advice}"
    owner, _, method = name.rpartition(".")
    first = owner.partition(".")[0]
    if isinstance(visible.get(first), ModuleType) and first not in data:
        if hasattr(visible.get(owner), method):
            return f" To use it, pass context={{{name!r}: {name}}}."
    elif owner and (owner in data or first in data or first in visible):
        function = _METHODS.get(method, method)
        if owner in data and function in FUNCTIONS and not node.args:
            return f" A formula has no methods: write {function}({deparse(Name(owner))})."
        return " A formula has no methods: make it a column of the data first."
    known = [*FUNCTIONS, *(key for key, entry in context.items() if callable(entry))]
    return f"{suggestion(name, known)} A function of your own goes in context=."


def unknown_variable(name: str, data: Data) -> FormulaError:
    """As `unknown_name`, with a word on a variable of the caller's that has the name."""
    error, value = unknown_name(name, data), visible_variables()[0].get(name)
    if value is None or callable(value) or isinstance(value, ModuleType):
        return error
    return FormulaError(
        f"{error} Your own variable {name} is not seen when there is data: fit with "
        f"context={{{name!r}: {name}}} if it is a constant, or else make it a column of the data."
    )
