"""anova, drop1 and add1."""

import tracemalloc

import numpy as np
import pytest
from compared import AIR, CASES, MTCARS, assert_as_in_r, cases, lines, run, simulated, streamed
from oracle import assert_close

import glmkit as gk
from glmkit.errors import DataError, GlmkitWarning, InputTypeError, OptionError


@pytest.mark.parametrize("case", cases("anova", "drop1", "add1"))
def test_tables_are_rs(case):
    table = run(case)
    assert_as_in_r(table.to_frame(), case, rtol=5e-4)
    wanted = lines(CASES[case]["text"])
    # R takes its score statistics from the last iteration's weights, which moves a last digit.
    shown = 3 if "Rao" in case else len(wanted)
    assert lines(table)[:shown] == wanted[:shown]


@pytest.mark.parametrize(
    ("rows", "response", "family"),
    [(900, "y", "gaussian"), (24_000, "hit", "binomial"), (24_000, "count", "poisson")],
)
@pytest.mark.parametrize("twin", ["", " + I(x - z) + I(group == 3)"])
def test_dropping_a_term_is_fitting_without_it(rows, response, family, twin):
    formula = f"{response} ~ x + group + z + year + a{twin} + offset(w / 9)"
    fit = gk.glm(formula, simulated(rows), family, weights="w")
    for term, row in fit.drop1().to_frame().iloc[1:].iterrows():
        smaller = fit.update(f"~ . - {term}")
        assert row["Df"] == fit.rank - smaller.rank
        assert row["Deviance"] == pytest.approx(smaller.deviance, abs=1e-4)
        assert row["AIC"] == pytest.approx(smaller.aic, abs=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("side", ["a * year + x", "group * z + a", "a * I(x > 0) * z"])
def test_type_3_does_not_depend_on_the_contrasts(family, side):
    fit = gk.glm(f"count ~ {side}", simulated(900), family)
    names = [name for name in ("a", "group", "I(x > 0)") if name in side.replace("year", "")]
    summed = fit.update(contrasts=dict.fromkeys(names, "contr.sum"))
    wanted = summed.drop1(scope="~ .").to_frame()["Deviance"].iloc[1:] - fit.deviance
    for contrasts in (None, dict.fromkeys(names, "contr.SAS")):
        table = gk.anova(fit.update(contrasts=contrasts), type=3).to_frame()
        assert_close(table["LR Chisq"] * fit.dispersion, wanted, 1e-5)


def test_type_3_refuses_an_empty_cell():
    with pytest.raises(DataError, match="aliased"):
        gk.anova(gk.lm("mpg ~ factor(cyl) * factor(gear)", MTCARS), type=3)


@pytest.mark.parametrize("formula", ["mpg ~ wt + hp + offset(qsec)", "mpg ~ wt + hp - 1"])
def test_a_gaussian_score_statistic_is_the_fall_in_deviance(formula):
    fit = gk.glm(formula, MTCARS)
    for table in (fit.drop1("Rao").to_frame(), fit.add1("drat", "Rao").to_frame()):
        falls = (table["Deviance"] - fit.deviance).abs() / fit.dispersion
        assert_close(table["scaled Rao sc."].iloc[1:], falls.iloc[1:])


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x - 1", "y ~ a:x", "y ~ a:I(z > 0)"])
def test_adding_a_term_is_fitting_with_it(formula):
    fit = gk.lm(formula, simulated(300), offset="w")
    table = fit.add1(["a", "group", "a:z", "z"]).to_frame()
    for term, row in table.iloc[1:].iterrows():
        larger = fit.update(f"~ . + {term}")
        assert (row["Df"], row["RSS"]) == (larger.rank - fit.rank, pytest.approx(larger.deviance))


def test_add1_keeps_the_rows_or_refuses():
    with pytest.raises(DataError, match=r"5 of the fit's 116 rows .* Solar\.R"):
        gk.lm("Ozone ~ Wind", AIR).add1("Solar.R")
    fit = gk.lm("Ozone ~ Wind + Solar.R - Solar.R", AIR)
    both = gk.lm("Ozone ~ Wind + Solar.R", AIR)
    assert fit.add1("Solar.R").to_frame().loc["Solar.R", "RSS"] == pytest.approx(both.deviance)


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"subset": "-2"}, "rows"),
        ({"formula": "gear ~ ."}, "responses"),
        ({"weights": "am + 1"}, "weights"),
        ({"family": "quasipoisson"}, "families"),
        ({"link": "sqrt"}, "links"),
    ],
)
def test_unlike_fits_are_not_compared(change, word):
    # The first two cars have the same response, so only their labels tell them apart.
    fit = gk.glm("carb ~ wt", MTCARS, "poisson", subset="-1")
    with pytest.raises(DataError, match=word):
        gk.anova(fit, fit.update(**change))


def test_rows_lost_in_either_way_are_the_same_rows():
    complete = AIR.dropna().reset_index(drop=True)
    table = gk.anova(gk.lm("Ozone ~ Wind", complete), gk.lm("Ozone ~ Wind + Solar.R", AIR))
    assert table.to_frame()["Res.Df"].tolist() == [109, 108]


