"""Random additive models against live mgcv: python benchmarks/gam_sweep.py FOLDER [--models N]

R's answers are kept in the folder, so a second run only refits glmkit's. It prints the counts, and
each model that needs an explanation. These are known:

- a better criterion by under 0.1: REML has two peaks, and mgcv's search meets the lesser;
- the same criterion with other figures: mgcv stops while a smooth is still shrinking away;
- another df alone, by under 0.15: the AIC's correction is sensitive to where mgcv stops along a
  flat, and agrees once its tolerance is tightened.
"""

import argparse
import json
import subprocess
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import glmkit as gk

TOLERANCE = 5e-3  # in minus the restricted log-likelihood, which mgcv leaves short along a flat

SMOOTHS = [
    "s(x)",
    "s(x) + s(z)",
    "s(x, k = 15) + s(z, k = 5) + s(w)",
    "s(x, bs = 'cr') + s(z, bs = 'cr', k = 6)",
    "s(x, bs = 'ps') + s(w, bs = 'ps', k = 7)",
    "s(x, bs = 'cc') + s(z)",
    "s(x) + s(g, bs = 're')",
    "s(z, k = 6) + s(g, bs = 're') + s(h, bs = 're')",
    "s(x) + s(g, bs = 're') + s(w, g, bs = 're')",
    "f + s(x, by = f, k = 6)",
    "s(x, by = w) + s(z)",
    "s(x, z, k = 20)",
    "te(x, z, k = 4)",
    "te(x, z, k = c(5, 3)) + s(w)",
    "s(x) + s(z) + ti(x, z, k = 4)",
    "ti(x) + ti(z) + ti(x, z, k = 4)",
]
PARAMETRIC = ["", "", "", "k + ", "v + ", "v * k + ", "v + twice + ", "offset(o) + "]
# As both glmkit and R write them.
FAMILIES = [
    *["gaussian"] * 4,
    *["binomial", "poisson", "nb"] * 2,
    'binomial(link = "probit")',
    'binomial(link = "cloglog")',
    'Gamma(link = "log")',
    'inverse.gaussian(link = "log")',
    'gaussian(link = "log")',
    "quasipoisson",
    "quasibinomial",
    "tw",
]
# The greatest difference that counts as none: relative, but for those that are on a fixed scale.
RELATIVE = {"se": 0.02, "scale": 0.005, "shape": 0.01}
ABSOLUTE = {"edf": 0.05, "ref_df": 0.05, "p": 0.02, "loglik": 0.05, "df": 0.05, "r_squared": 0.002}


def rows_of(rng):
    rows = rng.choice([80, 150, 300])
    x, z = rng.random((2, rows))
    z = (z + rng.choice([0, 0, 1]) * x) / 2
    w, v, o = rng.normal(size=(3, rows))
    levels = {"g": rng.choice([5, 12]), "h": 4, "f": 3, "k": 2}
    codes = {name: rng.permutation(rows) % count for name, count in levels.items()}
    return pd.DataFrame(codes).assign(x=x.round(rng.choice([2, 8])), z=z, w=w, v=v, o=o / 4, n=1)


def signal(rng, data):
    """Any part may be absent, so that some smooths have nothing to find."""
    effects = rng.normal(size=12)
    parts = [np.sin(2 * np.pi * data.x), np.exp(2 * data.z) / 2 - 1.3, np.tanh(data.w) / 2]
    parts += [effects[data.g] / 2, np.sin(5 * data.x * data.z), data.v / 3, data.f * data.x / 2]
    return 0.3 + rng.choice([0, 0.3, 1], len(parts)) @ np.array(parts) * 0.8


def response(rng, eta, family, trials):
    mean = np.exp(eta)
    match family.partition("(")[0]:
        case "binomial" | "quasibinomial":
            return rng.binomial(trials, special.expit(eta - 0.5)) / trials
        case "poisson":
            return rng.poisson(mean)
        case "nb" | "quasipoisson":
            return rng.poisson(2 * mean * rng.gamma(2, 1 / 2, len(eta)))
        case "tw":
            return rng.gamma(2 * rng.poisson(mean**0.7), mean**0.3)
        case "Gamma":
            return mean * rng.gamma(5, 1 / 5, len(eta))
        case "inverse.gaussian":
            return rng.wald(mean, 30)
    noise = rng.normal(size=len(eta)) / np.sqrt(trials)
    return np.abs(8 * mean + noise) if "log" in family else eta + noise / 2


