"""Marginal means of nested factors. The numbers are those of R's emmeans."""

import numpy as np
import pandas as pd
import pytest
from oracle import assert_close

import glmkit as gk

DATA = pd.DataFrame(
    {
        "batch": np.repeat(["p1", "p2", "q1", "q2", "q3", "r1"], [3, 5, 4, 4, 3, 5]),
        "y": np.round(10 + 3 * np.sin(np.arange(1, 25) ** 2), 1),
        "t": ["u", "v"] * 12,
    }
).assign(brand=lambda d: d["batch"].str[0], lot=lambda d: d["batch"].str[1])
BRANDS = [[9.75060078, 0.866334135], [9.31489018, 0.723515129], [10.30819767, 1.064881251]]


@pytest.mark.parametrize(
    "terms", ["brand / batch", "brand + batch %in% brand", "batch + brand", "brand / lot"]
)
def test_groups_average_their_own_levels(terms):
    fit = gk.lm(f"y ~ {terms} + t", DATA)
    assert_close(fit.emmeans("brand").to_frame().iloc[:, :2], BRANDS)
    crossed = [[10.43221792, 0.71745816], [9.15024117, 0.712379212]]
    assert_close(fit.emmeans("t").to_frame().iloc[:, :2], crossed)
    assert "nested in brand" in str(fit.emmeans("t"))


def test_a_nested_factor_has_rows_only_where_it_occurs():
    fit = gk.lm("y ~ brand / batch + t", DATA)
    batches = fit.emmeans("batch").to_frame()["estimate"]
    assert list(batches.index) == [(batch, batch[0]) for batch in DATA["batch"].unique()]
    assert_close(batches, [10.25300388, 9.24819767, 9.525, 8.8, 9.61967054, 10.30819767])
    pairs = fit.emmeans("batch | brand", pairwise=True).to_frame()
    assert list(pairs.index[:2]) == [("p1 - p2", "p"), ("q1 - q2", "q")]
    assert_close(pairs["p_value"], [0.573678557, 0.90262444, 0.998506639, 0.894708502], 1e-5)
    chosen = fit.emmeans("brand", at={"batch": ["p1", "q1", "q2"]}).to_frame()
    assert_close(chosen["estimate"][:2], [10.25300388, (9.525 + 8.8) / 2])
    assert chosen.loc["r"].isna().all()


def test_an_empty_cell_of_crossed_factors_is_not_nesting():
    missing = gk.lm("y ~ brand * lot", DATA).emmeans("brand").to_frame()["estimate"].isna()
    assert list(missing) == [True, False, True]


def test_three_deep_and_too_many_to_cross():
    rng = np.random.default_rng(0)
    pupils = np.repeat(np.arange(1200), 2)
    rooms = np.sort(rng.integers(0, 200, 1200))[pupils]
    data = pd.DataFrame({"pupil": pupils, "room": rooms, "school": rooms // 7}).astype("category")
    data["y"] = rng.normal(size=len(data))
    fit = gk.lm("y ~ school + room + pupil", data)
    want = data.groupby(["school", "room"], observed=True)["y"].mean().unstack().mean(axis=1)
    assert_close(fit.emmeans("school").to_frame()["estimate"], want, 1e-6, 1e-8)
    assert len(fit.emmeans("pupil").to_frame()) == 1200
