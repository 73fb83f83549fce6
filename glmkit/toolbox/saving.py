"""Saving any fit to a file, and loading it."""

import os
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import IO, Any, NamedTuple

import numpy as np

from glmkit.classify import codec as classifiers
from glmkit.classify.fit import Classifier
from glmkit.errors import GlmkitError, InputTypeError, SavedFitError
from glmkit.families import Family, Link
from glmkit.kernel_methods import codec as kernel_fits
from glmkit.kernel_methods.features import Sketch
from glmkit.kernel_methods.fit import KernelModel, Setting
from glmkit.kernels import Kernel
from glmkit.models.bayesian.fit import BayesFit, BayesLinearFit, bayes_glm, bayes_lm
from glmkit.models.discriminant.fit import LdaFit, QdaFit, lda, qda
from glmkit.models.generalised import codec as regressions
from glmkit.models.generalised.fit import GlmFit, glm
from glmkit.models.kernel_projections.fit import KernelLdaFit, KernelPcaFit, kernel_lda, kernel_pca
from glmkit.models.kernel_regression.fit import KernelFit, kernel_glm, kernel_lm
from glmkit.models.linear.fit import LinearFit, lm
from glmkit.models.linear_classifiers.fit import PerceptronFit, ScoreFit, ls_classifier, perceptron
from glmkit.models.multinomial.fit import MultinomFit, multinom
from glmkit.models.naive_bayes.fit import NaiveBayesFit, naive_bayes
from glmkit.models.negative_binomial.fit import NegativeBinomialFit, glm_nb
from glmkit.models.ridge.fit import RidgeFit, ridge
from glmkit.models.svm.fit import SvmFit, svm
from glmkit.sources.model_data import ModelData
from glmkit.storage import archive
from glmkit.storage.designs import design_facts, read_design
from glmkit.storage.formulas import read_terms, terms_facts
from glmkit.storage.labels import label_facts, read_labels
from glmkit.storage.record import Facts, Record
from glmkit.toolbox.call import ModelCall
from glmkit.toolbox.fit import Fit


class _Kind(NamedTuple):
    function: Callable[..., Any]
    fit_class: Any
    attribute: str  # of the fit, which holds what it has learned
    write: Callable[[Any], Facts]  # the facts of that


# A file names its kind after the function.
_KINDS = {
    kind.function.__name__: kind
    for kind in (
        _Kind(lm, LinearFit, "_regression", regressions.regression_facts),
        _Kind(glm, GlmFit, "_regression", regressions.regression_facts),
        _Kind(glm_nb, NegativeBinomialFit, "_regression", regressions.regression_facts),
        _Kind(ridge, RidgeFit, "_posterior", regressions.posterior_facts),
        _Kind(bayes_lm, BayesLinearFit, "_posterior", regressions.posterior_facts),
        _Kind(bayes_glm, BayesFit, "_posterior", regressions.posterior_facts),
        _Kind(lda, LdaFit, "_state", classifiers.lda_facts),
        _Kind(qda, QdaFit, "_state", classifiers.qda_facts),
        _Kind(naive_bayes, NaiveBayesFit, "_state", classifiers.naive_bayes_facts),
        _Kind(multinom, MultinomFit, "_state", classifiers.multinom_facts),
        _Kind(ls_classifier, ScoreFit, "_rule", classifiers.rule_facts),
        _Kind(perceptron, PerceptronFit, "_state", classifiers.perceptron_facts),
        _Kind(kernel_lm, KernelFit, "_estimate", kernel_fits.estimate_facts),
        _Kind(kernel_glm, KernelFit, "_estimate", kernel_fits.estimate_facts),
        _Kind(kernel_lda, KernelLdaFit, "_state", kernel_fits.discriminant_facts),
        _Kind(kernel_pca, KernelPcaFit, "_state", kernel_fits.component_facts),
        _Kind(svm, SvmFit, "_state", kernel_fits.machine_facts),
    )
}


def save(fit: Fit, path: str | os.PathLike[str] | IO[bytes]) -> None:
    target = archive.checked_place(path, "write")
    name = fit._call.function.__name__
    kind = _KINDS[name]
    facts: Facts = {
        "kind": name,
        "call": _call_facts(fit._call),
        "design": design_facts(fit._data),
        "estimate": kind.write(getattr(fit, kind.attribute)),
    }
    if isinstance(fit, KernelModel):
        facts["kernel"] = _setting_facts(fit._setting)
    if isinstance(fit, Classifier):
        facts["labels"] = label_facts(fit._labels)
    if isinstance(fit, SvmFit):
        # With a rank the model consists of its landmarks, and these would be mere training rows.
        is_exact = fit._setting.sketch.rank is None
        vectors = kernel_fits.vector_facts(fit.support_vectors, fit._data) if is_exact else None
        facts["support_vectors"] = vectors
    archive.write(target, facts)


