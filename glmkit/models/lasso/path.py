"""The coefficients along glmnet's grid of penalties, and the cross-validation curve."""

from math import inf, log2
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Mask
from glmkit.errors import DataError, GlmkitWarning, listing, warn
from glmkit.families.family import Family
from glmkit.models.lasso.folds import Folds
from glmkit.models.lasso.hessian import is_sparse
from glmkit.models.lasso.tracker import ElasticNet, Tracker

Rule = Literal["min", "1se"]

_PENALTIES = 100
_LARGEST_TEAM = 15
_TEAM_FLOATS = 50_000_000  # in the Hessians that are held at once


class Curve(NamedTuple):
    """The mean deviance out of fold at each penalty, and its standard error over the folds."""

    means: Floats
    errors: Floats
    folds: int

    @staticmethod
    def of(deviances: Floats, weights: Floats) -> "Curve":
        """From each fold's deviance at each penalty, and its total weight."""
        means = deviances.sum(axis=0) / weights.sum()
        spread = np.average((deviances / weights[:, None] - means) ** 2, axis=0, weights=weights)
        return Curve(means, np.sqrt(spread / (len(weights) - 1)), len(weights))

    def choice(self, rule: Rule) -> int:
        """The place of the least mean, or of the largest penalty within one error of that."""
        best = int(np.nanargmin(self.means))
        limit = self.means[best] + self.errors[best]
        return best if rule == "min" else int(np.argmax(self.means <= limit))


class Path(NamedTuple):
    lambdas: Floats  # they fall
    coefs: sparse.csr_array  # the engine's, a row for each
    deviances: Floats
    null_deviance: float
    separated: Mask  # free columns with no finite estimate
    is_cut: bool  # it ends where some fit did not converge
    curve: Curve | None

    def lambda_of(self, given: float | Rule) -> float:
        if not isinstance(given, str):
            return given
        assert self.curve
        return float(self.lambdas[self.curve.choice(given)])

    def coef(self, place: int) -> Floats:
        return self.coefs[[place]].toarray()[0]


def trace(model: ElasticNet, folds: Folds) -> tuple[Path, Tracker]:
    """Also a tracker of the fit to all the rows, from which to find it at any other penalty."""
    layout = model.data.layout
    floats = layout.width * (layout.others if model.takes_one_pass else min(layout.others, 500))
    if is_sparse(layout):
        floats = layout.width * layout.dense + model.data.rows * len(layout.cells) ** 2
    path, held_out = None, {}
    for team in folds.teams(int(np.clip(_TEAM_FLOATS // max(floats, 1), 1, _LARGEST_TEAM))):
        tracker = Tracker(model, folds.source, team)
        path, deviances = _follow(model, tracker, path)
        for member, weight in tracker.held_weights.items():
            held_out[folds.labels[team.first + member - 1]] = deviances.get(member), weight
    assert path
    return path._replace(curve=_curve(model, held_out, len(path.lambdas))), tracker


def _follow(
    model: ElasticNet, tracker: Tracker, known: Path | None
) -> tuple[Path, dict[int, list[float]]]:
    """Along a known path's penalties, or else a new grid. Also each fold's deviances."""
    grid = known.lambdas if known else _grid(model, tracker.largest_lambda())
    separated, null = tracker.separated(), tracker.null_deviance
    coefs: list[Floats] = []
    deviances, explained, is_cut = [], [], bool(known and known.is_cut)
    held_out: dict[int, list[float]] = {member: [] for member in tracker.descents if member}
    for lambda_ in grid:
        tracker.move(lambda_)
        if coefs and not tracker.converged:
            is_cut = True
            break
        coefs.append(tracker.point.coef)
        deviances.append(tracker.point.deviance)
        for member, losses in held_out.items():
            losses.append(tracker.descents[member].point.held_out)
        explained.append(1 - deviances[-1] / null)
        if not known and _has_levelled(model.family, explained):
            break
    fitted = grid[: len(coefs)], sparse.csr_array(np.array(coefs)), np.array(deviances)
    return Path(*fitted, null, separated, is_cut, None), held_out


def _grid(model: ElasticNet, largest: float) -> Floats:
    data = model.data
    if not 0 < largest < inf:
        raise DataError(
            f"No penalised column has any bearing on {data.response_label}, so every penalty gives "
            "the same fit: they are constant, or the free terms leave nothing to explain."
        )
    is_wide = data.rows < data.design.size - model.intercept
    return largest * np.geomspace(1, 1e-2 if is_wide else 1e-4, _PENALTIES)


def _has_levelled(family: Family, explained: list[float]) -> bool:
    """Where glmnet ends a path, by the shares of the deviance that are explained."""
    if len(explained) < 5:
        return False
    last = explained[-1]
    if family.name == "poisson":
        return last > 0.999 or last - explained[-5] < 1e-4 * last
    return last > 0.999 or last - explained[-2] < 1e-5 * (last if family.name == "gaussian" else 1)


def _curve(
    model: ElasticNet, held_out: dict[object, tuple[list[float] | None, float]], length: int
) -> Curve | None:
    if not held_out:
        return None
    scored = [(found[:length], weight) for found, weight in held_out.values() if found and weight]
    lost = [label for label, (found, _) in held_out.items() if not found]
    cause = f"Without fold {listing(lost)}, {model.data.response_label} has only one value"
    if len(scored) < 2:
        cause = cause if lost else "The rows are all in one fold"
        raise DataError(f"{cause}, so there is no cross-validation. Give lambda_ a number.")
    if lost:
        warn(f"{cause}. The cross-validation is of the other folds.", GlmkitWarning)
    curve = Curve.of(*map(np.array, zip(*scored, strict=True)))
    if not np.isfinite(curve.means).any():
        raise DataError(
            f"Under the {model.family.link.name} link, some rows that are held out have no valid "
            "mean at any penalty. Try the log link, or give lambda_ a number."
        )
    return curve


def settle(tracker: Tracker, path: Path, lambda_: float) -> None:
    """Takes the tracker to the exact fit, from the path's nearest."""
    nearest = int(np.abs(np.log(path.lambdas / lambda_)).argmin())
    tracker.restart(path.coef(nearest))
    # Far beyond the path's end, Newton's steps need penalties on the way.
    halvings = int(log2(max(path.lambdas[nearest] / lambda_, 1)))
    for on_the_way in path.lambdas[nearest] / 2.0 ** np.arange(1, min(halvings, 30)):
        tracker.move(on_the_way)
    tracker.move(lambda_, is_exact=True)
