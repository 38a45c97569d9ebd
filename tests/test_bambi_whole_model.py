"""`auto_prior` and `reparameterize` return Bambi models that work as Bambi models."""

import copy

import bambi as bmb
import cloudpickle
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import predcp
from tests.budget.tools import USUAL_SHARE, budget_density
from tests.reparameterize.test_map import assert_same_posterior, moved

pytestmark = pytest.mark.usefixtures("rough_table")

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"g": np.arange(90) % 6, "h": np.arange(90) // 10, "x": RNG.normal(5, 1, 90)})
DATA = DATA.assign(c=np.where(DATA.x > 5, "u", "v"), e=RNG.uniform(1, 3, 90))
DATA["y"] = RNG.poisson(DATA.e * np.exp(0.4 * DATA.x - 1.5 + RNG.normal(0, 0.6, 6)[DATA.g]))
FORMULA = "y ~ x + offset(log(e)) + (1|g) + (0 + x|h)"
CHOICE = {"kappa_prior": predcp.R2(1, 2), "divergence": "fisher"}


def model(formula=FORMULA, family="poisson", **options):
    return bmb.Model(formula, DATA, family=family, **options)


def labels(new):
    if not new.built:
        new.build()
    return list(new.backend.model.coords["budget_component"])


def by_hand(sds, sizes, information, a=(USUAL_SHARE, USUAL_SHARE)):
    """R2(1, 2) on the Fisher limit of the total, and a Dirichlet on the shares, as a density of the sds."""
    parts = sds**2 * sizes
    total, slope = parts.sum(), information / 2
    value = stats.betaprime.logpdf(total * slope, 1, 2, scale=0.5) + np.log(slope)
    value += stats.dirichlet.logpdf(parts / total, a) - (len(sds) - 1) * np.log(total)
    return value + np.log(2 * sds * sizes).sum()


def budget_logp(new, sds, **given):
    return budget_density(new.backend.model, given | {"budget": sds})


@pytest.mark.parametrize("noncentered", [True, False])
def test_the_density_is_the_definitions_and_the_argument_stays(noncentered):
    old = model(noncentered=noncentered)
    before, new = str(old), predcp.auto_prior(old, shares={"1|g": 2}, reparameterize=False, **CHOICE)
    assert isinstance(new, bmb.Model)
    assert (str(old), old.built) == (before, False)
    assert labels(new) == list(new.predcp_summary.index) == ["1|g_sigma", "x|h_sigma"]
    assert new.predcp_summary["old_prior"].str.startswith("HalfNormal(sigma").all()
    sds, sizes = np.array([0.4, 0.05]), np.array([1, np.mean(DATA.x**2)])
    expected = by_hand(sds, sizes, np.exp(0.3) * DATA.e.mean(), (2, USUAL_SHARE))
    assert budget_logp(new, sds, Intercept=0.3, x=0.7) == pytest.approx(expected, abs=1e-7)
    assert [line for line in str(new).splitlines() if "Budget" not in line] == [
        line for line in before.splitlines() if "HalfNormal" not in line
    ]


def test_terms_and_coefficients_may_be_named():
    new = predcp.auto_prior(
        model("y ~ x + (1|g) + (1|h)", "gaussian"), ["x", "1|h"], reparameterize=False, **CHOICE
    )
    assert set(labels(new)) == {"x_sd", "1|h_sigma"}
    sizes = np.array([DATA.x.var(ddof=0) if x == "x_sd" else 1 for x in labels(new)])
    sds = np.array([0.4, 0.05])
    assert budget_logp(new, sds, sigma=2.0) == pytest.approx(by_hand(sds, sizes, 1 / 4), abs=1e-7)
    assert set(labels(predcp.auto_prior(new, "1|g"))) == {"x_sd", "1|h_sigma", "1|g_sigma"}
    again = predcp.auto_prior(new, reparameterize=False, shares={"x": 2}, **CHOICE)
    assert list(again.predcp_summary.index) == labels(again)
    assert set(labels(again)) == {"x_sd", "1|h_sigma", "1|g_sigma"}
    assert [name for name in again.backend.model.named_vars if "kappa" in name] == ["budget_kappa"]
    with pytest.raises(ValueError, match="'nothing' is not a free random variable"):
        predcp.auto_prior(model(), "nothing")


