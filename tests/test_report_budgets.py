"""Reports on budgets, from exact posterior draws or from any point of the model."""

import pickle
import re

import arviz as az
import bambi as bmb
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import predcp
from tests.helpers import AS_BUILT
from tests.released.test_released import pickles

pytestmark = pytest.mark.usefixtures("interpreted")

J, RNG = 40, np.random.default_rng(0)
SPREAD = stats.norm.ppf(np.arange(0.5, J) / J)
G, H = np.arange(2 * J) % 8, np.arange(2 * J) // 8
X = RNG.normal(0, 2, 2 * J)
Y = RNG.normal(size=2 * J)


def normal(v=1.0):
    return predcp.GLM.from_variance(v, "normal", sigma=1)


def exact_fit(sds=(2.0, 1.5), a=(1, 1), r2=(0.5, 0.5)):
    """Two components with J rows each, and one effect to a row. The second is multiplied by 2."""
    first = np.arange(2 * J) < J
    spread = np.hypot(1, np.multiply(sds, [1, 2]))
    y, multiplier = np.outer(spread, SPREAD).ravel(), np.where(first, 1, 2)
    with pm.Model() as model:
        refs = {"u": normal(1.0 * first), "v": normal(4.0 * ~first)}
        shares = dict(zip("uv", a, strict=True))
        s = predcp.budget("b", refs, on="sd", kappa_prior=predcp.R2(*r2), shares=shares)
        effects = pt.where(first, s["u"], s["v"]) * pm.Normal("z", shape=2 * J)
        pm.Normal("y", multiplier * effects, 1, observed=y)

    # On a grid of R² and the share, which are independent betas, the variance of each half is 1 + 2·S·share.
    rng, grid = np.random.default_rng(1), np.arange(0.5, 1000) / 1000
    R, share = (x.ravel() for x in np.meshgrid(grid, grid))
    added = 2 * (R / (1 - R))[:, None] * np.c_[share, 1 - share]
    log_p = stats.beta.logpdf(R, *r2) + stats.beta.logpdf(share, *a)
    log_p -= np.sum(J * np.log1p(added) + np.sum(y.reshape(2, J) ** 2, axis=1) / (1 + added), axis=1) / 2
    at = rng.choice(len(R), (2, 500), p=special.softmax(log_p))
    by_row = np.repeat(added[at], J, axis=-1)
    z = rng.normal(y * by_row**0.5 / (1 + by_row), (1 + by_row) ** -0.5)
    groups = {
        "posterior": {"b_u": added[at, 0] ** 0.5, "b_v": added[at, 1] ** 0.5 / 2, "z": z},
        "log_likelihood": {"any": stats.norm.logpdf(y, 0, np.sqrt(1 + by_row))},
    }
    return az.from_dict(groups), model, R[at], share[at]


