import io
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from oracle import assert_close

import glmkit as gk
from glmkit.toolbox.coefficient_labels import coefficient_labels

CARS = gk.dataset("mtcars")
FIT = gk.lm("mpg ~ wt * factor(cyl) + I(wt * hp) + log(hp) + poly(qsec, 2)", CARS)
CYL = ["factor(cyl)6", "factor(cyl)8"]
SLOPES = ["wt:factor(cyl)6", "wt:factor(cyl)8"]
POLY = ["poly(qsec, 2)1", "poly(qsec, 2)2"]


def tabled(fit, **options):
    rows = gk.compare(fit, **options).to_frame().loc["(1)"]
    return rows.index.tolist(), rows.estimate


def drawn(fit, **options):
    ax = fit.plot_coefficients(**options)
    return [text.get_text() for text in ax.get_yticklabels()], ax.lines[1].get_xdata()


def cells(table):
    """The printed table's rows, each as its label and its cells."""
    rows = [row.split("|")[1:-1] for row in table.to_markdown().splitlines() if row[:1] == "|"]
    return [[cell.strip().replace("\\", "") for cell in row] for row in rows[2:]]


def row(table, label):
    return next(found[1:] for found in cells(table) if found[0] == label)


@pytest.mark.parametrize("show", [tabled, drawn])
@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"keep": "wt"}, ["wt"]),
        (
            {"keep": ["log(hp)", "I(wt * hp)", "(Intercept)"]},
            ["log(hp)", "I(wt * hp)", "(Intercept)"],
        ),
        ({"keep": ["wt:factor(cyl)", "factor(cyl)"]}, SLOPES + CYL),
        ({"keep": ["factor(cyl)8", "cyl"]}, CYL[::-1]),
        ({"keep": "hp"}, ["I(wt * hp)", "log(hp)"]),
        ({"keep": re.compile("8$")}, [CYL[1], SLOPES[1]]),
        ({"keep": re.compile("cyl"), "drop": re.compile(":")}, CYL),
        ({"drop": ["(Intercept)", "hp", "wt", re.compile("cyl")]}, POLY),
    ],
)
def test_keep_and_drop_choose_and_order(show, options, names):
    labels, estimates = show(FIT, **options)
    assert labels == names
    assert_close(estimates, FIT.coefficients[names])


@pytest.mark.parametrize("show", [tabled, drawn])
@pytest.mark.parametrize(
    ("rename", "labels"),
    [
        ({"wt": "Weight"}, ["Weight", CYL[0], "Weight:factor(cyl)6", "I(wt * hp)"]),
        ({"factor(cyl)": "Size"}, ["wt", "Size 6", "wt:Size 6", "I(wt * hp)"]),
        ({"factor(cyl)": "Size", CYL[0]: "Six"}, ["wt", "Six", "wt:Six", "I(wt * hp)"]),
        ({"wt:factor(cyl)": "Slope"}, ["wt", CYL[0], "Slope 6", "I(wt * hp)"]),
        ({SLOPES[0]: r"a\1", "I(wt * hp)": "wt"}, ["wt", CYL[0], r"a\1", "wt"]),
        ({re.compile(r"factor\((\w+)\)"): r"\1="}, ["wt", "cyl=6", "wt:cyl=6", "I(wt * hp)"]),
    ],
)
def test_rename_labels_what_was_chosen_by_its_own_name(show, rename, labels):
    names = ["wt", CYL[0], SLOPES[0], "I(wt * hp)"]
    shown, estimates = show(FIT, keep=names, rename=rename)
    assert shown == labels
    assert_close(estimates, FIT.coefficients[names])


def test_renamed_levels_stay_with_their_coefficients_in_an_interaction_of_factors():
    data = gk.dataset("esoph")
    fit = gk.lm("ncases ~ 0 + tobgp:factor(ncontrols > 3)", data)
    labels, _ = tabled(fit, rename={"tobgp": "T", "factor(ncontrols > 3)": "N"})
    names = fit.coefficients.index
    assert labels == [
        n.replace("tobgp", "T ").replace("factor(ncontrols > 3)", "N ") for n in names
    ]


def test_a_name_means_the_same_in_every_fit():
    logged, both = gk.lm("mpg ~ log(wt)", CARS), gk.lm("mpg ~ wt + log(wt)", CARS)
    assert all(row(gk.compare(logged, both, drop="wt"), "log(wt)"))


def test_keep_orders_the_rows_of_all_fits_and_a_shared_label_joins_them():
    fits = gk.lm("mpg ~ wt", CARS), gk.lm("mpg ~ hp + I(wt)", CARS), gk.lda("am ~ wt", CARS)
    table = gk.compare(*fits, keep=["hp", "wt", "I(wt)"], rename={"I(wt)": "wt"}, stars=None)
    assert cells(table)[3:8:2] == [
        ["hp", "", "-0.0318", ""],
        ["wt", "-5.344", "-3.878", ""],
        [""] * 4,
    ]


def test_a_term_is_chosen_and_renamed_in_every_linear_predictor():
    fit = gk.multinom("factor(gear) ~ factor(vs) + qsec", CARS.assign(vs=np.arange(32) % 2))
    labels, estimates = drawn(fit, keep=["qsec", "factor(vs)1"], rename={"factor(vs)": "V"})
    assert labels == ["4:qsec", "5:qsec", "4:V 1", "5:V 1"]
    assert_close(estimates, fit.coefficients[["qsec", "factor(vs)1"]].T.to_numpy().ravel())


