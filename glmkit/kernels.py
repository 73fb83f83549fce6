"""Kernel functions: inner products of rows, or of strings, in a space that is never built."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, InputTypeError, OptionError, check_positive, check_whole

__all__ = ["Gaussian", "Kernel", "Linear", "Polynomial", "Spectrum"]

_CODE_POINTS = 0x110000


@dataclass(frozen=True, eq=False)
class Points:
    """What a kernel compares: numbers for each row and, for `Spectrum`, a string."""

    numbers: Floats  # rows x columns
    text: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Indices | slice) -> "Points":
        if self.text is None:
            return Points(self.numbers[rows])
        if isinstance(rows, slice):
            return Points(self.numbers[rows], self.text[rows])
        return Points(self.numbers[rows], tuple(self.text[row] for row in rows))


Comparison = Callable[[Points], Floats]  # gives a fresh (its points, the fixed points) matrix


class Kernel(ABC):
    """Call a kernel for its matrix. Kernels combine by `+`, `*` and a positive factor.

    >>> kernel = 2 * Linear() + Polynomial(2, offset=1)
    >>> kernel([[1, 0], [1, 2]], [[1, 1]])
    array([[ 6.],
           [22.]])
    """

    __array_ufunc__: ClassVar[None] = None  # so that a NumPy number defers to __rmul__

    @abstractmethod
    def against(self, fixed: Points) -> Comparison:
        """A function that compares any points with these, having done their share of the work."""

    def __call__(self, a: Any, b: Any = None) -> Floats:
        """The matrix of k(a[i], b[j]), for rows of numbers or for strings. `b` defaults to `a`."""
        first = self._points(a)
        second = first if b is None else self._points(b)
        widths = first.numbers.shape[1], second.numbers.shape[1]
        if widths[0] != widths[1]:
            raise DataError(f"The kernel was given rows of {widths[0]} and of {widths[1]} columns.")
        with np.errstate(all="ignore"):
            return self.against(second)(first)

    def _points(self, given: Any) -> Points:
        if self.reads_text:
            text = tuple(np.atleast_1d(np.array(given, dtype=object)))
            if self.reads_numbers or not all(isinstance(entry, str) for entry in text):
                raise InputTypeError(
                    f"{self!r} cannot compare these values. Spectrum takes a list of strings, and "
                    "mixes with other kernels only in a fit, where a row has text and numbers."
                )
            return Points(np.empty((len(text), 0)), text)
        try:
            numbers = np.atleast_1d(np.asarray(given, dtype=float))
        except (TypeError, ValueError) as error:
            raise InputTypeError(f"{self!r} compares rows of numbers: {error}.") from None
        if numbers.ndim > 2:
            raise DataError(f"A kernel takes rows x columns, not {numbers.ndim} dimensions.")
        return Points(numbers[:, None] if numbers.ndim == 1 else numbers)

    def leaves(self) -> Iterator["Kernel"]:
        """The plain kernels that this one is made of."""
        yield self

    def with_width(self, sigma: float) -> "Kernel":
        """The kernel with `sigma` for each Gaussian whose width was left out."""
        return self

    @property
    def reads_text(self) -> bool:
        return any(isinstance(leaf, Spectrum) for leaf in self.leaves())

    @property
    def reads_numbers(self) -> bool:
        return not all(isinstance(leaf, Spectrum) for leaf in self.leaves())

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        return Product(self, other) if isinstance(other, Kernel) else Multiple(other, self)

    __rmul__ = __mul__


@dataclass(frozen=True)
class Linear(Kernel):
    """The ordinary inner product, x'z.

    >>> Linear()([[1, 2]], [[3, 4]])
    array([[11.]])
    """

    def against(self, fixed: Points) -> Comparison:
        return lambda points: points.numbers @ fixed.numbers.T


@dataclass(frozen=True, repr=False)
class Gaussian(Kernel):
    """exp(-|x - z|^2 / (2 sigma^2)). A fit takes a `sigma` that is left out from its data.

    >>> Gaussian(1)([0], [0, 1]).round(4)
    array([[1.    , 0.6065]])
    """

    sigma: float | None = None

    def __post_init__(self) -> None:
        if self.sigma is not None:
            object.__setattr__(
                self, "sigma", check_positive("The kernel's width sigma", self.sigma)
            )

    def __repr__(self) -> str:
        return "Gaussian()" if self.sigma is None else f"Gaussian({self.sigma:g})"

    def with_width(self, sigma: float) -> Kernel:
        return Gaussian(self.sigma or sigma)

    def against(self, fixed: Points) -> Comparison:
        if (sigma := self.sigma) is None:
            raise OptionError("Outside a fit, Gaussian needs its width, as in Gaussian(sigma=1).")
        centre = fixed.numbers.sum(axis=0) / max(len(fixed), 1)
        right, halves = _with_half_squares((fixed.numbers - centre) / sigma)

        def by_products(points: Points) -> Floats:
            left, own = _with_half_squares((points.numbers - centre) / sigma)
            exponents = np.column_stack([left, -own, np.ones(len(left))]) @ extended.T
            return np.exp(exponents, out=exponents)

        def by_differences(points: Points) -> Floats:
            from scipy.spatial.distance import cdist

            return np.exp(-0.5 * (cdist(points.numbers, fixed.numbers) / sigma) ** 2)

        extended = np.column_stack([right, np.ones(len(right)), -halves])
        # One matrix product is far quicker, but cancels badly for points many widths apart.
        return by_products if halves.max(initial=0) < 1e3 else by_differences


def _with_half_squares(rows: Floats) -> tuple[Floats, Floats]:
    return rows, np.einsum("ij,ij->i", rows, rows) / 2


@dataclass(frozen=True, repr=False)
class Polynomial(Kernel):
    """(x'z + offset)^degree. A positive `offset` brings in the lower degrees.

    >>> Polynomial(2, offset=1)([[1, 2]], [[3, 4]])
    array([[144.]])
    """

    degree: int
    offset: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "degree", check_whole("The kernel's degree", self.degree))
        object.__setattr__(
            self, "offset", check_positive("The kernel's offset", self.offset, or_zero=True)
        )

    def __repr__(self) -> str:
        return f"Polynomial({self.degree}{f', offset={self.offset:g}' * bool(self.offset)})"

    def against(self, fixed: Points) -> Comparison:
        return lambda points: (points.numbers @ fixed.numbers.T + self.offset) ** self.degree


@dataclass(frozen=True, repr=False)
class Spectrum(Kernel):
    """For strings: the sum over d of weights[d - 1] times the product of their d-mer counts.

    A d-mer is a run of d characters. `Spectrum([0, 0, 1])` counts runs of three alone.

    >>> Spectrum([1, 0.5])(["ACGA", "AAC"])
    array([[7.5, 5.5],
           [5.5, 6. ]])
    """

    weights: Sequence[float]

    def __post_init__(self) -> None:
        given = self.weights if np.ndim(self.weights) == 1 else ()
        weights = tuple(
            check_positive("A Spectrum weight", weight, or_zero=True) for weight in given
        )
        if not any(weights):
            raise OptionError(
                "Spectrum needs a list of weights for runs of 1, 2, ... characters, not all zero, "
                f"such as [0, 0, 1]; it was given {self.weights!r}."
            )
        object.__setattr__(self, "weights", weights)

    def __repr__(self) -> str:
        return f"Spectrum([{', '.join(f'{weight:g}' for weight in self.weights)}])"

    def against(self, fixed: Points) -> Comparison:
        vocabularies: list[Indices] = []
        right = self._counts(fixed.text or (), vocabularies).T.tocsr()
        if right.nnz < 0.05 * right.shape[0] * right.shape[1]:
            return lambda points: (self._counts(points.text or (), vocabularies) @ right).toarray()
        dense = right.toarray()
        return lambda points: self._counts(points.text or (), vocabularies) @ dense

    def _counts(self, text: Sequence[str], vocabularies: list[Indices]) -> sparse.csr_array:
        """Strings x d-mers, times the roots of the weights. Empty vocabularies are learned."""
        letters = np.frombuffer("".join(text).encode("utf-32-le", "surrogatepass"), np.uint32)
        lengths = np.fromiter(map(len, text), np.intp, len(text))
        owners, ends = np.repeat(np.arange(len(text)), lengths), np.cumsum(lengths)
        starts, words, parts = np.arange(len(letters)), np.zeros(len(letters), np.int64), []
        for extra, weight in enumerate(self.weights):
            # A d-mer is a known (d - 1)-mer and one more letter.
            fits = starts + extra < ends[owners[starts]]
            starts = starts[fits]
            keys = words[fits] * _CODE_POINTS + letters[starts + extra]
            if extra == len(vocabularies):
                vocabularies.append(np.unique(np.append(keys, np.iinfo(np.int64).max)))
            words = vocabularies[extra].searchsorted(keys)
            known = vocabularies[extra][words] == keys
            starts, words = starts[known], words[known]
            if weight:
                entries = np.full(len(words), weight**0.5), (owners[starts], words)
                parts.append(sparse.csr_array(entries, (len(text), len(vocabularies[extra]))))
        return sparse.hstack(parts, format="csr")


@dataclass(frozen=True, repr=False)
class _Pair(Kernel):
    first: Kernel
    second: Kernel

    operation: ClassVar[np.ufunc]

    def leaves(self) -> Iterator[Kernel]:
        yield from self.first.leaves()
        yield from self.second.leaves()

    def with_width(self, sigma: float) -> Kernel:
        return type(self)(self.first.with_width(sigma), self.second.with_width(sigma))

    def against(self, fixed: Points) -> Comparison:
        first, second = self.first.against(fixed), self.second.against(fixed)
        return lambda points: self.operation(first(points), second(points))


class Sum(_Pair):
    """What `first + second` gives."""

    operation = np.add

    def __repr__(self) -> str:
        return f"{self.first!r} + {self.second!r}"


class Product(_Pair):
    """What `first * second` gives."""

    operation = np.multiply

    def __repr__(self) -> str:
        return f"{_operand(self.first)} * {_operand(self.second)}"


@dataclass(frozen=True, repr=False)
class Multiple(Kernel):
    """What `factor * kernel` gives."""

    factor: float
    kernel: Kernel

    def __post_init__(self) -> None:
        object.__setattr__(self, "factor", check_positive("A kernel's factor", self.factor))

    def __repr__(self) -> str:
        return f"{self.factor:g} * {_operand(self.kernel)}"

    def leaves(self) -> Iterator[Kernel]:
        return self.kernel.leaves()

    def with_width(self, sigma: float) -> Kernel:
        return replace(self, kernel=self.kernel.with_width(sigma))

    def against(self, fixed: Points) -> Comparison:
        compare = self.kernel.against(fixed)
        return lambda points: self.factor * compare(points)


def _operand(kernel: Kernel) -> str:
    return f"({kernel!r})" if isinstance(kernel, Sum) else repr(kernel)
