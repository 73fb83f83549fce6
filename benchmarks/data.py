"""The seeded data sets. Each has the response in a column named y."""

from dataclasses import dataclass, replace
from importlib.metadata import distribution
from typing import Self

import numpy as np
import pandas as pd

SEED = 20120221
CLASSES = 4


def categorical(codes: np.ndarray, count: int) -> pd.Categorical:
    # Padded names sort alike in every tool, so all choose the same baseline.
    return pd.Categorical.from_codes(codes, [f"L{level:05}" for level in range(count)])


@dataclass(frozen=True)
class Simulated:
    """Numbers x1, x2, ... correlated at 0.2, and factors f1, f2, ... of unequal frequencies."""

    family: str
    rows: int
    numbers: int
    levels: tuple[int, ...] = ()
    text: bool = False  # factors as strings
    messy: bool = False  # weights w, an offset o, and 5% of x1 missing
    separated: bool = False  # the rarest level of f1 has only zeros
    unused: int = 0
    parquet: bool = False
    classes: int = CLASSES  # of an ordered response

    @property
    def number_names(self) -> list[str]:
        return [f"x{i + 1}" for i in range(self.numbers)]

    @property
    def factor_names(self) -> list[str]:
        return [f"f{i + 1}" for i in range(len(self.levels))]

    @property
    def columns(self) -> int:
        return 1 + self.numbers + sum(count - 1 for count in self.levels)

    def resized(self, rows: int) -> Self:
        """The same shape on fewer rows, with enough of them left to estimate it."""
        rows = min(self.rows, max(rows, 2_000, 10 * self.numbers))
        if rows == self.rows:
            return self
        levels = tuple(min(count, int(rows**0.5) // 6) for count in self.levels)
        return replace(self, rows=rows, levels=levels)

    def frame(self, piece: int = 0) -> pd.DataFrame:
        """Pieces share their true effects and differ in their rows."""
        truth = np.random.default_rng(SEED)
        rng = np.random.default_rng([SEED, piece + 1])
        outputs = CLASSES if self.family == "classes" else 1

        x = rng.standard_normal((self.numbers, self.rows))
        x += 0.5 * rng.standard_normal(self.rows)
        slopes = truth.normal(0, 0.6 / self.numbers**0.5, (outputs, self.numbers))
        slopes[:, 3::4] = 0  # leaves model selection something to drop
        eta = slopes @ x
        columns = dict(zip(self.number_names, x, strict=True))

        for name, count in zip(self.factor_names, self.levels, strict=True):
            shares = truth.permutation(np.geomspace(1, 8, count))
            codes = rng.choice(count, self.rows, p=shares / shares.sum())
            eta += truth.normal(0, 0.25, (outputs, count))[:, codes]
            factor = categorical(codes, count)
            columns[name] = pd.Series(factor).astype(str) if self.text else factor

        if self.messy:
            columns["w"] = rng.integers(1, 5, self.rows).astype(float)
            columns["o"] = np.log(rng.uniform(0.5, 2, self.rows))
            columns["x1"] = np.where(rng.random(self.rows) < 0.05, np.nan, x[0])
            eta += columns["o"]
        columns["y"] = self._response(eta, rng)
        if self.separated:
            codes = columns["f1"].codes
            columns["y"][codes == 1 + np.bincount(codes)[1:].argmin()] = 0
        columns |= {f"u{i}": rng.random(self.rows) for i in range(self.unused)}
        return pd.DataFrame(columns, copy=False)

    def _response(self, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray | pd.Categorical:
        match self.family:
            case "gaussian":
                return 1 + eta[0] + rng.standard_normal(self.rows)
            case "binomial":
                return (rng.logistic(eta[0] - 0.5) > 0).astype(float)
            case "two_sides":  # of a plane, so completely separated
                return (eta[0] > 0.5).astype(float)
            case "poisson":
                return rng.poisson(np.exp(0.3 + eta[0])).astype(float)
            case "Gamma":
                return rng.gamma(3, np.exp(eta[0]) / 3)
            case "negative_binomial":
                return rng.poisson(rng.gamma(2, np.exp(0.8 + eta[0]) / 2)).astype(float)
            case "zero_inflated":  # a third of the counts are excess zeros
                counts = rng.poisson(rng.gamma(2, np.exp(1.2 + eta[0]) / 2))
                return 1.0 * counts * (rng.logistic(0.8 + 0.7 * eta[0]) > 0)
            case "heavy_tailed":
                return 1 + eta[0] + rng.standard_t(3, self.rows)
            case "tweedie":  # a power of 1.5 and a dispersion of 2
                root = np.exp(eta[0] / 2)
                return rng.gamma(rng.poisson(root), root)
            case "ordered":
                latent = rng.logistic(eta[0])
                cuts = np.quantile(latent, np.arange(1, self.classes) / self.classes)
                return cuts.searchsorted(latent).astype(float)
            case "classes":
                return categorical(rng.gumbel(eta).argmax(axis=0), CLASSES)
        raise ValueError(f"unknown family {self.family!r}")


@dataclass(frozen=True)
class Flights:
    """Flights from New York in 2013 (nycflights13); y is an arrival over 15 minutes late."""

    rows: int = 336_776
    family = "binomial"
    number_names = ("distance", "hour", "day")
    factor_names = ("carrier", "origin", "dest", "month")
    columns = 124
    parquet = False

    def resized(self, rows: int) -> Self:
        return replace(self, rows=min(self.rows, max(rows, 5_000)))

    def frame(self) -> pd.DataFrame:
        # Importing the package would read all five of its tables.
        path = distribution("nycflights13").locate_file("nycflights13/data/flights.csv.zip")
        names = [*self.number_names, *self.factor_names]
        flights = pd.read_csv(path, usecols=[*names, "arr_delay"], engine="pyarrow")
        if self.rows < len(flights):
            flights = flights.sample(self.rows, random_state=SEED)
        flights = flights.dropna()
        frame = flights[names].assign(
            y=(flights["arr_delay"] > 15).astype(float),
            month=flights["month"].map({month: f"M{month:02}" for month in range(1, 13)}),
        )
        # Levels with a handful of flights are separated, and then no two tools agree.
        for name in self.factor_names:
            frame = frame[frame.groupby(name)["y"].transform("size") >= 50]
        return frame.reset_index(drop=True)
