"""Rules from scikit-learn, from Stan, and from other rules."""

from functools import partial

import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from predcp.exchangeability import RuleError, check, ensemble, from_sklearn, from_stan
from predcp.exchangeability._fingerprint import fingerprint
from tests.exchangeability import rules

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(7, 2)), RNG.normal(size=7)
LABELS = np.array([5, 5, 7, 5, 7, 9, 9])


def test_an_exact_gaussian_process_scores_its_marginal_likelihood():
    kernel = RBF(0.8) + WhiteKernel(0.3)
    rule = from_sklearn(GaussianProcessRegressor(kernel, alpha=0, optimizer=None))
    result = check(rule, Y, X, permutations=6, replicates=1, seed=0)
    assert result.log_joint_variance < 1e-18
    assert result.log_joint_mean == pytest.approx(
        stats.multivariate_normal(cov=kernel(X)).logpdf(Y), abs=1e-10
    )


def test_a_regressor_with_no_prior_needs_a_fallback():
    pipeline = make_pipeline(StandardScaler(), BayesianRidge())
    with pytest.raises(RuleError, match=r"step 1 .*fallback="):
        check(from_sklearn(pipeline), Y, X)
    rule = from_sklearn(pipeline, min_rows=3, fallback=stats.norm(0, 10))
    assert rule(X[:2], Y[:2], X[5:], 0).std() == 10
    expected = stats.norm(*pipeline.fit(X[:5], Y[:5]).predict(X[5:], return_std=True))
    np.testing.assert_allclose(rule(X[:5], Y[:5], X[5:], 0).logpdf(Y[5:]), expected.logpdf(Y[5:]))


def test_a_classifier_copes_with_missing_classes():
    rule = from_sklearn(LogisticRegression(), classes=[9, 7, 5])

    def mass(n):
        return np.exp(rule(X[:n], LABELS[:n], X[6:], 0).logpmf([5, 7, 9]))

    def plain(n):
        return LogisticRegression().fit(X[:n], LABELS[:n]).predict_proba(X[6:])[0]

    np.testing.assert_allclose(mass(0), 1 / 3)
    np.testing.assert_allclose(mass(2), [3 / 5, 1 / 5, 1 / 5])
    np.testing.assert_allclose(mass(4), [*plain(4) * 6 / 7, 1 / 7])
    np.testing.assert_allclose(mass(6), plain(6))
    draws = rule(X[:6], LABELS[:6], X[6:], 0).rvs((5000, 1), random_state=0)
    assert stats.chisquare(np.unique(draws, return_counts=True)[1], 5000 * plain(6)).pvalue > 0.01
    assert check(rule, LABELS, X, permutations=6, replicates=1, seed=0).verdict == "not exchangeable"
    with pytest.raises(RuleError, match="y = 6, which is not in classes"):
        check(rule, LABELS + 1 * (LABELS == 5), X)


def test_a_classifier_is_not_fitted_to_too_few_rows():
    rule = from_sklearn(KNeighborsClassifier(5), classes=LABELS, min_rows=5)
    assert np.exp(rule(X[:4], LABELS[:4], X[6:], 0).logpmf(5)) == pytest.approx(4 / 7)


