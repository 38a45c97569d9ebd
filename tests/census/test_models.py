"""The census is sound, whatever the package makes of it."""

import numpy as np
import pymc as pm
import pytest

from tests.census import take
from tests.census.models import CENSUS
from tests.helpers import INTERPRETED, mostly_slow, value_and_gradient

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.mark.usefixtures("buildable_hsgp")
@pytest.mark.parametrize("name", mostly_slow(CENSUS, "radon"))
def test_a_sampler_could_start(name):
    model = take.graph(CENSUS[name].build())
    assert set(CENSUS[name].scales) <= {x.name for x in model.free_RVs}
    point = model.initial_point(0)
    evaluate = value_and_gradient(model.value_vars, model.logp(), INTERPRETED)
    results = evaluate(*(point[x.name] for x in model.value_vars))
    assert all(np.isfinite(x).all() for x in results)
    take.check_same_model(model, take.graph(CENSUS[name].build()))


def small(power=1, name="z"):
    with pm.Model() as model:
        pm.Normal("y", pm.HalfNormal("sd") ** power * pm.Normal(name, shape=2), observed=[1.0, -1.0])
    return model


def test_a_changed_model_is_noticed():
    take.check_same_model(small(), small())
    with pytest.raises(take.Wrong, match="log likelihood"):
        take.check_same_model(small(), small(power=2))
    with pytest.raises(take.Wrong, match="lost z"):
        take.check_same_model(small(), small(name="other"))
