"""feols and feglm, against fixest and against lm and glm with dummies."""

import io
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import assert_close, numbers, reference

import glmkit as gk

R = reference("panels")
D = pd.DataFrame({name: v if name == "f" else numbers(v) for name, v in R["data"].items()})
KEPT = D[(D["id"] != 99) & D["x"].notna()]


def fitted(case, data=D):
    options = {name: value for name, value in case["options"].items() if value}
    fit = (gk.feglm if "family" in options else gk.feols)(case["formula"], data, **options)
    return fit.robust(**case["robust"]) if case["robust"] else fit


def reloaded(fit):
    fit.save(file := io.BytesIO())
    return gk.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("name", R["fits"])
def test_as_fixest(name):
    case = R["fits"][name]
    fit = fitted(case)
    assert (fit.coefficients.index.tolist(), fit.nobs) == (case["names"], case["rows"])
    assert_close(fit.coef_table().iloc[:, [0, 1, 3]], case["table"], 1e-4, 1e-9)
    if case["shares"]:
        assert_close([fit.r_squared, fit.adj_r_squared, fit.within_r_squared], case["shares"])


@pytest.mark.parametrize("name", R["adjusted"])
@pytest.mark.filterwarnings("ignore:The errors of")
def test_negative_eigenvalues_of_two_ways_are_set_to_zero(name):
    with pytest.warns(gk.GlmkitWarning, match="negative eigenvalues"):
        fit = fitted(case := R["adjusted"][name])
    for each in (fit, reloaded(fit)):
        assert_close(each.coef_table().iloc[:, [0, 1, 3]], case["table"], 1e-4, 1e-9)
        assert "negative eigenvalues" in " ".join(str(each.summary()).split())


@pytest.mark.filterwarnings("ignore:The errors of")
def test_a_margin_whose_variance_is_negative_has_no_error():
    with pytest.warns(gk.GlmkitWarning, match="negative eigenvalues"):
        fit = gk.feglm("count ~ x + i(t, z) | id", D, "poisson", cluster="g + t")
    found = fit.margins("z", by="t").to_frame()
    assert found["estimate"].notna().all()
    assert 0 < found["std_error"].isna().sum() < len(found)


@pytest.mark.parametrize("name", R["fits"])
def test_a_loaded_fit_prints_and_predicts_alike(name):
    fit = fitted(R["fits"][name], pl.from_pandas(D))
    expected = fit.predict(D, unseen="nan")
    assert_close(expected.dropna(), fit.predict())
    for again in (reloaded(fit), pickle.loads(pickle.dumps(fit))):
        assert str(again.summary()) == str(fit.summary())
        assert_close(again.predict(D, unseen="nan"), expected, 1e-10)
        for label, effects in fit.fixed_effects.items():
            pd.testing.assert_series_equal(again.fixed_effects[label], effects)


def panel(seed, design):
    """Workers at firms, which are linked well, in a chain, or only within three islands."""
    rng, workers, years = np.random.default_rng(seed), 36, 5
    worker = np.repeat(np.arange(workers), years)
    rows = len(worker)
    firm = {
        "mixed": rng.integers(9, size=rows),
        "chain": worker // 2 + (np.arange(rows) % (2 * years) == 0),
        "islands": worker % 3 * 3 + rng.integers(3, size=rows),
    }[design]
    x, z, o = rng.normal(size=(3, rows)) + firm / 9
    columns = {"worker": worker * 1001, "firm": [f"f{f}" for f in firm], "x": x, "z": z, "o": o / 9}
    columns |= {"year": np.tile(np.arange(years), workers), "w": rng.uniform(0.5, 2, rows)}
    columns |= {"y": x + rng.normal(size=rows), "count": 1 + rng.poisson(np.exp(1 + x / 3))}
    frame = pd.DataFrame(columns)
    return frame[frame.groupby("firm")["x"].transform("size") > 1]


EFFECTS = {
    "worker + firm": "factor(worker) + firm",
    "worker + firm + year": "factor(worker) + firm + factor(year)",
    "firm[z] + worker": "firm * z + factor(worker)",
}


