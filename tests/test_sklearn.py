"""The scikit-learn estimators, against its own models and its own checks."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from every_model import DATA, MIXED, MODELS, fit_of, response
from oracle import assert_close
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import glmkit as gk
from glmkit.sklearn import FormulaClassifier, FormulaRegressor

X, Y = DATA[["x", "z", "g"]], DATA["size"]
NUMBERS = DATA[["x", "z"]]
DUMMIES = pd.get_dummies(X, drop_first=True, dtype=float)
# scikit-learn 1.10 renamed the penalty.
NO_PENALTY = {"alpha": 0} if "alpha" in LogisticRegression().get_params() else {"C": np.inf}
LOGISTIC = LogisticRegression(tol=1e-9, **NO_PENALTY)


def excluded(estimator):
    if estimator.model == "ridge":
        return {}
    reason = "it fits 30 columns to 15 rows, and without a penalty other rows cannot be estimated"
    return {"check_sample_weight_equivalence_on_dense_data": reason}


# One check takes x0 itself as the response, which a bare `.` would refuse.
@parametrize_with_checks(
    [
        FormulaRegressor("~ x0 + ."),
        FormulaRegressor("~ x0 + .", "ridge", penalty=0.01),
        FormulaClassifier("~ ."),
        FormulaClassifier("~ .", "ridge", penalty=0.1),
        FormulaClassifier("~ .", "multinom"),
    ],
    expected_failed_checks=excluded,
)
@pytest.mark.filterwarnings("ignore::glmkit.errors.SeparationWarning")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", [model for model in MODELS if response(model)])
def test_every_model_predicts_as_its_fit_does(model):
    fit, y = fit_of(model, weights="n"), DATA[response(model)]
    kind = FormulaClassifier if hasattr(fit, "classes") else FormulaRegressor
    options = {name: value for name, value in fit._call.options.items() if value is not None}
    formula, X = (fit.formula, DATA) if model in MIXED else ("~ .", DATA[["x", "z", "g"]])
    found = clone(kind(formula, model, **options)).fit(X, y, DATA["n"])
    found = pickle.loads(pickle.dumps(found))
    assert type(found.fit_) is type(fit)
    if kind is FormulaRegressor:
        assert_close(found.predict(X), fit.predict(X, "response"))
        return
    assert found.predict(X).tolist() == fit.predict(X).tolist()
    assert hasattr(found, "predict_proba") != isinstance(fit, gk.ScoreFit | gk.SvmFit)
    if hasattr(found, "predict_proba"):
        assert_close(found.predict_proba(X), fit.predict(X, "prob"))


@pytest.mark.parametrize(
    ("ours", "theirs", "y"),
    [
        (FormulaRegressor("~ .", "lm"), LinearRegression(), Y),
        (
            FormulaRegressor("~ .", family="poisson"),
            PoissonRegressor(alpha=0, tol=1e-9),
            DATA["count"],
        ),
        (FormulaClassifier("~ ."), LOGISTIC, Y > 0),
        (FormulaClassifier("~ .", "multinom"), LOGISTIC, DATA["kind"]),
    ],
)
def test_out_of_fold_predictions_are_scikit_learns(ours, theirs, y):
    method = "predict_proba" if hasattr(ours, "predict_proba") else "predict"
    options = {"cv": 3, "method": method, "params": {"sample_weight": DATA["n"]}}
    wanted = cross_val_predict(theirs, DUMMIES, y, **options)
    assert_close(cross_val_predict(ours, X, y, **options), wanted, 1e-4)


def test_a_search_over_formulas_and_options_in_a_pipeline_on_two_processes():
    steps = make_pipeline(StandardScaler(), FormulaRegressor("~ x", "ridge"))
    grid = {"formularegressor__formula": ["~ z", "~ ."], "formularegressor__penalty": [1, 300]}
    search = GridSearchCV(steps.set_output(transform="pandas"), grid, cv=3, n_jobs=2)
    wanted = [
        cross_val_score(
            make_pipeline(StandardScaler(), Ridge(penalty)), DATA[names], Y, cv=3
        ).mean()
        for names in (["z"], ["x", "z"])
        for penalty in (1, 300)
    ]
    assert_close(search.fit(NUMBERS, Y).cv_results_["mean_test_score"], wanted)
    assert search.best_estimator_[-1].fit_.formula == "y ~ x + z"
    assert "penalty" not in steps[-1].get_params()


def test_weights_are_routed():
    with sklearn.config_context(enable_metadata_routing=True):
        scores = [
            cross_val_score(
                model.set_fit_request(sample_weight="n").set_score_request(sample_weight="n"),
                NUMBERS,
                Y,
                params={"n": DATA["n"]},
            )
            for model in (FormulaRegressor("~ ."), LinearRegression())
        ]
    assert_close(*scores)


def test_rows_match_by_position_and_x_is_not_changed():
    frame = DATA.set_axis(DATA.index[::-1] // 2).assign(size=0.0)
    model = FormulaRegressor("size ~ x + g").fit(frame, Y, DATA["n"])
    assert_close(model.fit_.coefficients, gk.lm("size ~ x + g", DATA, weights="n").coefficients)
    assert not frame["size"].any()


@pytest.mark.parametrize("make", [pl.from_pandas, pa.table])
def test_other_frames(make):
    model = FormulaClassifier("~ .", "lda").fit(make(X), DATA["kind"])
    assert_close(model.predict_proba(make(X)), gk.lda("kind ~ x + z + g", DATA).predict(X, "prob"))


def test_columns_are_found_by_name_or_else_by_position():
    model = FormulaRegressor("size ~ .").fit(DATA[["size", "x", "z"]], Y)
    wanted = gk.lm("size ~ x + z", DATA).fitted_values
    assert model.feature_names_in_.tolist() == ["size", "x", "z"]
    assert_close(model.predict(DATA[["z", "spare", "x"]]), wanted)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_close(model.predict(DATA[["size", "x", "z"]].to_numpy()), wanted)
    with pytest.raises(gk.FormulaError, match="no column 'z'"):
        model.predict(DATA[["x"]])
    model.set_params(formula="~ x0 + x1").fit(NUMBERS.to_numpy(), Y)
    assert not hasattr(model, "feature_names_in_")
    assert_close(model.predict(NUMBERS.to_numpy()), wanted)


def test_a_column_called_y_is_a_predictor():
    model = FormulaRegressor("~ .").fit(NUMBERS.rename(columns={"z": "y"}), Y)
    assert_close(model.fit_.coefficients, gk.lm("size ~ x + z", DATA).coefficients)


def test_a_response_may_have_a_predictors_name_by_chance():
    y = (Y + DATA["x"]).rename("x")
    assert_close(
        FormulaRegressor("~ .").fit(NUMBERS, y).predict(NUMBERS),
        LinearRegression().fit(NUMBERS, y).predict(NUMBERS),
    )


def test_a_transformed_response_leaves_its_column_out():
    frame = NUMBERS.assign(amount=np.exp(Y))
    model = TransformedTargetRegressor(
        FormulaRegressor("amount ~ ."), func=np.log, inverse_func=np.exp
    )
    wanted = np.exp(gk.lm("size ~ x + z", DATA).fitted_values)
    assert_close(model.fit(frame, frame["amount"]).predict(frame), wanted)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (FormulaRegressor("~ ."), Y.to_numpy(), "takes in size"),
        (FormulaRegressor("y ~ ."), 2 * Y, "takes in size"),
        (FormulaClassifier("~ .", "lda"), DATA["kind"].tolist(), "takes in kind"),
        (FormulaClassifier("~ ."), DATA["kind"] == "p", "takes in kind"),
        (FormulaRegressor("log(size) ~ x"), Y, "can only name it"),
        (FormulaRegressor("size ~ ave(size, g)"), Y, "reads size, which is the response"),
        (FormulaRegressor("~ x + y"), Y, "reads y, which is the response"),
        (FormulaRegressor("size ~ x", offset="size / 2"), Y, "reads size"),
        (FormulaRegressor("~ DATA$x"), Y, "reads only X"),
        (FormulaRegressor("~ x", weights="DATA$n"), Y, "reads only X"),
        (FormulaRegressor("~ x + Y"), Y, "no column 'Y'"),
        (FormulaRegressor("~ x", offset=DATA["z"]), Y, "offset must be an R expression"),
        (FormulaRegressor("~ x", "ridge", penalti=1), Y, "Did you mean 'penalty'"),
        (FormulaRegressor("~ x", data=DATA), Y, "no option 'data'"),
        (FormulaRegressor("~ x", "anova"), Y, "model must name"),
        (FormulaRegressor("~ x", unseen="zero"), Y, "unseen must be"),
        (FormulaRegressor("~ x", "lda"), Y, "use FormulaClassifier"),
        (FormulaClassifier("~ x", "lm"), Y > 0, "use FormulaRegressor"),
        (FormulaClassifier("~ x", family="poisson"), Y > 0, "binomial family"),
        (FormulaClassifier("~ x"), DATA["kind"], "multinom"),
    ],
)
def test_what_could_leak_or_mislead_is_refused(model, y, message):
    with pytest.raises(gk.GlmkitError, match=message):
        model.fit(DATA, y)


def test_two_sets_of_weights_are_refused():
    with pytest.raises(gk.OptionError, match="not both"):
        FormulaRegressor("~ x", weights="n").fit(DATA, Y, DATA["n"])


def test_no_row_is_lost_in_silence():
    holed = NUMBERS.assign(z=DATA["z"].mask(DATA.index % 50 == 1))
    with pytest.raises(gk.DataError, match=r"3 of the rows have a missing value \(NaN\) in z"):
        FormulaRegressor("~ .").fit(holed, Y)
    assert (
        make_pipeline(SimpleImputer(), FormulaRegressor("~ .")).fit(holed, Y)[-1].fit_.nobs == 150
    )
    model = FormulaRegressor("~ .", subset="complete.cases(x, z)").fit(holed, Y)
    with pytest.raises(gk.DataError, match="no prediction for rows 1, 51, 101"):
        model.predict(holed)
    assert np.isnan(model.set_params(unseen="nan").predict(holed)).sum() == 3


def test_unseen_levels():
    new, fit = X.head(2).assign(g=["a", "new"]), gk.multinom("kind ~ x + z + g", DATA)
    model = FormulaClassifier("~ .", "multinom").fit(X, DATA["kind"])
    with pytest.raises(gk.DataError, match="unseen="):
        model.predict(new)
    assert model.set_params(unseen="nan").predict(new).tolist() == [fit.predict(new[:1])[0], None]
    got = model.set_params(unseen="average").predict_proba(new)
    assert_close(got, fit.predict(new, "prob", unseen="average"))


def test_classes_keep_scikit_learns_order_and_their_columns():
    y = DATA["kind"].map({"p": "b", "q": "C", "r": "a"}).astype(pd.CategoricalDtype(list("baC")))
    model = FormulaClassifier("~ .", "lda").fit(X, y, y != "a")
    wanted = gk.lda("kind ~ x + z + g", DATA, subset="kind != 'r'").predict(X, "prob")
    assert model.classes_.tolist() == ["C", "a", "b"]
    assert_close(model.predict_proba(X), wanted.assign(r=0)[["q", "r", "p"]])


def test_the_decision_is_the_log_odds_under_any_link():
    model = FormulaClassifier("~ x", link="cloglog").fit(X, np.where(Y > 0, "up", "down"))
    chance = gk.glm("size > 0 ~ x", DATA, "binomial", link="cloglog").fitted_values
    assert_close(model.decision_function(X), np.log(chance / (1 - chance)))
    assert ((model.predict(X) == "up") == (chance > 0.5)).all()


def test_scikit_learn_is_optional():
    code = "import sys; sys.modules['sklearn'] = None; from glmkit import *; import glmkit.sklearn"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "MissingPackageError: glmkit.sklearn needs scikit-learn" in run.stderr
