"""One job: train with one setting under several seeds, and score on classes that training never saw."""

import numpy as np

from case_studies.few_shot import images, training
from case_studies.few_shot.images import Split
from case_studies.few_shot.network import MODULES
from case_studies.few_shot.priors import ModulePriors
from case_studies.few_shot.settings import Settings
from case_studies.store import Record

QUERIES, EPISODES_AT_ONCE = 5, 50


def fit(split: Split, job: Record) -> Record:
    """Every result is by seed. A seed has its own episodes, which all settings share."""
    seen, unseen = {"validation": (split.tuning, split.validation), "test": (split.train, split.test)}[
        job["on"]
    ]
    settings = Settings(**job["settings"])
    learners, priors = training.train(seen, settings, job["shots"], job["steps"], job["seeds"])
    rngs, scores = [np.random.default_rng([seed, 1]) for seed in job["seeds"]], []
    for _ in range(job["episodes"] // EPISODES_AT_ONCE):
        tasks = training.stack(
            [images.episodes(unseen, EPISODES_AT_ONCE, job["shots"], QUERIES, rng) for rng in rngs]
        )
        scores.append(training.accuracies(learners, tasks, training.Rule.of(settings)))
    sds = {module: np.exp(np.asarray(learners["log_sd"][module])) for module in MODULES}
    result = {"accuracy": 100 * np.mean(scores, axis=(0, 2), dtype=float), "sd": sds}
    return result | (_last_priors(priors) if settings.method == "PredCP" else {})


def _last_priors(priors: list[ModulePriors]) -> Record:
    return {
        "cuts": {module: [prior.cuts[module] for prior in priors] for module in MODULES},
        "prior_median": {module: [prior.predcp[module].median() for prior in priors] for module in MODULES},
    }