@pytest.mark.parametrize("effects", EFFECTS)
@pytest.mark.parametrize("design", ["mixed", "chain", "islands"])
@pytest.mark.parametrize("family", [None, "poisson", 'Gamma(link = "log")'])
def test_as_with_dummies(family, design, effects):
    data, options = panel(len(effects), design), {"weights": "w", "offset": "o"}
    left = f"{'count' if family else 'y'} ~ x + I(x^2)"
    options |= {"family": family} if family else {}
    fit = (gk.feglm if family else gk.feols)(f"{left} | {effects}", data, exact_df=True, **options)
    plain = (gk.glm if family else gk.lm)(f"{left} + {EFFECTS[effects]}", data, **options)
    names = fit.coefficients.index
    assert fit.df_residual == plain.df_residual
    assert_close(fit.coefficients, plain.coefficients[names], 1e-7, 1e-4 if family else None)
    assert_close(fit.std_errors, plain.std_errors[names], 1e-3)
    assert_close([fit.deviance, fit.aic], [plain.deviance, plain.aic], 1e-6)
    assert_close(fit.predict(data, "response"), plain.fitted_values, 1e-3)
    margins = [each.margins("x").to_frame().iloc[0, :2] for each in (fit, plain)]
    assert_close(margins[0], margins[1], 1e-3)


@pytest.mark.parametrize("family", ["poisson", 'binomial(link = "probit")', "gaussian"])
@pytest.mark.parametrize(
    "robust",
    [
        None,
        {"type": "HC1"},
        {"cluster": "firm"},
        {"cluster": "worker"},
        {"order": "year", "lags": 1},
    ],
)
@pytest.mark.filterwarnings("ignore:The errors of")
def test_margins_have_the_errors_of_the_fit_with_dummies(family, robust):
    data = panel(1, "mixed").eval("share = count / 20").assign(f=lambda d: d.index % 3)
    left = f"{'share' if 'binomial' in family else 'count'} ~ x * z + factor(f) + offset(o)"
    weights = np.full(len(data), 20) if "binomial" in family else "w"
    fit = gk.feglm(f"{left} | worker + firm", data, family, weights=weights, exact_df=True)
    plain = gk.glm(f"{left} + factor(worker) + firm", data, family, weights=weights)
    if robust is not None:
        fit, plain = fit.robust(**robust), plain.robust(**robust)
    # The two differ by their allowances for small samples, as the slopes' errors do.
    allowance = fit.std_errors["x"] / plain.std_errors["x"]
    for options in ({}, {"by": "year", "at": {"z": [0, 1]}}, {"comparison": "ratio"}):
        ours, theirs = (each.margins(["x", "f"], **options).to_frame() for each in (fit, plain))
        assert_close(ours["estimate"], theirs["estimate"], 1e-4)
        assert_close(ours["std_error"], theirs["std_error"] * allowance, 1e-3)


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
@pytest.mark.parametrize("terms", ["x + odd", "x * odd", "x + i(year, odd)", "x + z + I(z + odd)"])
def test_margins_beside_an_absorbed_column_are_those_with_dummies(family, terms):
    data = panel(1, "mixed").eval("odd = worker % 2")
    left, options = f"count ~ {terms} + offset(o)", {"family": family, "weights": "w"}
    fit = gk.feglm(f"{left} | worker + firm", data, exact_df=True, **options)
    plain = gk.glm(f"{left} + factor(worker) + firm", data, **options)
    for asked in ({}, {"by": "odd"}, {"at": {"x": [0, 1]}}, {"comparison": "ratio"}):
        ours, theirs = (each.margins("x", **asked).to_frame() for each in (fit, plain))
        assert ours["std_error"].notna().all()
        assert_close(ours.iloc[:, :2], theirs.iloc[:, :2], 1e-4)
    for each in (fit, fit.robust(vcov=fit.vcov)):
        found = each.margins(["x", "odd"], comparison="ratio").to_frame()
        assert_close(found["estimate"].iloc[0], theirs["estimate"].iloc[0], 1e-4)
        assert found.iloc[1].isna().all()
    if family == "poisson":
        table = fit.margins("x", at={"odd": [1]})
        assert table.to_frame().isna().all(axis=None) and "collinearity" in str(table)


