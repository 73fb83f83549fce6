"""Each method of each model agrees with a calculation by hand, or is refused with its reason."""

import inspect
import io
import warnings
from functools import cache

import laplace_by_hand
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from every_model import DATA, MIXED, MODELS, TERMS, fit_of, response, weighted, weights_for
from oracle import assert_close
from ordinal_cases import information_and_scores
from scipy import stats
from two_parts import ByHand

import glmkit as gk
from glmkit.toolbox.support import NEEDS, refusal

W = DATA["n"].to_numpy(float)
CHECKS = {}


def checks(function):
    CHECKS[function.__name__.removeprefix("check_")] = function
    return function


def means(fit, data=DATA):
    """As rows by outcomes: the mean, each class's probability, or failing those the scores."""
    if isinstance(fit, gk.BayesFit):
        return fit.predict(data, "response", plug_in=True).to_numpy()[:, None]
    if hasattr(fit, "random_effects"):
        return fit.predict(data, "response", random=False).to_numpy()[:, None]
    if hasattr(fit, "family") or isinstance(fit, gk.TwoPartFit):
        return fit.predict(data, "response").to_numpy()[:, None]
    if isinstance(fit, gk.ScoreFit | gk.SvmFit):
        return fit.predict(data, "score").to_numpy()
    return (fit.predict(data, "prob") if hasattr(fit, "classes") else fit.predict(data)).to_numpy()


def by_hand(fit, model):
    """The information, its share from each row of one predictor, the scores, the dispersion."""
    x, mu, y = fit.model_matrix().to_numpy(), means(fit), DATA[response(model)].to_numpy()
    if response(model) == "events":
        information, scores = ByHand(fit, y, W).profiled()
        return information, None, scores, 1
    if model == "multinom":
        chances, gaps = mu[:, 1:], ((y[:, None] == fit.classes) - mu)[:, 1:]
        rows = zip(W, chances, x, strict=True)
        parts = (w * np.kron(np.diag(p) - np.outer(p, p), np.outer(r, r)) for w, p, r in rows)
        scores = np.einsum("i,ik,ij->ikj", W, gaps, x).reshape(len(x), -1)
        return sum(parts), None, scores, 1
    if model == "polr":
        information, scores = information_and_scores(fit, y, W)
        return information, None, scores, 1
    mu, is_normal = mu[:, 0], response(model) == "size"
    if model == "rlm":
        # Least squares on Huber's pseudo-residuals.
        is_inside = fit.robust_weights.to_numpy() == 1
        stretch = (
            1 + x.shape[1] / len(x) * is_inside.var(ddof=1) / is_inside.mean() ** 2
        ) / is_inside.mean()
        y = mu + (y - mu) * fit.robust_weights.to_numpy() * stretch
    damping = 1 / (1 + mu / fit.theta) if model == "glm_nb" else 1
    working = W if is_normal else W * mu * damping
    penalty = {"ridge": 3, "bayes_lm": 2 / 0.5, "bayes_glm": 3}.get(model, 0)
    information = x.T * working @ x + penalty * np.diag(np.arange(x.shape[1]) > 0)
    spread = W @ (y - mu) ** 2 / (len(x) - x.shape[1])
    noise = {"lm": spread, "feols": spread, "rlm": spread, "bayes_lm": 1 / 0.5}.get(model, 1)
    return information, working, x * (W * (y - mu) * damping)[:, None], noise


@cache
def covariance(fit, model):
    if model in MIXED:
        return laplace_by_hand.covariance(fit, model)
    information, _, _, dispersion = by_hand(fit, model)
    return np.linalg.inv(information) * dispersion


def estimates(fit):
    return fit.coefficients.to_numpy().ravel()


def errors(fit, model):
    """Of the `estimates`, which any thresholds follow."""
    return np.sqrt(covariance(fit, model).diagonal())[: fit.coefficients.size]


