"""River's learners, however they are nested and seeded, and those that cannot be rules."""

import copy
import json
import os
import random
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import (
    active,
    anomaly,
    cluster,
    compat,
    compose,
    ensemble,
    forest,
    imblearn,
    linear_model,
    multiclass,
    naive_bayes,
    preprocessing,
    tree,
)
from river.compose import Pipeline
from river.feature_extraction import PolynomialExtender, RBFSampler
from river.linear_model import BayesianLinearRegression, LogisticRegression
from river.preprocessing import FeatureHasher, MaxAbsScaler, StandardScaler
from scipy import stats
from sklearn.cluster import MiniBatchKMeans
from sklearn.linear_model import SGDClassifier

from predcp import exchangeability as ex
from predcp.exchangeability._rules import learners
from predcp.exchangeability._rules.process_state import global_seed
from tests.exchangeability import rules
from tests.helpers import ROOT

RNG = np.random.default_rng(0)
X, REAL, THREE = RNG.normal(1, 2, size=(6, 4)), RNG.normal(size=6), np.arange(6) % 3
ROWS = [{f"x{column}": value for column, value in enumerate(row)} for row in X.tolist()]
check = partial(ex.check, permutations=3, replicates=1, seed=0)


def scores(rule, y=REAL, seed=1):
    return rules.step_scores(rule, y, X, range(len(y)), seed).tolist()


STEPS = [
    MaxAbsScaler,
    StandardScaler,
    partial(PolynomialExtender, interaction_only=True),
    preprocessing.Normalizer,
    lambda: (MaxAbsScaler() + (StandardScaler() | compose.Prefixer("z"))) | compose.Suffixer("u"),
]


def nested(steps, data):
    """Bracket the steps in any way."""
    if len(steps) == 1:
        return Pipeline(*steps) if data.draw(st.booleans()) else steps[0]
    cut = data.draw(st.integers(1, len(steps) - 1))
    return Pipeline(nested(steps[:cut], data), nested(steps[cut:], data))


@settings(max_examples=25)
@given(st.lists(st.sampled_from(STEPS), min_size=1, max_size=3, unique=True), st.data())
def test_nested_pipelines_predict_from_every_step(makers, data):
    steps, last, expected = [make() for make in makers], BayesianLinearRegression(), []
    rule = ex.from_online(nested(copy.deepcopy([*steps, last]), data))
    for x, y in zip(ROWS, REAL, strict=True):
        asked = taught = x
        for step in steps:
            asked = step.transform_one(asked)
        normal = last.predict_dist_one(asked)
        expected.append(stats.norm.logpdf(y, normal.mu, normal.sigma))
        for step in steps:
            step.learn_one(taught)
            taught = step.transform_one(taught)
        last.learn_one(taught, y)
    np.testing.assert_allclose(scores(rule), expected)


class OwnFeatures:
    def __init__(self, generator):
        self.shift, self.inner = generator().random(), BayesianLinearRegression()

    def learn_one(self, x, y):
        self.inner.learn_one({"x": x["x0"] + self.shift}, y)

    def predict_dist_one(self, x):
        return self.inner.predict_dist_one({"x": x["x0"] + self.shift})


def features():
    return RBFSampler(n_components=3)


UNSEEDED = {
    "features": lambda: features() | BayesianLinearRegression(),
    "hasher": lambda: FeatureHasher(2) | BayesianLinearRegression(),
    "projector": lambda: preprocessing.GaussianRandomProjector(2) | BayesianLinearRegression(),
    "union": lambda: Pipeline(FeatureHasher(2) + features(), Pipeline(BayesianLinearRegression())),
    "scaled": lambda: preprocessing.AdaptiveStandardScaler() | features() | BayesianLinearRegression(),
    "selected": lambda: compose.Select(*ROWS[0]) | features() | BayesianLinearRegression(),
}
OWN = [partial(OwnFeatures, x) for x in (random.Random, np.random.RandomState, np.random.default_rng)]


@pytest.mark.parametrize("make", [*UNSEEDED.values(), *OWN], ids=[*UNSEEDED, "python", "legacy", "numpy"])
def test_one_seed_gives_one_rule(make):
    state, rule = rules.process_state(), ex.from_online(make)
    assert scores(rule) == scores(ex.from_online(make)) != scores(rule, seed=2)
    assert rules.process_state() == state
    joints = [sum(rules.step_scores(rule, REAL, X, order, 1)) for order in (range(6), range(5, -1, -1))]
    assert (np.ptp(joints) < 1e-10) == (make is not UNSEEDED["scaled"])  # Fixed features keep it Bayesian.


@pytest.mark.parametrize("name", UNSEEDED)
def test_so_does_a_learner_that_was_made_beforehand(name):
    one, other = UNSEEDED[name](), UNSEEDED[name]()
    expected = scores(ex.from_online(UNSEEDED[name]))
    assert scores(ex.from_online(one)) == scores(ex.from_online(lambda: other)) == expected


def test_so_does_a_process_with_another_hash_seed():
    script = """import json
from tests.exchangeability.test_learners import UNSEEDED, ex, scores
print(json.dumps([scores(ex.from_online(make)) for make in UNSEEDED.values()]))"""
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environment)
    assert json.loads(printed) == [scores(ex.from_online(make)) for make in UNSEEDED.values()]


def test_the_clones_of_an_unseeded_part_still_differ_and_a_given_seed_stays():
    bag = ex.from_online(ensemble.BaggingRegressor(features() | linear_model.LinearRegression(), 3), sd=1)
    assert len({member[0].offsets[0] for member in bag.fresh(1).model}) == 3
    rule = ex.from_online(RBFSampler(n_components=3, seed=5) | BayesianLinearRegression())
    assert scores(rule, seed=1) == scores(rule, seed=2)


