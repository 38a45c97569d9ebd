"""A description says what each variable does, or gives the true reason why it cannot."""

import logging

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import predcp
from predcp._backend.graphs import interpreted, parents
from predcp._blocks.zero_sum import ZeroSum
from predcp._pymc.editing import moved
from predcp._pymc.read import likelihoods, read
from tests.budget import tools
from tests.replace.test_shapes import STEPS, G, H, N, X, Y, logp, poisson_logpdf, x, z

pytestmark = pytest.mark.usefixtures("interpreted")


def regression():
    with pm.Model() as model:
        u = pm.Normal("u", pm.Normal("a"), pm.HalfNormal("s"), shape=4)
        signed = pm.HalfNormal("up") * pm.Data("x", x) + pm.TruncatedNormal("down", upper=0) * x**2
        eta = u[G] + X @ pm.Normal("b", shape=3) + signed + pm.Normal("level", shape=3)[H]
        eta += pm.HalfNormal("t") * pm.ZeroSumNormal("w", shape=3)[H] + pt.tanh(pm.Normal("bent")) * x
        pm.Normal("y", eta, pt.exp(pm.Normal("c") + u[G] / 2), observed=x)
        pm.VonMises("angle", model["level"][0], 1, observed=np.sin(x))
    return model


def test_each_variable_has_its_role_its_sign_and_its_map():
    description = read(model := regression(), ["t"])
    pm.set_data({"x": 0 * x}, model=model)  # A description is of the data as they were.
    expected = {
        "a": ("intercept", 0, np.ones((N, 1))),
        "u": ("effects", 0, np.eye(4)[G]),
        "up": ("coefficient", 1, x[:, None]),
        "down": ("coefficient", -1, x[:, None] ** 2),
        "b": ("coefficient", 0, X),
        "level": ("intercept", 0, np.eye(3)[H]),
    }
    assert description.terms.keys() == {*expected, "w", "c"}
    for name, (role, sign, design) in expected.items():
        term = description.terms[name]
        assert (term.role, term.sign) == (role, sign)
        np.testing.assert_allclose(term.design("y").toarray(), design)
    np.testing.assert_allclose(description.terms["u"].design("y_sigma").toarray(), np.eye(4)[G] / 2)
    assert list(description.terms["c"].maps) == ["y_sigma"]
    assert description.terms["level"].reaches == {"y", "angle"}

    w, t = description.terms["w"], description.scales["t"]
    assert (w.role, type(w.block), w.design("y")) == ("effects", ZeroSum, None)
    assert (t.on, t.variables) == ("sd", {"t", "w"})
    np.testing.assert_allclose(t.effects[0].sizes, 2 / 3)
    assert description.reasons("term") == {"bent": "it passes through `tanh`, which is not linear"}
    assert (
        "VonMises variable 'angle', whose family cannot be read" in description.reasons("likelihood")["angle"]
    )


@given(st.lists(st.sampled_from(STEPS), max_size=3), st.integers(1, 12), st.integers(0, 99))
def test_the_terms_add_up_to_the_predictor(steps, count, seed):
    rng = np.random.default_rng(seed)
    with pm.Model() as model:
        eta = pt.zeros(6)
        for i in range(count):
            eta = eta - z(6, name=f"z{i}") if rng.integers(2) else z(6, name=f"z{i}") + eta
        eta += rng.normal(size=(6, count)) @ pt.stack([pm.Normal(f"b{i}") for i in range(count)])
        for step in steps:
            eta = step(eta, rng)
        pm.Normal("y", eta, observed=x[:6])
    description, values = read(model), [rng.normal(size=y.type.shape) for y in model.free_RVs]
    written, frozen = interpreted(
        model.free_RVs, [eta, moved(description.likelihoods["y"].predictor, model)]
    )(*values)
    designs = sparse.hstack([description.terms[y.name].design("y") for y in model.free_RVs])
    np.testing.assert_allclose(designs @ np.hstack(values), written, atol=1e-10)
    np.testing.assert_allclose(frozen, written, atol=1e-10)


def test_a_long_sum_has_the_priors_of_a_short_one():
    with pm.Model() as model:
        eta = pm.Normal("a")
        for i in range(12):
            eta = eta - pm.HalfNormal(f"s{i}") * z(4, name=f"z{i}")[G] * (i + 1)
        pm.Poisson("y", pt.exp(eta), observed=Y)
    names, effects = [f"s{i}" for i in range(12)], np.array([1, -1, 0.5, 2])
    found = logp(predcp.replace_prior(model, names), "s1", s1=0.1, s0=0.3, a=0.4, z0=effects)
    assert found == poisson_logpdf(0.1, 0.4 - 0.3 * effects[G], 4)
    new = predcp.auto_prior(model, kappa_prior=tools.PRIOR, reparameterize=False)
    np.testing.assert_allclose(new["s0"].owner.op.template.sizes, np.arange(1, 13) ** 2)


