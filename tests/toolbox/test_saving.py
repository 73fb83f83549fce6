"""A loaded fit is the fit that was saved, less its rows; and a bad file is refused."""

import datetime
import io
import json
import os
import pickle
import re
import stat
import subprocess
import sys
import zipfile
from contextlib import suppress
from decimal import Decimal
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from large_data import MODELS, awkward_frame
from saved.v1.write import CONTEXT, FITS, fitted, frame, new_rows, predictions

import glmkit as gk
from glmkit.errors import DataError, MissingCodeError, SavedFitError
from glmkit.formula.design import Design

CARS = frame()
ARGUMENTS = {"add1": ["~ . + disp"], "emmeans": ["group"], "plot_effect": ["wt"], "sample": [3, 0]}
ARGUMENTS |= {"test": ["reset"], "plot_added": ["wt"]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.glmkit"


@pytest.fixture
def reloaded(path):
    def reload(fit, context=CONTEXT):
        fit.save(path)
        return gk.load(path, context)

    return reload


def assert_same(found, expected):
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-11, atol=1e-13)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(found, expected, rtol=1e-11, atol=1e-13)
    elif isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected:
            assert_same(found[key], expected[key])
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-12, nan_ok=True)
    else:
        assert repr(found) == repr(expected)


def result_of(fit, name):
    value = getattr(fit, name)
    is_method = callable(value) and name != "kernel"
    if name == "hypothesis":
        return value(fit.p_values.index[-1] if hasattr(fit, "p_values") else "")
    return value(*ARGUMENTS.get(name, [])) if is_method else value


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, contents, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("kind", FITS)
def test_every_public_name_gives_the_same_or_asks_for_the_rows(kind, reloaded, path):
    fit = fitted(kind, CARS)
    loaded = reloaded(fit)
    assert type(loaded) is type(fit)
    assert repr(loaded) == repr(fit)
    assert_same(predictions(loaded), predictions(fit))
    refused = set()
    for name in (name for name in dir(fit) if name[0] != "_" and name != "save"):
        try:
            found = result_of(loaded, name)
        except gk.GlmkitError as error:
            if re.search("a saved fit does not hold them|cannot be carried", str(error)):
                refused.add(name)
            else:
                with pytest.raises(type(error)):
                    result_of(fit, name)
        else:
            if not name.startswith("plot"):
                assert_same(found, result_of(fit, name))
    plt.close("all")
    needed = {"fitted_values", "linear_predictors", "residuals", "resid", "model_matrix"}
    needed |= {"predict", "project", "decision_values", "confusion", "dual_coefficients"}
    needed |= {"add1", "drop1", "confint", "update", "robust", "monte_carlo_evidence"}
    needed |= {"augment", "check", "emmeans", "influence", "margins", "vif"}
    needed |= {"score", "bootstrap", "simulate", "plot_roc", "plot_calibration"}
    needed |= {"test", "dfbetas", "plot_terms", "plot_added", "path", "plot_path"}
    assert refused <= needed | {"plot", "plot_effect", "plot_fitted"}
    first = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == first


def test_a_new_process_prints_the_same(path):
    fit = fitted("lm_learned", CARS)
    fit.save(path)
    code = "import sys, glmkit; print(glmkit.load(sys.argv[1]).summary())"
    output = subprocess.check_output([sys.executable, "-X", "utf8", "-c", code, path])
    assert output.decode().splitlines() == f"{fit.summary()}\n".splitlines()


def test_what_needs_no_rows_works(reloaded):
    fit = fitted("glm", CARS)
    loaded = pickle.loads(pickle.dumps(reloaded(fit)))
    assert_same(loaded.confint(method="wald"), fit.confint(method="wald"))
    assert_same(loaded.augment(CARS), fit.augment(CARS))
    assert_same(gk.compare(loaded, fit), gk.compare(fit, fit))
    with pytest.raises(DataError, match="training rows"):
        gk.anova(loaded)
    with pytest.raises(DataError, match="training rows"):
        gk.step(loaded)
    assert_same(reloaded(lda := fitted("lda", CARS)).confusion(CARS), lda.confusion(CARS))
    bayes = fitted("bayes_lm", CARS)
    assert gk.model_posterior(reloaded(bayes), bayes).tolist() == [0.5, 0.5]


