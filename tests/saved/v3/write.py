"""Wrote the version 3 files beside it, and what each predicted at the time.

They are never written again. `python -m saved.v3.write`, run in tests/, adds only what is missing.
"""

import json
from pathlib import Path

from saved.v2.write import frame, predictions

import glmkit as gk

HERE = Path(__file__).parent
FITS = {
    "slopes": lambda d: gk.lm("y ~ year + x * g", d),
    "sum_contrasts": lambda d: gk.lm("y ~ year + C(g, contr.sum)", d),
    "robust_slopes": lambda d: gk.lm("y ~ year + x * g", d).robust("HC1"),
    "lasso": lambda d: gk.lasso("I(y > x) ~ x + year + g", d, "binomial", folds=3, free="year"),
    "gam": lambda d: gk.gam(
        "round(exp(2 * y + x^2)) ~ hour + s(x, by = hour, k = 5) + s(g, bs = 're')", d, "nb"
    ),
    "surfaces": lambda d: gk.gam(
        "I(y + x * sin(year)) ~ s(x, year, k = 8) + ti(x, year, bs = c('ps', 'cc'))", d.head(200)
    ),
}

if __name__ == "__main__":
    for name, fitted in FITS.items():
        if not (path := HERE / f"{name}.glmkit").exists():
            fit = fitted(frame())
            fit.save(path)
            path.with_suffix(".json").write_text(json.dumps(predictions(fit)) + "\n", "utf-8")
