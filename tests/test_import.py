import subprocess
import sys

import pytest

import glmkit as gk


def in_new_process(code):
    command = [sys.executable, "-c", f"import sys, glmkit as gk\n{code}"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_a_plain_fit_loads_no_more_than_it_needs():
    fit = "gk.glm('breaks ~ wool + tension', gk.dataset('warpbreaks'), 'poisson')"
    loaded = in_new_process(f"str({fit}.summary()); print(*sys.modules)").split()
    slow = {
        "formulaic",
        "matplotlib",
        "scipy.stats",
        "scipy.optimize",
        "glmkit.toolbox.saving",
        "tqdm",
    }
    assert "glmkit.engine" in loaded
    assert slow.isdisjoint(loaded)


def test_a_saved_fit_opens_as_the_first_thing_done(tmp_path):
    gk.qda("Species ~ .", gk.dataset("iris")).save(path := tmp_path / "fit.glmkit")
    assert in_new_process(f"print(gk.load({str(path)!r}).nobs)") == "150\n"


def test_two_threads_can_be_the_first_to_need_formulaic():
    code = """
from concurrent.futures import ThreadPoolExecutor
data, terms = gk.dataset("warpbreaks"), ["wool * tension", "C(tension, contr.sum)"]
print(*ThreadPoolExecutor(2).map(lambda term: gk.lm(f"breaks ~ {term}", data).rank, terms))
"""
    assert in_new_process(code) == "6 3\n"


def test_every_public_name_is_listed_and_found():
    assert set(gk.__all__) <= set(dir(gk))
    assert [getattr(gk, name).__name__.rpartition(".")[2] for name in gk.__all__] == gk.__all__
    with pytest.raises(AttributeError, match="coxph"):
        _ = gk.coxph