@pytest.mark.parametrize("spec", ["contr.helmert", [[1, 2], [3, 5], [0, 1]]])
def test_update_on_other_data_keeps_the_options(spec, reloaded):
    options = {"weights": "gear", "subset": "hp > 60", "contrasts": {"group": spec}}
    fit = gk.glm("mpg ~ wt + group", CARS, "Gamma", link="log", **options)
    assert_same(reloaded(fit).update(data=CARS[5:]).tidy(), fit.update(data=CARS[5:]).tidy())


@pytest.mark.parametrize("model", MODELS)
def test_fits_on_batches(model, reloaded):
    pl = pytest.importorskip("polars")
    data = awkward_frame(600)
    lazy = pl.from_pandas(data).lazy()
    fit = MODELS[model](lazy)
    loaded = reloaded(fit)
    assert str(loaded.summary()) == str(fit.summary())
    assert_same(loaded.predict(data, se_fit=True), fit.predict(data, se_fit=True))
    assert loaded.predict(lazy).collect().equals(fit.predict(lazy).collect())


@pytest.mark.parametrize("rows", [30, 5000])
@pytest.mark.parametrize("make", [gk.lm, gk.ridge, lambda *a: gk.lm(*a).robust("HC1")])
def test_the_file_does_not_depend_on_how_columns_are_stored(make, rows, path, monkeypatch):
    rng, of = np.random.default_rng(0), Design.of
    data = pd.DataFrame({"y": rng.normal(size=rows), "x": rng.normal(size=rows)})
    data = data.assign(g=[f"g{i % 6}" for i in range(rows)], t=1e3 + rng.random(rows))
    fit = make("y ~ x + g + g:t", data)
    fit.save(path)
    monkeypatch.setattr(Design, "of", lambda terms, values, *_: of(terms, values, 5030 - rows))
    loaded = gk.load(path)
    expected = fit.predict(data, se_fit=True)
    np.testing.assert_allclose(loaded.predict(data, se_fit=True), expected, rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(loaded.std_errors, fit.std_errors)


def test_numbers_in_a_formula_keep_every_digit(reloaded):
    fit = gk.lm("mpg ~ I(time - 1700000000.1234567)", CARS)
    assert reloaded(fit).predict(CARS).equals(fit.predict(CARS))


def test_a_formula_of_many_terms(reloaded):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 1200))).add_prefix("x")
    fit = gk.lm(f"x0 ~ I({' + '.join(data.columns[1:])})", data)
    assert reloaded(fit).predict(data).equals(fit.predict(data))


@pytest.mark.parametrize("contrasts", [None, {"g": "contr.sum"}])
def test_the_size_follows_the_columns(contrasts, reloaded, path):
    levels = 300 if contrasts else 10_000
    rng, rows = np.random.default_rng(0), 4 * levels
    data = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["y", "x"])
    data["g"] = [f"g{i % levels}" for i in range(rows)]
    fit = gk.lm("y ~ x + g", data, contrasts=contrasts)
    assert_same(reloaded(fit).predict(data, se_fit=True), fit.predict(data, se_fit=True))
    assert path.stat().st_size < 800_000


