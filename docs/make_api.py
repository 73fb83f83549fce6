"""Write api.md and models.md, beside this file, from glmkit's public names."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import glmkit as gk
from glmkit.immutable import cached
from glmkit.report.table import Table
from glmkit.toolbox.saving import model_named
from glmkit.toolbox.support import NEEDS, refusal

HEAD = """# API reference

Made from the docstrings by `python docs/make_api.py`. `help()` on a name also shows its example.
The exception classes are in [Errors, warnings and limits](errors.md).

[Functions](#functions) · [Fits](#fits) · [Tables](#tables) · [Families](#families) ·
[Kernels](#kernels)"""
FITS = """Each heading names the functions whose fits have the attributes and methods below it.
[Models and methods](models.md) says which of the first group each model refuses."""
MODELS = """# Models and methods

Every fit has `summary`, `predict` and the methods that are marked here. `anova`, `boxcox`,
`step` and `compare` are functions, as in `gk.anova(fit)`. Any other raises `gk.UnsupportedError`,
with the reason. This page is made from the code by `python docs/make_api.py`."""
TABLES = "`anova`, `compare`, `drop1`, `margins` and the like return a table, which prints as in R."


def prose(thing):
    """The docstring up to its example."""
    return re.split(r"^>>> ", inspect.getdoc(thing) or "", maxsplit=1, flags=re.M)[0].strip()


def call(name, function):
    """The signature without its annotations."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def members(cls):
    """A table row for each public attribute and method that the class itself defines."""
    for name, member in vars(cls).items():
        is_attribute = isinstance(member, property | cached_property | cached)
        is_abstract = getattr(member, "__isabstractmethod__", False)
        if name[0] != "_" and not is_abstract and (is_attribute or inspect.isfunction(member)):
            shown = name if is_attribute else call(name, member)
            text = prose(getattr(cls, name)).replace("\n- ", "<br>").replace("|", r"\|")
            yield f"| `{shown}` | {' '.join(text.split())} |"


def table(rows):
    return "\n".join(["| Name | Meaning |", "|---|---|", *rows])


def callables(module):
    """The public functions and classes, but for exceptions and fits, with the functions first."""
    for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name)):
        thing = getattr(module, name)
        if callable(thing) and not (
            inspect.isclass(thing) and issubclass(thing, Exception | gk.Fit)
        ):
            yield name, thing


def entries(module):
    prefix = module.__name__.replace("glmkit", "gk")
    for name, thing in callables(module):
        yield from (f"### {name}", f"`{call(f'{prefix}.{name}', thing)}`", prose(thing))


def models():
    """Each model's name and its fit's class, with the fullest first."""
    found = {name: model[1] for name in gk.__all__ if (model := model_named(name))}
    return sorted(found.items(), key=lambda model: (-len(methods_of(model[1])), len(model[0])))


def methods_of(cls):
    return [method for method in NEEDS if not refusal(cls, method)]


def fits():
    """The members of the fit classes, grouped by the functions whose results have them."""
    makers, groups = {}, {}
    for name, fit_class in models():
        for cls in fit_class.__mro__[::-1]:
            if issubclass(cls, gk.Fit):
                makers.setdefault(cls, []).append(name)
    for cls, names in makers.items():
        heading = "Every fit" if cls is gk.Fit else ", ".join(names)
        groups.setdefault(heading, []).extend(members(cls))
    for heading, rows in groups.items():
        if rows:
            yield from (f"### {heading}", table(rows))


def page():
    sections = [
        HEAD,
        *("## Functions", *entries(gk)),
        *("## Fits", FITS, *fits()),
        *("## Tables", TABLES, table(members(Table))),
        *("## Families", *entries(gk.families)),
        *("## Kernels", *entries(gk.kernels)),
    ]
    return "\n\n".join(sections) + "\n"


def models_page():
    """Methods that the same models have share a column."""
    listed, columns, reasons = models(), {}, {}
    for method in NEEDS:
        columns.setdefault(tuple(not refusal(cls, method) for _, cls in listed), []).append(method)
    marks = sorted(columns, key=sum, reverse=True)
    rows = [["Model", "Class", *(code(sorted(columns[column])) for column in marks)]]
    rows.append(["---"] * len(rows[0]))
    for at, (name, cls) in enumerate(listed):
        rows.append([code([name]), code([cls.__name__]), *("✓" * column[at] for column in marks)])
        for method in sorted(NEEDS):
            if reason := refusal(cls, method):
                reasons.setdefault(reason, {}).setdefault(name, []).append(method)
    why = [["Models", "Methods", "Reason"], ["---"] * 3]
    for reason, refused in reasons.items():
        why.append([code(refused), code(sorted(set().union(*refused.values()))), reason])
    grid, refusals = ("\n".join(f"| {' | '.join(row)} |" for row in part) for part in (rows, why))
    return "\n\n".join([MODELS, grid, "## Why a method is refused", refusals]) + "\n"


def code(names):
    return ", ".join(f"`{name}`" for name in names)


PAGES = {"api.md": page, "models.md": models_page}

if __name__ == "__main__":
    for name, make in PAGES.items():
        Path(__file__).with_name(name).write_text(make(), "utf-8")
