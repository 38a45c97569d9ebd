"""The categorical and multinomial families. κ is per observation, however the logits are written."""

import logging
import pickle

import bambi as bmb
import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special

import predcp
from predcp._backend.row_mask import row_mask
from tests.budget.tools import budget_density, line, log_density, with_budget
from tests.families.discrete import TRIALS, G, N, X, check_budget, check_replaced, slope_of_kappa
from tests.replace.test_shapes import logp

pytestmark = pytest.mark.usefixtures("interpreted")
A, Y = np.array([0.5, -1.0, 0.0, 0.9]), np.arange(N) // 3
COUNTS = np.eye(4, dtype=int)[Y] * TRIALS[:, None]


def matrix(logits):
    """The information about the logits of one trial."""
    return np.diag(p := special.softmax(logits)) - np.outer(p, p)


def effects(classes=4):
    return pm.HalfNormal("s") * pm.Normal("z", shape=(4, classes))[G] * X[:, None]


def logits():
    return pm.Normal("a", shape=4) + effects()


@pytest.mark.parametrize("keywords", [{"family": "categorical"}, {"family": "multinomial", "trials": 5}])
def test_the_information_is_the_variance_of_the_score(keywords):
    """Along a direction that is drawn as the effects are."""
    rng, v, trials = np.random.default_rng(0), np.array([0, 1, 2, 0.5]), keywords.get("trials", 1)
    y = rng.multinomial(trials, special.softmax(A), 200_000)
    move = 1e-5 * np.sqrt(v) * rng.normal(size=y.shape)
    up, down = (np.sum(y * special.log_softmax(A + x, axis=1), axis=1) for x in (move, -move))
    squares = ((up - down) / 2e-5) ** 2
    slope = slope_of_kappa(predcp.GLM.from_variance([v], offset=A, **keywords))
    assert 2 * slope == pytest.approx(squares.mean(), abs=4 * squares.std() / np.sqrt(len(y)))


@given(st.data(), st.integers(1, 4), st.integers(2, 6))
def test_any_table_of_offsets_variances_and_weights(data, rows, classes):
    offset = data.draw(arrays(float, (rows, classes), elements=st.floats(-8, 8)))
    v = data.draw(arrays(float, (rows, classes), elements=st.floats(0.1, 3)))
    weights = data.draw(arrays(int, rows, elements=st.integers(1, 3)))
    reference = predcp.GLM.from_variance(v, "categorical", offset=offset, weights=weights)
    by_row = [np.diag(matrix(x)) @ own for x, own in zip(offset, v, strict=True)]
    assert 2 * slope_of_kappa(reference) == pytest.approx(np.average(by_row, weights=weights), rel=1e-6)


def test_two_classes_are_a_binary_outcome():
    two = predcp.GLM.from_variance(np.c_[0 * X, X**2], "categorical", offset=[0, 0.7])
    assert slope_of_kappa(two) == pytest.approx(
        slope_of_kappa(predcp.GLM(X, "bernoulli", offset=0.7), "fisher")
    )
    assert repr(two) == f"<GLM: categorical, {N} rows>"


def test_the_black_box_agrees_where_the_scale_is_small():
    box = predcp.BlackBox(lambda w: A + np.outer(X, w), np.zeros(4), "categorical", draws=4000, seed=0)
    expected = slope_of_kappa(predcp.GLM(X, "categorical", offset=A))
    assert slope_of_kappa(box) == pytest.approx(expected, rel=0.08)


def normalised(eta):
    rates = pt.exp(eta)
    return rates / rates.sum(axis=-1, keepdims=True)


WRITINGS = {
    "logit_p": lambda eta: {"logit_p": eta},
    "softmax": lambda eta: {"p": pm.Deterministic("p", pm.math.softmax(eta, axis=-1))},
    "transposed": lambda eta: {"p": pm.math.softmax(eta.T, axis=0).T},
    "log_softmax": lambda eta: {"p": pt.exp(pm.math.log_softmax(eta, axis=1))},
    "normalised": lambda eta: {"p": normalised(eta)},
    "indexed": lambda eta: {"p": pm.math.softmax(eta[::-1], axis=1)[np.arange(N)[::-1]]},
    "less the first": lambda eta: {"logit_p": eta - eta[:, :1]},
}


@pytest.mark.parametrize("writing", WRITINGS)
def test_the_graph_gives_the_density_of_the_stated_reference(writing):
    with pm.Model() as model:
        pm.Categorical("y", **WRITINGS[writing](logits()), observed=Y)
    check_replaced(model, predcp.GLM(X, "categorical", offset=A), a=A)


def test_a_reference_class_and_trials():
    with pm.Model() as model:
        eta = pm.Normal("a", shape=4) + pt.concatenate([pt.zeros((N, 1)), effects(3)], axis=1)
        pm.Multinomial("y", TRIALS, pm.math.softmax(eta, axis=1), observed=COUNTS)
    v = np.outer(X**2, [0, 1, 1, 1])
    check_replaced(model, predcp.GLM.from_variance(v, "multinomial", offset=A, trials=TRIALS), a=A)


