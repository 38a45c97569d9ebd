import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import sparse, stats

import predcp
from tests import oracle
from tests.helpers import AS_BUILT, INTERPRETED, function, value_and_gradient

X = np.random.default_rng(0).normal(size=(30, 4))


def model_of(X, family="bernoulli", **arguments):
    with pm.Model() as model:
        predcp.horseshoe("b", X, family, **oracle.NUISANCE[family], **arguments)
    return model


def draw(model, names, draws):
    return pm.draw([model[name] for name in names], draws, random_seed=0, mode=INTERPRETED)


def check_the_joint_density_in_the_sampled_space(X, family, divergence, offset, **slab):
    """It must be the stated prior times the Jacobian of the whole change of coordinates."""
    model, size = model_of(X, family, offset=offset, divergence=divergence, **slab), X.shape[1]
    variables = model.replace_rvs_by_values([*model.free_RVs, model["b_kappa"], model["b"]])
    outputs = function(model.value_vars, [*variables, model.logp()], AS_BUILT)

    def at(x):
        return outputs(x[:size], x[size], x[size + 1 : 2 * size + 1], *x[2 * size + 1 :])

    x = np.random.default_rng(1).normal(size=2 * size + 1 + bool(slab))
    local, sd, z, *slab_variance, kappa, beta, logp = at(x)
    jacobian = [(np.hstack(at(x + h)[:-3]) - np.hstack(at(x - h)[:-3])) / 2e-5 for h in 1e-5 * np.eye(len(x))]

    ref = predcp.GLM(X, family, offset=offset, scales=local, **oracle.NUISANCE[family])
    prior = predcp.Prior(ref, on="sd", divergence=divergence)
    others = np.sum(stats.halfcauchy.logpdf(local) + stats.norm.logpdf(z))
    others += stats.invgamma(2, scale=2 * slab["slab_scale"] ** 2).logpdf(*slab_variance) if slab else 0
    assert logp == pytest.approx(others + prior.logpdf(sd) + np.linalg.slogdet(jacobian)[1], abs=1e-7)
    assert kappa == pytest.approx(prior.kappa(sd))
    np.testing.assert_allclose(beta, z * ((local * sd) ** -2 + sum(1 / c for c in slab_variance)) ** -0.5)


@pytest.mark.parametrize(
    ("family", "divergence"),
    [case for case in oracle.COVERED if case[1] != "joint" or case[0] == "bernoulli"],
)
def test_the_joint_density_in_the_sampled_space(family, divergence):
    check_the_joint_density_in_the_sampled_space(X, family, divergence, -1.0)


@pytest.mark.parametrize(
    "design", [X, X[:3], sparse.csr_array(X * [1, 1, 0, 1])], ids=["tall", "wide", "sparse"]
)
def test_the_joint_density_with_a_slab_and_no_offset(design):
    check_the_joint_density_in_the_sampled_space(design, "bernoulli", "kl", 0.0, slab_scale=1.5)


def test_z_and_the_local_scales_behave_as_pymc_variables_do():
    with pm.Model() as model:
        predcp.horseshoe("b", X, "normal", sigma=pm.HalfNormal("sigma"))
    values = np.array([-1.0, 0.0, 0.4, 7.0])
    for name, expected in [("b_z", stats.norm), ("b_local", stats.halfcauchy)]:
        rv = model[name]
        found = function([], [pm.logp(rv, values), pm.logcdf(rv, values), pm.icdf(rv, np.full(4, 0.3))])()
        np.testing.assert_allclose(
            found, [expected.logpdf(values), expected.logcdf(values), [expected.ppf(0.3)] * 4]
        )
        assert stats.kstest(draw(model, [name], 50)[0].ravel(), expected.cdf).pvalue > 0.01
        assert rv.str_repr().startswith(f"{name} ~ ")

    model.set_initval(model["b_z"], values)
    with pytensor.config.change_flags(mode=INTERPRETED):
        start = model.initial_point()
    z = function(model.value_vars, model.replace_rvs_by_values([model["b_z"]]))(*start.values())[0]
    np.testing.assert_allclose(z, values)