@pytest.mark.parametrize("removed", ["sin(year)", "I(2 * x)"])
def test_an_average_level_beside_a_removed_column_is_that_with_dummies(removed):
    data = panel(1, "mixed")
    fit = gk.feols(f"y ~ x + {removed} | worker + year", data)
    plain = gk.lm(f"y ~ x + {removed} + factor(worker) + factor(year)", data)
    new = data.iloc[:4].assign(worker=-1)
    expected = plain.predict(new, unseen="average")
    assert expected.notna().all()
    for each in (fit, reloaded(fit)):
        assert_close(each.predict(new, unseen="average"), expected)
        assert each.predict(new, unseen="nan").isna().all()
    with pytest.warns(gk.GlmkitWarning, match="NaN for 4 .* collinearity"):
        found = fit.update("~ . + sin(worker)").predict(new, unseen="average")
    assert found.isna().all()


def test_margins_without_errors_say_why(monkeypatch):
    fit = gk.feglm("count ~ x | id", D, "poisson")
    assert "covariance that was given" in str(fit.robust(vcov=fit.vcov).margins())
    assert ["nested" in str(fit.robust(cluster=c).margins()) for c in "gt"] == [True, False]
    monkeypatch.setattr("glmkit.models.panels.margins._MOST_CELLS", 1)
    table = fit.margins(by="id")
    assert "limited to 10 margins" in str(table)
    assert table.to_frame().notna().all().tolist() == [True] + [False] * 6


def test_effects_add_up_to_the_fit():
    fit = gk.feols("y ~ x | g[z] + t^f", KEPT)
    rows, effects = KEPT.loc[fit.residuals.index], fit.fixed_effects
    total = effects["g"][rows["g"]].to_numpy() + effects["g[[z]]"][rows["g"]].to_numpy() * rows["z"]
    total += effects["t^f"][list(zip(rows["t"], rows["f"], strict=True))].to_numpy()
    assert_close(total + fit.coefficients["x"] * rows["x"], fit.fitted_values)


@pytest.mark.parametrize("effects", ["day + late + kind", "tenth^kind", "big", "cut(z, 3)"])
def test_groups_of_every_type(effects):
    day, kind = pd.to_datetime(KEPT["t"], unit="D"), pd.Categorical(KEPT["f"], list("cqba"))
    data = KEPT.assign(day=day, kind=kind, late=KEPT["g"] > 2, tenth=KEPT["g"] / 10)
    data["big"] = KEPT["id"].astype(int) * 2**20 + 2**60
    fit = gk.feols(f"y ~ x | {effects}", data)
    dummies = " + ".join(f"interaction({term.replace('^', ', ')})" for term in effects.split(" + "))
    assert_close(reloaded(fit).predict(data), gk.lm(f"y ~ x + {dummies}", data).predict())


def test_new_rows_that_the_data_do_not_determine():
    data = panel(0, "islands")
    fit = gk.feols("y ~ x | worker + firm", data)
    new = pd.DataFrame({"x": 0, "worker": [0, 0, 7, None], "firm": ["f1", "f4", "f1", "f1"]})
    with pytest.raises(gk.DataError, match=r"worker has levels with no effect.*: 7"):
        fit.predict(new)
    with pytest.warns(gk.GlmkitWarning, match="NaN for 1 of the rows"):
        assert fit.predict(new, unseen="nan").notna().tolist() == [True, False, False, False]
    fit = gk.feols("y ~ x | worker", data)
    assert_close(fit.predict(new, unseen="average")[2], fit.fixed_effects["worker"].mean())
    lazy = fit.predict(pl.from_pandas(data).lazy()).collect().to_series()
    assert_close(lazy, fit.fitted_values)


@pytest.mark.parametrize("family", [None, "poisson"])
def test_an_absorbed_regressor_is_named_and_still_predicts(family):
    data = KEPT[KEPT["id"] != 3].assign(
        k=lambda d: np.sqrt(d["id"]), stamp=lambda d: 1.7e9 + d["z"]
    )
    model = (lambda f: gk.feglm(f, data, family)) if family else (lambda f: gk.feols(f, data))
    fit, small = model("count ~ k + x + stamp | id + t"), model("count ~ x + z | id + t")
    assert "1 variable was removed because of collinearity (k)" in str(fit.summary())
    assert_close(fit.coefficients.iloc[1:], small.coefficients, 1e-5)
    assert_close(reloaded(fit).predict(data), small.predict(), 1e-4, 1e-5)
    assert fit.predict(data.assign(k=9)).isna().all()


