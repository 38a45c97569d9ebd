"""Define a rule from a PyMC model."""

import importlib.util
import pickle
from dataclasses import dataclass
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import numpy as np
import pymc as pm
import pytensor

from predcp._backend import inputs
from predcp._backend.row_mask import row_mask
from predcp._pymc.reparameterized import plain
from predcp.exchangeability import _arguments
from predcp.exchangeability._adapted import default_key
from predcp.exchangeability._caller import Rule
from predcp.exchangeability._rules import inference
from predcp.exchangeability._rules.mixture import Mixture
from predcp.exchangeability._rules.process_state import one_thread_at_a_time
from predcp.exchangeability._rules.pymc_graphs import Graphs, compile_lock, observed_values
from predcp.exchangeability._rules.row_matcher import RowMatcher


def from_pymc(
    model: Any,
    X: Any = None,
    *,
    method: str = "nuts",
    prior: str = "once",
    draws: int = 1000,
    tune: int = 400,
    target_accept: float = 0.8,
) -> Rule:
    """Return the rule that refits the model to each past, and predicts by the posterior predictive.

    The model is built on all the data and compiled once; a refit gives the other rows weight zero. With a
    fixed prior it is exchangeable by construction, so a check measures its inference.

    Parameters
    ----------
    model : pm.Model, or a function of no arguments that returns one
        It has one observed variable, a vector that is independent given continuous parameters.
        It is read now: later calls of `pm.set_data` do not change the rule.
    X : rows by columns
        All that tells the model's rows apart, groups and exposures included, in the model's order. Pass the
        same X to the check. The rule can predict only at these rows, but from any values of y.
    method : "nuts", "advi" or "map"
        One chain of nutpie; the mean-field normal, optimised to convergence; or the mode as `pm.find_MAP`
        defines it. Divergences and unconverged fits are counted in a result's `diagnostics`.
    prior : "once" or "rebuilt"
        Whether each PredCP reference reads all the rows, or only the past ones, for which the rows to be
        predicted stand in while there are none. To be rebuilt, `model` must be a function.
    draws, tune, target_accept
        The draws that the predictive averages over; and for NUTS, the warm-up and the acceptance rate.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     _ = pm.Normal("y", pm.Normal("mu"), observed=[0.3, -1.2, 2.0])
    >>> rule = from_pymc(model, method="map")
    """
    method = inputs.choice(method, "method", ("nuts", "advi", "map"))
    rebuilt = inputs.choice(prior, "prior", ("once", "rebuilt")) == "rebuilt"
    chain = _arguments.chain(draws, tune, target_accept)
    if method == "nuts" and importlib.util.find_spec("nutpie") is None:
        raise ImportError('method="nuts" needs nutpie. Run pip install nutpie, or use "advi" or "map".')
    rows = None if X is None else _arguments.features(X, "X")
    with one_thread_at_a_time():  # PyTensor changes its settings as it builds and evaluates graphs.
        built, mask, y = _build(model, rows, rebuilt)
    rule = _PyMCRule(cloudpickle.dumps((built, mask)), RowMatcher(rows, y), method, chain)
    if rebuilt and not rule.graphs.reads_mask:
        raise ValueError(
            'prior="rebuilt" would change nothing: the function builds no PredCP reference with rows. '
            'Build the GLM inside it, or use prior="once".'
        )
    if built.potentials:
        inputs.warn(
            "The model's Potentials count as prior, in every refit. Make sure that they do not read y."
        )
    return rule


def _build(model: Any, X: np.ndarray | None, rebuilt: bool) -> tuple[Any, Any, np.ndarray]:
    if rebuilt and isinstance(model, pm.Model):
        raise TypeError(
            'prior="rebuilt" must build the model itself. Pass a function, such as lambda: build(X, y).'
        )
    built = model if isinstance(model, pm.Model) or not callable(model) else model()
    if not isinstance(built, pm.Model):
        raise TypeError(f"model must be a pm.Model or a function that returns one, but gave {built!r}.")
    y = observed_values(built)
    if X is not None and len(X) != len(y):
        raise ValueError(f"X has {len(X)} rows, but the model observes {len(y)}. Pass the X it was built on.")
    mask = pytensor.shared(np.ones(len(y)), shape=y.shape)
    if rebuilt:
        with row_mask(mask):
            built = model()
    return plain(built), mask, y  # The coordinates of `reparameterize` have seen all of y.