def reference(fit, model):
    if model == "lmer":
        return stats.t(fit.coef_table()["df"].to_numpy())
    return stats.t(fit.df_residual) if model in ("lm", "rlm", "feols") else stats.norm()


def limits(fit, model, level):
    half = reference(fit, model).ppf((1 + level) / 2) * errors(fit, model)
    return estimates(fit)[:, None] + np.outer(half, [-1, 1])


def refit(fit, model, terms):
    """With theta held, as the tables of single terms hold it."""
    if model == "glm_nb":
        return gk.glm(f"count ~ {terms}", DATA, fit.family, weights="n")
    return fit_of(model, terms, weights="n")


def one_part(model, terms, name):
    """A smaller or larger model, and its row in a table. Of two parts, only the last changes."""
    return (f"{TERMS} | {terms}", f"zero_{name}") if response(model) == "events" else (terms, name)


def p_value(small, large, model):
    df = large.rank - small.rank
    if model in ("rlm", "feols", "feglm"):
        tested = ~large.coefficients.index.isin(small.coefficients.index)
        values, spread = estimates(large)[tested], covariance(large, model)[tested][:, tested]
        wald = values @ np.linalg.solve(spread, values)
        is_normal = model == "feglm"
        return (
            stats.chi2.sf(wald, df) if is_normal else stats.f.sf(wald / df, df, large.df_residual)
        )
    if model != "lm":
        return stats.chi2.sf(2 * (large.loglik - small.loglik), df)
    f = (small.deviance - large.deviance) / df / (large.deviance / large.df_residual)
    return stats.f.sf(f, df, large.df_residual)


def reloaded(fit):
    fit.save(file := io.BytesIO())
    file.seek(0)
    return gk.load(file)


@checks
def check_save(fit, model):
    loaded = reloaded(fit)
    assert type(loaded) is type(fit)
    assert str(loaded.summary()) == str(fit.summary())
    assert_close(means(loaded), means(fit), 1e-11)
    pd.testing.assert_frame_equal(loaded.glance(), fit.glance())
    again = loaded.update(data=DATA.iloc[:100])
    assert_close(means(again), means(fit_of(model, data=DATA.iloc[:100], **weights_for(model))))


@checks
def check_update(fit, model):
    changed = fit.update("~ . - z + spare", subset="z < 1")
    direct = fit_of(model, "x + g + spare", DATA[DATA["z"] < 1], **weights_for(model))
    assert (changed.formula, changed.nobs) == (direct.formula, direct.nobs)
    assert_close(means(changed), means(direct))


@checks
def check_glance(fit, model):
    row, y = fit.glance().iloc[0], DATA.get(response(model))
    assert row["nobs"] == len(DATA)
    if "accuracy" in row:
        assert row["accuracy"] == pytest.approx(np.average(fit.predict() == y, weights=W))
    elif model == "multinom":
        own = means(fit)[y.to_numpy()[:, None] == fit.classes]
        assert row["loglik"] == pytest.approx(W @ np.log(own))
    elif response(model) == "events":
        hand = ByHand(fit, y, W)
        assert row["loglik"] == pytest.approx(hand.rows(hand.estimates).sum())
    elif model == "kernel_pca":
        numbers = fit.model_matrix().to_numpy()
        gram = np.exp(-((numbers[:, None] - numbers) ** 2).sum(axis=2) / (2 * 2**2))
        sizes = np.linalg.eigvalsh(gram - gram.mean(axis=0) - gram.mean(1)[:, None] + gram.mean())
        assert row["variance_explained"] == pytest.approx(sizes[-2:].sum() / sizes.sum())
    elif model in MIXED:
        best = laplace_by_hand.parameters(fit)
        assert row["loglik"] == pytest.approx(laplace_by_hand.loglik(fit, model, best))
        nudged = [*(best + 0.01 * np.eye(len(best))), *(best - 0.01 * np.eye(len(best)))]
        assert max(laplace_by_hand.loglik(fit, model, each) for each in nudged) < row["loglik"]
    elif model == "rlm":
        sizes = abs(y - means(fit)[:, 0]) * np.sqrt(W)
        assert row["sigma"] == pytest.approx(np.median(sizes) / 0.6745)
    elif response(model) == "size":
        assert row["deviance"] == pytest.approx(W @ (y - means(fit)[:, 0]) ** 2)
    elif model == "glm_nb":
        chances = fit.theta / (fit.theta + means(fit)[:, 0])
        assert row["loglik"] == pytest.approx(W @ stats.nbinom.logpmf(y, fit.theta, chances))
    else:
        gaps = stats.poisson.logpmf(y, y) - stats.poisson.logpmf(y, means(fit)[:, 0])
        assert row["deviance"] == pytest.approx(2 * W @ gaps)