def test_rows_that_are_left_out_are_counted():
    data = D.assign(rare=(D["count"] == 0) & (D["id"] == 7))
    fit = gk.feglm("count ~ x + rare | id", data, "poisson")
    lines = str(fit.summary()).splitlines()
    assert lines[2:6] == [
        "  (1 removed: missing values)",
        "  (1 removed: singletons)",
        "  (8 removed: in groups whose responses are all 0)",
        f"  ({data['rare'].sum()} removed: separated, and so fitted exactly)",
    ]
    assert np.isnan(fit.coefficients["rareTRUE"])
    assert not data.loc[fit.residuals.index, "rare"].any()


def test_tests_of_instruments():
    fit = fitted(R["fits"]["two_stages"])
    tests = fit.instrument_tests().to_frame()
    assert_close(tests[["statistic", "p_value"]].iloc[[0, 1, 4]], R["tests"][:3], 1e-6)
    plain = gk.feols(fit.formula, KEPT)
    rows = KEPT.assign(u=plain.residuals)
    explained = gk.feols("u ~ x + z + z2 + z3 | id + t", rows).within_r_squared
    left = plain.nobs - rows["id"].nunique() - rows["t"].nunique() + 1
    assert_close(plain.instrument_tests().to_frame()["statistic"]["Sargan"], left * explained)
    rows["left"] = gk.feols("e ~ x | id + t | e2 ~ z + z2 + z3", rows).residuals
    joint = gk.feols("left ~ x + z + z2 + z3 | id + t", rows).hypothesis(["z", "z2", "z3"]).joint
    conditional = plain.instrument_tests().to_frame()["statistic"]["Conditional F, e"]
    assert_close(conditional, joint.statistic * 3 / 2)


@pytest.mark.parametrize("effects", ["", "| id"])
def test_first_stages_are_fits(effects):
    data = D.assign(e=D["e"] + 1e4, y=D["y"].mask(D.index == 9))
    fit = gk.feols(f"y ~ x + offset(z3) {effects} | e ~ z + f", data, cluster="g", weights="w")
    direct = gk.feols(f"e ~ z + f + x {effects}", data.dropna(), cluster="g", weights="w")
    stage = fit.first_stages["e"]
    assert_close(stage.coef_table(), direct.coef_table(), 1e-6)
    assert_close(reloaded(stage).predict(KEPT), direct.predict(KEPT))
    wald = fit.instrument_tests().to_frame()["statistic"]["Wald (1st stage), e"]
    assert_close(wald, direct.hypothesis(["z", "fb", "fc"]).joint.statistic)
    assert_close(fit.hypothesis("fit_e").to_frame()["estimate"], fit.coefficients["fit_e"])


@pytest.mark.parametrize(
    ("formula", "exogenous", "endogenous", "instruments"),
    [
        ("x:f | id | e ~ x:z", "xa + xb + xc", "e", "I(x * z)"),
        ("x:f | e:x ~ z:x", "xa + xb + xc", "I(e * x)", "I(x * z)"),
        ("x:f | id | e ~ z + x", "xa + xb + xc", "e", "z"),
        ("x:f | id | e ~ f + z", "xa + xb + xc", "e", "f + z"),
        ("x:z2 | id | e ~ z2 + z", "I(x * z2)", "e", "z2 + z"),
        ("x * f | id | e ~ f:z", "xa + xb + xc + f", "e", "i(f, z)"),
        ("x * z - z | id | e ~ z + z2", "x + I(x * z)", "e", "z + z2"),
        ("x - e | id | e ~ z * x - x", "x", "e", "z + I(z * x)"),
        ("0 + f | e ~ factor(g) + z", "f", "e", "factor(g) + z"),
    ],
)
def test_no_part_takes_a_column_from_another(formula, exogenous, endogenous, instruments):
    data = KEPT.assign(**{f"x{level}": KEPT["x"] * (KEPT["f"] == level) for level in "abc"})
    effects = "id" if "id" in formula else "0"
    spelled = f"{exogenous} | {effects} | {endogenous} ~ {instruments}"
    fit, plain = (gk.feols(f"y ~ {each}", data).robust() for each in (formula, spelled))
    assert_close(reloaded(fit).predict(data), plain.predict())
    assert_close(fit.instrument_tests().to_frame(), plain.instrument_tests().to_frame(), 1e-6)


