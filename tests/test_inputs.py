"""Data as people hold it gives one answer, and bad input gives an error that names the argument."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import sparse

import predcp
from predcp import GLM, Prior

X = np.array([[1.0, 0, 3], [0, 1, 0], [2, 1, 5], [0, 0, 0]])
FRAME = pd.DataFrame(X, columns=["a", "b", "c"], index=[9, 9, 2, 0])
OFFSET = [0.0, -1, 2, 1]
DUPLICATES = sparse.csr_matrix(
    ([0.5, 0.5, 3, 1, 2, 1, 5], [0, 0, 2, 1, 0, 1, 2], [0, 3, 4, 7, 7]), shape=(4, 3)
)


def logpdf(X, **arguments):
    return Prior(GLM(X, "poisson", **{"offset": OFFSET} | arguments), on="sd").logpdf([0.01, 0.4])


@pytest.mark.parametrize(
    "held",
    [
        X.tolist(),
        X.astype("int8"),
        X.astype("float32"),
        X.astype(object),
        np.ma.masked_invalid(X),
        FRAME,
        FRAME.astype({"a": "Int64", "b": "boolean", "c": "Float32"}),
        FRAME.astype({"a": object, "b": bool}),
        FRAME.astype(pd.SparseDtype(float, 0)),
        sparse.csr_matrix(X),
        sparse.coo_array(X.astype(int)),
        DUPLICATES,
        pt.as_tensor(X),
        pytensor.shared(X / 2) * 2,
    ],
    ids=lambda held: type(held).__name__,
)
def test_designs(held):
    np.testing.assert_allclose(logpdf(held), logpdf(X), rtol=1e-13)


def test_vectors_are_read_by_position():
    series = pd.Series(OFFSET, index=[3, 2, 1, 0]).astype("Int64")
    mask = pd.Series([True, False, True, True], dtype="boolean")
    expected = logpdf(X[[0, 2, 3]], offset=[0, 2, 1])
    np.testing.assert_allclose(logpdf(FRAME, offset=series, weights=mask), expected, rtol=1e-13)


def test_small_integers_do_not_overflow_and_a_vector_is_a_column():
    np.testing.assert_allclose(logpdf((X[:, 2] * 20).astype("int8")), logpdf(X[:, 2:], scales=20), rtol=1e-12)


def test_later_changes_to_the_arrays_do_not_reach_the_reference():
    v, offset = np.ones(3), np.zeros(3)
    ref = GLM.from_variance(v, "poisson", offset=offset)
    v[:], offset[:] = 9, 3
    assert Prior(ref, on="sd").median() == pytest.approx(Prior(GLM([1], "poisson"), on="sd").median())


def test_letter_case_does_not_matter():
    assert Prior(GLM(X, "Bernoulli"), on="sd").median() == Prior(GLM(X, "bernoulli"), on="sd").median()


def test_a_sparse_design_is_never_made_dense():
    X = sparse.random_array((20_000, 5_000), density=2e-4, rng=0)  # 800 MB if dense
    tracemalloc.start()
    Prior(GLM(X, "poisson"), on="sd")
    with pm.Model():
        predcp.horseshoe("beta", X, "poisson")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6


def in_model(build):
    with pm.Model(coords={"five": range(5)}):
        return build()


def with_prior(kappa_prior, family="bernoulli"):
    return predcp.PredCP.dist(GLM(X, family), on="sd", kappa_prior=kappa_prior)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: GLM([[1, np.nan]], "poisson"), "X has missing, NaN or infinite"),
        (lambda: GLM([[1, None]], "poisson"), "X has missing"),
        (lambda: GLM(FRAME.astype("Int64").replace(5, pd.NA), "poisson"), "X has missing"),
        (lambda: GLM(np.ma.masked_equal(X, 5), "poisson"), "X has missing"),
        (lambda: GLM(sparse.csr_matrix([[np.inf]]), "poisson"), "X has missing"),
        (lambda: GLM(pytensor.shared(X * np.nan), "poisson"), "X has missing"),
        (lambda: GLM(X, "poisson", offset=np.inf), "offset has missing"),
        (lambda: GLM(FRAME.assign(town="1"), "poisson"), "X's column 'town' .*text.*get_dummies"),
        (lambda: GLM(FRAME.astype({"b": "category"}), "poisson"), "X's column 'b' is categorical"),
        (lambda: GLM([["1", "2"]], "poisson"), "X must hold real numbers"),
        (lambda: GLM(X + 1j, "poisson"), "X must hold real numbers"),
        (lambda: GLM(sparse.csr_matrix(X + 1j), "poisson"), "X must hold real numbers"),
        (lambda: GLM([[1, 2], [3]], "poisson"), "X is ragged"),
        (lambda: GLM(np.ones((2, 2, 2)), "poisson"), "X must be a matrix"),
        (lambda: GLM(X[:0], "poisson"), "X has no rows"),
        (lambda: GLM(X[:, :0], "poisson"), "X has no columns"),
        (lambda: GLM.from_variance([], "poisson"), "v is empty"),
        (lambda: GLM(0 * X, "poisson"), "X .* is all zero"),
        (lambda: GLM(X, "poisson", scales=0), "scales.* is all zero"),
        (lambda: GLM(0 * X, "poisson", scales=pt.dvector()), "X .* is all zero"),
        (lambda: GLM.from_variance(0, "poisson"), "v is all zero"),
        (lambda: GLM(X, "poisson", weights=[0, 0, 0, 1]), "weights is all zero in the rows"),
        (lambda: GLM(X * 1e200, "poisson"), "X .* too large"),
        (lambda: GLM(X, "poisson", offset=[1, 2]), "offset has length 2, but there are 4 rows"),
        (lambda: GLM(X, "poisson", offset=np.zeros((4, 1))), "offset must be a number or a vector"),
        (lambda: GLM(X, "poisson", scales=[1, 2]), "scales has length 2, but there are 3 columns"),
        (lambda: GLM(X, "normal", sigma=[1, 2]), "sigma has length 2"),
        (
            lambda: in_model(lambda: GLM(X, "poisson", offset=pm.Normal("a", dims="five"))),
            "offset has length 5",
        ),
        (lambda: GLM(X, "poisson", scales=[1, -1, 1]), "scales must be non-negative"),
        (lambda: GLM(X, "poisson", weights=[1, -1, 1, 1]), "weights must be non-negative"),
        (lambda: GLM.from_variance(-1, "poisson"), "v must be non-negative"),
        (lambda: GLM(X, "logistic"), "family must be one of 'normal', 'bernoulli', .*'negative_binomial'"),
        (lambda: GLM(X, "normal"), "needs sigma"),
        (lambda: GLM(X, "binomial"), "needs trials"),
        (lambda: GLM(X, "gamma"), "needs alpha"),
        (lambda: GLM(X, "poisson", alpha=2), "poisson family has no alpha"),
        (lambda: GLM(X, "normal", sigma=0), "sigma must be positive"),
        (lambda: GLM(X, "binomial", trials=2.5), "trials must be whole"),
        (lambda: GLM(X, "binomial", trials=0), "trials is all zero"),
        (lambda: Prior(X, on="sd"), "ref must be a reference"),
        (lambda: Prior(GLM(X, "poisson")), "'on'"),
        (lambda: Prior(GLM(X, "poisson"), on="tau"), "on must be one of 'sd', 'variance', 'precision'"),
        (lambda: Prior(GLM(X, "poisson"), on="sd", divergence="js"), "divergence must be one of 'kl'"),
        (
            lambda: in_model(lambda: Prior(GLM(X, "poisson", offset=pm.Normal("a")), on="sd")),
            "ref .*random.*PredCP",
        ),
        (
            lambda: in_model(lambda: Prior(GLM(X, "gamma", alpha=2, offset=pm.Normal("a")), on="sd")),
            "ref .*random",
        ),
        (lambda: predcp.R2(0, 1), "R2's a"),
        (lambda: predcp.R2(1, np.nan), "R2's b"),
        (lambda: predcp.Tail(1, 1), "Tail's prob"),
        (lambda: predcp.LogCauchy("0", 1), "LogCauchy's loc must be a plain number"),
        (lambda: with_prior(predcp.Tail(0.6, 0.1)), "ceiling of 0.51986"),
        (
            lambda: in_model(lambda: predcp.horseshoe("b", X, "bernoulli", kappa_prior=predcp.Tail(1, 0.1))),
            "0.51986",
        ),
        (lambda: with_prior(0.5), "kappa_prior must be a prior"),
        (lambda: with_prior(pm.Normal.dist(10, 0.1)), "kappa_prior .* negative values"),
        (lambda: with_prior(pm.Uniform.dist(-1e-6, 1)), "kappa_prior .* negative values"),
        (lambda: with_prior(pm.Poisson.dist(1)), "kappa_prior must be one continuous scalar"),
        (lambda: with_prior(pm.Exponential.dist([1, 2])), "kappa_prior must be one continuous scalar"),
        (lambda: with_prior(pm.HalfFlat.dist()), "kappa_prior .* improper"),
        (lambda: with_prior(pm.Exponential.dist(-1)), "kappa_prior .* invalid parameters"),
        (lambda: with_prior(pm.Exponential.dist(pm.Exponential.dist(1))), "kappa_prior .* not a named"),
        (lambda: with_prior(pm.Censored.dist(pm.Exponential.dist(1), None, 2)), "kappa_prior .* point mass"),
        (
            lambda: with_prior(
                pm.Mixture.dist([0.5, 0.5], [pm.Censored.dist(pm.Normal.dist(), 0, None)] * 2), "poisson"
            ),
            "kappa_prior .* point mass",
        ),
        (lambda: with_prior(pm.Pareto.dist(2, 1)), "kappa_prior .* no mass below the ceiling"),
        (lambda: with_prior(pm.Rice.dist(1, 1)), "kappa_prior: PyMC has no logcdf"),
        (
            lambda: in_model(lambda: with_prior(pm.Exponential("k", 1))),
            "kappa_prior is the model variable 'k'",
        ),
        (lambda: Prior(GLM(X, "bernoulli"), on="sd").from_kappa(0.6), "k must lie between 0 and 0.5198"),
        (lambda: Prior(GLM(X, "bernoulli"), on="sd").kappa(-1), "x is a sd and cannot be negative"),
        (lambda: Prior(GLM(X, "bernoulli"), on="sd").interval(90), "confidence must be between 0 and 1"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


@pytest.mark.parametrize("hold", [pd.Categorical, pd.CategoricalIndex, partial(pd.Series, dtype="category")])
def test_labels_that_are_read_as_numbers_give_a_warning(hold):
    with pytest.warns(UserWarning, match="X is categorical.*get_dummies") as caught:
        np.testing.assert_allclose(logpdf(hold([3, 0, 5, 0])), logpdf(X[:, 2]))
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="offset is categorical"):
        logpdf(X, offset=hold(OFFSET))


@pytest.mark.parametrize("df", [1, 4])
def test_a_slab_df_with_no_slab_gives_a_warning(df):
    with pytest.warns(UserWarning, match="slab_df is ignored.*slab_scale"):
        in_model(lambda: predcp.horseshoe("b", X, "poisson", slab_df=df))


def test_parameters_may_be_none_but_not_misspelt():
    np.testing.assert_array_equal(logpdf(X, sigma=None, trials=None, alpha=None), logpdf(X))
    with pytest.raises(TypeError, match="unexpected keyword argument 'ofset'"):
        logpdf(X, ofset=None)
