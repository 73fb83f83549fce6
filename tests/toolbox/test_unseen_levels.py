"""New rows with levels that the fit never saw, other offsets, and their model matrix."""

import io
import tracemalloc
from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from every_model import DATA, MODELS, fit_of
from oracle import assert_close, reference

import glmkit as gk

R = reference("new_rows")
LOOMS = gk.dataset("warpbreaks").drop([0, 1, 2, 29]).reset_index(drop=True)
LOOMS = LOOMS.assign(x=(LOOMS.index + 1) % 7, hours=1 + (LOOMS.index + 1) % 3)
FORMULA = "breaks ~ wool * tension + x:tension + offset(log(hours))"
NEW = pd.DataFrame({"wool": ["A", "B", "C"], "tension": "X", "x": 2, "hours": 3})
KNOWN = pd.DataFrame({"wool": ["B", "A"], "tension": ["H", "M"], "x": [1.5, 9]})


def reloaded(fit):
    fit.save(file := io.BytesIO())
    return gk.load(io.BytesIO(file.getvalue()))


def linear(fit, new, **options):
    """Rows by whatever is averaged: linear predictors, decision values, scores or components."""
    if isinstance(fit, gk.SvmFit):
        return fit.decision_values(new, **options).to_numpy()
    if isinstance(fit, gk.PolrFit):
        below = fit.predict(new, "prob", **options).to_numpy().cumsum(axis=1)[:, :-1]
        return np.log(below / (1 - below))
    if hasattr(fit, "classes"):
        scores = fit.predict(new, "score", **options).to_numpy()
        return scores[:, 1:] - scores[:, :1]
    if isinstance(fit, gk.TwoPartFit):
        return fit.predict(new, "link", **options).to_numpy()
    return fit.predict(new, **options).to_numpy().reshape(len(new), -1)


def grids(new, data, factors):
    """For each new row, the rows that have every training level in place of an unseen one."""
    for row in new.to_dict("records"):
        levels = {name: data[name].unique() for name in factors}
        choices = [levels[n] if n in levels and v not in levels[n] else [v] for n, v in row.items()]
        yield pd.DataFrame(product(*choices), columns=new.columns)


def wide(rows=6000, levels=160):
    rng = np.random.default_rng(3)
    g, h, k = np.arange(rows) % levels, np.arange(rows) // levels % 3, rng.integers(7, size=rows)
    x = rng.normal(size=rows) + 2020
    y = np.sin(g) + h + (x - 2020) * np.cos(g) + rng.normal(size=rows)
    named = {
        name: [f"{name}{v}" for v in codes] for name, codes in zip("ghk", (g, h, k), strict=True)
    }
    return pd.DataFrame({"y": y, "x": x, "w": rng.uniform(1, 2, rows), **named})


WIDE = wide()
STRANGERS = pd.DataFrame(
    {"g": ["g5", "?", "g7", "!", "?"], "h": ["h1", "h2", "?", "?", "h0"], "k": ["k1"] * 4 + ["?"]}
).assign(x=[2019, 2020, 2021, 2022, 2018.5])


@pytest.mark.parametrize("coding", [None, "contr.sum", "contr.helmert", "contr.poly", "contr.SAS"])
def test_averages_are_the_marginal_means_of_r_under_any_contrasts(coding):
    contrasts = coding and {"wool": coding, "tension": coding}
    counts = gk.glm(FORMULA, LOOMS, "poisson", contrasts=contrasts)
    least_squares = gk.lm(FORMULA, LOOMS, weights="hours", contrasts=contrasts)
    for name, fit in {"lm": least_squares, "glm": counts, "robust": counts.robust("HC0")}.items():
        for each in (fit, reloaded(fit)):
            got = each.predict(NEW, "response", "confidence", se_fit=True, unseen="average")
            assert_close(got, R[name], 2e-5)


@pytest.mark.parametrize("model", MODELS)
def test_every_model_averages_refuses_or_gives_nan(model):
    data = DATA.assign(h=np.where(DATA["spare"] > 0, "u", "v"), z=DATA["z"] + 1000)
    is_additive = model in ("naive_bayes", "qda")
    fit = fit_of(model, "x + z + g + h" + " + x:g" * (not is_additive), data)
    new = data.head(4).assign(g=["a", "new", "b", "other"], h=["u", "v", "w", "w"])
    wanted = [linear(fit, grid).mean(axis=0) for grid in grids(new, data, "gh")]
    for each in (fit, reloaded(fit)):
        assert_close(linear(each, new, unseen="average"), wanted)
        assert_close(linear(each, new, unseen="nan"), wanted * np.array([[1], *[[np.nan]] * 3]))
    with pytest.raises(gk.DataError, match=r"g has .*'new', 'other'.*unseen=\"average\""):
        fit.predict(new)
    with pytest.raises(gk.OptionError, match="unseen must be one of"):
        fit.predict(pl.from_pandas(new).lazy(), unseen="mean")
    for unseen, known in (("nan", [True, False, False, False]), ("average", [True] * 4)):
        assert fit.augment(new, unseen=unseen).iloc[:, -1].notna().tolist() == known
        lazy = fit.predict(pl.from_pandas(new).lazy(), unseen=unseen).collect().to_pandas()
        eager = pd.DataFrame(fit.predict(new, unseen=unseen))
        pd.testing.assert_frame_equal(lazy, eager, check_dtype=False)


