"""What can be wrong with a two-part fit."""

from collections.abc import Iterator
from math import inf

from glmkit.engine.concerns import separated, unconverged
from glmkit.errors import BoundaryWarning, Concerns, ConvergenceWarning
from glmkit.inference.diagnostics.checks import CHANCE, MOST_DISPERSION
from glmkit.inference.diagnostics.verdicts import Verdict
from glmkit.inference.hypotheses.significance import boundary_p
from glmkit.models.two_part.likelihood import TwoPartLikelihood
from glmkit.models.two_part.mixtures import COUNT, Inflated
from glmkit.models.two_part.no_excess import shows_no_excess
from glmkit.report.findings import Finding

_INFINITE_THETA = (
    "The counts show no overdispersion: the likelihood is greatest at theta = infinity, so this is "
    'the Poisson fit. Use dist="poisson".'
)
_ZERO_THETA = (
    "The likelihood is greatest as theta and the count's mean go to zero together, where the "
    "positive counts follow a logarithmic series. Theta and the count's intercept only give the "
    "direction, and their errors mean nothing; the other coefficients and the predictions of the "
    "response are sound."
)
_MANY_PEAKS = (
    "The likelihood has several peaks of about the same height, so the data says little of which "
    "zeros are excess ones. These estimates are at the highest that was found. Try fewer terms in "
    "the zero part, as in y ~ x | 1, or hurdle()."
)


def concerns(likelihood: TwoPartLikelihood) -> Concerns:
    """What the search for the optimum met."""
    ending, own = likelihood.convergence, likelihood.coefficients
    found, infinite = unconverged(ending), own.infinite
    if likelihood.cut == 0:
        infinite = infinite[own.design.sections[COUNT].span]
    if infinite.any():
        cause = "rule out some counts, or any excess of zeros, in some rows"
        if likelihood.model.kind is not Inflated:
            cause = "rule out some counts in some rows"
        sound = "the fitted probabilities and any other coefficients"
        found += separated(own, cause, sound, "Merging levels, or dropping terms from that part,")
    found += [(message, BoundaryWarning) for message in _boundaries(likelihood)]
    has_many = ending.many_peaks and not likelihood.is_needless
    return found + [(_MANY_PEAKS, ConvergenceWarning)] * has_many


def _boundaries(likelihood: TwoPartLikelihood) -> Iterator[str]:
    is_inflated, cut = likelihood.model.kind is Inflated, likelihood.cut
    if is_inflated and cut == 0:
        yield (
            "The data shows no excess zeros, so their probability is put at zero. The zero part is "
            f"infinite, and the count part is the fit of {_plain(likelihood)}."
        )
    elif likelihood.is_needless:
        yield _no_sign(likelihood)
    elif is_inflated and cut:
        yield (
            f"There are no excess zeros but {cut:,} that the zero part cuts off from all the other "
            f"rows. Look at those rows; the count part is {_plain(likelihood)} of the others."
        )
    elif cut == 0:
        yield (
            "There are no zeros, so the zero part is infinite and this is the fit of a count that "
            "is truncated at zero."
        )
    if likelihood.model.has_theta and likelihood.theta == inf:
        yield _INFINITE_THETA
    if likelihood.convergence.on_boundary:
        yield _ZERO_THETA


def _plain(likelihood: TwoPartLikelihood) -> str:
    return "glm_nb()" if likelihood.theta < inf else 'glm(family="poisson")'


def _no_sign(likelihood: TwoPartLikelihood) -> str:
    return (
        "There is no sign of excess zeros: the zero part improves the fit no more than chance "
        f"would, so its estimates mean little. Use {_plain(likelihood)}."
    )


def needless_inflation(likelihood: TwoPartLikelihood) -> Iterator[Finding]:
    """Unless a warning has said so."""
    problem, optimum, *_ = likelihood.maximum
    if likelihood.cut != 0 and not likelihood.is_needless and shows_no_excess(problem, optimum):
        yield Finding("boundary", _no_sign(likelihood))


def dispersion_test(likelihood: TwoPartLikelihood) -> Verdict:
    """By the likelihood ratio of the negative binomial to the Poisson, whichever the fit is."""
    data, model = likelihood.data, likelihood.model
    rival = model._replace(has_theta=not model.has_theta)
    other = likelihood.of(data, rival, range(data.design.size))
    poisson, spread = (other, likelihood) if model.has_theta else (likelihood, other)
    ratio = max(poisson.deviance - spread.deviance, 0)
    columns = {"theta": spread.theta, "statistic": ratio, "df": 1, "p_value": boundary_p(ratio, 1)}
    verdict = Verdict.of("Likelihood ratio test of Poisson counts", "Chisq", columns)
    return verdict.noting("An infinite theta is on the boundary, so the p-value is halved.")


def overdispersion(likelihood: TwoPartLikelihood) -> Iterator[Finding]:
    """Of Poisson counts."""
    theta, ratio, _, p_value = dispersion_test(likelihood).frame.iloc[0]
    totals = likelihood.data.source.totals
    # With or without the zeros, E(y^2) / E(y) is 1 + mu (1 + 1 / theta).
    mean = (totals.sum_y_squared / totals.sum_y - 1) / (1 + 1 / theta)
    if p_value < CHANCE and 1 + mean / theta > MOST_DISPERSION:
        yield Finding(
            "overdispersion",
            f"Overdispersion: the counts vary more than the Poisson allows (theta {theta:.3g}, "
            f"chi-square {ratio:,.1f} on 1 df), so the standard errors are too small. If no "
            'term or interaction is missing, use update(dist="negbin").',
        )
