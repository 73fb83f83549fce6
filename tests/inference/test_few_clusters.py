"""CR2 and CR3, and the degrees of freedom of CR2's tests."""

import io
import pickle
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from covariance_cases import firms, fitted, names, reloaded, unwrapped
from oracle import assert_close
from scipy import linalg, stats

import glmkit as gk
from glmkit.inference.robust import few_clusters
from glmkit.results import satterthwaite

DATA = firms()


class Dense:
    """Pustejovsky and Tipton (2018), with every rows x rows matrix written out."""

    def __init__(self, fit, clusters, weights=1.0, are_inverse_variances=False):
        x = fit.model_matrix().loc[:, fit.coefficients.notna()].to_numpy()
        residuals, w = fit.resid("working").to_numpy(), np.ones(len(x)) * np.asarray(weights)
        if are_inverse_variances:
            x, residuals, w = x * np.sqrt(w)[:, None], residuals * np.sqrt(w), np.ones(len(x))
        self.estimates = fit.coefficients.dropna().to_numpy()
        influence = np.linalg.pinv(x * np.sqrt(w)[:, None]) * np.sqrt(w)
        annihilator, self.maps = np.eye(len(x)) - x @ influence, []
        self.vcov = 0
        for rows in (np.asarray(clusters) == label for label in np.unique(clusters)):
            values, vectors = np.linalg.eigh(annihilator[rows] @ annihilator[rows].T)
            roots = np.where(values > 1e-9, np.abs(values), np.inf) ** -0.5
            adjusted = influence[:, rows] @ (vectors * roots) @ vectors.T
            self.maps.append(adjusted @ annihilator[rows])
            self.vcov += np.outer(adjusted @ residuals[rows], adjusted @ residuals[rows])

    def test(self, contrasts):
        """F, the df of its denominator, and the p-value."""
        contrasts = np.atleast_2d(contrasts)
        q, p = len(contrasts), contrasts @ np.array(self.maps)
        p = np.linalg.inv(linalg.sqrtm(np.einsum("gsn,gtn->st", p, p))) @ p
        pairs = np.einsum("gsn,htn->ghst", p, p)
        total = np.einsum("ghst,ghts", pairs, pairs) + np.einsum("ghss,ghtt", pairs, pairs)
        eta, values = q * (q + 1) / total, contrasts @ self.estimates
        wald = values @ np.linalg.solve(contrasts @ self.vcov @ contrasts.T, values)
        f = wald * (eta - q + 1) / (eta * q)
        return f, eta - q + 1, stats.f.sf(f, q, eta - q + 1)

    def df(self, rows):
        return [self.test(row)[1] for row in np.asarray(rows)]


def line(table, label):
    return table.to_frame().loc[label, ["F", "Den Df", "Pr(>F)"]]


@pytest.mark.parametrize("name", names("few"))
@pytest.mark.filterwarnings("ignore:The errors of")
def test_errors_and_df_match_estimatr_and_sandwich(name):
    case, fit = fitted(name)
    robust = fit.robust("CR2", cluster=case["cluster"])
    for each in (robust, reloaded(robust)):
        table = each.coef_table()[["Std. Error", "df", "Pr(>|t|)"]].join(each.confint())
        assert_close(table, case["table"], 1e-6)
    for key in {"cr3", "hc3"} & case.keys():
        assert_close(fit.robust("CR3", cluster=case["cluster"]).std_errors, case[key])


@pytest.mark.parametrize("weights", [None, "n"])
@pytest.mark.parametrize(
    "side", ["x + z + t + g", "x + z + factor(firm)", "x + z + I(x - z) + factor(t)", "x + z * g"]
)
@pytest.mark.filterwarnings("ignore:The errors of")
def test_joint_tests_are_those_of_the_paper(side, weights):
    fit = gk.lm(f"y ~ {side}", DATA, weights=weights)
    dense, robust = (
        Dense(fit, DATA["firm"], DATA.get(weights, 1)),
        fit.robust("CR2", cluster="firm"),
    )
    kept, units = fit.coefficients.notna(), np.eye(fit.rank)
    for each in (robust, reloaded(robust), pickle.loads(pickle.dumps(robust))):
        assert_close(each.vcov.loc[kept, kept], dense.vcov, 1e-6)
        assert_close(each.coef_table()["df"][kept], dense.df(units), 1e-6)
        if kept.all():
            joint = each.hypothesis(["x", "z"]).joint
            want = dense.test(units[1:3])
            assert_close([joint.statistic, joint.df_error, joint.p_value], want, 1e-6)


