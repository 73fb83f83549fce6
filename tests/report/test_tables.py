import pickle
import re
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from oracle import reference

from glmkit import GlmFit, LinearFit, NegativeBinomialFit
from glmkit.datasets import dataset
from glmkit.errors import OptionError
from glmkit.models.linear.residuals import ResidualDigest
from glmkit.report.call import call_lines
from glmkit.report.summary import Summary
from glmkit.report.table import Table

CASES = reference("printing")
STYLES = ["plain", "coefficients", "anova"]
MARKUP = "<b>a|b</b> & $x_1$ \\end{y} *[z](u)* 5%"


def named(prefix):
    return [name for name in CASES if name.startswith(prefix)]


def floats(texts):
    return np.array(texts, dtype=float)


def frame_of(case):
    spec = case["frame"]
    columns = [floats(c["float"]) if "float" in c else c["other"] for c in spec["columns"]]
    frame = pd.DataFrame(dict(enumerate(columns)), index=spec["index"])
    return frame.set_axis(spec["headers"], axis=1)


def summary_of(case, alerts=(), notes=(), **changes):
    """The summary of a fit that has R's own figures, so that only the printing is tested."""
    aliased = np.array(case["aliased"], dtype=bool)
    given = {
        "_call_text": case["call"],
        "_data": SimpleNamespace(incomplete=case["dropped"]),
        "_coefficients": SimpleNamespace(aliased=aliased),
        "_alerts": alerts,
        "_notes": lambda self: notes,
        "coef_table": lambda self: frame_of(case),
        "df_residual": case["df_residual"],
        "rank": int((~aliased).sum()),
    }
    if "family" in case:
        model, names = GlmFit, ("dispersion", "null_deviance", "deviance", "aic")
        given |= {key: case[key] for key in ("df_null", "iterations")}
        given["family"] = SimpleNamespace(name=case["family"])
        if case["theta"]:
            model, (theta, error, twice) = NegativeBinomialFit, floats(case["theta"])
            given |= {"theta": theta, "theta_std_error": error, "loglik": twice / 2}
    else:
        model, names = LinearFit, ("sigma", "r_squared", "adj_r_squared")
        residuals = floats(case["residuals"])
        residuals = pd.Series(residuals, case["labels"]) if case["labels"] else residuals
        given["_digest"] = ResidualDigest(residuals, case["weighted"])
        given["_f_test"] = case["f_test"] and tuple(floats(case["f_test"]))
    given |= dict(zip(names, floats(case["numbers"]), strict=True))
    return object.__new__(type("Printed", (model,), given | changes)).summary()


def html_rows(html):
    return [[(cell.text or "").strip() for cell in row] for row in parsed(html).iter("tr")]


def parsed(html):
    return ElementTree.fromstring(html)


@pytest.mark.parametrize("name", named("summary"))
def test_a_summary_is_rs_text(name):
    assert str(summary_of(CASES[name])) == CASES[name]["text"]


@pytest.mark.parametrize("name", named("table"))
def test_a_table_is_rs_text(name):
    case = CASES[name]
    assert str(Table(frame_of(case), heading=case["heading"], style=case["style"])) == case["text"]


@pytest.mark.parametrize("name", named("call"))
def test_a_call_breaks_where_r_breaks_it(name):
    assert call_lines(CASES[name]["call"]) == CASES[name]["lines"]


def test_named_axes_print_as_in_rs_table():
    species = dataset("iris")["Species"].to_numpy()
    counts = pd.crosstab(species, species[::-1], rownames=["actual"], colnames=["predicted"])
    assert str(Table(counts)) == CASES["confusion"]


def test_alerts_and_notes_surround_rs_text():
    name = "summary glm singular"
    summary = summary_of(CASES[name], alerts=["Not converged. " * 9], notes=["A note. " * 15])
    above, below = str(summary).split(CASES[name]["text"])
    assert above.split() == ["Not", "converged."] * 9
    assert below.split() == ["A", "note."] * 15
    assert max(map(len, (above + below).splitlines())) <= 80


def test_residuals_can_be_left_out():
    lines = CASES["summary singular"]["text"].split("\n")
    start = lines.index("Residuals:")
    del lines[start : start + 4]
    assert str(summary_of(CASES["summary singular"], _digest=None)).split("\n") == lines


def test_an_infinite_estimate_leaves_the_others_readable():
    frame = pd.DataFrame(
        [[1.5, 0.25, 6, 0.02], [np.inf, np.inf, np.nan, np.nan], [np.nan] * 4],
        columns=["Estimate", "Std. Error", "z value", "Pr(>|z|)"],
    )
    assert html_rows(Table(frame, style="coefficients").to_html())[1:] == [
        ["0", "1.50", "0.25", "6", "0.02", "*"],
        ["1", "Inf", "Inf", "NaN", "NaN", ""],
        ["2", "NA", "NA", "NA", "NA", ""],
    ]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("output", [str, Table.to_html, Table.to_markdown, Table.to_latex])
def test_text_is_never_read_as_a_number(style, output):
    cells = ["1.500", "007", "1e5", "(0.10)"]
    text = output(Table(pd.DataFrame({"a": cells, "b": 1.0}, index=["02.0"] * 4), style=style))
    assert all(cell in text for cell in [*cells, "02.0"])


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("output", [str, Table.to_html, Table.to_markdown, Table.to_latex])
def test_an_empty_table_keeps_its_labels(style, output):
    assert "Estimate" in output(Table(pd.DataFrame({"Estimate": [], "Pr(>F)": []}), style=style))
    assert "row" in output(Table(pd.DataFrame(index=["row"]), style=style))