class _PyMCRule:
    """It travels to a worker as the pickled model, and compiles there when first used."""

    def __init__(self, pickled: bytes, matcher: RowMatcher, method: str, chain: _arguments.Chain) -> None:
        self._pickled, self.matcher, self._method, self._chain = pickled, matcher, method, chain
        self._graphs: Graphs | None = None
        self._checked = False

    def __reduce__(self) -> Any:
        return type(self), (self._pickled, self.matcher, self._method, self._chain)

    @default_key
    def cache_key(self) -> Any:
        return self.graphs.structure(), self.matcher, self._method, self._chain

    @property
    def graphs(self) -> Graphs:
        if self._graphs is None:
            with compile_lock():
                jacobian = self._method != "map"
                self._graphs = self._graphs or Graphs(*pickle.loads(self._pickled), jacobian=jacobian)
        return self._graphs

    def __call__(self, X_past: Any, y_past: np.ndarray, X_next: Any, seed: int) -> Mixture:
        rows = None if X_next is None else len(X_next)
        if not self._checked:
            self._check_matches()
        past, future = self.matcher.lay_out(X_past, y_past), self.matcher.lay_out(X_next, np.zeros(rows or 1))
        mask = (past if len(y_past) else future).weights.sum(axis=0)
        points, diagnostics = self._fit(mask, past.y, past.weights, seed)
        return _PosteriorPredictive(rows, diagnostics, self, points, mask, X_next, future.model_row)

    def _fit(self, mask: np.ndarray, y: np.ndarray, weights: np.ndarray, seed: int) -> inference.Fit:
        graphs = self.graphs
        if self._method == "nuts":
            data = {"y": y, "weights": weights} | ({"mask": mask} if graphs.reads_mask else {})
            return inference.nuts(graphs.sampler.with_data(**data), self._chain, seed)

        def log_density(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return graphs.log_posterior(theta, mask, y, weights)

        if self._method == "advi":
            return inference.advi(log_density, graphs.start, self._chain.draws, seed)
        return inference.mode(log_density, graphs.start)

    def _check_matches(self) -> None:
        """Rows with the same features are used interchangeably, so the model must treat them alike."""
        start, filler = self.graphs.start, self.matcher.filler
        theta = start + np.random.default_rng(0).uniform(-1, 1, len(start))
        y = filler.copy()
        for alike in self.matcher.alike.values():
            y[alike] = filler[alike[0]]
        (scores,) = self.graphs.log_likelihood(theta, np.ones(len(y)), y[None])[0]
        for alike in self.matcher.alike.values():
            if not (same := np.isclose(scores[alike], scores[alike[0]], equal_nan=True)).all():
                raise ValueError(
                    f"X does not tell rows {alike[0]} and {alike[same.argmin()]} apart, but the model does. "
                    "Give from_pymc and the check an X with all that differs between rows, "
                    "such as a group or a row number."
                )
        self._checked = True


@dataclass(eq=False, repr=False)
class _PosteriorPredictive(Mixture):
    _rule: _PyMCRule
    _points: np.ndarray
    _mask: np.ndarray
    _X: Any
    _rows: np.ndarray

    def _log_densities(self, y: np.ndarray) -> np.ndarray:
        layout, log_likelihood = self._rule.matcher.lay_out(self._X, y), self._rule.graphs.log_likelihood
        wanted = np.ravel_multi_index((layout.layer, layout.model_row), layout.y.shape)
        return np.array(
            [log_likelihood(theta, self._mask, layout.y)[0].take(wanted) for theta in self._points]
        )

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        points = rng.choice(self._points, len(self._rows))
        draw = self._rule.graphs.draw
        return np.array(
            [draw(theta, self._mask, rng)[row] for theta, row in zip(points, self._rows, strict=True)]
        )
