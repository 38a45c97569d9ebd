"""The report uses the model and data that were fitted, or names the mismatch.

The fits are made by hand, with what a sampler would record at their draws, from SciPy's densities.
"""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import special, stats

import predcp
from predcp._report import simulation
from tests.helpers import INTERPRETED

RNG = np.random.default_rng(0)
GROUP, X = np.arange(12) % 3, RNG.normal(5, 1, 12)
Y = RNG.normal(0.5 * X)
S, B, Z = RNG.uniform(0.3, 0.6, (2, 30)), RNG.normal(0.5, 0.02, (2, 30)), RNG.normal(0, 0.3, (2, 30, 3))
MU = B[..., None] * X + (S[..., None] * Z)[..., GROUP]
POINTWISE = stats.norm.logpdf(Y, MU)
UNIT = predcp.GLM.from_variance(1, "normal", sigma=1)  # Its default prior on the sd is the half-Cauchy.
LOG_PRIOR = stats.halfcauchy.logpdf(S) + np.log(S) + stats.norm.logpdf(B) + stats.norm.logpdf(Z).sum(-1)
LP = POINTWISE.sum(-1) + LOG_PRIOR


@pytest.fixture(autouse=True)
def cheaply(monkeypatch):
    monkeypatch.setattr(simulation, "_DRAWS", 2)
    with pytensor.config.change_flags(mode=INTERPRETED):
        yield


def build(x=X, y=Y, data=pm.Data, b_sd=1, **options):
    with pm.Model(coords={"row": range(len(x))}) as model:
        x, group, y = (data(*pair, dims="row") for pair in [("x", x), ("group", GROUP), ("y_data", y)])
        s = predcp.PredCP("s", options.pop("ref", UNIT), on="sd", **options)
        mu = pm.Normal("b", 0, b_sd) * x + (s * pm.Normal("z", shape=3))[group]
        pm.Normal("y", pm.Deterministic("mu", mu), 1, observed=y, dims="row")
    return model


def constant(name, value, dims):
    return value


def fit(stats=None, library="pymc", dtype=float, **posterior):
    groups = {
        "posterior": {name: x.astype(dtype) for name, x in ({"s": S, "b": B, "z": Z} | posterior).items()},
        "observed_data": {"y": Y},
        "constant_data": {"x": X, "group": GROUP},
    }
    dims = {name: ["row"] for name in ("x", "group", "y")}
    idata = az.from_dict(groups | ({"sample_stats": stats} if stats else {}), dims=dims)
    idata["posterior"].attrs["inference_library"] = library
    return idata


def assert_right(idata, model, pointwise=POINTWISE):
    before = idata.copy(deep=True)
    report = predcp.report(idata, model, seed=0)
    expected = np.sum(np.log(pointwise[..., 0].size) - special.logsumexp(-pointwise, (0, 1)))
    assert report.summary["elpd_loo"].iloc[0] == pytest.approx(expected, abs=0.1)
    assert not [text for text in report.warnings if "fitted" in text or "because" in text]
    assert idata.identical(before)


@pytest.mark.parametrize(
    ("new", "recorded"),
    [
        ({"x": X + 3}, None),
        ({"y_data": 0 * Y}, {"lp": LP}),
        ({"x": [1.0, 2.0], "group": [0, 1], "y_data": [0.0, 0.0]}, {"lp": LP}),
    ],
)
def test_the_fitted_data_are_used_after_set_data(new, recorded):
    model, (name, values) = build(initval=1), next(iter(new.items()))
    pm.set_data(new, model, coords={"row": range(len(values))})
    assert_right(fit(recorded), model)
    np.testing.assert_array_equal(model[name].get_value(), values)


def test_the_model_is_believed_when_prediction_has_overwritten_the_data_in_the_fit():
    idata = fit({"lp": LP})
    idata["constant_data"]["x"] = idata["constant_data"]["x"] + 1
    assert_right(idata, build())
    del idata["sample_stats"]
    idata["posterior_predictive"] = idata["observed_data"].copy()
    assert "may be a prediction's" in predcp.report(idata, build()).warnings[0]


def test_the_log_density_is_not_used_when_a_gibbs_step_follows_nuts():
    with build() as model:
        pm.Bernoulli("k", 0.3)
    k = RNG.integers(2, size=S.shape)
    idata = fit({"lp": LP + stats.bernoulli.logpmf(1 - k, 0.3)}, k=k)
    assert_right(idata, model)


@pytest.mark.parametrize(
    "options",
    [
        {"stats": {"lp": -LP}, "library": "numpyro"},
        {"stats": {"logp": LP.astype("float32")}, "library": "nutpie", "dtype": "float32"},
        {"stats": {"lp": LP - np.log(S) + 7}, "library": "another"},
        {"stats": {"lp": LP + (np.arange(30) % 3 == 0)}},  # HamiltonianMC's rejections.
        {"stats": {"lp": np.roll(LP, 1), "scaling": S}},  # Metropolis moved the draw afterwards.
        {"mu": MU, "dtype": "float32"},
    ],
)
def test_each_convention_of_a_sampler_passes(options):
    assert_right(fit(**options), build())