@checks
def check_augment(fit, model):
    for found, rows in ((fit.augment(), DATA), (fit.augment(DATA.tail(5)), DATA.tail(5))):
        assert found["x"].equals(rows["x"])
        if hasattr(fit, "fitted_values") and not hasattr(fit, "classes"):
            assert_close(found[".fitted"], fit.predict(rows, "response"))
        elif hasattr(fit, "classes"):
            assert found[".class"].tolist() == fit.predict(rows).tolist()
        else:
            assert_close(found[[".PC1", ".PC2"]], means(fit, rows))


@checks
def check_tidy(fit, model):
    table, x = fit.tidy(0.9), fit.model_matrix().to_numpy()
    if response(model) == "events":
        assert_close(x @ table["estimate"].to_numpy(), fit.predict(type="link").sum(axis=1))
    elif model in MIXED:
        assert_close(x @ table["estimate"].to_numpy(), fit.predict(random=False))
    elif model == "polr":
        table, thresholds = table[: x.shape[1] - 1], table["estimate"][x.shape[1] - 1 :].to_numpy()
        below = stats.logistic.cdf(thresholds - x[:, 1:] @ table[["estimate"]].to_numpy())
        assert_close(below, means(fit).cumsum(axis=1)[:, :-1])
    else:
        linear = x @ table["estimate"].to_numpy().reshape(-1, x.shape[1]).T
        wanted = fit.predict().to_frame() if hasattr(fit, "family") else fit.predict(type="score")
        assert_close(linear, wanted.iloc[:, -linear.shape[1] :])
    if refusal(type(fit), "vcov"):
        assert table.drop(columns=["term", "estimate"]).isna().all(axis=None)
    else:
        assert_close(table[["conf_low", "conf_high"]], limits(fit, model, 0.9), 1e-4)


@checks
def check_coef_table(fit, model):
    table = fit.coef_table().to_numpy()
    assert_close(table[:, 1], np.sqrt(covariance(fit, model).diagonal()), 1e-4)
    p_values = 2 * reference(fit, model).sf(abs(table[:, 0] / table[:, 1]))
    is_posterior = isinstance(fit, gk.RidgeFit | gk.BayesFit)
    assert_close(table[:, -1], p_values * (np.nan if is_posterior else 1))


@checks
def check_p_values(fit, model):
    assert_close(fit.p_values, fit.coef_table().iloc[:, -1])


@checks
def check_hypothesis(fit, model):
    (a, b), (first, second) = estimates(fit)[1:3], fit.vcov.index[1:3]
    found = fit.hypothesis(f"{first} * {second} = 1")
    error = np.sqrt([b, a] @ covariance(fit, model)[1:3, 1:3] @ [b, a])
    assert_close(found.to_frame()[["estimate", "std_error"]], [a * b - 1, error], 1e-3)
    assert_close(found.joint.p_value, found.to_frame()["p_value"])


@checks
def check_vcov(fit, model):
    assert_close(fit.vcov, covariance(fit, model), 1e-3)


@checks
def check_confint(fit, model):
    assert_close(fit.confint(0.8, "wald"), limits(fit, model, 0.8), 1e-4)
    lower, upper = fit.confint().to_numpy().T
    assert (lower < estimates(fit)).all() and (estimates(fit) < upper).all()


