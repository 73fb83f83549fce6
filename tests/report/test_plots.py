import subprocess
import sys
import warnings

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.text import Text
from oracle import assert_close, numbers, reference

import glmkit as gk
from glmkit.inference.diagnostics.lowess import lowess
from glmkit.report.plots import canvas, regions

R = reference("reporting")
CARS = gk.dataset("mtcars")
FITS = {
    "lm": lambda: gk.lm("mpg ~ wt + hp", CARS),
    "weighted": lambda: gk.lm("mpg ~ wt", CARS, weights="carb"),
    "few": lambda: gk.lm("mpg ~ wt", CARS.head(9)),
    "leverage_one": lambda: gk.lm("mpg ~ wt + factor(carb)", CARS),
    "binomial": lambda: gk.glm("am ~ wt", CARS, "binomial"),
    "offset": lambda: gk.glm("carb ~ wt + offset(log(gear))", CARS, "quasipoisson", weights="cyl"),
}


def points(ax):
    return np.asarray(ax.collections[0].get_offsets())


def band_ends(band):
    """The bottom and top of a band at its left end, then at its right end."""
    x, y = band.get_paths()[0].vertices.T
    return np.array([[y[x == end].min(), y[x == end].max()] for end in (x.min(), x.max())])


def ticks(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


@pytest.mark.parametrize("name", FITS)
def test_panels_show_what_r_draws(name):
    for ax, want in zip(FITS[name]().plot().axes, R[name], strict=True):
        pairs = np.column_stack([numbers(want["points"][key]) for key in "xy"])
        pairs = pairs[np.isfinite(pairs).all(axis=1)]
        for got, column in zip(points(ax).T, pairs.T, strict=True):
            assert_close(np.sort(got), np.sort(column), rtol=1e-6, atol=1e-7)
        assert {text.get_text() for text in ax.texts} == set(want["labels"])
        if want["line"]:
            assert_close([ax.lines[0].get_xy1()[1], ax.lines[0].get_slope()], want["line"], 1e-6)
        else:
            smooth = next(line for line in ax.lines if line.get_color() == "C3")
            heights = np.interp(want["smooth"]["x"], *smooth.get_data())
            # R interpolates between points closer than a hundredth of the range.
            assert_close(heights, want["smooth"]["y"], atol=0.01 * np.ptp(pairs[:, 1]))


def test_cooks_contours_have_their_distance():
    ax = gk.lm("mpg ~ wt + hp", CARS).plot().axes[3]
    hat, residual = next(line for line in ax.lines if line.get_linestyle() == "--").get_data()
    assert_close(residual**2 * hat / (1 - hat) / 3, np.full(len(hat), 0.5))


def test_constant_leverage_is_replaced_by_levels():
    ax = gk.lm("breaks ~ wool * tension", gk.dataset("warpbreaks")).plot().axes[3]
    assert ticks(ax.xaxis) == ["A:L", "A:M", "A:H", "B:L", "B:M", "B:H"]
    assert_close(points(ax)[:, 0], np.repeat(range(6), 9))


def test_outliers_keep_their_labels_past_missing_rows():
    fit = gk.lm("Ozone ~ Temp + Solar.R", gk.dataset("airquality"))
    named = {int(text.get_text()) for text in fit.plot().axes[0].texts}
    assert named == set(fit.residuals.abs().nlargest(3).index)


def test_smoother_of_many_rows_follows_a_line_through_outliers():
    random = np.random.default_rng(1)
    x = random.exponential(size=50_000)
    y = 2 * x + random.normal(size=len(x)) + 100 * (random.random(len(x)) < 0.02)
    across, heights = lowess(x, y, 3)
    assert_close(heights, 2 * across, atol=0.15)


def test_fitted_plot_shows_targets_against_means():
    fit = gk.glm("carb ~ wt", CARS, "poisson")
    ax = fit.plot_fitted()
    assert_close(points(ax), np.column_stack([CARS.carb, fit.fitted_values]))
    assert ax.get_title() == f"Correlation {CARS.carb.corr(fit.fitted_values):.3f}"


def test_effect_through_transform_interaction_offset_and_robust_covariance():
    fit = gk.glm("carb ~ log(wt) * factor(am) + hp + offset(log(gear))", CARS, "poisson")
    ax = fit.robust("HC1").plot_effect("wt", by="am", level=0.9)
    assert_close(np.ravel([line.get_ydata()[[0, -1]] for line in ax.lines]), R["effect"]["fit"])
    ends = np.concatenate([band_ends(band) for band in ax.collections[1:]])
    assert_close(ends.T, [R["effect"]["low"], R["effect"]["high"]], rtol=1e-5)
    assert_close(points(ax)[:, 1], CARS.carb / CARS.gear * CARS.gear.mean())
    assert "HC1" in ax.get_title()


def test_effect_with_an_array_offset_holds_it_at_its_mean():
    offset = -np.log(CARS.gear.to_numpy())
    fit = gk.glm("carb ~ wt", CARS, "poisson", offset=offset, subset="hp > 70")
    x, y = fit.plot_effect("wt").lines[0].get_data()
    first, slope = fit.coefficients
    assert_close(np.log(y), first + slope * x + offset[CARS.hp > 70].mean())


def test_effect_of_a_factor_is_its_group_means_in_the_rows_used():
    data = gk.dataset("warpbreaks")
    ax = gk.lm("breaks ~ tension", data, subset='tension != "M"').plot_effect("tension")
    assert ticks(ax.xaxis) == ["L", "H"]
    means = data.groupby("tension", observed=True).breaks.mean()
    assert_close(ax.lines[0].get_ydata(), means[["L", "H"]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
@pytest.mark.parametrize("unit", ["D", "ms"])
def test_effect_of_a_date_is_drawn_on_dates(frame, unit):
    days = np.arange("2021-01-01", "2021-02-01", dtype="M8[D]")
    data = frame({"day": days.astype(f"M8[{unit}]"), "y": np.arange(31.0) ** 2})
    ax = gk.lm("y ~ poly(day, 2)", data).plot_effect("day")
    ax.figure.canvas.draw()
    x, y = ax.lines[0].get_data()
    assert (x[0], x[-1]) == (days[0], days[-1])
    assert_close(y, np.linspace(0, 30, len(y)) ** 2, atol=1e-5)


def test_effect_of_a_matrix_column():
    X, t = CARS[["wt", "hp"]].to_numpy(), CARS.mpg.to_numpy()
    x, y = gk.lm("t ~ X", {"t": t, "X": X}).plot_effect("X2").lines[0].get_data()
    first, wt, hp = gk.lm("mpg ~ wt + hp", CARS).coefficients
    assert_close(y, first + wt * CARS.wt.mean() + hp * x)


@pytest.mark.parametrize(
    "terms", ["cut(hp, 3)", "factor(round(hp / 100))", "I(hp > 120)", "bs(hp, df = 4)", 'Q("hp")']
)
def test_effects_agree_with_predict_through_any_function(terms):
    fit = gk.lm(f"mpg ~ {terms} + factor(cyl)", CARS)
    x, y = fit.plot_effect("hp").lines[0].get_data()
    assert_close(y, fit.predict({"hp": x, "cyl": np.full(len(x), 8)}))
    assert np.isfinite(fit.plot_effect("cyl", by="hp").lines[0].get_ydata()).all()


def test_coefficients_use_the_robust_intervals():
    fit = gk.glm("am ~ wt + hp", CARS, "binomial").robust("HC0")
    ax = fit.plot_coefficients(0.8, exponentiate=True)
    bars = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_close(bars, fit.tidy(0.8, exponentiate=True)[["conf_low", "conf_high"]][1:])
    assert (ticks(ax.yaxis), ax.get_xscale()) == (["wt", "hp"], "log")


def test_aliased_and_infinite_coefficients_are_named_but_not_drawn():
    data = CARS.assign(twice=2 * CARS.wt, rare=CARS.gear == 5)
    with pytest.warns(gk.SeparationWarning):
        ax = gk.glm("am ~ wt + twice + rare", data, "binomial").plot_coefficients()
    assert [text.get_text() for text in ax.texts] == ["aliased", "unbounded"]
    assert np.isfinite(ax.lines[1].get_xdata()).tolist() == [True, False, False]


def test_many_coefficients_are_sorted_and_few_are_named():
    data = {"g": np.arange(6000) % 2000, "y": np.random.default_rng(0).normal(size=6000)}
    fit = gk.lm("y ~ 0 + factor(g)", data)
    ax = fit.plot_coefficients()
    names = ticks(ax.yaxis)
    assert (len(names), len(ax.lines[1].get_xdata())) == (25, 2000)
    assert (names[0], names[-1]) == (fit.coefficients.idxmax(), fit.coefficients.idxmin())


def test_a_large_scatter_is_thinned_but_keeps_its_outliers_and_groups():
    x, y = np.random.default_rng(0).normal(size=(2, 300_000))
    x[7], y[7] = 6, -6
    ax = canvas.axes(None)
    canvas.scatter(ax, x, y, ["red", "blue"], (np.arange(len(x)) >= 150_000).astype(int))
    assert len(points(ax)) < 15_000
    assert [6, -6] in points(ax).tolist()
    assert 0.45 < ax.collections[0].get_facecolors()[:, 0].mean() < 0.55


def test_regions_cover_where_each_class_wins():
    steps = np.linspace(0, 1, 50)
    winners = np.broadcast_to(steps > 0.5, (50, 50)).astype(int)
    x, y = np.array([0.2, 0.8]), np.array([0.1, 0.9])
    ax = regions.plot_regions(
        steps, steps, winners, x, y, [0, 1], ["_a", "b"], xlabel="x", ylabel="y", ringed=[1]
    )
    first = ax.collections[0].get_paths()[0]
    assert first.contains_points([(0.2, 0.5), (0.8, 0.5)]).tolist() == [True, False]
    assert ax.collections[-1].get_offsets().tolist() == [[0.8, 0.9]]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_a", "b"]


def all_pictures(fit, variable, by=None):
    axes = [fit.plot_fitted(), fit.plot_effect(variable, by), fit.plot_coefficients()]
    return [fit.plot(), *(ax.figure for ax in axes)]


@pytest.mark.parametrize("settings", [{}, {"text.parse_math": False}, {"text.usetex": True}])
def test_names_are_never_read_as_mathematics(settings):
    bad = "$x^^{$"
    data = pd.DataFrame(
        {f"y{bad}": CARS.mpg, f"x{bad}": CARS.wt, f"g{bad}": bad + CARS.am.astype(str)}
    ).rename(lambda name: bad + name)
    fit = gk.lm(f"`y{bad}` ~ `x{bad}` + `g{bad}`", data)
    with matplotlib.rc_context(settings):
        figures = all_pictures(fit, f"x{bad}", f"g{bad}") + all_pictures(fit, f"g{bad}")
    for figure in figures:
        texts = [text for text in figure.findobj(Text) if "^^" in text.get_text()]
        assert texts
        assert all(text.get_parse_math() and not text.get_usetex() for text in texts)
        assert not any("$" in text.get_text().replace(r"\$", "") for text in texts)
        if "text.usetex" not in settings:
            figure.canvas.draw()


@pytest.mark.parametrize(
    "make",
    [
        lambda: gk.lm("mpg ~ wt", CARS.head(2)),
        lambda: gk.lm("mpg ~ wt", CARS.head(1)),
        lambda: gk.lm("I(2 * wt) ~ wt", CARS.set_index(["cyl", "gear"])),
        lambda: gk.lm("I(0 * mpg) ~ wt", CARS),
        lambda: gk.lm("I(mpg * 1e-9) ~ I(wt + 1e9)", CARS),
        lambda: gk.lm("mpg ~ 1 + offset(wt)", CARS),
        lambda: gk.glm("I(wt > 3) ~ wt", CARS, "binomial"),
        lambda: gk.glm("cbind(gear, carb) ~ wt", CARS, "binomial", link="probit"),
        lambda: gk.glm("mpg ~ wt + I(-wt)", CARS, "Gamma"),
    ],
)
def test_degenerate_fits_draw_without_warnings(make):
    with warnings.catch_warnings(action="ignore", category=gk.SeparationWarning):
        fit = make()
    with warnings.catch_warnings(action="error"):
        for figure in all_pictures(fit, "wt"):
            figure.canvas.draw()
            assert all(np.isfinite([ax.get_xlim(), ax.get_ylim()]).all() for ax in figure.axes)


def test_pictures_use_the_given_axes_and_change_no_setting():
    fit, (_, axes) = FITS["lm"](), pyplot.subplots(3)
    before = dict(matplotlib.rcParams)
    assert fit.plot_fitted(ax=axes[0]) is axes[0]
    assert fit.plot_effect("wt", ax=axes[1]) is axes[1]
    assert fit.plot_coefficients(ax=axes[2]) is axes[2]
    assert (len(pyplot.get_fignums()), dict(matplotlib.rcParams)) == (1, before)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda fit: fit.plot_effect("wtt"), "Did you mean 'wt'"),
        (lambda fit: fit.plot_effect("wt", by="wt"), "another variable"),
        (lambda fit: fit.plot_effect("wt", by="hp"), "22 levels"),
        (lambda fit: fit.plot_effect("wt", level=95), "between 0 and 1"),
        (lambda fit: fit.plot_fitted(ax="left"), "Axes"),
        (lambda fit: fit.plot_coefficients(exponentiate=True), "identity link"),
    ],
)
def test_bad_requests_are_refused_before_a_figure_opens(draw, message):
    with pytest.raises(gk.GlmkitError, match=message):
        draw(gk.lm("mpg ~ wt + factor(hp)", CARS))
    assert not pyplot.get_fignums()


