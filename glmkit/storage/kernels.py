"""Kernels, by their names and parameters."""

from typing import Any

from glmkit import kernels
from glmkit.errors import SavedFitError
from glmkit.kernels import Kernel
from glmkit.storage.record import Record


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
