import re

import bambi as bmb
import cloudpickle
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import predcp
from tests.replace.test_shapes import logp

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"g": np.repeat(list("abcdefghij"), 12), "x": RNG.normal(3, 1, 120), "f": list("uvw") * 40}
)
DATA["y"] = DATA.x + np.repeat(RNG.normal(size=10), 12) + RNG.normal(size=120)
DATA = DATA.assign(n=RNG.integers(5, 9, 120), k=RNG.integers(0, 4, 120), hit=DATA.y > 4)


def logpdf(v, family, **arguments):
    return pytest.approx(predcp.Prior(predcp.GLM.from_variance(v, family, **arguments), on="sd").logpdf(0.5))


@pytest.mark.parametrize(
    ("formula", "options", "family", "arguments"),
    [
        ("y ~ x", {}, "normal", {"sigma": 1.3}),
        ("y ~ x", {"priors": {"sigma": 2.0}}, "normal", {"sigma": 2}),
        ("hit ~ x", {"family": "bernoulli"}, "bernoulli", {"offset": special.logit(DATA.hit.mean())}),
        (
            "p(k, n) ~ x",
            {"family": "binomial"},
            "binomial",
            {"offset": special.logit(DATA.k.sum() / DATA.n.sum()), "trials": DATA.n},
        ),
        (
            "k ~ offset(log(n))",
            {"family": "poisson"},
            "poisson",
            {"offset": np.log(DATA.n * DATA.k.sum() / DATA.n.sum())},
        ),
        (
            "k ~ x",
            {"family": "negativebinomial"},
            "negative_binomial",
            {"offset": np.log(DATA.k.mean()), "alpha": 1.3},
        ),
        (
            "n ~ x",
            {"family": "gamma", "link": "log"},
            "gamma",
            {"offset": np.log(DATA.n.mean()), "alpha": 1.3},
        ),
    ],
)
def test_each_family_has_the_prior_written_by_hand(formula, options, family, arguments):
    model = bmb.Model(f"{formula} + (x|g)", DATA, **options)
    predcp.set_bambi_priors(model)
    for _ in range(2):
        model.build()
        for name, v in [("1|g_sigma", 1), ("x|g_sigma", DATA.x**2)]:
            assert logp(model.backend.model, name, **{name: 0.5}, sigma=1.3, alpha=1.3) == logpdf(
                v, family, **arguments
            )
    assert str(model).count("sigma: PredCP(kappa: R2(a=0.5, b=0.5)") == 2


def test_chosen_terms_several_columns_aliases_and_pickling():
    model = bmb.Model("k ~ (f|g)", DATA, family="poisson")
    predcp.set_bambi_priors(model, "f|g", offset=-1)
    assert str(model).count("PredCP") == str(model).count("offset: -1") == 1
    model.set_alias({"f|g": "by_f"})
    model.build()
    for i, level in enumerate("vw"):
        name = f"by_f_sigma_{i}"
        assert logp(model.backend.model, name, **{name: 0.5}) == logpdf(DATA.f == level, "poisson", offset=-1)
    prior = cloudpickle.loads(cloudpickle.dumps(model.parameters["mu"].terms["f|g"].prior))
    assert prior.args["sigma"].name == "PredCP"


def test_a_later_alias_for_sigma_is_followed():
    model = bmb.Model("y ~ (1|g)", DATA)
    predcp.set_bambi_priors(model)
    model.set_alias({"sigma": "noise"})
    model.build()
    assert logp(model.backend.model, "1|g_noise", **{"1|g_noise": 0.5}, noise=3) == logpdf(
        1, "normal", sigma=3
    )


def test_fit_predict_and_report():
    model = bmb.Model("y ~ x + (1|g)", DATA)
    predcp.set_bambi_priors(model)
    idata = model.fit(400, 400, chains=2, random_seed=1, progressbar=False, target_accept=0.9)
    new = pd.DataFrame({"x": [3.0, 3.0], "g": ["a", "new"]})
    mu = model.predict(idata, data=new, sample_new_groups=True, inplace=False, random_seed=1).posterior["mu"]
    assert mu[..., 0].mean() == pytest.approx((DATA.y - DATA.x + 3)[:12].mean(), abs=0.3)
    assert mu[..., 1].std() > 2 * mu[..., 0].std()

    row = predcp.report(idata, model, seed=0).summary.loc["1|g_sigma"]
    assert row["kappa_ratio"] == pytest.approx(1, abs=4 * row["kappa_ratio_se"])
    fitted = model.predict(idata, inplace=False).posterior
    pointwise = stats.norm.logpdf(
        DATA.y.to_numpy(), fitted["mu"].to_numpy(), fitted["sigma"].to_numpy()[..., None]
    )
    assert row["elpd_loo"] == pytest.approx(
        np.sum(np.log(800) - special.logsumexp(-pointwise, (0, 1))), abs=1
    )


