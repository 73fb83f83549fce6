"""Nine fits, from frame to coefficients and standard errors, beside every peer."""

from data import Flights, Simulated
from workload import Workload

PEERS = ["statsmodels", "glum", "scikit-learn", "pyfixest", "rustystats", "R", "fastglm", "fixest"]

WORKLOADS = [
    Workload(
        "lm, 200 rows, 4 numbers + a factor",
        Simulated("gaussian", 200, 4, (4,)),
        PEERS,
        large=False,
    ),
    Workload(
        "logit, 1,000 rows, 4 numbers + a factor",
        Simulated("binomial", 1_000, 4, (4,)),
        PEERS,
        large=False,
    ),
    Workload(
        "logit, 50,000 rows, 8 numbers + 2 factors",
        Simulated("binomial", 50_000, 8, (5, 20)),
        PEERS,
    ),
    Workload("lm, 2M x 20", Simulated("gaussian", 2_000_000, 20), PEERS),
    Workload("logit, 1M x 20", Simulated("binomial", 1_000_000, 20), PEERS),
    Workload("logit, 100,000 x 300", Simulated("binomial", 100_000, 300), PEERS),
    Workload(
        "Poisson, 1M rows, 4 numbers + 6 factors",
        Simulated("poisson", 1_000_000, 4, (5, 10, 20, 30, 50, 100)),
        PEERS,
    ),
    Workload(
        "Poisson, 1M rows, 2,000 + 50 levels",
        Simulated("poisson", 1_000_000, 5, (2_000, 50)),
        PEERS,
    ),
    Workload("logit, nycflights13, 4 text columns", Flights(), PEERS),
]
