"""Wrote the version 1 files beside it, and what each predicted and printed at the time.

Those files stand for users' files, so they are never written again: a new release must read them.
Running this adds only the files that are missing.
"""

import json
import warnings
from pathlib import Path

import numpy as np

import glmkit as gk
from glmkit.kernels import Gaussian, Linear, Polynomial, Spectrum

HERE = Path(__file__).parent
CONTEXT = {"half": lambda x: x / 2, "knots": [2.5, 3.5], "keep": ["a", "c"]}


def frame():
    """mtcars, with a missing value and columns of other types."""
    cars = gk.dataset("mtcars").reset_index(drop=True)
    row = np.arange(len(cars))
    return cars.assign(
        group=np.array(list("abc"))[row % 3],
        heavy=cars.wt > 3.3,
        gearbox=np.where(cars.am == 1, "manual", "automatic"),
        time=1.7e9 + row * row % 17,
        gap=cars.drat.where(row != 4),
        dna=["".join("ACGT"[(i * i + i * j + j * j // 3) % 4] for j in range(8)) for i in row],
    )


FITS = {
    "lm": lambda d: gk.lm("mpg ~ wt * group + heavy + time + gap", d, weights="gear"),
    "lm_learned": lambda d: gk.lm(
        "log(mpg) ~ poly(hp, 2) + scale(qsec) + ns(disp, df = 2) + cut(drat, 2) + ordered(gear)"
        " + I(carb > median(carb)) + I(vs - mean(vs)) + relevel(factor(cyl), '6')"
        " + rbf(wt, 2) + as.numeric(factor(group))",
        d,
    ),
    "lm_learned_more": lambda d: gk.lm(
        "mpg ~ ave(wt, carb) + reorder(group, wt) + I(hp - weighted.mean(hp, wt))"
        " + I(qsec / length(qsec)) + scale(cbind(disp, drat)) + I(ordered(cyl) > '4')"
        " + interaction(vs, am, drop = TRUE) + addNA(factor(heavy), ifany = TRUE)",
        d,
    ),
    "lm_context": lambda d: gk.lm(
        "mpg ~ half(hp) + bs(wt, knots = knots) + I(group %in% keep) + gearbox",
        d,
        contrasts={"gearbox": "contr.sum"},
        context=CONTEXT,
    ),
    "lm_aliased": lambda d: gk.lm("mpg ~ wt + I(2 * wt) + factor(cyl):factor(gear)", d),
    "lm_small": lambda d: gk.lm("mpg ~ wt", d, subset="1:5"),
    "lm_many_levels": lambda d: gk.lm(
        "mpg ~ wt + factor(qsec + disp + k)",
        d.loc[d.index.repeat(4)].assign(k=np.tile([0, 1e3], 64), wt=np.cos(np.arange(128.0))),
        weights=1 + np.arange(128) % 3,
    ),
    "lm_robust": lambda d: gk.lm("mpg ~ wt + hp", d).robust(cluster=["carb", "group"]),
    "glm": lambda d: gk.glm("gearbox ~ wt", d, family="binomial", link="probit"),
    "glm_offset": lambda d: gk.glm("carb ~ hp + offset(log(wt))", d, family="quasipoisson"),
    "glm_tweedie": lambda d: gk.glm("mpg ~ wt", d, family=gk.families.tweedie(1.5)),
    "glm_separated": lambda d: gk.glm("am ~ factor(gear) + hp", d, family="binomial"),
    "glm_firth": lambda d: gk.glm("am ~ factor(gear)", d, family="binomial", method="firth"),
    "glm_nb": lambda d: gk.glm_nb("hp ~ wt + group", d),
    "ridge": lambda d: gk.ridge("mpg ~ wt + qsec + group", d),
    "bayes_lm": lambda d: gk.bayes_lm("mpg ~ wt + qsec", d, alpha=0.1, penalize_intercept=True),
    "bayes_glm": lambda d: gk.bayes_glm("am ~ wt", d, alpha=0.1),
    "lda": lambda d: gk.lda("cyl ~ wt + qsec", d, prior=[0.2, 0.3, 0.5]),
    "qda": lambda d: gk.qda("gearbox ~ wt + time", d),
    "naive_bayes": lambda d: gk.naive_bayes("heavy ~ qsec + group + time", d, laplace=1),
    "multinom": lambda d: gk.multinom("factor(gear) ~ qsec + I(2 * qsec)", d),
    "ls_classifier": lambda d: gk.ls_classifier("group ~ wt + hp", d),
    "perceptron": lambda d: gk.perceptron("heavy ~ wt + qsec", d),
    "svm": lambda d: gk.svm("gearbox ~ wt + qsec", d, Linear(), cost=np.inf),
    "svm_text": lambda d: gk.svm("cyl ~ dna + wt", d, Spectrum([1, 1]) + Gaussian()),
    "kernel_lm": lambda d: gk.kernel_lm("mpg ~ wt + group", d),
    "kernel_glm": lambda d: gk.kernel_glm(
        "carb ~ hp", d, "poisson", 2 * Gaussian(1) * Polynomial(2, 1), penalty=1, rank=8
    ),
    "kernel_lda": lambda d: gk.kernel_lda("cyl ~ wt + hp", d),
    "kernel_pca": lambda d: gk.kernel_pca("~ wt + hp + qsec", d),
}


def fitted(name, data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gk.GlmkitWarning)
        return FITS[name](data)


def new_rows():
    return frame().iloc[[0, 2, 4, 5, 19, 30]].assign(k=0)


def predictions(fit):
    """All that the fit can say of new rows, as frames."""
    new = new_rows()
    if hasattr(fit, "classes"):
        return {"class": fit.predict(new).to_frame(), "score": fit.predict(new, "score")}
    if hasattr(fit, "vcov"):
        return {"mean": fit.predict(new, "response", "confidence", se_fit=True)}
    return {"fit": fit.predict(new).pipe(lambda p: p.to_frame() if p.ndim == 1 else p)}


if __name__ == "__main__":
    for name in FITS:
        if not (path := HERE / f"{name}.glmkit").exists():
            fit = fitted(name, frame())
            fit.save(path)
            expected = {key: value.to_dict("list") for key, value in predictions(fit).items()}
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n", "utf-8")
            path.with_suffix(".txt").write_text(str(fit.summary()), "utf-8")
