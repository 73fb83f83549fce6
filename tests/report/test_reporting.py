import re
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt
from oracle import assert_close, reference

import glmkit as gk

R = reference("reporting")["ratios"]
CARS, BREAKS = gk.dataset("mtcars"), gk.dataset("warpbreaks")
HOSTILE = ["<b>x</b>", "a|b", "*c*_d_", "[e](f)", "$g$ & 5%", r"\input{h}", "`i`~^#", "&lt;"]


def prose(table):
    return " ".join(str(table).split())


def line(table, label):
    return next(text for text in str(table).splitlines() if text.startswith(label)).split()[1:]


@pytest.mark.parametrize(("method", "rtol"), [("wald", 1e-6), ("profile", 1e-3)])
def test_odds_ratios_match_r(method, rtol):
    fit = gk.glm("case ~ education + spontaneous", gk.dataset("infert"), "binomial")
    frame = fit.ratios(0.9, method).to_frame()
    assert frame.index[frame.reference].tolist() == ["education0-5yrs"] == [frame.index[0]]
    assert_close(frame.estimate, [1, *R["estimate"]])
    assert_close(frame[["conf_low", "conf_high"]][1:], R[method], rtol)


@pytest.mark.parametrize(
    ("term", "level"),
    [
        ("tension", "L"),
        ('relevel(tension, "M")', "M"),
        ("C(tension, contr.SAS)", "H"),
        ("C(tension, contr.treatment(3, base = 2))", "M"),
    ],
)
def test_ratios_are_against_the_reference_shown(term, level):
    frame = gk.glm(f"breaks ~ {term}", BREAKS, "poisson").ratios().to_frame()
    means = BREAKS.groupby("tension", observed=True).breaks.mean()
    assert frame.index[frame.reference].tolist() == [term + level]
    order = ["M", "L", "H"] if "relevel" in term else ["L", "M", "H"]
    assert_close(frame.estimate, means[order] / means[level])


@pytest.mark.parametrize(
    ("terms", "note"),
    [
        ("ordered(tension)", "are contrasts"),
        ("C(tension, contr.sum)", "are contrasts"),
        ("0 + tension", "are baselines"),
    ],
)
def test_no_reference_is_claimed_where_there_is_none(terms, note):
    table = gk.glm(f"breaks ~ {terms}", BREAKS, "poisson").ratios()
    assert not table.to_frame().reference.any()
    assert note in prose(table)


@pytest.mark.parametrize(
    ("family", "link", "name"),
    [
        ("quasibinomial", "logit", "Odds"),
        ("binomial", "log", "Risk"),
        ("binomial", "cloglog", "Hazard"),
        (gk.families.negative_binomial(2), "log", "Rate"),
        ("gaussian", "log", "Mean"),
    ],
)
def test_ratios_are_named_for_family_and_link(family, link, name):
    fit = gk.glm("I(breaks > 25) ~ wool", BREAKS, family, link=link)
    assert str(fit.ratios()).startswith(f"{name} ratios")


@pytest.mark.parametrize(("family", "link"), [("binomial", "probit"), ("gaussian", "identity")])
def test_other_links_have_no_ratios(family, link):
    fit = gk.glm("am ~ wt", CARS, family, link=link)
    for call in (fit.ratios, lambda: gk.compare(fit, exponentiate=True)):
        with pytest.raises(gk.GlmkitError, match=f"{link} link"):
            call()


def test_tables_carry_a_robust_covariance_and_say_so():
    fit = gk.glm("breaks ~ wool", BREAKS, "poisson")
    robust = fit.robust("HC3")
    table = robust.ratios(method="profile")
    low = np.exp(robust.coefficients - 1.959964 * robust.std_errors)
    assert_close(table.to_frame().conf_low["woolB"], low["woolB"])
    assert "Wald intervals. Standard errors are robust: HC3" in prose(table)
    both = gk.compare(fit, robust)
    assert_close(both.to_frame().loc["(2)"].std_error, robust.std_errors)
    assert "(2): Standard errors are robust" in prose(both)
    assert "(1):" not in prose(both)


def test_separation_and_aliasing_show_in_both_tables():
    data = CARS.assign(twice=2 * CARS.wt, rare=CARS.gear == 5)
    with pytest.warns(gk.SeparationWarning):
        fit = gk.glm("am ~ wt + twice + rare", data, "binomial")
    assert line(fit.ratios(), "twice") == ["NA", "aliased"]
    assert line(fit.ratios(), "rareTRUE")[-2:] == ["Inf]", "NA"]
    for table in (gk.compare(fit), gk.compare(fit, exponentiate=True)):
        assert line(table, "twice") == ["NA"]
        assert "separat" in prose(table).lower()