def case(seed):
    """A model and its data."""
    rng = np.random.default_rng(seed)
    data, family = rows_of(rng), rng.choice(FAMILIES)
    # mgcv takes weights for counts of rows in a Tweedie likelihood, where glmkit takes exposures.
    if rng.random() < 0.3 and family != "tw":
        data["n"] = rng.integers(1, 6, len(data))
    data["y"] = response(rng, signal(rng, data), family, data.n)
    if rng.random() < 0.25:
        data["x"] = (data.x + rng.choice([0, 2000])) * 10.0 ** rng.integers(-2, 4)
    formula = f"y ~ {rng.choice(PARAMETRIC)}{rng.choice(SMOOTHS)}"
    labelled = {name: data[name].map("abcdefghijkl".__getitem__) for name in "ghfk"}
    model = {"name": seed, "formula": formula, "family": family, "select": rng.random() < 0.1}
    return model, data.assign(twice=2 * data.v, **labelled)


def answers_of_r(seeds, folder, rscript):
    folder.mkdir(parents=True, exist_ok=True)
    models = []
    for seed in seeds:
        if not (folder / f"{seed}.json").exists():
            model, data = case(seed)
            data.to_csv(folder / f"{seed}.csv", index=False)
            models.append(model)
    if models:
        (folder / "models.json").write_text(json.dumps(models))
        subprocess.run([rscript, Path(__file__).with_suffix(".R"), folder], check=True)
    return {seed: json.loads((folder / f"{seed}.json").read_text()) for seed in seeds}


def answer(model, data):
    fit = gk.gam(model["formula"], data, model["family"], select=model["select"], weights="n")
    tests, predicted = fit.smooth_table(), fit.predict(se_fit=True)
    return {
        "reml": fit.reml,
        "converged": fit.converged,
        "eta": predicted["fit"],
        "se": predicted["se_fit"],
        "scale": fit.dispersion,
        "shape": fit.family.parameter or 0,
        "edf": tests["edf"],
        "ref_df": tests["Ref.df"],
        "p": tests["p-value"],
        "loglik": fit.loglik,
        "df": fit.aic / 2 + fit.loglik,
        "r_squared": fit.adj_r_squared,
    }


def differences(ours, theirs):
    """Each figure that differs, with the greatest gap."""
    want = {key: np.array(theirs[key], float) for key in ("eta", *RELATIVE, *ABSOLUTE)}
    gaps = {key: np.abs(np.asarray(ours[key]) - value) for key, value in want.items()}
    gaps |= {key: gaps[key] / want["se" if key == "eta" else key] for key in ("eta", *RELATIVE)}
    limits = {"eta": 0.05} | RELATIVE | ABSOLUTE
    return {key: round(gap.max().item(), 3) for key, gap in gaps.items() if gap.max() > limits[key]}


def verdicts(model, data, theirs):
    """What is to be counted, each with a detail if it needs an explanation."""
    try:
        ours = answer(model, data)
    except gk.DataError as error:
        yield ("both refuse", None) if "error" in theirs else ("only glmkit refuses", error)
        return
    if not ours["converged"]:
        yield "glmkit does not converge", ours["reml"]
    if "error" in theirs:
        yield "only R fails", None
        return
    gap, found = ours["reml"] - theirs["reml"], differences(ours, theirs)
    if not found and abs(gap) <= TOLERANCE:
        yield "same", None
    elif gap < -TOLERANCE:
        yield "better criterion", f"{gap:.3f} {found}"
    elif not gap <= TOLERANCE:
        yield "worse criterion", f"{gap:.3f} {found}"
    else:
        yield f"same criterion, other {', '.join(found)}", found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", type=int, default=200)
    parser.add_argument("--rscript", default="Rscript")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    counts = Counter()
    for seed, theirs in answers_of_r(
        range(options.models), options.folder, options.rscript
    ).items():
        model, data = case(seed)
        for verdict, detail in verdicts(model, data, theirs):
            counts[verdict] += 1
            if detail is not None:
                print(*model.values(), f"{verdict}: {detail}")
    print(dict(sorted(counts.items())))


if __name__ == "__main__":
    main()
