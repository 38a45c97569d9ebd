"""One job: train with one setting and one seed, and score on classes that training never saw."""

import numpy as np

from case_studies.few_shot import images, training
from case_studies.few_shot.images import Split
from case_studies.few_shot.network import MODULES
from case_studies.few_shot.settings import Settings
from case_studies.store import Record

QUERIES, EPISODES_AT_ONCE = 5, 50


def fit(split: Split, job: Record) -> Record:
    """A seed has its own episodes, which all settings share."""
    seen, unseen = (split.train, split.test) if job["on"] == "test" else (split.tuning, split.validation)
    settings, shots = Settings(**job["settings"]), job["shots"]
    learner, priors = training.train(seen, settings, shots, job["filters"], job["steps"], job["seed"])
    rng, rule = np.random.default_rng([job["seed"], 1]), training.Rule.of(settings)
    scores = [
        training.accuracies(learner, images.episodes(unseen, EPISODES_AT_ONCE, shots, QUERIES, rng), rule)
        for _ in range(job["episodes"] // EPISODES_AT_ONCE)
    ]
    result = {
        "accuracy": 100 * np.mean(scores, dtype=float),
        "sd": {module: np.exp(float(learner["log_sd"][module])) for module in MODULES},
    }
    if priors.predcp:
        result["cuts"] = priors.cuts
        result["prior_median"] = {module: priors.predcp[module].median() for module in MODULES}
    return result
