"""Files that earlier releases wrote still open, whole."""

import json
import zipfile

import pytest
from every_model import MODELS
from pytest import approx
from saved.v1 import write

import glmkit as gk

FILES = sorted(write.HERE.glob("*.glmkit"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_version_1_predicts_and_prints_as_it_did(path):
    fit = gk.load(path, context={"half": write.CONTEXT["half"]})
    assert str(fit.summary()) == path.with_suffix(".txt").read_text("utf-8")
    expected = json.loads(path.with_suffix(".json").read_text("utf-8"))
    found = write.predictions(fit)
    assert found.keys() == expected.keys()
    for key, frame in found.items():
        for column, (name, values) in zip(frame, expected[key].items(), strict=True):
            assert str(column).lower() == name.lower()
            expected_values = values if key == "class" else approx(values, rel=1e-9, nan_ok=True)
            assert frame[column].tolist() == expected_values


def test_every_kind_has_a_file():
    paths = write.HERE.parent.glob("v*/*.glmkit")
    kinds = {json.loads(zipfile.Path(path, "manifest.json").read_text())["kind"] for path in paths}
    assert kinds == set(MODELS)
