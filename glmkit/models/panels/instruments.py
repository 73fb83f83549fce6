"""Two-stage least squares: its first stages, and the tests of its instruments."""

from collections.abc import Mapping
from dataclasses import replace
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit.arrays import Floats, Indices
from glmkit.engine.problem import LM_TOLERANCE
from glmkit.errors import DataError, listing
from glmkit.formula.panel_terms import PanelTerms
from glmkit.formula.syntax import Name
from glmkit.inference.hypotheses.significance import chi_square_p, f_test
from glmkit.linalg.absorption import Projection
from glmkit.models.panels.regression import Regression, least_squares, project, squares
from glmkit.models.panels.rows import columns_of, endogenous_columns, with_vectors
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData

TEST_COLUMNS = ["statistic", "df1", "df2", "p_value"]
FIRST_STAGE, WALD, CONDITIONAL = "F-test (1st stage)", "Wald (1st stage)", "Conditional F"


class Stages(NamedTuple):
    """Each endogenous column's regression on the instruments and the exogenous columns."""

    main: ModelData
    data: ModelData  # of those regressors
    places: Indices  # of the endogenous columns
    exogenous: Indices  # among the regressors
    fits: list[Regression]

    @staticmethod
    def of(
        main: ModelData,
        data: ModelData,
        x: Floats,
        weights: Floats | None,
        projection: Projection | None,
    ) -> "Stages":
        """`x` is what the effects leave of the main columns, which need no second projection."""
        places = np.flatnonzero(endogenous_columns(main.design))
        terms = main.recipe.terms
        assert isinstance(terms, PanelTerms)
        exogenous = data.design.columns_of(terms.by_key.keys() - terms.endogenous)
        # An interaction can have another name here, as z:x for x:z, and is then projected anew.
        known = {name: at for at, name in enumerate(main.design.names) if at not in places}
        twins = np.full(data.design.size, -1)
        twins[exogenous] = [known.get(data.design.names[at], -1) for at in exogenous]
        z = columns_of(data)
        z[twins < 0] = project(projection, z[twins < 0])
        if projection:
            z[twins >= 0] = x[twins[twins >= 0]]
        fits = [Regression.of(z, x[at], weights) for at in places]
        stages = Stages(main, data, places, exogenous, fits)
        stages._check_endogenous()
        return stages

    def _check_endogenous(self) -> None:
        """A column that the exogenous ones explain would get least squares under another name.

        One that the effects absorb is only removed, so long as another is left to instrument.
        """
        is_any_left = any(fit.y.any() for fit in self.fits)
        for name, fit in zip(self.names, self.fits, strict=True):
            floor = LM_TOLERANCE**2 * squares(fit.y, fit.weights)
            if fit.deviance > floor or (is_any_left and not floor):
                continue
            if least_squares(fit.x[self.exogenous], fit.y, fit.weights).deviance <= floor:
                raise DataError(
                    f"The exogenous regressors and any absorbed effects explain {name} exactly, so "
                    "there is nothing to instrument. A term that is made from it is endogenous "
                    "too, and it must vary within the levels of an absorbed factor."
                )

    @property
    def names(self) -> list[str]:
        return [self.main.design.names[at].removeprefix("fit_") for at in self.places]

    def second(self, x: Floats, y: Floats) -> Regression:
        fitted, weights = x.copy(), self.fits[0].weights
        fitted[self.places] = [fit.fitted.coef @ fit.x for fit in self.fits]
        found = Regression.of(x, y, weights, fitted)
        if found.fitted.aliasing and found.fitted.rank < least_squares(x, y, weights).rank:
            raise DataError(
                f"The instruments do not identify {listing(self.names)}. Each endogenous column "
                "needs an instrument of its own that the other regressors and the effects do not "
                f"explain, and there are {self.excluded} for {len(self.places)}."
            )
        return found

    @property
    def excluded(self) -> int:
        """How many columns the instruments add to the exogenous ones."""
        first = self.fits[0]
        without = least_squares(first.x[self.exogenous], first.y, first.weights)
        return first.fitted.rank - without.rank

    def own_data(self, stage: int) -> tuple[ModelData, float]:
        """One stage's rows under its own formula, and the centre that its response had lost."""
        main, at = self.main, self.places[stage]
        terms, centres = main.recipe.terms, main.layout.centre
        assert isinstance(terms, PanelTerms)
        name = self.names[stage]
        nodes = dict(zip(terms.labels, terms.variables, strict=True))
        own = terms.first_stage(nodes.get(name, Name(name)), self.data.recipe.terms.variables)
        y = main.source.gather(lambda block: main.layout.spelled_out(block.x)[:, at])
        data = with_vectors(self.data, y=y, offset=None)
        recipe, design = replace(data.recipe, terms=own, offset=None), data.design
        data = replace(data, recipe=recipe, design=replace(design, terms=own))
        return data, 0.0 if centres is None else float(centres[at])

    def tests(
        self, second: Regression, observations: int, first_stages: Mapping[str, Coefficients]
    ) -> pd.DataFrame:
        """`observations` are the rows less the rank of the effects."""
        z, weights, count = self.fits[0].x, second.weights, self.excluded
        df, rows = observations - self.fits[0].fitted.rank, {}
        x = second.x.copy()
        x[self.places] = [fit.y for fit in self.fits]
        endogenous = int(np.isin(self.places, second.fitted.problem.free).sum())

        def strength(y: Floats, tested: int) -> tuple[float, ...]:
            small, large = (least_squares(c, y, weights).deviance for c in (z[self.exogenous], z))
            return _f_row(small - large, tested, large / (df or nan), df)

        for name, fit in zip(self.names, self.fits, strict=True):
            rows[f"{FIRST_STAGE}, {name}"] = strength(fit.y, count)
        for name, found in first_stages.items():
            if found.robust:
                rows[f"{WALD}, {name}"] = _f_row(*found.wald_test(self.exogenous), 1.0, found.df)
        if endogenous > 1:
            # Sanderson and Windmeijer's: what the instruments add once the others have used them.
            for name, at in zip(self.names, self.places, strict=True):
                others = [np.delete(columns, at, axis=0) for columns in (x, second.x)]
                left = Regression.of(others[0], x[at], weights, others[1]).residuals
                rows[f"{CONDITIONAL}, {name}"] = strength(left, count - endogenous + 1)
        plain = least_squares(x, second.y, weights)
        controlled = least_squares(np.vstack([x, second.x[self.places]]), second.y, weights)
        left_df, gain = observations - controlled.rank, plain.deviance - controlled.deviance
        noise = controlled.deviance / (left_df or nan)
        rows["Wu-Hausman"] = _f_row(gain, controlled.rank - plain.rank, noise, left_df)
        if (spare := count - endogenous) > 0:
            unexplained = least_squares(z, second.residuals, weights).deviance
            # The effects use up rows. Counting them all would double it in a panel of two periods.
            statistic = observations * (1 - unexplained / (second.deviance or nan))
            p_value = float(chi_square_p(np.array(statistic), np.array(spare)))
            rows["Sargan"] = statistic, spare, nan, p_value
        return pd.DataFrame(list(rows.values()), list(rows), TEST_COLUMNS, dtype=float)


def _f_row(fall: float, df: int, noise: float, noise_df: float) -> tuple[float, ...]:
    with np.errstate(all="ignore"):
        statistic, p_value = f_test(np.array(fall), np.array(df), noise, noise_df)
    return float(statistic), df, noise_df, float(p_value)
