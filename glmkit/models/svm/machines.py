"""Support vector machines: one for each pair of classes, which then vote."""

import threading
import warnings
from itertools import combinations, count
from math import inf
from typing import Any, NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, LimitError, MissingPackageError
from glmkit.immutable import immutable
from glmkit.kernel_methods.features import MAX_EXACT_ROWS, Features, Sketch, pivoted_root
from glmkit.kernel_methods.space import Expansion, Space
from glmkit.kernels import Points
from glmkit.linalg.layout import Layout
from glmkit.progress import progress
from glmkit.sources.source import Block

MAX_CLASSES = 100
THINNEST = 1e-6  # a margin below this share of the rows' length is lost in rounding
_ONE_AT_A_TIME = threading.Lock()
_MOST_STEPS, _MOST_SWEEPS = 5_000_000, 2_000  # of libsvm, and of liblinear
_LARGEST = 1e30  # libsvm keeps the kernel in single precision
_FREE_INTERCEPT = 1e4  # a constant feature this large makes its penalty negligible


class _Machine(NamedTuple):
    """One pair's solution. Positive values stand for the later class."""

    coefficients: Floats  # of the pair's rows, or of the features if there is a rank
    intercept: float
    norm: float  # of w
    support: Indices
    converged: bool = True


@immutable
class Machines:
    """A decision function for each of `pairs(classes)`."""

    expansion: Expansion
    classes: int
    cost: float
    margins: Floats
    support: Indices  # positions among the rows used
    support_counts: Indices  # by class
    converged: bool

    def scores(self, layout: Layout, block: Block) -> Floats:
        """(classes, rows): the votes, or for two classes zero and the decision value."""
        decisions = self.expansion(layout, block)
        if self.classes == 2:
            return np.vstack([0 * np.abs(decisions), decisions])
        votes = np.zeros((self.classes, decisions.shape[1]))
        for (first, second), decision in zip(pairs(self.classes), decisions, strict=True):
            votes[first] += decision < 0
            votes[second] += decision >= 0
        return votes


def pairs(classes: int) -> list[tuple[int, int]]:
    return list(combinations(range(classes), 2))


def fit_machines(
    space: Space, points: Points, rows: Block, names: list[str], cost: float, sketch: Sketch
) -> Machines:
    """`rows.y` holds positions in `names`; a row's weight multiplies its cost."""
    if len(names) > MAX_CLASSES:
        raise LimitError(f"svm takes at most {MAX_CLASSES} classes, and there are {len(names):,}.")
    if cost < inf:
        _solvers()  # a missing package is reported before the kernel matrix is built
    features = None if sketch.rank is None else Features.of(space, points, sketch)
    table = space.gram(points) if features is None else features.of_rows(slice(None))
    matches = pairs(len(names))
    coefficients, machines = np.zeros((table.shape[1], len(matches))), []
    supports = np.zeros(len(points), dtype=bool)
    for at, (first, second) in enumerate(progress(matches, "Fitting pairs of classes")):
        own = np.flatnonzero((rows.y == first) | (rows.y == second))
        signs = np.where(rows.y[own] == second, 1.0, -1.0)
        weights = None if rows.weights is None else rows.weights[own]
        places: Any = own if features is None else slice(None)
        part = table if len(names) == 2 else table[own][:, places]
        try:
            solve = _on_gram if features is None else _on_features
            machine = solve(part, signs, weights, cost)
        except _Overlap:
            raise DataError(
                f"The classes {names[first]!r} and {names[second]!r} cannot be separated under the "
                f"kernel {space.kernel!r}, so there is no hard margin. Give a finite cost."
            ) from None
        coefficients[places, at] = machine.coefficients
        supports[own[machine.support]] = True
        machines.append(machine)
    support, intercepts = np.flatnonzero(supports), np.array([m.intercept for m in machines])
    if features is None:
        expansion = Expansion(space, points.take(support), coefficients[support], intercepts)
    else:
        expansion = features.expansion(coefficients, intercepts)
    margins = 1 / np.array([machine.norm for machine in machines])
    counts = np.bincount(rows.y[support].astype(np.intp), minlength=len(names))
    converged = all(machine.converged for machine in machines)
    return Machines(expansion, len(names), cost, margins, support, counts, converged)


def _solvers() -> Any:
    try:
        from sklearn import svm
    except ImportError:
        raise MissingPackageError(
            "svm needs scikit-learn, which is glmkit's svm extra: pip install scikit-learn"
        ) from None
    return svm


def _fitted(estimator: Any, x: Floats, signs: Floats, weights: Floats | None) -> Any:
    from sklearn.exceptions import ConvergenceWarning

    # The fit gives glmkit's own warning. All threads share the filters, and liblinear's generator.
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return estimator.fit(x, signs, sample_weight=weights)


