"""Ridge regression against its normal equations, and the chosen penalty against REML."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import optimize

import glmkit as gk
from glmkit.sources.source import MemorySource

CARS = gk.dataset("mtcars")


def simulated(rows, levels=4, seed=0):
    random = np.random.default_rng(seed)
    codes = np.arange(rows) % levels
    frame = pd.DataFrame(
        {
            "x": random.normal(size=rows),
            "year": random.uniform(2000, 2010, rows),
            "g": [f"g{code}" for code in codes],
            "w": random.integers(1, 4, rows).astype(float),
            "o": random.normal(0, 0.2, rows),
        }
    )
    eta = 0.6 * frame.x + 0.1 * (frame.year - 2005) + random.normal(0, 0.5, levels)[codes] + frame.o
    return frame.assign(
        y=eta + random.normal(size=rows),
        count=random.poisson(np.exp(eta)),
        hit=(random.logistic(size=rows) < eta).astype(float),
        amount=random.gamma(5, np.exp(eta) / 5),
    )


def shape_of(fit, penalize_intercept=False):
    return np.array(penalize_intercept | (fit.coefficients.index != "(Intercept)"), dtype=float)


def by_least_squares(x, y, weights, penalties):
    stacked = np.vstack([x * np.sqrt(weights)[:, None], np.diag(np.sqrt(penalties))])
    sizes = np.linalg.norm(stacked, axis=0)
    target = np.concatenate([y * np.sqrt(weights), 0 * penalties])
    q, r = np.linalg.qr(stacked / sizes)
    solution = np.linalg.solve(r, q.T @ target) / sizes
    return solution, np.sum((target - stacked @ solution) ** 2), r * sizes


def restricted_deviance(x, y, weights, shape, penalty):
    _, objective, root = by_least_squares(x, y, weights, penalty * shape)
    volume = 2 * np.log(np.abs(root.diagonal())).sum() - shape.sum() * np.log(penalty)
    return (len(y) - (1 - shape).sum()) * np.log(objective) + volume


@pytest.mark.parametrize("rows", [6, 80, 25_000])
@pytest.mark.parametrize("penalize_intercept", [False, True])
@pytest.mark.parametrize("terms", ["x + year + g", "0 + g * x", "year + ordered(g) + I(2 * year)"])
def test_least_squares_with_weights_offsets_and_factors(rows, penalize_intercept, terms):
    data = simulated(rows)
    fit = gk.ridge(
        f"y ~ {terms}", data, 3, weights="w", offset="o", penalize_intercept=penalize_intercept
    )
    x, y, weights = fit.model_matrix().to_numpy(), data.y - data.o, data.w.to_numpy()
    expected, _, root = by_least_squares(x, y, weights, 3 * shape_of(fit, penalize_intercept))
    assert_allclose(fit.coefficients, expected, rtol=1e-6, atol=1e-9)
    assert_allclose(fit.fitted_values, x @ expected + data.o, atol=1e-7)
    assert_allclose(fit.predict(data), fit.fitted_values)
    assert_allclose(fit.residuals, data.y - fit.fitted_values, atol=1e-9)
    assert_allclose(fit.deviance, weights @ (y - x @ expected) ** 2)
    inverse = np.linalg.inv(root)
    assert_allclose(fit.effective_df, weights @ ((x @ inverse) ** 2).sum(axis=1), rtol=1e-6)
    assert_allclose(fit.dispersion, fit.deviance / (rows - fit.effective_df))
    assert_allclose(fit.vcov, fit.dispersion * inverse @ inverse.T, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("rows", [60, 25_000])
@pytest.mark.parametrize(
    ("response", "family", "link"),
    [
        ("hit", "binomial", "logit"),
        ("hit", "binomial", "probit"),
        ("count", "poisson", "log"),
        ("amount", "Gamma", "log"),
    ],
)
def test_any_family_ends_where_the_penalised_slope_is_zero(rows, response, family, link):
    data = simulated(rows)
    options = {"family": family, "link": link, "weights": "w", "offset": "o"}
    fit = gk.ridge(f"{response} ~ x + year + g", data, rows / 20, **options)
    x, y = fit.model_matrix().to_numpy(), data[response].to_numpy()
    eta = x @ fit.coefficients.to_numpy() + data.o.to_numpy()
    mu = fit.family.link.inverse(eta)
    score = data.w * (y - mu) * fit.family.link.derivative(eta) / fit.family.variance(mu)
    slope = x.T @ score - fit.penalty * shape_of(fit) * fit.coefficients
    assert (abs(fit.vcov @ slope / fit.dispersion) < 0.002 * fit.std_errors).all()
    assert_allclose(fit.deviance, data.w @ fit.family.deviance(y, mu), rtol=1e-7)


def test_no_penalty_is_glm():
    fit = gk.ridge("carb ~ wt + hp", CARS, 0, family="quasipoisson")
    plain = gk.glm("carb ~ wt + hp", CARS, "quasipoisson")
    assert_allclose(fit.coefficients, plain.coefficients)
    assert_allclose(fit.vcov, plain.vcov)


@pytest.mark.parametrize("penalty", [None, 1e-6, 1])
@pytest.mark.parametrize("family", ["binomial", "quasibinomial"])
def test_separation_has_a_finite_optimum(penalty, family):
    fit = gk.ridge("I(wt > 3) ~ wt", CARS, penalty, family=family)
    slope = CARS.wt @ ((CARS.wt > 3) - fit.fitted_values)
    assert_allclose(slope, fit.penalty * fit.coefficients["wt"], rtol=1e-3)
    assert fit.penalty >= 1e-6


@pytest.mark.parametrize(
    ("formula", "penalize_intercept"),
    [
        ("y ~ x + year + g", False),
        ("y ~ x + year + g", True),
        ("y ~ I(x / 1e4) + I(1e3 * year)", False),
        ("I(y + 1e6) ~ x + I(1e6 * year)", True),
        ("I(sin(3 * x) + y / 1e3) ~ poly(x / 4, 12, raw = TRUE)", False),
        ("y ~ rbf(x, 90) + g", False),
    ],
)
def test_the_chosen_penalty_is_the_best_of_all_by_reml(formula, penalize_intercept):
    data = simulated(70)
    fit = gk.ridge(formula, data, weights="w", penalize_intercept=penalize_intercept)
    y = (fit.fitted_values + fit.residuals).to_numpy()
    fixed = fit.model_matrix().to_numpy(), y, data.w.to_numpy(), shape_of(fit, penalize_intercept)
    others = [*np.logspace(-16, 16, 129), fit.penalty * 1.01, fit.penalty / 1.01]
    best = min(restricted_deviance(*fixed, penalty) for penalty in others)
    assert restricted_deviance(*fixed, fit.penalty) < best + 1e-6
    assert "chosen from the data" in str(fit.summary())


def test_the_chosen_penalty_with_hundreds_of_levels():
    data = simulated(1800, levels=600)
    fit = gk.ridge("y ~ x + g", data)
    fixed = fit.model_matrix().to_numpy(), data.y.to_numpy(), np.ones(1800), shape_of(fit)
    below, at, above = (restricted_deviance(*fixed, fit.penalty * k) for k in (0.97, 1, 1.03))
    assert at < min(below, above)


def test_a_chosen_poisson_penalty_is_best_for_its_working_model():
    data = simulated(200, levels=20)
    fit = gk.ridge("count ~ x + g", data, family="poisson")
    x, mu, shape = fit.model_matrix().to_numpy(), fit.fitted_values.to_numpy(), shape_of(fit)
    working = np.log(mu) + data["count"].to_numpy() / mu - 1

    def loss(log_penalty):
        _, objective, root = by_least_squares(x, working, mu, np.exp(log_penalty) * shape)
        return objective + 2 * np.log(np.abs(root.diagonal())).sum() - shape.sum() * log_penalty

    best = optimize.minimize_scalar(loss, bounds=(-5, 10))
    assert_allclose(fit.penalty, np.exp(best.x), rtol=0.01)


def test_the_chosen_penalty_follows_the_units():
    plain = gk.ridge("mpg ~ wt + drat", CARS)
    scaled = gk.ridge("I(mpg * 1e-20) ~ I(wt * 1e10) + I(drat * 1e10)", CARS)
    assert_allclose(scaled.penalty, plain.penalty * 1e20, rtol=1e-4)


def test_the_summary_says_when_the_evidence_has_no_peak():
    nothing = gk.ridge("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [1, 2, 0, 2, 1.1]})
    assert "show no effect" in " ".join(str(nothing.summary()).split())
    assert abs(nothing.coefficients["x"]) < 1e-4
    exact = gk.ridge("I(5 * wt) ~ wt + I(2 * wt)", CARS)
    assert "passes through every row" in " ".join(str(exact.summary()).split())
    assert_allclose(exact.coefficients, [0, 1, 2], atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ x + g", "gaussian"), ("hit ~ x", "binomial")]
)
def test_choosing_and_summarising_need_only_a_few_sums(monkeypatch, formula, family):
    passes, reduce = [], MemorySource.reduce

    def counted(source, *arguments):
        passes.append(sum(len(block.y) for block in source.blocks))
        return reduce(source, *arguments)

    monkeypatch.setattr(MemorySource, "reduce", counted)
    monkeypatch.delattr("glmkit.sources.source.Source.gather")
    gk.ridge(formula, simulated(30_000), family=family).summary()
    assert passes.count(30_000) <= (6 if family == "gaussian" else 16)


def test_missing_values_subset_and_contrasts():
    air = gk.dataset("airquality")
    options = {"subset": "Day > 3", "contrasts": {"factor(Month)": "contr.sum"}}
    formula = "Ozone ~ Solar.R + factor(Month)"
    fit = gk.ridge(formula, air, 2, **options)
    assert fit.fitted_values.index.equals(gk.lm(formula, air, **options).fitted_values.index)
    assert_allclose(fit.coefficients, gk.ridge(formula, air.dropna(), 2, **options).coefficients)
    assert fit.predict(air, interval="prediction").upr.isna().equals(air["Solar.R"].isna())
    assert "deleted due to missingness" in str(fit.summary())


@pytest.mark.parametrize("penalty", [-1, np.nan, np.inf, "1", True, [1, 2], 1e200])
def test_bad_penalties_are_named(penalty):
    with pytest.raises(gk.GlmkitError, match="penalty must be") as error:
        gk.ridge("mpg ~ wt", CARS, penalty)
    assert repr(penalty) in str(error.value)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("mpg ~ wt + I(2 * wt)", {"penalty": 0}, r"I\(2 \* wt\) are aliased"),
        ("mpg ~ wt + I(2 * wt)", {"penalty": 1e-30}, "1e-30 is lost"),
        ("I(wt > 3) ~ wt", {"penalty": 0, "family": "binomial"}, "wt are infinite"),
        ("I(0 * am) ~ wt", {"family": "poisson"}, "free intercept is infinite"),
        ("mpg ~ wt + hp", {"free": "wtt"}, "not a term.*Did you mean 'wt'"),
        ("mpg ~ wt + hp", {"free": [1]}, "free must be a term's label"),
        ("mpg ~ wt + I(2 * wt) + hp", {"free": "wt + I(2 * wt)"}, r"wt\) are aliased.*free="),
        ("I(wt > 3) ~ wt + hp", {"free": "wt", "family": "binomial"}, "wt are infinite.*free="),
        ("mpg ~ wt + hp", {"free": "wt + hp"}, "nothing to penalise"),
        ("mpg ~ wt", {"alpha": 1}, "Write penalty="),
        ("mpg ~ wt", {"scale": "yes"}, "True or False"),
        ("mpg ~ wt", {"subset": "mpg > 33"}, "too few rows"),
        ("mpg ~ wt", {"penalize_intercept": "FALSE"}, "True or False"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(gk.GlmkitError, match=message):
        gk.ridge(formula, CARS, **options)


@pytest.mark.parametrize("frame", [pd.DataFrame, lambda data: pl.from_pandas(data).lazy()])
@pytest.mark.parametrize("contrasts", [None, {"g": "contr.helmert"}])
def test_scaled_and_free_columns(frame, contrasts):
    data = simulated(5000, levels=7).assign(same=0.1)
    options = {"weights": "w", "contrasts": contrasts}
    formula = "y ~ x * g + year + same + o"
    fit = gk.ridge(formula, frame(data), 900, scale=True, free=["o"], **options)
    x, weights = gk.ridge(formula, data, 1, **options).model_matrix(), data.w.to_numpy()
    shape = pd.Series(np.cov(x.T, aweights=weights, ddof=0).diagonal(), x.columns, copy=True)
    shape[["(Intercept)", "o", "same"]] = 0, 0, 1
    expected = by_least_squares(x.to_numpy(), data.y, weights, 900 * shape.to_numpy())[0]
    assert_allclose(fit.coefficients, expected, rtol=1e-6, atol=1e-9)
    assert "900 on standardised columns, with the intercept and o free" in str(fit.summary())


def test_a_scaled_choice_does_not_depend_on_units():
    plain = gk.ridge("carb ~ wt + hp", CARS, family="poisson", scale=True)
    other = plain.update("~ I(wt * 1e6) + I(hp / 1e3 + 50)")
    assert_allclose(other.penalty, plain.penalty, rtol=1e-4)
    assert_allclose(other.fitted_values, plain.fitted_values, rtol=1e-5)


def test_free_terms_alone_survive_a_huge_penalty():
    fit = gk.ridge(
        "mpg ~ hp + factor(cyl) + wt * qsec", CARS, 1e15, free=["factor( cyl )", "qsec:wt"]
    )
    plain = gk.lm("mpg ~ factor(cyl) + wt:qsec", CARS).coefficients
    assert_allclose(fit.coefficients[plain.index], plain, rtol=1e-6)


def test_an_update_forgets_how_free_terms_were_coded():
    data = simulated(70)
    fit = gk.ridge("y ~ x * g", data, 3, free="g")
    assert_allclose(fit.update(penalty=0).coefficients, gk.lm("y ~ x * g", data).coefficients)
    treated = fit.update(contrasts={"g": "contr.treatment"})
    assert list(fit.coefficients.index.difference(treated.coefficients.index)) == ["x:gg0"]


def test_the_choice_beside_free_terms_is_reml():
    data = simulated(70)
    fit = gk.ridge("y ~ x + year + g", data, free="x")
    shape = shape_of(fit) * (fit.coefficients.index != "x")
    fixed = fit.model_matrix().to_numpy(), data.y.to_numpy(), np.ones(70), shape
    best = optimize.minimize_scalar(lambda at: restricted_deviance(*fixed, np.exp(at)), (-2, 2))
    assert_allclose(fit.penalty, np.exp(best.x), rtol=1e-4)


def test_a_loaded_fit_keeps_its_options():
    fit = gk.ridge("mpg ~ wt + hp + qsec", CARS, scale=True, free=("wt", "hp"))
    fit.save(file := io.BytesIO())
    loaded = gk.load(io.BytesIO(file.getvalue()))
    assert str(loaded.summary()) == str(fit.summary())
    assert_allclose(loaded.update(data=CARS).coefficients, fit.coefficients)
    with pytest.raises(gk.DataError, match="training rows"):
        loaded.plot_path()


@pytest.mark.parametrize("penalty", [None, 0, 1e9])
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("hit", "binomial")])
def test_the_path_is_the_fit_at_each_penalty(response, family, penalty):
    options = {"family": family, "scale": True, "free": "o", "weights": "w"}
    fit = gk.ridge(f"{response} ~ x + year + o", simulated(90), penalty, **options)
    path = fit.path
    for size in path.index[::12]:
        assert_allclose(path.loc[size], fit.update(penalty=size).coefficients, 1e-4, 1e-9)
    assert abs(path["x"].iloc[0]) < 0.01 * abs(path["x"].iloc[-1])
    assert fit.penalty in path.index or penalty == 0
    lines = fit.plot_path(ax=Figure().subplots()).lines
    assert len(lines) == 3  # two coefficients, and the fit's penalty


def test_plot_draws_the_curve_of_one_variable():
    fit = gk.ridge("mpg ~ poly(wt, 3)", CARS, 0.1)
    wt, mpg = fit.plot(ax=Figure().subplots()).lines[-1].get_data()
    assert_allclose(mpg, fit.predict({"wt": wt}))