def test_several_columns_aliases_and_later_priors():
    new = predcp.auto_prior(old := model("y ~ (1|g) + (0 + c|h)"))
    assert labels(new) == ["1|g_sigma", "c|h_sigma[u]", "c|h_sigma[v]"]
    new.set_alias({"1|g": "site", "sigma": "sd"})
    assert labels(new) == ["site_sd", "c|h_sd[u]", "c|h_sd[v]"]
    new.set_priors({"c|h": bmb.Prior("Normal", mu=0, sigma=bmb.Prior("Exponential", lam=1))})
    assert labels(new) == ["site_sd"]
    assert moved(new.backend.model) == {"Intercept", "site_offset", "c|h_offset"}
    predcp.set_bambi_priors(new, "1|g")
    new.build()
    assert "budget" not in new.backend.model.named_vars
    old.build()
    assert "1|g_sigma" in [x.name for x in old.backend.model.free_RVs]


def test_one_prior_given_to_all_terms_is_replaced_only_where_asked():
    shared = bmb.Prior("Normal", mu=0, sigma=bmb.Prior("Exponential", lam=1))
    (old := model()).set_priors(group_specific=shared)
    assert labels(predcp.auto_prior(old, "1|g")) == ["1|g_sigma"]
    assert shared.args["sigma"].name == "Exponential"


def test_what_cannot_be_read_keeps_its_prior():
    skewed = bmb.Prior("SkewNormal", alpha=4, mu=0, sigma=bmb.Prior("HalfNormal", sigma=1))
    old = model("y ~ (1|g) + (1|h)", priors={"1|h": skewed}, noncentered=False)
    with pytest.warns(UserWarning, match=r"'1\|h_sigma' keeps its prior"):
        new = predcp.auto_prior(old)
    assert labels(new) == ["1|g_sigma"]
    assert "SkewNormal(alpha: 4.0, mu: 0.0, sigma: HalfNormal(sigma: 1.0))" in str(new)
    with pytest.raises(ValueError, match=r"SkewNormal.*Leave it out of var_names"):
        predcp.auto_prior(old, "1|h")


