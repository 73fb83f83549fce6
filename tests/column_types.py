"""A column of every type in NumPy, pandas, polars and Arrow, beside what it should be read as."""

import datetime as dt
import uuid
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

PATTERN = [0, 0, 1, 2, 2, 1, 0, 2, 1, 1, 2, 0, 1, 2, 0, 1, 2, 0]
GAP = 5  # the row that is missing, where the type allows it
ROWS = len(PATTERN)
POLARS_KEEPS_EXTENSIONS = not pl.__version__.startswith("1.")
ARROW_CASTS_VIEWS = not pa.__version__.startswith("17.")


UUIDS = [uuid.UUID(int=n) for n in (1, 2, 3)]


class Case(NamedTuple):
    column: Any
    kind: str  # "numbers", "levels", "ordered", "matrix" or "refused"
    wanted: Any = None  # the three distinct values, as floats or in the order of the levels
    has_gap: bool = True


def spread(three, gap=True):
    return [None if gap and row == GAP else three[at] for row, at in enumerate(PATTERN)]


WHOLE, HALVES, PRICES = [1, 2, 100], [0.5, 1.25, 3.0], [0.35, 0.41, 12.57]
DECIMALS = [Decimal(str(price)) for price in PRICES]
WORDS, TRUTHS = ["a", "b", "c"], [False, True, True]
DAYS = [18262, 18293, 18353]
DATES = [dt.date(2020, month, 1) for month in (1, 2, 4)]
MOMENTS = [dt.datetime(2020, month, 1) for month in (1, 2, 4)]
SECONDS = [day * 86400 for day in DAYS]
SPANS = [dt.timedelta(seconds=count) for count in WHOLE]
MONTHS = [pd.Period(date, "M") for date in DATES]
BANDS = [pd.Interval(0, 5), pd.Interval(5, 10), pd.Interval(10, 50)]
TIMES = [dt.time(hour) for hour in (1, 2, 3)]
BYTES, PAIRS = [b"a", b"b", b"c"], [[1, 5], [2, 3], [100, 4]]
RECORDS = [{"a": count} for count in WHOLE]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def numpy_cases():
    def array(three, dtype):
        return np.array(spread(three, gap=False)).astype(dtype)

    plain = {name: (array(WHOLE, name), "numbers", WHOLE) for name in INTEGERS}
    plain |= {f"f-{code}": (array(HALVES, code), "numbers", HALVES) for code in "efdg"}
    for unit, size in {"W": 604800, "h": 3600, "s": 1, "10ms": 0.01, "ps": 1e-12}.items():
        plain[f"m8[{unit}]"] = array(WHOLE, f"m8[{unit}]"), "numbers", [n * size for n in WHOLE]
    for unit in ("M", "D", "h", "s", "250ms", "us", "ns"):
        wanted = DAYS if unit in "MD" else SECONDS
        plain[f"M8[{unit}]"] = array(MOMENTS, "M8[s]").astype(f"M8[{unit}]"), "numbers", wanted
    plain |= {code: (array(WORDS, code), "levels", WORDS) for code in "US"}
    plain["bool"] = array(TRUTHS, bool), "levels", TRUTHS
    plain |= {code: (array(WHOLE, code), "refused") for code in ("c16", "m8[M]")}
    for name, (column, *rest) in plain.items():
        swapped = column.astype(column.dtype.newbyteorder())
        yield name, Case(column, *rest, has_gap=False)
        yield f"{name}-swapped", Case(swapped, *rest, has_gap=False)
        yield f"{name}-strided", Case(swapped.repeat(2)[::2], *rest, has_gap=False)
        yield f"{name}-masked", Case(np.ma.array(swapped, mask=np.arange(ROWS) == GAP), *rest)
    text = np.dtypes.StringDType(na_object=None)
    yield "T", Case(np.array(spread(WORDS), text), "levels", WORDS)
    yield "void", Case(np.zeros(ROWS, "i4,f8"), "refused")


def python_cases():
    yield from {
        "int": Case(spread(WHOLE), "numbers", WHOLE),
        "decimal": Case(spread(DECIMALS), "numbers", PRICES),
        "date": Case(spread(DATES), "numbers", DAYS),
        "datetime": Case(spread(MOMENTS), "numbers", SECONDS),
        "timedelta": Case(spread(SPANS), "numbers", WHOLE),
        "period": Case(spread(MONTHS), "numbers", DAYS),
        "interval": Case(spread(BANDS), "levels", BANDS),
        "frequencies": Case(spread([*MONTHS[:2], pd.Period("2020Q1")]), "refused"),
        "time": Case(spread(TIMES), "refused"),
        "bytes": Case(spread(BYTES), "refused"),
        "uuid": Case(spread(UUIDS), "levels", list(map(str, UUIDS))),
        "dict": Case(spread(RECORDS), "refused"),
    }.items()


