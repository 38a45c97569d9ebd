"""The functions for a whole regression, and their example, against `auto_prior` and their definitions.

test_library.py has the quick check of the example's density.
"""

import os
import shutil
from types import SimpleNamespace
from unittest import mock

import arviz as az
import numpy as np
import pymc as pm
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats

import predcp
from predcp._likelihood.links import IDENTITY
from predcp._reference.spread import spread_of_y
from tests.helpers import function
from tests.stan import examples, shared_executable

pytestmark = pytest.mark.slow

DATA = examples.DATA["whole_regression"]
PIECES = """
functions {
  #include predcp.stanfunctions
}
data { int N; vector[N] y; real x, power, scale; }
generated quantities {
  real spread = predcp_spread(y);
  real log_pdf = predcp_dispersion_lpdf(x | power, scale);
  real below = predcp_dispersion_lcdf(x | power, scale), above = predcp_dispersion_lccdf(x | power, scale);
  real draw = predcp_dispersion_rng(power, scale);
}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    pieces = tmp_path_factory.mktemp("regression") / "pieces.stan"
    pieces.write_text(PIECES)
    main = pieces.with_name("whole_regression.stan")
    return shared_executable.build(shutil.copy(examples.FOLDER / main.name, main), [pieces])


def fit(program, data, **options):
    options = {"chains": 2, "seed": 1, "sig_figs": 18, "show_progress": False} | options
    return shared_executable.sample(program, "whole_regression", data, **options)


def pieces(program, draws=1, **changes):
    data = {"y": [0, 1], "x": 1, "power": 1, "scale": 1} | changes
    options = {"chains": 1, "seed": 1, "sig_figs": 18, "fixed_param": True, "show_progress": False}
    found = shared_executable.sample(
        program, "pieces", data | {"N": len(data["y"])}, iter_sampling=draws, **options
    )
    return found.stan_variables()


def test_the_example_has_the_density_of_auto_prior(program, interpreted, tmp_path):
    """Python finds the terms from the numbers, and takes the last two columns for two."""
    data = DATA | {"y": DATA["y"] + 2000 * (np.arange(60) == 7), "term": [1, 2, 2, 3, 4]}
    with pm.Model() as model:
        mu = pm.Normal("intercept") + data["X"] @ pm.Normal("beta", shape=5)
        mu += pm.HalfNormal("sd") * pm.Normal("z", shape=6)[data["group"] - 1]
        pm.Normal("y", mu, pm.HalfNormal("sigma"), observed=data["y"])
    model = remove_value_transforms(predcp.auto_prior(model, "all", reparameterize=False))
    logp, names = function(model.value_vars, model.logp()), {"sd": "sds[1]", "coefficients_sd": "sds[2]"}
    found = fit(program, data, chains=1, output_dir=tmp_path, iter_warmup=50, iter_sampling=20)
    with mock.patch.dict(os.environ, STAN_PROGRAM="whole_regression"):
        targets = program.log_prob(str(*tmp_path.glob("*.csv")), data, jacobian=False, sig_figs=18)["lp__"]
    draws = (SimpleNamespace(**{name: x[i] for name, x in found.stan_variables().items()}) for i in range(20))
    expected = [
        logp(*(examples.element(x, names.get(y.name, y.name)) for y in model.value_vars))
        + examples.log_jacobian_of_sds(x.sds, x.z_sds)
        for x in draws
    ]
    assert np.ptp(expected) > 1
    examples.assert_equal_but_for_a_constant([*zip(targets, expected, strict=True)])


@pytest.mark.parametrize("rows", [2, 4, 5, 9, 10, 25, 26, 49, 81, 500])
def test_the_spread_is_pythons(program, rows):
    y = np.repeat(np.random.default_rng(rows).standard_cauchy(rows) ** 3, 1 + np.arange(rows) % 2)
    examples.assert_equal(pieces(program, y=y)["spread"], spread_of_y(IDENTITY, y))


@pytest.mark.parametrize("power", [-1, -0.5, 1])
def test_a_power_of_a_dispersion_is_a_half_t(program, power):
    found, half_t = pieces(program, 2000, x=2.5, power=power, scale=0.7), stats.t(4, 0, 0.7)

    def cdf(x):
        return 2 * half_t.cdf(x**power) - 1 if power > 0 else 2 * half_t.sf(x**power)

    examples.assert_equal(np.exp([found["below"][0], found["above"][0]]), [cdf(2.5), 1 - cdf(2.5)])
    assert np.exp(found["log_pdf"][0]) == pytest.approx((cdf(2.50001) - cdf(2.49999)) / 2e-5, rel=1e-7)
    assert stats.kstest(found["draw"], cdf).pvalue > 0.01


@pytest.mark.parametrize("units", [1, 1e4])
def test_the_example_samples_cleanly_and_draws_from_its_prior(program, units):
    found = fit(program, DATA | {"y": units * DATA["y"]})
    assert found.divergences.sum() <= 2
    posterior = examples.read(found, DATA)
    assert max(az.rhat(posterior[x]).max() for x in ("beta", "sds", "sigma", "level")) < 1.02
    assert found.beta[:, 0].mean() == pytest.approx(2 * units, abs=3 * found.beta[:, 0].std())
    r2 = 1 / (1 + (units * DATA["y"].std() / found.prior_total_sd) ** 2)
    assert stats.kstest(r2, stats.beta(1, 2).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": np.ones(60)}, "y must be finite, and must vary"),
        ({"term": [1, 2, 2, 4, 4]}, "term must use each number"),
        ({"X": np.c_[np.full(60, 0.1), DATA["X"][:, 1:]]}, "the columns of term 1 are constant"),
        ({"X": DATA["X"][:, [0, 1, 2, 3, 3]]}, "the columns of term 3 are constant, collinear"),
    ],
)
def test_bad_data_are_rejected_by_name(program, changes, message):
    with pytest.raises(RuntimeError, match=message):
        fit(program, DATA | changes, chains=1)
