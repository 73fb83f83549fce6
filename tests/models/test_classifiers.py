import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from classified import CARS, CASES, IRIS, fitted, named, simulated
from oracle import assert_close

import glmkit as gk

WITH_PROBABILITIES = [gk.lda, gk.qda, gk.naive_bayes, gk.multinom]
SMOOTH = [*WITH_PROBABILITIES, gk.ls_classifier]


@pytest.mark.parametrize("name", named("lda", "qda"))
def test_discriminants_match_mass(name):
    case, fit = CASES[name], fitted(CASES[name])
    assert_close(fit.prior, case["prior"])
    assert_close(fit.means, case["means"])
    assert_close(fit.predict(type="prob").iloc[case["places"]], case["prob"])
    if case["model"] == "lda":
        assert_close(fit.scaling.abs(), case["scaling"])


def test_lda_with_more_columns_than_rows_is_mass_and_warns(tmp_path):
    with pytest.warns(gk.SeparationWarning, match="determine .*carb"):
        fit = gk.lda("cyl ~ .", CARS.iloc[[*range(6), 26, 27, 28]])
    assert_close(fit.scaling.abs(), CASES["wide"]["scaling"])
    assert_close(fit.predict(CARS.iloc[6:12], type="prob"), CASES["wide"]["prob"])
    fit.save(tmp_path / "fit")
    assert "singular" in str(fit.summary())
    assert str(gk.load(tmp_path / "fit").summary()) == str(fit.summary())


def test_lda_does_not_guess_at_rows_that_break_a_collinearity():
    fit = gk.lda("cyl ~ wt + twice", CARS.assign(twice=2 * CARS.wt + 1))
    got = fit.predict({"wt": [3, 3], "twice": [7, 8]}, type="prob")
    assert_close(got.iloc[0], gk.lda("cyl ~ wt", CARS).predict({"wt": [3]}, type="prob"))
    assert got.iloc[1].isna().all()
    assert "no direction: twice" in str(fit.summary())


@pytest.mark.parametrize("name", named("naive_bayes"))
def test_naive_bayes_matches_e1071(name):
    case, fit = CASES[name], fitted(CASES[name])
    assert list(fit.tables) == list(case["tables"])
    for label, table in case["tables"].items():
        assert_close(fit.tables[label], table)
    assert_close(fit.predict(type="prob").iloc[case["places"]], case["prob"])


@pytest.mark.parametrize("model", ["lda", "qda"])
def test_summaries_are_what_mass_prints(model):
    def body(text):
        # The sign of a direction is free, and so is the room that it takes.
        return text[text.index("Prior") :].replace("-", " ").split()

    text = str(getattr(gk, model)("Species ~ .", IRIS).summary())
    assert body(text) == body(CASES["printed"][model])


@pytest.mark.parametrize("levels", [3, 8, 45])
@pytest.mark.parametrize("contrast", ["contr.treatment", "contr.sum"])
def test_covariances_over_many_blocks_are_numpys(levels, contrast):
    data, options = simulated(40_000, levels), {"contrasts": {"f": contrast}, "weights": "n"}
    formula = "y ~ a + f + b:f" if levels < 10 else "y ~ a + f"
    linear, quadratic = gk.lda(formula, data, **options), gk.qda(formula, data, **options)
    x, used = linear.model_matrix().iloc[:, 1:], data[data.n > 0]
    pooled = 0
    for label, rows in used.groupby("y"):
        covariance = np.cov(x.loc[rows.index].T, fweights=rows.n)
        assert_close(quadratic.covariance.loc[label], covariance)
        pooled += covariance * (rows.n.sum() - 1) / (used.n.sum() - 3)
    assert_close(linear.covariance, pooled)
    assert_close(linear.scaling.T @ linear.covariance @ linear.scaling, np.eye(2))


@pytest.mark.parametrize("rows", [300, 20_000])
def test_naive_bayes_tables_are_cross_tabulations(rows):
    data = simulated(rows, 7).assign(g=lambda d: (d.index % 6).astype(str))
    fit = gk.naive_bayes("y ~ ordered(f) + a + g + factor(n)", data)
    for label, column in {"ordered(f)": "f", "g": "g", "factor(n)": "n"}.items():
        assert_close(fit.tables[label], pd.crosstab(data.y, data[column], normalize="index"))


