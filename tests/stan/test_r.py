"""The manual's R code runs as it is printed, and does what it says."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.helpers import ROOT
from tests.stan import examples
from tests.stan.r_session import LOAD, NEEDS_R, run

pytestmark = NEEDS_R

MANUAL = (ROOT / "docs/stan.md").read_text(encoding="utf-8")
FIT, READ, ONE_SD, CMDSTANR = re.findall(r"^```r\n(.*?)^```", MANUAL, re.S | re.M)

# CmdStan would round its draws to eight figures.
BACKENDS = {"rstan": 'backend = "rstan"', "cmdstanr": 'backend = "cmdstanr", sig_figs = 18'}
WITH_OPTIONS = "brm <- function(...) brms::brm(..., refresh = 0, {options})"
SAVE = 'jsonlite::write_json(as.list(posterior::as_draws_df(fit)), "draws.json", digits = NA)'


def run_and_read(folder, *parts):
    """What the script prints, and the draws of its `fit`."""
    printed = run(folder, *parts, SAVE)
    return printed, pd.DataFrame(json.loads((folder / "draws.json").read_text()))


def run_brms(folder, backend, recipe, data):
    data.to_csv(folder / "data.csv", index=False)
    before = LOAD, 'data <- read.csv("data.csv")', WITH_OPTIONS.format(options=BACKENDS[backend])
    return run_and_read(folder, *before, recipe, "cat(stancode(fit))")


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
def test_the_first_example_can_be_fitted_checked_and_refitted(tmp_path, backend):
    more = """
    write.csv(attr(budget, "summary"), "table.csv")
    write.csv(as.matrix(from_prior), "prior.csv")
    write.csv(brms:::log_prior_draws.brmsfit(fit), "for_priorsense.csv")
    write.csv(data.frame(mean = mean(epilepsy$count), rhat = max(rhat(fit), na.rm = TRUE)), "figures.csv")
    part <- update(fit, newdata = subset(epilepsy, Age > 25), iter = 400)
    write.csv(data.frame(as.matrix(part), age = mean(epilepsy$Age) - mean(part$data$Age),
                         base = mean(log(epilepsy$Base)) - mean(log(part$data$Base)),
                         treated = mean(epilepsy$Trt == 1) - mean(part$data$Trt == 1)), "part.csv")
    """
    printed, draws = run_and_read(tmp_path, WITH_OPTIONS.format(options=BACKENDS[backend]), FIT, READ, more)
    table, prior, figures, part, for_priorsense = (
        pd.read_csv(tmp_path / f"{x}.csv", index_col=0)
        for x in ("table", "prior", "figures", "part", "for_priorsense")
    )
    assert figures.rhat.item() < 1.02
    assert -640 < float(re.search(r"elpd_loo +(\S+)", printed)[1]) < -600
    assert re.search(r"share_sd_patient__Intercept +0\.\d", printed)

    def lprior(x, level):
        sds = x[["sd_patient__Intercept", "coefficients_sd"]].to_numpy()
        total, noise = np.sum(sds**2, axis=1), x["shape"] ** -0.5
        on_sds = stats.betaprime(1, 2).logpdf(total) + stats.beta(0.35, 0.35).logpdf(sds[:, 0] ** 2 / total)
        on_sds += np.log(4 * sds.prod(axis=1) / total)
        on_level = stats.t(3, np.log(figures["mean"].item()), 1.5 / 3**0.5).logpdf(level)
        return on_sds + on_level + stats.t(4).logpdf(noise) + 3 * np.log(noise) + stats.norm.logpdf(x.b_Trt1)

    np.testing.assert_allclose(draws.lprior, lprior(draws, draws.Intercept), atol=1e-6)
    np.testing.assert_allclose(for_priorsense.to_numpy().T.ravel(), draws.lprior, atol=1e-9)
    at_old_means = (
        part.Intercept + part.age * part.b_Age + part.base * part.b_logBase + part.treated * part.b_Trt1
    )
    np.testing.assert_allclose(part.lprior, lprior(part, at_old_means), atol=1e-4)

    for name, row in table.iterrows():
        below = [np.mean(prior[name] < row[x]) for x in ("5%", "median", "95%")]
        np.testing.assert_allclose(below, [0.05, 0.5, 0.95], atol=0.04, err_msg=name)
    assert stats.kstest(draws.budget_prior_total_sd**2, stats.betaprime(1, 2).cdf).pvalue > 0.01


def test_each_kind_of_term_adds_the_variance_that_the_budget_gives_it(tmp_path):
    """brms's own predictions from the prior are the measure. Stanvars without their prior are refused."""
    script = """
    set.seed(1)
    data <- data.frame(y = rnorm(60), x = rexp(60), u = runif(60, 0, 50), f = rep(c("a", "a", "b", "c"), 15),
                       g = sample(5, 60, TRUE), h = sample(4, 60, TRUE), k = sample(4, 60, TRUE))
    data$w <- runif(60)
    A <- matrix(1, 5, 5, dimnames = list(1:5, 1:5)) + diag(1:5)
    model <- bf(y ~ 0 + s(u, by = f, k = 4) + t2(x, w, k = 4) + (1 + x | gr(g, cov = A))
                + (0 + x | mm(h, k, weights = cbind(w, 1))))
    budget <- predcp_prior(model, data, data2 = list(A = A), shares = 5)
    Sys.setenv(CXXFLAGS_PROGRAM = "-O1")
    fit <- brm(model, data, data2 = list(A = A), prior = budget$prior + prior(constant(0), class = b),
               stanvars = budget$stanvars, sample_prior = "only", backend = "cmdstanr", chains = 1,
               iter = 5000, warmup = 500, refresh = 0, seed = 1)
    of_smooth <- function(term, rows = TRUE) rowMeans(sweep(posterior_smooths(fit, term)^2, 2, rows, `*`))
    linpred <- function(terms) posterior_linpred(fit, re_formula = terms)
    of_group <- function(terms) rowMeans((linpred(terms) - linpred(NA))^2)
    total <- as.matrix(fit)[, "budget_total_sd"]^2
    part <- function(pattern) total * rowSums(as.matrix(fit, variable = pattern, regex = TRUE))
    of_level <- function(x) of_smooth("s(u, by = f, k = 4)", data$f == x) / part(paste0("^share_sds_suf", x))
    ratios <- c(
      colMeans(sapply(c("a", "b", "c"), of_level)),
      mean(of_smooth("t2(x, w, k = 4)") / part("^share_sds_t2")),
      mean(of_group(~ (1 + x | gr(g, cov = A))) / part("^share_sd_g_")),
      mean(of_group(~ (0 + x | mm(h, k, weights = cbind(w, 1)))) / part("^share_sd_mm")))
    stopifnot(rownames(attr(budget, "summary")) %in% variables(fit))
    cat("ratios:", ratios, "\\n")

    model <- y ~ (1 | g)
    try(brm(model, data, stanvars = predcp_prior(model, data)$stanvars, backend = "cmdstanr", chains = 1))
    """
    printed = run(tmp_path, LOAD, script)
    ratios = np.array(re.search(r"ratios: (.*)", printed)[1].split(), float)
    np.testing.assert_allclose(ratios, np.ones(6), atol=0.08)
    assert "Pass brm both the prior and the stanvars" in printed


def test_cmdstanr_builds_and_reads_an_example(tmp_path):
    data = examples.DATA["varying_intercepts"]
    shutil.copy(examples.FOLDER / "varying_intercepts.stan", tmp_path)
    (tmp_path / "data.json").write_text(json.dumps(data, default=np.ndarray.tolist))
    read = 'data <- jsonlite::fromJSON("data.json")'
    printed, draws = run_and_read(tmp_path, read, CMDSTANR, "fit <- fit$draws()")
    np.testing.assert_allclose(draws.kappa, (draws.sd_group / draws.sigma) ** 2 / 2, rtol=1e-4)
    elpd = -np.log(np.exp(-draws.filter(like="log_lik")).mean()).sum()  # By plain importance sampling.
    assert float(re.search(r"elpd_loo +(\S+)", printed)[1]) == pytest.approx(elpd, abs=0.5)
