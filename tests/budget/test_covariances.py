"""Correlated effects: only the prior on the sds changes, and v is that of the draws."""

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import predcp
from predcp._pymc.covariances import with_sds_apart
from tests.budget import tools
from tests.budget.models import X2, G, N, half, normal, x, z
from tests.census.take import points_as_fit
from tests.helpers import AS_BUILT, function

pytestmark = pytest.mark.usefixtures("interpreted")

SPELLINGS = {
    "MvNormal by its factor": lambda chol: pm.MvNormal("u", z(2, name="mu"), chol=chol, shape=(4, 2)),
    "MvNormal by its covariance": lambda chol: pm.MvNormal("u", [0, 0], chol @ chol.T, shape=(4, 2)),
    "factor on the left": lambda chol: pt.dot(chol, z(2, 4)).T,
    "factor on the right": lambda chol: z(2, name="mu") + z(4, 2) @ chol.T,
}


def slopes(effects):
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        u = effects(chol)
        normal(u[G, 0] + u[G, 1] * x)
    return model


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_sds_get_the_budget_and_the_rest_stays(spelling):
    new = tools.with_budget(model := slopes(SPELLINGS[spelling]))
    assert set(model.named_vars) < set(new.named_vars)
    point = tools.random_point(new)
    expected = tools.log_density(point["chol_stds"], [1, X2], tools.line(point["sigma"] ** -2))
    # Under LKJ(2) the correlation r has the density ¾(1 − r²), and |∂chol / ∂(sds, r)| = sd₁ / √(1 − r²).
    expected += np.log(0.75 * (1 - point["chol_corr"][0, 1] ** 2) ** 1.5 / point["chol_stds"][1])
    assert tools.log_densities(new, point, ["chol"])["chol"] == pytest.approx(expected)

    factor = np.array([[point["chol"][0], 0], point["chol"][1:]])
    covariance = point["chol_corr"] * np.outer(point["chol_stds"], point["chol_stds"])
    assert factor @ factor.T == pytest.approx(covariance)
    assert point["chol_stds"] == pytest.approx(point["budget"])
    same = [y.name for y in model.basic_RVs if y.name != "chol"]
    assert tools.log_densities(new, point, same) == pytest.approx(tools.log_densities(model, point, same))


def test_v_is_the_variance_of_the_draws():
    parted, _ = with_sds_apart(tools.with_budget(slopes(SPELLINGS["MvNormal by its covariance"])), ["chol"])
    new = pm.do(parted, {"chol_stds": [0.5, 2.0]})
    u = pm.draw(new["u"], 600, random_seed=1, mode=AS_BUILT)
    squares = np.mean((u[:, G, 0] + u[:, G, 1] * x) ** 2, axis=1)
    assert squares.mean() == pytest.approx(0.25 + 4 * X2, abs=3 * stats.sem(squares))


@settings(max_examples=4)
@given(st.integers(2, 5), st.floats(0.5, 4), st.integers(0, 99))
def test_parting_keeps_the_joint_density(n, eta, seed):
    """LKJ is det(R)^(η − 1) in the correlations. The Jacobian from the vine is taken numerically."""
    with pm.Model() as model:
        pm.LKJCholeskyCov("chol", n=n, eta=eta, sd_dist=pm.Gamma.dist(np.arange(2, n + 2), 3))
    parted, _ = with_sds_apart(model, ["chol"])
    correlations = function([parted["chol_stds"], parted["chol_vine"]], parted["chol_corr"], AS_BUILT)
    rng, below, gaps = np.random.default_rng(seed), np.tril_indices(n, -1), []
    for _ in range(2):
        sds, vine = rng.uniform(0.5, 2, n), rng.uniform(0.2, 0.8, len(below[0]))
        steps = 1e-6 * np.eye(len(vine))
        jacobian = [(correlations(sds, vine + h) - correlations(sds, vine - h))[below] / 2e-6 for h in steps]
        lkj = (eta - 1) * np.linalg.slogdet(correlations(sds, vine))[1] + np.linalg.slogdet(jacobian)[1]
        found = tools.log_densities(parted, {"chol_stds": sds, "chol_vine": vine}, ["chol_stds", "chol_vine"])
        assert found["chol_stds"] == pytest.approx(
            stats.gamma(np.arange(2, n + 2), scale=1 / 3).logpdf(sds).sum()
        )
        gaps.append(found["chol_vine"] - lkj)
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-6)


def beside_a_scale(n, eta):
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("chol", n=n, eta=eta, sd_dist=pm.Exponential.dist(1))
        normal(
            ((z(4, n) @ chol.T)[G] * x[:, None] ** np.arange(n)).sum(axis=1) + (half() * z(N, name="w")), 1.0
        )
    return model


