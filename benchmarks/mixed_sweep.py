"""Random mixed models against live lme4: python benchmarks/mixed_sweep.py FOLDER [--linear N]

R's answers are kept in the folder, so a second run only refits glmkit's. It prints the counts, and
each model that needs an explanation.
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

TOLERANCE = 1e-4  # in minus twice the log-likelihood

RANDOM = [
    "(1 | g)",
    "(x | g)",
    "(x || g)",
    "(0 + x | g)",
    "(x + w | g)",
    "(1 | g) + (1 | h)",
    "(x | g) + (1 | h)",
    "(x | g) + (w | h)",
    "(1 | top/g)",
    "(x | top) + (1 | g)",
    "(1 | g) + (1 | g:f)",
    "(1 | g) + (1 | g:f) + (1 | g:k)",
    "(0 + f | g)",
    "(k | g) + (1 | h)",
]
FIXED = ["1", "x", "x + w", "x * f", "x + w + k + between", "x + twice + f", "0", "x + offset(o)"]
MEANS = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "cauchit": lambda eta: 0.5 + np.arctan(eta) / np.pi,
    "log": np.exp,
    "sqrt": lambda eta: (4 + eta / 2) ** 2,
}
FAMILIES = [
    *[("binomial", link) for link in ("logit", "logit", "logit", "probit", "cloglog", "cauchit")],
    *[("poisson", link) for link in ("log", "log", "log", "sqrt")],
    ("negative_binomial", "log"),
    *[(family, "log") for family in ("Gamma", "inverse.gaussian", "gaussian")],
]


def rows_of(rng):
    """Unbalanced groups, some of one row, with predictors of unit scale."""
    levels = rng.choice([5, 8, 15, 30, 70])
    shares = rng.gamma(rng.choice([0.7, 3, 100]), size=levels)
    sizes = 1 + rng.multinomial(levels * rng.choice([2, 4, 10]), shares / shares.sum())
    g = np.repeat(np.arange(levels), sizes)
    x, w, o = rng.normal(size=(3, len(g)))
    h, f, k = (rng.permutation(len(g)) % count for count in (rng.choice([3, 6, 12]), 3, 2))
    groups = {"g": g, "h": h, "top": g % max(levels // 4, 3), "f": f, "k": k}
    return pd.DataFrame(groups).assign(x=x, w=w, o=o / 3, between=rng.normal(size=levels)[g])


def signal(rng, data, random, sizes):
    """Effects whose variances may be zero, and whose correlations may be perfect."""
    eta = 0.3 + 0.5 * data.x - 0.3 * data.k
    groups = {"g": data.g, "h": data.h, "top": data.top, "g:f": data.g * 3 + data.f}
    for name, codes in groups.items():
        if name in random:
            effects = rng.normal(size=(3, codes.max() + 1))
            if rng.random() < 0.3:
                effects[1] = rng.choice([-1, 1]) * effects[0]
            effects = (effects * rng.choice(sizes, (3, 1)))[:, codes]
            eta += effects[0] + effects[1] * data.x * ("x" in random)
            eta += effects[2] * data.w * ("w" in random)
    return eta.to_numpy()


def response(rng, eta, family, link, trials):
    mean = MEANS[link](eta.clip(-7, 7))
    match family:
        case "binomial":
            return rng.binomial(trials, mean) / trials
        case "poisson":
            return rng.poisson(mean)
        case "negative_binomial":
            theta = rng.choice([0.5, 3, 1e6])
            return rng.poisson(mean * rng.gamma(theta, 1 / theta, len(eta)))
        case "Gamma":
            return mean * rng.gamma(5, 1 / 5, len(eta))
        case "inverse.gaussian":
            return rng.wald(mean, 10)
    return np.abs(5 * mean + rng.normal(size=len(eta)))


def case(name):
    """A model and its data, from a name such as linear-7 or generalised-7."""
    kind, seed = name.split("-")
    rng = np.random.default_rng([int(seed), kind == "linear"])
    data, random, fixed = rows_of(rng), rng.choice(RANDOM), rng.choice(FIXED)
    model = {"name": name, "family": None, "reml": bool(rng.random() < 0.6), "nodes": 1}
    data["n"] = 1
    if kind == "linear":
        if rng.random() < 0.25:
            data["n"] = rng.lognormal(size=len(data)) * 10.0 ** rng.integers(-3, 4)
        eta = signal(rng, data, random, [0, 0.03, 0.3, 1, 1, 3, 30, 1000])
        noise = rng.normal(size=len(data)) / np.sqrt(data.n / data.n.mean())
        data["y"] = (eta + noise) * 10.0 ** rng.choice([0, 0, -5, 6])
    else:
        family, link = FAMILIES[rng.integers(len(FAMILIES))]
        sizes = [0, 0.1, 0.5, 1, 1, 3]
        if family in ("Gamma", "inverse.gaussian", "gaussian"):
            random, fixed, sizes, model["nodes"] = "(1 | g)", "x + k", [0, 0.1, 0.4], 25
        elif family != "negative_binomial" and rng.random() < 0.2:
            random, model["nodes"] = rng.choice(["(1 | g)", "(0 + x | g)"]), 9
        if family == "binomial" and rng.random() < 0.5:
            data["n"] = rng.integers(1, 20, len(data))
        if link == "sqrt" and fixed == "0":
            fixed = "1"
        data["y"] = response(rng, signal(rng, data, random, sizes), family, link, data.n)
        if family == "binomial" and "f" in fixed.split() and rng.random() < 0.2:
            data.loc[data.f == 2, "y"] = 0
        model |= {"family": family, "link": link}
    if rng.random() < 0.3 and model["nodes"] < 25:
        data["x"] = (data.x + rng.choice([0, 5, 2000])) * 10.0 ** rng.integers(-4, 5)
        data["w"] *= 10.0 ** rng.integers(-4, 5)
    data = data.assign(twice=2 * data.x, f=data.f.map("abc".__getitem__))
    return model | {"formula": f"y ~ {fixed} + {random}"}, data.assign(
        k=data.k.map("uv".__getitem__)
    )


def answers_of_r(names, folder, rscript):
    folder.mkdir(parents=True, exist_ok=True)
    models = []
    for name in names:
        if not (folder / f"{name}.json").exists():
            model, data = case(name)
            data.to_csv(folder / f"{name}.csv", index=False)
            models.append(model)
    if models:
        (folder / "models.json").write_text(json.dumps(models))
        subprocess.run([rscript, Path(__file__).with_suffix(".R"), folder], check=True)
    return {name: json.loads((folder / f"{name}.json").read_text()) for name in names}


def answer(model, data):
    formula, family = model["formula"], model["family"]
    if family is None:
        fit = gk.lmer(formula, data, weights="n", reml=model["reml"])
    elif family == "negative_binomial":
        fit = gk.glmer_nb(formula, data)
    else:
        family = gk.families.get_family(family, model["link"])
        fit = gk.glmer(formula, data, family=family, weights="n", quadrature=model["nodes"])
    table = fit.coef_table().dropna(subset="Std. Error")
    found = {"criterion": -2 * fit.loglik, "converged": fit.converged, "se": table["Std. Error"]}
    return found | ({"df": table["df"]} if "df" in table else {})


def verdicts(model, data, theirs):
    """What is to be counted, each with a detail if it needs an explanation."""
    try:
        ours = answer(model, data)
    except gk.DataError as error:
        yield ("both refuse", None) if "error" in theirs else ("only glmkit refuses", error)
        return
    if not ours["converged"]:
        yield "glmkit does not converge", ours["criterion"]
    if "error" in theirs:
        yield "only R fails", None
        return
    gap = ours["criterion"] - theirs["criterion"]
    if not gap <= TOLERANCE:
        yield "worse", gap
    elif gap < -TOLERANCE:
        yield "better, and R " + ("warns" if theirs["warns"] else "does not warn"), None
    else:
        yield "same", None
        for key in {"se", "df"} & ours.keys() & theirs.keys():
            got, want = np.asarray(ours[key]), np.array(theirs[key], float, ndmin=1)
            if got.shape == want.shape and np.allclose(got, want, rtol=0.01, atol=0):
                yield f"same, {key} within 1%", None
            elif not theirs.get("has_hessian", True):
                yield f"same, {key} differs where R takes no Hessian", None
            elif theirs["warns"]:
                yield f"same, {key} differs where R warns", None
            else:
                yield f"same, {key} differs", f"{got} against {want}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--linear", type=int, default=500)
    parser.add_argument("--generalised", type=int, default=300)
    parser.add_argument("--rscript", default="Rscript")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for kind in ("linear", "generalised"):
        names, counts = [f"{kind}-{seed}" for seed in range(getattr(options, kind))], Counter()
        for name, theirs in answers_of_r(names, options.folder, options.rscript).items():
            model, data = case(name)
            for verdict, detail in verdicts(model, data, theirs):
                counts[verdict] += 1
                if detail is not None:
                    print(name, model["formula"], model["family"] or "", f"{verdict}: {detail}")
        print(kind, dict(sorted(counts.items())))


if __name__ == "__main__":
    main()
