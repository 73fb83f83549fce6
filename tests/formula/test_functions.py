"""Expressions over columns: R's values, the same on new rows and in batches, and clear errors."""

import json
import pickle
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_close, numbers, reference

from glmkit.errors import DataError, FormulaError, GlmkitError, LimitError
from glmkit.formula.collation import level_label
from glmkit.formula.contrasts import Contrast
from glmkit.formula.evaluate import Scope
from glmkit.formula.frames import Data
from glmkit.formula.functions import FUNCTIONS
from glmkit.formula.memory import BatchMemory, Levels, Memory, Unlearned
from glmkit.formula.syntax import parse
from glmkit.formula.values import Factor, Numeric


def frame(columns):
    d = pd.DataFrame({k: [None if v == "NA" else v for v in c] for k, c in columns.items()})
    return d.assign(
        f=pd.Categorical(d.f, ["c", "none", "a", "b"]),
        o=pd.Categorical(d.o, ["lo", "mid", "hi"], ordered=True),
        day=pd.to_datetime(d.day).dt.date,
        time=pd.to_datetime(d.stamp, unit="s"),
        lna=d.lna.astype("boolean"),
    )


CASES = dict(reference("functions"))
TRAIN, NEW = frame(CASES.pop("train")), frame(CASES.pop("new"))
NEEDS_ALL_ROWS = [
    text
    for text in CASES
    if any(word in text for word in ("median(x", "quantile(", "df =", "bs(x, 6", "ns(xna"))
]


def evaluate(text, data=TRAIN, memory=None, context=None):
    return Scope(Data(data), memory or Memory(), context or {}).evaluate(parse(text))


def trained(text, data=TRAIN, context=None):
    """The value, and a memory to replay that has been through JSON."""
    memory = Memory()
    value = evaluate(text, data, memory, context)
    return value, Memory(json.loads(json.dumps(memory.learned)))


def in_batches(text, batches, context=None):
    """Each batch's value, and the number of passes spent on learning."""
    learned = {}
    for passes in range(10):
        values, pending = [], {}
        for batch in batches:
            memory = BatchMemory(learned)
            try:
                values.append(evaluate(text, batch, memory, context))
            except Unlearned:
                for key, partial in pickle.loads(pickle.dumps(memory.pending)).items():
                    pending[key] = pending[key].merge(partial) if key in pending else partial
        if not pending:
            return values, passes
        learned |= {key: partial.result() for key, partial in pending.items()}
    raise AssertionError("The learning does not end.")


def rows_of(value):
    if isinstance(value, Numeric):
        return value.data
    return np.array([*map(level_label, value.levels), None], dtype=object)[value.codes]


def assert_same_rows(got, want):
    if want.dtype == object:
        assert got.tolist() == want.tolist()
    else:
        np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-11)


def assert_is_r(value, want):
    if "levels" in want:
        assert [level_label(level) for level in value.levels] == want["levels"]
        assert (value.codes + 1).tolist() == want["codes"]
        assert value.ordered == want["ordered"]
        assert not value.from_text
    else:
        assert_close(value.data.ravel(order="F"), want["values"], rtol=1e-10)
        assert (value.kind == "logical") == want["logical"]
        if value.data.ndim == 2 and value.data.shape[1] > 1:
            assert (value.names and list(value.names)) == want["names"]


@pytest.mark.parametrize("text", CASES)
def test_values_are_those_of_r(text):
    before = TRAIN.copy()
    value, memory = trained(text)
    assert_is_r(value, CASES[text])
    if "new" in CASES[text]:
        assert_is_r(evaluate(text, NEW, memory), CASES[text]["new"])
    pd.testing.assert_frame_equal(TRAIN, before)


@pytest.mark.parametrize("text", CASES)
def test_a_row_replayed_alone_keeps_its_value(text):
    value, memory = trained(text)
    loose = TRAIN.assign(f=TRAIN.f.astype(object), o=TRAIN.o.astype(object))
    for row in (0, 1, 3, 19):
        for data in (TRAIN, loose):
            alone = evaluate(text, data.iloc[[row]], memory)
            assert_same_rows(rows_of(alone), rows_of(value)[[row]])


