"""Reports on Stan and brms fits with a budget, from each form in which users hold them."""

import shutil

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import predcp

RNG, SHAPE = np.random.default_rng(0), (2, 300)
A, SIZES = np.array([0.5, 2.0]), np.array([1.0, 9.0])
TOTAL, SHARES, SLOPE = RNG.lognormal(0, 0.2, SHAPE), RNG.dirichlet([6, 3], SHAPE), RNG.normal(2, 0.5, SHAPE)
SDS, PRIOR = TOTAL[..., None] * np.sqrt(SHARES / SIZES), abs(RNG.normal(0, 2, SHAPE))
OF_TOTAL = stats.halfnorm.logpdf(TOTAL, 0, 2)
OF_SHARES = stats.beta.logpdf(SHARES[..., 0], *A)
JACOBIAN = np.log(2 * TOTAL * np.prod(SHARES / SDS, axis=-1))
BUDGET = {
    "total_sd": TOTAL,
    "shares": SHARES,
    "kappa": TOTAL**2 / 2,
    "concentration": A + 0 * SHARES,
    "total_lprior": OF_TOTAL,
    "prior_total_sd": PRIOR,
    "prior_kappa": PRIOR**2 / 2,
}
REST = {
    "lprior": OF_TOTAL + OF_SHARES + JACOBIAN + stats.norm.logpdf(SLOPE),
    "z_1": RNG.normal(size=(*SHAPE, 3)),
    "log_lik": stats.norm.logpdf([2.1, 1.7, 2.4, 2.0], SLOPE[..., None]),
}
EXAMPLE = BUDGET | REST | {"sds": SDS, "beta": SLOPE}
NAMES = ["sd_site__Intercept", "sd_site__x"]
BRMS = {"b_x": SLOPE, **dict(zip(NAMES, SDS.transpose(2, 0, 1), strict=True)), "budget": SDS} | REST
BRMS |= {f"budget_{name}": x for name, x in BUDGET.items()}
BRMS |= {f"share_{name}": SHARES[..., k] for k, name in enumerate(NAMES)}


def columns(draws, element):
    found = {}
    for name, x in draws.items():
        each = x.reshape(np.prod(SHAPE), -1).T
        found |= {name if x.ndim == 2 else element(name, k + 1): y for k, y in enumerate(each)}
    return pd.DataFrame(found)


def assert_right(report, labels, slope):
    row, shares = report.summary.loc["budget"], report.shares.loc["budget"]
    assert list(shares.index) == labels
    assert row["scale_median"] == pytest.approx(np.median(TOTAL), rel=0.01)
    assert row["prior_below"] == pytest.approx(stats.halfnorm.cdf(TOTAL, 0, 2).mean(), abs=0.04)
    assert np.isfinite(row["elpd_loo"])
    np.testing.assert_allclose(shares["share_median"], np.median(SHARES, axis=(0, 1)), rtol=0.01)
    np.testing.assert_allclose(shares["prior_share_median"], stats.beta.median(A, A[::-1]), atol=0.02)
    drawn = abs(RNG.normal(0, 2, (10**5, 1))) * np.sqrt(RNG.dirichlet(A, 10**5) / SIZES)
    np.testing.assert_allclose(shares["prior_sd_median"], np.median(drawn, axis=0), rtol=0.12)
    # The budget is scaled as a density of its total sd and of the roots of its shares, on the sphere.
    log_prior = OF_TOTAL + np.log(SHARES) @ (A - 0.5) + stats.norm.logpdf(SLOPE)
    expected = az.psense(az.from_dict({"posterior": {"x": SLOPE}, "log_prior": {"x": log_prior}}))["x"]
    assert {*report.sensitivity.index} == {*labels, slope}
    assert report.sensitivity.loc[slope, "prior_sensitivity"] == pytest.approx(float(expected), rel=1e-4)


def test_from_arviz():
    assert_right(predcp.report(az.from_dict({"posterior": EXAMPLE}), seed=0), ["sds[1]", "sds[2]"], "beta")


def test_from_the_table_that_r_writes(tmp_path):
    table = columns(BRMS, lambda name, k: f"{name}.{k}" if name == "log_lik" else f"{name}[{k}]")
    table = table.assign(**{".chain": np.repeat([1, 2], 300), "r_site[a,x]": 1.0 * np.arange(600)})
    table.assign(divergent__=np.arange(600) < 3).to_csv(path := tmp_path / "draws.csv", index=False)
    assert_right(report := predcp.report(path, seed=0), NAMES, "b_x")
    assert "The sampler diverged 3 time(s). Try adapt_delta=0.95." in report.warnings
    assert "r_site[a,x]" in predcp.report(str(path), var_names="r_site").sensitivity.index
    with pytest.raises(ValueError, match=r"there is no fit at .*Pass CmdStan's CSV files"):
        predcp.report(tmp_path / "missing.csv")


def test_from_cmdstan_s_files_with_their_warmup(tmp_path):
    table = columns(EXAMPLE, lambda name, k: f"{name}.{k}")
    header = (
        "# model = m\n# method = sample (Default)\n#   num_warmup = 5\n#   save_warmup = true\n#   thin = 2\n"
    )
    for i, chain in enumerate([table[:300], table[300:]]):
        text = pd.concat([1e6 + chain[:3], chain]).to_csv(index=False)
        (tmp_path / f"chain_{i}.csv").write_text(f"{header}{text}# Elapsed Time: 1\n")
    assert_right(predcp.report(tmp_path, seed=0), ["sds[1]", "sds[2]"], "beta")
    (tmp_path / "other.csv").write_text(header.replace("= m", "= other") + text)
    with pytest.raises(ValueError, match="different models or data"):
        predcp.report(str(tmp_path / "*.csv"))


def test_what_a_fit_lacks_is_blank_and_is_named():
    kept = {name: EXAMPLE[name] for name in ("total_sd", "shares", "sds", "beta")}
    report = predcp.report(az.from_dict({"posterior": kept}), seed=0)
    assert report.shares["share_median"].notna().all()
    assert report.shares["prior_share_median"].isna().all()
    assert [x.split(",")[0] for x in report.warnings] == [
        "The prior of budget is not known",
        "There is no sensitivity to the priors",
        "There is no LOO",
    ]
    assert "not known" in report._repr_html_()
    plt.close("all")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["binomial_budget", "ordinal_multilevel", "whole_regression"])
def test_the_examples_from_cmdstan_s_files(name, tmp_path):
    from tests.stan import examples

    program = predcp.stan.compile(shutil.copy(examples.FOLDER / f"{name}.stan", tmp_path))
    options = {"iter_warmup": 300, "iter_sampling": 300, "chains": 2, "seed": 1, "show_progress": False}
    fit = program.sample(examples.DATA[name], output_dir=tmp_path / "output", **options)
    report = predcp.report(tmp_path / "output", seed=0)
    pd.testing.assert_frame_equal(report.shares, predcp.report(fit, seed=0).shares, rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(report.shares["share_median"], np.median(fit.shares, axis=0), atol=0.01)
    np.testing.assert_allclose(report.shares["sd_median"], np.median(fit.sds, axis=0), rtol=0.02)
    assert report.shares.drop(columns=["kappa_ratio", "kappa_ratio_se"]).notna().all(axis=None)
    assert report.sensitivity["likelihood_sensitivity"].notna().all()
