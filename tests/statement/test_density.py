"""The dict alone gives the model's own log prior density, by code that shares nothing with the package."""

import ast
import json
from pathlib import Path

import numpy as np
import pymc as pm
import pytest

import predcp
from predcp._backend.graphs import interpreted
from predcp._pymc.reparameterized import readable
from tests.census.models import CENSUS
from tests.helpers import mostly_slow
from tests.statement import rebuild
from tests.statement.models import MODELS

pytestmark = pytest.mark.usefixtures("interpreted", "rough_table")
QUICK = ["textbook", "unusual", "correlated budget", "logit budget on kappa", "all of negative binomial"]
QUICK += ["beliefs", "replaced", "tabulated", "horseshoe", "resnet", "all of bambi"]


def points(model, count=2):
    """Yield points in the support, each with PyMC's log prior and Potentials, without a Jacobian."""
    if not isinstance(model, pm.Model):
        model.built or model.build()
        model = model.backend.model
    model, rng = readable(model), np.random.default_rng(0)
    total = model.logp([*model.free_RVs, *model.potentials], jacobian=False)
    function = interpreted(model.value_vars, [total, *model.replace_rvs_by_values(model.free_RVs)])
    start = model.initial_point()
    for _ in range(count):
        values = (start[x.name] for x in model.value_vars)
        values = (
            0.3 * rng.normal(size=x.shape) + x.clip(-1, 1) if x.dtype.kind == "f" else x for x in values
        )
        expected, *point = function(*values)
        yield dict(zip([x.name for x in model.free_RVs], point, strict=True)), expected


def assert_rebuilt(model):
    record = json.loads(json.dumps(predcp.describe(model).to_dict(), allow_nan=False))
    for point, expected in points(model):
        assert np.isfinite(expected)
        with np.errstate(all="ignore"):
            assert rebuild.log_prior(record, point) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", mostly_slow(list(MODELS), *QUICK))
def test_the_density_is_rebuilt(name):
    assert_rebuilt(MODELS[name]())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.usefixtures("buildable_hsgp")
@pytest.mark.parametrize("name", CENSUS)
def test_the_census_is_rebuilt_before_and_after_auto_prior(name):
    entry = CENSUS[name]
    assert_rebuilt(model := entry.build())
    assert_rebuilt(predcp.auto_prior(model, *entry.named, reparameterize=False))


def test_the_rebuilding_imports_nothing_of_ours():
    nodes = list(ast.walk(ast.parse(Path(rebuild.__file__).read_text(encoding="utf-8"))))
    imported = {x.module for x in nodes if isinstance(x, ast.ImportFrom)}
    imported |= {y.name for x in nodes if isinstance(x, ast.Import) for y in x.names}
    assert imported == {"functools", "numpy", "scipy"}
