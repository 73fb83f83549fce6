"""Robust and Tweedie regression beside MASS, mgcv and statsmodels."""

from data import Simulated
from workload import Workload


def rlm(name: str, data: Simulated, psi: str = "huber", large: bool = True) -> Workload:
    options = {"options": {"psi": psi}}
    return Workload(f"rlm, {name}", data, ["MASS", "statsmodels"], "rlm", options, large)


WORKLOADS = [
    rlm("Huber, 200,000 x 10", Simulated("heavy_tailed", 200_000, 10)),
    rlm("bisquare, 200,000 x 10", Simulated("heavy_tailed", 200_000, 10), "bisquare"),
    rlm("200 rows, 4 numbers + a factor", Simulated("heavy_tailed", 200, 4, (4,)), large=False),
    rlm("50,000 rows, 4 numbers + 200 levels", Simulated("heavy_tailed", 50_000, 4, (200,))),
    Workload(
        "Tweedie, power given, 1M x 10",
        Simulated("tweedie", 1_000_000, 10),
        ["R", "statsmodels"],
        "tweedie",
    ),
    Workload(
        "Tweedie, power estimated, 100,000 x 10",
        Simulated("tweedie", 100_000, 10),
        ["mgcv"],
        "tweedie_power",
        patience=5,
    ),
]
