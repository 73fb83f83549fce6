"""What a ridge or Bayesian fit has learned."""

from glmkit.models.ridge.posterior import Posterior
from glmkit.sources.model_data import ModelData
from glmkit.storage.estimates import LIMITS, covariance_facts, read_convergence, read_covariance
from glmkit.storage.families import family_facts, read_family
from glmkit.storage.record import Facts, Record


def posterior_facts(posterior: Posterior) -> Facts:
    return {
        "family": family_facts(posterior.family),
        "coefficients": posterior.coef,
        "covariance": covariance_facts(posterior.covariance),
        "penalty": posterior.penalty,
        "dispersion": posterior.dispersion,
        "free_intercept": bool(posterior.free_intercept),
        "deviance": posterior.deviance,
        "effective_df": posterior.effective_df,
        **posterior.convergence._asdict(),
        "chosen": posterior.chosen,
        "limit": posterior.limit,
        "loglik": posterior.loglik,
        "log_evidence": posterior.log_evidence,
        "rows_digest": str(posterior.observations),
    }


def read_posterior(record: Record, data: ModelData) -> Posterior:
    return Posterior(
        family=read_family(record["family"]),
        coef=record["coefficients"].floats(data.design.size),
        covariance=read_covariance(record["covariance"], data.layout, data.design.size),
        penalty=record["penalty"].number(),
        dispersion=record["dispersion"].number(),
        free_intercept=record["free_intercept"].flag(),
        deviance=record["deviance"].number(),
        effective_df=record["effective_df"].number(),
        convergence=read_convergence(record),
        chosen=record["chosen"].texts(),
        limit=record["limit"].maybe(Record.choice, LIMITS),
        loglik=record["loglik"].number(),
        log_evidence=record["log_evidence"].number(),
        observations=int(record["rows_digest"].text()),
    )
