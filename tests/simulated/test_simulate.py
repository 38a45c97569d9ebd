"""The simulated information against closed forms, and what it must refuse."""

import re

import numpy as np
import pymc as pm
import pytest
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from predcp._backend.private_api import GLOBAL_RANDOM_STATE
from predcp._pymc.read.frozen import FrozenModel
from predcp._pymc.read.simulated import simulate
from tests.simulated import models
from tests.simulated.models import ACCEPTED, REFUSED, G, built, s, z

QUICK = {"counts", "a_precision", "probit", "log_sigma", "trials", "a_mixture", "log_normal_effects"}
QUICK |= {"custom_with_random", "custom_with_dist", "latent_classes", "truncated", "categorical"}
QUICK |= {"three_latent_classes", "many_rows_and_a_vector_of_sds"}


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=() if x in QUICK else pytest.mark.slow) for x in ACCEPTED]
)
def test_it_agrees_with_the_closed_form(name):
    build, on = ACCEPTED[name]
    model, expected = built(build)
    found, refused = simulate(FrozenModel(model), ["s"])
    assert refused == {}
    assert found["s"].on == on
    assert set(found["s"].observed) == {y.name for y in model.observed_RVs}
    assert found["s"].information.shape == np.ravel(expected).shape
    assert np.all(abs(found["s"].information - expected) < 3.5 * found["s"].error)
    assert np.all(found["s"].error < 0.04 * expected)


@pytest.mark.parametrize("name", REFUSED)
def test_a_near_miss_is_refused_with_its_reason(name):
    build, reason = REFUSED[name]
    found, refused = simulate(FrozenModel(built(build)[0]), ["s"])
    assert found == {}
    assert re.search(reason, refused["s"])


def test_it_repeats_itself_and_leaves_the_generators_alone():
    with pm.Model() as model:
        effects = (s() * z() + pm.HalfNormal("t") * z("v"))[G]
        models.custom_normal(effects, random=lambda mu, rng, size: GLOBAL_RANDOM_STATE.normal(mu, 2, size))
    generators = [x for x in ancestors(model.basic_RVs) if isinstance(x.type, RandomType) and not x.owner]
    before = (
        [x.get_value().bit_generator.state for x in generators],
        GLOBAL_RANDOM_STATE.get_state()[1].tolist(),
    )
    (alone, _), (both, _), (other, _) = (
        simulate(FrozenModel(model), names, seed=seed)
        for names, seed in [(["s"], 0), (["t", "s"], 0), (["s"], 1)]
    )
    assert alone["s"].information == both["s"].information != other["s"].information
    assert before == (
        [x.get_value().bit_generator.state for x in generators],
        GLOBAL_RANDOM_STATE.get_state()[1].tolist(),
    )


@pytest.mark.slow
@pytest.mark.parametrize("build", [models.one_coefficient, models.counts, models.student_effects])
def test_the_standard_error_is_honest(build):
    model, expected = built(build)
    results = [simulate(FrozenModel(model), ["s"], seed=seed)[0]["s"] for seed in range(40)]
    scores = np.ravel([(x.information - expected) / x.error for x in results])
    assert abs(scores.mean()) < 0.5  # Three times the error of each.
    assert 0.67 < scores.std() < 1.33
