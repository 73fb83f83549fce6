"""Wrote the version 2 files beside it, and what each predicted at the time.

Like those of version 1, they are never written again. Running this adds only what is missing.
"""

import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd

import glmkit as gk

HERE = Path(__file__).parent


class Laplace(gk.kernels.Kernel):
    def against(self, fixed):
        return lambda points: np.exp(-abs(points.numbers[:, None] - fixed.numbers).sum(axis=2))

    def __repr__(self):
        return "Laplace()"


KERNEL = Laplace() + 2 * gk.kernels.Gaussian()
FITS = {
    "slopes": lambda d: gk.lm("y ~ year + x * g", d),
    "sum_contrasts": lambda d: gk.lm("y ~ year + C(g, contr.sum)", d),
    "own_kernel": lambda d: gk.kernel_lm("y ~ x", d.head(20), kernel=KERNEL, penalty=1),
    "rlm": lambda d: gk.rlm("tan(2 * y) ~ x + year", d, "bisquare", tuning=4),
    "quasi": lambda d: gk.glm("pmax(y, 0) ~ x", d, 'quasi(link = "log", variance = "mu^2")'),
    "tweedie_power": lambda d: gk.glm("pmax(y, 0) ~ x", d, "tweedie"),
    "zeroinfl": lambda d: gk.zeroinfl(
        "floor(9 * pmax(y, 0)^3) ~ year | x + offset(x)", d, "negbin"
    ),
    "hurdle": lambda d: gk.hurdle("floor(9 * pmax(y, 0)) ~ x + year | 0 + hour", d),
    "polr": lambda d: gk.polr("round(y + x) ~ x + year + g + I(2 * x)", d, "probit"),
    "feols": lambda d: gk.feols(
        "y ~ i(year, x, 2003) | g[x] + year | I(x^2) ~ I(x^4)", d, cluster="g"
    ),
    "feglm": lambda d: gk.feglm("y^2 ~ x | g + year^hour", d, "quasipoisson"),
    "lmer": lambda d: gk.lmer("I(y + sin(year) + x * cos(year)) ~ x + (x | year)", d),
    "glmer": lambda d: gk.glmer("I(y > sin(year)) ~ x + (1 | year:hour)", d, "binomial"),
    "glmer_nb": lambda d: gk.glmer_nb("round(exp(2 * y + sin(year))) ~ x + (1 | year)", d),
    "times": lambda d: gk.lda("hour ~ x", d),
}


def frame():
    row = np.arange(800)
    hours = pd.Categorical([datetime.time(9 + int(late)) for late in np.cos(row) > 0.2])
    columns = {"x": np.cos(row), "year": 2000 + row % 7, "y": np.sin(row**2), "hour": hours}
    return pd.DataFrame(columns).assign(g=pd.Categorical(row % 160))


def predictions(fit):
    new = frame().iloc[[0, 1, 2, 159]]
    if hasattr(fit, "thresholds"):
        return np.ravel(fit.predict(new, "prob")).tolist()
    if hasattr(fit, "classes"):
        return [repr(label) for label in fit.predict(new)]
    options = {"se_fit": True} if isinstance(fit, gk.LinearFit) else {}
    return np.ravel(fit.predict(new, **options)).tolist()


if __name__ == "__main__":
    for name, fitted in FITS.items():
        if not (path := HERE / f"{name}.glmkit").exists():
            fit = fitted(frame())
            fit.save(path)
            path.with_suffix(".json").write_text(json.dumps(predictions(fit)) + "\n", "utf-8")