def test_pooled_and_unpooled_rows_get_the_same_prior():
    single = DATA.assign(y=(DATA.y > 3).astype(int), h=DATA.h // 5).iloc[7:]
    pooled = single.groupby(["g", "h"], as_index=False).agg(y=("y", "sum"), n=("y", "size"))
    found = [
        budget_logp(
            predcp.auto_prior(bmb.Model(f"{y} ~ (1|g) + (1|h)", d, family)), [0.4, 1.0], Intercept=-1.0
        )
        for y, d, family in [("y", single, "bernoulli"), ("p(y, n)", pooled, "binomial")]
    ]
    assert found[0] == pytest.approx(found[1], abs=1e-9)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(
    ("formula", "options"),
    [(FORMULA, {}), ("y ~ c + (c|g)", {"noncentered": False}), ("y ~ bs(x, df=5) + (1|g)", {"family": "t"})],
)
def test_reparameterize_keeps_the_posterior_across_builds(formula, options):
    new = predcp.reparameterize(old := model(formula, **options))
    assert str(new) == str(old)
    old.build()
    new.build()
    assert "Intercept" in moved(new.backend.model)
    assert_same_posterior(old.backend.model, new.backend.model)


@pytest.mark.usefixtures("interpreted")
def test_pickles_copies_and_subclasses():
    class Mine(bmb.Model):
        pass

    # Bambi keeps its caller's namespace, and this module's cannot be pickled.
    new = predcp.auto_prior(eval("Mine(f, d, 'poisson')", {"Mine": Mine, "f": FORMULA, "d": DATA}))
    assert isinstance(new, Mine)
    expected = new.backend.model.point_logps()
    for again in (cloudpickle.loads(stored := cloudpickle.dumps(new)), copy.copy(new)):
        again.build()
        assert again.backend.model.point_logps() == expected
    assert b"predcp._bambi" not in stored


@pytest.fixture(scope="module")
def fitted():
    new = predcp.auto_prior(model(), **CHOICE)
    return new, new.fit(
        300, 300, chains=2, cores=1, random_seed=0, inference_method="nutpie", progressbar=False
    )


def test_the_trace(fitted):
    posterior = fitted[1].posterior
    assert {"1|g", "1|g_sigma", "x|h_sigma", "budget_kappa", "budget_r2", "budget_shares"} <= set(posterior)
    assert posterior["x"].mean() == pytest.approx(0.4, abs=0.12)
    parts = posterior["1|g_sigma"] ** 2, posterior["x|h_sigma"] ** 2 * np.mean(DATA.x**2)
    rate = np.exp(posterior["Intercept"] + posterior["x"] * DATA.x.mean()) * DATA.e.mean()
    np.testing.assert_allclose(posterior["budget_kappa"], rate * sum(parts) / 2, rtol=1e-6)
    np.testing.assert_allclose(posterior["budget_shares"][..., 0], parts[0] / sum(parts))


@pytest.mark.usefixtures("interpreted")
def test_prediction_and_interpretation(fitted):
    new, idata = fitted
    rows, p = pd.DataFrame({"x": [5.0, 6], "e": [1.0, 2], "g": [2, 77], "h": [0, 0]}), idata.posterior
    found = new.predict(
        idata, kind="response", data=rows, inplace=False, sample_new_groups=True, random_seed=0
    )
    expected = np.exp(p["Intercept"] + 5 * (p["x"] + p["x|h"][..., 0]) + p["1|g"][..., 2])
    np.testing.assert_allclose(found["posterior"]["mu"][..., 0], expected)
    table = bmb.interpret.predictions(new, idata, conditional={"x": [4.0, 6.0], "e": [1.0]}).summary
    assert table["estimate"].iloc[1] / table["estimate"].iloc[0] == pytest.approx(np.exp(0.8), rel=0.3)
    prior = predcp.auto_prior(model("y ~ (1|g)", "gaussian"), **CHOICE).prior_predictive(300, random_seed=0)
    assert stats.kstest(prior["prior"]["budget_r2"].values.ravel(), stats.beta(1, 2).cdf).pvalue > 0.001


@pytest.mark.usefixtures("interpreted")
def test_the_log_prior_reads_the_centred_intercept(fitted):
    new, idata = fitted
    few = idata.isel(draw=slice(3))
    found, p = new.compute_log_prior(few, inplace=False)["log_prior"], few.posterior.isel(chain=0, draw=2)
    assert "log_prior" not in few
    information = np.exp(float(p["Intercept"] + p["x"] * DATA.x.mean())) * DATA.e.mean()
    expected = by_hand(p["budget"].values, np.array([1, np.mean(DATA.x**2)]), information)
    assert (found["1|g_sigma"] + found["x|h_sigma"])[0, 2] == pytest.approx(expected, abs=1e-6)
    new.compute_log_likelihood(few)
    assert np.isfinite(special.logsumexp(few["log_likelihood"]["y"]))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["pymc", "numpyro", "vi"])
def test_every_method_of_fitting(method, fitted):
    new = predcp.auto_prior(model("y ~ x + offset(log(e)) + (1|g)"), **CHOICE)
    options = {"chains": 2, "cores": 1, "tune": 300} if method in ("pymc", "numpyro") else {}
    fit = new.fit(inference_method=method, random_seed=0, progressbar=False, **options)
    posterior = (fit.sample(1000, random_seed=0) if method == "vi" else fit)["posterior"]
    for name in ("x", "1|g_sigma"):
        assert posterior[name].median() == pytest.approx(float(fitted[1].posterior[name].median()), rel=0.3)


@pytest.mark.usefixtures("interpreted")
def test_laplace(monkeypatch):
    """Bambi's own works only without deterministics, so without a budget or non-centred effects."""
    # Bambi draws from NumPy's global generator.
    monkeypatch.setattr(np.random, "multivariate_normal", np.random.default_rng(0).multivariate_normal)
    old = model("y ~ x + offset(log(e))")
    fits = [x.fit(4000, inference_method="laplace").posterior for x in (old, predcp.reparameterize(old))]
    for name in ("Intercept", "x"):
        assert fits[1][name].mean() == pytest.approx(
            float(fits[0][name].mean()), abs=0.1 * float(fits[0][name].std())
        )
        assert fits[1][name].std() == pytest.approx(float(fits[0][name].std()), rel=0.1)
