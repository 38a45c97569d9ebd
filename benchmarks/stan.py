"""A gradient of the Stan horseshoe against one with a half-Cauchy scale: `python -m benchmarks.stan`."""

import argparse
import re
import resource
from pathlib import Path

import numpy as np

import predcp
from case_studies.datasets import add_data_argument, microarray

PROGRAM = Path(__file__).parents[1] / "stan_models" / "horseshoe_logistic.stan"


def half_cauchy(program: str) -> str:
    """The same program without PredCP, and so without v."""
    for pattern, replacement in [
        (r".*(vector\[N\] v =|real kappa =).*\n", ""),
        (r"total_sd / sqrt\(mean\(v\)\)", "total_sd"),
        (r"predcp_bernoulli_logit_lpdf\(.*\)", "cauchy_lpdf(sd_global | 0, 1)"),
        (r"- 0.5 \* log\(mean\(v\)\)", ""),
    ]:
        program, found = re.subn(pattern, replacement, program)
        assert found, pattern
    return program


def seconds_per_gradient(model, data: dict) -> float:
    """Steps too small to turn back make every tree full, so each draw is 1,023 gradients."""
    options = {"iter_warmup": 0, "adapt_engaged": False, "step_size": 1e-6, "show_progress": False}
    costs = []
    for draws in (1, 9):  # The difference leaves out reading the data.
        start = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        fit = model.sample(data, chains=1, iter_sampling=draws, inits=0.5, seed=1, **options)
        seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - start
        costs.append([seconds, fit.method_variables()["n_leapfrog__"].sum()])
    return float(np.divide(*np.diff(costs, axis=0)[0]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    X, y = microarray("colon", parser.parse_args().data)
    data = {"N": len(X), "D": X.shape[1], "X": X, "y": y.astype(int), "slab_scale": 2, "slab_df": 4}
    rival = Path("output/half_cauchy.stan")
    rival.parent.mkdir(exist_ok=True)
    rival.write_text(half_cauchy(PROGRAM.read_text(encoding="utf-8")), encoding="utf-8")
    models = [predcp.stan.compile(path) for path in (PROGRAM, rival)]
    ours, theirs = np.median(
        [[seconds_per_gradient(model, data) for model in models] for _ in range(5)], axis=0
    )
    print(f"Stan horseshoe gradient, colon: {ours / theirs:.2f}× ({theirs * 1e6:.0f} µs)")
