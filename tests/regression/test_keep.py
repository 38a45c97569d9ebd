"""What is kept has its own prior, and shrinking the other terms does not bias it."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import predcp
from tests.regression.test_density import t
from tests.regression.tools import DOSE, YEAR, N, Y, log_prior, normal, with_all
from tests.reparameterize.test_map import assert_same_posterior

TREATED = 1.0 * (DOSE + np.random.default_rng(1).normal(0, 3, N) > 6)


def on_the_others(column, X):
    """Return the posterior mean of its slopes, if they share a variance of 1 and the noise has ¼."""
    X = X - X.mean(axis=0)
    prior_precision = np.diag(X.shape[1] * X.var(axis=0))
    return np.linalg.solve(4 * X.T @ X + prior_precision, 4 * X.T @ column)


def in_one_vector():
    pm.modelcontext(None).add_coord("column", ["one", "treatment", "dose", "year"])
    normal(np.column_stack([np.ones(N), TREATED, DOSE, YEAR]) @ pm.Normal("beta", 1, 7, dims="column"))


def apart():
    slopes = pm.Normal("dose") * DOSE + pm.Normal("year") * YEAR
    normal(pm.Normal("one") + slopes + pm.Normal("treatment", 1, 7) * TREATED)


def beside_a_later_vector():
    pm.modelcontext(None).add_coord("column", ["treatment", "year"])
    dose = pm.Normal("dose") * DOSE
    normal(
        pm.Normal("one") + dose + np.column_stack([TREATED, YEAR]) @ pm.Normal("beta", 1, 7, dims="column")
    )


POINT = {"one": -3000.0, "treatment": 20.0, "dose": -0.4, "year": 1.5}
WRITTEN = [
    (in_one_vector, "beta[treatment]", {"beta": np.array([*POINT.values()])}),
    (apart, "treatment", POINT),
    (beside_a_later_vector, "beta[treatment]", {"one": -3000.0, "dose": -0.4, "beta": np.array([20, 1.5])}),
]


@pytest.mark.parametrize(("build", "kept", "point"), WRITTEN)
def test_the_others_have_their_prior_on_what_they_predict_in_all(build, kept, point):
    X, beta = np.column_stack([DOSE, YEAR]), np.array([*POINT.values()])
    in_all = beta[2:] + beta[1] * on_the_others(TREATED, X)
    expected = stats.norm.logpdf(20, 1, 7) + t(in_all, 11 / 2**0.5 / X.std(axis=0))
    expected += t(beta @ [1, TREATED.mean(), *X.mean(axis=0)], 1.5 * Y.std(), Y.mean())
    new = with_all(build, keep=[kept])
    assert log_prior(new, list(point), **point, coefficients_sd=11.0) == pytest.approx(expected)
    assert kept not in new.predcp_summary.index
    assert len(new.predcp_summary) == 5
    assert "Hahn, P. R." in str(predcp.describe(new))


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(("build", "kept"), [x[:2] for x in WRITTEN[:2]])
def test_new_coordinates_keep_the_posterior(build, kept):
    assert_same_posterior(with_all(build, keep=[kept]), with_all(build, keep=[kept], reparameterize=True))


def test_an_interaction_with_the_treatment_is_no_confounder():
    def build():
        others = pm.Normal("dose") * DOSE + pm.Normal("both") * TREATED * DOSE
        normal(pm.Normal("one") + pm.Normal("treatment") * TREATED + others)

    new, point = with_all(build, keep=["treatment"]), {"both": 0.3, "dose": 0.0, "coefficients_sd": 2.0}
    expected = t(0.3, 2 / 2**0.5 / np.std(TREATED * DOSE))
    for effect in 0.0, 50.0:
        assert log_prior(new, ["both"], treatment=effect, **point) == pytest.approx(expected)


def test_the_trials_count_however_they_are_grouped():
    x, treated, trials = np.array([0, 1, 2, 3, 5.0]), np.array([0, 0, 1, 0, 1.0]), np.array([2, 3, 1, 2, 4])

    def density(rows, n):
        def build():
            eta = pm.Normal("one") + pm.Normal("b") * x[rows] + pm.Normal("treatment") * treated[rows]
            pm.Binomial("y", n, logit_p=eta, observed=np.arange(len(rows)) % 2)

        return log_prior(
            with_all(build, keep=["treatment"]), ["b"], b=0.1, treatment=3.0, coefficients_sd=1.0
        )

    rows = np.repeat(np.arange(5), trials)
    expected = t(0.1 + 3 * on_the_others(treated[rows], x[rows, None]), 1 / x[rows].std())
    assert density(rows, 1) == pytest.approx(expected)
    assert density(np.arange(5), trials) == pytest.approx(expected)


def test_the_kept_effect_is_unbiased_however_hard_the_confounders_are_shrunk():
    """With no noise in y, the mode at a tiny common sd shows the bias alone."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 10))
    prognosis = X.sum(axis=1) / 10**0.5
    treated = 1.0 * (prognosis + rng.normal(size=2000) > 0)
    y = 0.5 * treated + prognosis

    def build():
        normal(pm.Normal("one") + pm.Flat("treatment") * treated + X @ pm.Normal("b", shape=10), y)

    new = with_all(build, keep=["treatment"])
    per_unit = pm.draw(pm.do(new, {"treatment": 1.0, "coefficients_sd": 1e-9})["b"], random_seed=0)
    assert np.polyfit(treated, y, 1)[0] > 1.5
    assert np.polyfit(treated + X @ per_unit, y, 1)[0] == pytest.approx(0.5, abs=0.01)
