"""`@immutable` checks nothing at run time, so here the models work with its classes frozen."""

import io
import pkgutil
import re
import sys
from contextlib import suppress
from dataclasses import FrozenInstanceError
from importlib import import_module
from pathlib import Path

import pytest
from compared import simulated, streamed
from saved.v1 import write

import glmkit as gk
from glmkit.immutable import cached
from glmkit.linalg.layout import Layout

pytestmark = pytest.mark.filterwarnings("ignore::glmkit.errors.GlmkitWarning")

ATTRIBUTES = ("vcov", "fitted_values", "residuals")
METHODS = (
    *("summary", "tidy", "glance", "augment", "predict", "confint", "anova", "drop1", "step"),
    *("robust", "margins", "influence", "vif", "check", "sample", "confusion", "update"),
)


def immutable_classes():
    for module in pkgutil.walk_packages(gk.__path__, "glmkit."):
        text = Path(module.module_finder.find_spec(module.name).origin).read_text("utf-8")
        for name in re.findall(r"^@immutable\nclass (\w+)", text, re.MULTILINE):
            yield getattr(import_module(module.name), name)


def guarded_write(instance, name, value):
    caller = sys._getframe(1)
    is_making = caller.f_code.co_name in ("__init__", "__post_init__")
    is_allowed = is_making and caller.f_locals.get("self") is instance
    if not is_allowed and caller.f_code is not cached.__get__.__code__:
        raise FrozenInstanceError(f"{type(instance).__name__}.{name} was set after it was made.")
    object.__setattr__(instance, name, value)


@pytest.fixture(scope="module", autouse=True)
def frozen():
    with pytest.MonkeyPatch.context() as patch:
        for cls in immutable_classes():
            patch.setattr(cls, "__setattr__", guarded_write)
        yield


def put_to_work(fit):
    """Whatever the model offers; the rest it refuses with an error of glmkit's."""
    for name in ATTRIBUTES + METHODS:
        if name in dir(fit):
            with suppress(gk.errors.GlmkitError):
                found = getattr(fit, name)
                str(found() if name in METHODS else found)
    fit.save(file := io.BytesIO())
    return gk.load(io.BytesIO(file.getvalue()), write.CONTEXT)


def test_a_write_is_noticed():
    layout = gk.lm("dist ~ speed", gk.dataset("cars"))._data.layout
    assert isinstance(layout, Layout)
    with pytest.raises(FrozenInstanceError):
        layout.centre = None


@pytest.mark.parametrize("name", write.FITS)
def test_every_model(name):
    fit = write.fitted(name, write.frame())
    assert str(put_to_work(fit).summary()) == str(fit.summary())


@pytest.mark.parametrize("terms", ["x + I(2 * x) + x:group + group", "C(group, contr.sum)"])
def test_wide_factors_whole_and_in_batches(terms):
    fit = gk.lm(f"y ~ {terms}", simulated(3000, 160))
    assert str(put_to_work(fit).summary()) == str(fit.summary())
    assert streamed(fit).robust().std_errors.count() == fit.std_errors.count()


def test_nothing_writes_round_setattr():
    bypass = re.compile(r".*(?:vars\(\w+\)(?:\.update|\[.*\] =| \|=)|__dict__).*")
    files = Path(gk.__file__).parent.rglob("*.py")
    assert [line for file in files for line in bypass.findall(file.read_text("utf-8"))] == []