@checks
def check_ratios(fit, model):
    if response(model) == "size":
        with pytest.raises(gk.OptionError, match="identity"):
            fit.ratios()
    elif refusal(type(fit), "vcov"):
        assert_close(fit.ratios().to_frame()["estimate"], np.exp(estimates(fit)[1:]))
        assert "interval" not in str(fit.ratios())
    else:
        last = fit.ratios().to_frame().iloc[-1]
        assert_close(
            last.iloc[:3], np.exp([estimates(fit)[-1], *limits(fit, model, 0.95)[-1]]), 1e-4
        )


@checks
def check_plot_coefficients(fit, model):
    drawn = np.concatenate([line.get_xdata() for line in fit.plot_coefficients().lines])
    assert np.isclose(drawn.astype(float), estimates(fit)[-1]).any()


@checks
def check_plot_effect(fit, model):
    simple = fit.update("~ . - z - g")
    along, height = simple.plot_effect("x").lines[0].get_data()
    new = pd.DataFrame({"x": along})
    assert_close(
        height,
        simple.predict(new, "response")
        if isinstance(fit, gk.BayesFit)
        else means(simple, new)[:, 0],
    )


@checks
def check_compare(fit, model):
    text = str(gk.compare(fit, weighted("lm")))
    assert str(len(DATA)) in text
    if not refusal(type(fit), "tidy"):
        shown = gk.compare(fit, digits=8)
        assert f"{estimates(fit)[-1]:.8f}" in str(shown)


@checks
def check_drop1(fit, model):
    table = fit.drop1("F" if model in ("lm", "rlm", "feols") else "Chisq").to_frame()
    terms, row = one_part(model, "x + z", "g")
    assert_close(table.loc[row].iloc[-1], p_value(refit(fit, model, terms), fit, model), 1e-4)


@checks
def check_add1(fit, model):
    table = fit.add1("~ . + spare", "F" if model == "lm" else "Chisq").to_frame()
    terms, row = one_part(model, "x + z + g + spare", "spare")
    assert_close(table.loc[row].iloc[-1], p_value(fit, refit(fit, model, terms), model), 1e-4)


@checks
def check_anova(fit, model):
    small = fit_of(model, "x + g", weights="n")
    assert_close(gk.anova(small, fit).to_frame().iloc[1, -1], p_value(small, fit, model), 1e-4)
    terms, row = one_part(model, "x + g", "z")
    test = "Chisq" if model == "lmer" else None
    partial = gk.anova(fit, type=2, test=test).to_frame().loc[row].iloc[-1]
    wanted = p_value(refit(fit, model, terms), fit, model)
    assert_close(partial, fit.p_values["z"] if model == "gam" else wanted, 1e-4)


@checks
def check_step(fit, model):
    sides = ["x + z + g", "x + g", "x + z", "x"]
    if response(model) == "events":
        sides = [f"{count} | {zero}" for count in sides for zero in sides]
    fits = [fit_of(model, terms, weights="n") for terms in sides]
    best = min(fits, key=lambda each: 8 * each.rank - 2 * each.loglik)
    assert gk.step(fit, k=8, trace=False).formula == best.formula


@checks
def check_robust(fit, model):
    information, _, scores, _ = by_hand(fit, model)
    if model == "rlm":
        x, weights = fit.model_matrix().to_numpy(), fit.robust_weights.to_numpy()
        information = x.T * (W * (weights == 1)) @ x
        scores = x * (W * weights * fit.residuals.to_numpy())[:, None]
    halves = scores @ np.linalg.inv(information)
    assert_close(fit.robust("HC0").vcov, halves.T @ halves, 1e-3)
    firms = np.arange(len(DATA)) % 30
    sums = pd.DataFrame(halves).groupby(firms).sum().to_numpy()
    assert_close(fit.robust("HC0", cluster=firms).vcov, sums.T @ sums * 30 / 29, 1e-3)


