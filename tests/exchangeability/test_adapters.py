"""Rules from scikit-learn and from other rules."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from scipy import stats
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC

from predcp.exchangeability import RuleError, check, ensemble, from_sklearn, from_stan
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


class Halves:
    """A splitter that never reads a global generator."""

    random_state = None

    def get_n_splits(self, *_, **__):
        return 1

    def split(self, X, *_, **__):
        yield np.split(np.random.default_rng(self.random_state).permutation(len(X)), 2)


def with_noise(draw):
    return make_pipeline(FunctionTransformer(lambda X: X + draw()), LogisticRegression())


def calibrated(cv, **options):
    return CalibratedClassifierCV(GaussianNB(), cv=cv, **options)


RANDOM_ESTIMATORS = {
    "splitter": calibrated(StratifiedKFold(2, shuffle=True)),
    "own splitter": calibrated(Halves()),
    "candidate": GridSearchCV(calibrated(2), {"cv": [Halves()]}, cv=Halves()),
    "numpy": with_noise(lambda: np.random.random()),  # noqa: NPY002
    "python": with_noise(lambda: random.random()),
    "new generator": with_noise(lambda: np.random.default_rng().random()),
    "new legacy generator": with_noise(lambda: np.random.RandomState().rand()),
    "new python generator": with_noise(lambda: random.Random().random()),
    "jobs": CalibratedClassifierCV(with_noise(lambda: np.random.random()), cv=2, n_jobs=2),  # noqa: NPY002
    "liblinear": CalibratedClassifierCV(LinearSVC(dual=True, C=0.1), cv=2),
}
MANY, TWO_CLASSES = RNG.normal(size=(40, 2)), np.arange(40) % 2


def joint_score(rule, seed):
    return rule(MANY, TWO_CLASSES, MANY, seed).logpmf(TWO_CLASSES).sum()


@pytest.mark.parametrize("name", RANDOM_ESTIMATORS)
def test_one_seed_gives_one_result(name):
    score = partial(joint_score, from_sklearn(RANDOM_ESTIMATORS[name], classes=[0, 1]))
    before, serial = rules.process_state(), [score(1), score(2)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(score, [1, 2] * 2)) == serial * 2
    assert serial[0] != serial[1]
    assert rules.process_state() == before


def test_generators_and_frozen_estimators_stay_as_the_user_set_them():
    fitted = LogisticRegression().fit(MANY, TWO_CLASSES)
    splitter = StratifiedKFold(2, shuffle=True, random_state=np.random.RandomState(0))
    for estimator in (calibrated(splitter), FrozenEstimator(fitted)):
        rule = from_sklearn(estimator, classes=[0, 1])
        assert joint_score(rule, 1) == joint_score(rule, 1) == joint_score(rule, 2)
    assert fitted.random_state is None


def test_a_frozen_estimator_gives_its_own_probabilities_whichever_classes_the_past_has():
    fitted = LogisticRegression().fit(X, LABELS)
    found = from_sklearn(FrozenEstimator(fitted), classes=LABELS)(X[:3], LABELS[:3], X[6:], 0)
    np.testing.assert_allclose(np.exp(found.logpmf([5, 7, 9])), fitted.predict_proba(X[6:])[0])


def test_a_binary_estimator_is_refused_more_classes_and_takes_them_when_wrapped():
    binary = make_pipeline(StandardScaler(), FixedThresholdClassifier(LogisticRegression()))
    with pytest.raises(ValueError, match=r"only two classes.*OneVsRestClassifier"):
        from_sklearn(binary, classes=LABELS)
    found = from_sklearn(OneVsRestClassifier(binary), classes=LABELS)(X, LABELS, X[:1], 0)
    assert np.exp(found.logpmf([5, 7, 9])).sum() == pytest.approx(1)


@pytest.mark.parametrize("wrap", [lambda rule: rule, lambda rule: ensemble([rule])])
def test_a_rule_that_cannot_be_read_takes_a_cache_key(wrap, tmp_path):
    lock = threading.Lock()
    rule = wrap(from_sklearn(with_noise(lambda: float(lock.locked())), classes=LABELS))
    run = partial(check, rule, LABELS[:3], X[:3], permutations=2, replicates=1, seed=0)
    with pytest.raises(TypeError, match=r"Set rule\.cache_key"):
        run(cache=tmp_path)
    rule.cache_key = "first"
    assert run(cache=tmp_path).log_joint_mean == run().log_joint_mean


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
