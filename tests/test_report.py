"""Reports on exact posterior draws, from a grid, so that nothing here depends on a sampler."""

import pickle
import re

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import predcp
from tests.helpers import INTERPRETED, links_and_text

J, ROWS = 30, 8
RNG = np.random.default_rng(0)
GROUP = np.repeat(np.arange(J), ROWS)
Y = RNG.normal(RNG.normal(0, 0.8, J)[GROUP])
UNIT = predcp.GLM.from_variance(1, "normal", sigma=1)


def exact_fit(prior, name="s", to_sd=lambda s: s):
    """Independent draws from the posterior of the varying-intercept model with σ = 1."""
    rng, s, means = np.random.default_rng(1), np.geomspace(1e-3, 10, 20_000), Y.reshape(J, ROWS).mean(axis=1)
    log_p = (
        prior.logpdf(s)
        + np.log(s)
        + stats.norm.logpdf(means[:, None], 0, np.sqrt(to_sd(s) ** 2 + 1 / ROWS)).sum(0)
    )
    draws = rng.choice(s, (2, 600), p=special.softmax(log_p))
    sd = to_sd(draws)[..., None]
    precision = ROWS + sd**-2
    z = rng.normal(ROWS * means / precision, precision**-0.5) / sd
    return az.from_dict({"posterior": {name: draws, "z": z}, "sample_stats": {"diverging": draws < 0}})


def fitted(on="sd", kappa_prior=None, name="s", ref=UNIT):
    """The model always uses the variable as an sd."""
    with pm.Model() as model:
        s = predcp.PredCP(name, ref, on=on, kappa_prior=kappa_prior)
        pm.Normal("y", (s * pm.Normal("z", shape=J))[GROUP], 1, observed=Y)
    return exact_fit(predcp.Prior(ref, on=on, kappa_prior=kappa_prior), name), model


@pytest.fixture(scope="module")
def correct():
    idata, model = fitted()
    return idata, model, predcp.report(idata, model, seed=0)


def test_a_correct_model_is_quiet_and_its_figures_are_right(correct):
    idata, _, report = correct
    assert report.warnings == []
    assert set(idata.children) == {"posterior", "sample_stats"}
    row, s = report.summary.loc["s"], idata.posterior["s"].to_numpy()
    assert row["kappa_median"] == pytest.approx(np.median(s**2 / 2), rel=1e-2)
    assert row["prior_scale_median"] == pytest.approx(1, rel=0.1)  # The prior is half-Cauchy.
    assert row["prior_below"] == pytest.approx(stats.halfcauchy.cdf(s).mean())
    assert (row["truncated"], row["near_ceiling"], row["divergences"]) == (0, 0, 0)
    assert row["kappa_ratio"] == pytest.approx(1, abs=4 * row["kappa_ratio_se"])
    assert row["kappa_ratio_se"] < 0.03

    pointwise = stats.norm.logpdf(Y, (s[..., None] * idata.posterior["z"].to_numpy())[..., GROUP])
    assert row["elpd_loo"] == pytest.approx(
        np.sum(np.log(s.size) - special.logsumexp(-pointwise, (0, 1))), abs=1
    )
    by_hand = {"posterior": {"t": np.log(s)}, "log_prior": {"t": stats.halfcauchy.logpdf(s) + np.log(s)}}
    assert row["prior_sensitivity"] == pytest.approx(float(az.psense(az.from_dict(by_hand))["t"]), rel=1e-3)


def test_a_pickle_names_no_module_of_the_report(correct):
    stored = pickle.dumps(report := correct[2])
    assert b"_report" not in stored
    assert pickle.loads(stored).summary.equals(report.summary)
    np.testing.assert_array_equal(pickle.loads(stored).kappa["s"], report.kappa["s"])


def test_the_seed_and_the_model_in_context(correct):
    idata, model, report = correct
    with model:
        assert predcp.report(idata, seed=0).summary.equals(report.summary)


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        (
            {"kappa_prior": predcp.Tail(0.005, 0.01)},
            "prior of s conflicts with the data, which want a larger",
        ),
        (
            {"kappa_prior": pm.LogNormal.dist(2, 0.5)},
            "prior of s conflicts with the data, which want a smaller",
        ),
        ({"on": "variance"}, "uses it as its variance .is a square root missing"),
        ({"on": "precision"}, "uses it as its precision"),
        ({"ref": predcp.GLM.from_variance(3, "normal", sigma=1)}, r"model's κ for s is 0.3\d+ times"),
    ],
)
def test_planted_faults(arguments, warning):
    assert re.search(warning, predcp.report(*fitted(**arguments), seed=0).warnings[0])


