"""What the package assumes of other libraries' private names. A failure here means that one has moved."""

from importlib import import_module

import numpy as np
import pymc as pm
import pytest
from pytensor.tensor.random.basic import NormalRV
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


def test_pymc_prints_an_op_by_its_print_name():
    assert getattr(pm.Normal.dist().owner.op, "_print_name", [None])[0] == "Normal", MEND


def test_scipy_shares_numpy_s_global_state():
    assert stats.norm().random_state is getattr(np.random.mtrand, "_rand", None), MEND
