"""The manual's R recipes, run as they are printed, have the densities that it says."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import predcp
from tests.helpers import ROOT
from tests.stan import examples
from tests.stan.shared_executable import stanc

R = ROOT / ".pixi/r"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (R / "installed").exists(), reason="`make test-all` installs R."),
]

MANUAL = (ROOT / "docs/stan.md").read_text(encoding="utf-8")
CMDSTANR, LOAD, ONE_SD, BUDGET = re.findall(r"^```r\n(.*?)^```", MANUAL, re.S | re.M)
FAMILIES = re.findall(r"^\| `(\w+\(.*?\))` \| `(predcp_\w+)` \| `(.*)` \|$", MANUAL, re.M)

# CmdStan would round its draws to eight figures.
BACKENDS = {"rstan": 'backend = "rstan"', "cmdstanr": 'backend = "cmdstanr", sig_figs = 18'}
WITH_OPTIONS = "brm <- function(...) brms::brm(..., chains = 2, iter = 1000, {options})"
SAVE = 'jsonlite::write_json(as.list(posterior::as_draws_df(fit)), "draws.json", digits = NA)'


def run(folder, *parts):
    """What the script prints."""
    shutil.copy(examples.FOLDER / "predcp.stanfunctions", folder)
    (folder / "recipe.R").write_text("\n".join(parts), encoding="utf-8")
    pixi = [os.environ.get("PIXI_EXE", "pixi"), "run", "--frozen", "--manifest-path", R / "pixi.toml"]
    done = subprocess.run([*pixi, "Rscript", "recipe.R"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def run_and_read(folder, *parts):
    """What the script prints, and the draws of its `fit`."""
    printed = run(folder, *parts, SAVE)
    return printed, pd.DataFrame(json.loads((folder / "draws.json").read_text()))


def run_brms(folder, backend, recipe, data):
    data.to_csv(folder / "data.csv", index=False)
    before = 'data <- read.csv("data.csv")', WITH_OPTIONS.format(options=BACKENDS[backend])
    return run_and_read(folder, *before, LOAD, recipe, "cat(stancode(fit))")


def default_for_the_intercept(printed):
    found = re.search(r"student_t_lpdf\(Intercept \| (.*?)\)", printed)
    return stats.t(*map(float, found[1].split(",")))


def effects(draw, group, coef="Intercept"):
    return draw.filter(regex=rf"^r_{group}\[\d+,{coef}\]").to_numpy()


def assert_equal(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_prior_on_one_sd_lands_on_the_named_group(tmp_path, backend):
    rng = np.random.default_rng(0)
    site, batch = np.divmod(np.arange(60), 6)
    y = rng.normal(rng.normal(0, 1, 10)[site] + rng.normal(0, 0.4, 6)[batch], 0.7)
    printed, draws = run_brms(tmp_path, backend, ONE_SD, pd.DataFrame({"y": y, "site": site, "batch": batch}))

    for _, draw in draws[::100].iterrows():
        sd, other, sigma = draw[["sd_site__Intercept", "sd_batch__Intercept", "sigma"]]
        lprior = (
            stats.halfcauchy(scale=sigma).logpdf(sd)  # What R² ~ Beta(½, ½) implies.
            + np.sum(stats.t(3, 0, 2.5).logpdf([other, sigma]) + np.log(2))
            + default_for_the_intercept(printed).logpdf(draw.Intercept)
        )
        assert_equal(draw.lprior, lprior)
        by_site, by_batch = effects(draw, "site"), effects(draw, "batch")
        log_lik = stats.norm(draw.Intercept + by_site[site] + by_batch[batch], sigma).logpdf(y).sum()
        on_z = stats.norm.logpdf(np.r_[by_site / sd, by_batch / other]).sum()
        assert_equal(draw.lp__, lprior + log_lik + on_z + np.log(sd * other * sigma))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_budget_is_the_only_prior_on_the_sds(tmp_path, backend):
    rng = np.random.default_rng(0)
    site, year = np.divmod(np.arange(60), 6)
    x, exposure = rng.normal(1, 1.5, 60), rng.uniform(1, 5, 60)
    eta = rng.normal(0, 0.5, 10)[site] + rng.normal(0, 0.3, 6)[year] + rng.normal(0.2, 0.2, 10)[site] * x
    count = rng.poisson(exposure * np.exp(eta))
    data = pd.DataFrame({"count": count, "x": x, "exposure": exposure, "site": site, "year": year})
    grow = """
        for (more in c(~ . + (1 | zone), ~ . - (1 | year) + (1 + x | year)))
          try(update(fit, more, cbind(data, zone = 1:3)))
    """
    printed, draws = run_brms(tmp_path, backend, BUDGET + grow, data)
    assert set(re.findall(r"Identifier .(\w+). is already in use", printed)) == {"Z_3_1", "Z_2_2"}

    mean_v, names = (
        np.array([1, 1, np.mean(x**2)]),
        ["sd_year__Intercept", "sd_site__Intercept", "sd_site__x"],
    )
    parts = draws[names] ** 2 * mean_v
    for name, share in parts.div(parts.sum(axis=1), axis=0).mean().items():
        label = name.removeprefix("sd_").replace("__", " +")
        assert float(re.search(rf"{label} +(\S+)", printed)[1]) == pytest.approx(share, abs=1e-6)

    for _, draw in draws[::100].iterrows():
        sds = draw[names].to_numpy()
        fixed, rho = draw.b_Intercept + draw.b_x * x, draw.cor_site__Intercept__x
        ref = predcp.GLM.from_variance(1, "poisson", offset=np.log(exposure) + fixed.mean())
        prior = predcp.Prior(ref, on="sd", kappa_prior=predcp.R2(0.5, 0.5), divergence="kl")
        lprior = examples.budget_logpdf(sds, mean_v, prior) + stats.uniform(-1, 2).logpdf(rho)
        lprior += default_for_the_intercept(printed).logpdf(fixed.mean())
        assert_equal(draw.lprior, lprior)
        assert_equal(draw.budget_kappa, prior.kappa(np.sqrt(sds**2 @ mean_v)))

        by_year, by_site, slopes = effects(draw, "year"), effects(draw, "site"), effects(draw, "site", "x")
        eta = fixed + by_year[year] + by_site[site] + slopes[site] * x
        log_lik = stats.poisson(exposure * np.exp(eta)).logpmf(count).sum()
        z_slope = (slopes / sds[2] - rho * by_site / sds[1]) / np.sqrt(1 - rho**2)
        on_z = stats.norm.logpdf(np.r_[by_year / sds[0], by_site / sds[1], z_slope]).sum()
        assert_equal(draw.lp__, lprior + log_lik + on_z + np.log(sds.prod() * (1 - rho**2)))


def program_for(folder, formula, family="poisson()", name="predcp_poisson_log", arguments="1, Intercept"):
    """The Stan program that the budget's recipe writes for another model."""
    data = "data <- data.frame(y = 1, x = 1:12, g = 1:3, h = 1:4); A <- diag(2, 3); rownames(A) <- 1:3"
    first = f'model <- bf({formula}, family = {family}); name <- "{name}"; arguments <- "{arguments}"'
    unbuilt = WITH_OPTIONS.format(
        options='data2 = list(A = A), backend = "mock", mock_fit = 1, rename = FALSE'
    )
    recipe = BUDGET.splitlines()[3:-1]
    run(folder, data, LOAD, unbuilt, first, *recipe, 'cat(stancode(fit), file = "written.stan")')
    return folder / "written.stan"


