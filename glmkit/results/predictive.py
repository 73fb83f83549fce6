"""What a model predicts on the response's scale, and how that depends on its coefficients."""

from collections.abc import Callable

from glmkit.arrays import Floats
from glmkit.families.family import Family
from glmkit.immutable import immutable
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block


@immutable
class Predictive:
    """Predictions alone. They give effects, but no errors."""

    data: ModelData
    means: Callable[[Block], Floats]  # as (outcomes, rows)
    outcomes: tuple[str, ...] = ()  # their names, such as classes, if there are several


@immutable
class LinearPredictive:
    """Predictions that are a known function of linear predictors, so effects have errors."""

    data: ModelData
    coefficients: Coefficients
    family: Family

    def eta(self, block: Block) -> Floats:
        layout = self.coefficients.layout
        return block.linear_predictor(layout, layout.expand(self.coefficients.centred))

    def sums(self, block: Block, row_values: Floats) -> Floats:
        """X' times a vector, for the user's columns X."""
        return self.coefficients.layout.sums(block.x, row_values)
