"""Write api.md, beside this file, from the docstrings of glmkit's public names."""

import inspect
import re
import typing
from functools import cached_property
from pathlib import Path

import glmkit as gk
from glmkit.report.summary import Summary
from glmkit.report.table import Table

HEAD = """# API reference

Made from the docstrings by `python docs/make_api.py`. `help()` on a name also shows its example.
"""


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
        is_attribute = isinstance(member, property | cached_property)
        if not name.startswith("_") and (is_attribute or inspect.isfunction(member)):
            shown = name if is_attribute else call(name, member)
            text = " ".join(prose(getattr(cls, name)).split()).replace("|", r"\|")
            yield f"| `{shown}` | {text} |"


def own_bases(cls):
    return [base for base in cls.__mro__ if base.__module__.startswith("glmkit.")]


def result_section(cls):
    bases = [f"[{base.__name__}](#{base.__name__.lower()})" for base in own_bases(cls)[1:]]
    also = [f"It also has all of {', '.join(bases)}."] if bases else []
    rows = list(members(cls))
    table = ["\n".join(["| name | meaning |", "|---|---|", *rows])] if rows else []
    return [f"### {cls.__name__}", prose(cls), *also, *table]


def entry(prefix, name, thing):
    is_error = inspect.isclass(thing) and issubclass(thing, Exception)
    signature = [] if is_error else [f"`{call(f'{prefix}.{name}', thing)}`"]
    return [f"### {name}", *signature, prose(thing)]


def page():
    sections, results = [HEAD.strip()], {}
    for prefix, module in (("gk", gk), ("gk.families", gk.families), ("gk.kernels", gk.kernels)):
        sections.append(f"## {prefix}")
        for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name)):
            if inspect.ismodule(thing := getattr(module, name)):
                continue
            sections += entry(prefix, name, thing)
            returned = typing.get_type_hints(thing).get("return") if module is gk else None
            if inspect.isclass(returned):
                results.update(dict.fromkeys(reversed(own_bases(returned))))
    sections.append("## Results")
    for cls in {**results, Table: None, Summary: None}:
        sections += result_section(cls)
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
