"""Arrays that were given for a fit's rows, when `update` is given other data."""

import pytest
from compared import MTCARS, simulated
from oracle import assert_close

import glmkit as gk
from glmkit.errors import OptionError

DATA = simulated(120, levels=9).assign(kept=lambda d: d["z"] > -1)
COLUMNS = {"weights": "w", "offset": "z", "subset": "kept", "cluster": "group"}
KINDS = {
    "pandas": lambda d: d.reset_index(drop=True),
    "polars": lambda d: pytest.importorskip("polars").from_pandas(d),
    "arrow": lambda d: pytest.importorskip("pyarrow").table(d.reset_index(drop=True)),
    "mapping": lambda d: {name: d[name].to_numpy() for name in d},
}


def fitted(data, option, value):
    if option == "cluster":
        return gk.lm("y ~ x", data).robust(cluster=value)
    return gk.lm("y ~ x", data, **{option: value})


@pytest.mark.parametrize("option", COLUMNS)
@pytest.mark.parametrize("kind", KINDS)
def test_rows_without_labels_must_be_in_their_places(kind, option):
    frame = KINDS[kind]
    fit = fitted(frame(DATA), option, DATA[COLUMNS[option]].to_numpy())
    for other in (DATA.sort_values("x"), DATA.tail(50), simulated(121).head(120)):
        with pytest.raises(OptionError, match=f"{option} was given as an array"):
            fit.update(data=frame(other))
    changed = frame(DATA.assign(y=DATA["y"] ** 2, new=1))
    wanted = fitted(changed, option, COLUMNS[option])
    assert_close(fit.update(data=changed).coef_table(), wanted.coef_table())


@pytest.mark.parametrize("option", COLUMNS)
@pytest.mark.parametrize("data", [DATA, DATA.rename(index="row{}".format)])
def test_an_array_follows_its_labelled_rows(data, option):
    fit = fitted(data, option, data[COLUMNS[option]])
    for new in (data.sort_values("x"), data.sample(90, replace=True, random_state=0)):
        wanted = fitted(new, option, COLUMNS[option])
        assert_close(fit.update(data=new).coef_table(), wanted.coef_table())


def test_labels_that_only_seem_to_match_are_refused():
    fit, renumbered = fitted(DATA, "weights", DATA["w"]), DATA.sort_values("x", ignore_index=True)
    for new in (renumbered.iloc[::-1], renumbered.iloc[30:]):
        with pytest.raises(OptionError, match="another order"):
            fit.update(data=new)
    with pytest.raises(OptionError, match="another order"):
        fitted(DATA.reset_index(), "weights", DATA["w"]).update(data=renumbered.reset_index())


def test_lazy_data_and_arrays_in_the_context():
    fit = gk.lm("y ~ x", DATA, weights="v", context={"v": DATA["w"].to_numpy()})
    assert_close(fit.update(data=DATA.copy()).coefficients, fit.coefficients)
    with pytest.raises(OptionError, match="context's v"):
        fit.update(data=DATA.iloc[::-1])
    with pytest.raises(OptionError, match="as an array"):
        fitted(DATA, "weights", DATA["w"]).update(data=KINDS["polars"](DATA).lazy())
    assert gk.lm("mpg ~ wt", MTCARS, offset=2).update(data=MTCARS.head(9)).nobs == 9