@pytest.mark.parametrize(
    "terms",
    [
        "x + g + h + k",
        "x + C(g, contr.sum) + C(k, contr.helmert)",
        "g * h + k * x",
        "g * x + k",
        "0 + g + g:x + h:k",
        "g * h * x",
        "k * h * poly(x, 2)",
    ],
)
@pytest.mark.parametrize("kind", ["plain", "robust", "ridge"])
def test_coded_factors_have_the_errors_of_their_mean_row(terms, kind):
    if kind == "ridge":
        fit = gk.ridge(f"y ~ {terms}", WIDE, 2.0)
    else:
        fit = gk.lm(f"y ~ {terms}", WIDE, weights="w")
        fit = fit.robust("HC1") if kind == "robust" else fit
    rows = np.array([fit.model_matrix(grid).mean() for grid in grids(STRANGERS, WIDE, "ghk")])
    assert_close(fit.model_matrix(STRANGERS, unseen="average"), rows, atol=1e-9)
    got = fit.predict(STRANGERS, se_fit=True, unseen="average")
    estimated = fit.coefficients.notna().to_numpy()
    rows, vcov = rows[:, estimated], fit.vcov.to_numpy()[np.ix_(estimated, estimated)]
    assert_close(got["fit"], rows @ fit.coefficients.dropna(), 1e-6)
    assert_close(got["se_fit"], np.sqrt(np.vecdot(rows @ vcov, rows)), 1e-5)


@pytest.mark.parametrize("model", ["naive_bayes", "multinom", "lda", "qda"])
def test_classifiers_average_coded_factors(model):
    data = WIDE.assign(side=WIDE["y"] > 1)
    fit = getattr(gk, model)("side ~ x + h + k" + " + g" * (model == "naive_bayes"), data)
    wanted = [linear(fit, grid).mean(axis=0) for grid in grids(STRANGERS, data, "ghk")]
    assert_close(linear(fit, STRANGERS, unseen="average"), wanted)


def test_many_unseen_rows_take_no_room_for_each_level():
    fit = gk.lm("y ~ g * x", wide(levels=1000))
    new = pd.DataFrame({"g": ["?", "g1"] * 20_000, "x": 2021})
    tracemalloc.start()
    got = fit.predict(new, se_fit=True, unseen="average")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 1000
    assert_close(got.tail(2), fit.predict(new.head(2), se_fit=True, unseen="average"))


@pytest.mark.parametrize(
    "term",
    [
        "factor(tension)",
        "ordered(tension)",
        "relevel(tension, 'M')",
        "C(tension, Treatment('H'))",
        "C(tension, contr.sum)",
        "factor(tension, levels = c('H', 'M', 'L'))",
        "factor(tension, labels = c('a', 'b', 'c'))",
        "relevel(factor(tension, levels = c('H', 'M', 'L')), 'L')",
        "addNA(relevel(tension, 'M'))",
        "droplevels(tension)",
        "reorder(tension, x)",
        "tolower(tension)",
        "paste(relevel(tension, 'M'), '!')",
    ],
)
def test_a_factor_from_any_function(term):
    new = pd.DataFrame({"tension": ["M", "X", "X"], "wool": ["A", "B", None], "x": 1})
    plain = gk.lm("breaks ~ wool * tension", LOOMS)
    fit = gk.lm(f"breaks ~ wool * {term}", LOOMS)
    for unseen in ("average", "nan"):
        wanted = plain.predict(new, se_fit=True, unseen=unseen)
        assert_close(reloaded(fit).predict(new, se_fit=True, unseen=unseen), wanted)
    with pytest.raises(gk.DataError, match='unseen="average"'):
        fit.predict(new)


@pytest.mark.parametrize("term", ["interaction(wool, tension)", "factor(wool:tension)"])
def test_a_combined_factor_is_averaged_whole(term):
    fit, cells = gk.lm(f"breaks ~ {term}", LOOMS), LOOMS.groupby(["wool", "tension"])["breaks"]
    new = {"wool": ["A", "B", None], "tension": ["L", "X", "X"]}
    wanted = [cells.mean()["A", "L"], cells.mean().mean(), np.nan]
    assert_close(fit.predict(new, unseen="average"), wanted)


