"""Zero-inflated and hurdle regression beside pscl and statsmodels."""

from data import Simulated
from workload import Workload

PEERS = ["pscl", "statsmodels"]
LARGE = Simulated("zero_inflated", 200_000, 10)
SMALL = Simulated("zero_inflated", 1_000, 4, (4,))
LEVELS = Simulated("zero_inflated", 50_000, 4, (100,))


def workloads(function: str) -> list[Workload]:
    def fit(name: str, data: Simulated, dist: str = "negbin", zero: str = "") -> Workload:
        model = {"options": {"function": function, "dist": dist, "zero": zero}}
        name = f"{function}, {dist}, {name}"
        return Workload(name, data, PEERS, "two_parts", model, data is not SMALL, patience=5)

    return [
        fit("200,000 x 10", LARGE),
        fit("200,000 x 10", LARGE, "poisson"),
        fit("1,000 rows, 4 numbers + a factor", SMALL),
        fit("50,000 rows, 100 levels in the count part", LEVELS, zero="| x1 + x2 + x3 + x4"),
        fit("50,000 rows, 100 levels in both parts", LEVELS),
    ]


WORKLOADS = [*workloads("zeroinfl"), *workloads("hurdle")]
