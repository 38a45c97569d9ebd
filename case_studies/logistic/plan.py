"""Which fits the study makes, and how long each is."""

from collections.abc import Sequence

from case_studies.logistic.models import WITH_SLAB
from case_studies.store import Record

SETS = ("allaml", "colon", "breast")
METHODS = ("MCMC", "VI", "jumps")

_CHAINS = {
    "allaml": (2, 100, 200),
    "colon": (2, 200, 1000),
    "breast": (4, 500, 1000),
    "generated": (2, 100, 150),
    # On these sets a joint step costs seven times as much, and the half-Cauchy takes 15 times as many.
    ("allaml", "joint"): (1, 100, 100),
    ("colon", "joint"): (2, 100, 150),
    ("colon", "half-Cauchy"): (2, 100, 500),
}
"""Chains, warm-up and draws."""
_OTHER_SETTINGS = {
    "VI": {"trial_steps": 300, "steps": 1500},
    "jumps": {"chains": 2, "tune": 50, "draws": 400, "thin": 3},
}

_SPLITS = 20
_FEWER_SPLITS = {
    ("allaml", "MCMC"): {"half-Cauchy": 1, "PredCP, no slab": 0},
    ("colon", "MCMC"): {"half-Cauchy": 2, "PredCP, no slab": 2},
}


def jobs(
    names: Sequence[str], priors: Sequence[str], methods: Sequence[str], splits: int | None
) -> list[Record]:
    """Split by split, so that the priors take turns, and a study that is stopped early has paired cells."""
    return [
        {"data": name, "split": split, "prior": prior, "method": method} | _settings(name, prior, method)
        for split in range(splits or _SPLITS)
        for name in names
        for prior in priors
        for method in methods
        if method != "jumps" or prior in WITH_SLAB
        if splits or split < _splits(name, method, prior)
    ]


def _settings(name: str, prior: str, method: str) -> Record:
    if method in _OTHER_SETTINGS:
        return _OTHER_SETTINGS[method]
    return dict(zip(("chains", "tune", "draws"), _CHAINS.get((name, prior), _CHAINS[name]), strict=True))


def _splits(name: str, method: str, prior: str) -> int:
    return 2 if name == "generated" else _FEWER_SPLITS.get((name, method), {}).get(prior, _SPLITS)
