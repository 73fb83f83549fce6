import re
from xml.etree import ElementTree

import pandas as pd
import pytest
from every_model import DATA, MODELS, fit_of
from markdown_it import MarkdownIt

import glmkit as gk
from glmkit.report.table import Table

CARS = gk.dataset("mtcars")
HOSTILE = ["<b>x</b>", "a|b", "*c*_d_", r"\input{h}$%"]


def page(summary, form):
    if form == "html":
        return ElementTree.fromstring(summary.to_html())
    rendered = MarkdownIt().enable("table").render(summary.to_markdown())
    return ElementTree.fromstring(f"<div>{rendered}</div>")


def numbers_in(text):
    return sorted(re.findall(r"\d+\.\d+", text))


@pytest.mark.parametrize("model", MODELS)
def test_every_export_has_every_printed_number(model):
    summary = fit_of(model).summary()
    texts = [" ".join(page(summary, form).itertext()) for form in ("html", "markdown")]
    for text in (*texts, summary.to_latex()):
        assert numbers_in(text) == numbers_in(str(summary))
    assert not summary.to_frame().empty


@pytest.fixture(params=[gk.lm, gk.lda, gk.naive_bayes])
def hostile(request):
    data = CARS.assign(g=HOSTILE * 8).rename(columns={"wt": "<i>_w_#"})
    formula = "mpg ~ 0 + g" if request.param is gk.lm else "g ~ hp"
    return request.param(f"{formula} + `<i>_w_#`", data).summary()


@pytest.mark.parametrize("form", ["html", "markdown"])
def test_names_survive_as_plain_text(hostile, form):
    found = page(hostile, form)
    tags = {"div", "pre", "p", "table", "thead", "tbody", "tr", "th", "td"}
    assert {element.tag for element in found.iter()} <= tags
    assert all(name in "".join(found.itertext()) for name in [*HOSTILE, "`<i>_w_#`, data ="])


def test_latex_holds_no_command_from_the_data(hostile):
    text = hostile.to_latex()
    assert set(re.findall(r"\\(?!text)([a-z]+)", text)) == {"begin", "end", "hline", "medskip"}
    assert not re.search(r"(?<!\\)[$%#_^~<>|]", text)


def test_a_long_call_and_a_long_note_are_one_paragraph_each_and_residuals_a_table():
    fit = gk.lm("mpg ~ 0 + wt + hp + qsec + drat + disp + factor(cyl) + factor(gear) + am", CARS)
    found = page(fit.robust().summary(), "markdown")
    paragraphs = [p.text for p in found.iter("p")]
    assert paragraphs[1].startswith(f"lm(formula = {fit.formula}, data = ")
    assert any(p.startswith("Standard errors") and p.endswith("singular.") for p in paragraphs)
    assert [cell.text for cell in found.find("table").iter("th")] == [
        "Min",
        "1Q",
        "Median",
        "3Q",
        "Max",
    ]


def test_the_frame_is_the_coefficient_table():
    fit = gk.lm("mpg ~ wt + I(2 * wt)", CARS).robust()
    pd.testing.assert_frame_equal(fit.summary().to_frame(), fit.coef_table())


def test_several_tables_are_stacked_under_their_headings():
    fit = fit_of("multinom")
    frame = fit.summary().to_frame()
    assert frame.loc["Coefficients"].to_dict() == fit.coefficients.to_dict()
    assert frame.loc["Std. Errors"].to_dict() == fit.std_errors.to_dict()
    fit = gk.lda("kind ~ g + gb", DATA.assign(gb=DATA.x))
    assert (fit.summary().to_frame().loc["Group means"].iloc[:, :3] == fit.means).all(axis=None)


def test_numbers_as_row_labels_are_written_as_in_r():
    labels = pd.MultiIndex.from_arrays([[2006.0, 1 / 3, 51.50712345], [True, False, True]])
    lines = str(Table(pd.DataFrame({"x": 1}, labels))).splitlines()[1:]
    want = [["2006", "TRUE"], ["0.3333333", "FALSE"], ["51.50712345", "TRUE"]]
    assert [line.split()[:2] for line in lines] == want


@pytest.mark.parametrize("model", MODELS)
def test_a_fits_repr_says_when_rows_were_dropped(model):
    gaps = DATA.assign(z=DATA.z.mask(DATA.index < 7))
    assert re.search(r"\b7 [a-z ]+ missing", repr(fit_of(model, data=gaps)))
    assert "missing" not in repr(fit_of(model))
