"""How often the checks reject rules that have a property, and rules that lack it. Each run has fresh data.

Run `python -m benchmarks.exchangeability_calibration`.
"""

import argparse
from collections import Counter
from functools import partial

import numpy as np
from rich.progress import track

from predcp import exchangeability
from tests.exchangeability import rules

ROWS = 20
DRAWS = 1000


def simulate(seed, prior_sd=1.0):
    """Data from the rule's own model: μ ~ N(0, prior_sd²) and y ~ N(μ, 1)."""
    rng = np.random.default_rng([ROWS, seed])
    return rng.normal(prior_sd * rng.normal(), 1.0, ROWS)


def verdicts(runs, power, prior_sd):
    rule = partial(rules.sampled_mean, power=power, draws=DRAWS, prior_sd=prior_sd)
    seeds = track(range(runs), f"prior sd {prior_sd}, power {power}", transient=True)
    results = [exchangeability.check(rule, simulate(seed, prior_sd), seed=seed) for seed in seeds]
    floor, order = np.median([(result.noise_floor, result.order_variance) for result in results], axis=0)
    print(
        f"prior sd {prior_sd}, power {power}: median floor {floor:.2g}, due to order {order:.2g}; "
        f"p < 0.05 in {sum(result.p_value < 0.05 for result in results)} of {runs}; "
        f"{dict(Counter(result.verdict for result in results))}"
    )


def properties(runs, name, rule):
    """These use fewer paths than the default, which lowers their power and leaves their level alone."""
    rejected = Counter()
    for seed in track(range(runs), name, transient=True):
        for result in (
            exchangeability.check_cid(rule, simulate(seed)[:4], paths=50, horizon=4, seed=seed),
            exchangeability.check_stationary(rule, paths=100, gap=4, seed=seed),
            exchangeability.check_spreadable(rule, paths=100, gap=4, seed=seed),
        ):
            rejected[result.name] += result.rejected
    print(f"{name}: rejections in {runs} runs: {dict(rejected)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    print(f"A normal mean by {DRAWS} draws, n = {ROWS}, with the default 50 orderings × 4 replicates.")
    for prior_sd in (3.0, 1.0):
        for power in (1.0, 0.7):
            verdicts(runs, power, prior_sd)
    properties(runs // 2, "exact, by 100 draws", rules.sampled_mean)
    properties(runs // 2, "plug-in", rules.plug_in)


if __name__ == "__main__":
    main()