@pytest.mark.parametrize("other", ["offset", "Potential"])
def test_a_walk_that_has_another_use_is_no_scaled_block(other):
    with pm.Model() as model:
        walk = pm.GaussianRandomWalk("w", init_dist=pm.Normal.dist(), shape=4)
        eta = pm.HalfNormal("s") * walk[G] + (walk[0] if other == "offset" else 0)
        pm.Potential("extra", -(walk[-1] ** 2) if other == "Potential" else pt.zeros(()))
        pm.Poisson("y", pt.exp(eta), observed=Y)
    with pytest.raises(
        ValueError, match="has no effect without it" if other == "offset" else "'extra' reads"
    ):
        predcp.replace_prior(model, "s")


def test_data_that_were_set_for_a_prediction_are_named_as_the_reason():
    with pm.Model() as model:
        pm.Normal("y", pm.HalfNormal("s") * z(4)[pm.Data("g", G)], observed=x)
        pm.set_data({"g": G[:7]})
    with pytest.raises(ValueError, match=r"has shape \(7,\), but its data have \(24,\) \(if pm.set_data"):
        predcp.replace_prior(model, "s")


def test_a_later_prior_reads_an_earlier_covariance_and_not_its_parts():
    with pm.Model() as model:
        eta = 0
        for name, group in ("first", G), ("second", H):
            chol, _, _ = pm.LKJCholeskyCov(name, n=2, eta=2, sd_dist=pm.Exponential.dist(1))
            pair = z(4, 2, name=f"{name}_z") @ chol.T
            eta += pair[group, 0] + pair[group, 1] * x
        pm.Poisson("y", pt.exp(eta), observed=Y)
    new = predcp.replace_prior(model, ["first", "second"], divergence="fisher")
    assert {y.name for y in new.free_RVs} == {y.name for y in model.free_RVs}
    assert set(parents(new["second"].owner.inputs[3].owner.inputs)) == {new["first"], new["first_z"]}


def frame(**columns):
    return pd.DataFrame({"x": x, "g": G.astype(str), **columns})


@pytest.mark.parametrize("kind", ["PyMC", "Bambi"])
def test_one_call_reads_each_likelihood_once(kind, monkeypatch):
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        pair = z(4, 2) @ chol.T
        pm.Normal("y", pm.Normal("a") + pair[G, 0] + pair[G, 1] * x, pm.HalfNormal("sigma"), observed=X[:, 0])
    model = model if kind == "PyMC" else bmb.Model("y ~ x + (1|g)", frame(y=X[:, 0]))
    seen, readings_of = [], likelihoods.readings_of
    monkeypatch.setattr(likelihoods, "readings_of", lambda y: seen.append(y.name) or readings_of(y))
    new = predcp.auto_prior(model)
    assert seen == ["y"]
    assert any("standardised" in y.name for y in (new if kind == "PyMC" else new.backend.model).value_vars)


def test_the_coefficients_of_a_categorical_formula_can_be_named():
    model = bmb.Model("y ~ x", frame(y=np.array(list("abc"))[H]), family="categorical")
    new = predcp.auto_prior(model, ["x"])
    assert list(new.predcp_summary.index) == ["x_sd[b]", "x_sd[c]"]
    assert "sigma: Budget(" in str(new)
    first = new.backend.model.point_logps(round_vals=8)
    new.build()
    assert new.backend.model.point_logps(round_vals=8) == first
    # Each of the two classes differs from the other two, in two of the three pairs.
    sizes = new.backend.model["x_sd"].owner.op.template.sizes
    np.testing.assert_allclose(sizes, 2 / 3 * x.var())


def test_a_latent_autoregression_keeps_its_coordinates_for_the_true_reason(caplog):
    with pm.Model() as model:
        state = pm.AR("u", [0.7], sigma=pm.HalfNormal("s"), init_dist=pm.Normal.dist(), shape=N)
        pm.Normal("y", state, pm.HalfNormal("sigma"), observed=x)
    with caplog.at_level(logging.INFO, "pymc.predcp"):
        predcp.auto_prior(model)
    assert "keep their coordinates, because none are known for the AR variable 'u'" in caplog.text


def test_a_link_that_is_not_read_is_named_as_the_reason(caplog):
    with pm.Model() as model:
        pm.Poisson("y", (pm.Normal("a", 1) + pm.HalfNormal("s") * z(4)[G]) ** 2, observed=Y)
    link = "the poisson family's log link does not undo the function through which it reaches 'y'"
    with pytest.raises(ValueError, match=link):
        predcp.replace_prior(model, "s")
    with caplog.at_level(logging.INFO, "pymc.predcp"):
        predcp.reparameterize(model)
    assert link in caplog.text
