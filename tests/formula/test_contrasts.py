import random

import numpy as np
import pandas as pd
import pytest
from oracle import assert_close, reference
from scipy import sparse

import glmkit as gk
from glmkit.errors import DataError, LimitError, OptionError
from glmkit.formula.collation import level_label, sort_levels
from glmkit.formula.contrasts import Contrast, contrast_matrix
from glmkit.formula.values import Factor

R = reference("terms")


def coded(spec, levels="abcd", ordered=False):
    return contrast_matrix(spec, Factor(np.arange(len(levels)), tuple(levels), ordered), "f")


@pytest.mark.parametrize(
    ("spec", "case"),
    [
        ("contr.sum", "contr.sum"),
        ("helmert", "contr.helmert"),
        ("contr.SAS", "contr.SAS"),
        (Contrast("contr.treatment", 2), "base"),
        (Contrast("treatment", "b"), "base"),
        (np.array([3, -1, -1, 0]), "partial"),
    ],
)
def test_contrasts_are_rs(spec, case):
    matrix, suffixes = coded(spec)
    assert_close(matrix, R["contrasts"][case]["matrix"])
    assert list(suffixes) == R["contrasts"][case]["suffixes"]


def test_defaults():
    assert coded(None, (4.0, 1e5, 0.5)) == (None, ("1e+05", "0.5"))
    matrix, suffixes = coded(None, "abcdefg", ordered=True)
    assert_close(matrix, R["contrasts"]["contr.poly"]["matrix"])
    assert list(suffixes) == R["contrasts"]["contr.poly"]["suffixes"]


COUNTS = pd.DataFrame({"g": list("AABBCC"), "n": [0, 0, 2, 1, 4, 3]})
COUNTS["o"] = pd.Categorical(COUNTS.g, ordered=True)
STEPS = {"B-A": 1.5, "C-B": 2}


@pytest.mark.parametrize(
    ("term", "spec", "want"),
    [
        ("g", np.eye(3), {"1": -3.5, "2": -2, "3": np.nan}),
        ("g", pd.DataFrame({"a": [-1, 0, 1]}), {"a": 1.75}),
        ("g", [-1, 0, 1], {"1": 1.75, "2": 0.2041241}),
        ("g", "contr.sdif", STEPS),
        ("C(g, full)", None, {"1": -3.5, "2": -2}),
        ("C(g, full, 3)", None, {"1": -3.5, "2": -2, "3": np.nan}),
        ("C(g, cbind(c(-1, 0, 1)))", None, {"1": 1.75, "2": 0.2041241}),
        ("C(g, contr.sdif)", None, STEPS),
        ("C(g, MASS::contr.sdif)", None, STEPS),
        ("C(g, MASS::contr.sdif(3))", None, {"2-1": 1.5, "3-2": 2}),
        ("C(o, how.many = 1)", None, {".L": 2.474874}),
    ],
)
def test_a_fit_has_rs_columns(term, spec, want):
    contrasts = None if spec is None else {term: spec}
    fit = gk.lm(f"n ~ {term}", COUNTS, contrasts=contrasts, context={"full": np.eye(3)})
    assert fit.coefficients.index[1:].tolist() == [term + suffix for suffix in want]
    np.testing.assert_allclose(fit.coefficients.iloc[1:], list(want.values()), rtol=1e-6)


def test_successive_differences_are_centred():
    assert_close(coded("contr.sdif")[0][:, :2].T * 4, [[-3, 1, 1, 1], [-2, -2, 2, 2]])


def test_c_gives_an_ordered_factor_a_coefficient_for_each_level():
    assert_close(gk.lm("n ~ C(o)", COUNTS).coefficients[["C(o)B", "C(o)C"]], [1.5, 3.5])
    assert_close(gk.lm("n ~ C(o, base = 2)", COUNTS).coefficients, [1.5, -1.5, 2])


@pytest.mark.parametrize("columns", [2, 60])
def test_a_matrix_on_many_levels_keeps_its_columns(columns, tmp_path):
    rng = np.random.default_rng(0)
    codes, y, matrix = np.arange(600) % 60, rng.normal(size=600), np.eye(60)[:, :columns]
    data = {"g": pd.Categorical(codes), "y": y}
    fit = gk.lm("y ~ g", data, contrasts={"g": matrix})
    x = np.column_stack([np.ones(600), matrix[codes]])
    assert len(fit.coefficients) == columns + 1
    fit.save(tmp_path / "fit")
    assert_close(gk.load(tmp_path / "fit").predict(data), x @ np.linalg.lstsq(x, y)[0], atol=1e-9)


def test_polynomials_stay_orthonormal():
    matrix, _ = coded("poly", range(95))
    assert_close(matrix.T @ matrix, np.eye(94), atol=1e-12)


def test_a_frame_names_the_columns_and_is_matched_by_level():
    frame = pd.DataFrame({"low": [0, 1, -1], "high": [2, -1, -1]}, index=["c", "b", "a"])
    matrix, suffixes = coded(frame, "abc")
    assert matrix.tolist() == [[-1, -1], [1, -1], [0, 2]]
    assert suffixes == ("low", "high")


@pytest.mark.parametrize(("spec", "last"), [("sum", -9999), ("SAS", 0)])
def test_many_levels_are_sparse(spec, last):
    matrix, _ = coded(spec, range(10_000))
    assert sparse.issparse(matrix)
    assert (matrix @ np.ones(9999)).tolist() == [1] * 9999 + [last]


@pytest.mark.parametrize(
    ("spec", "levels", "error", "message"),
    [
        ("contr.some", "abc", OptionError, "contr.sum"),
        (Contrast("treatment", "z"), "abc", OptionError, "'z'"),
        (np.eye(2), "abc", OptionError, "2 rows"),
        (np.ones(3), "abc", OptionError, "singular"),
        (len, "abc", OptionError, "matrix"),
        (None, "a", DataError, "only the level 'a'"),
        ("poly", range(96), LimitError, "95"),
        ("helmert", range(10_000), LimitError, "Helmert"),
    ],
)
def test_errors(spec, levels, error, message):
    with pytest.raises(error, match=message):
        coded(spec, levels)


@pytest.mark.parametrize("alphabet", ["ascii", "unicode"])
def test_text_sorts_as_in_r(alphabet):
    want = R["sorted"][alphabet]
    levels = random.Random(1).sample(want, len(want))
    assert [levels[i] for i in sort_levels(levels)] == want


def test_numbers_sort_by_size_and_print_as_in_r():
    assert sort_levels([10, 9.5, -1]) == [2, 1, 0]
    assert [level_label(float(x)) for x in R["labels"]["numbers"]] == R["labels"]["text"]
    assert [level_label(x) for x in (100000, True, -0.0)] == ["100000", "TRUE", "0"]
