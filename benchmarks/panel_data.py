"""A seeded panel of workers who move between firms."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from data import SEED

YEARS, WORKERS_TO_A_FIRM = 10, 10


@dataclass(frozen=True)
class Panel:
    """Each worker is seen in every year. The numbers are correlated with the effects."""

    family: str
    rows: int
    movers: float = 0.3  # the share who change firm each year
    reach: int | None = None  # how many of the nearest firms they choose among, if not all
    factor_names: tuple[str, ...] = ("worker", "firm", "year")
    number_names: tuple[str, ...] = ("x1", "x2", "x3", "x4")
    parquet: bool = False

    @property
    def columns(self) -> int:
        return len(self.number_names)

    def resized(self, rows: int) -> Self:
        return replace(self, rows=min(self.rows, max(rows, 2_000)))

    def frame(self) -> pd.DataFrame:
        random, workers = np.random.default_rng(SEED), self.rows // YEARS
        firms, shape = workers // WORKERS_TO_A_FIRM, (workers, YEARS)
        if self.reach:
            jumps = random.integers(1, self.reach // 2 + 1, size=shape) * random.choice(
                [-1, 1], shape
            )
        else:
            jumps = random.integers(firms, size=shape)
        jumps *= random.random(shape) < self.movers
        jumps[:, 0] = random.integers(firms, size=workers)
        rows = workers * YEARS
        codes = {
            "worker": np.repeat(np.arange(workers), YEARS),
            "firm": jumps.cumsum(axis=1).ravel() % firms,
            "year": np.tile(np.arange(YEARS), workers),
            "product": random.integers(firms, size=rows),
        }
        codes = {name: codes[name] for name in self.factor_names}
        effects = sum(random.normal(0, 0.3, each.max() + 1)[each] for each in codes.values())
        numbers = {name: random.normal(size=rows) + effects for name in self.number_names}
        eta = effects + sum(0.2 * (-1) ** place * x for place, x in enumerate(numbers.values()))
        is_count = self.family == "poisson"
        y = random.poisson(np.exp(eta)).astype(float) if is_count else random.normal(eta)
        return pd.DataFrame({"y": y} | numbers | codes)