def report_on_means(means, kappa_prior):
    """A report on exact draws, given the means of groups; the true median; and that under a flat prior."""
    prior, s = predcp.Prior(UNIT, on="sd", kappa_prior=kappa_prior), np.linspace(1e-4, 12, 12_000)
    log_likelihood = stats.norm.logpdf(np.c_[means], 0, np.sqrt(s**2 + 1 / ROWS)).sum(axis=0)
    p, flat = special.softmax(log_likelihood + prior.logpdf(s)), special.softmax(log_likelihood)
    at = np.random.default_rng(0).choice(len(s), (2, 1500), p=p)
    rows = stats.norm.logpdf(means, 0, np.sqrt(s[at, None] ** 2 + 1 / ROWS))
    idata = az.from_dict({"posterior": {"s": s[at]}, "log_likelihood": {"y": rows}})
    return predcp.report(idata, priors={"s": prior}), *(
        s[np.searchsorted(x.cumsum(), 0.5)] for x in (p, flat)
    )


@pytest.mark.parametrize(
    ("kappa_prior", "way"), [(predcp.Tail(0.25, 0.05), "down"), (pm.LogNormal.dist(-0.3, 0.8), "up")]
)
def test_a_prior_that_moves_the_posterior_is_told_with_how_far(kappa_prior, way):
    report, median, unpulled = report_on_means(0.75 * stats.norm.ppf(np.arange(0.5, 15) / 15), kappa_prior)
    (text,) = report.warnings
    found = re.search(rf"pulls it {way}: its median is ([\d.]+), .* gives ([\d.]+)\. ", text).groups()
    assert list(map(float, found)) == pytest.approx([median, unpulled], rel=0.03)


@pytest.mark.parametrize("groups", [6, 30])
def test_a_scale_near_zero_is_sensitive_in_its_log_but_not_pulled(groups):
    report, *_ = report_on_means(stats.norm.ppf(np.arange(0.5, groups) / groups) / np.sqrt(ROWS), None)
    assert report.summary.loc["s", "prior_sensitivity"] > 0.05
    assert not [text for text in report.warnings if "pulls" in text or "conflicts" in text]


@pytest.mark.parametrize("divergence", ["evidence", "joint"])
def test_a_wrong_design_is_caught_under_the_marginal_divergences(divergence):
    ref = predcp.GLM(2 * np.eye(J)[GROUP], "normal", sigma=1)
    with pm.Model() as model:
        s = predcp.PredCP("s", ref, on="sd", divergence=divergence)
        pm.Normal("y", (s * pm.Normal("z", shape=J))[GROUP], 1, observed=Y)
    report = predcp.report(exact_fit(predcp.Prior(ref, on="sd", divergence=divergence)), model, seed=0)
    assert re.search(r"model's κ for s is 0.2\d+ times", report.warnings[0])


def prior_as_fit(model, **values):
    """The check by simulation needs only some point of the model, not its posterior."""
    free = model.free_RVs
    draws = pm.draw(free, 40, random_seed=0, mode=INTERPRETED)
    posterior = {x.name: np.clip(d, -3, 3)[None] for x, d in zip(free, draws, strict=True)}
    posterior |= {name: np.full(posterior[name].shape, value) for name, value in values.items()}
    return az.from_dict({"posterior": posterior, "log_likelihood": {"any": RNG.normal(size=(1, 40, 2))}})


def crossed_counts():
    with pm.Model() as model:
        first = pm.ZeroSumNormal("e", pm.HalfNormal("s"), shape=3)[GROUP % 3]
        second = pm.GaussianRandomWalk(
            "w", sigma=pm.HalfNormal("t"), init_dist=pm.Normal.dist(0, 100), steps=7
        )
        eta = pm.Normal("a") + first + second[np.arange(len(Y)) % 8]
        pm.NegativeBinomial("y", mu=pt.exp(eta), alpha=pm.Gamma("alpha", 5, 1), observed=GROUP)
    return predcp.replace_prior(model, ["s", "t"], offset={"s": model["a"]})


def slab(divergence="kl"):
    X = RNG.normal(size=(60, 5))
    with pm.Model() as model:
        a = pm.Normal("a")
        beta = predcp.horseshoe("b", X, "bernoulli", offset=a, slab_scale=0.1, divergence=divergence)
        pm.Bernoulli("y", logit_p=a + X @ beta, observed=X[:, 0] > 0)
    return model


def vector():
    with pm.Model() as model:
        sigma = pm.Gamma("sigma", 5, 5)
        precision = predcp.PredCP(
            "s", predcp.GLM.from_variance(1, "normal", sigma=sigma), on="precision", shape=2
        )
        pm.Normal("y", pm.Normal("e", tau=precision, shape=(J, 2))[GROUP].sum(axis=1), sigma, observed=Y)
    return model


@pytest.mark.parametrize(
    ("build", "names"),
    [
        (crossed_counts, ["s", "t"]),
        (slab, ["b_sd"]),
        (vector, ["s[0]", "s[1]"]),
        (lambda: slab("joint"), ["b_sd"]),
    ],
)
def test_simulation_agrees_with_correct_priors(build, names):
    model = build()
    table = predcp.report(prior_as_fit(model), model, seed=0).summary
    assert list(table.index) == names
    assert (abs(table["kappa_ratio"] - 1) < 4 * table["kappa_ratio_se"]).all()
    assert (table["kappa_ratio_se"] < 0.12).all()


