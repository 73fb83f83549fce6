"""Statistics of the training rows, and scaling by them. Missing values are always ignored."""

import math
from collections.abc import Callable

import numpy as np

from glmkit.formula.functions.arguments import Argument, Array, Site, finite
from glmkit.formula.functions.conversions import in_time_of
from glmkit.formula.functions.table import function
from glmkit.formula.memory import Moments, for_each
from glmkit.formula.values import Numeric, Value, array_of

# Hyndman and Fan's nine definitions, in the order of R's `type`.
_QUANTILE_TYPES = (
    "inverted_cdf",
    "averaged_inverted_cdf",
    "closest_observation",
    "interpolated_inverted_cdf",
    "hazen",
    "weibull",
    "linear",
    "median_unbiased",
    "normal_unbiased",
)
_QUARTILES = np.linspace(0, 1, 5)


def _moments(site: Site, x: Argument) -> dict[str, float]:
    data = site.numbers(x)
    return site.learn("moments", x, lambda: Moments.of(data))


def _located(site: Site, data: object, *sources: Argument) -> Numeric:
    """A statistic on the scale of its sources: the mean of dates is a date."""
    return Numeric(np.array(data, dtype=float), in_time_of(site, list(sources))[1])


def _variance(moments: dict[str, float], ddof: int = 1) -> float:
    return moments["squares"] / (moments["count"] - ddof) if moments["count"] > ddof else math.nan