def test_no_training_rows_are_in_the_file(reloaded, path):
    rng, rows = np.random.default_rng(0), 5000
    y, x, z, w, o, spare = rng.uniform(1, 2, (6, rows))
    data = pd.DataFrame({"y": y, "x": x}, [f"patient{i}" for i in range(rows)])
    context = {"z": z, "x": spare, "unused": "secret", "shift": 0.5}
    fit = gk.lm("y ~ x + I(z - shift)", data, weights=w, subset=o > 1.1, context=context)
    loaded = reloaded(fit, {"shift": 9.0, "I": np.exp})
    assert path.stat().st_size < 6000
    assert b"patient" not in path.read_bytes() and b"secret" not in path.read_bytes()
    assert_same(loaded.predict(data.assign(z=z)), fit.predict(data))
    assert_same(gk.load(path, {"z": z}).predict(data), fit.predict(data))
    loaded = reloaded(gk.lm("y ~ x", data, offset=o))
    assert path.stat().st_size < 6000
    with pytest.raises(DataError, match="offset was given as an array"):
        loaded.predict(data)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series([True, False]),
        pd.Series([3, 1], dtype="int8"),
        pd.Series([3, 1], dtype="Int64"),
        pd.Series([0.5, 2.0]),
        pd.Series(["é", "1"], dtype=object),
        pd.Series(["b", "a"], dtype="string"),
        pd.Series(pd.Categorical(["b", "a"], ["c", "b", "a"], ordered=True)),
        pd.Series(pd.Categorical([2, 1])),
        pd.Series(pd.cut([1, 9], 2)),
        pd.Series(pd.date_range("2020-01-01", periods=2, tz="Europe/Berlin")),
        pd.Series([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
        pd.Series([Decimal("1.5"), Decimal("2")]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_classes_keep_their_type(labels, reloaded):
    data = CARS.assign(y=labels.take(CARS.am).reset_index(drop=True))
    fit = gk.lda("y ~ gap", data)
    assert_same(reloaded(fit).predict(data), fit.predict(data))
    assert_same(reloaded(fit).classes, fit.classes)


def test_a_function_is_asked_for_by_name(path):
    fitted("lm_context", CARS).save(path)
    with pytest.raises(MissingCodeError, match="'half'"):
        gk.load(path)


@pytest.mark.parametrize("name", ["mine", "poisson"])
def test_an_own_family_and_link_are_asked_for_by_name(name, reloaded):
    link = gk.families.Link("two", np.log2, np.exp2, lambda e: np.log(2) * 2**e, (0, np.inf))
    deviance = gk.families.get_family("Gamma").deviance
    family = gk.families.Family(name, link, np.square, deviance, means=(0, np.inf))
    for fit, context in [
        (gk.glm("mpg ~ wt", CARS, family), {name: family}),
        (gk.glm_nb("hp ~ wt", CARS, link=link), {"two": link}),
    ]:
        with pytest.raises(MissingCodeError, match=repr(*context)):
            reloaded(fit)
        assert str(reloaded(fit, context).summary()) == str(fit.summary())
        assert_same(predictions(reloaded(fit, context)), predictions(fit))


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    path.write_bytes(b"old")

    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*fit\.glmkit"):
        fitted("lm", CARS).save(path)
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_permissions_are_those_of_any_file(path):
    fit, plain = fitted("lm", CARS), path.with_name("plain")
    plain.touch()
    fit.save(path)
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o600)
    before = stat.S_IMODE(path.stat().st_mode)
    fit.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == before
    with pytest.raises(SavedFitError, match="folder"):
        fit.save(path.parent)


def test_a_read_only_file_is_kept_even_through_a_link(path):
    path.write_bytes(b"old")
    path.chmod(0o444)
    (link := path.with_name("link")).symlink_to(path)
    for place in (path, link):
        with pytest.raises(PermissionError, match=place.name):
            fitted("lm", CARS).save(place)
    assert path.read_bytes() == b"old"
    path.chmod(0o644)
    fitted("lm", CARS).save(link)
    assert link.is_symlink()
    assert gk.load(path).nobs == fitted("lm", CARS).nobs


def test_file_objects(path):
    fit, buffer = fitted("glm", CARS), io.BytesIO()
    fit.save(path)
    buffer.write(b"head")
    fit.save(buffer)
    assert buffer.getvalue() == b"head" + path.read_bytes()
    with pytest.raises(SavedFitError, match=r"seek\(0\)"):
        gk.load(buffer)
    buffer.seek(4)
    assert str(gk.load(buffer).summary()) == str(fit.summary())
    with pytest.raises(SavedFitError, match="cut short"):
        gk.load(io.BytesIO(path.read_bytes()[:-30]))
    with pytest.raises(gk.GlmkitError, match='"wb"'):
        fit.save(io.StringIO())
    with path.open() as text, pytest.raises(gk.GlmkitError, match='"rb"'):
        gk.load(text)


def test_truncated_and_corrupted_files(path):
    fit = fitted("glm", CARS)
    fit.save(path)
    whole = path.read_bytes()
    for at in range(0, len(whole), 7):
        path.write_bytes(whole[:at])
        with pytest.raises(SavedFitError):
            gk.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        with suppress(SavedFitError):  # a zip has bytes that mean nothing
            assert str(gk.load(path).summary()) == str(fit.summary())


def test_foreign_and_newer_files(path):
    fitted("lm", CARS).save(path)
    contents = members(path)
    newer = json.loads(contents["manifest.json"]) | {"version": 3, "design": {"$array": "new"}}
    rewrite(path, contents | {"manifest.json": json.dumps(newer)})
    with pytest.raises(SavedFitError, match="version 3, from a newer glmkit"):
        gk.load(path)
    for write in [
        partial(path.write_bytes, pickle.dumps([1])),
        partial(rewrite, path, {"a.txt": "a"}),
        partial(rewrite, path, {"manifest.json": "[]"}),
    ]:
        write()
        with pytest.raises(SavedFitError, match="not a fit saved by glmkit"):
            gk.load(path)


def test_arrays_of_objects_and_absurd_sizes(path):
    fitted("lm", CARS).save(path)
    contents, objects, huge = members(path), io.BytesIO(), io.BytesIO()
    np.save(objects, np.array([None]))
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**13,)}
    np.lib.format.write_array_header_1_0(huge, header)
    for content, problem in [
        (objects.getvalue(), "not numbers"),
        (huge.getvalue(), "claims the shape"),
        (bytes(10**7), "far more"),
    ]:
        rewrite(path, contents | {"arrays/0.npy": content}, zipfile.ZIP_DEFLATED)
        with pytest.raises(SavedFitError, match=problem):
            gk.load(path)


