"""New responses from a mixed model, and the parametric bootstrap that refits to them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glmkit.arrays import Floats
from glmkit.errors import DataError
from glmkit.immutable import immutable
from glmkit.models.mixed.likelihood import MixedLikelihood, Search
from glmkit.models.mixed.optimum import LaplaceOptimum, LinearOptimum
from glmkit.models.mixed.rows import RandomRows
from glmkit.results.distribution import Distribution, FamilyDistribution
from glmkit.sources.observed import own_response
from glmkit.sources.response import Response
from glmkit.sources.source import MemorySource
from glmkit.sources.used_rows import rows_in_memory


@immutable
class NewGroups(FamilyDistribution):
    """Each draw has random effects of its own. Its parameter is the fixed linear predictor."""

    z: RandomRows
    roots: Sequence[Floats]  # for the centred columns

    @staticmethod
    def of(found: MixedLikelihood, given: Distribution) -> "NewGroups":
        z = RandomRows.of(found.terms, rows_in_memory(found.data))
        pairs = zip(found.terms, found.roots, strict=True)
        roots = [np.linalg.solve(term.to_user, root) for term, root in pairs]
        return NewGroups(given.parameters, given.classes, found.family, found.noise, z, roots)

    def draw(self, parameters: Floats, response: Response, rng: np.random.Generator) -> Floats:
        pairs = zip(self.roots, self.z.shape.counts, strict=True)
        effects = [
            (root @ rng.normal(size=(root.shape[1], count))).ravel() for root, count in pairs
        ]
        eta, (low, high) = parameters + self.z.times(np.concatenate(effects)), self.family.eta_range
        if not (low < eta.min() and eta.max() < high):
            raise DataError(
                f"Under the {self.family.link.name} link, new random effects give means that the "
                f"{self.family.name} family rules out. Use the log link."
            )
        return super().draw(eta, response, rng)


class Replicator:
    """Fits the model to responses that are drawn from it."""

    def __init__(self, found: MixedLikelihood, given: Distribution) -> None:
        data, optimum = found.data, found.search.optimum
        has_shape = found.method.has_theta or (found.has_dispersion and not found.family.linear)
        if has_shape and data.recipe.weights is not None:
            raise DataError(
                "With weights, a drawn response is the mean of several, which would bias theta or "
                "the dispersion. Use variance_intervals(), or fit a frame that repeats the rows."
            )
        assert isinstance(optimum, LinearOptimum | LaplaceOptimum)
        self._found, self._groups = found, NewGroups.of(found, given)
        self._blocks = data.source.map(lambda block: block)
        self._eta = data.source.gather(given.parameters)
        # Without its trials, a draw is a proportion, as y is.
        self._response = own_response(data)._replace(trials=None)
        self._refitted = optimum.refitter(rows_in_memory(data))

    def __call__(self, rng: np.random.Generator) -> MixedLikelihood:
        found, y = self._found, self._groups.draw(self._eta, self._response, rng)
        blocks = [replace(block, y=y[block.places]) for block in self._blocks]
        data, method = replace(found.data, source=MemorySource(blocks)), found.method
        # A draw may be separated where the data are not, and the quick refit would not tell.
        plain = method.plain(data)
        if plain.recession or found.coefficients.recession:
            return found.at(data, method, Search.of(data, method, plain, found.terms))
        return found.at(data, method, Search(plain, self._refitted(y), []))
