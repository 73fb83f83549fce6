"""Write api.md, beside this file, from the docstrings of glmkit's public names."""

import inspect
import re
import typing
from functools import cached_property
from pathlib import Path

import glmkit as gk
from glmkit.immutable import cached
from glmkit.report.table import Table
from glmkit.toolbox.fit import Fit

HEAD = """# API reference

Made from the docstrings by `python docs/make_api.py`. `help()` on a name also shows its example.
The exception classes are in [Errors, warnings and limits](errors.md).

[Functions](#functions) · [Fits](#fits) · [Tables](#tables) · [Families](#families) ·
[Kernels](#kernels)"""
MODELS = [  # in the order of their sections
    *("lm", "glm", "glm_nb", "ridge", "bayes_lm", "bayes_glm"),
    *("multinom", "lda", "qda", "naive_bayes", "ls_classifier", "perceptron"),
    *("kernel_lm", "kernel_glm", "svm", "kernel_lda", "kernel_pca"),
]
FITS = "Each heading names the functions whose fits have the attributes and methods below it."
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
    """The public functions and classes, but for exceptions, with the functions first."""
    for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name)):
        thing = getattr(module, name)
        if callable(thing) and not (inspect.isclass(thing) and issubclass(thing, Exception)):
            yield name, thing


def entries(module):
    prefix = module.__name__.replace("glmkit", "gk")
    for name, thing in callables(module):
        yield from (f"### {name}", f"`{call(f'{prefix}.{name}', thing)}`", prose(thing))


def takes_formula(function):
    return "formula" in inspect.signature(function).parameters


def fits():
    """The members of the fit classes, grouped by the functions whose results have them."""
    makers, groups = {}, {}
    models = [(name, function) for name, function in callables(gk) if takes_formula(function)]
    for name, function in sorted(models, key=lambda model: MODELS.index(model[0])):
        for cls in typing.get_type_hints(function)["return"].__mro__[::-1]:
            if issubclass(cls, Fit):
                makers.setdefault(cls, []).append(name)
    for cls, names in makers.items():
        heading = "Every fit" if cls is Fit else ", ".join(names)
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


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
