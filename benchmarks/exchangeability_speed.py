"""The speed of the exchangeability checker, each figure beside a peer from the same run.

Run `OMP_NUM_THREADS=1 python -m benchmarks.exchangeability_speed`, on an idle machine.
"""

import argparse
import logging
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pymc as pm

from case_studies.exchangeability import gaussian_process, linear_model, task
from predcp import exchangeability
from tests.exchangeability import rules

ROWS = 100
CHAIN = {"draws": 1000, "tune": 400}


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def refit():
    """Both run one chain of nutpie. Only the rule's time includes its prediction."""
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    y, X = linear_model.simulate(np.random.default_rng(0), ROWS)
    rule = exchangeability.from_pymc(linear_model.model(y, X), X, **CHAIN)

    def ours(n):
        rule(X[:n], y[:n], X[n : n + 1], n).logpdf(y[n])

    def peer(n):
        options = {"progressbar": False, "compute_convergence_checks": False, "random_seed": n}
        pm.sample(model=linear_model.model(y[:n], X[:n]), chains=1, **CHAIN, **options)

    first = [seconds(partial(fit, 5)) for fit in (ours, peer)]
    times = [[seconds(partial(fit, n)) for fit in (ours, peer)] for n in range(10, ROWS, 10)]
    fast, slow = np.median(times, axis=0)
    print(f"refit: {fast:.3f} s, against {slow:.2f} s for pm.sample: {slow / fast:.0f}×")
    print(f"  the first fit, which compiles: {first[0]:.1f} s, against {first[1]:.1f} s")


def overhead():
    """The peer is a bare loop over the same number of steps."""
    y, X = linear_model.simulate(np.random.default_rng(0), ROWS)
    answer, steps = rules.Normal(0.0, 1.0), 50 * 5 * ROWS

    def rule(X_past, y_past, X_next, seed):
        return answer

    def bare(values):
        for step in range(steps):
            rule(None, y, None, 0).logpdf(values[step % ROWS])

    for name, features, values in [("without features", None, y), ("with features", X, y[:, None])]:
        checked = partial(exchangeability.check, rule, y, features, seed=0)
        times = [(seconds(checked), seconds(partial(bare, values))) for _ in range(5)]
        whole, loop = np.median(times, axis=0) * 1e6 / steps
        print(
            f"overhead {name}: {whole - loop:.1f} µs a step ({whole:.1f}, against {loop:.1f} for a bare loop)"
        )


def workers():
    """Each time includes starting the pool."""
    y, X = task.simulate(np.random.default_rng(0))
    checked = partial(
        exchangeability.check, gaussian_process.fitted, y, X, permutations=11, replicates=1, seed=0
    )

    def in_pool():
        with ProcessPoolExecutor(2) as executor:
            checked(executor=executor)

    times = np.array([(seconds(checked), seconds(in_pool)) for _ in range(3)])
    ratios = ", ".join(f"{ratio:.2f}×" for ratio in times[:, 0] / times[:, 1])
    print("two workers: {1:.1f} s, against {0:.1f} s serially:".format(*np.median(times, axis=0)), ratios)


def main():
    parts = {"workers": workers, "overhead": overhead, "refit": refit}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for name in [only] if only else parts:
        print(f"[load {os.getloadavg()[0]:.2f} on {os.cpu_count()} cores]")
        parts[name]()


if __name__ == "__main__":
    main()
