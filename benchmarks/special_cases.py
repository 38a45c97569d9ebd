"""What a whole horseshoe fit would cost without each special case: `python -m benchmarks.special_cases`.

A fit is compiling with warm caches, and then four chains of 2,000 iterations. Their number of steps, and each
variant's CPU time for a step, come from pairs of shorter chains, run at once; the variants take turns.
"""

import argparse
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
import nutpie

from case_studies.datasets import add_data_argument
from case_studies.logistic.models import build
from case_studies.logistic.splits import load

_WITHOUT = {
    "nothing": nullcontext(),
    "one_pass": patch("predcp._reference.design.Squares", lambda: np.square),
}
_ITERATIONS = {"breast": 2000, "colon": 100, "allaml": 20}
_SEEDS = 8


def compare(name: str, folder: Path) -> None:
    data, models, compiling = load(name, 0, folder), {}, {}
    for case in [*_WITHOUT] * 3:
        start = time.process_time()
        with _WITHOUT[case]:
            models[case] = nutpie.compile_pymc_model(build("PredCP", data.X, data.y))
        compiling[case] = min(compiling.get(case, np.inf), time.process_time() - start)
    seconds, steps, half = (
        np.zeros((len(models), _SEEDS)),
        np.zeros((len(models), _SEEDS)),
        _ITERATIONS[name] // 2,
    )
    for seed in range(_SEEDS):
        for i, model in enumerate(models.values()):
            start = time.process_time()
            fit = nutpie.sample(
                model,
                draws=half,
                tune=half,
                chains=2,
                cores=2,
                seed=seed,
                target_accept=0.95,
                progress_bar=False,
            )
            seconds[i, seed] = time.process_time() - start
            steps[i, seed] = fit.sample_stats.n_steps.sum() + fit.warmup_sample_stats.n_steps.sum()
    whole = (
        np.array([*compiling.values()])[:, None] + seconds / steps * steps.mean() * 4000 / _ITERATIONS[name]
    )
    for case, ratios in zip(list(models)[1:], whole[1:] / whole[0], strict=True):
        print(
            f"{name}, without {case}: {ratios.mean():.2f} ± {ratios.std(ddof=1) / _SEEDS**0.5:.2f}×",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    for name in _ITERATIONS:
        compare(name, parser.parse_args().data)