@checks
def check_influence(fit, model):
    (information, working, scores, noise), x = by_hand(fit, model), fit.model_matrix().to_numpy()
    hat = working * np.einsum("ij,ji->i", x, np.linalg.solve(information, x.T))
    cook = scores[:, 0] ** 2 / working * hat / (1 - hat) ** 2 / (noise * hat.sum())
    assert_close(fit.influence()[["hat", "cooks_distance"]], np.column_stack([hat, cook]), 1e-3)


@checks
def check_vif(fit, model):
    x = fit.model_matrix().to_numpy()[:, 1:]
    spread = np.cov(x.T, aweights=by_hand(fit, model)[1])
    inflation = spread.diagonal() * np.linalg.inv(spread).diagonal()
    assert_close(fit.vif().to_frame().iloc[:2, 0], inflation[:2], 1e-4)


@checks
def check_check(fit, model):
    kinds = [{finding.kind for finding in f.check()} for f in (fit, fit.update("~ . + I(2 * x)"))]
    assert kinds[1] - kinds[0] == {"aliasing"}


@checks
def check_test(fit, model):
    if model == "multinom":
        counted = fit.update("~ g + I(spare > 0)")
        wanted = 2 * (counted.update("~ g * I(spare > 0)").loglik - counted.loglik)
        assert_close(counted.test("lack-of-fit").to_frame()["statistic"].iloc[0], wanted, 1e-5)
    elif model == "rlm":
        residuals = by_hand(fit, model)[2][:, 0] / np.sqrt(W)
        wanted = (np.diff(residuals) ** 2).sum() / (residuals**2).sum()
        assert_close(fit.test("durbin-watson").to_frame()["statistic"].iloc[0], wanted)
    elif response(model) == "events":
        wanted = 2 * (fit.loglik - fit.update(dist="poisson").loglik)
        assert_close(fit.test("dispersion").to_frame()["statistic"], wanted)
    elif model == "polr":
        wanted = fit.update("~ g").deviance - gk.multinom("grade ~ g", DATA, weights="n").deviance
        found = fit.update("~ g").test("proportional-odds").to_frame()["statistic"]
        assert_close(found, [wanted, wanted], 0.1)
    elif model in MIXED:
        plain = getattr(gk, model.replace("mer", "m"))
        family = {"family": "poisson"} if model == "glmer" else {}
        without = plain(f"{response(model)} ~ x + z + g", DATA, weights="n", **family).loglik
        found = fit.test("random-effects").to_frame()["statistic"]
        assert_close(found, 2 * (fit.loglik - without), 1e-6)
    else:
        largest = fit.influence()["rstudent"].abs().max()
        assert_close(fit.test("outlier").to_frame()["statistic"].abs().iloc[0], largest)


@checks
def check_dfbetas(fit, model):
    (information, working, _, _), x = by_hand(fit, model), fit.model_matrix().to_numpy()
    inverse, measures = np.linalg.inv(information), fit.influence()
    sizes = measures["dffits"].to_numpy() * np.sqrt(working / measures["hat"].to_numpy())
    assert_close(
        fit.dfbetas(), sizes[:, None] * (x @ inverse) / np.sqrt(inverse.diagonal()), 1e-3, 1e-5
    )


@checks
def check_plot_terms(fit, model):
    along, height = fit.plot_terms().axes[0].lines[0].get_data()
    assert_close(height, fit.coefficients["x"] * (along - DATA["x"].mean()))


@checks
def check_plot_added(fit, model):
    x, y = fit.plot_added("x").collections[0].get_offsets().T
    weights = by_hand(fit, model)[1] * (fit.robust_weights if model == "rlm" else 1)
    slope = np.polyfit(x, y, 1, w=np.sqrt(weights))[0]
    assert_close(slope, fit.coefficients["x"], 1e-4)