def _on_gram(gram: Floats, signs: Floats, weights: Floats | None, cost: float) -> _Machine:
    if cost == inf:
        dual, intercept = _hard_margin(gram, signs, is_gram=True)
        converged = True
    elif (size := gram.diagonal().max()) > _LARGEST:
        raise DataError(f"Kernel values of {size:.0e} overflow the solver. Use scale=True.")
    else:
        libsvm = _solvers().SVC(C=cost, kernel="precomputed", tol=1e-4, max_iter=_MOST_STEPS)
        _fitted(libsvm, gram, signs, weights)
        dual, intercept = np.zeros(len(signs)), libsvm.intercept_[0]
        dual[libsvm.support_], converged = libsvm.dual_coef_[0], not libsvm.fit_status_
    norm = np.sqrt(max(dual @ gram @ dual, 0))
    return _Machine(dual, intercept, norm, np.flatnonzero(dual), converged)


def _on_features(x: Floats, signs: Floats, weights: Floats | None, cost: float) -> _Machine:
    if cost == inf:
        dual, intercept = _hard_margin(x, signs, is_gram=False)
        return _Machine(dual @ x, intercept, np.sqrt(((dual @ x) ** 2).sum()), np.flatnonzero(dual))
    if len(x) <= MAX_EXACT_ROWS:
        machine = _on_gram(x @ x.T, signs, weights, cost)
        return machine._replace(coefficients=machine.coefficients @ x)
    # libsvm's time grows with the square of the rows. liblinear's does not, but it penalises the
    # intercept like one more feature, which is slight once the others are centred.
    mean = x.mean(axis=0)
    x = x - mean
    liblinear = _solvers().LinearSVC(
        C=cost,
        loss="hinge",
        tol=0.05,
        intercept_scaling=float(np.linalg.norm(x) / np.sqrt(len(x))) or 1.0,
        max_iter=_MOST_SWEEPS,
        random_state=0,
    )
    _fitted(liblinear, x, signs, weights)
    w, level = liblinear.coef_[0], liblinear.intercept_[0]
    support = np.flatnonzero(signs * (x @ w + level) < 1 + liblinear.tol)
    return _Machine(w, level - mean @ w, np.sqrt(w @ w), support, liblinear.n_iter_ < _MOST_SWEEPS)


class _Overlap(Exception):
    """No margin parts the two classes."""


def _hard_margin(table: Floats, signs: Floats, is_gram: bool) -> tuple[Floats, float]:
    """Signed dual coefficients and the intercept, from a Gram matrix or from features.

    libsvm never ends on classes that overlap. This solves exactly on a growing set of rows, until
    the others all respect the margin or the set itself has none.
    """
    working = np.concatenate([np.flatnonzero(signs == sign)[:50] for sign in (-1, 1)])
    for done in progress(count(), "Finding the hard margin"):
        x = pivoted_root(table[np.ix_(working, working)])[0] if is_gram else table[working]
        dual = np.zeros(len(signs))
        dual[working] = _nearest_hulls(x, signs[working])
        support = np.flatnonzero(dual)
        values = dual[support] @ table[support]
        values = values if is_gram else table @ values
        intercept = float(np.mean(signs[support] - values[support]))
        clearance = signs * (values + intercept)
        if clearance[working].min() < 0.9:
            raise _Overlap
        # Rows well clear of the margin only slow the solver. Keeping them in the end ends the loop.
        kept = working[clearance[working] < 2] if done < 50 else working
        clearance[working] = inf
        worst = clearance.argsort()[: max(100, len(support))]
        if not len(worst := worst[clearance[worst] < 1 - 1e-6]):
            break
        working = np.concatenate([kept, worst])
    return dual, intercept


def _nearest_hulls(x: Floats, signs: Floats) -> Floats:
    """The margin is half the gap between the classes' hulls: a non-negative least squares."""
    from scipy.optimize import nnls

    length = np.sqrt((x * x).sum(axis=1).max()) or 1.0
    system = np.vstack([x.T * (signs / length), _FREE_INTERCEPT * signs, np.ones(len(signs))])
    target = np.zeros(max(system.shape))
    target[len(system) - 1] = 1
    # SciPy 1.15's nnls can stop short of the optimum when there are fewer rows than columns.
    tall = np.pad(system, ((0, len(target) - len(system)), (0, 0)))
    shares = nnls(tall, target, maxiter=10 * len(signs))[0]
    shares /= shares.sum()
    margin = np.linalg.norm(system[:-1] @ shares)
    if not margin > THINNEST:
        raise _Overlap
    return signs * shares / (margin * length) ** 2