def test_comparison_shows_each_kind_of_fit_with_its_own_figures():
    formula = "breaks ~ wool + tension"
    fits = gk.lm(formula, BREAKS), gk.glm(formula, BREAKS, "poisson"), gk.glm_nb(formula, BREAKS)
    table = gk.compare(*fits)
    assert line(table, "AIC") == [f"{fit.aic:.3f}" for fit in fits]
    assert line(table, "R-squared") == [f"{fits[0].r_squared:.3f}"]
    assert line(table, "Theta") == [f"{fits[2].theta:.3f}"]
    assert line(table, "woolB") == ["-5.778", "-0.206***", "-0.186"]
    assert "differ" not in prose(table)


@pytest.mark.parametrize("unit", [1e-12, 1e-5, 1, 1e4, 1e12])
def test_no_estimate_is_rounded_away(unit):
    fit = gk.lm("mpg ~ wt", CARS.assign(wt=CARS.wt * unit))
    shown = float(line(gk.compare(fit), "wt")[0].rstrip("*"))
    assert abs(shown - fit.coefficients["wt"]) < 0.05 * fit.std_errors["wt"]


@pytest.mark.parametrize(
    ("other", "note"),
    [
        (lambda: gk.lm("mpg ~ wt", CARS[1:]), "different rows"),
        (lambda: gk.lm("mpg ~ wt", CARS[:-1].assign(mpg=CARS.mpg + 1)), "different rows"),
        (lambda: gk.lm("mpg ~ wt", CARS[:-2]), "different rows"),
        (lambda: gk.lm("log(mpg) ~ wt", CARS[:-1]), "different responses"),
        (lambda: gk.lm("mpg ~ wt", CARS[:-1], weights="hp"), "different weights"),
        (
            lambda: gk.lm("mpg ~ factor(cyl)", CARS[:-1], contrasts={"factor(cyl)": "contr.SAS"}),
            "reference level of factor(cyl) differs: 4 in (1), 8 in (2)",
        ),
    ],
)
def test_comparison_says_what_is_not_comparable(other, note):
    assert note in prose(gk.compare(gk.lm("mpg ~ factor(cyl)", CARS[:-1]), other()))


def test_rows_in_another_order_are_the_same_rows():
    assert "differ" not in prose(gk.compare(gk.lm("mpg ~ wt", CARS), gk.lm("mpg ~ hp", CARS[::-1])))


def test_coefficients_with_one_name_keep_a_line_each():
    data = CARS.assign(a=CARS.am.astype(str), a1=CARS.wt)
    assert str(gk.compare(gk.lm("mpg ~ a + a1", data))).count("\na1 ") == 2


def test_models_with_no_slopes():
    empty, mean = (gk.glm(f"breaks ~ {terms}", BREAKS, "poisson") for terms in "01")
    assert line(gk.compare(empty, mean), "Rows") == ["54", "54"]
    assert empty.ratios().to_frame().empty
    assert "Rate ratio" in mean.ratios().to_markdown()


class Rendered(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), set()
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.add(data.strip())


@pytest.fixture(params=["compare", "ratios"])
def hostile_table(request):
    data = CARS.assign(g=["!", *HOSTILE] * 3 + ["!"] * 5).rename(columns={"carb": "<i>*y*"})
    fit = gk.glm("`<i>*y*` ~ g", data, "poisson")
    return fit.ratios() if request.param == "ratios" else gk.compare(fit, names=["<u>|_"])


@pytest.mark.parametrize("form", ["to_html", "to_markdown"])
def test_names_survive_rendering_as_plain_text(hostile_table, form):
    text = getattr(hostile_table, form)()
    page = Rendered(text if form == "to_html" else MarkdownIt().enable("table").render(text))
    assert page.tags <= {"div", "pre", "p", "table", "thead", "tbody", "tr", "th", "td"}
    assert {f"g{level}" for level in HOSTILE} <= page.texts


def test_latex_holds_no_command_from_the_data(hostile_table):
    text = hostile_table.to_latex()
    commands = set(re.findall(r"\\(?!text)([a-z]+)", text))
    assert commands == {"begin", "end", "hline", "medskip"}
    assert not re.search(r"(?<!\\)[$%#_^~<>|]", text)
    rows = [row for row in text.splitlines() if row.endswith(r"\\")]
    assert len({len(re.findall(r"(?<!\\)&", row)) for row in rows}) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: gk.compare(), "at least one"),
        (lambda fit: gk.compare([fit, fit]), "not a list"),
        (lambda fit: gk.compare(fit, fit, names=["a"]), "2 different headings"),
        (lambda fit: gk.compare(fit, fit, names=["a", "a"]), "2 different headings"),
        (lambda fit: gk.compare(fit, level="95", exponentiate=True), "level"),
        (lambda fit: fit.ratios(digits=-1), "digits"),
        (lambda fit: fit.ratios(method="exact"), "method"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(gk.GlmkitError, match=message):
        call(gk.glm("carb ~ wt", CARS, "poisson"))
