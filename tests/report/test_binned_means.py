import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.collections import LineCollection, PathCollection
from oracle import assert_close
from scipy import optimize, special, stats

import glmkit as gk

CARS = gk.dataset("mtcars")
DOSES = pd.DataFrame(
    {"dose": [1, 2, 3, 4, 5], "dead": [0, 9, 21, 30, 80], "n": [40, 50, 60, 40, 80]}
)


def _policies(count=30_000):
    rng = np.random.default_rng(3)
    age, years = rng.uniform(20, 80, count), rng.uniform(0.02, 1, count)
    risk = (age - 50) / 15 + rng.normal(size=count)
    eta = -4 - 0.02 * (age - 50) + 0.7 * risk
    claims = rng.poisson(years * np.exp(eta + 1))
    columns = {"age": age, "years": years, "risk": risk, "claims": claims}
    columns |= {"cost": rng.gamma(2 * claims, 300), "g": rng.choice(list("abc"), count)}
    return pd.DataFrame(columns).assign(lapsed=rng.random(count) < special.expit(eta))


POLICIES = _policies()


def circles(ax, curve=0):
    """The x, the mean and the two ends of each bin."""
    dots = [c for c in ax.collections if isinstance(c, PathCollection)][curve]
    bars = [c for c in ax.collections if isinstance(c, LineCollection)][curve]
    return np.array([*np.asarray(dots.get_offsets()).T, *np.array(bars.get_segments())[:, :, 1].T])


def wilson(hits, trials, level=0.95):
    tests = (stats.binomtest(k, n) for k, n in zip(hits, trials, strict=True))
    return np.transpose([test.proportion_ci(level, "wilson") for test in tests])


def one_row_a_trial():
    rows = DOSES.loc[DOSES.index.repeat(DOSES.n)]
    return rows.assign(y=rows.groupby("dose").cumcount() < rows.dead)


def counted_rows():
    return one_row_a_trial().groupby(["dose", "y"]).size().reset_index(name="count")


@pytest.mark.parametrize(
    "make",
    [
        lambda: gk.glm("cbind(dead, n - dead) ~ dose", DOSES, "binomial"),
        lambda: gk.glm("dead / n ~ dose", pl.from_pandas(DOSES), "binomial", weights="n"),
        lambda: gk.glm("y ~ dose", one_row_a_trial(), "binomial", link="probit").robust(),
        lambda: gk.glm("y ~ dose", counted_rows(), "binomial", weights="count"),
        lambda: gk.lm("y ~ dose", one_row_a_trial()),
        lambda: gk.ridge("cbind(dead, n - dead) ~ dose", DOSES, family="binomial"),
        lambda: gk.bayes_glm("cbind(dead, n - dead) ~ dose", DOSES, family="binomial"),
        lambda: gk.multinom("cbind(alive = n - dead, dead) ~ dose", DOSES),
        lambda: gk.lda("y ~ dose", counted_rows(), weights="count"),
    ],
)
def test_proportions_have_wilsons_intervals_however_the_trials_are_given(make):
    fit = make()
    want = [DOSES.dead / DOSES.n, *wilson(DOSES.dead, DOSES.n, 0.9)]
    assert_close(circles(fit.plot_effect(level=0.9)), [DOSES.dose, *want])
    if hasattr(fit, "plot_fitted"):
        assert_close(
            circles(fit.plot_fitted(level=0.9)), [fit.predict(DOSES, "response"), *want], 1e-6
        )


def test_overdispersion_widens_the_intervals():
    fit = gk.glm("cbind(dead, n - dead) ~ 1", DOSES, "quasibinomial")
    _, (mean,), (low,), _ = circles(fit.plot_fitted())
    dispersion = fit.dispersion * fit.df_residual / fit.nobs
    assert_close((mean - low) / np.sqrt(dispersion * low * (1 - low) / DOSES.n.sum()), 1.959964)


def test_bins_hold_equal_numbers_of_the_rows_used():
    data = POLICIES.assign(age=POLICIES.age.mask(POLICIES.index < 500))
    fit = gk.glm("lapsed ~ age", data, "binomial", subset="risk > -1")
    used = data.loc[fit.fitted_values.index]
    used = used.assign(bin=np.floor((used.age.rank() - 0.5) / len(used) * 8))
    assert_close(
        circles(fit.plot_effect(bins=8))[:2].T, used.groupby("bin")[["age", "lapsed"]].mean()
    )


@pytest.mark.parametrize("offset", ["log(years)", np.log(POLICIES.years.to_numpy())])
def test_counts_are_pooled_over_their_exposure(offset):
    fit = gk.glm("claims ~ g", POLICIES, "poisson", offset=offset)
    sums = POLICIES.groupby("g")[["claims", "years"]].sum()
    rates = (sums.claims / sums.years).to_numpy()

    def lowest(claims, years):
        def score(rate):
            return (claims - rate * years) / np.sqrt(rate * years) - special.ndtri(0.975)

        return optimize.brentq(score, 1e-9, 1)

    ax = fit.plot_fitted()
    lows = np.sort(list(map(lowest, sums.claims, sums.years)))
    assert_close(circles(ax)[:3], [np.sort(rates), np.sort(rates), lows], 1e-6)
    assert ax.get_ylabel() == "claims per unit of exposure"
    unit = POLICIES.years.mean() if isinstance(offset, str) else np.exp(offset.mean())
    assert_close(circles(fit.plot_effect("g"))[1], rates * unit)


