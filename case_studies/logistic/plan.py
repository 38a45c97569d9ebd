"""Which fits the study makes, and how long each is."""

from collections.abc import Sequence

from case_studies.store import Record

SETS = ("allaml", "colon", "breast")
METHODS = ("MCMC", "VI")
_WIDE = {"chains": 2, "tune": 150, "draws": 300}
_MCMC = {
    "allaml": _WIDE,
    "colon": _WIDE,
    "breast": {"chains": 2, "tune": 500, "draws": 1000},
    "generated": {"chains": 2, "tune": 100, "draws": 150},
}
_VI = {"steps": 2000}

_SPLITS = 20
_FEWER_SPLITS = {
    ("allaml", "MCMC"): {"half-Cauchy": 0, "regularised": 5, "PredCP": 3, "joint": 0, "PredCP, no slab": 0},
    ("allaml", "VI"): {"half-Cauchy": 0, "regularised": 3, "PredCP": 3, "joint": 3, "PredCP, no slab": 0},
    ("colon", "MCMC"): {"half-Cauchy": 2, "joint": 5, "PredCP, no slab": 1},
    ("colon", "VI"): {"PredCP, no slab": 0},
}
"""The cells that are too slow for 20. By VI on allaml, the half-Cauchy overflows the likelihood."""


def jobs(
    names: Sequence[str], priors: Sequence[str], methods: Sequence[str], splits: int | None
) -> list[Record]:
    """Split by split, so that a study that is stopped early has paired cells."""
    return [
        {"data": name, "split": split, "prior": prior, "method": method}
        | (_settings(name, prior) if method == "MCMC" else _VI)
        for split in range(splits or _SPLITS)
        for name in names
        for prior in priors
        for method in methods
        if splits or split < _splits(name, method, prior)
    ]


def _settings(name: str, prior: str) -> Record:
    """On the wide sets a gradient of the joint divergence costs five times as much, so it has one chain."""
    return _MCMC[name] | ({"chains": 1} if prior == "joint" and _MCMC[name] is _WIDE else {})


def _splits(name: str, method: str, prior: str) -> int:
    return 2 if name == "generated" else _FEWER_SPLITS.get((name, method), {}).get(prior, _SPLITS)
