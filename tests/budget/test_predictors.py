"""Second parameters, scales that reach several likelihoods, `pymc.dims`, `ICAR`, and simulated budgets."""

import cloudpickle
import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from scipy import stats

import predcp
from tests.budget import tools
from tests.budget.models import COUNTS, X2, G, H, N, Y, half, normal, x, z
from tests.helpers import AS_BUILT, function

pytestmark = pytest.mark.usefixtures("interpreted")


def location_and_scale():
    with pm.Model() as model:
        normal(half() * z(4)[G], pt.exp(pm.Normal("c") + half("t") * z(3, name="w")[H]))
    return model


def test_log_sigma_has_a_budget_of_its_own_and_neither_reads_the_other():
    new = tools.with_budget(location_and_scale())
    point = {"y_budget": [0.7], "y_sigma_budget": [0.4], "c": 0.3}
    found = {x: tools.budget_density(new, point, x) for x in ("y_budget", "y_sigma_budget")}
    assert found["y_budget"] == pytest.approx(tools.log_density([0.7], [1], tools.line(np.exp(-0.6))))
    expected = tools.log_density([0.4], [1], lambda s: (np.expm1(2 * s) / 2, np.exp(2 * s)))
    assert found["y_sigma_budget"] == pytest.approx(expected)


def two_outcomes():
    with pm.Model() as model:
        u = half() * z(4)
        normal(u[G] + half("t") * z(3, name="w")[H])
        pm.Poisson("counts", pt.exp(pm.Normal("a") + u[G[:8]] * x[:8]), observed=COUNTS[:8])
    return model


def test_a_scale_that_reaches_two_likelihoods_has_the_mean_kappa_of_all_their_rows():
    point, w = {"budget": [0.7, 0.2], "sigma": 2.0, "a": 0.3}, np.exp(0.3) * np.sum(x[:8] ** 2)
    sizes = np.array([N / 4 + w, N / 4]) / (N + 8)
    new = tools.with_budget(two_outcomes(), divergence="fisher")
    assert tools.budget_density(new, point) == pytest.approx(
        tools.log_density([0.7, 0.2], sizes, tools.line(1))
    )
    new = predcp.replace_prior(two_outcomes(), "s", kappa_prior=tools.PRIOR, divergence="fisher")
    found = tools.budget_density(new, point | {"s": 0.7, "t": 1, "w": np.zeros(3)}, "s")
    assert found == pytest.approx(tools.log_density([0.7], sizes[:1], tools.line(1)))


def test_two_outcomes_of_one_family_keep_its_kl_curve():
    """Home and away goals are one likelihood with twice the rows."""
    densities = []
    for parts in ([slice(None)], [slice(9), slice(9, None)]):
        with pm.Model() as model:
            eta = pm.Normal("a") + (half() * z(4))[G] * x
            for i, rows in enumerate(parts):
                pm.Poisson(f"y{i}", pt.exp(eta[rows]), observed=COUNTS[rows])
        point = {"s": 0.7, "budget": [0.7], "a": 0.3}
        densities.append(
            [
                tools.budget_density(tools.with_budget(model), point),
                tools.budget_density(predcp.replace_prior(model, "s", kappa_prior=tools.PRIOR), point, "s"),
            ]
        )
    assert densities[1] == pytest.approx(densities[0])


def test_an_outcome_that_predicts_another_counts_as_data():
    with pm.Model() as model:
        mediator = pm.Normal("m", half() * z(4)[G], 1, observed=x)
        normal(mediator * (half("t") * z(3, name="w"))[H], 1.0)
    new = tools.with_budget(model)
    assert tools.budget_density(new, {"y_budget": [0.5]}, "y_budget") == pytest.approx(
        tools.log_density([0.5], [X2], tools.line(1))
    )