def test_numbers_as_levels_and_beyond_the_breaks():
    for term, groups in (("factor(x)", LOOMS["x"]), ("cut(x, c(-1, 2, 6))", LOOMS["x"] > 2)):
        fit, means = gk.lm(f"breaks ~ {term}", LOOMS), LOOMS.groupby(groups)["breaks"].mean()
        got = fit.predict({"x": [0, 50, None]}, unseen="average")
        assert_close(got, [means.iloc[0], means.mean(), np.nan])


def test_a_level_that_the_subset_left_out_is_unseen():
    fit = gk.lm("breaks ~ relevel(tension, 'M')", LOOMS, subset="tension != 'H'")
    means = LOOMS.groupby("tension")["breaks"].mean()
    assert_close(fit.predict({"tension": ["H"]}, unseen="average"), means[["L", "M"]].mean())


def test_a_formula_that_handles_other_levels_itself_is_left_to():
    fit = gk.lm("breaks ~ addNA(factor(tension, levels = 'L'))", LOOMS)
    assert_close(fit.predict({"tension": ["X"]}, unseen="nan"), fit.predict({"tension": ["H"]}))


@pytest.mark.parametrize(
    "term",
    [
        "as.numeric(tension)",
        "log(as.numeric(factor(tension, levels = c('H', 'M', 'L'))))",
        "ave(x, tension)",
        "I(ordered(tension) > 'L')",
        "offset(as.numeric(tension))",
        "tension + as.numeric(tension):x",
    ],
)
def test_a_number_made_from_an_unseen_level_has_no_average(term):
    fit, new = gk.lm(f"breaks ~ x + {term}", LOOMS), pd.DataFrame({"tension": ["M", "X"], "x": 1})
    wanted = [fit.predict(new.head(1)).item(), np.nan]
    assert_close(fit.predict(new, unseen="nan"), wanted)
    with pytest.warns(gk.GlmkitWarning, match="NaN for 1 of the rows"):
        assert_close(fit.predict(new, unseen="average"), wanted)


def test_other_faults_are_still_errors():
    fit = gk.lm("breaks ~ tension + log(hours)", LOOMS)
    with pytest.raises(gk.DataError, match=r"log\(hours\) is infinite in row 1"):
        fit.predict({"tension": ["X", "L"], "hours": [1, 0]}, unseen="nan")


def test_an_average_over_an_empty_cell_is_nan():
    data = LOOMS[(LOOMS["wool"] != "B") | (LOOMS["tension"] != "H")]
    means = data[data["wool"] == "A"].groupby("tension")["breaks"].mean()
    with pytest.warns(gk.GlmkitWarning, match="NaN for 2 of the rows"):
        got = gk.lm("breaks ~ wool * tension", data).predict(NEW, unseen="average")
    assert_close(got, [means.mean(), np.nan, np.nan])


@pytest.mark.parametrize("model", ["glm", "multinom"])
def test_an_average_of_an_infinite_coefficient_is_nan(model):
    data = LOOMS.assign(many=(LOOMS["breaks"] > 25) & (LOOMS["tension"] != "H"))
    with pytest.warns(gk.SeparationWarning):
        options = {"family": "binomial"} if model == "glm" else {}
        fit = getattr(gk, model)("many ~ wool + tension", data, **options)
    new = pd.DataFrame({"wool": ["A", "C", "A"], "tension": ["H", "L", "X"]})
    for each in (fit, reloaded(fit)):
        with pytest.warns(gk.GlmkitWarning, match="NaN for 1 of the rows"):
            assert each.predict(new, unseen="average").isna().tolist() == [False, False, True]


def test_text_stays_with_its_row():
    data = LOOMS.assign(note=[f"{'ab' * (n % 4)}c" for n in LOOMS.index])
    kernel = gk.kernels.Spectrum([1, 1]) + gk.kernels.Gaussian(1)
    fit = gk.kernel_lm("breaks ~ note + factor(tension)", data, kernel, penalty=1)
    new = pd.DataFrame({"note": ["abc", "cab", "ababc"], "tension": ["X", "L", "Y"]})
    wanted = [fit.predict(grid).mean() for grid in grids(new, data, ["tension"])]
    assert_close(fit.predict(new, unseen="average"), wanted)
    assert_close(fit.predict(new, unseen="nan"), [np.nan, wanted[1], np.nan])