@pytest.mark.parametrize(
    ("response", "family", "options"),
    [
        ("lapsed", "binomial", {}),
        ("claims", "poisson", {"offset": "log(years)"}),
        ("cost / years", gk.families.tweedie(1.3), {"weights": "years"}),
    ],
)
def test_adjusted_means_follow_a_right_curve_and_leave_a_wrong_one(response, family, options):
    def misses(terms, variable):
        ax = gk.glm(f"{response} ~ {terms}", POLICIES, family, **options).plot_effect(variable)
        x, _, low, high = circles(ax)
        curve = np.interp(x, *ax.lines[0].get_data())
        assert np.ptp(ax.get_ylim()) < 4 * max(np.ptp(ax.lines[0].get_ydata()), np.ptp([low, high]))
        return np.mean((curve < low) | (curve > high))

    # Unadjusted, the means would rise with age, where the curve falls.
    assert misses("age + risk", "age") <= 0.15
    assert misses("age + I(risk > 0) + g", "risk") >= 0.3


def test_the_axis_fits_a_rare_event_despite_a_level_with_few_rows():
    data = POLICIES.assign(g=POLICIES.g.mask(POLICIES.index < 2, "d"))
    data.loc[0, "lapsed"] = True
    fit = gk.glm("lapsed ~ age + risk + g", data, "binomial")
    assert fit.plot_effect("age").get_ylim()[1] < 0.08
    assert fit.plot_fitted().get_ylim()[1] < 0.25


def test_each_curve_has_the_means_of_its_own_class_and_group():
    data = gk.dataset("esoph")
    data = data.assign(ill=data.ncases > 0)
    ax = gk.multinom("alcgp ~ tobgp + ill", data).plot_effect("tobgp", by="ill")
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    shares = (data.alcgp == "120+")[data.ill].groupby(data.tobgp, observed=True).mean()
    assert_close(circles(ax, names.index("120+, TRUE"))[1], shares)


def test_bins_can_be_asked_for_or_turned_off():
    ax = gk.glm("am ~ wt", CARS, "binomial").plot_effect(bins=0)
    assert_close(ax.collections[0].get_offsets(), CARS[["wt", "am"]])
    fit = gk.lm("mpg ~ cyl", CARS)
    groups = CARS.groupby("cyl").mpg
    half = special.ndtri(0.975) * np.sqrt(fit.deviance / 32 / groups.size())
    means = groups.mean()
    assert_close(circles(fit.plot_effect(bins=5))[1:], [means, means - half, means + half])
    strips = gk.lda("Species ~ .", gk.dataset("iris")).plot_effect(bins=0).collections[0]
    assert (strips.get_offsets()[:, 1] < 0).all()


@pytest.mark.parametrize("bins", [-1, 2.5, True, "auto"])
def test_bad_bins_are_refused_before_a_figure_opens(bins):
    fit = gk.glm("am ~ wt", CARS, "binomial")
    for draw in (fit.plot_fitted, fit.plot_effect):
        with pytest.raises(gk.OptionError, match="bins must be a whole number"):
            draw(bins=bins)
    assert not pyplot.get_fignums()


GAPS = CARS.assign(hp=CARS.hp.mask(CARS.hp > 200), day=pd.date_range("2020-01-01", periods=32))


@pytest.mark.parametrize(
    ("formula", "family", "by"),
    [
        ("I(0 * am) ~ wt", "binomial", None),
        ("I(0 * am) ~ wt + qsec", "quasipoisson", None),
        ("I(wt > 3) ~ wt + qsec", "quasibinomial", "qsec"),
        ("am ~ ifelse(is.na(hp), 0, hp) + is.na(hp) + wt", "binomial", "wt"),
        ("am ~ ifelse(is.na(hp), 0, hp) + I(wt > 5)", "binomial", "wt"),
        ("am ~ wt + ifelse(is.na(hp), 0, hp)", "binomial", "hp"),
        ("am ~ day + offset(wt)", "binomial", None),
        ("I(am * hp) ~ wt + factor(carb)", "gaussian", "carb"),
        ("am ~ factor(cyl) * factor(gear)", "poisson", "gear"),
    ],
)
def test_awkward_fits_draw_without_warnings(formula, family, by):
    with warnings.catch_warnings(action="ignore", category=gk.GlmkitWarning):
        fit = gk.glm(formula, GAPS, family)
    with warnings.catch_warnings(action="error"):
        for ax in (fit.plot_fitted(), fit.plot_effect(by=by)):
            ax.figure.canvas.draw()
            assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()
