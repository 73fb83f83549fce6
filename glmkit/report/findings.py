"""The result of a fit's `check`."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from glmkit.report.summary import Summary

_BULLET = textwrap.TextWrapper(80, "- ", "  ", break_long_words=False, break_on_hyphens=False)


class Finding(NamedTuple):
    """One fault: a word or two for programs, and sentences for people."""

    kind: str
    message: str


class Findings(Summary):
    """Prints in plain words. `findings` holds each fault's `kind` and `message`.

    It is false when nothing was found.

    >>> print(Findings([]))
    No problems found.
    """

    def __init__(self, findings: Sequence[Finding]) -> None:
        self.findings = tuple(findings)
        items = []
        for finding in findings:
            # A call on a line of its own stays whole, so that it can be pasted.
            prose, *calls = finding.message.split("\n")
            items += [_BULLET.fill(prose), *(f"    {call}" for call in calls)]
        super().__init__(items or ["No problems found."])

    def to_frame(self) -> pd.DataFrame:
        """A row for each finding.

        >>> Findings([Finding("aliasing", "x is aliased.")]).to_frame()
               kind        message
        0  aliasing  x is aliased.
        """
        return pd.DataFrame(self.findings, columns=Finding._fields)

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)
