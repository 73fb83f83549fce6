"""The lasso beside glmnet, its optimality conditions, and what must not change its answer."""

import io
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import assert_close, reference

import glmkit as gk
from glmkit.sklearn import FormulaClassifier, FormulaRegressor

R = reference("lasso")
DATA, TERMS = pd.DataFrame(R["data"]), "a + b + c + g"
TWEEDIE = gk.families.tweedie(1.5)
CASES = {
    "gaussian": ("size", {}),
    "net": ("size", {"l1_ratio": 0.3, "weights": "w", "offset": "o"}),
    "free": ("size", {"l1_ratio": 0.7, "free": "b"}),
    "unscaled": ("size", {"l1_ratio": 0.9, "scale": False}),
    "no_intercept": ("size", {"l1_ratio": 0.5}),
    "binomial": ("event", {"family": "binomial", "weights": "w"}),
    "pairs": ("cbind(wins, losses)", {"family": "binomial", "l1_ratio": 0.5}),
    "probit": ("event", {"family": "binomial", "link": "probit"}),
    "poisson": ("count", {"family": "poisson", "offset": "o", "weights": "w"}),
    "gamma": ("amount", {"family": "Gamma", "link": "log"}),
    "tweedie": ("claims", {"family": TWEEDIE, "l1_ratio": 0.8, "weights": "w"}),
}


def fitted(response="size", terms=TERMS, data=DATA, **options):
    return gk.lasso(f"{response} ~ {terms}", data, **{"folds": "fold"} | options)


def curve(fit):
    return fit.cv_table().to_frame()


def reloaded(fit):
    fit.save(file := io.BytesIO())
    file.seek(0)
    return gk.load(file)


@pytest.mark.parametrize("name", CASES)
def test_the_path_and_the_curve_are_glmnets(name):
    (response, options), wanted = CASES[name], R[name]
    fit = fitted(response, TERMS + " - 1" * (name == "no_intercept"), **options)
    assert len(fit.path) == wanted["length"]
    assert_close(fit.path.index[::6], wanted["lambda"], 1e-6)
    assert_close(fit.path[["a", "b", "c"]][::6], wanted["slopes"], 1e-4, 2e-5)
    assert_close(curve(fit)["deviance"][::6], wanted["means"], 1e-4)
    assert_close(curve(fit)["std_error"][::6], wanted["errors"], 1e-3)
    assert_close([fit.lambda_min, fit.lambda_1se], wanted["chosen"], 1e-6)
    assert_close(fit.predict()[:8], wanted["eta"], 1e-5, 1e-6)
    assert_close(fit.null_deviance, wanted["null_deviance"])


def worst_violation(fit, y, weights, path, l1_ratio=1, free=()):
    """Of the optimality conditions, for standardised columns, beside the size of the scores."""
    x, w = fit.model_matrix(), weights / weights.sum()
    is_penalised = ~x.columns.isin(["(Intercept)", *free])
    x, shares = x.to_numpy(), is_penalised / is_penalised[1:].mean()
    sizes = np.sqrt(w @ (x - w @ x) ** 2)
    sizes[0], spread = 1, np.sqrt(w @ (y - w @ y) ** 2) if fit.family.linear else 1
    worst = 0
    for lambda_, coef in path:
        eta, family = x @ coef, fit.family
        mu = family.link.inverse(eta)
        scores = w * (y - mu) * family.link.derivative(eta) / family.variance(mu).clip(1e-16)
        pull = scores @ x / sizes - lambda_ * shares * (1 - l1_ratio) * sizes * coef / spread
        l1 = lambda_ * shares * l1_ratio
        worst = max(worst, *np.where(coef, abs(pull - l1 * np.sign(coef)), abs(pull) - l1))
    mean = np.array([w @ y])
    null_scores = (
        (y - mean) * family.link.derivative(family.link.link(mean)) / family.variance(mean)
    )
    return worst / np.sqrt(w @ null_scores**2)


FAMILIES = {
    "gaussian": ("gaussian", None, lambda rng, eta: rng.normal(eta)),
    "logit": ("binomial", None, lambda rng, eta: 1.0 * (rng.logistic(eta) > 0)),
    "cloglog": ("binomial", "cloglog", lambda rng, eta: 1.0 * (rng.logistic(eta) > 0)),
    "poisson": ("poisson", None, lambda rng, eta: rng.poisson(np.exp(eta))),
    "gamma": ("Gamma", "log", lambda rng, eta: rng.gamma(3, np.exp(eta))),
    "inverse": ("Gamma", None, lambda rng, eta: rng.gamma(3, np.exp(eta / 3) / 3)),
    "tweedie": (TWEEDIE, None, lambda rng, eta: rng.gamma(rng.poisson(np.exp(eta)))),
}


