"""The bases of s(), te() and ti(), apart from the choice of their strengths."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import assert_close, reference
from smoothed import encoded, matrix, penalty

import glmkit as gk
from glmkit.errors import DataError, FormulaError, GlmkitWarning, LimitError, OptionError
from glmkit.formula.smooths import distinct, thin_plate
from glmkit.formula.smooths.penalties import smooths_of
from glmkit.formula.terms import updated
from glmkit.inference.resampling.learning import learns_from_rows
from glmkit.sources import batches

CASES = dict(reference("smooths"))


def frame_of(columns):
    return pd.DataFrame(columns).astype({"o": pd.CategoricalDtype(list("abc"), ordered=True)})


ROWS, NEW = frame_of(CASES.pop("data")), frame_of(CASES.pop("new"))
NESTED = CASES.pop("nested")
EVERY_KIND = """y ~ g + s(x, by = g, k = 5) + te(z, log(w + 1), k = 3) + s(tied, bs = "ps", k = 5) +
    s(h, z, bs = "re") + ti(x, w, k = 4, bs = c("cc", "tp"), by = o)"""


def simulated(rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.lognormal(size=rows), "z": rng.random(rows)})
    return frame.assign(y=np.sin(frame.x) + frame.z**2 + rng.normal(size=rows))


def predicted(data, frame, new, strengths=None):
    """At fixed strengths. Columns are scaled alike, so that only aliasing lowers the rank."""
    x, roots = matrix(data, frame), np.sqrt(penalty(data, strengths or [0.5] * 99))
    stacked, y = np.vstack([x, np.diag(roots)]), np.append(frame.y, 0 * roots)
    sizes = np.linalg.norm(stacked, axis=0)
    return matrix(data, new) @ (np.linalg.lstsq(stacked / sizes, y, rcond=1e-10)[0] / sizes)


def unpenalised(formula, frame, **options):
    """A fit with the whole toolbox, on the bases alone."""
    return gk.lm(encoded(formula, frame, **options).recipe.terms, frame, **options)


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


@pytest.mark.parametrize("side", NESTED)
def test_nested_smooths_are_aliased_exactly(side):
    got = predicted(encoded(f"y ~ {side}", ROWS), ROWS, NEW, NESTED[side]["sp"])
    assert_close(got, NESTED[side]["predicted"], 1e-5)


@pytest.mark.parametrize("basis", ["tp", "cr", "ps"])
def test_a_straight_line_is_aliased_whatever_the_size_of_the_basis(basis):
    fit = unpenalised(f'y ~ x + s(x, k = 60, bs = "{basis}")', ROWS)
    assert list(fit.coefficients.index[fit.coefficients.isna()]) == ["s(x).59"]


def test_condensed_knots_give_the_spline_of_all_the_values(monkeypatch):
    frame = simulated(1500)
    condensed = predicted(encoded("y ~ s(x) + s(z)", frame), frame, frame)
    monkeypatch.setattr(thin_plate, "_GROUPS_PER_FUNCTION", 1000)
    whole = predicted(encoded("y ~ s(x) + s(z)", frame), frame, frame)
    assert 0 < np.abs(condensed - whole).max() < 1e-4


@pytest.mark.parametrize("basis", ["tp", "cr", "cc", "ps"])
def test_the_unit_and_origin_of_a_variable_do_not_matter(basis):
    formula, stamps = f'y ~ s(x, bs = "{basis}")', ROWS.assign(x=1.7e9 + 1e4 * ROWS.x)
    want = predicted(encoded(formula, ROWS), ROWS, ROWS)
    assert_close(predicted(encoded(formula, stamps), stamps, stamps), want, atol=1e-6)


@pytest.mark.parametrize("basis", ["tp", "cr", "cc", "ps"])
def test_many_rows_find_their_pieces_as_few_do(basis):
    (smooth,) = smooths_of(encoded(f'y ~ s(x, bs = "{basis}")', simulated(900)).design)
    breaks = smooth.smoother.basis.margins[0].breaks
    x = np.concatenate([simulated(9000, 1).x - 1, breaks, np.nextafter(breaks, -1), [np.nan, 1e9]])
    few = np.hstack([smooth.columns(run[None]) for run in np.array_split(x, 5)])
    np.testing.assert_array_equal(smooth.columns(x[None]), few)


def test_only_the_rows_used_shape_the_basis():
    frame = ROWS.assign(y=ROWS.y.where(ROWS.x < 3.5), n=1.0 * (ROWS.z > -1))
    data = encoded(EVERY_KIND, frame, weights="n", subset="w < 2")
    kept = ROWS.query("x < 3.5 and z > -1 and w < 2")
    assert_close(matrix(data, NEW), matrix(encoded(EVERY_KIND, kept), NEW), atol=1e-9)


@pytest.mark.parametrize("most", [50_000, 100])
def test_batches_and_the_order_of_rows_give_the_same_basis(monkeypatch, most):
    monkeypatch.setattr(batches, "BATCH_ROWS", 70)
    monkeypatch.setattr(distinct, "MAX_DISTINCT", most)
    monkeypatch.setattr(distinct, "MAX_KNOTS", most)
    formula = 'y ~ s(scale(x), by = g) + te(z, w) + s(x, w, k = 12) + s(h, z, bs = "re")'
    data = encoded(formula, ROWS)
    lazy = pl.DataFrame(ROWS.drop(columns="o").to_dict("list")).lazy()
    for other in (encoded(formula, lazy), encoded(formula, ROWS[::-1])):
        assert_close(predicted(other, ROWS, NEW), predicted(data, ROWS, NEW), 1e-6)


def test_dask_gives_the_same_basis():
    dask = pytest.importorskip("dask.dataframe")
    data = encoded(EVERY_KIND, dask.from_pandas(ROWS, npartitions=3))
    assert_close(predicted(data, ROWS, NEW), predicted(encoded(EVERY_KIND, ROWS), ROWS, NEW), 1e-6)


def test_a_sample_of_the_values_still_centres_on_all_the_rows(monkeypatch):
    monkeypatch.setattr(distinct, "MAX_DISTINCT", 100)
    data = encoded('y ~ s(x) + s(z, bs = "cr") + te(z, w)', ROWS)
    assert np.abs(matrix(data, ROWS)[:, 1:].mean(axis=0)).max() < 1e-12
    assert_close(smooths_of(data.design)[1].ranges, [ROWS.z.min(), ROWS.z.max()])


def test_cubic_knots_are_exact_quantiles_or_refused(monkeypatch):
    formula, lazy = 'y ~ s(x, bs = "cr")', pl.DataFrame(ROWS[["x", "y"]].to_dict("list")).lazy()
    monkeypatch.setattr(distinct, "MAX_DISTINCT", 50)
    monkeypatch.setattr(batches, "BATCH_ROWS", 70)
    knots = np.quantile(ROWS.x.unique(), np.linspace(0, 1, 10))
    (smooth,) = smooths_of(encoded(formula, lazy).design)
    assert_close(smooth.smoother.basis.margins[0].breaks, knots)
    monkeypatch.setattr(distinct, "MAX_SORTED", 100)
    with pytest.raises(LimitError, match="Give knots="):
        encoded(formula, lazy)
    assert encoded(formula, lazy, {"x": knots}).design.size == 10


def test_the_columns_are_not_held():
    frame = simulated(100_000)
    encoded("y ~ s(x)", ROWS)
    tracemalloc.start()
    data = encoded("y ~ s(x, k = 30) + s(z, k = 30)", frame)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 8 * len(frame) * data.design.size / 4


def test_random_effects_on_many_levels_are_codes():
    frame = simulated(6000).assign(g=np.arange(6000) % 2000)
    data = encoded('y ~ s(factor(g), bs = "re") + s(factor(g), z, bs = "re")', frame)
    assert (data.layout.dense, data.layout.cells) == (1, (2000, 2000))


def test_an_ordered_factor_needs_no_contrasts_as_a_random_effect():
    frame = simulated(600).assign(g=pd.Categorical(np.arange(600) % 200, ordered=True))
    assert encoded('y ~ s(g, bs = "re")', frame).design.size == 201


def test_a_saved_design_has_the_same_columns_and_penalties(tmp_path):
    formula, path = f"{EVERY_KIND} + s(x, z, k = size, sp = 2)", tmp_path / "fit.glmkit"
    fit = unpenalised(formula, ROWS, context={"size": 8})
    fit.save(path)
    data, loaded = fit._data, gk.load(path)._data
    assert loaded.design.names == data.design.names and "size" in loaded.recipe.context
    assert_close(matrix(loaded, NEW), matrix(data, NEW), 1e-12)
    assert_close(penalty(loaded, range(99)), penalty(data, range(99)), 0)
    assert smooths_of(loaded.design)[-1].sp == (2,)


@pytest.mark.parametrize("side", ["g + s(log(x), by = g)", "te(x, z)", "s(z, x)", "s(x, by = x)"])
def test_slopes_are_those_of_the_predictions(side):
    fit, step = unpenalised(f"y ~ {side}", ROWS), 1e-4

    def slopes(frame):
        above, below = (fit.predict(frame.assign(x=frame.x + by)) for by in (step, -step))
        return (above - below).mean() / (2 * step)

    assert_close(fit.margins("x").to_frame().estimate, slopes(ROWS), 1e-4)
    grid = pd.DataFrame({"x": 2.2, "z": ROWS.z.mean(), "g": list("abc")})
    assert_close(
        fit.emmeans("x", trend="x", at={"x": [2.2]}).to_frame().estimate, slopes(grid), 1e-4
    )


def test_formulas_can_be_changed_and_learned_again():
    data = encoded("y ~ . + mgcv::s(x, k = 4) + s(z, by = h)", ROWS[["y", "x", "z", "h"]])
    terms = data.recipe.terms
    assert learns_from_rows(data)
    assert updated(terms, "~ . - s(z, by = h) - x").text == "y ~ z + h + mgcv::s(x, k = 4)"
    assert terms.changed(dropped=frozenset(["s(z, by = h)"])).text.endswith("s(x, k = 4)")
    again, fresh = encoded(terms, ROWS[:99]), encoded(terms.expanded, ROWS[:99])
    assert_close(matrix(again, NEW), matrix(fresh, NEW), 0)


def test_an_option_that_came_with_the_data_is_kept_for_refits():
    data = encoded("y ~ s(x, k = size)", {"y": ROWS.y, "x": ROWS.x, "size": 4})
    assert encoded(data.recipe.terms, ROWS, context=data.recipe.context).design.size == 4


def test_cs_shrinks_the_straight_line_too():
    shrunk, plain = (encoded(f'y ~ s(x, bs = "{basis}")', ROWS) for basis in ("cs", "cr"))
    assert_close(predicted(shrunk, ROWS, NEW, [1e-12]), predicted(plain, ROWS, NEW, [1e-12]), 1e-6)
    assert np.ptp(predicted(shrunk, ROWS, NEW, [1e14])) < 1e-6


@pytest.mark.parametrize(
    ("side", "error", "message"),
    [
        ("s(g)", DataError, r"g is not numbers.*by = g"),
        ("s(x):z", FormulaError, "smooth in an interaction"),
        ("log(s(x))", FormulaError, "a term of its own"),
        ("s(x) + s(x, k = 5)", FormulaError, r"both s\(x\)"),
        ("s(x, 5)", FormulaError, "5 is not a variable"),
        ("s(x, x)", FormulaError, "x is there twice"),
        ("s(x, k = 0)", FormulaError, "k must be a whole number"),
        ("s(x, k = z)", FormulaError, "z is a column"),
        ("s(x, k = 1e9)", LimitError, "1,000 columns"),
        ("te(x, z, k = 40)", LimitError, "1,000 columns"),
        ("te(x, z, k = c(3, 4, 5))", FormulaError, "each of the 2 margins"),
        ("s(x, xt = 1)", FormulaError, "xt= is not supported"),
        ('s(x, bs = "gp")', FormulaError, '"gp" is not supported'),
        ('s(x, z, bs = "cr")', FormulaError, r"use te\(\)"),
        ('te(x, z, bs = "ts")', FormulaError, "cannot penalise the constant"),
        ("s(x, z, m = 1)", FormulaError, "m must be over half"),
        ("s(x, sp = c(1, 2))", FormulaError, "sp must have"),
        ("s(round(x))", DataError, "only 4 distinct values.*k = 4 or less"),
        ("s(x, I(2 * x))", DataError, "follows from the others"),
        ("s(poly(x, 2))", DataError, "one column"),
        ("s(x, by = poly(z, 2))", DataError, "single column"),
        ("s(I(x * 1e120))", DataError, "Change its unit"),
    ],
)
def test_a_bad_smooth_is_refused(side, error, message):
    with pytest.raises(error, match=message):
        encoded(f"y ~ {side}", ROWS)


@pytest.mark.parametrize(
    ("basis", "knots", "message"),
    [
        ("cc", {"z": [0, 5]}, "no spline has"),
        ("cc", {"x": [0, np.nan]}, "finite numbers"),
        ("cc", {"x": [0, 2, 5]}, "10 distinct numbers, or the two ends"),
        ("cc", {"x": [0, 3]}, "cover the data"),
        ("ps", {"x": [0, 3]}, "cover the data"),
        ("cr", {"x": [0, 5]}, "10 distinct numbers"),
        ("tp", {"x": [0, 5]}, "from 10 to 2,000 points"),
    ],
)
def test_bad_knots_are_refused(basis, knots, message):
    with pytest.raises(OptionError, match=message):
        encoded(f'y ~ s(x, bs = "{basis}")', ROWS, knots)


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ("s(x, k = 2)", "raised to 3"),
        ('s(tied, bs = "re")', r"one slope.*factor\(tied\)"),
        ("s(ifelse(x == max(x), 1e8, x))", "lost in rounding"),
    ],
)
def test_a_doubtful_smooth_is_warned_of(side, message):
    with pytest.warns(GlmkitWarning, match=message):
        encoded(f"y ~ {side}", ROWS)


@pytest.mark.parametrize("side", ["s(x)", "mgcv::te(x, z)", "ti(x, z)"])
def test_other_models_point_to_gam(side):
    with pytest.raises(FormulaError, match=r"gam\(\)"):
        gk.glm(f"y ~ {side}", ROWS)
