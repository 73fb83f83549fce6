"""A model's call, broken into lines where R's `deparse` breaks it."""

import re

from glmkit.report.layout import visible

_CUTOFF = 60
# A line may break after these. The number is how tightly each binds.
_BINDING = {", ": 0, " ~ ": 1, " | ": 2, " || ": 2, " & ": 3, " && ": 3, " + ": 5, " - ": 5}
_BINDING |= {" * ": 6, " %in% ": 7, " %*% ": 7}
_BINDING |= dict.fromkeys((" < ", " > ", " <= ", " >= ", " == ", " != "), 4)
_QUOTED = [rf"{quote}(?:\\.|[^{quote}\\])*{quote}" for quote in "\"'`"]
_TOKEN = re.compile("(" + "|".join([*_QUOTED, *map(re.escape, _BINDING), r"[][()/]"]) + ")")


def call_lines(call: str) -> list[str]:
    """Break at the first comma or operator past 60 bytes, and indent what belongs to it.

    >>> call_lines("lm(formula = Fertility ~ Agriculture + Examination + Education, data = swiss)")
    ['lm(formula = Fertility ~ Agriculture + Examination + Education, ', '    data = swiss)']
    """
    lines, depth = [""], 0
    breaks: list[tuple[int, int]] = []  # The bracket depth and binding of each break still open.
    for token in _TOKEN.split(visible(call)):
        lines[-1] += token
        if token in ("(", "["):
            depth += 1
        elif token in (")", "]"):
            depth -= 1
            breaks = [place for place in breaks if place[0] <= depth]
        elif token == "/":
            breaks = [place for place in breaks if place < (depth, _BINDING[" * "])]
        elif token in _BINDING:
            # An operator's indent ends with its right operand; a comma's lasts to the bracket.
            here = depth, _BINDING[token]
            breaks = [place for place in breaks if place < here or place == (depth, 0)]
            if len(lines[-1].encode()) > _CUTOFF:
                if here not in breaks:
                    breaks.append(here)
                lines.append("  " * (len(breaks) + min(len(breaks), 4)))
    return lines