@checks
def check_boxcox(fit, model):
    if model == "lm":
        logged = gk.boxcox(fit.update("exp(size) ~ .")).loglik(0)
        assert_close(logged, fit.loglik - DATA["size"].sum())
    else:
        with pytest.raises(gk.UnsupportedError, match="least squares"):
            gk.boxcox(fit)


@checks
def check_margins(fit, model):
    def average(**changes):
        return np.average(means(fit, DATA.assign(**changes)), axis=0, weights=W)

    slope = (average(x=DATA["x"] + 1e-5) - average(x=DATA["x"] - 1e-5)) / 2e-5
    assert_close(fit.margins("x").to_frame()["estimate"], slope, 1e-4)
    gaps = [average(g=level) - average(g="a") for level in "bc"]
    assert_close(fit.margins("g").to_frame()["estimate"], np.concatenate(gaps), 1e-5)
    ratios = [average(g=level, x=1) / average(g="a", x=1) for level in "bc"]
    found = fit.margins("g", at={"x": 1}, newdata=DATA, by="n > 0", comparison="ratio")
    assert_close(found.to_frame()["estimate"], np.concatenate(ratios), 1e-5)


@checks
def check_emmeans(fit, model):
    found = fit.emmeans("g", at={"x": 1, "z": 0}, type="response").to_frame()["estimate"]
    wanted = means(fit, pd.DataFrame({"x": 1, "z": 0, "g": list("abc")}))
    assert_close(np.sort(found), np.sort(wanted, axis=None))
    found = fit.emmeans("g", at={"x": 1, "z": 0}, type="response", trend="x").to_frame()["estimate"]
    above = means(fit, pd.DataFrame({"x": 1 + 1e-6, "z": 0, "g": list("abc")}))
    assert_close(np.sort(found), np.sort((above - wanted) / 1e-6, axis=None), 1e-4)


def predicted(fit, data=DATA):
    """As `means`, but a posterior's are averaged."""
    return (
        fit.predict(data, "response").to_numpy()[:, None]
        if hasattr(fit, "family")
        else means(fit, data)
    )


@checks
def check_score(fit, model):
    y, found = DATA[response(model)], fit.score(DATA)
    assert_close(found, fit.score())
    if hasattr(fit, "classes"):
        assert found["accuracy"] == pytest.approx(np.average(fit.predict() == y, weights=W))
    else:
        assert found["mae"] == pytest.approx(np.average(abs(y - predicted(fit)[:, 0]), weights=W))
    if hasattr(fit, "deviance") and model not in ("bayes_glm", "lmer"):
        assert found["deviance"] == pytest.approx(fit.deviance)


@checks
def check_cross_validate(fit, model):
    is_held = DATA.index % 2 == 0
    wanted = predicted(fit_of(model, data=DATA[~is_held], weights="n"), DATA[is_held])
    assert_close(gk.cross_validate(fit, is_held).predictions[is_held], wanted, 1e-5)


@checks
def check_bootstrap(fit, model):
    if model == "glmer_nb":
        with pytest.raises(gk.DataError, match="With weights"):
            fit.bootstrap()
        return
    refits = []
    found = fit.bootstrap(2, statistic=lambda refit: refits.append(refit) or means(refit)[0])
    rows = DATA.loc[refits[-1].predict().index]
    if model in MIXED:
        rows = DATA.assign(**{response(model): fit.simulate(2, seed=0)["sim_2"]})
    with warnings.catch_warnings(action="ignore", category=gk.NonIntegerWarning):
        direct = fit_of(model, data=rows, **weights_for(model))
    assert_close(found.draws.iloc[-1], means(direct)[0], 1e-4)


@checks
def check_simulate(fit, model):
    if model == "kernel_lm":
        with pytest.raises(gk.DataError, match="dispersion"):
            fit.simulate()
        return
    drawn = fit.simulate(300, seed=1, **{"conditional": True} if model in MIXED else {}).to_numpy()
    drawn = drawn == fit.classes[0] if hasattr(fit, "classes") else drawn
    errors = (drawn.mean(axis=1) - predicted(fit)[:, 0]) / drawn.std(axis=1).clip(0.1) * 300**0.5
    assert 0.7 < np.sqrt(np.mean(errors**2)) < 1.3