@pytest.mark.parametrize(("random_state", "distinct"), [(None, 2), (0, 1)])
def test_the_seed_reaches_an_estimator_that_has_none(random_state, distinct):
    forest = make_pipeline(StandardScaler(), RandomForestClassifier(10, random_state=random_state))
    rule = from_sklearn(forest, classes=LABELS)
    assert len({rule(X, LABELS, X, seed).logpmf(LABELS).sum() for seed in (1, 1, 2)}) == distinct


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: from_sklearn(LinearRegression()), TypeError, "neither predict_proba nor"),
        (lambda: from_sklearn(LogisticRegression()), ValueError, "classes is needed"),
        (lambda: from_sklearn(BayesianRidge(), classes=[0, 1]), ValueError, "is a regressor"),
        (lambda: from_sklearn(BayesianRidge(), fallback=0.0), TypeError, "fallback must be a distribution"),
        (lambda: check(from_sklearn(BayesianRidge()), Y), RuleError, "needs features"),
        (lambda: ensemble([]), ValueError, "rules is empty"),
        (lambda: ensemble(rules.plug_in), TypeError, "must be a list"),
        (lambda: ensemble([rules.plug_in, BayesianRidge()]), TypeError, r"rules\[1\] must be a function"),
        (lambda: from_stan("model.stan", dict, dict), TypeError, "must be a CmdStanModel"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_an_ensemble_averages_densities():
    mixed = ensemble([lambda *_: stats.norm(-3), lambda X, y, X_next, seed: stats.norm(X_next[:, 0])])
    found = mixed(X[:0], Y[:0], np.array([[1.0], [4.0]]), 0)
    expected = (stats.norm(-3).pdf([0.5, 2]) + stats.norm([1, 4]).pdf([0.5, 2])) / 2
    np.testing.assert_allclose(np.exp(found.logpdf([0.5, 2])), expected)
    draws = found.rvs((400, 2), random_state=0)[:, 1]
    assert stats.kstest(draws, lambda y: (stats.norm(-3).cdf(y) + stats.norm(4).cdf(y)) / 2).pvalue > 0.01


def test_members_have_their_own_seeds():
    member = partial(rules.sampled_mean, draws=200)
    one, nine = (check(ensemble([member] * size), Y[:3], permutations=30, seed=0) for size in (1, 9))
    assert 6 < one.noise_floor / nine.noise_floor < 14


PROGRAM = """
data { int N; matrix[N, 2] X; vector[N] y; }
parameters { vector[2] beta; }
model { target += -0.5 * (dot_self(beta) + dot_self(y - X[:, 1] * beta[1] - X[:, 2] * beta[2])); }
"""


@pytest.fixture(scope="module")
def stan(tmp_path_factory):
    cmdstanpy = pytest.importorskip("cmdstanpy")
    path = tmp_path_factory.mktemp("stan") / "regression.stan"
    path.write_text(PROGRAM)

    def data(X_past, y_past, X_next):
        return {"N": len(y_past), "X": np.ones((len(y_past), 2)) if X_past is None else X_past, "y": y_past}

    return partial(from_stan, cmdstanpy.CmdStanModel(stan_file=path), data)


def likelihood(draws, X_next):
    return stats.norm(draws["beta"] @ X_next.T)


@pytest.mark.parametrize("n", [0, 4])
def test_stan_matches_the_closed_form(stan, n):
    found, exact = (
        stan(likelihood, draws=8000)(X[:n], Y[:n], X[4:], 1),
        rules.regression(X[:n], Y[:n], X[4:], 1),
    )
    np.testing.assert_allclose(found.logpdf(Y[4:]), exact.logpdf(Y[4:]), atol=0.05)
    draws = found.rvs((200, 3), random_state=0)
    assert stats.kstest(((draws - exact.mean) / np.sqrt(exact.variance)).ravel(), "norm").pvalue > 0.01


def test_stan_without_features(stan):
    rule = stan(lambda draws, X_next: stats.norm(draws["beta"].sum(axis=1)))
    result = check(rule, Y[:3], permutations=2, replicates=2, seed=0)
    evidence = stats.multivariate_normal(cov=np.eye(3) + 2).logpdf(Y[:3])
    assert result.log_joint_mean == pytest.approx(evidence, abs=0.1)
    assert result.diagnostics == {"divergences": 0}


def test_stan_reports_divergences_and_bad_shapes(stan):
    reckless = stan(likelihood, draws=200, target_accept=0.1)
    assert reckless(X, Y, X, 1).diagnostics["divergences"] > 0
    assert fingerprint(reckless) != fingerprint(stan(likelihood)) == fingerprint(stan(likelihood))
    with pytest.raises(RuleError, match=r"(?s)step 2.*Stan.*variable name=X"):
        check(stan(lambda *_: stats.norm(np.zeros(1000))), Y, X[:, :1])
    with pytest.raises(RuleError, match="draws by rows"):
        check(stan(lambda draws, X_next: stats.norm(X_next @ draws["beta"].T)), Y, X)