def test_a_glm_goes_by_its_working_model():
    fit = gk.glm("count ~ x + g + offset(z / 5)", DATA, "poisson", weights="n")
    dense = Dense(fit, DATA["firm"], DATA["n"] * fit.fitted_values, are_inverse_variances=True)
    robust = fit.robust("CR2", cluster="firm")
    assert_close(robust.vcov, dense.vcov, 1e-3)
    assert_close(line(robust.drop1(), "g"), dense.test(np.eye(4)[2:]), 1e-3)


@pytest.mark.parametrize("type", "23")
def test_clusters_of_one_row_give_hc_errors(type):
    for fit in (gk.lm("y ~ x + g", DATA), gk.glm("hit ~ x + g", DATA, "binomial", weights="n")):
        robust = fit.robust(f"CR{type}", cluster=DATA.index)
        assert_close(robust.vcov, fit.robust(f"HC{type}").vcov)


@pytest.mark.filterwarnings("ignore:The errors of")
def test_cr3_sums_the_changes_when_each_cluster_is_left_out():
    fit = gk.lm("y ~ x + z + factor(firm)", DATA, weights="n")
    refits = [fit.update(subset=f"firm != {firm}") for firm in range(14)]
    changes = np.array([each.coefficients[1:3] - fit.coefficients[1:3] for each in refits])
    robust = fit.robust("CR3", cluster="firm")
    assert_close(robust.vcov.iloc[1:3, 1:3], changes.T @ changes)
    assert robust.hypothesis("x").joint.df_error == 13


def test_each_line_of_a_table_has_its_own_df():
    fit = gk.lm("y ~ x * g", DATA)
    dense, robust = Dense(fit, DATA["firm"]), fit.robust("CR2", cluster="firm")
    units = np.eye(6)
    slopes = dense.test(units[4:])
    for table in (robust.drop1(), *(gk.anova(robust, type=type) for type in (1, 2, 3))):
        assert_close(line(table, "x:g"), slopes)
        assert "Residuals" not in table.to_frame().index
    # Type 2 tests the part of g that is uncorrelated with x:g, and type 3 averages over g.
    beside = np.linalg.solve(dense.vcov[4:, 4:], dense.vcov[4:, 2:4]).T @ units[4:]
    assert_close(line(gk.anova(robust, type=2), "g"), dense.test(units[2:4] - beside))
    third = gk.anova(robust, type=3)
    assert_close(line(third, "x"), dense.test([0, 3, 0, 0, 1, 1]))
    assert_close(line(third, "(Intercept)"), dense.test([3, 0, 1, 1, 0, 0]))
    assert_close(line(gk.anova(robust, fit.update("~ x + g")), "2"), slopes)
    merged = gk.anova(gk.lm("y ~ x * I(g == 'a')", DATA), robust)
    assert_close(line(merged, "2"), dense.test(units[[2, 4]] - units[[3, 5]]))
    f, df, _ = dense.test(units[1:])
    assert_close(robust.f_statistic, f)
    assert f"on 5 and {df:.2f} DF" in str(robust.summary())
    assert robust.robust(cluster="firm").coef_table().shape[1] == 4