def test_coefficients_need_not_be_named_as_the_columns_are():
    design = gk.lm("mpg ~ wt + factor(cyl)", CARS)._coefficients.design
    owned = {0: [3, 4], 1: [2], 2: [0], 3: [1]}
    found = SimpleNamespace(
        design=design,
        names=["cyl::6", "cyl::8", "count_wt", "low|mid", "mid|high"],
        places=lambda columns: [at for column in columns for at in owned[column]],
    )
    labels = coefficient_labels([found], ["low|mid", "wt", "cyl"], None, {"wt": "W", "cyl::8": "8"})
    assert list(labels.values()) == ["low|mid", "count_W", "cyl::6", "8"]


def test_the_intercept_is_drawn_when_asked_for():
    assert drawn(FIT, keep="wt", intercept=True)[0] == ["(Intercept)", "wt"]
    assert drawn(FIT, drop=re.compile("cyl|hp|qsec"))[0] == ["wt"]


def test_many_kept_coefficients_stay_in_order():
    data = {"since": np.arange(400) % 80 - 40, "y": np.random.default_rng(0).normal(size=400)}
    fit = gk.lm("y ~ factor(since)", data)
    ax = fit.plot_coefficients(keep="since")
    assert_close(ax.lines[1].get_ydata(), np.arange(79))
    assert "sorted" not in ax.get_ylabel()


def test_a_loaded_fit_chooses_as_the_fit_did():
    FIT.save(file := io.BytesIO())
    loaded = gk.load(io.BytesIO(file.getvalue()))
    assert tabled(loaded, keep="cyl", rename={"factor(cyl)": "C"})[0] == ["C 6", "C 8"]


@pytest.mark.parametrize("show", [tabled, drawn])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["wt", "log(hq)"]}, "keep has 'log(hq)'"),
        ({"keep": "poly(qsec,2)"}, "Did you mean 'poly(qsec, 2)'?"),
        ({"drop": "^w"}, "use re.compile"),
        ({"drop": re.compile("z")}, "drop has re.compile('z')"),
        ({"keep": [1]}, "keep takes names"),
        ({"rename": {"hp": "Power"}}, "The terms are wt, factor(cyl), I(wt * hp), log(hp)"),
        ({"rename": {re.compile("z"): ""}}, "rename has re.compile('z')"),
        ({"rename": ["Weight"]}, "rename must be a dict"),
        ({"rename": {"wt": 1}}, "rename must be a dict"),
    ],
)
def test_an_entry_that_matches_nothing_is_refused(show, options, message):
    with pytest.raises(gk.GlmkitError, match=re.escape(message)):
        show(FIT, **options)


def test_nothing_kept_leaves_a_table_of_figures_but_no_picture():
    assert [found[0] for found in cells(gk.compare(FIT, keep=[]))[:4]] == [
        "Response",
        "Model",
        "",
        "Rows",
    ]
    with pytest.raises(gk.OptionError, match="no coefficients"):
        FIT.plot_coefficients(keep="wt", drop="wt")


@pytest.mark.parametrize(
    ("stars", "marks", "legend"),
    [
        ((0.01, 0.1, 0.05), ["***", "*"], "*** p < 0.01, ** p < 0.05, * p < 0.1."),
        ({"+": 0.1, "!": 0.01}, ["!", "+"], "! p < 0.01, + p < 0.1."),
        (0.05, ["*", ""], "* p < 0.05."),
        (None, ["", ""], ""),
        (False, ["", ""], ""),
    ],
)
def test_stars_follow_their_levels(stars, marks, legend):
    # The p-values are 0.007 and 0.064.
    table = gk.compare(gk.lm("mpg ~ wt + disp", CARS), stars=stars)
    assert [row(table, name)[0].lstrip("-.0123456789") for name in ("wt", "disp")] == marks
    assert str(table).partition("Significance: ")[2] == legend


def test_digits_line_up_whatever_the_stars():
    table = gk.compare(FIT, stars=(0.5, 0.1, 0.05, 0.01, 0.001), keep=["wt", "cyl"])
    lines = [line for line in str(table).splitlines() if re.search(r"\d\.\d{3}[*) ]", line)]
    assert len(lines) > 10
    assert len({line.rindex(".") for line in lines if "p <" not in line}) == 1


def test_extra_rows_show_any_value_and_replace_a_figure_of_their_name():
    extra = {
        "Controls": np.array([False, True]),
        "Year": pd.Series([2006, None], dtype="Int64"),
        "<b>Mean</b>": (20.0906, 0.00001234),
        "AIC": ["low", np.nan],
        "BIC": [None, None],
    }
    table = gk.compare(FIT, FIT, extra_rows=extra)
    assert cells(table)[-9:-4] == [
        ["Controls", "No", "Yes"],
        ["Year", "2006", ""],
        ["&lt;b&gt;Mean&lt;/b&gt;", "20.091", "0.000012"],
        ["AIC", "low", ""],
        ["Rows", "32", "32"],
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"stars": (5, 1)},
        {"stars": (0.05, 0.05)},
        {"stars": "*"},
        {"stars": {0.05: "*"}},
        {"extra_rows": {"a": "No"}},
        {"extra_rows": {"a": [1]}},
        {"extra_rows": {"a": [[1], [2]]}},
        {"extra_rows": [("a", 1, 2)]},
    ],
)
def test_bad_stars_and_extra_rows_are_refused(options):
    with pytest.raises(gk.GlmkitError, match=next(iter(options)).partition("_")[0]):
        gk.compare(FIT, FIT, **options)
