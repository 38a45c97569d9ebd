"""Each prior of the comparison has the density that its own package gives it."""

import json
import subprocess

import numpy as np
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import optimize, stats

import predcp
from case_studies.comparison import protocol
from case_studies.comparison.posterior import Posterior
from case_studies.comparison.priors import Priors, bambi_model
from tests.comparison.tools import LIKELIHOODS, log_likelihoods, points, small, unused_noise
from tests.helpers import AS_BUILT, ROOT, function

pytestmark = pytest.mark.usefixtures("uncompiled")
FAMILIES = [x if x == "gaussian" else pytest.param(x, marks=pytest.mark.slow) for x in LIKELIHOODS]
RSCRIPT = ROOT / ".pixi/r/bin/Rscript"
needs_r = pytest.mark.skipif(not RSCRIPT.exists(), reason="`make test-all` installs R.")


@pytest.mark.parametrize("name", protocol.PRIORS)
@pytest.mark.parametrize("family", LIKELIHOODS)
def test_the_gradient_is_that_of_the_density(family, name):
    posterior = Posterior(design := small(family), protocol.PRIORS[name](Priors(design)))
    point, direction = np.random.default_rng(0).normal(0, 0.7, (2, len(posterior.centre)))
    point += posterior.centre
    below, above = (posterior.log_density(point + step * direction)[0] for step in (-1e-5, 1e-5))
    assert posterior.log_density(point)[1] @ direction == pytest.approx((above - below) / 2e-5, rel=1e-6)


def assert_is_bambis(posterior, model):
    """The two log posteriors differ by a constant. Bambi's effects are standardised."""
    model.build()
    model, design, differences = remove_value_transforms(model.backend.model), posterior.design, []
    log_density = function(model.value_vars, [model.logp()], AS_BUILT)
    for h, draw, found in points(posterior):
        values = {"Intercept": draw.intercept, "sigma": draw.noise, "alpha": draw.noise}
        values |= {name: draw.slopes[design.term == t] for t, name in enumerate(design.terms)}
        values["coefficients_sd"] = h.get("slopes")
        for k, (name, sd) in enumerate(zip(["1|g0", "m1|g1"], draw.sds, strict=False)):
            values |= {f"{name}_sigma": sd, f"{name}_offset": draw.effects[design.grouping == k] / sd}
        at = [np.reshape(values[x.name], (-1,) * x.ndim) for x in model.value_vars]
        jacobian = np.log([*h.values()]).sum() - np.log(draw.sds[design.grouping]).sum()
        if design.family in ("bernoulli", "poisson"):
            jacobian += unused_noise(posterior, h) - np.log(h["noise"])
        differences.append(found - log_density(*at)[0] - jacobian)
    assert np.ptp(differences) < 1e-6


@pytest.mark.parametrize("family", FAMILIES)
def test_bambis_defaults(family):
    design = small(family)
    assert_is_bambis(Posterior(design, Priors(design).bambi), bambi_model(design))


@pytest.mark.slow
@pytest.mark.parametrize("family", LIKELIHOODS)
def test_our_prior_on_the_sds(family):
    design = small(family)
    model = predcp.auto_prior(bambi_model(design), reparameterize=False)
    assert_is_bambis(Posterior(design, Priors(design).ours_on_sds()), model)


@pytest.mark.parametrize("family", FAMILIES)
def test_our_prior_on_everything(family):
    design = small(family)
    model = predcp.auto_prior(bambi_model(design), "all", reparameterize=False)
    assert_is_bambis(Posterior(design, Priors(design).ours()), model)


@pytest.mark.slow
@pytest.mark.parametrize("keep", [[], [2], [0, 2]])
def test_our_prior_without_groups_and_with_terms_kept(keep):
    design = small("gaussian", groupings=0)
    model = predcp.auto_prior(bambi_model(design), "all", keep=[f"x{t}" for t in keep], reparameterize=False)
    assert_is_bambis(Posterior(design, Priors(design).ours(keep)), model)


def test_the_pc_prior_has_its_definition():
    design, differences = small("gaussian"), []
    (y, X, effects, multipliers), priors = design.train, Priors(design)
    of_sd = stats.expon(scale=optimize.brentq(lambda x: stats.expon.sf(y.std(), scale=x) - 0.01, 1e-3, 1e3))
    for h, draw, found in points(Posterior(design, priors.penalised_complexity())):
        eta = draw.intercept + X @ draw.slopes + np.sum(draw.effects[effects] * multipliers, axis=0)
        terms = [
            log_likelihoods("gaussian", y, eta, draw.noise),
            stats.norm.logpdf(draw.intercept, y.mean(), priors.bambi.blocks[0].scale),
            stats.t.logpdf(draw.noise / y.std(), 4),
            stats.norm.logpdf(draw.slopes, 0, h["slopes"] / X.std(axis=0)),
            stats.norm.logpdf(draw.effects, 0, draw.sds[design.grouping]),
            of_sd.logpdf([h["slopes"], *draw.sds * design.sizes]),
            np.log([*h.values()]),
        ]
        differences.append(found - sum(map(np.sum, terms)))
    assert np.ptp(differences) < 1e-6


