"""Mixed models beside lme4, glmmTMB, statsmodels, mixedlm and GPBoost."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from data import SEED, Simulated, categorical
from workload import Workload


@dataclass(frozen=True)
class Grouped(Simulated):
    """With crossed groups g1, g2, ... whose effects are random."""

    groups: tuple[int, ...] = ()
    has_slopes: bool = False  # of x1, over the levels of g1

    def resized(self, rows: int) -> Self:
        rows = min(self.rows, max(rows, 2_000))
        groups = tuple(max(count * rows // self.rows, min(count, 10)) for count in self.groups)
        return replace(self, rows=rows, groups=groups)

    def frame(self, piece: int = 0) -> pd.DataFrame:
        rng = np.random.default_rng([SEED, piece])
        x = rng.standard_normal((self.numbers, self.rows))
        eta, columns = 0.3 * x.sum(axis=0), dict(zip(self.number_names, x, strict=True))
        for at, count in enumerate(self.groups):
            codes = rng.choice(count, self.rows)
            eta += rng.normal(0, 0.7, count)[codes]
            if self.has_slopes and not at:
                eta += rng.normal(0, 0.5, count)[codes] * x[0]
            columns[f"g{at + 1}"] = categorical(codes, count).remove_unused_categories()
        return pd.DataFrame(columns | {"y": self._response(eta[None], rng)})


def mixed(name: str, data: Grouped, large: bool = True) -> Workload:
    groups = [f"g{at + 1}" for at in range(len(data.groups))]
    terms = [f"({'x1' if data.has_slopes and each == 'g1' else 1} | {each})" for each in groups]
    peers = ["lme4", "glmmTMB", "mixedlm", "gpboost"]
    # statsmodels has no practical crossed effects, and no GLMM by maximum likelihood.
    peers += ["statsmodels"] * (data.family == "gaussian" and len(groups) == 1)
    model = {"terms": terms, "options": {"groups": groups, "has_slopes": data.has_slopes}}
    return Workload(name, data, peers, "mixed", model, large)


WORKLOADS = [
    mixed(
        "random slopes, 180 rows, 18 groups",
        Grouped("gaussian", 180, 1, groups=(18,), has_slopes=True),
        large=False,
    ),
    mixed(
        "random slopes, 500,000 rows, 20,000 groups",
        Grouped("gaussian", 500_000, 3, groups=(20_000,), has_slopes=True),
    ),
    mixed(
        "73,421 rows, 2,972 x 1,128 x 14 crossed",
        Grouped("gaussian", 73_421, 1, groups=(2_972, 1_128, 14)),
    ),
    mixed("logit, 100,000 rows, 5,000 groups", Grouped("binomial", 100_000, 3, groups=(5_000,))),
    mixed(
        "Poisson, 50,000 rows, 2,000 x 200 crossed",
        Grouped("poisson", 50_000, 2, groups=(2_000, 200)),
    ),
]
