"""Fit every prior to one split of one set."""

import time
import zlib

import numpy as np

from case_studies.comparison import protocol, sets
from case_studies.comparison.design import Design, design
from case_studies.comparison.posterior import Posterior, Prior
from case_studies.comparison.priors import Priors
from case_studies.comparison.sampling import runs
from case_studies.comparison.score import log_densities, score
from case_studies.store import Record


def fit(job: Record) -> Record:
    data = sets.load(job["set"])
    split = design(data, *protocol.divide(len(data.y), job["rows"], job["split"]))
    priors, found = Priors(split), dict[str, Record]()
    for name, prior in protocol.PRIORS.items():
        if name == protocol.ON_SDS and not len(data.groups):
            found[name] = found["Bambi"] | {"seconds": 0}
        else:
            found[name] = _fit(split, prior(priors), zlib.crc32(f"{job} {name}".encode()))
    return {"fits": [{"prior": name} | x for name, x in found.items()]}


def _fit(split: Design, prior: Prior, seed: int) -> Record:
    start = time.process_time()
    tries = runs(Posterior(split, prior), seed)
    densities = log_densities(split, tries[-1].draws)
    return {
        "score": score(densities),
        "by_chain": [score(x[None]) for x in densities],
        "floored": int(np.sum(densities.max(axis=0) < protocol.FLOOR)),
        "divergent": tries[0].divergent.mean(),
        "refitted": len(tries) > 1,
        "stuck": tries[-1].is_stuck,
        "seconds": time.process_time() - start,
    }
