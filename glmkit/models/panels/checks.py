"""What `check` finds in a fit with absorbed effects or instruments."""

from collections.abc import Iterator

import pandas as pd

from glmkit.models.panels.estimate import PanelEstimate
from glmkit.models.panels.instruments import CONDITIONAL, FIRST_STAGE, WALD
from glmkit.report.findings import Finding

WEAKEST = 10.0  # Staiger and Stock's rule for the first stage's F
SHORT = 20  # rows to an effect; the bias of a logit's slopes is about one part in as many
FEW_CLUSTERS = 30
_CHANCE = 0.01  # of a false alarm from Sargan's test


def instrument_findings(tests: pd.DataFrame, is_robust: bool) -> Iterator[Finding]:
    for name in (row.partition(", ")[2] for row in tests.index if row.startswith(FIRST_STAGE)):
        rows = [f"{kind}, {name}" for kind in (FIRST_STAGE, WALD, CONDITIONAL)]
        if (weakest := tests["statistic"].reindex(rows).min()) < WEAKEST:
            yield Finding(
                "weak instruments",
                f"Weak instruments: the first stage's F for {name} is {weakest:.3g}, below "
                f"{WEAKEST:g}. The estimates are then biased towards those of least squares, and "
                "their intervals are too narrow. Look at first_stages, and keep the strongest "
                "instruments or find better ones.",
            )
    if "Sargan" in tests.index and (p_value := tests["p_value"]["Sargan"]) < _CHANCE:
        yield Finding(
            "overidentification",
            f"The instruments disagree (Sargan's p = {p_value:.2g}), so at least one may affect "
            "the response by another path. Compare the fits with each alone."
            + " That test assumes independent errors of equal variance."
            * is_robust,
        )


def short_groups(found: PanelEstimate) -> Iterator[Finding]:
    """Neyman and Scott's problem of incidental parameters."""
    if not (found.family.counts_trials and found.groupings and found.rank):
        return
    widest = max(found.groupings, key=lambda each: each.size * len(each.term.labels))
    trials = max(found.data.rows, found.data.source.totals.weight * _has_trials(found))
    if (length := trials / widest.size / len(widest.term.labels)) < SHORT:
        yield Finding(
            "short groups",
            f"Short groups: each effect of {widest.term.label} rests on {length:.3g} trials on "
            f"average. With so few, a {found.family.link.name} fit's slopes are biased away from "
            f"zero, by roughly {100 / max(length - 1, 1):.0f}%, however many groups there are. A "
            "linear probability model, by feols(), has no such bias.",
        )


def _has_trials(found: PanelEstimate) -> bool:
    """The weights of responses that are all 0 or 1 are no further trials."""
    return found.data.source.totals.fractions > 0


def few_clusters(label: str, count: int) -> Iterator[Finding]:
    if count < FEW_CLUSTERS:
        yield Finding(
            "few clusters",
            f"Few clusters: with only {count} of {label}, tests reject too often and intervals are "
            "too narrow. Use wild_bootstrap().",
        )