def test_a_binomials_budget_is_that_of_its_trials_as_bernoulli_rows(tmp_path):
    rng = np.random.default_rng(0)
    x, site, trials = np.linspace(-1, 2, 30), np.arange(30) % 6, 1 + np.arange(30) ** 2 // 30
    data = pd.DataFrame({"y": rng.binomial(trials, 0.3), "n": trials, "x": x, "site": site})
    family, name, arguments = next(row for row in FAMILIES if row[0] == "binomial()")
    first = f"""model <- bf(y | trials(n) ~ x + (1 + x || site), family = {family})
        name <- "{name}"; arguments <- "{arguments}"
    """
    printed, draws = run_brms(tmp_path, "cmdstanr", "\n".join([first, *BUDGET.splitlines()[3:]]), data)

    each_trial = np.repeat(x, trials)
    for _, draw in draws[::100].iterrows():
        ref = predcp.GLM.from_variance(1, "bernoulli", offset=draw.b_Intercept + draw.b_x * each_trial.mean())
        prior = predcp.Prior(ref, on="sd", kappa_prior=predcp.R2(0.5, 0.5), divergence="kl")
        sds = draw[["sd_site__Intercept", "sd_site__x"]].to_numpy()
        lprior = examples.budget_logpdf(sds, np.array([1, np.mean(each_trial**2)]), prior)
        assert_equal(draw.lprior, lprior + default_for_the_intercept(printed).logpdf(draw.Intercept))


@pytest.mark.parametrize("row", FAMILIES)
def test_the_budget_for_each_family_is_a_valid_program(tmp_path, row):
    response = "y | trials(x)" if row[0] == "binomial()" else "y"
    program = program_for(tmp_path, f"{response} ~ x + (1 | h) + (1 + x || g)", *row)
    assert stanc(program) == ""
    assert "budget = [sd_1[1], sd_1[2], sd_2[1]]'" in program.read_text()
    assert not re.search(r"_lpdf\(sd_", program.read_text())


@pytest.mark.parametrize(
    "terms",
    ["(1 | gr(g, cov = A))", '(1 | gr(g, dist = "student"))', "(1 | mm(g, h))", "(1 | g), shape ~ (1 | h)"],
)
def test_the_budget_refuses_terms_whose_variance_it_does_not_know(tmp_path, terms):
    with pytest.raises(AssertionError, match="for plain terms"):
        program_for(tmp_path, f"y ~ {terms}", "negbinomial()")


def test_cmdstanr_builds_and_reads_an_example(tmp_path):
    data = examples.DATA["varying_intercepts"]
    shutil.copy(examples.FOLDER / "varying_intercepts.stan", tmp_path)
    (tmp_path / "data.json").write_text(json.dumps(data, default=np.ndarray.tolist))
    read = 'data <- jsonlite::fromJSON("data.json")'
    printed, draws = run_and_read(tmp_path, read, CMDSTANR, "fit <- fit$draws()")
    np.testing.assert_allclose(draws.kappa, (draws.sd_group / draws.sigma) ** 2 / 2, rtol=1e-4)
    elpd = -np.log(np.exp(-draws.filter(like="log_lik")).mean()).sum()  # By plain importance sampling.
    assert float(re.search(r"elpd_loo +(\S+)", printed)[1]) == pytest.approx(elpd, abs=0.5)
