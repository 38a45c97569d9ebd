"""Open the pickles of format 1, which name the private modules and attributes of commit 20a9c03."""

import sys
from importlib import import_module
from types import ModuleType

_MOVED = {
    "predcp._math": "predcp._backend.arrays",
    "predcp._glm": "predcp._reference.glm",
    "predcp._design": "predcp._reference.design",
    "predcp._snapshot": "predcp._reference.snapshot",
    "predcp._likelihood": "predcp._reference.likelihood",
    "predcp._simulated.black_box": "predcp._reference.black_box",
    "predcp._simulated.estimate": "predcp._reference.estimate",
    "predcp._simulated.predictor": "predcp._reference.predictor",
    "predcp._simulated.sampler": "predcp._reference.sampler",
    "predcp._density": "predcp._priors.density",
    "predcp._prior": "predcp._priors.prior",
    "predcp._transfer": "predcp._priors.transfer",
    "predcp._networks.layer": "predcp._priors.layerwise.layer",
    "predcp._networks.network": "predcp._priors.layerwise.network",
    "predcp._networks.prior": "predcp._priors.layerwise.prior",
    "predcp._kappa.base": "predcp._priors.kappa.base",
    "predcp._kappa.from_draws": "predcp._priors.kappa.from_draws",
    "predcp._kappa.log_cauchy": "predcp._priors.kappa.log_cauchy",
    "predcp._kappa.pymc_dist": "predcp._priors.kappa.pymc_dist",
    "predcp._kappa.r2": "predcp._priors.kappa.r2",
    "predcp._kappa.tail": "predcp._priors.kappa.tail",
    "predcp._replace.replace": "predcp._pymc.replace",
    "predcp._bambi": "predcp._bambi.priors",
}
FIRST_HOMES = {new: old for old, new in _MOVED.items()}
"""The checker's cache knows a class or function by the module that it was released in."""

for _old, _new in _MOVED.items():
    _module = import_module(_new)
    sys.modules.setdefault(_parent := _old.rpartition(".")[0], ModuleType(_parent))
    vars(sys.modules.setdefault(_old, _module)).update(
        {name: value for name, value in vars(_module).items() if name in ("_Builder", "_Source")}
    )
