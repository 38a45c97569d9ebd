"""Measure how far predictions move at one variance, for each of some fixed antithetic pairs of draws."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from predcp._backend import inputs, xp
from predcp._backend.graphs import freeze, interpreted, parents
from predcp._families import Family, family_class, named
from predcp._likelihood.links import IDENTITY

type PredictFunction = Callable[[Sequence[np.ndarray]], Any]

_BLOCK = 1 << 16
"""This many predictions are held at once."""
_NEAR = 1e-3
"""For moves of the predictor smaller than this, the curve is a power of τ."""


def as_predictor(predict: Callable[[Sequence[Any]], Any], phi: Sequence[Any]) -> PredictFunction:
    """Wrap a PyTensor, JAX or NumPy function. What it returns at `phi` tells which it is."""
    result = predict(phi)
    if xp.is_jax(result):
        jax = sys.modules["jax"]
        # A GPU's default matrix product keeps three digits, too few to see small moves of the weights.
        return jax.jit(jax.default_matmul_precision("highest")(predict))
    if not xp.is_symbolic(result):
        return predict
    weights = [pt.tensor(shape=pt.as_tensor(part).type.shape, dtype="float64") for part in phi]
    graph = freeze(predict(weights))
    if random := parents([graph]):
        raise ValueError(
            f"predict reads the random variable {random[0].name or random[0]}, but its curve is estimated "
            "once. Fix that variable at a typical value, or use predcp.GLM, which can be conditional."
        )
    function = interpreted(weights, [graph])
    return lambda parts: function(*parts)[0]


def pair_count(draws: Any) -> int:
    if inputs.count(draws, "draws", least=4, most=100_000) % 2:
        raise ValueError(f"draws must be even, since they come in antithetic pairs, not {draws}.")
    return draws // 2


def family_of(prediction: Any, name: str, parameters: dict[str, Any]) -> Family:
    """Check the prediction at the reference against the family."""
    shape, by_class = (
        inputs.array(prediction, "predict(phi)").shape,
        family_class(name, by_class=True).by_class,
    )
    if by_class and (len(shape) != 2 or shape[1] < 2):
        raise ValueError(f"predict must return logits of shape (rows, classes), not {shape}.")
    family = named(name, ({"classes": shape[1]} if by_class else {}) | parameters, by_class=True)
    if 0 in shape or (not by_class and shape[1:] not in [(), (1,)]):
        raise ValueError(
            f"predict must return one value per row, not shape {shape}. Flatten it to count each as a row, "
            "or use the categorical family if they are logits."
        )
    family.check_rows(shape[0] if shape else 1)
    return family


class Sampler:
    """The weights are φ + √τ·scales·ε. An array whose scale is None stays at φ."""

    def __init__(
        self,
        predictor: PredictFunction,
        phi: Sequence[np.ndarray],
        scales: Sequence[Any],
        family: Family,
        pairs: int,
        rng: np.random.Generator,
    ) -> None:
        self.predictor, self.phi, self.family, self.pairs = predictor, phi, family, pairs
        self.noise = {
            index: scale * rng.standard_normal((pairs, *part.shape))
            for index, (part, scale) in enumerate(zip(phi, scales, strict=True))
            if scale is not None
        }
        prediction = np.asarray(predictor(phi))
        self.reference = prediction.astype(float).reshape(prediction.shape if family.by_class else -1)
        unit = np.exp(-np.max(family.log_information(0.0)) / 2) if family.link is IDENTITY else 1.0
        rounding = np.finfo(np.result_type(prediction, np.float32)).eps * np.abs(self.reference).max()
        self._near = max(_NEAR * unit, 300 * rounding)

    def stays_near(self, log_tau: float, pairs: int = 2) -> bool:
        def mean_square(predictions: np.ndarray) -> float:
            moves = predictions - self.reference
            # Logits that move together change nothing.
            return moves.var(axis=-1).mean() if self.family.by_class else np.mean(moves**2)

        return bool(np.mean([*map(mean_square, self._blocks(log_tau, pairs))]) < self._near**2)

    def kappas(self, log_tau: float) -> np.ndarray:
        """Return the mean KL over the rows, for each pair."""
        by_block = (self.family.kl(block, self.reference) for block in self._blocks(log_tau, self.pairs))
        return np.concatenate([values.mean(axis=(1, 2)) for values in by_block])

    def _blocks(self, log_tau: float, pairs: int) -> Iterator[np.ndarray]:
        for block in np.array_split(range(pairs), min(pairs, 1 + pairs * self.reference.size // _BLOCK)):
            yield self._predictions(log_tau, block)

    def _predictions(self, log_tau: float, pairs: Any) -> np.ndarray:
        def at(pair: int, sd: float) -> Any:
            moved = {index: self.phi[index] + sd * noise[pair] for index, noise in self.noise.items()}
            return self.predictor([moved.get(index, part) for index, part in enumerate(self.phi)])

        sd = np.exp(log_tau / 2)
        predictions = np.array([[at(pair, sd), at(pair, -sd)] for pair in pairs], dtype=float)
        return predictions.reshape(-1, 2, *self.reference.shape)