def test_the_tests_for_two_periods_are_those_of_the_differences():
    pairs = KEPT[KEPT["t"] <= 2].groupby("id").filter(lambda rows: len(rows) == 2)
    changes = pairs.drop(columns="f").groupby("id").diff().dropna()
    within = gk.feols("y ~ x | id | e ~ z + z2", pairs).instrument_tests().to_frame()
    plain = gk.feols("y ~ 0 + x | e ~ z + z2", changes).instrument_tests().to_frame()
    assert_close(within, plain)


def test_an_absorbed_endogenous_column_is_removed_beside_another():
    fit, small = (gk.feols(f"y ~ x | id | {each} ~ z", D) for each in ("g + e", "e"))
    assert_close(fit.coef_table().iloc[1:], small.coef_table())
    complied = gk.feols("y ~ x | id | e ~ I(2 * e)", D)
    assert_close(complied.coef_table(), gk.feols("y ~ e + x | id", D).coef_table())


@pytest.mark.parametrize("stages", ["e ~ z + f", "f ~ z + z2 + z3"])
def test_contrasts_for_a_factor_in_one_stage(stages):
    formula = f"y ~ x | id | {stages}"
    fit = gk.feols(formula, KEPT, contrasts={"f": "contr.sum"})
    assert_close(reloaded(fit).predict(KEPT), gk.feols(formula, KEPT).predict())
    stage = reloaded(next(iter(fit.first_stages.values())))
    assert {"f1", "fit_f1"} & {*fit.coefficients.index, *stage.coefficients.index}


@pytest.mark.parametrize("design", ["mixed", "chain", "islands"])
def test_a_response_that_varies_mostly_between_levels_keeps_its_slopes(design):
    data = panel(0, design)
    fit, plain = (gk.feols(f"{y} ~ x | worker + firm", data) for y in ("I(y + 1e4 * worker)", "y"))
    assert_close(fit.coef_table().iloc[:, :2], plain.coef_table().iloc[:, :2], 1e-6)
    assert gk.feols("sqrt(worker) ~ x | worker + firm", data).deviance == 0


def kinds(fit):
    return [finding.kind for finding in fit.check()]


def test_check():
    assert kinds(gk.feols("y ~ x | id | e ~ z", D)) == []
    assert kinds(gk.feols("y ~ x | id | e ~ z3", D)) == ["weak instruments"]
    assert kinds(gk.feols("y ~ 1 | id | e ~ z + x", D)) == ["overidentification"]
    assert kinds(gk.feglm("hit ~ x | id", D, "binomial")) == ["short groups"]
    assert kinds(gk.feglm("hit ~ x | f", D, "binomial")) == []
    assert kinds(gk.feols("y ~ x | id", D, cluster="g")) == ["few clusters"]


def test_wald_tables():
    large, plain = gk.feols("y ~ x + f | id", KEPT), gk.lm("y ~ factor(id) + x + f", KEPT)
    wanted = plain.drop1("F").to_frame().loc["f"].iloc[-1]
    assert_close(large.drop1().to_frame().loc["f"].iloc[-1], wanted)
    assert_close(gk.anova(large.update("~ . - f"), large).to_frame().iloc[1, -1], wanted)
    with pytest.raises(gk.DataError, match="differ in their absorbed effects"):
        gk.anova(large, large.update("~ . | . + t"))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("~ . + z3", "y ~ x + z3 | id + t | e ~ z"),
        ("log(w) ~ . | . - t + f", "log(w) ~ x | id + f | e ~ z"),
        (". ~ . | 0", "y ~ x | e ~ z"),
        (". ~ . | . ~ . + z2", "y ~ x | id + t | e ~ z + z2"),
    ],
)
def test_update(change, expected):
    fit = gk.feols("y ~ x | id + t | e ~ z", D, cluster="g").update(change)
    assert fit.formula == expected
    assert_close(fit.std_errors, gk.feols(expected, D, cluster="g").std_errors)
    assert_close(fit.update(cluster=None).std_errors, gk.feols(expected, D).std_errors)


