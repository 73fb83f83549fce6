"""A likelihood to maximise: rows, a family, a penalty, and which coefficients are free."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from math import inf, isfinite
from typing import NamedTuple, Self

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.edges import EdgeRows
from glmkit.engine.objective import CaseTest, Evaluation, Objective, with_penalty
from glmkit.engine.scales import Scales
from glmkit.families.family import Family, RowTerms
from glmkit.immutable import cached, immutable
from glmkit.linalg.basis import Recoding, recoding_of
from glmkit.linalg.curvature import Curvature
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import CrossProducts, Matrix
from glmkit.linalg.root import MOST_INFLATION, Root, stack_triangles
from glmkit.sources.source import Block, MemorySource, Source, add, extent

LM_TOLERANCE, GLM_TOLERANCE = 1e-7, 1e-11  # R's, for calling a column aliased


class Barrier(NamedTuple):
    """A push away from the ends of eta's range: 2 strength log(1 + width / gap) for each row.

    Far from an end it dies away, where a plain logarithm would drive a flat deviance for ever.
    """

    strength: float
    width: float

    def values(self, gap: Floats) -> Floats:
        return 2 * self.strength * np.log1p(self.width / np.abs(gap))

    def slopes(self, gap: Floats) -> tuple[Floats, Floats]:
        """The score and the weight, for signed gaps."""
        near, far = 1 / gap, 1 / (gap + np.copysign(self.width, gap))
        score = self.strength * (near - far)
        return score, score * (near + far)


class Sums(NamedTuple):
    deviance: float
    barrier: float  # and whatever else the objective has beyond the deviance
    gradient: Floats
    products: CrossProducts | None
    pearson: float = inf


@immutable
class RowLikelihood:
    """The arithmetic on one block. It holds no rows, so it is cheap to send to a worker."""

    layout: Layout
    family: Family
    excluded: CaseTest | None = None  # rows that count for nothing
    observed: bool = False  # weigh by the actual curvature, not the expected
    barrier: Barrier | None = None
    is_quick: bool = False  # the objective may be out by a constant, and the deviance is not wanted

    def eta(self, stored: Floats, block: Block) -> Floats:
        """The linear predictor, for coefficients that the layout has expanded."""
        return block.linear_predictor(self.layout, stored)

    def terms(self, block: Block, eta: Floats) -> RowTerms:
        """Each row's deviance, score and working weight, with its prior weight applied."""
        return self._applied(block, eta, self.family.terms(block.y, eta), self.observed)

    def _applied(self, block: Block, eta: Floats, plain: RowTerms, observed: bool) -> RowTerms:
        deviance, score, weight = plain
        if observed and weight is not None:
            weight = self.family.observed_weight(block.y, eta, plain)
        if block.weights is not None:
            deviance, score = deviance * block.weights, score * block.weights
            weight = block.weights if weight is None else weight * block.weights
        if weight is None:
            return RowTerms(deviance, score, None)
        if self.barrier:
            for push, stiffness in map(self.barrier.slopes, self.gaps(eta)):
                score, weight = score + push, weight + stiffness
        if self.excluded:
            out = self.excluded(block)
            deviance, score, weight = (np.where(out, 0.0, v) for v in (deviance, score, weight))
        return RowTerms(deviance, score, weight)

    def gaps(self, eta: Floats) -> list[Floats]:
        """From each finite end of eta's range."""
        return [eta - end for end in self.family.eta_range if isfinite(end)]

    def sums(self, stored: Floats, curvature: bool, block: Block) -> Sums:
        """A block's share of the deviance, its gradient and perhaps its curvature."""
        x, eta = self.layout.view(block.x), self.eta(stored, block)
        if self.is_quick and (quick := self.family.quick_terms(block.y, eta, block.weights)):
            weight = block.weighted(quick.weight()) if curvature else None
            products = x.cross_products(weight, self.layout.nested) if curvature else None
            return Sums(0.0, quick.total, x.transposed_times(block.weighted(quick.score)), products)
        plain, pearson = self.family.terms(block.y, eta), inf
        if plain.weight is not None and not self.family.closed:
            pearson = block.total(plain.score / plain.weight * plain.score)
        deviance, score, weight = self._applied(block, eta, plain, self.observed and curvature)
        products = x.cross_products(weight, self.layout.nested) if curvature else None
        barrier = self._barrier(block, eta)
        if self.family.clips_zeros and barrier < inf:
            clipped = self.family.clipped(block.y, eta)
            barrier += block.total(clipped * ~self.excluded(block) if self.excluded else clipped)
        return Sums(float(deviance.sum()), barrier, x.transposed_times(score), products, pearson)

    def _barrier(self, block: Block, eta: Floats) -> float:
        """What the ends of eta's range add to the objective: infinite beyond them."""
        low, high = self.family.eta_range
        if low == -inf and high == inf:
            return 0.0
        eta = eta[~self.excluded(block)] if self.excluded else eta
        least, most = extent(eta)
        if not (low < least and most < high):
            return inf
        return float(np.sum([*map(self.barrier.values, self.gaps(eta))])) if self.barrier else 0.0

    def _first_terms(self, block: Block) -> tuple[Floats, RowTerms]:
        trials = block.weights if block.trials is None else block.trials
        eta = self.family.link.link(self.family.first_means(block.y, trials))
        return eta, self.terms(block, eta)

    def first_sums(self, stored: Floats, block: Block) -> Sums:
        """As `sums`, but linearised at the family's starting means, which no coefficients give."""
        x, (eta, (deviance, score, weight)) = self.layout.view(block.x), self._first_terms(block)
        gap = eta - self.eta(stored, block)
        gradient = x.transposed_times(score + (gap if weight is None else weight * gap))
        return Sums(
            float(deviance.sum()), 0.0, gradient, x.cross_products(weight, self.layout.nested)
        )

    def first_weights(self, block: Block) -> Floats | None:
        return self._first_terms(block)[1].weight

    def weights(self, stored: Floats, block: Block) -> Floats | None:
        return self.terms(block, self.eta(stored, block)).weight

    def pearson(self, stored: Floats, block: Block) -> float:
        """The working residuals at one set of coefficients, under the weights at a second."""
        eta, earlier = self.eta(stored, block)
        weights = self.terms(block, earlier).weight
        assert weights is not None
        return float(
            (weights * self.family.working_residuals(block.y, eta) ** 2)[weights > 0].sum()
        )

    def prior_weights(self, block: Block) -> Floats | None:
        return block.weighted(1.0 - self.excluded(block)) if self.excluded else block.weights