def pandas_cases():
    typed = {name.title().replace("Ui", "UI"): (WHOLE, "numbers", WHOLE) for name in INTEGERS}
    typed |= dict.fromkeys(["Float32", "Float64", "Sparse[float]"], (HALVES, "numbers", HALVES))
    typed |= dict.fromkeys(["string[python]", "string[pyarrow]"], (WORDS, "levels", WORDS))
    typed |= {
        "boolean": (TRUTHS, "levels", TRUTHS),
        "datetime64[s]": (MOMENTS, "numbers", SECONDS),
        "datetime64[ms, UTC]": (MOMENTS, "numbers", SECONDS),
        "timedelta64[ms]": (SPANS, "numbers", WHOLE),
        "period[M]": (MONTHS, "numbers", DAYS),
        "period[h]": (MOMENTS, "numbers", SECONDS),
        "period[15min]": (MOMENTS, "numbers", SECONDS),
        "interval": (BANDS, "levels", BANDS),
    }
    for dtype, (three, *rest) in typed.items():
        column = pd.Series(pd.array(spread(three), dtype))
        yield dtype, Case(column, *rest)
        if "Sparse" not in dtype:
            categories = column.astype("category")
            yield f"category-{dtype}", Case(categories, "levels", three)
    for name, case in python_cases():
        yield f"object-{name}", case._replace(column=pd.Series(case.column, dtype=object))
    for three, dtype, kind in [(WHOLE, int, "numbers"), (TRUTHS, bool, "levels")]:
        yield (
            f"sparse-{dtype.__name__}",
            Case(pd.arrays.SparseArray(np.array(spread(three, False), dtype)), kind, three, False),
        )
    yield "sparse-text", Case(pd.arrays.SparseArray(spread(WORDS)), "levels", WORDS)
    yield (
        "sparse-dates",
        Case(pd.arrays.SparseArray(pd.to_datetime(spread(MOMENTS))), "numbers", SECONDS),
    )
    for name, three in {"decimal": DECIMALS, "time": TIMES, "bytes": BYTES}.items():
        yield f"category-{name}", Case(pd.Categorical(spread(three)), "levels", three)
    backwards = WORDS[::-1]
    yield "ordered", Case(pd.Categorical(spread(backwards), backwards, True), "ordered", backwards)
    yield "cut", Case(pd.cut(pd.Series(spread([1, 7, 20])), [0, 5, 10, 50]), "levels", BANDS)


def polars_cases():
    wholes = [getattr(pl, f"{sign}Int{n}") for sign in ("", "U") for n in (8, 16, 32, 64, 128)]
    typed = [(dtype, WHOLE, "numbers", WHOLE) for dtype in wholes]
    typed += [(dtype, HALVES, "numbers", HALVES) for dtype in (pl.Float16, pl.Float32, pl.Float64)]
    typed += [(pl.Decimal(38, scale), DECIMALS, "numbers", PRICES) for scale in (2, 18, 30)]
    typed += [(dtype, WORDS, "levels", WORDS) for dtype in (pl.String, pl.Categorical)]
    for unit in ("ms", "us", "ns"):
        typed += [(pl.Datetime(unit), MOMENTS, "numbers", SECONDS)]
        typed += [(pl.Duration(unit), SPANS, "numbers", WHOLE)]
    typed += [
        (pl.Enum(WORDS[::-1]), WORDS[::-1], "levels", WORDS[::-1]),
        (pl.Boolean, TRUTHS, "levels", TRUTHS),
        (pl.Date, DATES, "numbers", DAYS),
        (pl.Datetime("us", "UTC"), MOMENTS, "numbers", SECONDS),
        (pl.Array(pl.Int64, 2), PAIRS, "matrix", PAIRS),
        (pl.Array(pl.Int128, 2), PAIRS, "matrix", PAIRS),
        (pl.Array(pl.String, 1), [[word] for word in WORDS], "refused"),
        (pl.List(pl.Int128), PAIRS, "refused"),
        (pl.Struct({"a": pl.Int64}), RECORDS, "refused"),
        (pl.Binary, BYTES, "refused"),
        (pl.Time, TIMES, "refused"),
        (pl.Null, [None] * 3, "refused"),
    ]
    cases = {str(t): Case(pl.Series(spread(three), dtype=t), *rest) for t, three, *rest in typed}
    for name, case in pandas_cases():
        if name in ("period[M]", "interval") and POLARS_KEEPS_EXTENSIONS:
            cases[name] = case._replace(column=pl.from_arrow(pa.table({"x": case.column}))["x"])
    for name, case in cases.items():
        yield name, case
        pieces = [pl.concat([case.column] * 2)[ROWS : ROWS + 7], case.column[7:]]
        yield f"{name}-chunks", case._replace(column=pl.concat(pieces, rechunk=False))
    yield "object", Case(pl.Series(spread(DECIMALS), dtype=pl.Object), "numbers", PRICES)