@function("mean", "np.mean", "np.nanmean", summary=True)
def mean(site: Site, x: Argument, trim: float = 0, na_rm: bool = True) -> Value:
    def trimmed(values: Array) -> object:
        cut = min(int(len(values) * min(trim, 0.5)), (len(values) - 1) // 2)
        return np.sort(values)[cut : len(values) - cut].mean()

    return _located(
        site, _of_sorted(site, x, trimmed) if trim > 0 else _moments(site, x)["mean"], x
    )


@function("weighted.mean", summary=True)
def weighted_mean(site: Site, x: Argument, w: Argument, *, na_rm: bool = True) -> Value:
    values, weights = np.broadcast_arrays(*site.aligned([x, w], [site.numbers(x), site.numbers(w)]))
    products = values * weights
    parts = {"products": products, "weights": np.where(np.isnan(products), np.nan, weights)}
    above, below = for_each(
        lambda what: site.learn(f"{what} in {site.label}", x, lambda: Moments.of(parts[what])),
        parts,
    )
    return _located(site, np.divide(above["sum"], below["sum"]), x)


@function("var", summary=True)
def variance(site: Site, x: Argument, *, na_rm: bool = True) -> Value:
    site.vector(x)
    return Numeric(np.array(_variance(_moments(site, x))))


@function("sd", summary=True)
def deviation(site: Site, x: Argument, na_rm: bool = True) -> Value:
    return Numeric(np.sqrt(_variance(_moments(site, x))))


@function("np.var", "np.nanvar", summary=True)
def numpy_variance(site: Site, a: Argument, *, ddof: int = 0) -> Value:
    return Numeric(np.array(_variance(_moments(site, a), ddof)))


@function("np.std", "np.nanstd", summary=True)
def numpy_deviation(site: Site, a: Argument, *, ddof: int = 0) -> Value:
    return Numeric(np.sqrt(_variance(_moments(site, a), ddof)))


def _pooled(site: Site, parts: list[Argument], statistic: str) -> list[float]:
    return for_each(lambda x: _moments(site, x)[statistic], parts)


@function("sum", "np.sum", "np.nansum", summary=True)
def total(site: Site, x: Argument, *more: Argument, na_rm: bool = True) -> Value:
    return Numeric(np.sum(_pooled(site, [x, *more], "sum")))


@function("min", "np.min", "np.nanmin", summary=True)
def least(site: Site, x: Argument, *more: Argument, na_rm: bool = True) -> Numeric:
    return _located(site, min(_pooled(site, [x, *more], "min")), x, *more)


@function("max", "np.max", "np.nanmax", summary=True)
def greatest(site: Site, x: Argument, *more: Argument, na_rm: bool = True) -> Numeric:
    return _located(site, max(_pooled(site, [x, *more], "max")), x, *more)


@function("range", summary=True)
def extremes(site: Site, x: Argument, *more: Argument, na_rm: bool = True) -> Value:
    return _located(site, [least(site, x, *more).data, greatest(site, x, *more).data], x, *more)


@function("length", "len", summary=True)
def length(site: Site, x: Argument) -> Value:
    size = array_of(x.value).size
    return Numeric(np.array(float(site.learn("length", x, lambda: Moments(size))["count"])))


def quantiles(values: Array, probabilities: Array) -> Array:
    """R's default quantiles. Its arithmetic is followed, as cut() turns on the last digit."""
    place = 1 + (len(values) - 1) * probabilities
    below, above = np.floor(place).astype(np.intp), np.ceil(place).astype(np.intp)
    ranked = np.sort(values)
    low, high, weight = ranked[below - 1], ranked[above - 1], place - below
    return np.where(low == high, low, (1 - weight) * low + weight * high)


def _of_sorted(site: Site, x: Argument, statistic: Callable[[Array], object]) -> Array:
    data = site.numbers(x)

    def compute() -> object:
        present = data[~np.isnan(data)]
        if not present.size:
            raise site.data_error(f"every value of {x.label} is missing")
        return np.asarray(statistic(present)).tolist()

    return np.array(site.learn_whole(x, compute, "write its value as a number in its place"))


@function("median", "np.median", "np.nanmedian", summary=True)
def median(site: Site, x: Argument, na_rm: bool = True) -> Value:
    return _located(site, _of_sorted(site, x, np.median), x)


@function("quantile", "np.quantile", "np.nanquantile", summary=True)
def quantile(
    site: Site,
    x: Argument,
    probs: Array = _QUARTILES,
    na_rm: bool = True,
    names: bool = True,
    type: int = 7,
) -> Numeric:
    if not (np.abs(probs - 0.5) <= 0.5 + 1e-14).all() or not 1 <= type <= 9:
        raise site.error("probs must lie between 0 and 1, and type between 1 and 9")

    def statistic(values: Array) -> Array:
        if type == 7:
            return quantiles(values, probs.clip(0, 1))
        return np.quantile(values, probs.clip(0, 1), method=_QUANTILE_TYPES[type - 1])  # type: ignore[call-overload]

    return _located(site, _of_sorted(site, x, statistic), x)


@function("IQR", summary=True)
def interquartile_range(site: Site, x: Argument, na_rm: bool = True, type: int = 7) -> Value:
    return Numeric(np.diff(quantile(site, x, np.array([0.25, 0.75]), type=type).data))


@function("mad", summary=True)
def median_deviation(
    site: Site,
    x: Argument,
    center: float | None = None,
    constant: float = 1.4826,
    na_rm: bool = True,
) -> Value:
    def statistic(values: Array) -> object:
        return np.median(np.abs(values - (np.median(values) if center is None else center)))

    return Numeric(constant * _of_sorted(site, x, statistic))


@function("center")
def centre_as_patsy(site: Site, x: Argument) -> Value:
    return Numeric(site.vector(x) - _moments(site, x)["mean"])


@function("standardize")
def standardise_as_patsy(site: Site, x: Argument, *, ddof: int = 0) -> Value:
    moments = _moments(site, x)
    return Numeric((site.vector(x) - moments["mean"]) / np.sqrt(_variance(moments, ddof)))


def _setting(site: Site, option: Argument | None, name: str, width: int) -> bool | Array:
    """One of scale()'s options: whether to learn it, or a number for each column."""
    if option is None:
        return True
    data = site.numbers(site.constant(option, name)).reshape(-1)
    if option.kind == "logical" and data.tolist() in ([0], [1]):
        return bool(data[0])
    if len(data) != width:
        raise site.error(f"{name} must be TRUE, FALSE or one number for each column")
    return data


@function("scale")
def standardise(
    site: Site, x: Argument, center: Argument | None = None, scale: Argument | None = None
) -> Value:
    data = site.numbers(x)
    columns = data if data.ndim == 2 else data.reshape(-1, 1)
    width = columns.shape[1]
    centres = _setting(site, center, "center", width)
    spreads = _setting(site, scale, "scale", width)
    result = site.matrix(*columns.shape)

    def fill(j: int) -> None:
        centre = 0.0 if isinstance(centres, bool) else centres[j]
        spread = 1.0 if isinstance(spreads, bool) else spreads[j]
        if centres is True or spreads is True:
            what = "finite moments" if width == 1 else f"finite moments in column {j + 1}"
            moments = site.learn(what, x, lambda: Moments.of(finite(columns[:, j])))
            centre = moments["mean"] if centres is True else centre
            if spreads is True:
                # The root mean square about the centre, whichever that is.
                shift = moments["count"] * np.square(moments["mean"] - centre)
                spread = np.sqrt(_variance(moments | {"squares": moments["squares"] + shift}))
        np.subtract(columns[:, j], centre, out=result[:, j])
        result[:, j] /= spread

    for_each(fill, range(width))
    return Numeric(result, names=x.names)
