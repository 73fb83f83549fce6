"""Which power of the response suits a linear model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from glmkit.errors import DataError, OptionError, UnsupportedError, as_typed, check_level
from glmkit.inference.diagnostics.power_profile import WIDEST, PowerProfile
from glmkit.inference.diagnostics.verdicts import chi_square
from glmkit.report.plots.terms import plot_power
from glmkit.report.table import Table
from glmkit.toolbox.assumptions import with_residuals
from glmkit.toolbox.support import Part, needs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from glmkit.toolbox.fit import Fit

# The plainest come first.
_LADDER = {
    1: "{}",
    0: "log({})",
    0.5: "sqrt({})",
    -1: "I(1 / {operand})",
    2: "I({operand}^2)",
    -0.5: "I(1 / sqrt({}))",
    1 / 3: "I({operand}^(1 / 3))",
    -2: "I({operand}^-2)",
}


@needs(Part.LIKELIHOOD, Part.WORKING_MODEL)
def boxcox(fit: Fit, level: float = 0.95) -> BoxCox:
    """The power of a positive response that best suits a linear model, as `MASS::boxcox` finds it.

    The model is for (y^power - 1) / power, which is log(y) at zero. An offset is on that scale.
    The result has `power`, `interval`, `loglik(powers)` and `plot()`.

    >>> import glmkit as gk
    >>> gk.boxcox(gk.lm("Volume ~ log(Height) + log(Girth)", gk.dataset("trees")))
    Box-Cox power of Volume: -0.067, with 95% interval [-0.242, 0.110]
    <BLANKLINE>
                     statistic df   p_value
    power = 0 (log)    0.58763  1    0.4433
    power = 1 (none)  58.76060  1 1.781e-14
    A simple response within the interval is log(Volume).
    """
    level, family, data = check_level(level), fit._working.family, fit._data
    if not family.linear:
        raise UnsupportedError(
            f"boxcox is for least squares, not a {family.name} fit with the {family.link.name} "
            'link. Give it an lm, or test this link with test("reset").'
        )
    if (least := data.source.totals.y_range[0]) <= 0:
        raise DataError(
            f"boxcox needs a positive response, and {data.response_label} goes down to {least:g}. "
            "Add a constant in the formula, or use a glm with the log link."
        )
    return BoxCox(PowerProfile.of(with_residuals(fit), fit._likelihood.loglik), level)


class BoxCox:
    """What `boxcox` returns. It prints with the likelihood ratio tests of the powers 0 and 1.

    >>> import glmkit as gk
    >>> found = gk.boxcox(gk.lm("dist ~ speed", gk.dataset("cars")))
    >>> round(found.power, 2), [round(end, 2) for end in found.interval]
    (0.43, [0.22, 0.67])
    """

    def __init__(self, profile: PowerProfile, level: float) -> None:
        self._profile, self._level = profile, level
        self._power, self._low, self._high = profile.search(level)
        self._top, *self._tested = profile([self._power, 0, 1])

    @property
    def power(self) -> float:
        """The one of greatest likelihood, from -10 to 10."""
        return self._power

    @property
    def interval(self) -> tuple[float, float]:
        """By profile likelihood. An end beyond the powers searched is infinite."""
        return self._low, self._high

    def loglik(self, powers: Any) -> pd.Series:
        """The profile log-likelihood at each power. With an intercept, it is the fit's at 1.

        >>> import glmkit as gk
        >>> gk.boxcox(gk.lm("dist ~ speed", gk.dataset("cars"))).loglik([0, 1]).round(1).tolist()
        [-206.4, -206.6]
        """
        values = np.atleast_1d(powers)
        if not (values.ndim == 1 and values.size and values.dtype.kind in "fiu"):
            raise OptionError(f"powers must be a number or a list of them, not {as_typed(powers)}.")
        return pd.Series(self._profile(values), pd.Index(values, name="power"), name="loglik")

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The profile log-likelihood around its peak, with the interval marked.

        >>> import glmkit as gk
        >>> gk.boxcox(gk.lm("dist ~ speed", gk.dataset("cars"))).plot().get_xlabel()
        'Box-Cox power of dist'
        """
        low, high = self._power + 3 * (np.array(self.interval) - self._power)
        powers = np.linspace(max(low, -WIDEST), min(high, WIDEST), 41)
        cutoff = self._top - special.chdtri(1, 1 - self._level) / 2
        marked, texts = (self._low, self._power, self._high), (self._name, self._estimate)
        return plot_power(powers, self._profile(powers), marked, cutoff, *texts, ax)

    @property
    def _name(self) -> str:
        return f"Box-Cox power of {self._profile.model.data.response_label}"

    @property
    def _estimate(self) -> str:
        width = self._high - self._low
        decimals = int(np.clip(2 - np.floor(np.log10(width or 1)), 2, 8))
        power, low, high = (f"{value:.{decimals}f}" for value in (self._power, *self.interval))
        return f"{power}, with {100 * self._level:g}% interval [{low}, {high}]"

    @property
    def _table(self) -> Table:
        data = self._profile.model.data
        tests = [chi_square(max(2 * (self._top - loglik), 0), 1) for loglik in self._tested]
        frame = pd.DataFrame(tests, ["power = 0 (log)", "power = 1 (none)"])
        simple = next((text for at, text in _LADDER.items() if self._low <= at <= self._high), "")
        name = data.response_label
        is_plain = simple == _LADDER[1]
        simple = simple.format(name, operand=name if name.isidentifier() else f"({name})")
        notes = {
            "The interval holds 1, so the response can stay as it is.": is_plain,
            f"A simple response within the interval is {simple}.": simple and not is_plain,
            "The likelihood still rises at the last power searched.": abs(self._power) == WIDEST,
            "Without an intercept, the power is that of the response over its geometric mean.": (
                not data.design.terms.intercept
            ),
        }
        shown = [note for note, applies in notes.items() if applies]
        return Table(frame, heading=[f"{self._name}: {self._estimate}", ""], notes=shown, digits=5)

    def __repr__(self) -> str:
        return repr(self._table)

    def _repr_html_(self) -> str:
        return self._table.to_html()