def test_effects_and_predictions_have_their_own_df():
    fit = gk.lm("y ~ x + t + g", DATA)
    dense, robust = Dense(fit, DATA["firm"]), fit.robust("CR2", cluster="firm")
    df = np.array(dense.df(fit.model_matrix().head(4)))
    assert_close(robust.margins().to_frame()["p_value"], robust.p_values[1:], 1e-5)
    for each in (robust, reloaded(robust)):
        found = each.predict(DATA.head(4), interval="confidence", se_fit=True)
        assert_close(found["upr"] - found["fit"], stats.t.ppf(0.975, df) * found["se_fit"], 1e-6)
        new, variance = each.predict(DATA.head(4), interval="prediction"), found["se_fit"] ** 2
        total = variance + fit.dispersion
        pooled_df = total**2 / (variance**2 / df + fit.dispersion**2 / 13)
        assert_close(new["upr"] - new["fit"], stats.t.ppf(0.975, pooled_df) * total**0.5, 1e-6)
    lacking = robust.predict(DATA.head(2).assign(x=np.nan), interval="confidence")
    assert lacking.isna().all(axis=None)


def test_many_clusters_are_pooled_without_loss_and_hold_no_row():
    data = firms(400, 300)
    fit = gk.lm("y ~ x + g", data)
    robust = fit.robust("CR2", cluster="firm")
    every = robust.predict(interval="confidence")
    assert_close(every.head(3), robust.predict(data.head(3), interval="confidence"))
    robust.save(file := io.BytesIO())
    archive = zipfile.ZipFile(file)
    arrays = [np.load(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")]
    assert max(max(array.shape, default=0) for array in arrays) <= 16


def test_past_their_limits_joint_df_are_a_lower_bound_and_saving_is_refused(monkeypatch):
    robust = gk.lm("y ~ x + z + g", firms(1500, 500)).robust("CR2", cluster="firm")
    exact = robust.hypothesis(["x", "z", "gb"]).joint.df_error
    monkeypatch.setattr(satterthwaite, "_MOST_NUMBERS", 1)
    assert 0.95 * exact < robust.hypothesis(["x", "z", "gb"]).joint.df_error < exact
    monkeypatch.setattr(satterthwaite, "MAX_MOMENTS", 1)
    with pytest.raises(gk.LimitError, match="robust\\(df="):
        reloaded(robust)
    assert_close(reloaded(robust.robust(df=100)).std_errors, robust.std_errors)


def test_a_huge_cluster_is_read_in_pieces(monkeypatch):
    fit = gk.lm("y ~ x + g", firms(900, 4), weights="n")
    whole = fit.robust("CR2", cluster="firm").coef_table()
    monkeypatch.setattr(few_clusters, "_AT_ONCE", 1)
    assert_close(fit.robust("CR2", cluster="firm").coef_table(), whole)


@pytest.mark.parametrize("weights", [None, "n"])
@pytest.mark.filterwarnings("ignore:The errors of")
def test_thousands_of_fixed_effects_are_absorbed(weights):
    data = firms(6000, 1500)
    robust = gk.lm("y ~ x + z + factor(firm)", data, weights=weights).robust("CR2", cluster="firm")
    w, columns = data.get(weights, 1.0 + 0 * data["n"]), data[["y", "x", "z"]]
    sums = columns.mul(w, axis=0).assign(w=w).groupby(data["firm"]).transform("sum")
    within = (columns - sums.iloc[:, :3].div(sums["w"], axis=0)).mul(w**0.5, axis=0)
    want = gk.lm("y ~ 0 + x + z", within).robust("CR2", cluster=data["firm"])
    assert_close(robust.coef_table()[1:3], want.coef_table(), 1e-6)
    assert ("inverse variances" in unwrapped(gk.compare(robust))) == bool(weights)


@pytest.mark.filterwarnings("ignore:The errors of")
def test_fixed_effects_for_pairs_of_unequal_weights_do_not_shrink_the_errors():
    rng, pair = np.random.default_rng(0), np.arange(300) // 2
    data = {"x": rng.normal(size=300), "y": rng.normal(size=300), "w": np.tile([1, 20], 150)}
    fit = gk.lm("y ~ x + factor(pair)", data | {"pair": pair}, weights="w")
    robust, plain = (fit.robust(type, cluster="pair") for type in ("CR2", "HC0"))
    assert Dense(fit, pair, data["w"]).vcov[1, 1] < 0.6 * plain.vcov.loc["x", "x"]
    assert_close(robust.std_errors["x"], plain.std_errors["x"], 0.03)


@pytest.mark.filterwarnings("ignore:The errors of")
def test_wide_contrasts_and_bad_scaling_change_nothing():
    data = firms(900, 160).assign(site=lambda d: d["firm"] % 9, u=lambda d: d["z"] + 30)
    sides = "poly(u, 3) + factor(firm)", "poly(u, 3, raw = TRUE) + C(factor(firm), contr.sum)"
    fits = (gk.lm(f"y ~ x + {side}", data).robust("CR2", cluster="site") for side in sides)
    assert_close(*(fit.coef_table().loc["x"] for fit in fits), 1e-5)


def test_rows_left_out_and_separation():
    data = DATA.assign(x=DATA["x"].mask(DATA.index % 7 == 0), count=DATA["count"] * (DATA.g != "c"))
    with pytest.warns(gk.SeparationWarning):
        fit = gk.glm("count ~ x + g", pl.from_pandas(data), "poisson", subset="firm != 3")
    rest = gk.glm("count ~ x + g", data.dropna().query("firm != 3 and g != 'c'"), "poisson")
    found, want = (each.robust("CR2", cluster="firm") for each in (fit, rest))
    assert_close(found.coef_table()[:3], want.coef_table(), 1e-3)
    assert found.std_errors.iloc[3] == np.inf


def test_what_one_cluster_decides_is_reported():
    with pytest.warns(gk.GlmkitWarning, match="errors of I\\(firm == 0\\)TRUE are too small"):
        gk.lm("y ~ x + I(firm == 0)", DATA).robust("CR3", cluster="firm")
    with pytest.warns(gk.GlmkitWarning, match="cancel within every cluster"):
        robust = gk.lm("y ~ factor(firm)", DATA).robust("CR2", cluster="firm")
    for each in (robust, reloaded(robust)):
        assert each.coef_table().iloc[:, 1:].isna().all(axis=None)
        assert "F-statistic: NaN" in unwrapped(each.summary())
        assert each.drop1().to_frame()["F"].isna().all()


def test_update_keeps_the_type_and_the_clusters():
    robust = gk.lm("y ~ x", DATA).robust("CR2", cluster=DATA["firm"].to_numpy())
    want = gk.lm("y ~ x + z", DATA[40:]).robust("CR2", cluster="firm")
    assert_close(robust.update("~ . + z", DATA[40:][::-1]).coef_table(), want.coef_table())


def test_intervals_cover_with_three_treated_clusters_of_twelve():
    rng, firm = np.random.default_rng(0), np.repeat(np.arange(12), [12, 3, 3] + [5] * 9)
    p_values = []
    for _ in range(300):
        y = 0.5 * rng.normal(size=12)[firm] + rng.normal(size=len(firm))
        fit = gk.lm("y ~ treated", {"y": y, "treated": 1.0 * (firm < 3)})
        p_values.append(
            [fit.robust(type, cluster=firm).p_values.iloc[1] for type in ("CR2", "HC1")]
        )
    corrected, plain = np.mean(np.greater(p_values, 0.05), axis=0)
    assert plain < 0.9 and 0.93 < corrected < 0.995


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, gk.OptionError, '"HC2"'),
        ({"cluster": ["firm", "t"]}, gk.OptionError, "one column"),
        ({"cluster": "n > 0"}, gk.DataError, "two clusters"),
        ({"cluster": "firm", "lags": 2}, gk.OptionError, "HAC"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        gk.lm("y ~ x", DATA).robust("CR2", **options)


def test_fits_that_cannot_have_them():
    with pytest.raises(gk.OptionError, match="no leverage"):
        gk.multinom("g ~ x", DATA).robust("CR3", cluster="firm")
    with pytest.raises(gk.DataError, match="in batches"):
        gk.lm("y ~ x", pl.from_pandas(DATA).lazy()).robust("CR2", cluster="firm")
    rows = np.arange(2400)
    crossed = pd.DataFrame({"y": np.sin(rows), "f": pd.Categorical(rows // 2), "c": rows % 5})
    with pytest.raises(gk.LimitError, match="1,000 columns"):
        gk.lm("y ~ f", crossed).robust("CR2", cluster="c")