def _arrow_arrays():
    typed = [(pa.type_for_alias(name), WHOLE, "numbers", WHOLE) for name in INTEGERS]
    typed += [(dtype, HALVES, "numbers", HALVES) for dtype in (pa.float32(), pa.float64())]
    decimals = [pa.decimal128(10, 2), pa.decimal128(38, 18), pa.decimal256(70, 40)]
    decimals += [getattr(pa, n)(9, 2) for n in ("decimal32", "decimal64") if hasattr(pa, n)]
    typed += [(dtype, DECIMALS, "numbers", PRICES) for dtype in decimals]
    texts = [pa.string(), pa.large_string()] + [pa.string_view()] * ARROW_CASTS_VIEWS
    typed += [(dtype, WORDS, "levels", WORDS) for dtype in texts]
    binaries = (pa.binary(), pa.large_binary(), pa.binary(1), pa.binary_view())
    typed += [(dtype, BYTES, "refused") for dtype in binaries]
    lists = (pa.list_, pa.large_list, pa.list_view)
    typed += [(kind(pa.int64()), PAIRS, "refused") for kind in lists]
    for unit in ("s", "ns"):
        typed += [(pa.timestamp(unit), MOMENTS, "numbers", SECONDS)]
        typed += [(pa.duration(unit), SPANS, "numbers", WHOLE)]
    typed += [
        (pa.bool_(), TRUTHS, "levels", TRUTHS),
        (pa.date32(), DATES, "numbers", DAYS),
        (pa.date64(), DATES, "numbers", DAYS),
        (pa.timestamp("us", "+01:00"), MOMENTS, "numbers", SECONDS),
        (pa.list_(pa.int64(), 2), PAIRS, "matrix", PAIRS),
        (pa.time32("s"), TIMES, "refused"),
        (pa.time64("ns"), TIMES, "refused"),
        (pa.month_day_nano_interval(), [(n, 0, 0) for n in WHOLE], "refused"),
        (pa.struct({"a": pa.int64()}), RECORDS, "refused"),
        (pa.map_(pa.string(), pa.int64()), [[("a", n)] for n in WHOLE], "refused"),
    ]
    for dtype, three, *rest in typed:
        yield pa.array([*three, None], dtype), rest
    yield pa.array([*HALVES, None]).cast(pa.float16()), ["numbers", HALVES]
    yield pa.array(pd.array([*MONTHS, None])), ["numbers", DAYS]
    yield pa.array(pd.array([*BANDS, None])), ["levels", BANDS]
    storage = pa.array([*PAIRS, None], pa.list_(pa.int64(), 2))
    yield pa.fixed_shape_tensor(pa.int64(), [2]).wrap_array(storage), ["matrix", PAIRS]
    if hasattr(pa, "json_"):
        yield pa.bool8().wrap_array(pa.array([0, 1, 7, None], pa.int8())), ["levels", TRUTHS]
        yield pa.json_().wrap_array(pa.array([*WORDS, None])), ["levels", WORDS]
        yield pa.array([*(bytes([n] * 16) for n in WHOLE), None], pa.uuid()), ["refused"]
        opaque = pa.opaque(pa.int64(), "money", "bank")
        yield opaque.wrap_array(pa.array([*WHOLE, None])), ["refused"]


def arrow_cases():
    places = [3 if at is None else at for at in spread(range(3))]
    cases = {"null": Case(pa.nulls(ROWS), "refused")}
    for four, rest in _arrow_arrays():
        column = pa.concat_arrays([four[at : at + 1] for at in places])
        cases[str(four.type)] = Case(column, *rest)
        ends = pa.array(range(2, ROWS + 1), pa.int32())
        runs = pa.RunEndEncodedArray.from_arrays(ends, column[1:])
        cases[f"runs-{four.type}"] = Case(runs, *rest)
        if rest[0] in ("numbers", "levels"):
            coded = pa.DictionaryArray.from_arrays(pa.array(places, pa.uint8()), four)
            cases[f"dictionary-{four.type}"] = Case(coded, "levels", rest[1])
    codes = pa.array(spread(range(3)), pa.uint64())
    backwards = pa.DictionaryArray.from_arrays(codes, WORDS[::-1], ordered=True)
    cases["ordered"] = Case(backwards, "ordered", WORDS[::-1])
    union = pa.UnionArray.from_sparse(pa.array([0] * ROWS, pa.int8()), [pa.array(PATTERN)])
    cases["union"] = Case(union, "refused")
    for name, case in cases.items():
        pieces = [case.column[:1], case.column[1:1], case.column[1:7], case.column[7:]]
        yield name, case._replace(column=pa.chunked_array(pieces))


CASES = {
    f"{library}:{name}": case
    for library, cases in {
        "numpy": numpy_cases(),
        "python": python_cases(),
        "pandas": pandas_cases(),
        "polars": polars_cases(),
        "arrow": arrow_cases(),
    }.items()
    for name, case in cases
}