def test_the_total_and_the_shares_are_those_of_the_definition(tmp_path):
    idata, model, r2, share = exact_fit(a=(2, 3))
    report = predcp.report(idata, model, seed=0)
    assert report.warnings == []
    total, rows = report.summary.loc["b"], report.shares.loc["b"]
    np.testing.assert_allclose(report.kappa["b"], r2 / (1 - r2) / 2)
    assert total["r2_median"] == pytest.approx(np.median(r2), abs=2e-3)
    assert total["prior_r2_median"] == pytest.approx(0.5, abs=0.05)
    assert total["prior_below"] == pytest.approx(stats.beta.cdf(r2, 0.5, 0.5).mean())
    assert total["scale_median"] == pytest.approx(np.median(r2 / (1 - r2)) ** 0.5, rel=0.01)

    assert list(rows.index) == ["u", "v"]
    assert list(rows["share_95%"]) == pytest.approx(np.quantile([share, 1 - share], 0.95, (1, 2)), abs=5e-3)
    assert list(rows["prior_share_median"]) == pytest.approx(stats.beta.median([2, 3], [3, 2]), abs=0.02)
    assert rows.loc["u", "prior_below"] == pytest.approx(stats.beta.cdf(share, 2, 3).mean())
    assert list(rows["sd_median"]) == pytest.approx(
        [np.median(idata.posterior[x]) for x in ("b_u", "b_v")], rel=0.01
    )
    rng = np.random.default_rng(0)
    prior_sd = abs(rng.standard_cauchy(10**5)) * np.sqrt(rng.beta(3, 2, 10**5) / 2)
    assert rows.loc["v", "prior_sd_median"] == pytest.approx(np.median(prior_sd), rel=0.1)
    log_prior = stats.beta.logpdf(share, 2, 3) + np.log(share * (1 - share))
    by_hand = az.from_dict({"posterior": {"t": np.log(share)}, "log_prior": {"t": log_prior}})
    assert rows.loc["u", "prior_sensitivity"] == pytest.approx(float(az.psense(by_hand)["t"]), rel=1e-3)
    assert_agrees(report)

    assert pickle.loads(stored := pickle.dumps(report)).shares.equals(report.shares)
    assert b"_report" not in stored
    assert "share_median" in repr(report)
    report.to_html(tmp_path / "page.html")
    assert f"<td>{rows.loc['u', 'share_median']:.3f} [" in (tmp_path / "page.html").read_text(
        encoding="utf-8"
    )
    figure = report.plot()
    assert [x.get_text() for x in figure.axes[2].get_yticklabels()] == ["u", "v"]
    plt.close(figure)


def test_a_conflict_with_the_prior_on_the_total():
    report = predcp.report(*exact_fit(r2=(1, 10))[:2], seed=0)
    assert "The prior of b's total conflicts with the data, which want a larger κ" in report.warnings[0]
    assert "b's total pulls it down" in report.warnings[1]


@pytest.mark.parametrize(("a", "conflict"), [((10, 10), True), ((100, 10), False), ((1, 1), False)])
def test_a_conflict_with_the_prior_on_the_shares_and_its_remedies(a, conflict):
    report = predcp.report(*exact_fit(sds=(4.0, 0.4), a=a)[:2], seed=0)
    found = [
        text for text in report.warnings if re.search("want a (larger share for u|smaller share for v)", text)
    ]
    assert len(found) == conflict


def some_fit(model, **values):
    """The check by simulation needs only some point of the model, not its posterior."""
    rng, posterior = np.random.default_rng(0), {}
    for x in model.free_RVs:
        shape = (2, 15, *x.shape.eval(mode=AS_BUILT))
        posterior[x.name] = values.get(x.name, 0.6) + rng.normal(0, 0.05, shape)
    return az.from_dict({"posterior": posterior, "log_likelihood": {"any": rng.normal(size=(2, 15, 2))}})


def assert_agrees(report):
    for table in (report.summary, report.shares):
        assert (abs(table["kappa_ratio"] - 1) < 4 * table["kappa_ratio_se"]).all()
        assert (table["kappa_ratio_se"] < 0.06).all()


def by_hand(on="sd", v=X**2, to_sd=lambda x: x):
    with pm.Model() as model:
        s = predcp.budget("b", {"g": normal(), "slope": normal(v)}, on=on)
        slopes = to_sd(s["slope"]) * pm.Normal("z", shape=10)
        pm.Normal("y", pm.Normal("e", 0, to_sd(s["g"]), shape=8)[G] + slopes[H] * X, 1, observed=Y)
    return model


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        ({"v": 1.0}, r"κ for slope in b is [34]\.\d+ times"),
        ({"on": "variance"}, r"in b \(the worst of 2\) is .*e-1\d times.* square root missing"),
        ({"on": "precision"}, r"in b \(the worst of 2\) is .*e\+\d+ times"),
        ({"to_sd": pt.sqrt}, r"in b \(the worst of 2\) is .*e\+0\d times"),
    ],
)
def test_planted_faults(arguments, warning):
    model = by_hand(**arguments)
    assert re.search(warning, predcp.report(some_fit(model), model, seed=0).warnings[0])


