"""Values that R gave, as written by the scripts in reference/."""

import json
from functools import cache
from pathlib import Path

import numpy as np


@cache
def reference(topic):
    cases = json.loads((Path(__file__).parent / "reference" / f"{topic}.json").read_text("utf-8"))
    return {name: case for name, case in cases.items() if name != "r_version"}


def numbers(values):
    """R's numbers, in which NA, NaN and Inf are written as text, as a float array."""
    values = np.array(values, dtype=object)
    return np.where(values == "NA", np.nan, values).astype(float)


def assert_close(got, want, rtol=1e-7, atol=None):
    """By default, an entry that is zero but for rounding is judged by the largest entry."""
    got, want = np.asarray(got, dtype=float).squeeze(), numbers(want).squeeze()
    if atol is None:
        atol = rtol * 1e-3 * np.abs(want[np.isfinite(want)]).max(initial=0)
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=rtol, atol=atol)
