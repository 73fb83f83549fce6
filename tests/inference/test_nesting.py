"""Models that are nested by a constraint or on a boundary, and the scopes of a search."""

import numpy as np
import pytest
from compared import MTCARS, simulated
from oracle import assert_close
from scipy import stats

import glmkit as gk
from glmkit.errors import DataError, OptionError

LOOMS = gk.dataset("warpbreaks")


def last(table, column):
    return table.to_frame()[column].iloc[-1]


# From car::linearHypothesis with sandwich::vcovHC.
@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("side", "df", "statistic"),
    [
        ("I(wt + qsec) + factor(cyl)", 1, 8.603555127),
        ("offset(-3 * wt) + qsec + factor(cyl)", 1, 0.5657209747),
        ("wt + qsec + I(cyl > 4)", 1, 0.1915500843),
        ("I(wt + qsec + 1000) + offset(-3 * wt) + I(cyl == 8)", 2, 6.894430434),
    ],
)
def test_robust_fits_nested_by_a_constraint(side, df, statistic, lazy):
    data = pytest.importorskip("polars").from_pandas(MTCARS).lazy() if lazy else MTCARS
    small = gk.lm(f"mpg ~ {side}", data)
    large = gk.lm("mpg ~ wt + qsec + factor(cyl)", data).robust()
    assert last(gk.anova(small, large), "Df") == df
    assert_close(last(gk.anova(small, large), "F"), statistic)
    assert_close(last(gk.anova(large, small), "F"), statistic)


def test_an_offset_against_its_coefficient():
    small = gk.glm("carb ~ wt", MTCARS, "poisson", offset="log(hp)")
    large = gk.glm("carb ~ wt + log(hp)", MTCARS, "poisson").robust()
    assert_close(last(gk.anova(small, large), "Chisq"), 0.04425850393, 1e-5)


def test_levels_merged_under_the_same_name_beside_many_levels():
    data = simulated(40_000, levels=300)
    large = gk.lm("y ~ year + a + group", data, weights="w").robust(cluster="w")
    small = large.update(data=data.replace({"a": {"c": "b"}}))
    contrast = (large.coefficients.index == "ab") * 1.0 - (large.coefficients.index == "ac")
    wanted = (contrast @ large.coefficients) ** 2 / (contrast @ large.vcov @ contrast)
    assert_close(last(gk.anova(small, large), "F"), wanted)


@pytest.mark.parametrize("side", ["I(wt * qsec)", "wt + offset(hp / 100)", "log(wt)"])
def test_fits_that_are_not_nested_are_refused(side):
    with pytest.raises(DataError, match="not nested"):
        gk.anova(gk.lm(f"mpg ~ {side}", MTCARS), gk.lm("mpg ~ wt + qsec", MTCARS).robust())


def test_poisson_against_negative_binomial_is_a_boundary_test():
    large = gk.glm_nb("breaks ~ wool + tension", LOOMS)
    poisson = gk.glm(large.formula, LOOMS, "poisson")
    for table in (gk.anova(poisson, large), gk.anova(large, poisson)):
        assert_close(last(table, "LR stat."), 86.29215864)
        assert_close(np.log(last(table, "Pr(Chi)")), np.log(stats.chi2.sf(86.29215864, 1) / 2))
        assert "boundary" in str(table)
    mixed = last(gk.anova(poisson.update("~ wool"), large), "Pr(Chi)")
    assert_close(np.log(mixed), np.log(stats.chi2.sf(157.2337291, [2, 3]).mean()))
    with pytest.raises(DataError, match="not nested"):
        gk.anova(poisson, large.update("~ tension"))
    with pytest.raises(DataError, match="links"):
        gk.anova(poisson.update(link="sqrt"), large)
    with pytest.raises(OptionError, match="plain fits"):
        gk.anova(poisson.robust(), large)


def test_type_3_names_the_contrasts_that_it_changed():
    fit = gk.lm("breaks ~ wool * tension", LOOMS, contrasts={"wool": "contr.sum"})
    assert "contrasts of tension were changed" in str(gk.anova(fit, type=3))
    summed = fit.update(contrasts=dict.fromkeys(["wool", "tension"], "contr.sum"))
    assert "contrasts" not in str(gk.anova(summed, type=3)) + str(gk.anova(fit, type=2))


def test_a_scope_may_be_a_fit_or_all_columns():
    empty, full = gk.lm("mpg ~ 1", MTCARS), gk.lm("mpg ~ .", MTCARS)
    for scope in (full, "~ .", "mpg ~ .", {"lower": empty, "upper": full}, {"upper": "~ ."}):
        assert gk.step(empty, scope, "forward", trace=False).formula == "mpg ~ wt + cyl + hp"
    assert gk.step(empty, trace=False) is empty
    assert "drat" in gk.step(full, {"lower": empty.update("~ drat")}, trace=False).formula
    offered = {"~ . + wt": 1, "~ . - wt": 9, "~ .^2": 10, empty.update("~ wt * hp"): 2}
    for scope, count in offered.items():
        assert len(empty.add1(scope).to_frame()) == count + 1
