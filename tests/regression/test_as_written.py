"""Models as people write them: nothing but a prior is changed, and no old prior shapes a new one."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

import predcp
from tests.budget.tools import budget_density, log_densities
from tests.helpers import function
from tests.regression.tools import COUNTS, DOSE, YEAR, G, N, Y, log_prior, normal, with_all

pytestmark = pytest.mark.usefixtures("rough_table", "interpreted")
X = np.column_stack([np.ones(N), DOSE, YEAR])


def line():
    return pm.Normal("a") + pm.Normal("b") * DOSE


def figures(model, name):
    return model.predcp_summary.loc[name, ["5%", "median", "95%"]].to_numpy(float)


@pytest.mark.parametrize("shape", [(1, 3), (3, 1)])
def test_a_matrix_of_coefficients_has_the_coordinates_of_a_vector(shape):
    def at_one_point(shape):
        new = with_all(lambda: normal(X @ pm.Normal("beta", shape=shape).ravel()), reparameterize=True)
        assert new.rvs_to_transforms[new["beta"]].name == "standardised"
        assert np.isfinite([*new.point_logps().values()]).all()
        values = [np.resize([0.3, -0.2, 0.5], x.type.shape) for x in new.value_vars]
        return function(new.value_vars, [new.logp()])(*values)[0]

    assert at_one_point(shape) == pytest.approx(at_one_point(3))


def test_a_far_bound_does_not_move_the_intercept():
    """The old prior has the noise at 1, beside which this y would be crowded against its bound."""
    y, mu = Y / 300, lambda: (line(), pm.HalfNormal("sigma"))
    plain = with_all(lambda: pm.Normal("y", *mu(), observed=y))
    truncated = with_all(lambda: pm.TruncatedNormal("y", *mu(), lower=0, observed=y))
    assert figures(truncated, "a")[1] == pytest.approx(figures(plain, "a")[1], abs=0.01 * y.std())


def test_the_coefficient_of_a_curve_follows_the_units_of_y():
    def bound(unit):
        y = unit * (3 * np.exp(DOSE / 20) + np.sin(np.arange(N)) / 3)
        new = with_all(lambda: normal(pm.Normal("b") * pt.exp(pm.HalfNormal("rate", 0.1) * DOSE), y))
        return figures(new, "b")[2] / unit

    assert bound(1e6) == pytest.approx(bound(1), rel=0.05)


def also_a_rate():
    pm.Poisson("counts", x := pm.HalfNormal("x"), observed=COUNTS)
    return x


ORDERED = {"transform": pm.distributions.transforms.ordered}


@pytest.mark.parametrize(
    ("noise", "reason"),
    [
        (lambda: pm.TruncatedNormal("x", 5, 5, lower=3), "its prior has bounds"),
        (lambda: pm.HalfNormal("x", [1, 2], **ORDERED)[G % 2], "its prior has bounds, or a transform"),
        (lambda: 20 * pm.Dirichlet("x", [1, 1])[G % 2], "its prior has bounds, or a transform"),
        (lambda: pm.Normal("x", 1) ** 2, "its prior has bounds, or a transform"),
        (also_a_rate, "'counts' reads it too"),
    ],
)
def test_a_noise_with_a_constraint_or_another_use_keeps_its_prior(noise, reason):
    with pm.Model() as model:
        pm.Normal("y", line(), noise(), observed=Y)
    with pytest.warns(UserWarning, match=f"'x' keeps its prior, because {reason}"):
        new = predcp.auto_prior(model, "all", reparameterize=False)
    point = {"x": [0.4, 0.6] if model["x"].ndim else 4.0}
    assert log_densities(new, point, ["x"]) == log_densities(model, point, ["x"])
    assert type(new.rvs_to_transforms[new["x"]]) is type(model.rvs_to_transforms[model["x"]])


@pytest.mark.parametrize("units", [(1, 1e-3), (1e-3, 1)])
def test_a_shared_noise_has_the_prior_of_the_widest_outcome(units):
    def build():
        sigma = pm.Uniform("sigma", 0.001, 100)
        for i, unit in enumerate(units):
            pm.Normal(f"y{i}", pm.Normal(f"a{i}"), sigma, observed=unit * Y)

    expected = np.log(2) + stats.t.logpdf(200, 4, scale=Y.std())
    assert log_prior(with_all(build), ["sigma"], sigma=200) == pytest.approx(expected)


def test_latent_errors_of_a_known_size_keep_their_prior():
    with pytest.warns(UserWarning, match="'error' keeps its prior, because it has an element for each row"):
        new = with_all(lambda: normal(line() + pm.Normal("error", 0, DOSE, shape=N)))
    assert log_prior(new, ["error"], error=np.ones(N)) == pytest.approx(stats.norm.logpdf(1, 0, DOSE).sum())


def test_the_noise_is_set_beside_weights_that_keep_their_prior():
    with pytest.warns(UserWarning, match="'w' keeps its prior"):
        new = with_all(lambda: normal(X @ pm.Dirichlet("w", np.ones(3))))
    assert figures(new, "sigma")[1] == pytest.approx(Y.std() * stats.t.ppf(0.75, 4))


@pytest.mark.parametrize(("mean", "is_needed"), [(0, True), (1000, False)])
def test_effects_with_no_intercept_can_reach_y(mean, is_needed):
    new = with_all(lambda: normal(pm.Normal("u", mean, pm.HalfNormal("sd"), shape=9)[G], Y - Y.mean() + 1000))
    spread = np.hypot(Y.std(), 1000 * is_needed)
    expected = np.log(2) + stats.t.logpdf(500, 7, scale=spread)
    assert budget_density(new, {"budget": [500.0]}) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("name", "process"),
    [
        ("z", lambda: pt.cumsum(pm.Normal("z", shape=9))[G]),
        ("z", lambda: (np.linalg.cholesky(np.eye(9) + 1) @ pm.Normal("z", shape=9))[G]),
        ("f_rotated_", lambda: pm.gp.Latent(cov_func=pm.gp.cov.Matern32(1, 2)).prior("f", X[:9, 1:2])[G]),
    ],
)
def test_a_process_of_a_fixed_size_keeps_its_covariance(name, process):
    with pytest.warns(UserWarning, match=f"'{name}' keeps its prior, because it is the standardised form"):
        new = with_all(lambda: normal(line() + process()))
    assert log_prior(new, [name], **{name: np.ones(9)}) == pytest.approx(9 * stats.norm.logpdf(1))


@pytest.mark.filterwarnings("ignore:'latent_sd' keeps its prior")
def test_a_latent_sd_does_not_hide_the_coefficients():
    def build():
        eta, sd = pm.Normal("b") * DOSE, pm.HalfNormal("latent_sd")
        pm.OrderedProbit("y", eta, np.array([1.5, 2.5]), sigma=sd, observed=G % 3)

    assert "b" in with_all(build).predcp_summary.index


def test_variables_in_single_precision_stay_so():
    with pm.Model() as model, pytensor.config.change_flags(floatX="float32"):
        normal(line())
    new = predcp.auto_prior(model, "all", reparameterize=False)
    assert {new[name].dtype for name in ("a", "b", "sigma")} == {"float32"}
    assert figures(new, "sigma")[1] == pytest.approx(Y.std() * stats.t.ppf(0.75, 4))
