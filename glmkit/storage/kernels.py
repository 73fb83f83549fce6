"""Kernels, by their names and parameters. One with the user's own code is asked for on load."""

from typing import Any

from glmkit import kernels
from glmkit.errors import MissingCodeError
from glmkit.kernels import Kernel
from glmkit.storage.record import Record


def kernel_facts(kernel: Kernel) -> Any:
    try:
        return _built_in(kernel)
    except MissingCodeError:
        return {"own": _classes(kernel), "since": 2}


def _classes(kernel: Kernel) -> tuple[str, ...]:
    return tuple(type(leaf).__name__ for leaf in kernel.leaves())


def _built_in(kernel: Kernel) -> list[Any]:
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
        return ["multiple", kernel.factor, _built_in(kernel.kernel)]
    if type(kernel) is kernels.Sum:
        return ["sum", _built_in(kernel.first), _built_in(kernel.second)]
    if type(kernel) is kernels.Product:
        return ["product", _built_in(kernel.first), _built_in(kernel.second)]
    raise MissingCodeError(type(kernel).__name__)


def read_kernel(record: Record) -> Kernel:
    if isinstance(record.value, dict):
        classes, given = record["own"].texts(), record.context.get("kernel")
        if isinstance(given, Kernel) and _classes(given) == classes:
            return given
        raise MissingCodeError(
            f"The fit has your own kernel, made of {', '.join(classes)}, and a saved fit holds no "
            "code. Give the whole kernel again, as in load(path, context={'kernel': ...})."
        )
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
