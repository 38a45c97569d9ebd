"""The prior is about predictions, so no recoding of the design changes it, and it looks like the data."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from scipy.interpolate import BSpline

from predcp._backend.graphs import interpreted
from tests.regression.tools import DOSE, DUMMIES, LEVEL, YEAR, N, Y, log_prior, normal, with_all

pytestmark = pytest.mark.usefixtures("rough_table")
ONES = np.ones((N, 1))


def as_vector(blocks):
    return np.hstack(blocks) @ pm.Normal("b0", shape=sum(x.shape[1] for x in blocks))


def as_variables(blocks):
    return sum(x @ pm.Normal(f"b{i}", shape=x.shape[1]) for i, x in enumerate(blocks))


def density_of_predictions(blocks, form, eta, y=Y, unit=1.0):
    """This is the prior density of the predictor, in the space that the columns span."""
    X, model = np.hstack(blocks), with_all(lambda: normal(form(blocks), y))
    sizes = np.linalg.norm(X, axis=0)
    Q, R = np.linalg.qr(X / sizes)
    beta = np.linalg.solve(R, Q.T @ eta) / sizes
    names = sorted(x.name for x in model.free_RVs if x.name.startswith("b"))
    point = dict(zip(names, np.split(beta, np.cumsum([model[x].type.shape[0] for x in names])), strict=False))
    log_volume = np.log(abs(R.diagonal()) * sizes / unit).sum()
    return log_prior(model, names, coefficients_sd=9 * unit, **point) - log_volume


def design(year, dose, reference):
    dummies, year, dose = np.delete(DUMMIES, reference, axis=1), year[:, None], dose[:, None]
    return [ONES, year, dose, dummies, year * dose, dose**2, dummies * dose]


UNITS = st.floats(-6, 6).map(lambda x: 10**x)


@pytest.mark.parametrize("form", [as_vector, as_variables])
@settings(max_examples=4)
@given(UNITS, UNITS, UNITS, st.floats(-50, 50), st.integers(0, 3), st.permutations(range(7)))
def test_units_origins_reference_levels_and_order(form, of_y, of_year, of_dose, origin, reference, order):
    usual = design(YEAR - 2010, DOSE, 0)
    eta = np.hstack(usual) @ np.linalg.lstsq(np.hstack(usual), Y)[0]
    other = design(-of_year * (YEAR + 10 * origin), of_dose * (DOSE + origin), reference)
    found = density_of_predictions(
        [other[i] for i in order], form, of_y * (eta + origin), of_y * (Y + origin), of_y
    )
    assert found == pytest.approx(density_of_predictions(usual, as_vector, eta), abs=1e-4)


def test_an_index_is_an_intercept_and_a_factor():
    eta = np.array([60, 75, 64, 90])[LEVEL] + 2 * DOSE
    new = with_all(lambda: normal(pm.Normal("a", shape=4)[LEVEL] + pm.Normal("b") * DOSE))
    found = log_prior(new, ["a", "b"], a=[60, 75, 64, 90], b=2.0, coefficients_sd=9.0)
    found -= np.linalg.slogdet((X := np.column_stack([DUMMIES, DOSE])).T @ X)[1] / 2
    expected = density_of_predictions([ONES, DUMMIES[:, 1:], DOSE[:, None]], as_variables, eta)
    assert found == pytest.approx(expected)


def test_a_spline_is_one_term_however_many_columns_it_has():
    for count in 4, 9:
        knots = np.pad(np.quantile(YEAR, np.linspace(0, 1, count)), 3, "edge")
        B = BSpline.design_matrix(YEAR, knots, 3).toarray()
        table = with_all(lambda B=B: normal(as_variables([B, DOSE[:, None]])))
        found = log_prior(table, ["b1"], b1=[0.0], coefficients_sd=9.0)
        # The other term is a Student-t with half the variance, and this is its density at zero.
        assert np.exp(found) == pytest.approx(2 / np.pi / (9 / 2**0.5 / DOSE.std()))


def prior_predictive(model, name="y", count=400):
    draw = interpreted([], [model[name]])
    return np.array([draw()[0] for _ in range(count)])


@pytest.mark.parametrize("terms", [1, pytest.param(300, marks=pytest.mark.slow)])
def test_the_prior_predictive_has_the_spread_of_y(terms):
    X = np.random.default_rng(0).lognormal(size=(N, terms)) + 100
    y = prior_predictive(with_all(lambda: normal(as_variables([ONES, X]))))
    low, median, high = (np.quantile(y, [0.005, 0.5, 0.995]) - Y.mean()) / Y.std()
    assert 4 < high - low < 30
    assert abs(median) < 0.3

    def binary():
        eta = pm.Deterministic("eta", as_variables([ONES, X]))
        pm.Bernoulli("y", logit_p=eta, observed=np.median(Y) < Y)

    assert 0.01 < np.mean(abs(prior_predictive(with_all(binary), "eta")) > special.logit(0.99)) < 0.1


def saturating():
    effect = pm.HalfNormal("b", 100) * pt.tanh(pm.Gamma("rate", 3, 10) * DOSE)
    normal(pm.Normal("a") + effect + 500 * pt.exp(pm.Normal("k", 0, 0.01) * (YEAR - 2010)))


@pytest.mark.parametrize(
    "build",
    [
        saturating,
        lambda: pm.Normal("y", pm.Normal("a"), pt.exp(pm.Normal("s") + pm.Normal("t") * YEAR), observed=Y),
        lambda: normal(
            pm.HalfNormal("a") + pm.ZeroSumNormal("w", shape=4)[LEVEL] + 1e4 + pm.Flat("b") * DOSE, Y + 1e4
        ),
    ],
)
def test_so_it_has_where_the_model_is_less_plain(build):
    new = with_all(build)
    y = new.rvs_to_values[new["y"]].data
    low, median, high = (np.quantile(prior_predictive(new), [0.005, 0.5, 0.995]) - y.mean()) / y.std()
    assert 4 < high - low < 30
    assert abs(median) < 0.3