@pytest.mark.parametrize(("rows", "numbers", "levels"), [(90, 6, 2), (40, 260, 4), (900, 3, 200)])
@pytest.mark.parametrize("name", FAMILIES)
def test_the_optimality_conditions_hold_along_the_path(name, rows, numbers, levels):
    rng, (family, link, draw) = np.random.default_rng([rows, *name.encode()]), FAMILIES[name]
    x = rng.normal(size=(rows, numbers)) + rng.choice([0, 3]) * rng.normal(size=(rows, 1))
    x, g, w = x / x.std(), rng.integers(levels, size=rows), rng.uniform(0.2, 3, rows)
    y, l1_ratio = draw(rng, x[:, 0] - x[:, 1] / 2 + g % 2), rng.choice([1, 1, 0.4])
    data = {
        "x": x * 10.0 ** rng.integers(-2, 3, numbers),
        "z": rng.normal(size=rows),
        "g": g,
        "y": y,
    }
    options = {"link": link, "weights": w, "l1_ratio": l1_ratio, "free": "z", "lambda_": 0.03}
    fit = gk.lasso("y ~ x + z + factor(g)", data, family, **options)
    path = zip(fit.path.index, fit.path.to_numpy(), strict=True)
    assert worst_violation(fit, y, w, path, l1_ratio, ["z"]) < 5e-6
    assert worst_violation(fit, y, w, [(0.03, fit.coefficients.to_numpy())], l1_ratio, ["z"]) < 1e-7
    assert not fit.path.iloc[0].drop(["(Intercept)", "z"]).any()
    assert fit.path.iloc[1].drop(["(Intercept)", "z"]).any()


def test_an_elastic_net_can_keep_far_more_columns_than_rows():
    rng = np.random.default_rng(2)
    x, g, w = rng.normal(size=(45, 600)), np.arange(45) % 42, rng.uniform(1, 2, 45)
    y = rng.poisson(np.exp(x[:, 0] / 2))
    data = {"x": x, "g": g, "y": y}
    fit = gk.lasso("y ~ x + factor(g)", data, "poisson", weights=w, l1_ratio=0.01, lambda_=2)
    assert fit.n_kept > 300
    assert worst_violation(fit, y, w, [(2, fit.coefficients.to_numpy())], 0.01) < 1e-7


# A free factor's contrasts change the solver's steps, so only exact folds can agree closely.
@pytest.mark.parametrize("options", [{}, {"scale": False}, {"free": "side", "family": "gaussian"}])
def test_no_order_of_levels_or_rows_matters(options):
    data = DATA.assign(side=np.where(DATA["a"] > 0, "up", "down"), four=DATA["wins"].clip(2, 5))
    data = data.astype(dict.fromkeys(["side", "g", "four"], "category"))
    flipped = {
        n: data[n].cat.reorder_categories(data[n].cat.categories[::-1])
        for n in ("side", "g", "four")
    }
    one, other = (
        fitted("count", "side * g + four", rows, lambda_="min", **{"family": "poisson"} | options)
        for rows in (data, data.assign(**flipped)[::-1])
    )
    # A free factor has contrasts, so it and the intercept are measured from its first level.
    alike = one.coefficients.drop(["(Intercept)", "sideup"] if "free" in options else [])
    assert_close(other.coefficients[alike.index], alike, 1e-5, 1e-5)
    assert_close(other.fitted_values[::-1], one.fitted_values, 1e-5)
    assert_close(curve(other)["deviance"], curve(one)["deviance"], 1e-5)


@pytest.mark.parametrize(
    ("terms", "free"),
    [("a * g", "g"), ("a * g", "a:g"), ("g * side", "side"), ("g + side - 1", "side")],
)
@pytest.mark.parametrize("model", [partial(gk.lasso, lambda_=0.05), partial(gk.ridge, penalty=9)])
def test_free_terms_have_no_spare_column_and_no_first_level(model, terms, free):
    data = DATA.assign(side=np.where(DATA["c"] > 0.5, "up", "down"))
    flipped = {n: pd.Categorical(data[n], sorted(set(data[n]))[::-1]) for n in ("side", "g")}
    fit = model(f"size ~ {terms}", data, free=free)
    assert_close(fit.update(data=data.assign(**flipped)).fitted_values, fit.fitted_values, 1e-6)
    assert_close(reloaded(fit).predict(data), fit.predict())
    held = fit.update(**{"lambda_" if isinstance(fit, gk.LassoFit) else "penalty": 1e12})
    plain = gk.lm(f"size ~ {free}" + " - 1" * ("- 1" in terms), data).coefficients
    assert_close(held.coefficients[plain.index], plain, 1e-6)


