"""With new priors, each Bambi model of the census still does what a Bambi model does."""

from functools import partial
from itertools import product

import bambi as bmb
import cloudpickle
import numpy as np
import pytest

import predcp
from tests.census import formulas
from tests.census.models import CENSUS
from tests.helpers import mostly_slow

pytestmark = pytest.mark.usefixtures("interpreted", "rough_table", "buildable_hsgp")
NAMES = [name for name, x in CENSUS.items() if x.group == formulas.GROUP]
CASES = list(product(NAMES, ["set_bambi_priors", "auto_prior"]))


@pytest.mark.parametrize(("name", "call"), mostly_slow(CASES, ("bambi_nested", "auto_prior")))
def test_it_pickles_builds_again_fits_and_predicts(name, call, monkeypatch):
    def without_namespace(*arguments, **options):
        """Bambi keeps its caller's, and that of a module under test cannot be pickled."""
        return eval("make()", {"make": partial(original, *arguments, **options)})

    with monkeypatch.context() as patch:
        original = bmb.Model
        patch.setattr(bmb, "Model", without_namespace)
        model = CENSUS[name].build()
    model = getattr(predcp, call)(model, *CENSUS[name].named) or model
    if not model.built:
        model.build()
    again = cloudpickle.loads(cloudpickle.dumps(model))
    again.build()
    first, second = (x.backend.model.point_logps(round_vals=8) for x in (model, again))
    assert second == pytest.approx(first)
    assert np.isfinite(list(first.values())).all()

    options = {"max_treedepth": 1, "compute_convergence_checks": False, "progressbar": False}
    idata = again.fit(4, 4, chains=1, inference_method="pymc", random_seed=0, **options)
    assert set(CENSUS[name].scales) <= set(idata.posterior)
    again.predict(idata, kind="response", data=again.data.iloc[:5], random_seed=0)
    (drawn,) = idata["posterior_predictive"].values()
    assert drawn.shape[:3] == (1, 4, 5)
    assert np.isfinite(drawn).all()