def test_an_effect_that_cannot_be_estimated_is_refused():
    with pytest.raises(gk.GlmkitError, match="aliased"):
        gk.lm("mpg ~ wt + twice", CARS.assign(twice=2 * CARS.wt)).plot_effect("wt")


def test_importing_glmkit_does_not_import_matplotlib():
    code = "import sys, glmkit; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("values", "held", "legend"),
    [
        ([2005, 2006, 2007], "2006", ["2005", "2006", "2007"]),
        ([2005, 2006], "2005.5", ["2005", "2006"]),
        ([51.5071, 51.5079], "51.5075", ["51.5071", "51.5079"]),
        ([0, 999.9, 250_000], "83667", ["0", "1000", "250000"]),
        (pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-05"]), "2020-01-03", None),
    ],
)
def test_held_values_are_written_as_the_data_has_them(values, held, legend):
    fit = gk.lm("mpg ~ wt + year", CARS[:30].assign(year=np.resize(values, 30)))
    assert fit.plot_effect("wt").get_title().startswith(f"At year = {held};")
    texts = fit.plot_effect("wt", by="year").get_legend().get_texts()
    assert [text.get_text() for text in texts] == (legend or list(values.astype(str)))


@pytest.mark.parametrize("first", [2005, 202001])
def test_whole_numbers_have_whole_ticks(first):
    data = CARS.assign(year=first + np.arange(32) % 3)
    for ax in (gk.lm("mpg ~ year", data).plot_effect(), gk.lda("am ~ year + wt", data).plot()):
        ax.figure.canvas.draw()
        assert {str(first), str(first + 1)} <= set(ticks(ax.xaxis))
        assert all(map(str.isdigit, ticks(ax.xaxis)))


def test_an_exposure_is_always_among_the_held_values():
    fit = gk.glm("carb ~ wt + hp + qsec + drat + am + offset(log(gear))", CARS, "poisson")
    assert fit.plot_effect("wt").get_title().startswith("At gear = 3.69, hp = 147")


def test_no_label_is_a_call_of_cbind():
    pair = gk.glm("cbind(gear, carb) ~ wt", CARS, "binomial")
    counts = gk.multinom("cbind(gear, carb, cyl) ~ wt", CARS)
    assert pair.plot_effect().get_ylabel() == "Proportion of gear"
    for ax in (pair.plot_fitted(), pair.plot_fitted(bins=0), counts.plot(), counts.plot_effect()):
        assert not any("cbind" in text.get_text() for text in ax.findobj(Text))