def load(path: str | os.PathLike[str] | IO[bytes], context: Mapping[str, Any] | None = None) -> Any:
    """The fit that `fit.save(path)` wrote, in this release or an earlier one.

    `path` may be a binary file object, which is read from its position to its end.

    Loading runs no code from the file. So `context` must give again, by name, any function of
    your own that the formula calls, and any family or link of your own that is not registered.

    >>> import tempfile
    >>> import glmkit as gk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gk.lm("dist ~ speed", gk.dataset("cars")).save(f"{folder}/cars.glmkit")
    ...     fit = gk.load(f"{folder}/cars.glmkit")
    >>> fit.predict({"speed": [21]}).round(1).tolist()
    [65.0]
    """
    if not isinstance(context, Mapping | None):
        raise InputTypeError(f"context must be a dict, not a {type(context).__name__}.")
    record = Record(archive.read(archive.checked_place(path, "read")))
    try:
        return _read_fit(record, context or {})
    except (ArithmeticError, GlmkitError, RecursionError, TypeError, ValueError) as error:
        # Values of the right type may still be refused by the class that is built from them.
        if isinstance(error, SavedFitError):
            raise
        raise archive.damaged(error) from error


def _read_fit(record: Record, context: Mapping[str, Any]) -> Fit:
    kind = record["kind"].choice(_KINDS)
    function, build = _KINDS[kind].function, _KINDS[kind].fit_class
    data = read_design(record["design"], context)
    if issubclass(build, KernelModel):
        setting = _read_setting(record["kernel"], data)
        state = _read_kernel_state(kind, record["estimate"], data, setting, context)
        parts: tuple[Any, ...] = data, setting, state
    else:
        state = _read_state(kind, record["estimate"], data, context)
        parts = (state,) if issubclass(build, LinearFit | GlmFit) else (data, state)
    fit = build(_read_call(record["call"], function, getattr(state, "family", None)), *parts)
    if isinstance(fit, Classifier):
        fit._labels = read_labels(record["labels"], classifiers.class_count(data))
    if isinstance(fit, SvmFit):
        fit._saved_vectors = record["support_vectors"].maybe(
            kernel_fits.read_vectors, data, fit._names
        )
    return fit


def _read_state(kind: str, record: Record, data: ModelData, context: Mapping[str, Any]) -> Any:
    if kind in ("lm", "glm", "glm_nb"):
        return regressions.read_regression(record, data, context, is_lm=kind == "lm")
    if kind in ("ridge", "bayes_lm", "bayes_glm"):
        return regressions.read_posterior(record, data, context)
    readers = {
        "lda": classifiers.read_lda,
        "qda": classifiers.read_qda,
        "naive_bayes": classifiers.read_naive_bayes,
        "multinom": classifiers.read_multinom,
        "ls_classifier": classifiers.read_rule,
        "perceptron": classifiers.read_perceptron,
    }
    return readers[kind](record, data)


def _read_kernel_state(
    kind: str, record: Record, data: ModelData, setting: Setting, context: Mapping[str, Any]
) -> Any:
    if kind == "svm":
        return kernel_fits.read_machines(record, setting.space, data)
    if kind == "kernel_lda":
        return kernel_fits.read_discriminant(record, setting.space, data)
    if kind == "kernel_pca":
        return kernel_fits.read_components(record, setting.space)
    return kernel_fits.read_estimate(record, setting.space, context)


def _setting_facts(setting: Setting) -> Facts:
    return kernel_fits.space_facts(setting.space) | {
        "formula": terms_facts(setting.terms),
        "scale": setting.scale,
        "rank": setting.sketch.rank,
        "seed": setting.sketch.seed,
    }


def _read_setting(record: Record, data: ModelData) -> Setting:
    return Setting(
        terms=read_terms(record["formula"]),
        space=kernel_fits.read_space(record, data),
        scale=record["scale"].flag(),
        sketch=Sketch(record["rank"].maybe(Record.count, 1), record["seed"].count(below=2**1024)),
    )


def _call_facts(call: ModelCall) -> Facts:
    options = [[name, _option_facts(value)] for name, value in call.options.items()]
    return {"options": options, "data": call.data_name}


def _option_facts(value: Any) -> Any:
    if isinstance(value, Family | Link):
        return ["family" if isinstance(value, Family) else "link"]
    if isinstance(value, Kernel):
        return ["kernel", kernel_fits.kernel_facts(value)]
    if isinstance(value, str | bool | np.bool_ | Integral | None):
        return value
    return float(value) if isinstance(value, Real) else ["array"]


def _read_call(record: Record, function: Callable[..., Any], family: Family | None) -> ModelCall:
    pairs = (entry.each(2) for entry in record["options"].each())
    options = {name.text(): _read_option(value, family) for name, value in pairs}
    return ModelCall(function, options, record["data"].maybe(Record.text))


def _read_option(record: Record, family: Family | None) -> Any:
    if isinstance(record.value, str | int | float | None):
        return record.value
    match [part.value for part in record.each()]:
        case ["family"] if family:
            return family
        case ["link"] if family:
            return family.link
        case ["kernel", _]:
            return kernel_fits.read_kernel(record.each()[1])
        case ["array"]:
            return np.empty(0)  # a prior, whose values the estimate holds
    raise record.wrong("an option's value")
