"""Define a rule from a Stan program."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from predcp.exchangeability import _arguments, _caller
from predcp.exchangeability._adapted import default_key
from predcp.exchangeability._caller import Rule, UnusableAnswer
from predcp.exchangeability._rules.mixture import Mixture
from predcp.exchangeability._rules.process_state import KEEP_WARNING_FILTERS, Overlapping


def from_stan(
    model: Any,
    data: Callable[[Any, np.ndarray, Any], Mapping[str, Any]],
    likelihood: Callable[[dict[str, np.ndarray], Any], Any],
    *,
    draws: int = 1000,
    tune: int = 500,
    target_accept: float = 0.8,
) -> Rule:
    """Return the rule that runs one chain of NUTS on each past, and predicts by the posterior predictive.

    Parameters
    ----------
    model : CmdStanModel
        It must accept zero rows. Workers must see its executable at the same path.
    data : callable
        `data(X_past, y_past, X_next)` returns the program's data.
    likelihood : callable
        `likelihood(draws, X_next)` returns the distribution of the next y given each draw, such as
        `scipy.stats.norm(draws["beta"] @ X_next.T, draws["sigma"][:, None])`. Its shape is draws by rows,
        or without features just draws. `draws` holds every Stan variable, generated quantities included.
    draws, tune, target_accept
        The draws kept, the warm-up before them, and Stan's `adapt_delta`.
    """
    from cmdstanpy import CmdStanModel

    if not isinstance(model, CmdStanModel):
        raise TypeError(f"model must be a CmdStanModel, not {model!r}. Make one with predcp.stan.compile.")
    _arguments.function(data, "data", "X_past, y_past, X_next")
    _arguments.function(likelihood, "likelihood", "draws, X_next")
    return _StanRule(model, data, likelihood, _arguments.chain(draws, tune, target_accept))


@contextmanager
def _quietly() -> Iterator[None]:
    """Sampling also sets a variable in the environment."""
    from cmdstanpy import disable_logging

    threads = os.environ.get("STAN_NUM_THREADS")
    with disable_logging():
        yield
    os.environ.pop("STAN_NUM_THREADS", None)
    if threads is not None:
        os.environ["STAN_NUM_THREADS"] = threads


_QUIETLY = Overlapping(_quietly)


@dataclass(eq=False)
class _StanRule:
    model: Any
    data: Callable[..., Mapping[str, Any]]
    likelihood: Callable[..., Any]
    chain: _arguments.Chain

    @default_key
    def cache_key(self) -> Any:
        """The executable stands for the program, with all that it includes."""
        program = hashlib.sha256(Path(self.model.exe_file).read_bytes()).digest()
        return program, self.data, self.likelihood, self.chain

    def __call__(self, X_past: Any, y_past: np.ndarray, X_next: Any, seed: int) -> Mixture:
        import cmdstanpy

        with tempfile.TemporaryDirectory() as folder, _QUIETLY, KEEP_WARNING_FILTERS:
            inputs = str(Path(folder) / "data.json")
            cmdstanpy.write_stan_json(inputs, self.data(X_past, y_past, X_next))
            fit = self._sample(inputs, seed, folder)
            draws, divergences = fit.stan_variables(), int(fit.method_variables()["divergent__"].sum())
        rows = None if X_next is None else len(X_next)
        return _OverDraws(self.likelihood(draws, X_next), self.chain.draws, rows, divergences)

    def _sample(self, inputs: str, seed: int, folder: str) -> Any:
        try:
            return self.model.sample(
                inputs,
                chains=1,
                seed=seed,
                iter_sampling=self.chain.draws,
                iter_warmup=self.chain.tune,
                adapt_delta=self.chain.target_accept,
                sig_figs=17,
                output_dir=folder,
                show_progress=False,
            )
        except RuntimeError as error:
            # CmdStanPy's message points to files that are about to be deleted.
            output = "".join(path.read_text(errors="replace") for path in Path(folder).glob("*.txt"))
            ending = "\n".join(output.strip().splitlines()[-5:]) or error
            raise UnusableAnswer(f"failed in Stan, whose output ends:\n{ending}") from error


class _OverDraws(Mixture):
    def __init__(self, given_draws: Any, draws: int, rows: int | None, divergences: int) -> None:
        super().__init__(rows, {"divergences": divergences})
        self._given_draws, self._shape = given_draws, (draws, rows or 1)

    def _log_densities(self, y: np.ndarray) -> np.ndarray:
        values = y if self.rows is None else [y]
        return np.hstack([self._checked(_caller.log_density(self._given_draws, value)) for value in values])

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        draws, rows = self._shape
        return self._checked(_caller.variates(self._given_draws, rng))[
            rng.integers(draws, size=rows), range(rows)
        ]

    def _checked(self, values: np.ndarray) -> np.ndarray:
        if values.shape != self._shape and (*values.shape, 1) != self._shape:
            raise UnusableAnswer(
                f"has a likelihood of shape {values.shape}, which must be {self._shape}: draws by rows. "
                'Give a scalar parameter a second axis, as in draws["sigma"][:, None]'
            )
        return values.reshape(self._shape)