@pytest.mark.parametrize("text", [text for text in CASES if text not in NEEDS_ALL_ROWS])
def test_batches_learn_what_the_whole_column_does(text):
    whole = evaluate(text)
    cuts = [(0, 0), (0, 1), (1, 3), (3, 4), (4, 4), (4, 11), (11, 20)]
    values, _ = in_batches(text, [TRAIN.iloc[a:b] for a, b in cuts])
    assert_same_rows(np.concatenate([rows_of(value) for value in values]), rows_of(whole))
    if isinstance(whole, Factor):
        # pandas 2 gives a batch of nothing but None no type, and it holds no levels.
        typed = [value for value in values if isinstance(value, Factor)]
        merged = reduce(Levels.merge, map(Levels.of, typed))
        assert merged.result() == Levels.of(whole).result()


@pytest.mark.parametrize("text", NEEDS_ALL_ROWS)
def test_quantiles_are_refused_in_batches(text):
    with pytest.raises(DataError, match=r"all rows at once.*(knots=|a number)"):
        in_batches(text, [TRAIN.iloc[:10], TRAIN.iloc[10:]])


@pytest.mark.parametrize(
    "text",
    ["poly(x, z, degree = 3)", "(x - mean(x)) / sd(z)", "scale(cbind(x, z))", "interaction(s, k)"],
)
def test_independent_statistics_take_one_pass(text):
    assert in_batches(text, [TRAIN.iloc[:10], TRAIN.iloc[10:]])[1] == 1


def test_poly_is_orthonormal_over_many_sorted_batches():
    x = 1e9 + np.sort(np.random.default_rng(1).lognormal(size=6000))
    values, _ = in_batches("poly(x, 8)", [{"x": part} for part in np.split(x, 200)])
    basis = np.vstack([value.data for value in values])
    np.testing.assert_allclose(basis.T @ basis, np.eye(8), atol=1e-8)


def test_batches_see_that_poly_has_too_few_distinct_values():
    with pytest.raises(DataError, match="distinct values of tied, which is 5"):
        in_batches("poly(tied, 5)", [TRAIN.iloc[:7], TRAIN.iloc[7:9], TRAIN.iloc[9:]])


@pytest.mark.parametrize("text", ["poly(xna, 2)", "bs(xna, 4)", "ns(xna, 2)", "rbf(xna, 3)"])
def test_bases_keep_missing_rows_and_learn_from_the_rest(text):
    basis = evaluate(text).data
    assert basis.flags.f_contiguous
    assert np.isnan(basis[1:3]).all()
    assert_same_rows(np.delete(basis, [1, 2], 0), evaluate(text, TRAIN.drop([1, 2])).data)


def test_rbf_is_gaussian_bumps_over_the_training_range():
    x = np.array([0.0, 1.0, 4.0])
    for text, width in [("rbf(x, 3)", 2), ("rbf(x, 3, width = 0.5)", 0.5)]:
        _, memory = trained(text, {"x": x})
        want = np.exp(-((x[:, None] + 1 - [0, 2, 4]) ** 2) / (2 * width**2))
        assert_same_rows(evaluate(text, {"x": x + 1}, memory).data, want)


def test_levels_merge_when_batches_declare_only_their_own():
    def declared(*levels, ordered=False):
        return Levels.of(Factor(np.arange(len(levels)), levels, ordered, declared=True))

    assert declared("b", "d").merge(declared("a", "c")).result() == ["b", "d", "a", "c"]
    assert declared("mid").merge(declared("lo", "mid", "hi")).result() == ["mid", "lo", "hi"]
    with pytest.raises(DataError, match="disagree"):
        declared("a", "b", ordered=True).merge(declared("b", "a", ordered=True)).result()


def test_levels_of_some_rows():
    assert Levels.of(evaluate("f"), (TRAIN.f != "a").to_numpy()).result() == ["c", "b"]


@pytest.mark.parametrize("text", ["as.numeric(f)", 'relevel(f, "a")', "interaction(f, l)"])
def test_an_unseen_level_is_named(text):
    with pytest.raises(DataError, match=r"f has levels .* 'new'"):
        evaluate(text, TRAIN.assign(f="new"), trained(text)[1])


