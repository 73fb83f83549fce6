"""How often 95% intervals cover a true slope: the model's own, then the bootstrap's three."""

import numpy as np

import glmkit as gk

DATA_SETS, RESAMPLES = 500, 199
rng = np.random.default_rng(2024)


def unequal_variance():
    x = rng.normal(size=200)
    return gk.lm("y ~ x", {"x": x, "y": x + abs(x) * rng.normal(size=200)}), None, 1


def clusters():
    firm = np.arange(500) // 10
    x = rng.normal(size=50)[firm] + rng.normal(size=500)
    y = x + rng.normal(size=50)[firm] + rng.normal(size=500)
    return gk.lm("y ~ x", {"x": x, "y": y}), firm, 1


def logit():
    x = rng.normal(size=400)
    y = rng.random(400) < 1 / (1 + np.exp(-x))
    return gk.glm("y ~ x", {"x": x, "y": y}, "binomial"), None, 1


def overdispersion():
    x = rng.normal(size=400)
    y = rng.poisson(np.exp(1 + 0.5 * x) * rng.gamma(2, 0.5, 400))
    return gk.glm("y ~ x", {"x": x, "y": y}, "poisson"), None, 0.5


for case in (unequal_variance, clusters, logit, overdispersion):
    hits = []
    for seed in range(DATA_SETS):
        fit, cluster, slope = case()
        drawn = fit.bootstrap(RESAMPLES, seed, cluster=cluster)
        tables = [fit.confint(method="wald")]
        tables += [drawn.confint(method=method) for method in ("percentile", "basic", "normal")]
        hits.append([table.iloc[1, 0] < slope < table.iloc[1, 1] for table in tables])
    print(case.__name__, np.mean(hits, axis=0))