@pytest.mark.parametrize("name", UNSEEDED)
def test_a_trained_learner_keeps_what_it_has_learned(name):
    (model := UNSEEDED[name]()).learn_one(ROWS[0], 3.0)
    found = ex.from_online(model)(X[:0], REAL[:0], X[1:2], 1).mean()
    assert found == pytest.approx([model.predict_one(ROWS[1])])
    assert found != 0


def test_other_threads_and_later_code_keep_the_systems_entropy():
    def draw():
        found.append((random.Random().random(), np.random.default_rng().random()))

    found = []
    for _ in range(2):
        with global_seed(1):
            (thread := threading.Thread(target=draw)).start()
            thread.join()
        draw()
    assert len(set(np.ravel(found))) == 8


def test_pytorchs_generator_follows_the_seed_and_is_put_back():
    torch = pytest.importorskip("torch")
    state, rule = torch.get_rng_state(), ex.from_online(lambda: OwnFeatures(lambda: TorchRandom(torch)))
    assert scores(rule) == scores(rule) != scores(rule, seed=2)
    assert torch.equal(torch.get_rng_state(), state)


class TorchRandom:
    def __init__(self, torch):
        self.random = lambda: torch.rand(1).item()


def test_stored_scores_that_skipped_an_inner_step_are_made_again(tmp_path, monkeypatch):
    rule = ex.from_online(Pipeline(MaxAbsScaler(), Pipeline(StandardScaler(), BayesianLinearRegression())))
    with monkeypatch.context() as released:
        nesting = learners.RiverLearner._nesting
        released.setattr(learners.RiverLearner, "_nesting", lambda self: nesting(self)[::2])
        wrong = check(rule, REAL, X, cache=tmp_path)
    with pytest.warns(UserWarning, match="no longer gives the fits"):
        found = check(rule, REAL, X, cache=tmp_path)
    assert found.log_joint_mean == check(rule, REAL, X).log_joint_mean != wrong.log_joint_mean


class Coin:
    def learn_one(self, x, y):
        pass

    def predict_proba_one(self, x):
        return {0: 0.5, 1: 0.5}


def vote():
    return ensemble.VotingClassifier([naive_bayes.GaussianNB(), tree.HoeffdingTreeClassifier()])


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (vote, "VotingClassifier that gives a class but no probabilities"),
        (
            lambda: Pipeline(StandardScaler(), Pipeline(ensemble.BaggingClassifier(vote()))),
            "no probabilities",
        ),
        (lambda: multiclass.OneVsOneClassifier(LogisticRegression()), "no probabilities"),
        (lambda: multiclass.OutputCodeClassifier(LogisticRegression(), 2), "no probabilities"),
        (SGDClassifier, "no probabilities"),
        (lambda: active.EntropySampler(naive_bayes.GaussianNB()), "gave a tuple"),
        (LogisticRegression, r"only the classes \[0, 1\], but classes is \[0, 1, 2\].*OneVsRest"),
        (lambda: compose.Select("age") | linear_model.PAClassifier(), "only the classes"),
        (lambda: ensemble.AdaBoostClassifier(linear_model.ALMAClassifier()), "only the classes"),
        (lambda: ensemble.SRPClassifier(LogisticRegression(), 2), "only the classes"),
        (lambda: compat.convert_sklearn_to_river(SGDClassifier("log_loss"), [0, 1]), "only the classes"),
        (Coin, "only the classes"),
        (StandardScaler, "does not learn to predict y"),
        (lambda: StandardScaler() | cluster.KMeans(), "does not learn to predict y"),
        (anomaly.HalfSpaceTrees, "does not learn to predict y"),
        (MiniBatchKMeans, "does not learn to predict y"),
    ],
)
def test_a_learner_that_cannot_give_these_probabilities_is_refused_at_once(factory, message):
    with pytest.raises(ValueError, match=f"^factory: .*{message}"):
        ex.from_online(factory, classes=[0, 1, 2])


def test_a_classifier_without_probabilities_is_not_taken_for_a_regressor():
    with pytest.raises(ValueError, match='loss="log_loss"'):
        ex.from_online(SGDClassifier, sd=1)


def test_a_regressor_that_predicts_none_from_no_rows_takes_the_fallback():
    with pytest.raises(ex.RuleError, match=r"predicts None.*Give from_online a fallback"):
        check(ex.from_online(forest.AMFRegressor, sd=1), REAL, X)
    rule = ex.from_online(forest.AMFRegressor, sd=1, fallback=stats.norm(0, 3))
    assert scores(rule)[:2] == pytest.approx([stats.norm(0, 3).logpdf(REAL[0]), stats.norm.logpdf(*REAL[:2])])


def trained_on_two_classes():
    model = ensemble.BaggingClassifier(naive_bayes.GaussianNB(), 2)
    for x, y in zip(ROWS * 2, [0, 1] * 6, strict=True):
        model.learn_one(x, y)
    return model


@pytest.mark.filterwarnings("ignore:.*zero probability")
@pytest.mark.parametrize(
    "make",
    [
        lambda online: online(multiclass.OneVsRestClassifier(LogisticRegression())),
        lambda online: ex.ensemble([online(member) for member in vote()]),
        lambda online: online(imblearn.RandomOverSampler(naive_bayes.GaussianNB(), {0: 0.4, 1: 0.3, 2: 0.3})),
        lambda online: online(trained_on_two_classes),
    ],
)
def test_the_remedies_and_other_learners_of_many_classes_are_taken(make):
    found = make(partial(ex.from_online, classes=[0, 1, 2]))(X, THREE, X[:1], 0)
    logs = getattr(found, "logpmf", None) or found.logpdf
    assert sum(np.exp(logs([y])) for y in range(3)) == pytest.approx(1)