def mixed(family):
    """A strong slope and uneven exposures or trials, so that a typical row is unlike the mean of the rows."""
    size = np.where(G == 0, 0, np.round(1 + 5 * X**2))
    with pm.Model() as model:
        slopes = pm.HalfNormal("t") * pm.Normal("z", shape=10)
        eta = pm.Normal("a") + pm.Normal("beta") * X + pm.Normal("e", 0, pm.HalfNormal("s"), shape=8)[G]
        eta += slopes[H] * X
        if family == "normal":
            pm.Normal("y", eta, pm.HalfNormal("sigma"), observed=Y)
        elif family == "binomial":
            pm.Binomial("y", size, logit_p=eta, observed=size // 3)
        else:
            pm.Poisson("y", size * pt.exp(eta), observed=size)
    return model


@pytest.mark.parametrize(
    "build",
    [
        lambda: by_hand("precision", to_sd=lambda x: x**-0.5),
        lambda: predcp.auto_prior(mixed("normal"), ["s", "t", "beta"], divergence="evidence"),
        lambda: predcp.auto_prior(mixed("binomial")),
        lambda: predcp.auto_prior(mixed("poisson")),
        lambda: predcp.auto_prior(predcp.replace_prior(mixed("normal"), "t"), "s"),
    ],
    ids=["precisions", "a coefficient", "trials", "exposures", "beside PredCP"],
)
def test_simulation_agrees_with_correct_budgets(build):
    model = build()
    report = predcp.report(some_fit(model, beta=1.5, a=-2), model, seed=0)
    for table in (report.summary, report.shares):
        assert (abs(table["kappa_ratio"] - 1) < 4 * table["kappa_ratio_se"]).all()
        assert (table["kappa_ratio_se"] < 0.08).all()
    assert set(report.summary.index) - {"t"} == {"b" if "b" in model else "budget"}


def test_a_budget_with_a_scale_that_was_fixed_is_refused():
    model = pm.do(by_hand(), {"b_g": 1.0})
    with pytest.raises(ValueError, match="'b_g' is in the budget 'b' but was not sampled"):
        predcp.report(some_fit(model), model)


def test_one_component_that_has_not_mixed_is_named():
    idata = some_fit(model := by_hand())
    idata.posterior["b_g"][0] = idata.posterior["b_g"][0] / 100
    assert "The chains disagree about g in b" in " ".join(predcp.report(idata, model, seed=0).warnings)


@pytest.mark.parametrize("library", ["pymc", "bambi"])
def test_a_fit_in_new_coordinates_is_checked_in_those_and_read_in_the_old(library):
    options = {"draws": 15, "tune": 10, "chains": 1, "random_seed": 0, "progressbar": False}
    options |= {"nuts_sampler": "pymc", "max_treedepth": 2, "compute_convergence_checks": False}
    if library == "pymc":
        old = mixed("binomial")
        idata = pm.sample(model=(model := predcp.auto_prior(old)), **options)
    else:
        data = pd.DataFrame({"y": Y > 0, "x": X + 3, "g": G.astype(str)}).astype({"y": int})
        old = bmb.Model("y ~ x + (x | g)", data, family="bernoulli")
        options["inference_method"] = options.pop("nuts_sampler")
        idata = (model := predcp.auto_prior(old)).fit(**options)
    report = predcp.report(idata, model, seed=0)
    np.testing.assert_allclose(report.kappa["budget"], idata.posterior["budget_kappa"])
    shares = idata.posterior["budget_shares"].quantile(0.5, ("chain", "draw")).to_series()
    assert report.shares.loc["budget", "share_median"].to_dict() == pytest.approx(shares.to_dict())
    assert not [
        text for text in report.warnings if re.search("assumes|could not be (sim|check)|fitted", text)
    ]
    assert report.shares["kappa_ratio"].between(0.7, 1.3).all()
    if library == "pymc":
        with pytest.raises(ValueError, match="another log density"):
            predcp.report(idata, predcp.auto_prior(old, shares=5))


def test_a_released_report_has_no_shares_and_still_shows():
    report = pickle.loads(pickles()["report"])
    assert report.shares.empty
    assert "Scale, posterior" in report._repr_html_()
    assert "kappa_median" in repr(report)
