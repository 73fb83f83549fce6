import pickle

import pytest
from oracle import reference

from glmkit.errors import FormulaError, InputTypeError, LimitError
from glmkit.formula.deparse import deparse
from glmkit.formula.terms import terms_of, updated

R = reference("terms")
UPDATES = {new: want for new, want in R["updates"].items() if new != "old"}


def terms(formula, columns=("y", "a", "b", "c", "d", "my var")):
    return terms_of(formula, lambda: columns)


@pytest.mark.parametrize("formula", [name for name in R if "~" in name])
def test_terms_are_rs(formula):
    got = terms(formula)
    assert R[formula] == {
        "terms": [term.label for term in got.terms],
        "intercept": got.intercept,
        "variables": list(got.labels),
        "offsets": [deparse(offset) for offset in got.offsets],
        "codes": [2 - contrasted for term in got.terms for contrasted in term.contrasted],
        "expanded": got.expanded,
    }


@pytest.mark.parametrize("new", UPDATES)
def test_update_is_rs(new):
    assert updated(terms(R["updates"]["old"]), new).text == UPDATES[new]


@pytest.mark.parametrize(
    ("old", "new", "want"),
    [
        ("y ~ a", ". ~ . * (b > 3)", "y ~ a + (b > 3) + a:(b > 3)"),
        ("y ~ .", ". ~ . - a - b - c", "y ~ d + `my var`"),
        ("y ~ a - 1", "~ .^2", "y ~ a - 1"),
        ("y ~ a + b", "a ~ . - a", "a ~ b"),
        ("~ a", "~ . + b", "~a + b"),
    ],
)
def test_update_keeps_the_meaning(old, new, want):
    assert updated(terms(old), new).text == want


def test_columns_are_asked_for_only_by_a_dot():
    assert terms_of("y ~ a.b + log(.x)", None).labels == ("a.b", "log(.x)")
    assert terms("y ~ .", ["y", "a"]).labels == ("a",)
    assert terms("y ~ .", ["y", "b"]).labels == ("b",)
    assert terms("y~.", ["y"]).text == "y ~ ."


def test_a_removed_response_is_no_variable():
    assert terms("y ~ . - y", ["y", "a"]).labels == ("a",)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a + a^2", r"I\(a\^2\)"),
        ("y ~ (a - mean(a))^2", r"I\("),
        ("y ~ 1/a", r"I\(1/a\)"),
        ("y ~ 2 * a", r"I\("),
        ("y ~ (a + b)^1.5", "whole number"),
        ("y ~ a:y", "response y"),
        ("log(y) ~ log(y) + a", r"response log\(y\)"),
        ("y ~ a + 1 | b", "in brackets"),
        ("y ~ a * (1 | b)", "interaction"),
        ("y ~ 'a'", "quotes"),
        ("y ~ a ~ b", "one ~"),
        ("y + a", "needs a ~"),
    ],
)
def test_errors(formula, message):
    with pytest.raises(FormulaError, match=message):
        terms(formula)


def test_a_formula_is_text():
    with pytest.raises(InputTypeError, match="string"):
        terms(["y", "a"])


@pytest.mark.parametrize("side", ["*".join(f"x{i}" for i in range(40)), ".^2", ".:.:.", ".^1e9"])
def test_too_many_terms(side):
    with pytest.raises(LimitError, match="terms"):
        terms(f"y ~ {side}", [f"x{i}" for i in range(1000)])


def test_thousands_of_variables():
    names = tuple(f"x{i}" for i in range(5000))
    written = terms("y ~ " + " + ".join(names))
    assert written.labels == names
    assert terms("y ~ .", names).expanded == written.text
    assert pickle.loads(pickle.dumps(written)) == written
    assert updated(written, "~ . - x0").text == "y ~ " + " + ".join(names[1:])
