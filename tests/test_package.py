"""What a new user does first: install it and run the demo."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pymc as pm
import pytest

from case_studies import breast_cancer, multilevel
from tests.helpers import ROOT


def test_the_multilevel_study_finds_that_only_predcp_follows_the_units():
    data = {"J": 8, "y": np.linspace(-40, 40, 8), "sigma": np.full(8, 10.0)}
    for prior, follows in [("PredCP", True), ("half-Cauchy", False)]:
        models = [multilevel.build(study, prior, data)[0] for study in ("schools", "schools, y × 1000")]
        small, large = (model.initial_point()["sd_school_log__"] for model in models)
        assert (large - small == pytest.approx(np.log(1000))) == follows


@pytest.mark.parametrize(
    "changes",
    [{"backend": "jax", "tune": 40, "nuts": {"max_treedepth": 5}}, pytest.param({}, marks=pytest.mark.slow)],
    ids=["short and in JAX", "as it is"],
)
@pytest.mark.slow
def test_the_demo(changes, tmp_path, capsys, monkeypatch):
    sample = pm.sample
    monkeypatch.setattr(pm, "sample", lambda draws, **arguments: sample(draws, **arguments | changes))
    breast_cancer.main(["--draws", "50", "--plot", str(tmp_path / "plot.png")])
    printed = capsys.readouterr().out
    assert float(re.search(r"accuracy: ([\d.]+)%", printed)[1]) > 93
    assert all(part in printed for part in ("log-likelihood", "worst texture", "divergences", "R-hat"))
    assert (tmp_path / "plot.png").stat().st_size > 10_000


def test_the_wheel_works_outside_the_checkout(tmp_path):
    def run(*arguments, **environment):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | environment, text=True)

    run("-m", "build", "--no-isolation", "--outdir", "dist", ROOT)  # The wheel is built from the sdist.
    site = tmp_path / "site packages"
    run("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("dist/*.whl"))
    script = """import sys
sys.modules["jax"] = None  # As if the extra were not installed.
import predcp
assert callable(predcp.exchangeability.check)
try:
    predcp.nn
except ImportError as error:
    print(error)
print(predcp.stan.include_path())
print(predcp.Prior(predcp.GLM([2], "normal", sigma=1), on="sd").median())"""
    missing, path, median = run("-c", script, PYTHONPATH=str(site)).splitlines()
    assert "predcp[jax]" in missing
    assert Path(path).is_relative_to(site)
    assert float(median) == pytest.approx(0.5)
    assert (site / "predcp" / "py.typed").exists()
    for name in "predcp.stanfunctions", "predcp.R":
        assert Path(path, name).read_bytes() == (ROOT / "stan_models" / name).read_bytes()
