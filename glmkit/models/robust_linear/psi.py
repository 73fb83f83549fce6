"""The psi functions, which say how hard a residual pulls on the fit."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from glmkit.arrays import Floats
from glmkit.errors import OptionError, check_choice, check_positive
from glmkit.immutable import immutable

NORMAL_MAD = 0.6745  # the median size of a standard normal, to MASS's digits


@immutable
class Psi(ABC):
    """Its methods take residuals in units of the scale."""

    tuning: float

    name: ClassVar[str]
    default_tuning: ClassVar[float]  # 95% efficient for normal errors

    @abstractmethod
    def weights(self, u: Floats) -> Floats:
        """psi(u) / u."""

    @abstractmethod
    def slopes(self, u: Floats) -> Floats:
        """The derivative of psi."""


class Huber(Psi):
    name, default_tuning = "huber", 1.345

    def weights(self, u: Floats) -> Floats:
        return self.tuning / np.maximum(np.abs(u), self.tuning)

    def slopes(self, u: Floats) -> Floats:
        return (np.abs(u) <= self.tuning).astype(float)


class Bisquare(Psi):
    name, default_tuning = "bisquare", 4.685

    def _squares(self, u: Floats) -> Floats:
        return np.minimum((u / self.tuning) ** 2, 1)

    def weights(self, u: Floats) -> Floats:
        return (1 - self._squares(u)) ** 2

    def slopes(self, u: Floats) -> Floats:
        squares = self._squares(u)
        return (1 - squares) * (1 - 5 * squares)


PSIS: dict[str, type[Psi]] = {kind.name: kind for kind in (Huber, Bisquare)}


def psi_of(name: str, tuning: float | None) -> Psi:
    """From the user's options."""
    check_choice("psi", name, PSIS)
    kind = PSIS[name]
    psi = kind(kind.default_tuning if tuning is None else check_positive("tuning", tuning))
    if not psi.weights(np.array(NORMAL_MAD)):
        raise OptionError(f"A tuning of {tuning:g} rejects most rows. It must exceed {NORMAL_MAD}.")
    return psi
