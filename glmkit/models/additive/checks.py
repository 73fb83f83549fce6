"""What is wrong with an additive model."""

from collections.abc import Iterator

from glmkit.inference.diagnostics.checks import check_residuals
from glmkit.models.additive.basis_size import basis_frame, small_bases
from glmkit.models.additive.concurvity import concurve
from glmkit.models.additive.likelihood import GamLikelihood
from glmkit.report.findings import Finding
from glmkit.results.working_model import WorkingModel

# In place of those for a glm, which name methods and models that do not take smooths.
_REMEDIES = {
    "collinearity": "Predictions near the data are unharmed. Drop a term with update().",
    "lack of fit": "Add an interaction, or refit with a quasi family.",
    "excess zeros": "zeroinfl() and hurdle() allow for them, with ns() in place of s().",
    "unequal variance": "weights=, another family or a transformed response may fit better.",
    "autocorrelation": "If the rows are in order of time or of groups, the standard errors are off "
    'and the smooths may follow the noise. Look for a missing trend, or add s(group, bs = "re").',
}


def findings(model: WorkingModel, likelihood: GamLikelihood) -> Iterator[Finding]:
    if model.data.source.in_memory and not model.is_exact:
        yield from small_bases(basis_frame(model, likelihood))
    yield from concurve(likelihood)
    wider = f"If no term is missing, refit with family={_wider_families(model)}."
    remedies = _REMEDIES | {"overdispersion": wider}
    for kind, message in check_residuals(model, likelihood, None):
        if kind in remedies:
            message = f"{message.partition('. ')[0]}. {remedies[kind]}"
        yield Finding(kind, message)


def _wider_families(model: WorkingModel) -> str:
    """The negative binomial is for whole counts with no bound."""
    if model.family.counts_trials:
        return '"quasibinomial"'
    return '"quasipoisson"' if model.data.source.totals.fractions else '"nb" or "quasipoisson"'
