"""The five real models fit after `auto_prior`, and agree with what is published or with the usual priors."""

import pandas as pd
import pytest

import predcp
from case_studies import real_models
from tests.census import take
from tests.helpers import mostly_slow


def fit(model, prior):
    return real_models.fit({"model": model, "prior": prior, "draws": 500, "seed": 1})


@pytest.mark.usefixtures("interpreted", "rough_table")
@pytest.mark.parametrize("model", mostly_slow(real_models.STUDIES, "survival", "zero_inflated"))
def test_auto_prior_takes_each_sd_and_keeps_the_likelihood(model):
    study = real_models.STUDIES[model]
    take.check_same_model(study.build(), new := predcp.auto_prior(study.build()))
    assert {label.partition("[")[0] for label in new.predcp_summary.index} == set(study.sds)


@pytest.mark.slow
@pytest.mark.parametrize("model", real_models.STUDIES)
def test_the_posterior_is_that_of_the_data(model):
    usual, ours = fit(model, "usual"), fit(model, "auto_prior")
    assert len(ours["replaced"]) == len(ours["sds"]) == len(usual["sds"]) > 0
    assert ours["r_hat"] < 1.1
    for name, (_, low, high) in usual["sds"].items():
        assert low < ours["sds"][name][0] < high
    if model == "correlated_slopes":  # The REML estimates of Bates et al. (2015).
        assert [x[0] for x in ours["sds"].values()] == pytest.approx([24.74, 5.92], rel=0.15)
    fits = pd.DataFrame([usual, ours]).assign(model=model, prior=real_models.PRIORS)
    assert "auto_prior" in real_models.tables(fits)