def test_categories_of_numbers_keep_their_codes_when_new_rows_are_plain():
    _, memory = trained("as.numeric(k)", TRAIN.astype({"k": "category"}))
    assert evaluate("as.numeric(k)", {"k": [100000.0, 6.0]}, memory).data.tolist() == [4, 2]


@pytest.mark.parametrize(
    ("python", "r"),
    [
        ("np.log(p) + math.sqrt(p) + np.arctan(z)", "log(p) + sqrt(p) + atan(z)"),
        ("np.power(x, 2) + x**3 + np.pi", "x^2 + x^3 + pi"),
        ("np.where(l == True, np.maximum(x, 3), None)", "ifelse(l, pmax(x, 3), NA)"),
        ("(x - np.mean(x)) / np.std(x)", "(x - mean(x)) / sd(x) / sqrt(19 / 20)"),
        ('Q("x")', "base::I(x)"),
        ("bs(x, df=None, intercept=False)", "bs(x)"),
        ("C(k)", "factor(k)"),
        ("center(x) + standardize(z, ddof=1)", "x - mean(x) + (z - mean(z)) / sd(z)"),
    ],
)
def test_python_spellings(python, r):
    assert_same_rows(rows_of(evaluate(python)), rows_of(evaluate(r)))


@pytest.mark.parametrize(
    ("text", "contrast"),
    [
        ("C(f)", None),
        ("C(f, contr.sum)", "contr.sum"),
        ("C(f, sum)", "contr.sum"),
        ("C(f, Sum)", "contr.sum"),
        ('C(f, "contr.helmert")', "contr.helmert"),
        ("C(s, base = 2)", Contrast("contr.treatment", "beta")),
        ('C(s, Treatment("Zeta"))', Contrast("contr.treatment", "Zeta")),
        ("C(k, Treatment(reference=4))", Contrast("contr.treatment", "4")),
        ("C(s, Treatment(1))", Contrast("contr.treatment", "beta")),
    ],
)
def test_c_sets_the_contrast(text, contrast):
    assert evaluate(text).contrast == contrast


def test_c_takes_a_matrix():
    matrix = np.array([[1.0], [0.0], [-1.0]])
    assert (evaluate("C(o, m)", context={"m": matrix}).contrast.data == matrix).all()


def test_names_come_from_data_then_context_then_r():
    scope = Scope(Data({"T": [5.0], "x": [1.0]}), Memory(), {"T": 7, "pi": 3, "unused": 0})
    assert scope.evaluate(parse("x + T + pi + F")).data.tolist() == [9]
    assert list(scope.columns) == ["x", "T"]
    assert scope.borrowed == {"pi": 3}


def test_constants_in_a_mapping_are_kept_for_new_rows():
    text = "bs(x, knots = c(1, inner), degree = d)"
    scope = Scope(Data({"x": TRAIN.x, "inner": np.array([2.0, 4.0]), "d": 2}), Memory(), {})
    basis = scope.evaluate(parse(text)).data
    assert list(scope.columns) == ["x"]
    replayed = evaluate(text, TRAIN[:2], Memory(scope.memory.learned), scope.borrowed)
    assert_same_rows(replayed.data, basis[:2])


def test_a_users_function_cannot_change_the_data():
    def shift(values, by):
        values += by
        return values

    data = {"x": np.array([1.0, 2.0])}
    assert evaluate("log(x, by = 2)", data, context={"log": shift}).data.tolist() == [3, 4]
    assert data["x"].tolist() == [1, 2]


def test_a_users_statistic_is_learned():
    context = {"top": np.max}
    _, memory = trained("x / top(x)", {"x": [1.0, 4.0]}, context)
    assert evaluate("x / top(x)", {"x": [2.0]}, memory, context).data.tolist() == [0.5]


def test_a_long_sum_does_not_recurse():
    assert_same_rows(evaluate("x" + " + z - z" * 2000).data, numbers(TRAIN.x))