def test_two_class_lda_is_logistic_in_fishers_direction():
    fit = gk.lda("am ~ wt + hp", CARS, prior={1: 0.3, 0: 0.7})
    assert_close(fit.w, np.linalg.solve(fit.covariance, fit.means.loc[1] - fit.means.loc[0]))
    assert_close(
        fit.predict(type="prob")[1], 1 / (1 + np.exp(-CARS[["wt", "hp"]] @ fit.w - fit.w0))
    )
    assert fit.prior.tolist() == [0.7, 0.3]


@pytest.mark.parametrize("model", [gk.lda, gk.ls_classifier, gk.perceptron, gk.multinom])
@pytest.mark.parametrize("formula", ["am ~ wt + year + qsec", "am ~ 0 + wt + year + qsec"])
@pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")
def test_w_and_w0_give_the_difference_in_scores(model, formula):
    data = CARS.assign(year=CARS.hp / 10 + 2000)
    fit = model(formula, data)
    scores = fit.predict(type="score")
    assert_close(data[fit.w.index] @ fit.w + fit.w0, scores[1] - scores[0])


def test_three_classes_have_no_w():
    with pytest.raises(gk.GlmkitError, match="two classes"):
        _ = gk.lda("Species ~ .", IRIS).w


def test_least_squares_is_lm_on_each_indicator():
    data = simulated(200).assign(c=lambda d: d.a - d.b)
    fit = gk.ls_classifier("y ~ a + b + c + f", data, weights="n")
    for label in fit.classes:
        alone = gk.lm(f"as.numeric(y == {label}) ~ a + b + c + f", data, weights="n")
        assert_close(fit.coefficients.loc[label], alone.coefficients)
    new = data.head(2).assign(c=[data.c[0], 99.0])
    assert fit.predict(new).isna().tolist() == [False, True]


@pytest.mark.parametrize(("rows", "classes"), [(60, 2), (200, 4), (30_000, 2)])
def test_perceptron_separates_what_can_be_separated(rows, classes):
    data = simulated(rows)
    scores = data[["a", "b"]].to_numpy() @ np.random.default_rng(1).normal(size=(2, classes))
    data = data.assign(y=scores.argmax(axis=1), a=data.a * 1e-6, b=data.b * 1e3 + 1e9)
    fit = gk.perceptron("y ~ a + b + f", data)
    assert fit.converged
    assert (fit.predict() == data.y).all()


def test_perceptron_says_when_it_does_not_converge():
    xor = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [0, 1, 1, 0]}
    with pytest.warns(gk.ConvergenceWarning, match="in 30 passes"):
        fit = gk.perceptron("y ~ a + b", xor, passes=30)
    assert not fit.converged
    assert "did not converge" in str(fit.summary())
    assert gk.perceptron("y ~ a * b", xor).converged


@pytest.mark.parametrize("model", [*SMOOTH, gk.perceptron])
@pytest.mark.filterwarnings("ignore::glmkit.ConvergenceWarning")
def test_weights_are_repeated_rows(model):
    data, options = simulated(150), {"passes": 20} if model is gk.perceptron else {}
    weighted = model("y ~ a + b + f", data, weights="n", subset="a < 1.5", **options)
    repeated = model(
        "y ~ a + b + f", data.loc[data.index.repeat(data.n)].query("a < 1.5"), **options
    )
    assert_close(weighted.predict(data, "score"), repeated.predict(data, "score"))
    assert weighted.confusion().to_frame().equals(repeated.confusion().to_frame())
    new = data[::2]
    assert str(weighted.confusion(new)) == str(repeated.confusion(new.loc[new.index.repeat(new.n)]))
    assert str(weighted.confusion(new, weights=1)) == str(repeated.confusion(new))


@pytest.mark.parametrize("model", SMOOTH)
def test_origins_and_units_change_nothing(model):
    data = simulated(300).assign(a=lambda d: (d.a * 1024).round() / 1024)
    wild = data.assign(a=data.a + 2.0**40, b=data.b * 1e-60)
    kind = "score" if model is gk.ls_classifier else "prob"
    want = model("y ~ a + b + f", data).predict(type=kind)
    assert_close(model("y ~ a + b + f", wild).predict(wild, kind), want)


