"""Support vector machines against e1071 and against geometry."""

import sys

import numpy as np
import pandas as pd
import pytest
from oracle import assert_close, reference
from scipy.optimize import linprog

import glmkit as gk
from glmkit.kernels import Gaussian, Linear, Polynomial
from glmkit.models.svm import machines as margins

KERNELS = {
    "default": None,
    "linear": Linear(),
    "gaussian 2": Gaussian(2),
    "polynomial": Polynomial(2, offset=1),
}
XOR = {"a": [-1, -1, 1, 1], "b": [-1, 1, -1, 1], "t": [1, 0, 0, 1]}


def clouds(rows, gap, seed=0):
    random = np.random.default_rng(seed)
    t = np.arange(rows) % 3 == 0
    a, b = random.normal(size=(2, rows))
    return pd.DataFrame({"a": a + gap * t, "b": b, "t": t})


@pytest.mark.parametrize("name", reference("kernels"))
def test_matches_e1071(name):
    case = reference("kernels")[name]
    data, kernel = gk.dataset(case["data"]), KERNELS[case["kernel"]]
    codings = {"factor(cyl)": "treatment", "ordered(gear)": "poly", "I(vs == 1)": "treatment"}
    options = {"contrasts": codings} if name == "factors" else {}
    fit = gk.svm(case["formula"], data, kernel, cost=case["cost"], scale=case["scale"], **options)
    assert list(fit.support_vectors) == case["columns"]
    # Equal rows can share a coefficient in any way.
    assert len(fit.support_vectors.drop_duplicates()) == case["support"]
    assert fit.confusion().to_frame().sum().tolist() == case["counts"]
    ours = fit.decision_values().iloc[case["rows"]]
    for pair, want in zip(case["pairs"], case["decisions"], strict=True):
        got = ours[pair] if pair in ours else -ours["/".join(pair.split("/")[::-1])]
        assert_close(got, want, atol=2e-3)


@pytest.mark.parametrize("scale", [True, False])
def test_the_margin_is_in_the_standardised_space_and_w_in_the_datas(scale):
    data = clouds(60, 2).assign(b=lambda rows: 10 * rows.b + 50)
    fit, x = gk.svm("t ~ a + b", data, Linear(), 3, scale=scale), data[["a", "b"]]
    assert_close(x @ fit.w + fit.w0, fit.decision_values())
    assert_close(fit.margin, 1 / np.linalg.norm(fit.w * (x.std() if scale else 1)))
    assert ("standard deviations" in str(fit.summary())) == scale


def test_there_is_a_hard_margin_just_when_a_linear_program_parts_the_classes():
    random = np.random.default_rng(0)
    for case in range(40):
        x = random.normal(size=(random.integers(20, 250), random.integers(1, 6)))
        t = x[:, 0] + random.normal(0, 0.03 * (case % 2), len(x)) > 0
        sides = np.column_stack([x, np.ones(len(x))]) * np.where(t, -1, 1)[:, None]
        if linprog(0 * sides[0], sides, -np.ones(len(x)), bounds=(None, None)).success:
            fit = gk.svm("t ~ x", {"t": t, "x": x}, Linear(), np.inf)
            assert_close((-sides @ [*fit.w, fit.w0]).min(), 1, rtol=1e-3)
        else:
            with pytest.raises(gk.GlmkitError, match="cannot be separated"):
                gk.svm("t ~ x", {"t": t, "x": x}, Linear(), np.inf)


def test_hard_margin_is_half_the_gap():
    data = {"a": [0, 0, -3, 2, 7], "b": [-1, 1, 0, 0, 4], "t": list("nnnpp")}
    fit = gk.svm("t ~ a + b", data, Linear(), cost=np.inf, scale=False)
    assert_close([fit.margin, *fit.w, fit.w0], [1, 1, 0, -1], atol=1e-6)
    assert fit.support_vectors.index.tolist() == [0, 1, 3]


