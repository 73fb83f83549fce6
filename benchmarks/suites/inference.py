"""Inference beside R, on 100,000 rows of 12 numbers and a 10-level factor."""

from data import Simulated
from workload import Workload


def beside_r(name: str, family: str, task: str) -> Workload:
    return Workload(name, Simulated(family, 100_000, 12, (10,)), ["R"], task, patience=5)


WORKLOADS = [
    beside_r("confint by profile, logit", "binomial", "confint"),
    beside_r("drop1, logit", "binomial", "drop1"),
    beside_r("anova, logit", "binomial", "anova"),
    beside_r("robust errors, HC0, logit", "binomial", "hc0"),
    beside_r("robust errors, HC3, logit", "binomial", "hc3"),
    beside_r("robust errors, clustered, logit", "binomial", "clustered"),
    Workload(
        "Newey-West errors, 18 lags",
        Simulated("gaussian", 100_000, 12, (10,)),
        ["R", "statsmodels"],
        "hac",
        {"options": {"lags": 18}},
        patience=5,
    ),
    *(
        Workload(
            f"fit and CR2 errors, {clusters:,} clusters",
            Simulated("gaussian", 100_000, 12, (10, clusters)),
            ["R"],
            "cr2",
            {"factors": ["f1"]},
            patience=5,
        )
        for clusters in (500, 2000)
    ),
    beside_r("step, lm", "gaussian", "step"),
    beside_r("glm_nb", "negative_binomial", "fit"),
]
