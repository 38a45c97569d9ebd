"""What the package assumes of other libraries' private names. A failure here means that one has moved."""

from importlib import import_module

import numpy as np
import pymc as pm
import pytest
from pytensor.tensor.random.basic import NormalRV
from pytensor.tensor.random.op import RandomVariable
from scipy import stats

MEND = "Mend predcp/_backend/private_api.py."


@pytest.mark.parametrize(
    ("module", "name"),
    [
        *(("pymc.logprob.abstract", name) for name in ("_logprob", "_logcdf", "_logccdf", "_icdf")),
        ("pymc.distributions.distribution", "_support_point"),
        ("pymc.distributions.transforms", "_default_transform"),
    ],
)
def test_pymc_dispatches_on_the_op(module, name):
    registry = getattr(getattr(import_module(module), name, None), "registry", ())
    assert NormalRV in registry or pm.distributions.continuous.PositiveContinuous in registry, (
        f"{module}.{name} is no longer a dispatcher on ops. {MEND}"
    )


def test_pymc_keeps_the_prior_on_the_sds_as_the_last_input_of_a_packed_covariance():
    op = getattr(pm.distributions.multivariate, "_LKJCholeskyCovRV", ())
    node = pm.LKJCholeskyCov.dist(eta=2.5, n=3, sd_dist=pm.Exponential.dist(1), compute_corr=False).owner
    assert isinstance(node.op, op), MEND
    assert node.inputs[2].eval() == 2.5, MEND
    assert isinstance(node.inputs[3].owner.op, pm.Exponential), MEND


def test_pymc_resizes_a_distribution_by_dispatch_on_the_op():
    dispatcher = getattr(pm.distributions.shape_utils, "_change_dist_size", None)
    assert pm.SymbolicRandomVariable in getattr(dispatcher, "registry", ()), MEND


def test_pytensor_vectorises_by_dispatch_on_the_op():
    dispatcher = getattr(import_module("pytensor.graph.replace"), "_vectorize_node", None)
    assert RandomVariable in getattr(dispatcher, "registry", ()), MEND


def test_pymc_prints_an_op_by_its_print_name():
    assert getattr(pm.Normal.dist().owner.op, "_print_name", [None])[0] == "Normal", MEND


def test_scipy_shares_numpy_s_global_state():
    assert stats.norm().random_state is getattr(np.random.mtrand, "_rand", None), MEND
