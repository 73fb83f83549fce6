"""Lasso paths with ten folds, beside glmnet, scikit-learn, glum and skglm."""

from data import Simulated
from workload import Workload

PEERS = ["glmnet", "glum", "skglm", "scikit-learn"]


def lasso(name: str, data: Simulated, peers: list[str] = PEERS) -> Workload:
    # glmnet interpolates each fold's path between penalties of its own.
    return Workload(name, data, peers, "lasso", patience=5, tolerance=5e-3)


WORKLOADS = [
    lasso("lasso, 200,000 x 100", Simulated("gaussian", 200_000, 100)),
    lasso("logistic lasso, 50,000 x 50", Simulated("binomial", 50_000, 50), PEERS[:3]),
    lasso("lasso, 300 x 5,000", Simulated("gaussian", 300, 5_000)),
    lasso(
        "lasso, 300,000 rows, 5 numbers + 50,000 postcodes",
        Simulated("gaussian", 300_000, 5, (8, 50_000)),
        ["glmnet", "scikit-learn"],
    ),
]
