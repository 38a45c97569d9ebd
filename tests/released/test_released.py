"""Programs written for a release give the same figures, and what users stored with it opens."""

import json
import lzma
import pickle
import re
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import predcp
from predcp.exchangeability._fingerprint import fingerprint
from tests.released import recipes
from tests.released.store import versions

FOLDER = Path(__file__).with_name("20a9c03")
STORED = json.loads((FOLDER / "figures.json").read_text(encoding="utf-8"))
ADDED_LINES = re.compile(r"^(Order has an effect,|  due to order, per row ).*$", re.MULTILINE)
"""What a result prints beyond its released text."""


@cache
def pickles():
    return pickle.loads(lzma.decompress((FOLDER / "pickles.xz").read_bytes()))


def assert_same(thing, name, stored=STORED):
    found, expected = recipes.figures(thing), stored["figures"][name]
    assert found.keys() == expected.keys()
    if isinstance(thing, predcp.exchangeability.Result) and stored is STORED:
        found["text"] = ADDED_LINES.sub("", repr(thing)).split()
    for key, values in expected.items():
        names = isinstance(values[0], str)
        assert found[key] == (values if names else pytest.approx(values, rel=1e-7, abs=1e-8)), key


@pytest.mark.parametrize("name", recipes.RECIPES)
def test_a_released_call_gives_the_same_figures(name):
    assert_same(recipes.RECIPES[name](), name)


def series(versions):
    """Without the patch numbers, or the first patch of PyMC would switch these tests off."""
    return {name: x.split(".")[:2] if isinstance(x, str) else x for name, x in versions.items()}


@pytest.mark.parametrize("name", [*recipes.PICKLED, "report"])
def test_a_released_pickle_gives_the_same_figures(name):
    if b"pytensor" in pickles()[name] and series(versions()) != series(STORED["versions"]):
        pytest.skip(f"A pickled graph opens only under {STORED['versions']}.")
    assert_same(pickle.loads(pickles()[name]), name)


def test_a_released_fit_gives_the_same_report():
    fit = xr.load_datatree(FOLDER / "fit.nc")
    assert_same(predcp.report(fit, recipes.RECIPES["replaced, normal"](), seed=0), "report")


@pytest.mark.parametrize("rule", [recipes.running_mean, recipes.rule_that_names_the_package])
def test_a_released_cache_is_used(rule, tmp_path, caplog):
    shutil.copy(FOLDER / "fits-v1.sqlite", tmp_path)
    with caplog.at_level("INFO", "released"):
        assert_same(recipes.check(rule, cache=tmp_path), rule.__name__)
    assert len(caplog.messages) < 6 * (2 + 1) * 5 / 3


def test_every_released_stan_signature_remains():
    assert len(STORED["stan"]) == 209
    assert set(STORED["stan"]) <= set(recipes.stan_signatures())


def test_the_renamed_part_of_a_pymc_rule_opens_and_keeps_its_released_key():
    matcher = pickle.loads(b"cpredcp.exchangeability._rules.slots\nSlots\n.")(None, np.arange(3.0))
    assert fingerprint(matcher) == "27eeaa7c2ca9808ecc1e7a1ae659da9eada6ac86b390f4dca5761105a4ffb852"
