"""Numbers as R prints them.

These work on plain floats, which for the short vectors of a summary is quicker than NumPy.
Python has one NaN for R's NA and NaN, so the caller says which it stands for.
"""

import math
import sys
from collections.abc import Iterable, Sequence

LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_EPSILON = sys.float_info.epsilon


def format_numbers(
    values: Iterable[float], digits: int = 7, *, missing: str = "NA", min_decimals: int = 0
) -> list[str]:
    """R's `format`: one notation and width, showing each value to `digits` significant digits.

    >>> format_numbers([1.5, -200, float("nan")])
    ['   1.5', '-200.0', '    NA']
    """
    values = [value + 0.0 for value in values]  # Adding zero clears the sign of -0.0.
    notation, width = _notation(list(filter(math.isfinite, values)), digits, min_decimals)
    texts = [notation % v if math.isfinite(v) else _not_finite(v, missing) for v in values]
    width = max([width, *map(len, texts)])
    return [text.rjust(width) for text in texts]


def format_number(
    value: float, digits: int = 7, *, missing: str = "NA", min_decimals: int = 0
) -> str:
    """R's `format` of one value.

    >>> format_number(0.00001234567, 4)
    '1.235e-05'
    """
    return format_numbers([value], digits, missing=missing, min_decimals=min_decimals)[0]


def _notation(values: Sequence[float], digits: int, min_decimals: int) -> tuple[str, int]:
    """A format and its width: fixed notation, unless scientific is narrower."""
    if not values:
        return "%f", 0
    decimals, significant, exponent_width = 0, 1, 4
    template = f"%.{digits - 1}e"
    for value in values:
        mantissa, _, power = (template % abs(value)).partition("e")
        needed = len(mantissa.rstrip("0")) - 1 or 1
        if needed > significant:
            significant = needed
        if needed - int(power) - 1 > decimals:
            decimals = needed - int(power) - 1
        if len(power) > 3:
            exponent_width = 5
    lowest = min(values)
    whole = max(_whole_width(lowest, digits), _whole_width(max(values), digits))
    fixed = whole + decimals + (decimals > 0)
    scientific = (lowest < 0) + significant + (significant > 1) + exponent_width
    if fixed <= scientific:
        return f"%.{max(decimals, min_decimals)}f", fixed
    return f"%.{significant - 1}e", scientific


def _whole_width(value: float, digits: int) -> int:
    """The characters before the point, once the value is rounded to `digits` digits."""
    power = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return len(f"{value:.{max(0, digits - power)}f}".partition(".")[0])


def _not_finite(value: float, missing: str) -> str:
    return missing if math.isnan(value) else "Inf" if value > 0 else "-Inf"


def format_c(value: float, digits: int) -> str:
    """R's `formatC(value, digits=digits)`.

    >>> format_c(0.826785, 4), format_c(1.0, 4)
    ('0.8268', '    1')
    """
    text = f"{value:.{digits}g}" if math.isfinite(value) else _not_finite(value, "NaN")
    return text.rjust(digits + 1)


def round_decimals(value: float, decimals: int) -> float:
    """R's `round`, which goes to the nearer of the two neighbours as doubles measure it.

    >>> round_decimals(0.15, 1), round_decimals(2.5, 0)
    (0.1, 2.0)
    """
    size = abs(value)
    if not 0 < size < math.inf or decimals + math.log10(size) > sys.float_info.dig:
        return value
    if decimals > sys.float_info.max_10_exp:
        return round(value, decimals)
    scale = float(10**decimals)  # 10.0**decimals is not always the nearest double.
    steps = math.floor(size * scale)
    below, above = steps / scale, (steps + 1) / scale
    down = size - below < above - size or (size - below == above - size and steps % 2 == 0)
    return math.copysign(below if down else above, value)


def round_significant(value: float, digits: int) -> float:
    """R's `signif`.

    >>> round_significant(123456.0, 4)
    123500.0
    """
    return float(f"{value:.{digits - 1}e}")


def zap_small(values: Sequence[float], digits: int = 7) -> list[float]:
    """R's `zapsmall`: round away what is negligible beside the largest value.

    >>> zap_small([1.0, 1e-20])
    [1.0, 0.0]
    """
    largest = max((abs(value) for value in values if not math.isnan(value)), default=0)
    decimals = math.floor(max(0, digits - math.log10(largest)) + 0.5) if largest else digits
    return [round_decimals(value, decimals) for value in values]


def format_p_values(values: Sequence[float], digits: int = 5) -> list[str]:
    """R's `format.pval`: ordinary values, small ones and those lost in rounding, each alike.

    >>> format_p_values([0.25, 0.0123, 1.5e-7, 0], 3)
    ['0.2500', '0.0123', '1.5e-07', '< 2e-16']
    """
    small = 1e-4 if digits > 1 else 1e-3
    texts = ["NA"] * len(values)
    widest = 0
    for low, high in (_EPSILON, small), (small, math.inf):
        places = [i for i, value in enumerate(values) if low <= value < high]
        group = format_numbers([values[i] for i in places], digits)
        for i, text in zip(places, group, strict=True):
            texts[i], widest = text, max(widest, len(text))
    if places := [i for i, value in enumerate(values) if value < _EPSILON]:
        bound = _p_value_bound(digits, widest)
        for i in places:
            texts[i] = bound
    return texts


def _p_value_bound(digits: int, widest: int) -> str:
    """'< 2.2e-16', shortened to suit the widest of the other p-values, if there are any."""
    digits = max(1, digits - 2)
    if 0 < widest < digits + 6:
        digits = max(1, min(digits, widest - 7))
    space = " " if digits > 1 or widest > 6 else ""
    return f"<{space}{format_number(_EPSILON, digits)}"


def stars(p_value: float) -> str:
    """The significance code that LEGEND explains.

    >>> stars(0.004), stars(0.5)
    ('**', '')
    """
    for limit, code in _STARS:
        if p_value <= limit:
            return code
    return ""
