"""The cost of a prior for a BYM2 model of 10⁴ areas: `python -m benchmarks.icar`.

`pm.ICAR` takes only a dense W, and keeps it as 64-bit integers, so the model holds 800 MB before this package
sees it. Each step therefore runs in a process of its own, and its memory is how far that process grows.
"""

import argparse
import logging
import multiprocessing
import resource
import time
from collections.abc import Callable

import numpy as np
import pymc as pm
from scipy import sparse

import predcp

_ISLANDS = [(10, 10), (5, 8), (5, 8), (2, 5), *[(1, 1)] * 10]
"""Their rows and columns: 200 areas, of which ten have no neighbour."""


def grid(rows: int, columns: int) -> sparse.csr_array:
    down, across = (sparse.eye_array(n, k=1, dtype="int8") for n in (rows, columns))
    half = sparse.kronsum(across, down, format="csr")
    return half + half.T


def bym2(W: np.ndarray) -> pm.Model:
    rng, areas = np.random.default_rng(0), len(W)
    x, expected = rng.normal(size=areas), rng.uniform(3, 30, areas)
    cases = rng.poisson(expected * np.exp(0.2 * x + 0.3 * np.sin(np.arange(areas) / 500)))
    with pm.Model() as model:
        rho = pm.Beta("rho", 0.5, 0.5)
        mixed = (1 - rho) ** 0.5 * pm.Normal("theta", shape=areas) + rho**0.5 * pm.ICAR("phi", W=W)
        eta = pm.Normal("intercept") + pm.Normal("slope") * x + pm.HalfNormal("sigma") * mixed
        pm.Poisson("cases", expected * pm.math.exp(eta), observed=cases)
    return model


def measure(label: str, call: Callable[[], object]) -> None:
    """On Linux, a forked process starts with a peak that equals its present size."""

    def run() -> None:
        before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
        call()
        seconds, after = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f"{label}: {seconds:.1f} s, {(after - before) * 1024 / 1e6:.0f} MB", flush=True)

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=98, help="of the mainland, which has 100 columns")
    shapes = [(parser.parse_args().rows, 100), *_ISLANDS]
    logging.getLogger("pymc").setLevel(logging.WARNING)
    W = sparse.block_diag([grid(*shape) for shape in shapes]).toarray()
    print(f"{len(W):,} areas on {len(shapes)} islands", flush=True)
    measure("PyMC, to build the model", lambda: bym2(W))
    model = bym2(W)
    measure("PyMC, to copy it", lambda: pm.model.fgraph.clone_model(model))
    measure("replace_prior", lambda: predcp.replace_prior(model, "sigma"))
    measure("auto_prior, without coordinates", lambda: predcp.auto_prior(model, reparameterize=False))
    measure("auto_prior", lambda: predcp.auto_prior(model))


if __name__ == "__main__":
    main()