@pytest.mark.parametrize("terms", ["g * side", "g + interaction(side, g)"])
def test_a_free_factors_first_level_settles_no_tie(terms):
    data = DATA.assign(side=np.where(DATA["a"] > 0, "up", "down"))
    flipped = data.assign(g=pd.Categorical(data["g"], sorted(set(data["g"]))[::-1]))
    one, other = (
        fitted("count", terms, rows, family="poisson", lambda_=0.002, scale=False, free="g")
        for rows in (data, flipped)
    )
    penalised = one.coefficients.filter(like="side")
    assert_close(other.coefficients[penalised.index], penalised, 0, 1e-3)


def test_twin_columns_share_their_effect_and_constants_have_none():
    data = DATA.assign(up=DATA["a"] > 0, twin=DATA["b"] * 2, same=7.0)
    found = fitted(terms="up + b + twin + same", data=data, lambda_=0.05).coefficients
    plain = fitted(terms="as.numeric(up) + b", lambda_=0.05, data=data).coefficients
    assert_close(found.iloc[1:], plain.iloc[[1, 1, 2, 2, 2]] * [-0.5, 0.5, 0.5, 0.25, 0], 1e-5)


def test_a_level_far_from_zero_changes_no_slope():
    far = fitted(data=DATA.assign(size=DATA["size"] + 1e8, b=DATA["b"] + 1e8))
    assert_close(far.path.iloc[:, 1:], fitted().path.iloc[:, 1:], 1e-4, 1e-5)


def test_a_slight_penalty_gives_the_glm_and_no_l1_gives_ridge():
    slight = fitted("count", family="poisson", lambda_=1e-10, free="g")
    assert_close(slight.coefficients, gk.glm(slight.formula, DATA, "poisson").coefficients, 1e-6)
    squares = fitted("count", family="poisson", lambda_=0.1, l1_ratio=0, scale=False)
    ridge = gk.ridge(squares.formula, DATA, 0.1 * len(DATA), family="poisson")
    assert_close(squares.coefficients, ridge.coefficients, 1e-6)


def test_at_is_the_exact_fit_with_the_same_curve():
    fit = fitted("count", family="poisson")
    for lambda_ in (100.0, 0.0123, 1e-7):
        direct = fitted("count", family="poisson", lambda_=lambda_)
        assert_close(fit.at(lambda_).predict(), direct.predict())
        assert fit.at(lambda_).lambda_1se == fit.lambda_
    assert np.isnan(direct.lambda_min)
    assert direct.at("min").lambda_ == fit.at("min").lambda_ == fit.lambda_min
    with pytest.raises(gk.OptionError, match="no cross-validation"):
        direct.cv_table()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_curve_is_that_of_refits_though_a_fold_lacks_a_level(family):
    data = DATA[:20].assign(g=["rare", *DATA["g"][1:20]])
    fit, losses = fitted("count", data=data, family=family, folds="loo"), []
    columns, lambda_ = fit.model_matrix().iloc[:, 1:].assign(y=data["count"]), fit.path.index[9]
    for row in data.index:
        refit = gk.lasso("y ~ .", columns.drop(row), family, lambda_=lambda_)
        losses.append(refit.score(columns.loc[[row]])["deviance"])
    wanted = np.mean(losses), np.std(losses, ddof=1) / np.sqrt(20)
    assert_close(curve(fit).iloc[9, :2], wanted, 1e-4)


def test_folds_are_dealt_as_cross_validate_deals_them():
    fit = fitted(folds=4, seed=3)
    dealt = gk.cross_validate(gk.lm("size ~ a", DATA), 4, seed=3).folds
    assert_close(curve(fit), curve(fitted(folds=dealt)))
    assert not curve(fit).equals(curve(fitted(folds=4)))


@pytest.mark.parametrize("folds", ["fold", DATA["fold"].to_numpy(), 3])
def test_cross_validate_chooses_the_penalty_again(folds):
    is_held = DATA.index % 2 == 0
    inner = fitted(data=DATA[~is_held], folds=3 if np.ndim(folds) == 0 and folds == 3 else "fold")
    found = gk.cross_validate(fitted(folds=folds), is_held).predictions[is_held]
    assert_close(found, inner.predict(DATA[is_held]))


