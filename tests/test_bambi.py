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
        ("y ~ (1|g)", {"family": "t"}, {}, "StudentT likelihood"),
        ("hit ~ (1|g)", {"family": "bernoulli", "link": "probit"}, {}, "probit link"),
        ("hit ~ (1|g)", {"family": "bernoulli"}, {"kappa_prior": predcp.Tail(5, 0.1)}, "ceiling"),
        ("y ~ (1|g)", {}, {"divergence": "joint"}, "which set_bambi_priors does not recover. Use"),
        ("weighted(y, n) ~ (1|g)", {}, {}, "weighted response"),
        (bmb.Formula("y ~ (1|g)", "sigma ~ x"), {}, {}, "formula for sigma"),
    ],
)
def test_refusals(formula, options, arguments, message):
    model = bmb.Model(formula, DATA, **options)
    with pytest.raises(ValueError, match=message):
        predcp.set_bambi_priors(model, **arguments)
    assert "PredCP" not in str(model)