def test_columns_of_every_type():
    frame = pd.DataFrame(
        {
            "count": pd.array([2**60, None], dtype="Int64"),
            "real": pd.array([0.5, None], dtype="Float64"),
            "flag": pd.array([True, None], dtype="boolean"),
            "level": pd.Categorical(["a", None]),
            "mixed": [1 / 3, "b"],
            "p_value": [0.25, 1e-30],
        }
    )
    assert html_rows(Table(frame, digits=3, index=False).to_html())[1:] == [
        [str(2**60), "0.5", "TRUE", "a", "0.333", "0.25"],
        ["NA", "NA", "NA", "<NA>", "b", "<2e-16"],
    ]


@pytest.fixture
def marked_up():
    frame = pd.DataFrame({MARKUP: [MARKUP]}, index=pd.Index([MARKUP], name=MARKUP))
    return Table(frame, heading=MARKUP, notes=[MARKUP])


def test_html_shows_text_as_it_is(marked_up):
    html = Summary([MARKUP, marked_up], alerts=[MARKUP], notes=[MARKUP])._repr_html_()
    assert html_rows(html) == [[MARKUP, MARKUP]] * 2
    assert "".join(parsed(html).itertext()).count(MARKUP) == 9


def test_markdown_is_escaped(marked_up):
    escaped = r"&lt;b&gt;a\|b&lt;/b&gt; &amp; &#36;x\_1&#36; \\end{y} \*\[z\](u)\* 5%"
    assert marked_up.to_markdown().count(escaped) == 6
    text = Table(pd.DataFrame({"x": [1]}), heading=["1. a", "---", "0.5 b"]).to_markdown()
    assert text.split("\n\n")[:3] == ["1&#46; a", "&#45;&#45;&#45;", "0.5 b"]


def test_latex_is_escaped(marked_up):
    escaped = (
        r"\textless{}b\textgreater{}a\textbar{}b\textless{}/b\textgreater{} \& \$x\_1\$ "
        r"\textbackslash{}end\{y\} {*}{[}z{]}(u){*} 5\%"
    )
    assert marked_up.to_latex().count(escaped) == 6


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("I(a^2):I(b^2)", "I(a&#94;2):I(b&#94;2)"),
        ("a:b:c", "a&#58;b:c"),
        ("a--b...", "a-&#45;b.&#46;&#46;"),
        ('"it\'s" @a', "&#34;it&#39;s&#34; &#64;a"),
        ("www.a.b http://a", "www&#46;a.b http&#58;//a"),
        ("(a) b", "&#40;a) b"),
        ("iv) b", "iv&#41; b"),
        ("Table: b", "Table&#58; b"),
        ("wt:hp -1.5e-07 ≥65", "wt:hp -1.5e-07 ≥65"),
    ],
)
def test_markdown_has_nothing_that_pandoc_obeys(typed, written):
    assert Table(pd.DataFrame({"x": [1]}), heading=typed).to_markdown().startswith(written + "\n")


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("≥65", r"\ensuremath{\geq}65"),
        ("β\u0302 m²", r"\ensuremath{\hat{\mbox{\ensuremath{\beta}}}} m\textsuperscript{2}"),
        ("e\u0301 č ệ", r"é \v{c} \d{\^{e}}"),
        ("a--b 5'", r"a-{}-b 5\textquotesingle{}"),
        ("中", r"\glmkitchar{中}{[U+4E2D]}"),
    ],
)
def test_latex_spells_what_pdflatex_lacks(typed, written):
    text = Table(pd.DataFrame({"x": [1]}, index=[typed])).to_latex()
    assert f" {written} " in text
    assert text.startswith(r"\providecommand{\glmkitchar}") == (typed == "中")


def test_latex_leaves_no_character_bare_that_pdflatex_lacks():
    everything = "".join(map(chr, [*range(0xA0, 0x3100), 0xFFFD, 0x1F600]))
    text = Table(pd.DataFrame({"x": [1]}), heading=everything).to_latex()
    bare = {c for c in re.sub(r"\\glmkitchar\{.\}", "", text) if not c.isascii()}
    assert all(c.isalpha() and c <= "ÿ" and c not in "ðþÐÞ" for c in bare - set("œŒłŁ°\u2013—"))


def test_control_characters_are_spelled_out():
    table = Table(pd.DataFrame({"a\nb": ["\x1b[2J"]}, index=["c\td"]))
    assert str(table).split() == [r"a\nb", r"c\td", r"\x1b[2J"]
    assert len(table.to_markdown().splitlines()) == 3


def test_a_table_keeps_its_own_numbers():
    frame = pd.DataFrame({"x": [1.0]})
    table = Table(frame)
    frame.iloc[0, 0] = 2
    copy = table.to_frame()
    copy.iloc[0, 0] = 3
    assert pickle.loads(pickle.dumps(table)).to_frame().iloc[0, 0] == 1


@pytest.mark.parametrize("option", [{"style": "fancy"}, {"digits": 0}])
def test_a_bad_option_is_named(option):
    with pytest.raises(OptionError, match=next(iter(option))):
        Table(pd.DataFrame(), **option)