def test_an_array_of_folds_follows_its_rows():
    fit = fitted(folds=DATA["fold"].to_numpy())
    assert_close(curve(fit.update(data=DATA.sample(frac=1, random_state=0))), curve(fit))
    loaded = reloaded(fit)
    assert str(loaded.summary()) == str(fit.summary())
    with pytest.raises(gk.OptionError, match="Give folds= again"):
        loaded.update(data=DATA)
    assert_close(curve(loaded.update(data=DATA, folds="fold")), curve(fit))


@pytest.mark.parametrize("folds", [DATA["fold"], DATA["fold"][DATA["c"] > 0.2]])
def test_the_bootstrap_keeps_an_array_of_folds(folds):
    by_array, by_name = (fitted(subset="c > 0.2", folds=f) for f in (folds.to_numpy(), "fold"))
    assert by_array.bootstrap(2).to_frame().equals(by_name.bootstrap(2).to_frame())


@pytest.mark.parametrize("seed", [None, np.random.default_rng(1)])
def test_an_update_deals_the_same_folds(seed):
    fit = fitted(folds=3, seed=seed)
    for again in (fit.update(), fit.update(), reloaded(fit).update(data=DATA)):
        assert_close(curve(again), curve(fit))


def test_copies_of_a_row_stay_in_one_fold():
    twice = fitted(terms="a + b", folds="loo", subset=np.repeat(np.arange(12), 2))
    assert_close(curve(twice), curve(fitted(terms="a + b", folds="loo", data=DATA[:12])))


def test_missing_rows_and_a_subset_are_left_out_of_the_folds():
    holed = DATA.assign(a=DATA["a"].mask(DATA.index % 7 == 0))
    fit = fitted(data=holed, subset="c > 0.2", folds=DATA["fold"])
    assert_close(curve(fit), curve(fitted(data=holed.dropna().query("c > 0.2"))))


def test_a_fold_with_all_of_a_class_is_left_out():
    data = DATA.assign(event=DATA["event"] * (DATA["fold"] == 2))
    with pytest.warns(gk.GlmkitWarning, match="Without fold 2, event has only one value"):
        fit = fitted("event", data=data, family="binomial")
    assert "4-fold" in str(fit.cv_table())


def test_separation_matters_only_in_free_terms():
    fit = fitted("I(a > 0)", family="binomial", lambda_=0.01)
    assert fit.converged and fit.score()["accuracy"] > 0.97
    with pytest.warns(gk.SeparationWarning, match="estimates of ge are"):
        fitted("I(count * (g != 'e'))", family="poisson", lambda_=0.1, free="g")


def test_a_path_that_meets_the_links_bound_says_so():
    with pytest.warns(gk.ConvergenceWarning, match="path ends early"):
        fitted("count", family="poisson", link="identity")


def test_more_levels_than_lm_takes():
    rng, levels = np.random.default_rng(1), 50_100
    g = np.append(np.arange(levels), np.zeros(300, int))
    data = pd.DataFrame({"g": pd.Categorical(g), "x": rng.normal(size=len(g))})
    data["y"] = data["x"] + 3 * (g == 0) + rng.normal(size=len(g))
    fit = gk.lasso("y ~ x + g", data, lambda_=0.03)
    assert fit.coefficients[lambda found: found != 0].index.tolist() == ["(Intercept)", "x", "g0"]
    assert_close(fit.residuals @ data["x"] / len(g) / data["x"].std(ddof=0), 0.03)
    assert_close(reloaded(fit).predict(data[:5]), fit.predict()[:5])


def test_contrasts_on_a_wide_factor_are_penalised_as_columns():
    data = DATA.assign(h=pd.Categorical(DATA.index % 45))
    fit = fitted(terms="a + h", data=data, contrasts={"h": "contr.sum"})
    columns = {"x": fit.model_matrix().to_numpy()[:, 1:], **DATA}
    assert_close(fit.path, fitted(terms="x", data=columns).path, 1e-6)


def test_batches_give_the_same_curve():
    lazy = pl.from_pandas(DATA).lazy()
    assert_close(curve(fitted(data=lazy)), curve(fitted()))
    options = {"family": "poisson", "terms": "a", "folds": "fold %% 2"}
    assert_close(curve(fitted("count", data=lazy, **options)), curve(fitted("count", **options)))
    dealt, again = (curve(fitted(data=lazy, folds=5)) for _ in range(2))
    assert dealt.equals(again)
    assert_close(dealt["deviance"], curve(fitted())["deviance"], 0.15)
    with pytest.raises(gk.OptionError, match="folds must name one column"):
        fitted("count", data=lazy, family="poisson", folds=5)


