"""Each row of `oracle.ROWS` reaches every front end, with the information that its definition gives."""

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import optimize

import predcp
from predcp._families import FAMILIES
from tests import oracle
from tests.helpers import ROOT
from tests.replace.test_shapes import logp

RNG = np.random.default_rng(0)
G, SLOPE = np.arange(24) % 4, RNG.normal(size=24)


@pytest.fixture(params=oracle.ROWS)
def family(request):
    return request.param


@pytest.fixture
def y(family):
    return oracle.likelihood(family, 0.3).rvs(24, random_state=1)


def by_hand(family, offset):
    reference = predcp.GLM(SLOPE, family, offset=offset, **oracle.ROWS[family].parameters)
    return pytest.approx(predcp.Prior(reference, on="sd").logpdf(0.6), rel=1e-9)


def with_random_parameters(family, y):
    row = oracle.ROWS[family]
    with pm.Model() as model:
        random = {key: pm.Gamma(key, 5, 2) if type(x) is float else x for key, x in row.parameters.items()}
        eta = pm.Normal("a") + pm.HalfNormal("s") * pm.Normal("z", shape=4)[G] * SLOPE
        row.pymc("y", eta, **random, observed=y)
    return predcp.replace_prior(model, "s")


def test_every_family_has_a_row_here_or_in_the_folder_of_families():
    elsewhere = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tests/families").glob("*.py"))
    rowless = {name for name, family in FAMILIES.items() if not family.by_class} - set(oracle.ROWS)
    assert not {name for name in rowless if f'"{name}"' not in elsewhere}


@pytest.mark.parametrize("offset", [-1.5, 0.8])
def test_the_information_is_the_variance_of_the_score(family, offset):
    def log_density(y, eta):
        distribution = oracle.likelihood(family, eta)
        return (getattr(distribution, "logpdf", None) or distribution.logpmf)(y)

    y = oracle.likelihood(family, offset).ppf((np.arange(200_000) + 0.5) / 200_000)
    score = (log_density(y, offset + 1e-5) - log_density(y, offset - 1e-5)) / 2e-5
    reference = predcp.GLM([1.0], family, offset=offset, **oracle.ROWS[family].parameters)
    for divergence in ("fisher", "kl"):
        kappa = predcp.Prior(reference, on="variance", divergence=divergence).kappa(1e-8)
        assert 2 * kappa / 1e-8 == pytest.approx(score.var(), rel=1e-3)


def test_a_family_with_no_kl_curve_says_so(family, caplog):
    with caplog.at_level("INFO", "pymc"):
        predcp.Prior(predcp.GLM([1.0], family, **oracle.ROWS[family].parameters), on="sd")
    assert ("Fisher limit" in caplog.text) == (oracle.ROWS[family].kl is None)


@pytest.mark.slow
def test_replace_prior_and_the_report(family, y):
    model, values = with_random_parameters(family, y), {"a": 0.4, "s": 0.6} | oracle.ROWS[family].parameters
    assert logp(model, "s", **values) == by_hand(family, 0.4)

    draws = {name: value * np.exp(RNG.normal(0, 0.1, (2, 30))) for name, value in values.items()}
    fit = az.from_dict({"posterior": draws | {"z": RNG.normal(size=(2, 30, 4))}})
    row = predcp.report(fit, model, seed=0).summary.loc["s"]
    assert row["kappa_ratio"] == pytest.approx(1, abs=4 * row["kappa_ratio_se"])
    assert row["kappa_ratio_se"] < 0.1
    assert np.isfinite(row["elpd_loo"])


def test_bambi_and_the_model_behind_it(family, y):
    options, parameters = dict(oracle.ROWS[family].bambi), oracle.ROWS[family].parameters
    formula = f"{options.pop('response', 'y')} ~ 1 + (0 + x|g)"
    model = bmb.Model(formula, pd.DataFrame({"y": y, "x": SLOPE, "g": pd.Categorical(G)}), **options)
    values = {"x|g_sigma": 0.6, "Intercept": 0.4} | parameters
    model.build()
    replaced = predcp.replace_prior(model.backend.model, "x|g_sigma")
    assert logp(replaced, "x|g_sigma", **values) == by_hand(family, 0.4)

    predcp.set_bambi_priors(model)
    model.build()
    matching = optimize.brentq(lambda eta: oracle.likelihood(family, eta).mean() - y.mean(), -5, 5)
    assert logp(model.backend.model, "x|g_sigma", **values) == by_hand(family, matching)
