"""Reports on exact posterior draws, from a grid, so that nothing here depends on a sampler."""

import re
from html.parser import HTMLParser

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import predcp
from tests.helpers import INTERPRETED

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
    posterior |= {name: np.full((1, 40), value) for name, value in values.items()}
    return az.from_dict({"posterior": posterior, "log_likelihood": {"y": RNG.normal(size=(1, 40, 2))}})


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


def test_it_says_when_it_cannot_simulate():
    with pm.Model() as model:
        pm.StudentT("y", 4, mu=predcp.PredCP("s", UNIT, on="sd") * pm.Normal("z"), observed=Y)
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
    links, text = [], []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            links.extend(value for key, value in attributes if key in ("src", "href", "onerror"))

        def handle_data(self, data):
            text.append(data)

    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    Reader().feed(page)
    assert [link[:22] for link in links] == ["data:image/png;base64,"]
    assert name in text
    assert report.warnings[0] in text
    assert report._repr_html_() in page
    assert report.plot().axes[0].get_title("left") == name
    plt.close()


def test_bad_input(correct):
    idata, model, _ = correct
    prior = predcp.Prior(UNIT, on="sd")
    for arguments, keywords, message in [
        (({}, model), {}, "idata must be a fit"),
        ((idata,), {}, "model must be .* pass priors"),
        ((idata, pm.Model()), {}, "model has no PredCP variable"),
        ((idata, model), {"priors": {"s": prior}}, "not both"),
        ((idata,), {"priors": {"s": 1}}, "priors must map"),
        ((idata,), {"priors": {"t": prior}}, "no posterior draws of 't'"),
        ((idata,), {"priors": {"z": prior}}, "'z' are not all positive"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            predcp.report(*arguments, **keywords)