def with_dims():
    with pm.Model(coords={"group": list("abcd"), "row": range(N)}) as model:
        group, slope, y = (pmd.as_xtensor(values, dims=["row"]) for values in (G, x, Y))
        u = pmd.Deterministic("u", pmd.HalfNormal("s") * pmd.Normal("z", dims="group"))
        pmd.Normal("y", u.isel(group=group) * slope, pmd.HalfNormal("sigma"), observed=y, dims="row")
    return model


def test_a_model_written_with_dims():
    model, point = with_dims(), {"budget": [0.7], "s": 0.7, "sigma": 2.0, "z": np.arange(4.0)}
    expected = tools.log_density([0.7], [X2], tools.line(1 / 4))
    likelihood = stats.norm(0.7 * G * x, 2).logpdf(Y).sum()
    for new in tools.with_budget(model), predcp.replace_prior(model, "s", kappa_prior=tools.PRIOR):
        assert tools.log_densities(new, point, ["s", "y"]) == pytest.approx({"s": expected, "y": likelihood})
        for key, dims in model.named_vars_to_dims.items():
            assert tuple(new.named_vars_to_dims.get(key, ())) == tuple(dims)


@pytest.mark.parametrize("call", [tools.with_budget, predcp.replace_prior])
def test_an_icar_gets_the_factor_without_which_no_prior_on_its_sigma_holds(call):
    """Two islands. On the effects that sum to zero on each, the density is a degenerate normal's."""
    W = np.zeros((5, 5), int)
    W[[0, 1, 3], [1, 2, 4]] = W[[1, 2, 4], [0, 1, 3]] = 1
    with pm.Model() as model:
        normal(pm.ICAR("phi", W, half())[np.arange(N) % 5])
    with pytest.warns(UserWarning, match="ICAR variable 'phi' lacks its factor.*The new model has"):
        new = cloudpickle.loads(cloudpickle.dumps(call(model, "s")))
    phi, covariance = np.array([1, 0.5, -1.5, 0.3, -0.3]), np.linalg.pinv(np.diag(W.sum(axis=0)) - W)
    gaps = [
        tools.budget_density(new, {"s": s, "budget": [s], "phi": phi}, "phi")
        - stats.multivariate_normal(cov=s**2 * covariance, allow_singular=True).logpdf(phi)
        for s in (0.5, 3.0)
    ]
    assert gaps[0] == pytest.approx(gaps[1])


def test_an_icar_whose_sigma_cannot_be_read_keeps_its_density():
    with pm.Model() as model:
        normal(pt.tanh(pm.ICAR("phi", 1 - np.eye(4, dtype=int), half() + 1))[G])
    with pytest.warns(UserWarning, match="'s' keeps its prior") as caught:
        new = tools.with_budget(model)
    assert len(caught) == 1
    assert type(new["phi"].owner.op) is type(model["phi"].owner.op)


def unreadable():
    """A skew normal with no skew is a normal whose graph says nothing."""
    with pm.Model() as model:
        mu = (half() * z(4))[G] + (half("t") * z(3, name="w"))[H] * x
        pm.SkewNormal("y", mu=mu, sigma=0.5, alpha=0, observed=Y)
    return model


def test_a_simulated_budget_says_so_and_is_within_its_error(caplog):
    with caplog.at_level("INFO", "pymc"):
        new = tools.with_budget(unreadable())
    assert "simulated information, with a standard error of up to" in caplog.text
    table = new.predcp_summary
    assert list(table["method"]) == ["simulated"] * 2
    kappa = function([new["s"], new["t"]], new["budget_kappa"], AS_BUILT)
    for sds, v, error in zip(np.eye(2) + 1e-9, [1, X2], table["error"], strict=True):
        assert 0 < error < 0.05
        assert kappa(*sds) == pytest.approx(4 * v / 2, rel=3 * error)
    with pytest.raises(ValueError, match=r"(?s)SkewNormal variable 'y'.*auto_prior takes more"):
        predcp.replace_prior(unreadable(), "s")
    with pytest.raises(ValueError, match="offset cannot be used, because the information is simulated"):
        tools.with_budget(unreadable(), offset=0)
