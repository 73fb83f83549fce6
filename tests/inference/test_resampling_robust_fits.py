"""Resampling agrees with what `robust` was told about the rows."""

import numpy as np
import pandas as pd
import pytest
from oracle import assert_close

import glmkit as gk

RNG = np.random.default_rng(5)
FIRMS = np.arange(200) // 5
PANEL = pd.DataFrame({"firm": FIRMS, "x": RNG.normal(size=200), "n": RNG.integers(1, 30, 200)})
PANEL["y"] = PANEL["x"] + RNG.normal(size=40)[FIRMS] + RNG.normal(size=200)
PANEL["won"] = PANEL["y"] > 0
PLAIN = gk.lm("y ~ x", PANEL)
COUNTED = gk.lm("y ~ x", PANEL, weights="n").robust(frequencies=True)


@pytest.mark.parametrize("options", [{"type": "HAC", "lags": 3}, {"vcov": 4 * PLAIN.vcov}])
def test_dependent_rows_are_not_resampled_one_by_one(options):
    fit = PLAIN.robust(**options)
    with pytest.raises(gk.OptionError, match=r"dependent rows.*cluster="):
        fit.bootstrap(5)
    with pytest.raises(gk.OptionError, match=r"dependent rows.*folds="):
        gk.cross_validate(fit)
    assert fit.bootstrap(5, cluster="firm").draws.equals(PLAIN.bootstrap(5, cluster="firm").draws)
    assert gk.cross_validate(fit, "firm").scores.equals(gk.cross_validate(PLAIN, "firm").scores)


@pytest.mark.parametrize("type", ["HC1", "CR2"])
@pytest.mark.parametrize("terms", ["x", "ns(x, 3)"])
def test_clusters_are_held_out_and_drawn_whole(type, terms):
    plain = gk.lm(f"y ~ {terms}", PANEL, subset="n > 2")
    fit = plain.robust(type, cluster="firm")
    found = gk.cross_validate(fit, 4)
    by_firm = found.folds.groupby(PANEL["firm"])
    assert (by_firm.nunique() == 1).all() and (by_firm.first().value_counts() == 10).all()
    # A firm's unused rows leave with it too, and so cannot move the knots.
    named = gk.cross_validate(plain, PANEL["firm"].map(by_firm.first()))
    assert_close(found.predictions, named.predictions)
    assert "same value of firm" in str(found)
    assert_close(gk.cross_validate(fit, "loo").scores, gk.cross_validate(plain, "firm").scores)
    assert fit.bootstrap(5).draws.equals(plain.bootstrap(5, cluster="firm").draws)


@pytest.mark.filterwarnings("ignore:The errors of")
def test_folds_of_clusters_that_cannot_be_had():
    with pytest.raises(gk.OptionError, match="only 40 clusters"):
        gk.cross_validate(PLAIN.robust(cluster="firm"), 41)
    with pytest.raises(gk.DataError, match=r'No prediction for 200 .*unseen="average"'):
        gk.cross_validate(gk.lm("y ~ x + factor(firm)", PANEL).robust("HC0", cluster="firm"))


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("won", "binomial")])
def test_the_bootstrap_draws_the_rows_that_weights_count(response, family):
    fit = gk.glm(f"{response} ~ x", PANEL, family, weights="n").robust(frequencies=True)
    repeated = gk.glm(f"{response} ~ x", PANEL.loc[PANEL.index.repeat(PANEL["n"])], family)
    found = fit.bootstrap(400)
    assert_close(found.std_errors / repeated.robust("HC0").std_errors, [1, 1], 0.12)
    assert f"of {repeated.nobs:,} rows" in str(found)


def test_a_refit_counts_rows_as_the_fit_does():
    def statistic(refit):
        return [refit.df_residual, refit.coefficients["x"] - refit.update().coefficients["x"]]

    found = COUNTED.bootstrap(5, statistic=statistic)
    for values in (found.estimates, *found.draws.to_numpy()):
        assert list(values) == pytest.approx([PANEL["n"].sum() - 2, 0], abs=1e-9)


def test_counted_rows_are_not_dealt_whole_or_simulated_as_means():
    with pytest.raises(gk.OptionError, match="weights count rows"):
        gk.cross_validate(COUNTED)
    assert gk.cross_validate(COUNTED.robust(cluster="firm")).folds.nunique() == 10
    spread = COUNTED.simulate(200, seed=1).std(axis=1).mean()
    assert spread == pytest.approx(COUNTED.sigma, rel=0.02)
