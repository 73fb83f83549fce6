import numpy as np
import pytest
from oracle import reference

from glmkit.report import numbers

CASES = {name: case for name, case in reference("printing").items() if name.startswith("numbers")}


def floats(texts):
    return [float(text) for text in texts]


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


def test_format(case):
    assert numbers.format_numbers(floats(case["x"]), case["digits"]) == case["format"]


def test_format_c(case):
    assert [numbers.format_c(x, case["digits"]) for x in floats(case["x"])] == case["format_c"]


def test_format_p_values(case):
    assert numbers.format_p_values(floats(case["p"]), case["digits"]) == case["format_p"]


def test_rounding(case):
    values, digits = floats(case["x"]), case["digits"]
    rounded = [numbers.round_decimals(x, digits) for x in values]
    np.testing.assert_allclose(rounded, floats(case["rounded"]), rtol=1e-14)
    np.testing.assert_allclose(numbers.zap_small(values, digits), floats(case["zapped"]), 1e-14)


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([], []),
        ([-0.0], ["0"]),
        ([np.nan, -np.inf], ["  NA", "-Inf"]),
        ([100000], ["1e+05"]),
        ([123456789012], ["123456789012"]),
        ([np.float32(0.5), np.int8(3)], ["0.5", "3.0"]),
        ([5e-324, 1.7e308], ["4.940656e-324", "1.700000e+308"]),
    ],
)
def test_edges(values, texts):
    assert numbers.format_numbers(values) == texts


def test_a_limit_belongs_to_the_stronger_code():
    p_values = [0, 0.001, 0.0011, 0.01, 0.05, 0.1, 0.11, np.nan]
    assert [numbers.stars(p) for p in p_values] == ["***", "***", "**", "**", "*", ".", "", ""]