@pytest.mark.parametrize(
    ("effect", "covariance"),
    [
        (lambda s: pm.ZeroSumNormal("u", s, shape=(4, 4)), np.eye(4) - 1 / 4),
        (lambda s: pm.Normal("u", 0, s, shape=(4, 1)) * np.arange(4), np.outer(range(4), range(4))),
    ],
)
def test_effects_that_are_correlated_across_classes(effect, covariance):
    with pm.Model() as model:
        pm.Categorical("y", logit_p=pm.Normal("a", shape=4) + effect(pm.HalfNormal("s"))[G], observed=Y)
    same = predcp.GLM.from_variance(np.trace(matrix(A) @ covariance), "normal", sigma=1)
    check_replaced(model, same, a=A)


def test_a_budget_is_the_same_for_counts_as_for_their_trials():
    def density(rows, observe):
        with pm.Model() as model:
            slopes = pm.Normal("b", shape=4) * np.arange(N)[:, None]
            observe((logits() + slopes)[rows])
        return budget_density(with_budget(model), {"a": A, "b": A[::-1] / 9, "budget": [0.6]})

    rows = np.arange(N).repeat(TRIALS)
    counts = density(..., lambda eta: pm.Multinomial("y", TRIALS, normalised(eta), observed=COUNTS))
    assert counts == pytest.approx(
        density(rows, lambda eta: pm.Categorical("y", logit_p=eta, observed=Y[rows]))
    )


def test_a_budget_has_the_density_of_its_definition_and_can_be_pickled_and_drawn_from():
    """One scale moves all classes, and the other only the last."""
    with pm.Model() as model:
        last = pm.Normal("u", 0, pm.HalfNormal("t"), shape=3)[np.arange(N) % 3, None] * np.eye(4)[3]
        pm.Categorical("y", logit_p=logits() + last, observed=Y)
    sizes = [np.mean(X**2) * np.trace(matrix(np.zeros(4))), matrix(np.zeros(4))[3, 3]]
    order = [list(with_budget(model).predcp_summary.index).index(x) for x in "st"]
    check_budget(model, np.array([0.6, 0.3])[order], np.array(sizes)[order], 1.0, a=np.zeros(4))

    new, point = with_budget(model), {"a": A, "budget": [0.6, 0.3]}
    assert budget_density(pickle.loads(cloudpickle.dumps(new)), point) == budget_density(new, point)
    sd, y = pm.draw([new["s"], new["y"]], 20, random_seed=0)
    assert (sd > 0).all()
    assert np.isfinite(sd).all()
    assert set(y.ravel()) == {0, 1, 2, 3}


def test_a_budget_follows_the_intercepts():
    with pm.Model() as model:
        pm.Categorical("y", logit_p=logits(), observed=Y)
    check_budget(model, [0.6], [np.mean(X**2)], np.trace(matrix(A)), a=A)


@pytest.mark.parametrize(
    ("response", "family"), [("y", "categorical"), ("counts(a, b, c, d)", "multinomial")]
)
def test_bambis_graphs(response, family):
    data = pd.DataFrame(COUNTS, columns=list("abcd")).assign(y=pd.Categorical(Y), x=X, g=pd.Categorical(G))
    (model := bmb.Model(f"{response} ~ 1 + (0 + x|g)", data, family=family)).build()
    size = np.average(X**2, weights=TRIALS if family == "multinomial" else None)
    sizes = size * np.diag(matrix(np.zeros(4)))[1:]
    check_budget(model.backend.model, [0.6, 0.2, 1.1], sizes, 1.0, Intercept=np.zeros(3))


def test_an_observation_counts_once_beside_another_likelihoods():
    with pm.Model() as model:
        u = pm.HalfNormal("s") * pm.Normal("z", shape=(4, 4))
        pm.Multinomial("y", TRIALS, pm.math.softmax(A + u[G], axis=1), observed=COUNTS)
        pm.Normal("other", u[G[:5], 0], 0.5, observed=X[:5])
    total = TRIALS.sum() * np.trace(matrix(A)) + 5 / 0.5**2
    check_replaced(model, predcp.GLM.from_variance(total / (N + 5), "normal", sigma=1))
    check_budget(model, [0.6], [total / (TRIALS.sum() + 5)], 1.0)