def test_a_posterior_that_was_thinned_alone_is_aligned_with_the_other_groups():
    idata = fit({"lp": LP, "diverging": np.broadcast_to(np.arange(30) == 0, S.shape)})
    idata["log_likelihood"] = az.from_dict({"log_likelihood": {"y": POINTWISE}})["log_likelihood"]
    idata["posterior"] = idata["posterior"].isel(draw=slice(1, None, 2))
    assert_right(idata, build(), POINTWISE[:, 1::2])
    with pytest.raises(ValueError, match="another log density"):
        predcp.report(idata, build(b_sd=2))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"kappa_prior": predcp.R2(1, 4)}, {"stats": {"lp": LP}}, "another log density"),
        (
            {"kappa_prior": predcp.R2(1, 4)},
            {"stats": {"lp": -LP}, "library": "another"},
            "another log density",
        ),
        ({"ref": predcp.GLM.from_variance(4, "normal", sigma=1)}, {"stats": {"logp": LP}}, "another log"),
        ({"data": constant, "x": X + 1}, {"stats": {"lp": LP}}, "another log density"),
        ({"data": constant, "x": X + 1}, {"mu": MU}, "the stored 'mu' is not what the model gives"),
        ({"data": constant, "y": Y + 1}, {}, "fitted to other values of 'y'"),
        ({}, {"z": Z[..., :2]}, "'z' has another shape"),
    ],
)
def test_another_model_is_refused(changes, options, message):
    with pytest.raises(ValueError, match=f"not a fit of this model: .*{message}"):
        predcp.report(fit(**options), build(**changes))


def test_a_slight_mismatch_and_a_stale_log_likelihood_are_warned_of():
    idata = fit({"lp": LP})
    idata["log_likelihood"] = az.from_dict({"log_likelihood": {"y": POINTWISE - 1}})["log_likelihood"]
    report, without = (predcp.report(x, build(b_sd=1.01)) for x in (idata, fit({"lp": LP})))
    assert report.summary["elpd_loo"].item() == pytest.approx(without.summary["elpd_loo"].item())
    said = " ".join(report.warnings)
    assert "may not be the model that was fitted" in said
    assert "the model gives another for 'y'" in said


def bambi_fit(tidied, centre=True, recorded=False, alias=False):
    """The same draws in Bambi's form, where the intercept of the raw predictor is zero."""
    data = pd.DataFrame({"x": X, "g": GROUP.astype(str), "y": Y})
    priors = {"sigma": 1, "x": bmb.Prior("Normal", mu=0, sigma=1), "Intercept": bmb.Prior("Flat")}
    model = bmb.Model("y ~ x + (1|g)", data, priors=priors, center_predictors=centre)
    predcp.set_bambi_priors(model)
    a, b, u = ("a", "b", "u") if alias else ("Intercept", "x", "1|g")
    if alias:
        model.set_alias({"Intercept": a, "x": b, "1|g": u})
    model.build()
    posterior = {a: B * X.mean() * (centre and not tidied), b: B, f"{u}_sigma": S, u: S[..., None] * Z}
    posterior |= {} if tidied else {f"{u}_offset": Z, "mu": MU}
    dims = {u: [f"{u}__factor_dim" if alias else "g__factor_dim"], "mu": ["__obs__"]}
    groups = {"posterior": posterior} | ({"sample_stats": {"lp": LP}} if recorded else {})
    idata = az.from_dict(groups, dims=dims)
    idata["posterior"].attrs["inference_library"] = "pymc"
    if tidied:
        idata["posterior"].attrs["modeling_interface"] = "bambi"
    return idata, model


@pytest.mark.parametrize(
    "options", [{"tidied": False}, {"tidied": True, "alias": True}, {"tidied": True, "centre": False}]
)
def test_a_bambi_fit_is_read_by_its_signature(options):
    assert_right(*bambi_fit(**options))


@pytest.mark.parametrize("tidied", [True, False])
def test_a_bambi_fit_with_no_signature_is_read_by_its_log_density_or_refused(tidied):
    idata, model = bambi_fit(tidied, recorded=True)
    idata["posterior"].attrs = {}
    assert_right(idata, model)
    del idata["sample_stats"]
    with pytest.raises(ValueError, match="lost the attributes"):
        predcp.report(idata, model)


def test_bambis_own_variational_fit_and_its_wrong_log_likelihood():
    _, model = bambi_fit(tidied=False)
    idata = model.fit(inference_method="vi", n=1, progressbar=False, random_seed=0).sample(30, random_seed=0)
    by_hand = az.from_dict({"log_likelihood": {"y": stats.norm.logpdf(Y, idata.posterior["mu"].to_numpy())}})
    by_hand["posterior"] = idata["posterior"]
    model.compute_log_likelihood(idata)
    assert predcp.report(idata, model).summary["elpd_loo"].iloc[0] == pytest.approx(
        az.loo(by_hand).elpd, 0.02
    )
