"""A frame of many short columns, whose floats are read together."""

import numpy as np
import pandas as pd
from oracle import assert_close

import glmkit as gk


def test_columns_read_together_are_those_read_one_by_one():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(150, 60))).add_prefix("x")
    frame = frame.astype({"x3": "float32", "x4": "Float64"})
    frame = frame.assign(n=rng.integers(9, size=150), g=["a", "b", "c"] * 50)
    frame.loc[7, "x9"] = np.nan
    columns = {name: column.copy() for name, column in frame.items()}
    formula = "x0 ~ . + I(x1^2)"
    fit, wanted = gk.lm(formula, frame), gk.lm(formula, columns)
    assert_close(fit.coefficients, wanted.coefficients)
    assert_close(fit.predict(frame.iloc[8:, ::-1]), wanted.predict()[7:])
    frame.iloc[:, 5:60] = 0.0
    assert_close(fit.update(". ~ . - x2").coefficients, wanted.update(". ~ . - x2").coefficients)