def test_replace_prior_can_change_the_prior_on_kappa():
    with pm.Model() as model:
        pm.Poisson("y", pm.math.exp(X @ predcp.horseshoe("b", X, "poisson")), observed=np.ones(30))
    new, local = predcp.replace_prior(model, "b_sd", kappa_prior=predcp.R2(2, 3)), np.array([0.2, 1, 3, 0.7])
    prior = predcp.Prior(predcp.GLM(X, "poisson", scales=local), on="sd", kappa_prior=predcp.R2(2, 3))
    found = function([new["b_local"]], pm.logp(new["b_sd"], 0.4))(local)
    assert found == pytest.approx(prior.logpdf(0.4))


def test_sampling_starts_at_the_median():
    model = model_of(X)
    start = model.initial_point()
    sd = function(model.value_vars, model.replace_rvs_by_values([model["b_sd"]]))(*start.values())[0]
    assert sd == pytest.approx(predcp.Prior(predcp.GLM(X, "bernoulli"), on="sd").median())


def test_kappa_has_the_stated_prior_whatever_the_local_scales():
    (kappa,) = draw(model_of(X, "poisson", kappa_prior=predcp.R2(2, 3)), ["b_kappa"], 400)
    assert stats.kstest(2 * kappa / (1 + 2 * kappa), stats.beta(2, 3).cdf).pvalue > 0.01


def test_rescaling_x_leaves_prior_predictions_alone():
    (sd, beta), (sd_c, beta_c) = (draw(model_of(c * X), ["b_sd", "b"], 20) for c in (1, 1000))
    np.testing.assert_allclose(sd_c * 1000, sd, rtol=1e-8)
    np.testing.assert_allclose(beta_c @ (1000 * X).T, beta @ X.T, rtol=1e-8)


def test_the_slab_is_that_of_piironen_and_vehtari():
    model = model_of(X, slab_scale=0.5, slab_df=6)
    b, z, local, sd, c2 = draw(model, ["b", "b_z", "b_local", "b_sd", "b_slab_variance"], 300)
    sd, c2 = sd[:, None], c2[:, None]
    np.testing.assert_allclose(b, z * sd * np.sqrt(c2 * local**2 / (c2 + sd**2 * local**2)))
    assert stats.kstest(c2.ravel(), stats.invgamma(3, scale=3 * 0.25).cdf).pvalue > 0.01


@pytest.mark.usefixtures("optimised")
def test_separable_data_and_extreme_scales_stay_finite():
    design = np.vstack([X, np.zeros(4)])
    with pm.Model() as model:
        beta = predcp.horseshoe("b", design, "bernoulli", slab_scale=2)
        pm.Bernoulli("y", logit_p=design @ beta, observed=design[:, 0] > 0)
    logp = value_and_gradient(model.value_vars, model.logp(), "NUMBA")
    for log_sd in (-55.0, 0.0, 55.0):
        assert np.isfinite(
            np.hstack(logp(np.log([1e8, 1e-8, 1, 1]), log_sd, np.array([1.0, 0, 0, 0]), 0))
        ).all()

    point = np.log([30, 0.1, 1, 2]), 0.5, np.array([1.0, -0.3, 0.2, 2]), 0.4
    interpreted = value_and_gradient(model.value_vars, model.logp())
    np.testing.assert_allclose(np.hstack(logp(*point)), np.hstack(interpreted(*point)), rtol=1e-10)


