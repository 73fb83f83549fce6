"""Additive models beside mgcv's `gam` and `bam(discrete = TRUE)`, and pyGAM.

Each tool chooses the smoothness, and the fitted means are compared.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from data import SEED, Simulated
from workload import Workload


@dataclass(frozen=True)
class Curves(Simulated):
    """Gu and Wahba's (1991) four functions of uniform numbers, of which the last is zero."""

    def frame(self, piece: int = 0) -> pd.DataFrame:
        rng = np.random.default_rng([SEED, piece + 1])
        a, b, c, _ = x = rng.random((self.numbers, self.rows))
        peaks = 0.2 * c**11 * (10 * (1 - c)) ** 6 + 10 * (10 * c) ** 3 * (1 - c) ** 10
        eta = (2 * np.sin(np.pi * a) + np.exp(2 * b) + peaks - 7.8) / 3
        columns = dict(zip(self.number_names, x, strict=True))
        return pd.DataFrame(columns | {"y": self._response(eta[None], rng)}, copy=False)


def gam(name: str, family: str, rows: int, peers: tuple[str, ...]) -> Workload:
    data = Curves(family, rows, 4)
    model = {"numbers": (), "terms": [f"s({number})" for number in data.number_names]}
    # bam rounds the variables to a grid, and past 2,000 rows each tool takes its own knots.
    return Workload(name, data, peers, "gam", model, rows > 10_000, patience=3, tolerance=0.01)


WORKLOADS = [
    gam("gam, 4 smooths, 2,000 rows", "gaussian", 2_000, ("bam", "mgcv", "pygam")),
    gam("logit gam, 4 smooths, 1M rows", "binomial", 1_000_000, ("bam",)),
]
