import numpy as np
import pandas as pd
import pytest
from oracle import reference

from glmkit.datasets import dataset
from glmkit.errors import OptionError


@pytest.mark.parametrize("name", reference("datasets"))
def test_a_set_holds_what_r_holds(name):
    frame, want = dataset(name), reference("datasets")[name]
    assert len(frame) == want["rows"]
    assert list(frame) == list(want["columns"])
    for label, column in want["columns"].items():
        values = frame[label]
        assert values.isna().sum() == column["missing"]
        if column["levels"]:
            assert list(values.cat.categories) == column["levels"]
            assert values.cat.ordered == column["ordered"]
            values = values.cat.codes + 1
        checksum = (values * np.arange(1, len(frame) + 1)).sum()
        assert checksum == pytest.approx(column["checksum"], rel=1e-13)


def test_row_names_are_the_index():
    assert dataset("mtcars").loc["Valiant", "mpg"] == 18.1
    assert dataset("swiss").loc["V. De Geneve", "Fertility"] == 35
    assert dataset("mtcars").index.name is None
    assert dataset("cars").index.equals(pd.RangeIndex(50))


def test_each_call_gives_a_fresh_copy():
    first = dataset("cars")
    first.loc[0, "speed"] = -1
    assert dataset("cars").loc[0, "speed"] == 4


@pytest.mark.parametrize("name", ["mtcar", "../datasets/cars", None, ["cars"]])
def test_an_unknown_name_lists_the_sets(name):
    with pytest.raises(OptionError, match=r"airquality, cars, .* warpbreaks"):
        dataset(name)


def test_a_near_miss_gets_a_suggestion():
    with pytest.raises(OptionError, match="Did you mean 'Titanic'"):
        dataset("titanic")
