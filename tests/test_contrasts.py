import random

import numpy as np
import pandas as pd
import pytest
from oracle import assert_close, reference
from scipy import sparse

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
