"""The cost of the prior: `python -m benchmarks.core`."""

import time
import tracemalloc

import numpy as np
import pymc as pm
from scipy import sparse, stats

import predcp
from benchmarks.timing import gradient, side_by_side


def alone(reference: predcp.GLM) -> pm.Model:
    with pm.Model() as model:
        predcp.PredCP("sd", reference, on="sd")
    return model


def fixed_reference() -> None:
    rng = np.random.default_rng(0)
    X, offsets = rng.normal(size=(10**6, 10)), rng.normal(size=10**6)
    for family, nuisance in [("bernoulli", {}), ("poisson", {}), ("negative_binomial", {"alpha": 2})]:
        for label, offset in [("one offset", np.full(10**6, -1.0)), ("offsets by row", offsets)]:
            start = time.perf_counter()
            large = alone(predcp.GLM(X, family, offset=offset, **nuisance))
            built = time.perf_counter() - start
            small = alone(predcp.GLM(X[:100], family, offset=offset[:100], **nuisance))
            ratio = np.divide(*side_by_side(gradient(large), gradient(small), number=500))
            print(
                f"10⁶ × 10, {family}, {label}: built in {built:.2f} s, gradient {ratio:.2f}× that of 100 rows"
            )


def spread_offsets() -> None:
    """One column spreads v most widely. The peer is the same reference with one offset."""
    rng = np.random.default_rng(0)
    X, offsets = rng.normal(size=(10**6, 1)), rng.normal(0, 3, 10**6)
    for family in ("poisson", "bernoulli", "negative_binomial", "bernoulli_probit", "bernoulli_cloglog"):
        parameters, seconds = {"alpha": 2} if family == "negative_binomial" else {}, []
        for offset in (offsets, -1.0):
            start = time.perf_counter()
            predcp.Prior(predcp.GLM(X, family, offset=offset, **parameters), on="sd").median()
            seconds.append(time.perf_counter() - start)
        print(
            f"10⁶ × 1, {family}, offsets of sd 3: first use in {seconds[0]:.2f} s, "
            f"{seconds[0] / seconds[1]:.1f}× that with one offset"
        )


def sparse_design() -> None:
    X = sparse.random_array((10**6, 10**4), density=5e-4, format="csr", rng=0)
    stored = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    tracemalloc.start()
    start = time.perf_counter()
    alone(predcp.GLM(X, "bernoulli"))
    built, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"sparse 10⁶ × 10⁴: built in {built:.2f} s, peak {peak / 1e6:.0f} MB, {peak / stored:.1f}× its size"
    )


def draws() -> None:
    prior = predcp.Prior(predcp.GLM(np.random.default_rng(0).normal(size=(500, 10)), "bernoulli"), on="sd")
    uniform = np.random.default_rng(0).random(10**5)
    ours, theirs = side_by_side(
        lambda: prior.rvs(10**5, 0), lambda: stats.beta.ppf(uniform, 0.5, 0.5), number=1, rounds=7
    )
    print(f"10⁵ draws: {ours:.2f} s, {ours / theirs:.1f}× SciPy's beta quantiles")


if __name__ == "__main__":
    fixed_reference()
    spread_offsets()
    sparse_design()
    draws()