def test_hard_margin_of_xor():
    fit = gk.svm("t ~ a + b", XOR, Polynomial(2, offset=1), cost=np.inf, scale=False)
    assert fit.margin == pytest.approx(2**0.5)
    assert fit.decision_values({"a": [2], "b": [3]}).iloc[0, 0] == pytest.approx(6)


@pytest.mark.parametrize("kernel", [Linear(), Gaussian(1), Polynomial(2, offset=1)])
@pytest.mark.parametrize("rank", [None, 30])
def test_hard_margin_is_the_limit_of_large_costs(kernel, rank):
    data = clouds(600, 8)
    hard, soft = (gk.svm("t ~ .", data, kernel, cost=c, rank=rank) for c in (np.inf, 1e5))
    assert hard.margin == pytest.approx(soft.margin, rel=1e-3)
    assert_close(hard.decision_values(), soft.decision_values(), atol=5e-3)


def test_a_thin_margin_is_found():
    data = {"x": [0, 1, 1.001, 2], "t": [0, 0, 1, 1]}
    fit = gk.svm("t ~ x", data, Linear(), cost=np.inf, scale=False)
    assert fit.margin == pytest.approx(5e-4, rel=1e-5)


@pytest.mark.parametrize("kernel", [Linear(), Gaussian(), Polynomial(3)])
def test_overlapping_classes_have_no_hard_margin(kernel):
    with pytest.raises(gk.GlmkitError, match="'versicolor' and 'virginica' cannot be separated"):
        gk.svm("Species ~ Petal.Length", gk.dataset("iris"), kernel + Linear(), cost=np.inf)


def test_w_is_in_the_units_of_the_data():
    fit = gk.svm("am ~ wt + hp + factor(cyl)", gk.dataset("mtcars"), Linear())
    assert_close(fit.model_matrix() @ fit.w + fit.w0, fit.predict(type="score")[1])
    assert not hasattr(gk.svm("am ~ wt", gk.dataset("mtcars")), "w")


def test_weights_count_rows():
    data = clouds(60, 1).assign(n=np.arange(60) % 4)
    options = {"kernel": Gaussian(1), "scale": False}
    weighted = gk.svm("t ~ a + b", data, weights="n", **options)
    repeated = gk.svm("t ~ a + b", data.loc[data.index.repeat(data.n)], **options)
    assert_close(weighted.decision_values(data), repeated.decision_values(data), atol=2e-3)


def test_full_rank_is_exact():
    iris = gk.dataset("iris")
    exact, full = gk.svm("Species ~ .", iris), gk.svm("Species ~ .", iris, rank=150)
    assert_close(full.decision_values(), exact.decision_values(), atol=2e-3)


def test_the_solver_for_many_rows_agrees_with_libsvm(monkeypatch):
    data = clouds(2000, 2)
    small = gk.svm("t ~ .", data, rank=40)
    monkeypatch.setattr(margins, "MAX_EXACT_ROWS", 100)
    large = gk.svm("t ~ .", data, rank=40)
    assert (small.predict() == large.predict()).mean() > 0.995
    assert large.margin == pytest.approx(small.margin, rel=0.05)


def test_missing_rows_have_no_class():
    fit = gk.svm("Species ~ Petal.Length", gk.dataset("iris"))
    assert fit.predict({"Petal.Length": [1, None]}).isna().tolist() == [False, True]


def test_stopping_early_warns(monkeypatch):
    monkeypatch.setattr(margins, "_MOST_STEPS", 3)
    with pytest.warns(gk.ConvergenceWarning, match="cost="):
        assert not gk.svm("t ~ .", clouds(100, 1)).converged


def test_without_scikit_learn_the_error_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(gk.GlmkitError, match="pip install scikit-learn"):
        gk.svm("t ~ .", XOR)


@pytest.mark.parametrize("cost", [0, -1, -np.inf, np.nan, "big"])
def test_bad_costs(cost):
    with pytest.raises(gk.GlmkitError, match=f"cost.*{cost}"):
        gk.svm("t ~ .", XOR, cost=cost)