def test_a_loaded_fit_has_the_path_and_the_curve():
    fit = fitted("count", family="poisson", free=["b", "c"])
    loaded = reloaded(fit)
    assert loaded.path.equals(fit.path) and curve(loaded).equals(curve(fit))
    assert str(loaded.summary()) == str(fit.summary())
    assert_close(loaded.at("min").predict(DATA), fit.at("min").predict(), 1e-4, 1e-5)
    assert_close(loaded.update(data=DATA).coefficients, fit.coefficients)
    with pytest.raises(gk.DataError, match=r"training rows.*nearest to 0\.0123 is"):
        loaded.at(0.0123)
    assert reloaded(fit.at(0.0123)).at(0.0123).deviance == fit.at(0.0123).deviance


def test_other_libraries_keywords_are_answered():
    fit = fitted(lambda_=0.1)
    with pytest.raises(TypeError, match=r'fit\.at\("min"\)'):
        fit.predict(DATA, s="lambda.min")
    with pytest.raises(TypeError, match="errors and tests do not hold"):
        fit.predict(DATA, se_fit=True)


def test_the_summary_and_the_plot_show_what_was_kept():
    fit = fitted(lambda_="min").at(0.5)
    kept = fit.coefficients[fit.coefficients != 0]
    assert fit.summary().to_frame()["Estimate"].equals(kept)
    assert f"Kept {len(kept) - 1} of 8" in str(fit.summary())
    top, bottom = fit.plot().axes
    assert_close(top.lines[0].get_ydata(), fit.path["a"])
    assert_close(bottom.lines[0].get_ydata(), curve(fit)["deviance"])


def test_the_scikit_learn_estimators_take_it():
    model = FormulaRegressor("~ a + g", "lasso", lambda_=0.1).fit(DATA[["a", "g"]], DATA["size"])
    assert_close(model.predict(DATA), fitted(terms="a + g", lambda_=0.1).predict())
    model = FormulaClassifier("~ a", "lasso", family="binomial").fit(DATA[["a"]], DATA["event"])
    wanted = gk.lasso("event ~ a", DATA, "binomial").fitted_values
    assert_close(model.predict_proba(DATA)[:, 1], wanted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lambda_": 0}, "For no penalty, use glm"),
        ({"lambda_": "best"}, '"1se", "min" or a positive number'),
        ({"l1_ratio": 2}, "from 0 to 1"),
        ({"alpha": 0.5}, "glmnet's alpha is l1_ratio="),
        ({"nfolds": 5}, "Write folds="),
        ({"folds": ["g", "fold"]}, "one column"),
        ({"folds": 1}, "2 or more"),
        ({"folds": 500}, "only 120 rows"),
        ({"free": "z"}, "not a term"),
        ({"free": TERMS}, "nothing to penalise"),
        ({"terms": "I(0 * a)"}, "No penalised column"),
        ({"response": "I(0 * a + 0.1)"}, "Every value of"),
        ({"response": "I(0 * a)", "family": "poisson"}, "Every value of"),
        ({"response": "amount", "terms": "a - 1", "family": "Gamma"}, "means are not valid"),
    ],
)
def test_what_cannot_be_fitted_is_refused(options, message):
    with pytest.raises(gk.GlmkitError, match=message):
        fitted(**options)


def test_a_dot_for_more_columns_than_other_models_take():
    random = np.random.default_rng(0)
    x = random.standard_normal((40, 13_000))
    y = 3 * x[:, -1] + random.standard_normal(40)
    genes = pd.DataFrame(x).add_prefix("gene").assign(y=y)
    with pytest.raises(gk.LimitError, match=r"a term of its own.*lasso\(\) takes many more"):
        gk.lm("y ~ .", genes)
    # Just under the largest penalty, one column is kept, and it is soft-thresholded.
    centred = x[:, -1] - x[:, -1].mean()
    pull = centred @ y / 40
    slopes = gk.lasso("y ~ .", genes, lambda_=0.9 * pull, scale=False).coefficients[1:]
    assert list(slopes.index[slopes != 0]) == ["gene12999"]
    assert_close(slopes["gene12999"], 0.1 * pull / centred.var(), 1e-6)
