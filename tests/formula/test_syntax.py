import pickle
import random
from contextlib import suppress

import pytest
from oracle import reference

from glmkit.errors import FormulaError, GlmkitError, LimitError
from glmkit.formula.deparse import deparse
from glmkit.formula.syntax import MAX_LENGTH, MAX_NESTING, Call, Name, Number, names_in, parse
from glmkit.formula.terms import terms_of

EXPRESSIONS = reference("terms")["expressions"]


def shape(node):
    return f"<{''.join(map(shape, node.args))}>" if isinstance(node, Call) else "x"


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_precedence_and_text_are_rs(text):
    assert [deparse(parse(text)), shape(parse(text))] == EXPRESSIONS[text]


def test_nodes():
    assert parse("np.log(x, base=2L)") == Call(
        "np.log", (Name("x"), Number(2.0, integer=True)), (None, "base")
    )
    assert parse("X[, 1]").args[1] == Name("")
    assert parse("a + b") != parse("a - b")
    assert names_in(parse("f(b, k = TRUE) + X[, a] * b")) == ("b", "X", "a")


@pytest.mark.parametrize(
    ("python", "r"),
    [("f([1, 2,])", "f(c(1, 2))"), ("Q('a b')", "`a b`"), ("x<-1", "x < -1"), ("a\n+ b", "a + b")],
)
def test_python_spellings(python, r):
    assert parse(python) == parse(r)


def test_names_with_combining_marks():
    assert names_in(parse("आयु + x")) == ("आयु", "x")


@pytest.mark.parametrize(
    ("text", "place", "hint"),
    [
        ("y ~ x +", 7, "ends"),
        ("y ~ log(x", 7, "never closed"),
        ("y ~ 'x", 4, "never closed"),
        ("y ~ my var", 7, "backticks"),
        ("y ~ a$b$x", 7, "by its name"),
        ("y ~ df[[1]]", 6, "by its name"),
        ("y ~ price$ + x", 9, "backticks"),
        ("y ~ d$x.shift(1)", 6, "no methods"),
        ("y ~ d['x'].shift(1)", 10, "no methods"),
        ("y ~ I(g == \u201ca\u201d)", 11, 'straight quote "'),
        ("y ~ I(g == \u2018a\u2019)", 11, "straight quote '"),
        ("y ~ X[:, 0]", 6, r"X\[, 1\]"),
        ("y = x", 2, "~"),
        ("y ~ x \u2212 z", 6, "plain -"),
        ("a < b < c", 6, "chained"),
        ("y ~ f(a,*b)", 8, "Unexpected"),
    ],
)
def test_an_error_points_at_its_place(text, place, hint):
    with pytest.raises(FormulaError, match=hint) as caught:
        parse(text)
    assert str(caught.value).splitlines()[1:] == ["    " + text, "    " + " " * place + "^"]


@pytest.mark.parametrize(
    "text",
    [
        "(" * 5000 + "x" + ")" * 5000,
        "-" * 5000 + "x",
        "x" + ":x" * 5000,
        "x" + "^x" * 5000,
        "x" + "[1]" * 5000,
        "x" + "+x" * 50_000,
        "x" * (MAX_LENGTH + 1),
    ],
    ids=lambda text: text[:6],
)
def test_limits(text):
    with pytest.raises(LimitError, match="limit"):
        parse(text)


@pytest.mark.parametrize(
    "text",
    [
        " + ".join(f"x{i} - z{i}" for i in range(2500)),
        "f(a + " * (MAX_NESTING // 2 - 1) + "x" + ")" * (MAX_NESTING // 2 - 1),
        "f(" * (MAX_NESTING - 1) + "x" + ")" * (MAX_NESTING - 1),
    ],
    ids=["long", "deep sums", "deep calls"],
)
def test_large_trees_need_no_deep_recursion(text):
    tree = parse(text)
    copy = pickle.loads(pickle.dumps(tree))
    assert copy == tree
    assert hash(copy) == hash(tree)
    assert deparse(copy) == text
    assert repr(copy) == repr(tree)


def test_any_string_gives_terms_or_our_error():
    pieces = [*"abx.+-*/:^()[],=~|!`'\"\\#%$ \n\0é²\ud800", "%in%", "f(", "1", "0", "2L", "1e999"]
    rng, accepted = random.Random(1), 0
    for _ in range(5000):
        text = rng.choice(["y ~ ", "y ~ a", ""]) + "".join(rng.choices(pieces, k=rng.randint(0, 6)))
        terms = None
        with suppress(GlmkitError):
            terms = terms_of(text, lambda: ["a", "b"])
        if terms:
            accepted += 1
            assert parse(terms.text) == parse(text)
    assert accepted > 100