def test_a_kernel_refuses_too_many_combinations():
    data = pd.DataFrame({"a": np.arange(220) % 110, "b": np.arange(220) // 2, "y": np.arange(220)})
    fit = gk.kernel_lm("y ~ factor(a) + factor(b)", data, penalty=1)
    with pytest.raises(gk.LimitError, match="12,100 predictions for one row"):
        fit.predict({"a": [-1], "b": [-1]}, unseen="average")


LAZY = {
    "polars": (lambda frame: pl.from_pandas(frame).lazy(), lambda found: found.collect()),
    "arrow": (lambda frame: ds.dataset(pa.table(frame)), lambda found: found.read_pandas()),
    "dask": (lambda frame: dd.from_pandas(frame, 2), lambda found: found.compute()),
}


@pytest.mark.parametrize("kind", LAZY)
def test_lazy_rows(kind):
    (make, read), fit = LAZY[kind], gk.glm(FORMULA, LOOMS, "poisson")
    rows = make(NEW.rename(columns={"hours": "shift"}))
    options = {"se_fit": True, "unseen": "average"}
    for offset in ("log(shift)", np.log(3)):
        got = read(fit.predict(rows, "response", "confidence", offset=offset, **options))
        assert_close(got, R["glm"], 2e-5)
    wanted = fit.model_matrix(NEW, unseen="average")
    assert_close(read(fit.model_matrix(rows, unseen="average")), wanted)
    with pytest.raises(gk.OptionError, match="lazy newdata, offset must be"):
        fit.predict(rows, offset=[1, 2, 3])


@pytest.mark.parametrize(
    "options",
    [
        {"formula": FORMULA},
        {"offset": "log(hours)"},
        {"offset": np.log(LOOMS["hours"])},
        {"formula": FORMULA.replace("log(hours)", "log(hours) - x"), "offset": "x"},
    ],
)
def test_an_offset_replaces_all_of_the_fits(options):
    formula = FORMULA.partition(" + offset")[0]
    fit = gk.glm(**{"formula": formula, "data": LOOMS, "family": "poisson"} | options)
    logs = pd.Series(np.log([5, 2]), [1, 0])
    for each in (fit, reloaded(fit)):
        assert_close(each.predict(KNOWN, "response", se_fit=True, offset=0), R["rates"], 2e-5)
        for new, offset in [
            (KNOWN.assign(t=[2, 5]), "log(t)"),
            (pl.from_pandas(KNOWN), np.log([2, 5])),
            (KNOWN, logs),
            (dict(KNOWN.items()), logs),
        ]:
            got = each.predict(new, "response", se_fit=True, offset=offset)
            assert_close(got, R["rates"] * np.array([[2], [5]]), 2e-5)


@pytest.mark.parametrize("model", ["lm", "glm_nb", "ridge", "bayes_glm", "kernel_glm"])
def test_every_model_of_a_mean_takes_an_offset(model):
    fit, new = fit_of(model, offset="log(n)"), DATA.head(3)
    got = fit.predict(new.drop(columns="n"), offset=[1, 2, np.nan])
    assert_close(got, fit.predict(new) - np.log(new["n"]) + [1, 2, np.nan])


def test_an_offset_alone():
    fit = gk.glm("breaks ~ offset(log(hours))", LOOMS, "poisson")
    rate = LOOMS["breaks"].sum() / LOOMS["hours"].sum()
    assert_close(fit.predict(KNOWN, "response", offset=0), [rate, rate])
    assert_close(fit.model_matrix({"hours": [1, 2]}), [1, 1])


@pytest.mark.parametrize(
    ("new", "offset", "message"),
    [
        (KNOWN, None, "can be given the new rows' offset="),
        (KNOWN, [1, 2, 3], "offset has 3 values"),
        (KNOWN, ["a", "b"], "offset must be numbers"),
        (KNOWN, "log(t)", "no column 't'"),
        (KNOWN, np.inf, "offset is infinite"),
        (None, 0, "offset= is for newdata"),
    ],
)
def test_a_bad_offset(new, offset, message):
    with pytest.raises(gk.GlmkitError, match=message):
        gk.lm("breaks ~ x", LOOMS, offset=LOOMS["hours"]).predict(new, offset=offset)


def test_the_model_matrix_of_new_rows_is_that_of_r():
    terms = "poly(x, 2) * wool + C(tension, contr.sum)"
    fit = gk.lm(f"breaks ~ {terms}", LOOMS, offset=LOOMS["hours"])
    new = KNOWN.reindex([0, 1, 7])
    for each in (fit, reloaded(fit)):
        got = each.model_matrix(new)
        assert got.index.equals(new.index) and got.columns.equals(fit.coefficients.index)
        assert_close(got, [*R["matrix"], [np.nan] * 8])
