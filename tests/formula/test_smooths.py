import numpy as np
import pandas as pd
import pytest
from oracle import assert_close, reference
from smoothed import encoded, matrix, penalty

from glmkit.formula.smooths.penalties import smooths_of

CASES = dict(reference("smooths"))


def frame_of(columns):
    return pd.DataFrame(columns).astype({"o": pd.CategoricalDtype(list("abc"), ordered=True)})


ROWS, NEW = frame_of(CASES.pop("data")), frame_of(CASES.pop("new"))


@pytest.mark.parametrize("side", CASES)
def test_fixed_strengths_give_mgcvs_fit(side):
    want = CASES[side]
    data = encoded(f"y ~ {side}", ROWS, want["knots"])
    smooths, x, y = smooths_of(data.design), matrix(data, ROWS), ROWS.y.to_numpy()
    assert [smooth.label for smooth in smooths] == want["labels"]
    assert (data.design.size, data.design.names[-1]) == (want["size"], want["last"])
    diagonal = penalty(data, want["sp"])
    curvature = x.T @ x + np.diag(diagonal)
    coef, edf = np.linalg.solve(curvature, x.T @ y), np.diag(np.linalg.solve(curvature, x.T @ x))
    assert_close([edf[smooth.span].sum() for smooth in smooths], want["edf"], 1e-6)
    assert_close(matrix(data, NEW) @ coef, want["predicted"], 1e-6)
    assert_close(coef[0], want["intercept"], 1e-6)
    determinants = np.linalg.slogdet(curvature)[1] - np.log(diagonal[diagonal > 0]).sum()
    constant = (len(y) - np.sum(diagonal == 0)) * np.log(2 * np.pi)
    assert_close((y @ (y - x @ coef) + determinants + constant) / 2, want["score"], 1e-8)