def test_a_robust_fit_gives_wald_tests():
    plain = gk.glm("count ~ x + a", simulated(400), "poisson")
    fit = plain.robust(cluster="group")
    estimates, matrix = fit.coefficients.to_numpy()[2:], fit.vcov.to_numpy()[2:, 2:]
    wanted = pytest.approx(estimates @ np.linalg.solve(matrix, estimates) / 2)
    for table in (fit.drop1(), gk.anova(fit), gk.anova(plain.update("~ x"), fit)):
        assert table.to_frame()["F"].dropna().iloc[-1] == wanted
        assert "clustered" in str(table)
    for call in (lambda: gk.step(fit), lambda: fit.add1("z"), lambda: fit.drop1("Rao")):
        with pytest.raises(OptionError, match="robust"):
            call()
    with pytest.raises(DataError, match="not nested"):
        gk.anova(plain.update("~ z"), fit)


@pytest.mark.filterwarnings("ignore:The errors of")
def test_too_few_clusters_leave_a_term_untested():
    table = gk.lm("y ~ x + group", simulated(400)).robust(cluster="a").drop1().to_frame()
    assert table["F"].isna().tolist() == [False, True]


@pytest.mark.parametrize("rows", [500, 24_000])
def test_tables_need_only_sums_over_the_rows(rows):
    fit = gk.glm("count ~ a * x + year", simulated(rows), "poisson", weights="w")
    small = fit.update("~ x")
    for table in (
        lambda wrap: gk.anova(wrap(fit), test="Rao"),
        lambda wrap: gk.anova(wrap(fit), type=3),
        lambda wrap: gk.anova(wrap(small), wrap(fit), test="Rao"),
        lambda wrap: wrap(fit).drop1("Chisq"),
    ):
        assert_close(table(streamed).to_frame(), table(lambda same: same).to_frame(), 1e-5)


@pytest.mark.parametrize("coding", ["contr.treatment", "contr.sum"])
def test_type_3_refuses_an_aliased_slope_under_any_contrasts(coding):
    data = MTCARS.assign(g=MTCARS["cyl"].astype(str), wt=MTCARS["wt"].where(MTCARS["cyl"] > 4, 2))
    with pytest.raises(gk.DataError, match="not defined with aliased"):
        gk.anova(gk.lm("mpg ~ wt * g", data, contrasts={"g": coding}), type=3)


def test_bad_arguments():
    fit = gk.glm("carb ~ wt", MTCARS, "poisson")
    with pytest.raises(InputTypeError, match=r"takes fits.*not 'F'"):
        gk.anova(fit, "F")
    with pytest.raises(OptionError, match="one fit"):
        gk.anova(fit, fit, type=2)
    with pytest.raises(OptionError, match="hp is not a term"):
        fit.drop1(scope="hp")
    with pytest.raises(OptionError, match="no term to add"):
        fit.add1("~ wt")
    with pytest.warns(GlmkitWarning, match="F test"):
        fit.drop1("F")


@pytest.mark.parametrize("formula", ["y ~ x * a + many", "y ~ x * many + a"])
@pytest.mark.parametrize("options", [{"type": "HC1"}, {"cluster": "firm"}])
def test_robust_tests_beside_a_factor_of_many_levels(formula, options):
    data, rng = simulated(4000), np.random.default_rng(0)
    data["many"], data["firm"] = rng.integers(0, 80, 4000).astype(str), np.arange(4000) // 4
    table = gk.anova(gk.lm(formula, data).robust(**options), type=3, test="Chisq").to_frame()
    summed = gk.lm(formula, data, contrasts=dict.fromkeys(["a", "many"], "contr.sum"))
    summed = summed.robust(**options)
    for term in table.index[1:].drop("Residuals", errors="ignore"):
        names = summed.confint(parm=term).index
        tested = summed.coefficients[names]
        wanted = tested @ np.linalg.solve(summed.vcov.loc[names, names], tested)
        row = table.loc[term]
        assert_close(row["F"] * row["Df"] if "cluster" in options else row["Chisq"], wanted)


def test_a_robust_test_of_many_levels_builds_no_square_matrix():
    data = simulated(40_000).assign(many=(np.arange(40_000) % 4000).astype(str))
    fit = gk.lm("y ~ x * a + many", data).robust("HC1")
    tracemalloc.start()
    tables = fit.drop1(), gk.anova(fit, type=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2 * 8 / 4
    assert_close(*(table.to_frame().loc["many", "F"] for table in tables))


def test_rows_that_cannot_be_read_again_are_an_error_and_no_blank(tmp_path):
    pl, path = pytest.importorskip("polars"), tmp_path / "cars.parquet"
    pl.from_pandas(gk.dataset("mtcars")).write_parquet(path)
    fit = gk.glm("carb ~ wt + hp", pl.scan_parquet(path), "poisson")
    path.unlink()
    for call in (fit.drop1, fit.confint, lambda: gk.anova(fit)):
        with pytest.raises(DataError, match="could not be read"):
            call()


def test_firth_fits_are_compared_under_the_larger_ones_penalty():
    large = gk.glm("am ~ wt + hp", MTCARS, "binomial", method="firth")
    between = gk.anova(large.update(". ~ wt"), large).to_frame()
    assert_close(between["Deviance"].iloc[1], large.drop1("Chisq").to_frame().loc["hp", "LRT"])
    with pytest.raises(DataError, match="only one has Firth's penalty"):
        gk.anova(large.update(". ~ wt", method=None), large)