def test_fixests_shorthands_and_order():
    short = gk.feglm("hit ~ x | f", D, "probit", weights="~t")
    full = gk.feglm("hit ~ x | f", D, "binomial", link="probit", weights="t")
    assert_close(short.coef_table(), full.coef_table())
    fit = gk.feols("y ~ x | id | e + e:x ~ z + z:x", D)
    spelled = gk.feols("y ~ x | id | e + I(e * x) ~ z + I(z * x)", D)
    assert fit.coefficients.index.tolist() == ["fit_e", "fit_e:x", "x"]
    assert_close(fit.coef_table(), spelled.coef_table())
    assert_close(reloaded(fit).predict(KEPT), spelled.predict(KEPT))


def test_a_dot_leaves_out_the_other_parts():
    assert gk.feols("y ~ . | id", D[["y", "x", "z", "id"]]).formula == "y ~ x + z | id"


def test_compare_has_a_row_for_each_factor():
    table = gk.compare(gk.feols("y ~ x | id + t", D), gk.feglm("count ~ x | id", D, "poisson"))
    rows = [line.split()[1:] for line in str(table).splitlines() if line.startswith("Absorbed")]
    assert rows == [["id", "Yes", "Yes"], ["t", "Yes"]]


def test_the_bootstrap_draws_clusters_of_the_rows_that_were_kept():
    fit, refits = gk.feols("y ~ x | id | e ~ z", D.iloc[::-1], cluster="id"), []
    fit.bootstrap(2, statistic=lambda refit: refits.append(refit) or 0)
    rows = D.loc[refits[-1].residuals.index]
    assert (rows.groupby("id").size() % KEPT.groupby("id").size()).dropna().eq(0).all()
    assert_close(refits[-1].coefficients, gk.feols(fit.formula, rows).coefficients)


@pytest.mark.parametrize("effects", ["", "| id", "| id + t"])
def test_the_wild_bootstrap_equals_its_refits(effects):
    fit = gk.feols(f"y ~ x + z {effects}", KEPT, cluster="id", weights="w")
    null = fit.coefficients["x"] - fit.std_errors["x"]
    restricted = gk.feols(f"y ~ z {effects}", KEPT, weights="w", offset=null * KEPT["x"])
    signs, sizes = np.random.default_rng(3).choice([1.0, -1.0], (20, 39)), []
    for column in signs[KEPT["id"].to_numpy(int) - 1].T:
        drawn = KEPT.assign(y=restricted.fitted_values + column * restricted.residuals)
        again = fit.update(data=drawn)
        sizes.append(abs(again.coefficients["x"] - null) / again.std_errors["x"])
    found = fit.wild_bootstrap("x", 39, 3, null=null, level=0.9).to_frame().iloc[0]
    assert found["p_value"] == (1 + sum(np.array(sizes) >= 1)) / 40
    for limit, step in ((found["conf_low"], 1e-6), (found["conf_high"], -1e-6)):
        tables = (fit.wild_bootstrap("x", 39, 3, null=limit + s) for s in (step, -step))
        inside, outside = (table.to_frame()["p_value"].item() for table in tables)
        assert inside > 0.1 >= outside


@pytest.mark.parametrize(("effects", "tested"), [("1", "e"), ("id", "x"), ("id + t", "e2")])
def test_the_wild_bootstrap_under_instruments_equals_its_refits(effects, tested):
    def model(y, x, endogenous, data):
        formula = f"{y} ~ {x} | {effects} | {' + '.join(endogenous)} ~ z + z2 + z3"
        return gk.feols(formula, data, cluster="id", weights="w")

    fit, name = model("y", "x", ["e", "e2"], KEPT), "x" if tested == "x" else f"fit_{tested}"
    signs = np.random.default_rng(3).choice([1.0, -1.0], (20, 19))[KEPT["id"].to_numpy(int) - 1]
    null = fit.coefficients[name] - 0.8 * fit.std_errors[name]
    rows = KEPT.assign(rest=KEPT["y"] - null * KEPT[tested])
    if tested == "x":  # which stays an instrument
        formula = f"rest ~ 1 | {effects} | e + e2 ~ x + z + z2 + z3"
        restricted = gk.feols(formula, rows, weights="w")
    else:
        restricted = model("rest", "x", {"e", "e2"} - {tested}, rows)
    rows["u"], errors, sizes = restricted.residuals, {}, []
    beta = {n.removeprefix("fit_"): b for n, b in restricted.coefficients.items()} | {tested: null}
    for e in ("e", "e2"):
        stage = gk.feols(f"{e} ~ u + x + z + z2 + z3 | {effects}", rows, weights="w")
        errors[e] = stage.residuals + stage.coefficients["u"] * rows["u"]
    for sign in signs.T - 1:
        y = rows["y"] + sign * (rows["u"] + sum(beta[e] * errors[e] for e in errors))
        drawn = rows.assign(y=y, **{e: rows[e] + sign * errors[e] for e in errors})
        again = model("y", "x", errors, drawn)
        sizes.append(abs(again.coefficients[name] - null) / again.std_errors[name])
    found = fit.wild_bootstrap(name, 19, 3, null=null, level=0.8).to_frame()
    assert 0.05 < found["p_value"].item() == (1 + sum(np.array(sizes) >= 0.8)) / 20 < 1


