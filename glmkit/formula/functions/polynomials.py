"""poly(): raw powers, or polynomials that are orthonormal over the training rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from glmkit.formula.functions.arguments import MAX_COLUMNS, Argument, Array, Site, finite
from glmkit.formula.functions.table import function
from glmkit.formula.memory import for_each
from glmkit.formula.syntax import Call, Node
from glmkit.formula.values import Numeric, Value

MAX_DEGREE = 50
_EXHAUSTED = 1e-11  # a new polynomial this small, against the range of x, is rounding error


@dataclass(frozen=True, slots=True)
class Recurrence:
    """The three-term recurrence of the polynomials that are orthonormal over some values.

    With z = x - origin:  norms[k] p[k+1] = (z - centres[k]) p[k] - norms[k-1] p[k-1].

    The recurrence is also a Gauss rule: degree + 1 weighted points that have the same moments as
    the values, up to the order that matters. So batches merge by pooling their points, in one pass.
    """

    degree: int
    count: float = 0.0
    origin: float = 0.0
    centres: tuple[float, ...] = ()
    norms: tuple[float, ...] = ()  # fewer than `degree` when there are too few distinct values

    @classmethod
    def of(cls, values: Array, degree: int) -> "Recurrence":
        if not values.size:
            return cls(degree)
        origin = float(values[0])
        return cls._lanczos(degree, origin, values - origin, 1.0, values.size)

    @classmethod
    def _lanczos(
        cls, degree: int, origin: float, z: Array, weights: Array | float, count: float
    ) -> "Recurrence":
        basis = np.empty((min(degree + 1, len(z)), len(z)))
        basis[0] = np.sqrt(weights / count)
        extent = float(max(z.max(), -z.min())) or 1.0
        z = z / extent
        centres: list[float] = []
        norms: list[float] = []
        for k in range(len(basis)):
            following = z * basis[k]
            centres.append(float(following @ basis[k]) * extent)
            if k + 1 == len(basis):
                break
            # Against every earlier polynomial, and again: two terms alone lose orthogonality.
            for _ in range(2):
                following -= (basis[: k + 1] @ following) @ basis[: k + 1]
            norm = math.sqrt(following @ following)
            if not norm > _EXHAUSTED:
                break
            norms.append(norm * extent)
            np.divide(following, norm, out=basis[k + 1])
        return cls(degree, count, origin, tuple(centres), tuple(norms))

    def _gauss_rule(self, origin: float) -> tuple[Array, Array]:
        points, vectors = np.linalg.eigh(np.diag(self.centres) + np.diag(self.norms, -1))
        return points + (self.origin - origin), self.count * vectors[0] ** 2

    def merge(self, other: "Recurrence") -> "Recurrence":
        if not (self.count and other.count):
            return self if self.count else other
        points, weights = np.hstack([self._gauss_rule(self.origin), other._gauss_rule(self.origin)])
        return self._lanczos(self.degree, self.origin, points, weights, self.count + other.count)

    def result(self) -> dict[str, Any]:
        lists = {"centres": list(self.centres), "norms": list(self.norms)}
        return {"count": self.count, "origin": self.origin, **lists}


def _given_recurrence(site: Site, coefs: Node, degree: int) -> dict[str, Any]:
    """From R's `list(alpha = , norm2 = )`."""
    if isinstance(coefs, Call) and coefs.function == "list":
        parts = dict(zip(coefs.keywords, map(site.scope.argument, coefs.args), strict=True))
        if parts.keys() == {"alpha", "norm2"}:
            alpha, norm2 = (site.vector(site.constant(parts[k], k)) for k in ("alpha", "norm2"))
            if len(norm2) - 2 == len(alpha) >= degree and (norm2 > 0).all():
                norms = np.sqrt(norm2[2:] / norm2[1:-1])
                return {"count": norm2[1], "origin": 0.0, "centres": alpha, "norms": norms}
    raise site.error(f"coefs must be list(alpha = {degree} numbers, norm2 = {degree + 2} numbers)")


def _orthonormal(site: Site, x: Argument, values: Array, degree: int, learned: Any) -> Array:
    result = site.matrix(len(values), degree)
    centres, norms = learned["centres"], learned["norms"]
    if len(norms) < degree:
        raise site.data_error(
            f"the degree must be less than the number of distinct values of {x.label}, "
            f"which is {len(centres)}"
        )
    z = values - learned["origin"]
    earlier: Array | float = 0.0
    latest: Array | float = 1 / math.sqrt(learned["count"])
    for k in range(degree):
        column = np.subtract(z, centres[k], out=result[:, k])
        column *= latest
        if k:
            column -= norms[k - 1] * earlier
        column /= norms[k]
        earlier, latest = latest, column
    return result


def _powers(site: Site, values: Array, degree: int) -> Array:
    result = site.matrix(len(values), degree)
    result[:, 0] = values
    for k in range(1, degree):
        np.multiply(result[:, k - 1], values, out=result[:, k])
    return result


def _exponents(variables: int, most: int) -> list[tuple[int, ...]]:
    """Every choice of exponents with a sum up to `most`; the first varies fastest."""
    choices: list[tuple[int, ...]] = [()]
    for _ in range(variables):
        choices = [(k, *rest) for rest in choices for k in range(most - sum(rest) + 1)]
    return choices


def _variables(site: Site, arguments: list[Argument]) -> Iterator[tuple[Argument, Array, str]]:
    for x in arguments:
        data = site.numbers(x)
        if data.ndim == 2:
            yield from ((x, column, f" in column {j + 1}") for j, column in enumerate(data.T))
        elif data.ndim == 0:
            raise site.error(f"{x.label} is one number; with several variables, write degree=")
        else:
            yield x, data, ""


@function("poly", "polym")
def poly(
    site: Site,
    x: Argument,
    *more: Argument,
    degree: int | None = None,
    coefs: Node | None = None,
    raw: bool = False,
    simple: bool = False,
) -> Value:
    if degree is None and len(more) == 1 and site.numbers(more[0]).ndim == 0:
        number = float(site.numbers(more[0]))
        degree, more = int(number) if number.is_integer() else 0, ()
    order = 1 if degree is None else degree
    if order < 1:
        raise site.error("the degree must be a whole number from 1 up")
    site.limit(order, MAX_DEGREE, "degrees")
    site.check_lengths(x, *more)
    variables = list(_variables(site, [x, *more]))
    if not variables:
        raise site.error(f"{x.label} has no columns")
    site.limit(math.comb(len(variables) + order, order) - 1, MAX_COLUMNS, "columns")

    def basis(variable: tuple[Argument, Array, str]) -> Array:
        source, values, where = variable
        if raw:
            return _powers(site, values, order)
        if coefs is None:
            what = f"polynomials of degree {order}{where}"
            learned = site.learn(what, source, lambda: Recurrence.of(finite(values), order))
        else:
            learned = _given_recurrence(site, coefs, order)
        return _orthonormal(site, source, values, order, learned)

    bases = for_each(basis, variables)
    exponents = _exponents(len(bases), order)[1:]
    names = tuple(".".join(map(str, choice)) for choice in exponents)
    if len(bases) == 1:
        return Numeric(bases[0], names=names)
    result = site.matrix(len(bases[0]), len(exponents))
    for column, choice in zip(result.T, exponents, strict=True):
        column[:] = math.prod(b[:, k - 1] for b, k in zip(bases, choice, strict=True) if k)
    return Numeric(result, names=names)
