"""The priors on each module's sd, as tables, so that one compiled training step serves them all."""

import warnings
from functools import partial

import jax
import numpy as np
from scipy import stats

import predcp
from case_studies.few_shot import network
from case_studies.few_shot.network import MODULES, Weights
from case_studies.few_shot.settings import Settings
from predcp.nn import TaskPrior

LOG_SDS = np.linspace(-12, 8, 1001)
_DRAWS, _SMALL_SD = 16, 1e-6
_KAPPA_PRIORS = {"default": None, "R2(2, 0.5)": predcp.R2(2, 0.5), "LogCauchy": predcp.LogCauchy()}


class ModulePriors:
    """The priors of one training run. PredCP measures κ on the images `rows`."""

    def __init__(self, settings: Settings, rows: np.ndarray, seed: int) -> None:
        self.settings, self.rows, self.seed = settings, rows, seed
        self.predcp: TaskPrior | None = None
        self.cuts = dict.fromkeys(MODULES, 0)

    def refresh(self, phi: Weights) -> None:
        """Estimate PredCP's curves around these weights, and count those that are not monotone."""
        if self.settings.method != "PredCP":
            return
        # The estimate makes thousands of small calls, each of which would wait for its turn on a GPU.
        with jax.default_device(jax.devices("cpu")[0]), warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", ".*is not monotone")
            self.predcp = self.predcp.refresh(phi) if self.predcp else self._first(phi)
        for module in MODULES:
            self.cuts[module] += any(f"{module!r} is not monotone" in str(x.message) for x in caught)

    def slopes(self) -> dict[str, np.ndarray]:
        """For each module, the slope in log sd of the log density that training climbs, at `LOG_SDS`."""
        jacobian = LOG_SDS if self.settings.mode_on == "log sd" else 0
        return {module: np.gradient(self._logpdf(module) + jacobian, LOG_SDS) for module in MODULES}

    def _first(self, phi: Weights) -> TaskPrior:
        predict, prior = partial(network.logits, images=self.rows), _KAPPA_PRIORS[self.settings.kappa_prior]
        return TaskPrior(
            predict, phi, "categorical", on="sd", kappa_prior=prior, draws=_DRAWS, seed=self.seed
        )

    def _logpdf(self, module: str) -> np.ndarray:
        sds = np.exp(LOG_SDS)
        if self.settings.method == "shrinkage":
            return stats.halfcauchy.logpdf(sds)
        if self.predcp is None:
            return np.zeros_like(sds)
        if self.settings.curve == "tangent":  # With κ = c·sd², the default prior on κ gives a half-Cauchy.
            scale = _SMALL_SD / np.sqrt(2 * self.predcp[module].kappa(_SMALL_SD))
            return stats.halfcauchy.logpdf(sds, scale=scale)
        return self.predcp[module].logpdf(sds)
