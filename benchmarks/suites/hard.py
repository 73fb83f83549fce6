"""The slowest kinds of fit, beside an ordinary fit of their size or beside peers."""

from dataclasses import replace

from data import Simulated
from workload import Workload

LOGIT = Simulated("binomial", 1_000_000, 20)
IDENTITY = {"link": "identity"}

WORKLOADS = [
    Workload("ordinary logit, 1M x 20", LOGIT, []),
    Workload("log-binomial on the boundary, 1M x 20", LOGIT, [], model={"link": "log"}),
    Workload(
        "identity-link Poisson on the boundary, 1M x 20",
        replace(LOGIT, family="poisson"),
        [],
        model=IDENTITY,
    ),
    Workload("identity-link Gamma, 1M x 20", replace(LOGIT, family="Gamma"), [], model=IDENTITY),
    Workload(
        "complete separation, 1M x 20",
        replace(LOGIT, family="two_sides"),
        [],
        model={"family": "binomial"},
    ),
    Workload(
        "logit, 20,000 x 3,000",
        Simulated("binomial", 20_000, 3_000),
        ["glum", "scikit-learn"],
        patience=5,
    ),
]