def test_the_wild_bootstrap_of_a_family_is_that_of_its_working_regression():
    fit = gk.feglm("count ~ x + z | id + t", KEPT, "poisson", cluster="id")
    rows = KEPT.loc[fit.residuals.index].assign(mean=fit.fitted_values, eta=fit.predict())
    working = gk.feols("I(eta + count / mean - 1) ~ x + z | id + t", rows, weights="mean")
    wanted = working.wild_bootstrap(n=199, cluster="id").to_frame()
    assert_close(fit.wild_bootstrap(n=199).to_frame(), wanted, 1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gk.feols("y ~ x | id * t", D), "cannot be absorbed"),
        (lambda: gk.feols("y ~ x | id | t", D), "are not those of"),
        (lambda: gk.feols("y ~ x | id[f]", D), "f is a factor"),
        (lambda: gk.feols("y ~ x | id^t", D), "No row is left"),
        (lambda: gk.feols("y ~ x | e ~ x", D), "both exogenous and an instrument"),
        (lambda: gk.feols("y ~ x | e + e2 ~ z", D), "do not identify e.* 1 for 2"),
        (lambda: gk.feols("y ~ x | id | e ~ g", D), "do not identify e.* 0 for 1"),
        (lambda: gk.feols("y ~ x | id | g ~ z", D), "explain g exactly"),
        (lambda: gk.feols("y ~ 1 | id | g ~ z", D), "explain g exactly"),
        (lambda: gk.feols("y ~ e:f | e ~ z", D), "explain e exactly"),
        (lambda: gk.feols("y ~ I(t - e) | id + t | e + e2 ~ z + z2", D), "explain e exactly"),
        (lambda: gk.feglm("count ~ x | e ~ z", D, "poisson"), "Instruments are for feols"),
        (lambda: reloaded(gk.feols("y ~ x:f | e ~ x:z", D).first_stages["e"]), "cannot be saved"),
        (lambda: gk.feols("y ~ z | id", D, cluster="x"), "x is missing in 1"),
        (lambda: gk.feols("y ~ x | id", pl.from_pandas(D).lazy()), "must be in memory"),
        (lambda: gk.feols("y ~ x | id", D).predict(se_fit=True), "effects have no errors"),
        (lambda: gk.feols("y ~ x | id", D).robust("HC3"), "needs leverages"),
        (lambda: gk.feols("y ~ x | id", D, vcov="hetero"), r"call robust\(\)"),
        (lambda: gk.feglm("y ~ x | id", D, split="g"), "with subset="),
        (lambda: gk.feols("y ~ x | id", D).bootstrap(), "Give cluster="),
        (lambda: gk.feols("y ~ x + z | id[z]", D).margins("z"), "effects depend on z"),
        (lambda: gk.feols("y ~ x | id", D).wild_bootstrap(), "one column as cluster="),
        (lambda: gk.lm("y ~ x | id", D), r"feols\(\) and feglm\(\) absorb"),
        (lambda: gk.lm("y ~ x | e ~ z", D), r"For instruments, use feols"),
        (lambda: gk.lm("y ~ factor(y)", {"y": np.arange(6000)}), r"Absorb it, as in feols"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(gk.GlmkitError, match=message):
        call()


def test_of_several_peaks_the_highest_is_found():
    for seed in range(12):
        rng = np.random.default_rng(seed)
        d = pd.DataFrame({"a": np.arange(240) // 8, "b": rng.integers(5, size=240)})
        d["x"] = rng.normal(size=240)
        d["y"] = rng.gamma(2, np.exp(0.4 * d["x"] + 0.5 * np.sin(d["a"])))
        fit = gk.feglm("y ~ x | a + b", d, "Gamma", link="identity")
        dummies = gk.glm("y ~ x + factor(a) + factor(b)", d, "Gamma", link="identity")
        assert_close(fit.deviance, dummies.deviance, 1e-6)
        assert_close(fit.coefficients["x"], dummies.coefficients["x"], 1e-3)


@pytest.mark.parametrize(("seed", "family"), [(7, "Gamma"), (3, "inverse.gaussian")])
def test_many_effects_are_searched_too_and_a_rival_peak_is_a_warning(monkeypatch, seed, family):
    rng, link = np.random.default_rng(seed), "identity" if family == "Gamma" else "log"
    d = pd.DataFrame({"a": np.arange(150) // 5, "b": rng.integers(8, size=150)})
    d["x"] = rng.standard_t(4, size=150)
    mean = np.exp(0.4 * d["x"].clip(-3, 3) + 0.5 * np.sin(d["a"]))
    d["y"] = rng.gamma(1, mean) if family == "Gamma" else mean * rng.lognormal(size=150)
    with warnings.catch_warnings(action="ignore"):
        dummies = gk.glm("y ~ x + factor(a) + factor(b)", d, family, link=link)
    monkeypatch.setattr("glmkit.engine.absorbed.peaks._COLUMNS", 0)
    with pytest.warns(gk.ConvergenceWarning, match="many peaks"):
        fit = gk.feglm("y ~ x | a + b", d, family, link=link)
    assert fit.deviance < dummies.deviance * (1 + 1e-6)
    assert_close(fit.predict(d), fit.predict(), 1e-6)
    d["y"] = rng.gamma(20, (5 + mean) / 20)
    assert gk.feglm("y ~ x | a + b", d, family, link=link).converged


def test_a_code_for_the_never_treated_is_off_the_event_study():
    d = gk.dataset("airquality").eval("since = Day % 7 - 3")
    d["since"] = d["since"].where(d["Month"] != 5, -1000)
    fit = gk.feols("Temp ~ i(since, ref = c(-1, -1000)) | Day", d)
    low, high = fit.plot_coefficients(keep="since").get_xlim()
    assert -4 < low < -3 < 3 < high < 4


def test_compare_keeps_the_absorbed_factors_together():
    cars = gk.dataset("mtcars")
    lines = str(gk.compare(gk.feols("mpg ~ wt | cyl", cars), gk.feols("mpg ~ wt | am", cars)))
    first, second = (at for at, line in enumerate(lines.splitlines()) if "Absorbed" in line)
    assert second == first + 1


def test_a_type_3_table_with_sum_contrasts_is_lms():
    cars, contrasts = gk.dataset("mtcars").astype({"am": str}), {"am": "contr.sum"}
    with pytest.raises(gk.UnsupportedError, match=r"contr\.sum"):
        gk.anova(gk.feols("mpg ~ wt * am | cyl", cars), type=3)
    ours = gk.anova(gk.feols("mpg ~ wt * am | cyl", cars, contrasts=contrasts), type=3).to_frame()
    dummies = gk.anova(gk.lm("mpg ~ wt * am + factor(cyl)", cars), type=3).to_frame()
    terms = ["wt", "am", "wt:am"]
    assert_close(ours.loc[terms].iloc[:, -1], dummies.loc[terms].iloc[:, -1])


@pytest.mark.parametrize("formula", ["~ wt | cyl", "mpg ~ wt | cyl | hp ~ disp"])
def test_as_a_scikit_learn_regressor(formula):
    from glmkit.sklearn import FormulaRegressor

    cars = gk.dataset("mtcars")
    model = FormulaRegressor(formula, "feols").fit(cars, cars["mpg"])
    fit = gk.feols("mpg" + formula.removeprefix("mpg"), cars)
    assert_close(model.predict(cars), fit.predict(cars))
    with pytest.raises(gk.FormulaError, match="seems to be the response"):
        FormulaRegressor("~ . | cyl", "feols").fit(cars, cars["mpg"])