def test_the_density_and_gradient_at_an_offset_of_zero_are_those_of_a_fixed_reference():
    """With random scales the curve is a polynomial, and with fixed ones the general probit mixture."""
    log_sd, log_scales = pt.dscalar(), pt.dvector()
    sd = predcp.PredCP.dist(predcp.GLM(oracle.X, "bernoulli", scales=pt.exp(log_scales)), on="sd")
    logp = value_and_gradient([log_sd, log_scales], pm.logp(sd, pt.exp(log_sd)))

    def expected(x):
        ref = predcp.GLM(oracle.X, "bernoulli", scales=np.exp(x[1:]))
        return predcp.Prior(ref, on="sd").logpdf(np.exp(x[0]))

    for start in (-20, -2, -0.5, 0.5, 2, 5, 20):
        x = np.append(start, np.log(oracle.SCALES))
        value, *gradient = logp(x[0], x[1:])
        differences = [(expected(x + h) - expected(x - h)) / 2e-4 for h in 1e-4 * np.eye(4)]
        assert value == pytest.approx(expected(x), abs=1e-9)
        np.testing.assert_allclose(np.hstack(gradient), differences, atol=1e-6)


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("design", "moving"),
    [([[1.0, 2], [3, -1], [0, 0]], 2 / 3), ([[1.0, 2], [0, -1], [0, 0]], 1 / 3)],
    ids=["whatever the scales", "one row stops"],
)
def test_a_random_scale_of_zero_lowers_the_ceiling_only_if_a_row_stops_moving(design, moving, kind):
    scales = pt.dvector()
    ref = predcp.GLM(kind(np.array(design)), "bernoulli", scales=scales)
    sd = predcp.PredCP.dist(ref, on="sd", kappa_prior=pm.Exponential.dist(1))
    # For a tiny sd, κ is mean(v)·sd²/8.
    kappa = np.mean(np.array(design)[:, 0] ** 2) * 1e-8 / 8
    found = function([scales], pm.logcdf(sd, 1e-4))([1.0, 0.0])
    assert found == pytest.approx(np.log(kappa / stats.expon.cdf(moving * np.log(2))), abs=1e-6)


def test_dims_take_their_labels_from_a_frame():
    model = model_of(pd.DataFrame(X, columns=list("wxyz")), dims="feature")
    assert model.coords == {"feature": tuple("wxyz")}
    assert model.named_vars_to_dims["b"] == model.named_vars_to_dims["b_local"] == ("feature",)
    assert model_of(X, dims=("feature",)).dim_lengths["feature"].eval() == 4


def test_it_warns_of_columns_far_from_centred(recwarn):
    model_of(X)
    assert not [w for w in recwarn if "centred" in str(w.message)]
    with pytest.warns(UserWarning, match=r"1 column\(s\) far from centred \('age'\)"):
        model_of(pd.DataFrame(X).assign(age=40 + X[:, 0]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"slab_scale": -1}, "slab_scale"),
        ({"slab_scale": 1, "slab_df": 0}, "slab_df"),
        ({"dims": "three"}, "dims='three' has length 3, but X has 4 columns"),
        ({"dims": ("a", "b")}, "dims must name the one dimension"),
        ({"offset": [1, 2]}, "offset has length 2"),
        ({"kappa_prior": predcp.Tail(2, 0.1)}, "ceiling of 0.693"),
        ({"divergence": "evidence"}, "zero at every scale.*Use divergence='joint'"),
        ({"name": "taken"}, "already has a variable 'taken_z'"),
    ],
)
def test_a_refused_call_leaves_the_model_as_it_was(arguments, message):
    with pm.Model(coords={"three": range(3)}) as model:
        pm.Normal("taken_z")
        with pytest.raises(ValueError, match=message):
            predcp.horseshoe(**{"name": "b", "X": X, "family": "bernoulli"} | arguments)
    assert list(model.named_vars) == ["taken_z"]


@pytest.mark.slow
def test_a_fit_finds_the_signal():
    X = np.random.default_rng(0).normal(size=(100, 20))
    y = 2 * X[:, 0] + np.random.default_rng(1).normal(size=100)
    with pm.Model():
        sigma = pm.Exponential("sigma", 1)
        beta = predcp.horseshoe("beta", X, "normal", sigma=sigma, kappa_prior=predcp.R2(1, 2))
        pm.Normal("y", X @ beta, sigma, observed=y)
        idata = pm.sample(chains=2, target_accept=0.95, random_seed=0)
    beta = idata.posterior["beta"].mean(("chain", "draw")).to_numpy()
    assert beta[0] == pytest.approx(2, abs=0.3)
    assert np.linalg.norm(beta[1:]) < np.linalg.norm(np.linalg.lstsq(X, y)[0][1:]) / 3  # The noise is shrunk.
