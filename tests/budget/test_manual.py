"""The manual's page on budgets runs, and shows what it says."""

import logging
from functools import partial

import pymc as pm
import pytest

import predcp
from predcp._priors.budget import DEFAULTS
from tests.helpers import ROOT, python_blocks

PAGE = "docs/budgets.md"
pytestmark = pytest.mark.usefixtures("interpreted")


def test_the_defaults_and_the_table_that_they_give(caplog):
    page = (ROOT / PAGE).read_text(encoding="utf-8")
    on_kappa = [x.split("|") for x in page.splitlines() if x.startswith("| ") and " | `R2(" in x]
    for link, prior in DEFAULTS.items():
        (row,) = (x for x in on_kappa if link.name in x[1].replace(",", " ").split())
        assert eval(row[2].strip(" `"), vars(predcp)) == prior
    with caplog.at_level(logging.INFO, "pymc.predcp"):
        exec(python_blocks(PAGE)[0], {})
    caption, table, *_ = caplog.messages
    assert f"{caption}\n{table}\n" in page


def test_every_example(monkeypatch):
    short = {"nuts_sampler": "pymc", "nuts": {"max_treedepth": 2, "early_max_treedepth": 2}, "cores": 1}
    monkeypatch.setattr(pm, "sample", partial(pm.sample, 3, tune=3, progressbar=False, **short))
    scope = {}
    for block in python_blocks(PAGE):
        exec(block, scope)
    assert list(scope["with_rain"].predcp_summary.index) == ["sd_site", "sd_year", "sd_slope", "b_rain_sd"]
    assert set(scope["bambi_model"].backend.model.coords["budget_component"]) == {"rain_sd", "1|site_sigma"}
    assert scope["predicted"].posterior_predictive["new_site"].shape == (2, 3)
    assert scope["idata"].posterior["budget_shares"].shape == (2, 3, 3)