@checks
def check_plot_roc(fit, model):
    if not hasattr(fit, "classes"):
        with pytest.raises(gk.OptionError, match="for classes"):
            fit.plot_roc()
        return
    areas = [np.trapezoid(*line.get_data()[::-1]) for line in fit.plot_roc().lines[:-1]]
    assert np.mean(areas) == pytest.approx(fit.score()["auc"])


@checks
def check_plot_calibration(fit, model):
    y, key = DATA[response(model)].to_numpy(), predicted(fit)[:, 0]
    y, order = y == fit.classes[0] if hasattr(fit, "classes") else y, key.argsort()
    halves = np.split(order, [np.searchsorted(W[order].cumsum() - W[order] / 2, W.sum() / 2)])
    wanted = [np.average(y[rows], weights=W[rows]) for rows in halves]
    assert_close(fit.plot_calibration(groups=2).lines[0].get_ydata(), wanted)


def test_every_method_has_a_check():
    assert all(getattr(gk, name) for name in gk.__all__)  # They declare their needs as they load.
    assert CHECKS.keys() == NEEDS.keys()


@pytest.mark.parametrize("method", CHECKS)
@pytest.mark.parametrize("model", MODELS)
def test_a_method_is_right_or_refused(model, method):
    fit, function = weighted(model), getattr(gk, method, None)
    if reason := refusal(type(fit), method):
        with pytest.raises(gk.UnsupportedError) as raised:
            function(fit) if function else getattr(fit, method)()
        assert str(raised.value) == f"{method} is not valid for a fit of {model}. {reason}"
    else:
        CHECKS[method](fit, model)
        plt.close("all")


# Those of rlm and lmer are precisions, and a median or a variance would count the copies.
@pytest.mark.parametrize(
    "model", [m for m in MODELS if weights_for(m) and m not in ("rlm", "lmer")]
)
def test_weights_repeat_rows(model):
    repeated = fit_of(model, data=DATA.loc[DATA.index.repeat(DATA["n"])])
    # The solver of an svm stops at a gap of about this size.
    assert_close(means(weighted(model)), means(repeated), 1e-5, 5e-3 if model == "svm" else None)


@pytest.mark.parametrize("model", MODELS)
def test_incomplete_rows_are_left_out_and_not_predicted(model):
    holed = DATA.assign(x=DATA["x"].mask(DATA.index % 9 == 0), g=DATA["g"].mask(DATA.index == 5))
    fit, complete = fit_of(model, data=holed), holed.dropna()
    assert fit.predict().index.equals(complete.index)
    expected = means(fit_of(model, data=complete), complete)
    assert_close(means(fit, holed), pd.DataFrame(expected, complete.index).reindex(DATA.index))


FRAMES = {
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.Table.from_pandas,
    "dict": lambda frame: frame.to_dict("list"),
}


@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.parametrize("model", MODELS)
def test_every_kind_of_frame_gives_the_same_fit(model, kind):
    if kind == "lazy" and not weighted(model)._STREAMS:
        with pytest.raises(gk.InputTypeError, match="must be in memory"):
            fit_of(model, data=FRAMES[kind](DATA))
        return
    fit = fit_of(model, data=FRAMES[kind](DATA), **weights_for(model))
    assert_close(means(fit), means(weighted(model)), 1e-6)
    smaller = fit_of(model, "x + g", **weights_for(model))
    assert_close(means(fit.update("~ . - z")), means(smaller), 1e-6)
    assert_close(means(reloaded(fit)), means(fit), 1e-11)


@pytest.mark.parametrize("model", MODELS)
def test_a_fit_can_be_inspected(model):
    assert "summary" in dict(inspect.getmembers(weighted(model)))