RowWeights = Callable[[Block], Floats | None]


def _sums_at_each(
    rowwise: RowLikelihood, stored: Sequence[Floats], block: Block
) -> tuple[Sums, ...]:
    return tuple(rowwise.sums(each, False, block) for each in stored)


def _sizes(layout: Layout, block: Block) -> Floats:
    return layout.view(block.x).sizes()


def _cross_products(layout: Layout, weigh: RowWeights, block: Block) -> CrossProducts:
    return layout.view(block.x).cross_products(weigh(block), layout.nested)


def _triangle(layout: Layout, weigh: RowWeights, stored: Floats, block: Block) -> Floats:
    x: Matrix = layout.view(block.x)
    weights, triangle = weigh(block), np.zeros((0, len(stored)))
    # Each run factorises the triangle again, so it must bring more rows than that has.
    for rows in x.slices(len(stored), shortest=3 * len(stored)):
        columns = x.take(rows).times(stored)
        if weights is not None:
            columns *= np.sqrt(weights[rows])
        triangle = stack_triangles(triangle, columns.T)
    return triangle


@immutable
class _WeightedRows:
    """The rows under one set of weights, as `factorise` asks for them."""

    problem: "Problem"
    weigh: RowWeights

    def triangle(self, combinations: Floats) -> Floats:
        layout, penalty = self.problem.layout, self.problem.penalty
        function = partial(_triangle, layout, self.weigh, layout.expand(combinations))
        triangle = self.problem.source.reduce(function, stack_triangles)
        return with_penalty(triangle, combinations, penalty)

    def tolerances(self, norms: Floats) -> Floats:
        tolerances = self.problem.layout.tolerances(self.problem.tolerance, norms, norms[0])
        if (penalty := self.problem.penalty) is not None:
            np.minimum(tolerances, np.sqrt(penalty) / 2, where=penalty > 0, out=tolerances)
        return tolerances


