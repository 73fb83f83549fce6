"""Formulas with a part on each side of |."""

import numpy as np
import pandas as pd
import pytest
from oracle import assert_close

import glmkit as gk
from glmkit.formula.terms import terms_of, updated
from glmkit.toolbox.arguments import request_of

PARTS = "count", "zero"


def split(formula):
    return terms_of(formula, lambda: ["y", "a", "b"], PARTS)


@pytest.mark.parametrize(
    ("formula", "expanded", "labels"),
    [
        ("y ~ a | b", "y ~ a | b", "count_a zero_b"),
        ("y ~ a", "y ~ a", "count_a zero_a"),
        ("y ~ . | 1", "y ~ a + b | 1", "count_a count_b"),
        ("y ~ a:b | b:a", "y ~ a:b | b:a", "count_a:b zero_b:a"),
        ("y ~ I(a | b) | 0 + b", "y ~ I(a | b) | 0 + b", "count_I(a|b) zero_b"),
    ],
)
def test_each_part_has_its_own_terms(formula, expanded, labels):
    terms = split(formula)
    assert terms.expanded == expanded
    assert [term.label.replace(" ", "") for term in terms.by_key.values()] == labels.split()


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        ("y ~ a | a + b", ". ~ . + b | . - a", "y ~ a + b | b"),
        ("y ~ a | b", "~ . + c", "y ~ a + c | b + c"),
        ("y ~ .", "2 * . ~ . | 1", "2 * y ~ a + b | 1"),
        ("y ~ a + offset(o) | b - 1", "~ . - a", "y ~ offset(o) | b - 1"),
    ],
)
def test_a_dot_in_an_update_is_that_part(old, new, result):
    assert updated(split(old), new).text == result


def test_a_wrong_number_of_parts_is_refused():
    with pytest.raises(gk.FormulaError, match=r"3 parts.*count terms \| zero terms"):
        split("y ~ a | b | a")
    with pytest.raises(gk.FormulaError, match="random"):
        gk.hurdle("carb ~ wt + (1 | cyl) | wt", gk.dataset("mtcars"))
    with pytest.raises(gk.FormulaError, match="zeroinfl"):
        gk.lm("mpg ~ wt | hp", gk.dataset("mtcars"))


@pytest.mark.parametrize("rows", [100, 5000])
@pytest.mark.parametrize(
    "sides",
    [
        ("year + g", "0 + g + year"),
        ("0 + g:x", "C(g, contr.sum) * year + offset(x)"),
        ("poly(x, 2) + offset(x / 2)", "1"),
    ],
)
def test_each_part_is_coded_as_if_alone(sides, rows):
    rng = np.random.default_rng(0)
    columns = {"year": rng.integers(2000, 2010, rows), "g": rng.choice(list("abcdef"), rows)}
    frame = pd.DataFrame(columns).assign(x=rng.normal(size=rows), y=rng.normal(size=rows))
    both = request_of(gk.lm, f"y ~ {' | '.join(sides)}", frame, parts=PARTS).encode("numbers")
    alone = [gk.lm(f"y ~ {side}", frame) for side in sides]
    matrices = (fit.model_matrix().add_prefix(f"{p}_") for p, fit in zip(PARTS, alone, strict=True))
    wanted, (block,) = pd.concat(matrices, axis=1), both.source.blocks
    assert both.design.names == wanted.columns.tolist()
    assert_close(both.layout.spelled_out(block.x), wanted)
    offsets = [fit.fitted_values - fit.model_matrix() @ fit.coefficients for fit in alone]
    assert_close(np.zeros((2, rows)) if block.offset is None else block.offset, offsets, atol=1e-9)
