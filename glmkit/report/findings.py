"""The result of a fit's `check`."""

import textwrap
from collections.abc import Iterator, Sequence

from glmkit.inference.checks import Finding
from glmkit.report.summary import Summary


class Findings(Summary):
    """Prints in plain words. `findings` holds each fault's `kind` and `message`.

    It is false when nothing was found.

    >>> print(Findings([]))
    No problems found.
    """

    def __init__(self, findings: Sequence[Finding]) -> None:
        self.findings = tuple(findings)
        items = [
            textwrap.fill(finding.message, 80, initial_indent="- ", subsequent_indent="  ")
            for finding in findings
        ]
        super().__init__(items or ["No problems found."])

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)