@pytest.mark.parametrize("offset", [0.7, A, np.outer(X, A)])
def test_an_offset_that_is_given_is_by_class(offset):
    with pm.Model() as model:
        pm.Categorical(
            "y",
            logit_p=pm.Normal("a", shape=4) + pm.Normal("u", 0, pm.HalfNormal("s"), shape=(N, 4)),
            observed=Y,
        )
    information = np.mean([np.trace(matrix(x)) for x in np.broadcast_to(offset, (N, 4))])
    expected = predcp.Prior(predcp.GLM.from_variance(information, "normal", sigma=1), on="sd").logpdf(0.6)
    assert logp(predcp.replace_prior(model, "s", offset=offset), "s", s=0.6) == pytest.approx(expected)
    found = budget_density(with_budget(model, offset=offset), {"budget": [0.6]})
    assert found == pytest.approx(log_density([0.6], [1.0], line(information)))
    with pytest.raises(ValueError, match="there are 4 classes"):
        predcp.replace_prior(model, "s", offset=X)


def test_weights_belong_to_observations():
    """With six classes' pairs and six rows, they could be taken for the pairs'."""
    weights = np.arange(1.0, 7)

    def dist(p, size):
        return pm.Categorical.dist(p, size=size)

    def logp(value, p):
        return weights * pm.logp(pm.Categorical.dist(p), value)

    with pm.Model() as model:
        p = pm.math.softmax(logits()[:6], axis=1)
        pm.CustomDist("y", p, dist=dist, logp=logp, signature="(k)->()", observed=Y[:6], dtype="int64")
    check_replaced(model, predcp.GLM(X[:6], "categorical", offset=A, weights=weights), a=A)


def test_the_sd_that_is_logged_is_that_of_all_the_rows(caplog):
    """Five classes of equal counts, so that the mean response has equal logits."""
    x = np.linspace(0, 3, 100)
    with pm.Model() as model:
        eta = pm.Normal("a", shape=5) + x[:, None] * pm.Normal("b", 0, pm.HalfNormal("s"), shape=5)
        pm.Categorical("y", logit_p=eta, observed=np.arange(100) % 5)
    with caplog.at_level(logging.INFO, "pymc.predcp"):
        predcp.replace_prior(model, "s")
    median = predcp.Prior(predcp.GLM(x, "categorical", classes=5), on="sd").ppf(0.5)
    assert f"median {median:.3g}" in caplog.text


def test_a_prediction_rule_masks_whole_observations():
    with pm.Model() as model, row_mask(pt.constant((np.arange(N) < 5) * 1.0)):
        predcp.PredCP("s", predcp.GLM(X, "categorical", offset=A), on="sd")
    expected = predcp.Prior(predcp.GLM(X[:5], "categorical", offset=A), on="sd").logpdf(0.6)
    assert logp(model, "s", s=0.6) == pytest.approx(expected)


@pytest.mark.parametrize(
    "p",
    [
        lambda: pm.math.softmax(logits(), axis=0),
        lambda: pm.math.softmax(logits(), axis=None),
        lambda: pm.math.softmax(logits(), axis=1)[:, [0, 0, 1, 2]],
        lambda: 0.025 + 0.9 * pm.math.softmax(logits(), axis=1),
    ],
)
def test_refusals(p):
    with pm.Model() as model:
        pm.Categorical("y", p(), observed=Y)
    with pytest.raises(ValueError, match="Cannot replace the prior of 's'"):
        predcp.replace_prior(model, "s")


def test_effects_that_cancel_between_the_classes_keep_their_prior():
    with pm.Model() as model:
        pm.Categorical("y", pm.math.softmax(pm.Normal("a", shape=4) + effects(1), axis=1), observed=Y)
    with pytest.warns(UserWarning, match="'s' keeps its prior"):
        assert isinstance(predcp.replace_prior(model, "s")["s"].owner.op, type(model["s"].owner.op))
    with pytest.warns(UserWarning, match="cancel in the softmax"):
        predcp.auto_prior(model, reparameterize=False)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "needs classes"),
        ({"classes": 1}, "classes"),
        ({"offset": [0.0]}, "fewer than 2 classes"),
        ({"classes": 3, "offset": A}, "there are 3 classes"),
        ({"offset": np.zeros((5, 3))}, "offset"),
        ({"offset": [0, np.nan]}, "offset"),
        ({"classes": 3, "weights": [1, 2]}, "weights"),
        ({"classes": 3, "trials": 2}, "has no trials"),
        ({"classes": 5000}, "Pass a sample of the rows"),
        ({"classes": 3, "family": "multinomial"}, "needs trials"),
    ],
)
def test_bad_input(keywords, message):
    with pytest.raises(ValueError, match=message):
        predcp.GLM(X, **{"family": "categorical"} | keywords)


def test_a_pickle_and_the_joint_divergence():
    """With one column the joint divergence is that of one normal vector of the classes' coefficients."""
    reference = pickle.loads(pickle.dumps(predcp.GLM(X, "categorical", offset=A)))
    values = 0.7 * np.sum(X**2) * np.linalg.eigvalsh(matrix(A))
    expected = np.sum(values - np.log1p(values)) / 2 / N
    assert predcp.Prior(reference, on="variance", divergence="joint").kappa(0.7) == pytest.approx(expected)