def in_brms(design, folder, family, prior, standardised):
    """The Stan program and the data that brms writes for the design."""
    y, X, effects, multipliers = design.train
    if standardised:
        y, X, multipliers = stats.zscore(y), stats.zscore(X), multipliers / design.sizes[:, None]
    table = np.column_stack([y, X, *effects, multipliers[1]])
    np.savetxt(folder / "data.csv", table, delimiter=",", header="y,a,b,c,d,g0,g1,m1", comments="")
    script = f"""
        library(brms)
        model <- list(y ~ a + b + c + d + (1 | g0) + (0 + m1 | g1), read.csv("data.csv"), {family}, {prior})
        names(model) <- c("object", "data", "family", "prior")
        writeLines(do.call(stancode, model), "model.stan")
        jsonlite::write_json(unclass(do.call(standata, model)), "data.json", auto_unbox = TRUE, digits = NA)
    """
    (folder / "write.R").write_text(script)
    subprocess.run([RSCRIPT, "write.R"], cwd=folder, check=True)
    return folder / "model.stan", json.loads((folder / "data.json").read_text())


@pytest.mark.slow
@needs_r
@pytest.mark.parametrize(
    ("name", "prior"),
    [
        ("brms", "NULL"),
        ("R2D2", "prior(R2D2(main = TRUE), class = b) + prior(R2D2(), class = sd)"),
        ("horseshoe", "prior(horseshoe(), class = b)"),
    ],
)
def test_the_priors_of_brms(tmp_path, name, prior):
    design, differences, standardised = small("gaussian"), [], name != "brms"
    stan_file, data = in_brms(design, tmp_path, "gaussian()", prior, standardised)
    program, (y, X, *_) = predcp.stan.compile(stan_file), design.train
    origin, unit, of_columns = (y.mean(), y.std(), X.std(axis=0)) if standardised else (0, 1, 1)
    for h, draw, found in points(Posterior(design, protocol.PRIORS[name](Priors(design)))):
        b, sigma = draw.slopes * of_columns / unit, draw.noise / unit
        sds = draw.sds * (design.sizes if standardised else 1) / unit
        values = {"Intercept": (draw.intercept - origin) / unit, "sigma": sigma, "b": b}
        for k in range(2):
            values |= {
                f"sd_{k + 1}": sds[[k]],
                f"z_{k + 1}": [draw.effects[design.grouping == k] / draw.sds[k]],
            }
        jacobian, scales = np.log([*h.values()]).sum() - np.log(sds[design.grouping]).sum(), np.ones(4)
        local = np.array([h.get(f"slope{j}") for j in range(4)])
        if name == "R2D2":
            total = np.sum(parts := np.append(local, sds / sigma) ** 2)
            values |= {"R2D2_R2": total / (1 + total), "R2D2_phi": parts / total}
            jacobian += np.log(parts).sum() / 2 - (len(parts) - 1) * np.log(total) - 2 * np.log1p(total)
            scales = sigma * local
        elif name == "horseshoe":
            tau, slab = sigma * h["global"], h["slab"] / unit
            values |= {"hs_local": local, "hs_global": tau, "hs_slab": (slab / 2) ** 2}
            jacobian += np.log(sigma * slab)
            scales = ((tau * local) ** -2 + slab**-2) ** -0.5
        theirs = program.log_prob(values | {"zb": b / scales}, data, jacobian=False, sig_figs=18).lp__[0]
        differences.append(found - theirs - jacobian + np.log(scales).sum())
    assert np.ptp(differences) < 1e-6


@pytest.mark.slow
@needs_r
@pytest.mark.parametrize(
    ("family", "in_r", "shape"),
    [
        ("bernoulli", "bernoulli()", None),
        ("poisson", "poisson()", None),
        (
            "negativebinomial",
            "negbinomial()",
            ("inv_gamma_lpdf(shape | 0.4, 0.3)", stats.invgamma(0.4, scale=0.3)),
        ),
        ("gamma", 'Gamma("log")', ("gamma_lpdf(shape | 0.01, 0.01)", stats.gamma(0.01, scale=100))),
    ],
)
def test_brms_has_the_same_defaults_in_other_families(tmp_path, family, in_r, shape):
    design = small(family)
    code, prior = in_brms(design, tmp_path, in_r, "NULL", False)[0].read_text(), Priors(design).brms()
    assert f"student_t_lpdf(Intercept | 3, {prior.location:g}, {prior.blocks[0].scale:g})" in code
    assert f"student_t_lpdf(sd_1 | 3, 0, {prior.laws['sd0'].scale / 3**0.5:g})" in code
    if shape:
        (scale, power, a, _), at = prior.laws["noise"], np.array([0.5, 2, 30])
        ours = stats.gengamma(a, power, scale=scale)
        assert shape[0] in code
        assert ours.logpdf(at) == pytest.approx(shape[1].logpdf(at))
