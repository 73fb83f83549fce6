"""Kernels, and what the fits that are made of their values have learned."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from glmkit import kernels
from glmkit.classify.codec import class_count
from glmkit.errors import SavedFitError
from glmkit.formula.deparse import deparse
from glmkit.kernel_methods.space import Expansion, Space
from glmkit.kernel_methods.text import TextData
from glmkit.kernels import Kernel, Points
from glmkit.models.generalised.codec import LIMITS
from glmkit.models.kernel_projections.directions import Components, KernelDiscriminant
from glmkit.models.kernel_regression.estimate import KernelEstimate
from glmkit.models.svm.machines import Machines
from glmkit.sources.model_data import ModelData
from glmkit.storage.families import family_facts, read_family
from glmkit.storage.labels import label_facts, read_labels
from glmkit.storage.record import Facts, Record


def kernel_facts(kernel: Kernel) -> list[Any]:
    # By exact type, since a subclass computes something else.
    if type(kernel) is kernels.Linear:
        return ["linear"]
    if type(kernel) is kernels.Gaussian:
        return ["gaussian", kernel.sigma]
    if type(kernel) is kernels.Polynomial:
        return ["polynomial", kernel.degree, kernel.offset]
    if type(kernel) is kernels.Spectrum:
        return ["spectrum", *kernel.weights]
    if type(kernel) is kernels.Multiple:
        return ["multiple", kernel.factor, kernel_facts(kernel.kernel)]
    if type(kernel) is kernels.Sum:
        return ["sum", kernel_facts(kernel.first), kernel_facts(kernel.second)]
    if type(kernel) is kernels.Product:
        return ["product", kernel_facts(kernel.first), kernel_facts(kernel.second)]
    raise SavedFitError(
        f"The kernel {type(kernel).__name__} is your own code, which a saved fit cannot hold. "
        "Only those of glmkit.kernels, and their sums and products, can be saved."
    )


def read_kernel(record: Record) -> Kernel:
    parts = record.each()
    match [parts[0].text(), *parts[1:]] if parts else []:
        case ["linear"]:
            return kernels.Linear()
        case ["gaussian", Record() as sigma]:
            return kernels.Gaussian(sigma.maybe(Record.number))
        case ["polynomial", Record() as degree, Record() as offset]:
            return kernels.Polynomial(degree.count(1), offset.number())
        case ["spectrum", *_]:
            return kernels.Spectrum([weight.number() for weight in parts[1:]])
        case ["multiple", Record() as factor, Record() as kernel]:
            return factor.number() * read_kernel(kernel)
        case ["sum", Record() as first, Record() as second]:
            return read_kernel(first) + read_kernel(second)
        case ["product", Record() as first, Record() as second]:
            return read_kernel(first) * read_kernel(second)
    raise record.wrong("a kernel")


def space_facts(space: Space) -> Facts:
    return {
        "function": kernel_facts(space.kernel),
        "centres": space.centre,
        "spreads": space.spread,
        "chosen_width": space.width,
    }


def read_space(record: Record, data: ModelData) -> Space:
    kernel = read_kernel(record["function"])
    if kernel.reads_text != isinstance(data, TextData):
        raise record["function"].wrong("a kernel for the design's variables")
    return Space(
        kernel=kernel,
        centre=record["centres"].floats(data.design.size),
        spread=record["spreads"].floats(data.design.size),
        width=record["chosen_width"].maybe(Record.number),
    )


def _expansion_facts(expansion: Expansion) -> Facts:
    return {
        "landmarks": expansion.landmarks.numbers,
        "landmark_texts": expansion.landmarks.text,
        "coefficients": expansion.coefficients,
        "constants": expansion.intercepts,
    }


def _read_expansion(record: Record, space: Space, functions: int) -> Expansion:
    numbers = record["landmarks"].floats(None, len(space.centre))
    text = record["landmark_texts"].texts(len(numbers)) if space.kernel.reads_text else None
    return Expansion(
        space=space,
        landmarks=Points(numbers, text),
        coefficients=record["coefficients"].floats(len(numbers), functions),
        intercepts=record["constants"].floats(functions),
    )


def estimate_facts(estimate: KernelEstimate) -> Facts:
    return _expansion_facts(estimate.expansion) | {
        "family": family_facts(estimate.family),
        "penalty": estimate.penalty,
        "deviance": estimate.deviance,
        "null_deviance": estimate.null_deviance,
        "limit": estimate.limit,
        "iterations": estimate.iterations,
        "converged": bool(estimate.converged),
        "on_boundary": bool(estimate.on_boundary),
        "many_peaks": bool(estimate.many_peaks),
    }


def read_estimate(record: Record, space: Space, context: Mapping[str, Any]) -> KernelEstimate:
    return KernelEstimate(
        expansion=_read_expansion(record, space, 1),
        family=read_family(record["family"], context),
        penalty=record["penalty"].number(),
        deviance=record["deviance"].number(),
        null_deviance=record["null_deviance"].number(),
        limit=record["limit"].maybe(Record.choice, LIMITS[:2]),
        iterations=record["iterations"].count(),
        converged=record["converged"].flag(),
        on_boundary=record["on_boundary"].flag(),
        many_peaks=bool(record.get("many_peaks").maybe(Record.flag)),
    )


def discriminant_facts(state: KernelDiscriminant) -> Facts:
    return _expansion_facts(state.scores) | {
        "direction_coefficients": state.directions.coefficients,
        "direction_constants": state.directions.intercepts,
        "separations": state.separations,
        "prior": state.prior,
        "penalty": state.penalty,
    }


def read_discriminant(record: Record, space: Space, data: ModelData) -> KernelDiscriminant:
    scores = _read_expansion(record, space, class_count(data))
    separations = record["separations"].floats(None)
    coefficients = record["direction_coefficients"].floats(len(scores.landmarks), len(separations))
    constants = record["direction_constants"].floats(len(separations))
    return KernelDiscriminant(
        scores=scores,
        directions=Expansion(space, scores.landmarks, coefficients, constants),
        separations=separations,
        prior=record["prior"].floats(class_count(data)),
        penalty=record["penalty"].number(),
    )


def component_facts(state: Components) -> Facts:
    variances = {"variances": state.variances, "total_variance": state.total_variance}
    return _expansion_facts(state.scores) | variances


def read_components(record: Record, space: Space) -> Components:
    variances = record["variances"].floats(None)
    return Components(
        scores=_read_expansion(record, space, len(variances)),
        variances=variances,
        total_variance=record["total_variance"].number(),
    )


def machine_facts(state: Machines) -> Facts:
    return _expansion_facts(state.expansion) | {
        "cost": state.cost,
        "margins": state.margins,
        "support": state.support,
        "support_counts": state.support_counts,
        "converged": bool(state.converged),
    }


def read_machines(record: Record, space: Space, data: ModelData) -> Machines:
    classes = class_count(data)
    pairs = classes * (classes - 1) // 2
    return Machines(
        expansion=_read_expansion(record, space, pairs),
        classes=classes,
        cost=record["cost"].number(),
        margins=record["margins"].floats(pairs),
        support=record["support"].positions(data.rows),
        support_counts=record["support_counts"].positions(data.rows + 1, classes),
        converged=record["converged"].flag(),
    )


def vector_facts(vectors: pd.DataFrame, data: ModelData) -> Facts:
    return {
        "numbers": vectors.iloc[:, : data.design.size].to_numpy(float),
        "texts": vectors.iloc[:, -1].tolist() if isinstance(data, TextData) else None,
        "labels": label_facts(vectors.index),
    }


def read_vectors(record: Record, data: ModelData, names: pd.Index) -> pd.DataFrame:
    numbers = record["numbers"].floats(None, data.design.size)
    labels = read_labels(record["labels"], len(numbers))
    vectors = pd.DataFrame(numbers, labels, names)
    if isinstance(data, TextData):
        vectors[deparse(data.text)] = record["texts"].texts(len(numbers))
    return vectors