@pytest.mark.parametrize("kind", ["lm_aliased", "bayes_lm", "lda", "qda", "multinom", "svm_text"])
def test_any_array_of_the_wrong_shape_is_refused(kind, path):
    fitted(kind, CARS).save(path)
    contents, wrong = members(path), io.BytesIO()
    np.save(wrong, np.ones((7, 11)))
    for name in contents.keys() - {"manifest.json"}:
        rewrite(path, contents | {name: wrong.getvalue()})
        with pytest.raises(SavedFitError, match="should be"):
            gk.load(path)


def slots(value):
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    for key, entry in entries:
        yield value, key
        if isinstance(entry, dict | list):
            yield from slots(entry)


@pytest.mark.parametrize("kind", ["lm_context", "glm_nb", "naive_bayes", "kernel_glm", "svm"])
def test_a_wrong_value_in_the_manifest_is_never_a_crash(kind, path):
    fitted(kind, CARS).save(path)
    contents, rng = members(path), np.random.default_rng(0)
    manifest = json.loads(contents["manifest.json"])
    for holder, key in list(slots(manifest)):
        old, holder[key] = holder[key], [None, "x", -1, 10**30, [], {}][rng.integers(6)]
        rewrite(path, contents | {"manifest.json": json.dumps(manifest)})
        with suppress(gk.GlmkitError):
            assert len(gk.load(path, CONTEXT).predict(new_rows())) == len(new_rows())
        holder[key] = old


def test_a_file_object_holds_the_whole_fit_before_it_is_closed(tmp_path):
    fit = gk.lm("mpg ~ wt", gk.dataset("mtcars"))
    with (tmp_path / "fit").open("wb") as file:
        fit.save(file)
        assert gk.load(tmp_path / "fit").coefficients.equals(fit.coefficients)


@pytest.mark.parametrize("model", [gk.lm, gk.ridge])
def test_a_loaded_fit_predicts_terms(model, reloaded):
    fit = model("mpg ~ log(wt) + factor(cyl) + I(qsec + 1000)", gk.dataset("mtcars"))
    new = gk.dataset("mtcars").head()
    found, wanted = (one.predict(new, "terms") for one in (reloaded(reloaded(fit)), fit))
    pd.testing.assert_frame_equal(found, wanted)
    assert found.attrs == pytest.approx(wanted.attrs)
