"""Ordered classes beside ordinal::clm and statsmodels' OrderedModel, all with standard errors."""

from data import Simulated
from workload import Workload


def polr(
    name: str,
    rows: int,
    numbers: int,
    levels: tuple[int, ...] = (),
    *,
    classes: int = 5,
    link: str = "logit",
    peers: tuple[str, ...] = ("ordinal", "statsmodels"),
) -> Workload:
    data, is_large = Simulated("ordered", rows, numbers, levels, classes=classes), rows > 10_000
    return Workload(f"polr, {name}", data, peers, "polr", {"link": link}, is_large, patience=3)


# statsmodels takes its derivatives numerically, which is too slow for many coefficients.
WORKLOADS = [
    polr("200,000 x 10, 5 classes", 200_000, 10),
    polr("probit, 200,000 x 10", 200_000, 10, link="probit"),
    polr("200 rows, 4 numbers + a factor", 200, 4, (4,)),
    polr("200,000 x 10, 50 classes", 200_000, 10, classes=50, peers=("ordinal",)),
    polr("50,000 rows, 4 numbers + 200 levels", 50_000, 4, (200,), peers=("ordinal",)),
]