@pytest.mark.parametrize(("n", "eta"), [(2, 1), (3, 0.7), (4, 2.5)])
def test_a_free_factor_has_the_density_of_its_parts_beside_another_scale(n, eta):
    """The Jacobian from the parts is taken numerically. A second call gives the same prior."""
    new = tools.with_budget(
        first := tools.with_budget(beside_a_scale(n, eta), shares=3), shares={"chol": 1, "s": 1}
    )
    assert new.named_vars.keys() == first.named_vars.keys()
    parted, _ = with_sds_apart(beside_a_scale(n, eta), ["chol"])
    packed = function([parted["chol_stds"], parted["chol_vine"]], parted["chol"], AS_BUILT)
    at = np.random.default_rng(n).uniform(0.2, 0.8, n * (n + 1) // 2)
    jacobian = [
        (packed(*np.split(at + h, [n])) - packed(*np.split(at - h, [n]))) / 2e-6
        for h in 1e-6 * np.eye(len(at))
    ]
    of_vine = tools.log_densities(parted, {"chol_vine": at[n:]}, ["chol_vine"])["chol_vine"]
    rest, sizes = of_vine - np.linalg.slogdet(jacobian)[1], np.mean(x[:, None] ** (2 * np.arange(n)), axis=0)

    def joint(s):
        return tools.log_density([*at[:n], s], [*sizes, 1], tools.line(1)) + rest

    point = {"chol": packed(at[:n], at[n:]), "s": 0.4}
    assert sum(tools.log_densities(new, point, ["chol", "s"]).values()) == pytest.approx(joint(0.4))
    marginal = np.log(integrate.quad(lambda s: np.exp(joint(s)), 0, np.inf, epsabs=0)[0])
    assert tools.log_densities(pm.do(new, {"s": 9.0}), point, ["chol"])["chol"] == pytest.approx(marginal)


def test_draws_of_a_factor_follow_the_budget_and_lkj():
    new = tools.with_budget(beside_a_scale(2, 3))
    r2, shares, corr = pm.draw(
        [new[k] for k in ("budget_r2", "budget_shares", "chol_corr")], 300, random_seed=1
    )
    for draws, beta in [(r2, (1.5, 2)), (shares[:, 1], (1, 2)), ((1 + corr[:, 0, 1]) / 2, (3, 3))]:
        assert stats.kstest(draws, stats.beta(*beta).cdf).pvalue > 1e-3


def test_replace_prior_gives_each_sd_its_own():
    """Under the default prior, each sd is half-Cauchy with scale σ/√v."""
    new = predcp.replace_prior(slopes(SPELLINGS["factor on the left"]), "chol")
    for model in (new, cloudpickle.loads(cloudpickle.dumps(new))):
        found = tools.log_densities(model, {"chol": [0.3, 1.2, 1.6], "sigma": 1.5}, ["chol"])
        expected = stats.halfcauchy(scale=1.5 / np.sqrt([1, X2])).logpdf([0.3, 2]).sum()
        usual = tools.log_densities(
            slopes(SPELLINGS["factor on the left"]), {"chol": [0.3, 1.2, 1.6]}, ["chol"]
        )
        assert found["chol"] - usual["chol"] == pytest.approx(expected - stats.expon.logpdf([0.3, 2]).sum())


def test_a_starting_covariance_is_kept():
    with pm.Model() as model:
        pm.LKJCholeskyCov(
            "chol",
            2,
            3,
            pm.Exponential.dist(1),
            compute_corr=False,
            initval=(start := [2, -1, 3, 0.5, 1, 4.0]),
        )
    parted, _ = with_sds_apart(model, ["chol"])
    found = function(parted.value_vars, parted.replace_rvs_by_values([parted["chol"]]), AS_BUILT)
    assert found(*(parted.initial_point()[y.name] for y in parted.value_vars))[0] == pytest.approx(start)


def test_a_stored_fit_of_the_parts_is_reported_with_the_whole_factor():
    new = tools.with_budget(slopes(SPELLINGS["factor on the left"]))
    fit = points_as_fit(with_sds_apart(new, ["chol"])[0])
    report = predcp.report(fit, new, seed=0)
    np.testing.assert_allclose(report.kappa["budget"], fit["posterior"]["budget_kappa"])


def test_a_factor_the_wrong_way_round_is_left_as_written():
    """z @ chol has the covariance cholᵀ·chol, whose sds are not those in `chol_stds`."""
    model = slopes(lambda chol: z(4, 2) @ chol)
    with pytest.raises(ValueError, match=r"not diag\(sd\) @ R @ diag\(sd\).*z @ chol.T"):
        predcp.replace_prior(model, "chol")


def test_a_vector_of_scales_that_is_too_long_is_sent_to_auto_prior():
    with pm.Model() as model:
        normal(np.ones((N, 40)) @ (half(shape=40) * z(40)))
    with pytest.raises(ValueError, match=r"(?s)more than 32 elements.*auto_prior takes more"):
        predcp.replace_prior(model, "s")
    assert len(tools.with_budget(model).predcp_summary) == 40