@immutable
class Problem(Objective):
    """A family's deviance, for one linear predictor."""

    rowwise: RowLikelihood
    intercept: bool  # whether column 0 is a column of ones
    fixed: Floats  # the values of the coefficients that are not free; zero at the free ones
    tolerance: float = GLM_TOLERANCE
    is_local: bool = False  # the peak nearest to the start will do, if there are several

    @classmethod
    def of(
        cls,
        source: Source,
        layout: Layout,
        family: Family,
        intercept: bool,
        tolerance: float = GLM_TOLERANCE,
    ) -> Self:
        """Every coefficient free, and no penalty."""
        if layout.guessed:
            larger: Callable[[Floats, Floats], Floats] = np.maximum
            sizes = source.reduce(partial(_sizes, layout), larger)
            layout = layout.with_magnitudes(sizes, layout.centre)
        size, rowwise = layout.size, RowLikelihood(layout, family)
        return cls(source, rowwise, np.arange(size), None, intercept, np.zeros(size), tolerance)

    def __post_init__(self) -> None:
        self.layout, self.family = self.rowwise.layout, self.rowwise.family
        self.has_free_intercept = self.intercept and self.free[:1].tolist() == [0]

    @property
    def cases(self) -> EdgeRows:
        return EdgeRows(self.rowwise, self.scales)

    @property
    def can_separate(self) -> bool:
        return bool(self.family.edges)

    @cached
    def scales(self) -> Scales:
        return Scales.of(self.family, self.source.totals, len(self.free), self.layout.magnitudes)

    @cached
    def recoding(self) -> Recoding | None:
        """The widest factor's treatment coding, if it has another and the model is the same."""
        if self.layout.mix is None or not self.has_free_intercept:
            return None
        recoding = recoding_of(self.layout)
        if not (recoding and np.isin(recoding.columns, self.free).all()):
            return None
        is_penalised = self.penalty is not None and self.penalty[np.r_[0, recoding.columns]].any()
        return None if is_penalised else recoding

    def quick(self) -> Self:
        """For steps that only compare objectives."""
        is_plain = not (self.rowwise.excluded or self.family.bounded)
        return self.varied(is_quick=True) if is_plain else self

    def select(self, columns: Iterable[int]) -> Self:
        """The model with only these of the free columns."""
        free = np.intersect1d(self.free, np.fromiter(columns, dtype=np.intp))
        used = self.fixed != 0
        used[free] = True
        return replace(self, free=free)._with_layout(self.layout.narrowed(used))

    def fix(self, column: int, value: float) -> Self:
        """The model with one of the user's coefficients held at a value."""
        fixed = self.fixed.copy()
        fixed[column] = value
        held = replace(self, free=self.free[self.free != column], fixed=fixed)
        return held._with_layout(self.layout)

    def penalised(self, penalty: Floats) -> Self:
        """The model with a penalty on the square of each of the user's coefficients."""
        return replace(self, penalty=penalty)._with_layout(self.layout)

    def _with_layout(self, layout: Layout) -> Self:
        # Centring moves the intercept, so it is only harmless while nothing holds the intercept.
        is_penalised = self.penalty is not None and self.intercept and self.penalty[0] > 0
        is_harmless = self.has_free_intercept and not is_penalised
        return self.varied(layout=layout if is_harmless else layout.uncentred())

    def admitted(self, coef: Floats) -> Floats:
        """The free coefficients of `coef`, and the others at their fixed values."""
        admitted = self.fixed.copy()
        admitted[self.free] = coef[self.free]
        return admitted

    def evaluate(self, coef: Floats, curvature: bool = True) -> Evaluation:
        """One pass over the rows. The objective is infinite where `coef` is not valid."""
        stored = self.layout.expand(coef)
        sums = self.source.reduce(partial(self.rowwise.sums, stored, curvature))
        return self._point(coef, sums, partial(self.rowwise.weights, stored))

    def slopes(self, coefs: Sequence[Floats]) -> list[Evaluation]:
        """`evaluate` without curvature at several points, in one pass."""
        stored = [self.layout.expand(coef) for coef in coefs]
        sums = self.source.reduce(partial(_sums_at_each, self.rowwise, stored))
        weights = (partial(self.rowwise.weights, each) for each in stored)
        return list(map(self._point, coefs, sums, weights))

    def least_margin(self, coef: Floats) -> float:
        if not self.family.closed or self.penalty is not None or self.fixed.any():
            return -inf
        return self.source.reduce(partial(self.cases.least_margin, self.stored(coef)), min)

    def first_point(self) -> Evaluation:
        """Where R starts: a step from here regresses the working response of the first means."""
        sums = self.source.reduce(partial(self.rowwise.first_sums, self.layout.expand(self.fixed)))
        return self._point(self.fixed, sums, self.rowwise.first_weights)

    def _point(self, coef: Floats, sums: Sums, weigh: RowWeights) -> Evaluation:
        deviance = max(sums.deviance, 0.0)  # an exact fit can round to less
        gradient, objective = self.layout.contract(sums.gradient), deviance + sums.barrier
        if self.penalty is not None:
            pull = self.penalty * coef
            gradient, objective = gradient - pull, objective + float(pull @ coef)
        products = sums.products
        check = sum(gradient.tolist())
        if products is not None:
            check += sum(products.square.diagonal().tolist())
        objective = objective if isfinite(objective + check) else inf
        root = None if products is None else partial(self._root, products, weigh)
        return Evaluation(coef, deviance, objective, gradient, root, sums.pearson)

    def _curvature(self, products: CrossProducts, weigh: RowWeights) -> Curvature:
        return Curvature(self.layout, products, self.penalty, partial(_WeightedRows, self, weigh))

    def _root(self, products: CrossProducts, weigh: RowWeights) -> Root:
        return self._curvature(products, weigh).root(self.free, self.recoding)

    def curvature_under(self, weigh: RowWeights) -> Curvature:
        """X'WX for any weights that are not negative."""
        products = self.source.reduce(partial(_cross_products, self.layout, weigh), add)
        return self._curvature(products, weigh)

    def structure(self, in_any_order: bool = False) -> Root:
        """The root of X'WX under the prior weights alone, which shows what is aliased.

        Dropping the latest columns, as R does, can leave the others nearly aliased under
        polynomial contrasts. `in_any_order` drops better ones then.
        """
        curvature = self.curvature_under(self.rowwise.prior_weights)
        root = curvature.root(self.free, self.recoding)
        if in_any_order and root.inflation > MOST_INFLATION and self.layout.nested == 1:
            pivoted = curvature.plain_root(self.free, pivoted=True)
            return pivoted if pivoted.singular else root
        return root

    def ordered_structure(self) -> Root:
        """As `structure`, but without eliminating a wide factor first."""
        return self.curvature_under(self.rowwise.prior_weights).ordered_root(self.free)


def dense_problem(
    family: Family, block: Block, intercept: bool, tolerance: float = GLM_TOLERANCE
) -> Problem:
    """On the dense columns of one block, as they are."""
    x = block.x.dense
    sizes = np.abs(x[:, :: x.shape[1] // 2000 + 1]).max(axis=1)
    layout = Layout.plain(len(x)).with_magnitudes(sizes, None)
    return Problem.of(MemorySource.of(block), layout, family, intercept, tolerance)