@pytest.mark.parametrize("model", [gk.lda, gk.qda, gk.multinom, gk.ls_classifier])
def test_nearly_collinear_columns_keep_their_digits(model):
    data, kind = simulated(300), "score" if model is gk.ls_classifier else "prob"
    want = model("y ~ a + b + f", data).predict(type=kind)
    assert_close(model("y ~ a + I(a + b * 1e-6) + f", data).predict(type=kind), want, rtol=1e-6)


@pytest.mark.parametrize("model", SMOOTH)
def test_missing_rows_stay_missing(model):
    data = simulated(100)
    fit = pickle.loads(pickle.dumps(model("y ~ a + f", data)))
    new = data.iloc[[5, 3, 9]].assign(a=[0.5, np.nan, 1.0])
    for kind in ("class", "score"):
        predicted = pd.DataFrame(fit.predict(new, kind))
        assert predicted.index.tolist() == [5, 3, 9]
        assert predicted.isna().all(axis=1).tolist() == [False, True, False]
    assert fit.confusion(new).to_frame().to_numpy().sum() == 2
    assert "missing value: 1" in str(fit.confusion(new))
    assert fit.predict(new.head(0)).empty


@pytest.mark.parametrize(
    "labels",
    [
        [3, 7],
        [0.0, 1.0],
        [False, True],
        ["no", "yes"],
        pd.array([3, 7], dtype="Int8"),
        pd.Categorical(["z", "a"], categories=["z", "unused", "a"], ordered=True),
        pd.to_datetime(["2020-01-01", "2021-01-01"]),
    ],
)
def test_labels_keep_their_type(labels):
    y = pd.Series(labels).iloc[[0, 0, 0, 1, 1, 1]].reset_index(drop=True)
    fit = gk.lda("y ~ x", pd.DataFrame({"y": y, "x": [1, 2, 3, 11, 12, 13]}))
    pd.testing.assert_series_equal(fit.predict(), y, check_names=False)
    assert fit.classes == list(labels)
    assert fit.predict({"x": [np.nan, 12]}).dropna().tolist() == [labels[1]]


def test_confusion_is_a_cross_tabulation():
    fit = gk.lda("Species ~ Sepal.Width", IRIS)
    want = pd.crosstab(IRIS.Species, fit.predict()).to_numpy()
    assert (fit.confusion(IRIS).to_frame().to_numpy() == want).all()
    assert f"({want.trace()} of 150)" in str(fit.confusion())
    with pytest.raises(gk.GlmkitError, match="'rose'"):
        fit.confusion(IRIS.assign(Species="rose"))


def test_data_read_in_batches_gives_the_same_classes():
    polars = pytest.importorskip("polars")
    data = simulated(200).assign(y=lambda d: "c" + d.y.astype(str))
    lazy = polars.DataFrame({name: data[name].tolist() for name in "aby"}).lazy()
    for model in SMOOTH:
        fit, want = model("y ~ a + b", lazy), model("y ~ a + b", data)
        assert fit.predict(lazy).collect()["class"].to_list() == want.predict().tolist()
        assert str(fit.confusion(lazy)) == str(want.confusion())


BAD = IRIS.assign(
    flat=0.1,
    code=IRIS.Species.cat.codes * 0.1 + 5,
    partly=np.where(IRIS.Species == "versicolor", 0.3, IRIS["Sepal.Width"]),
    twice=IRIS["Sepal.Length"] * 2 + 1e4,
    x=IRIS["Sepal.Length"],
)