@pytest.mark.parametrize(
    ("formula", "options", "arguments", "message"),
    [
        ("y ~ x", {}, {}, "the model has none"),
        ("y ~ (1|g)", {}, {"terms": "x|g"}, r"the model has \['1\|g'\]"),
        ("y ~ (1|g)", {"family": "exgaussian"}, {}, "ExGaussian variable 'y', whose family cannot be read"),
        ("hit ~ (1|g)", {"family": "bernoulli"}, {"kappa_prior": predcp.Tail(5, 0.1)}, "ceiling"),
        ("y ~ (1|g)", {}, {"divergence": "joint"}, "which set_bambi_priors does not recover. Use"),
        (
            bmb.Formula("y ~ (1|g)", "nu ~ (1|g)"),
            {"family": "t"},
            {},
            "'nu_1|g', because .* nu depends on it",
        ),
        (
            bmb.Formula("y ~ (1|g)", "sigma ~ x"),
            {"potentials": [("1|g_sigma", lambda sd: -sd)]},
            {},
            "the Potential 'pot_0' reads it",
        ),
    ],
)
def test_refusals(formula, options, arguments, message):
    model = bmb.Model(formula, DATA, **options)
    with pytest.raises(ValueError, match=message):
        predcp.set_bambi_priors(model, **arguments)
    assert "PredCP" not in str(model)
    assert type(model) is bmb.Model


def with_prior(formula, *prior, **arguments):
    return bmb.Model(formula, DATA, priors={"1|g": bmb.Prior(*prior, **arguments, noncentered=False)})


WIDE = bmb.Prior("HalfNormal", sigma=9)


@pytest.mark.parametrize(
    ("name", "arguments", "v"),
    [
        ("Normal", {"mu": 3, "sigma": WIDE}, 1),
        ("Normal", {"mu": bmb.Prior("Normal", mu=1, sigma=2), "tau": WIDE}, 1),
        ("ZeroSumNormal", {"sigma": WIDE}, 0.9),
        ("StudentT", {"nu": 4, "mu": 0, "sigma": WIDE}, 2),
    ],
)
def test_only_the_prior_of_the_sd_changes(name, arguments, v):
    old, new = (with_prior("y ~ 0 + (1|g)", name, **arguments) for _ in range(2))
    predcp.set_bambi_priors(new, "1|g")
    old.build(), new.build()
    values = {"1|g": np.linspace(-1, 1, 10), "1|g_sigma": 0.5, "1|g_tau": 4.0, "1|g_mu": 0.7, "sigma": 1.3}
    assert logp(new.backend.model, "1|g_sigma", **values) == logpdf(v, "normal", sigma=1.3)
    for variable in {"1|g", "1|g_mu"} & set(old.backend.model.named_vars):
        assert logp(new.backend.model, variable, **values) == logp(old.backend.model, variable, **values)


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("SkewNormal", {"alpha": 4, "mu": 0, "sigma": WIDE}, "variable '1|g', which is not a known"),
        ("Laplace", {"mu": WIDE, "b": 2}, "its Laplace prior has no sigma"),
    ],
)
def test_effects_that_cannot_be_read_are_refused_and_stay(name, arguments, reason):
    model = with_prior("y ~ (x|g)", name, **arguments)
    before = str(model)
    with pytest.raises(ValueError, match=f"{re.escape(reason)}.* Leave it out of terms"):
        predcp.set_bambi_priors(model, ["1|g", "x|g"])
    assert str(model) == before
    predcp.set_bambi_priors(model, "x|g")
    assert f"1|g ~ {name}" in str(model)


def test_an_unused_level_is_named_and_the_advice_works():
    data = DATA.assign(f=pd.Categorical(DATA.f, categories=list("uvwz"), ordered=True))
    with pytest.warns(UserWarning, match=r"'f\|g_sigma' keeps .* level 'f\[z\]' .*remove_unused_categories"):
        predcp.set_bambi_priors(bmb.Model("y ~ (0 + f|g)", data, auto_scale=False))
    model = bmb.Model("y ~ (0 + f|g)", data.assign(f=data.f.cat.remove_unused_categories()))
    predcp.set_bambi_priors(model)
    assert "PredCP" in str(model)


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("sparse", [False, True])
def test_rows_with_no_exposure_a_potential_and_a_second_call(sparse, monkeypatch):
    monkeypatch.setattr(bmb.config, "SPARSE_DOT", sparse)
    data = DATA.assign(n=DATA.n * (DATA.f != "u"), k=DATA.k * (DATA.f != "u"))
    potentials = [("1|g_sigma", lambda sd: -sd)]
    model = bmb.Model("k ~ offset(log(n)) + (x|g)", data, family="poisson", potentials=potentials)
    predcp.set_bambi_priors(model, kappa_prior=predcp.R2(3, 3))
    predcp.set_bambi_priors(model)
    model.build()
    offset = np.log(DATA.n * data.k.sum() / data.n.sum())
    expected = logpdf(DATA.x**2 * (data.n > 0), "poisson", offset=offset)
    assert logp(model.backend.model, "x|g_sigma", **{"x|g_sigma": 0.5}) == expected
    assert len(model.backend.model.potentials) == 1


def test_the_printed_model_gives_the_sd_that_the_prior_implies():
    model = bmb.Model("y ~ (1|g)", DATA, priors={"sigma": 2.0})
    predcp.set_bambi_priors(model)
    low, high = stats.halfcauchy(scale=2).interval(0.9)
    assert f"median 2, 90% from {low:.3g} to {high:.3g}" in " ".join(str(model).split())