def test_the_deepest_nesting_can_be_evaluated():
    assert_same_rows(evaluate("scale(" * 99 + "x" + ")" * 99).data, evaluate("scale(x)").data)


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("lgo(x)", FormulaError, "no function 'lgo'.*'log'"),
        ("np.load(x)", FormulaError, "no function 'np.load'"),
        ("l && l", FormulaError, "use &"),
        ("log()", FormulaError, "x is missing"),
        ("sqrt(x, 2)", FormulaError, "too many"),
        ("bs(x, d = 4)", FormulaError, "df or degree"),
        ("bs(x, knts = 4)", FormulaError, "no argument 'knts'.*'knots'"),
        ("bs(x, df = z)", FormulaError, "z is a column"),
        ("ns(x, knots = 40)", DataError, "not inside the boundary"),
        ("x.mean()", FormulaError, r"write mean\(x\)"),
        ("l & ~l", FormulaError, "Write !"),
        ("c(1,,2)", FormulaError, "stray comma"),
        ("diff(x)", FormulaError, "row would be lost"),
        ("months(x)", DataError, "x must be dates"),
        ("cut(day, 3)", FormulaError, 'period such as "month"'),
        ('format(day, "%Q")', FormulaError, "codes such as"),
        ("ave(x, f, FUN = log)", FormulaError, "mean, median"),
        ("matrix(1:5, 2)", FormulaError, "fill the rows"),
        ("poly(x, 2, coefs = 1)", FormulaError, "alpha"),
        ("rep(1:2, 1e9)", LimitError, "limit"),
        ("contr.sum(1e6)", LimitError, "limit"),
        ("poly(x, 2.5)", FormulaError, "whole number"),
        ("poly(x, z, 2)", FormulaError, "degree="),
        ("poly(l, 2)", DataError, "distinct values of l"),
        ("x[1]", FormulaError, "subset="),
        ("cbind(x, z)[, 3]", FormulaError, "from 1 to 2"),
        ("x + c(1, 2)", DataError, r"20 values but c\(1, 2\) has 2"),
        ("s + 1", DataError, "s is text"),
        ("digits > 5", DataError, "digits"),
        ("mean(f)", DataError, "f is a factor"),
        ('f < "b"', DataError, "without an order"),
        ('o < "top"', DataError, "'top' is not among"),
        ('day > "soon"', DataError, "'soon' is not a date"),
        ("as.numeric(s)", DataError, r"as.numeric\(factor\(s\)\)"),
        ('relevel(f, "q")', DataError, "c, none, a, b"),
        ("relevel(k, 2)", DataError, r"factor\(k\)"),
        ('factor(s, labels = c("a", "b"))', DataError, "2 labels for 4 levels"),
        ("cut(x, c(1, 1, 2))", DataError, "different numbers"),
        ("C(f, contr.nope)", FormulaError, "contr.sum"),
        ("poly(x, 1e9)", LimitError, "limit"),
        ("poly(x, z, p, degree = 40)", LimitError, "limit"),
        ("1:1e12", LimitError, "limit"),
        ("bs(x, df = 1e8)", LimitError, "limit"),
        ("rbf(x, 1e8)", LimitError, "limit"),
        ("cut(x, 1e9)", LimitError, "limit"),
        ("interaction(x, z, p, day, stamp)", LimitError, "limit"),
    ],
)
def test_errors_name_the_cause(text, error, words):
    with pytest.raises(error, match=words):
        evaluate(text)


def test_arithmetic_on_decimal_commas_names_a_value():
    with pytest.raises(DataError, match=r"\d,\d"):
        evaluate("log(w)", {"w": [f"{i},{i + 11}" for i in range(1, 20)]})


LEAVES = [*TRAIN, "0", "1", "2", "-1", "0.5", "1e300", "Inf", "NA", "NULL", "TRUE", '"a"', '""']
LEAVES += ["c(1, 2)", 'c("a", NA)', "c()", "cbind(x, z)", "cbind(1, 2)", "scale(x)"]
EXPRESSIONS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.builds(
        lambda name, args: f"`{name}`({', '.join(args)})",
        st.sampled_from(sorted(FUNCTIONS)),
        st.lists(inner, max_size=4),
    ),
    max_leaves=6,
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(EXPRESSIONS)
def test_any_expression_ends_in_a_value_or_our_error(text):
    try:
        value = evaluate(text)
    except GlmkitError:
        return
    assert isinstance(value.data if isinstance(value, Numeric) else value.codes, np.ndarray)
