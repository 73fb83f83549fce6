"""Absorbed fixed effects beside fixest and pyfixest: four slopes, clustered by firm."""

from panel_data import Panel
from workload import Workload

MILLION = 1_000_000


def panel(name: str, data: Panel, absorbed: str = "", **settings: float) -> Workload:
    model = {"options": {"absorbed": absorbed or " + ".join(data.factor_names)}}
    # With slopes among the absorbed terms, pyfixest's estimates are not those of the other two.
    peers = ["fixest", *["pyfixest"] * ("[" not in absorbed)]
    return Workload(name, data, peers, "panel", model, **settings)


WORKLOADS = [
    panel("feols, 1M rows, 30% move to any firm", Panel("gaussian", MILLION)),
    panel("feols, 1M rows, 5% move nearby", Panel("gaussian", MILLION, 0.05, 16), patience=5),
    panel("Poisson, 1M rows, 30% move to any firm", Panel("poisson", MILLION)),
    panel("feols, 10M rows, 30% move to any firm", Panel("gaussian", 10 * MILLION), patience=5),
    panel(
        "feols, 1M rows, three large factors",
        Panel("gaussian", MILLION, factor_names=("worker", "firm", "product")),
    ),
    panel(
        "feols, 1M rows, a trend for each worker", Panel("gaussian", MILLION), "worker[year] + firm"
    ),
    panel("feols, 1M rows, workers and years", Panel("gaussian", MILLION), "worker + year"),
    panel("feols, 2,000 rows", Panel("gaussian", 2_000), large=False),
    panel("Poisson, 2,000 rows", Panel("poisson", 2_000), large=False),
]
