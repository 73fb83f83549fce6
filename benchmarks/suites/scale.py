"""Poisson fits on Parquet files of 8 numbers and 3 factors, with the total peak memory."""

from data import Simulated
from workload import Workload


def on_parquet(millions: int, source: str, task: str, peers: list[str]) -> Workload:
    data = Simulated("poisson", millions * 1_000_000, 8, (5, 10, 20), parquet=True)
    name = f"Poisson, {millions}M rows, {source}"
    return Workload(name, data, peers, task, large=False, memory="total", patience=15)


WORKLOADS = [
    on_parquet(5, "polars scan", "polars_scan", ["read-then-fit"]),
    on_parquet(5, "pyarrow Dataset", "arrow_dataset", ["read-then-fit"]),
    on_parquet(5, "Dask, 2 workers", "dask_cluster", ["dask-glm"]),
    on_parquet(50, "polars scan", "polars_scan", []),
    on_parquet(50, "pyarrow Dataset", "arrow_dataset", []),
]