@pytest.mark.parametrize("error", [1, 5])
def test_a_fixed_offset_is_held_against_the_fit_and_not_against_an_intercept_that_drifts(error):
    """The data fix a + s·z in each group, but not the intercept. A Poisson's information is its mean."""
    rates, a = np.array([2.0, 5.0, 8.0, 25.0]), np.random.default_rng(0).normal(2, 1, 40)
    ref = predcp.GLM.from_variance(1, "poisson", offset=np.log(rates.mean() / error))
    with pm.Model() as model:
        eta = pm.Normal("a") + predcp.PredCP("s", ref, on="sd") * pm.Normal("z", shape=4)
        pm.Poisson("y", pt.exp(eta), observed=rates)
    idata = prior_as_fit(model, a=a, s=1.0, z=np.log(rates) - a[:, None])
    row = predcp.report(idata, model, seed=0).summary.loc["s"]
    assert row["kappa_ratio"] == pytest.approx(error, abs=3 * row["kappa_ratio_se"])
    assert row["kappa_ratio_se"] < 0.05 * error


def test_the_error_of_the_ratio_includes_the_spread_of_the_posterior():
    """The prior assumes σ = 1, as half the draws have it. At the others σ = ½, and κ is 4 times as much."""
    with pm.Model() as model:
        effects = predcp.PredCP("s", UNIT, on="sd") * pm.Normal("z", shape=len(Y))
        pm.Normal("y", effects, pm.HalfNormal("sigma"), observed=Y)
    row = predcp.report(prior_as_fit(model, sigma=[1, 0.5] * 20), model, seed=0).summary.loc["s"]
    assert row["kappa_ratio"] == pytest.approx(2.5, abs=3 * row["kappa_ratio_se"])
    assert row["kappa_ratio_se"] == pytest.approx(1.5 / np.sqrt(100), rel=0.1)


def test_the_simulation_survives_single_precision():
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        effects = predcp.PredCP("s", UNIT, on="sd") * pm.Normal("z", shape=len(Y))
        pm.Normal("y", 500 + effects, 1, observed=500 + Y)
        row = predcp.report(prior_as_fit(model), seed=0).summary.loc["s"]
    assert row["kappa_ratio"] == pytest.approx(1, abs=0.02)


def test_it_says_when_it_cannot_simulate():
    with pm.Model() as model:
        pm.Cauchy("y", predcp.PredCP("s", UNIT, on="sd") * pm.Normal("z"), 1, observed=Y)
    assert any(
        "could not be simulated" in text for text in predcp.report(prior_as_fit(model), model).warnings
    )


def test_priors_in_place_of_a_model_and_a_bad_fit():
    prior = predcp.Prior(predcp.GLM([1], "bernoulli"), on="sd", kappa_prior=pm.HalfCauchy.dist(1))
    s = np.exp(RNG.normal([[4], [5]], 0.1, (2, 100)))
    report = predcp.report(
        az.from_dict({"posterior": {"s": s}, "sample_stats": {"diverging": s > 170}}), priors={"s": prior}
    )
    assert report.summary.loc["s", "truncated"] == pytest.approx(stats.halfcauchy.sf(np.log(2)))
    for part in ("presses against the ceiling", "R-hat", "effective sample size", "diverged", "no LOO"):
        assert part in " ".join(report.warnings)


def test_names_stay_text_in_the_page_and_the_plot(tmp_path):
    name = '<img src=x onerror="alert(1)">$\\x$ & é'
    idata, _ = fitted(kappa_prior=(narrow := predcp.Tail(0.005, 0.01)), name=name)
    report = predcp.report(idata, priors={name: predcp.Prior(UNIT, on="sd", kappa_prior=narrow)})
    report.to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    links, text = links_and_text(page)
    assert [link[:22] for link in links] == ["data:image/png;base64,"]
    assert name in text
    assert report.warnings[0] in text
    assert report._repr_html_() in page
    assert report.plot().axes[0].get_title("left") == name.replace("$", r"\$")
    plt.close()


def test_bad_input(correct):
    idata, model, _ = correct
    prior = predcp.Prior(UNIT, on="sd")
    for arguments, keywords, message in [
        (({}, model), {}, "idata must be a fit"),
        ((idata,), {}, "model must be .* pass priors"),
        ((idata, pm.Model()), {}, "model has no free variable"),
        ((idata, model), {"priors": {"s": prior}}, "not both"),
        ((idata,), {"priors": {"s": 1}}, "priors must map"),
        ((idata,), {"priors": {"t": prior}}, "no posterior draws of 't'"),
        ((idata,), {"priors": {"z": prior}}, "'z' are not all positive"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            predcp.report(*arguments, **keywords)