@pytest.mark.parametrize(
    ("model", "formula", "options", "message"),
    [
        (gk.lda, "Species ~ x", {"subset": "Species == 'setosa'"}, "one class, 'setosa'"),
        (gk.lda, "Species ~ x + flat", {}, "flat is constant"),
        (gk.lda, "Species ~ x + code", {}, "code is constant"),
        (gk.lda, "Species ~ x + factor(code)", {}, r"factor\(code\)5.1.* are constant"),
        (gk.lda, "Species ~ x", {"subset": np.arange(150) % 50 == 0}, "one row each"),
        (gk.lda, "Species ~ 1", {}, "one predictor"),
        (gk.lda, "Species ~ x", {"weights": np.full(150, 0.01)}, "Weights count rows"),
        (gk.lda, "Species ~ x", {"prior": [0.5, 0.5]}, "each of setosa"),
        (gk.lda, "Species ~ x", {"prior": [0.5, 0.5, 0.5]}, "sum to 1"),
        (gk.lda, "Species ~ x", {"method": "t"}, "'mle'"),
        (gk.qda, "Species ~ x + partly", {}, "'versicolor', partly is constant"),
        (gk.qda, "Species ~ x + twice", {}, "'setosa', twice is collinear"),
        (gk.qda, "Species ~ x", {"subset": np.arange(150) < 101}, "'virginica' has too few"),
        (gk.naive_bayes, "Species ~ x", {"subset": np.arange(150) < 101}, "'virginica' has too"),
        (gk.naive_bayes, "Species ~ partly", {}, "partly is constant within class 'versicolor'"),
        (gk.naive_bayes, "Species ~ x * partly", {}, "interaction x:partly"),
        (gk.naive_bayes, "Species ~ x", {"laplace": -1}, "laplace"),
        (gk.perceptron, "Species ~ x", {"passes": 0}, "passes"),
        (gk.multinom, "x ~ partly", {}, "x has 35 different values"),
        (gk.multinom, "Species ~ x + offset(flat)", {}, "offset"),
    ],
)
def test_errors_name_the_class_or_column(model, formula, options, message):
    with warnings.catch_warnings(action="error"), pytest.raises(gk.GlmkitError, match=message):
        model(formula, BAD, **options)


def test_a_model_without_probabilities_says_so():
    with pytest.raises(gk.GlmkitError, match="ls_classifier gives no probabilities"):
        gk.ls_classifier("Species ~ .", IRIS).predict(type="prob")


@pytest.mark.parametrize(
    ("formula", "chosen", "labels"),
    [
        ("am ~ factor(cyl) + log(hp) + wt", {}, ("hp", "wt")),
        ("am ~ factor(cyl) + log(hp) + wt", {"y": "cyl"}, ("hp", "cyl")),
        ("am ~ wt", {}, ("wt", "am")),
    ],
)
def test_plot_shows_every_row_in_the_chosen_plane(formula, chosen, labels):
    ax = pytest.importorskip("matplotlib.figure").Figure().subplots()
    assert gk.lda(formula, CARS).plot(**chosen, ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == labels
    assert sorted(ax.collections[-1].get_offsets()[:, 0]) == sorted(CARS[labels[0]])


@pytest.mark.parametrize("model", [gk.lda, gk.qda, gk.kernel_lda])
def test_a_prior_may_cover_a_class_without_rows(model):
    iris, two = gk.dataset("iris"), "Species != 'setosa'"
    named = {"virginica": 0.4, "setosa": 0.5, "versicolor": 0.1}
    wanted = model("Species ~ .", iris, subset=two, prior=[0.2, 0.8]).predict(type="score")
    for data, subset in ((iris.iloc[50:], None), (iris.astype({"Species": str}), two)):
        for prior in (named, [0.5, 0.1, 0.4]):
            fit = model("Species ~ .", data, subset=subset, prior=prior)
            assert_close(fit.prior, [0.2, 0.8])
            assert_close(fit.predict(type="score"), wanted)
    with pytest.raises(gk.GlmkitError, match="no probability"):
        model("Species ~ .", iris, subset=two, prior=[1, 0, 0])


def test_a_prior_for_a_class_that_streamed_rows_leave_out():
    lazy = pytest.importorskip("polars").from_pandas(CARS).lazy()
    fit = gk.lda("cyl ~ wt", lazy, subset="cyl != 6", prior=[0.1, 0.5, 0.4])
    assert_close(fit.prior, [0.2, 0.8])


@pytest.mark.parametrize("model", [gk.lda, gk.qda, gk.naive_bayes, gk.multinom])
def test_probs_is_prob(model):
    fit = model("am ~ wt", CARS)
    assert fit.predict(type="probs").equals(fit.predict(type="prob"))
