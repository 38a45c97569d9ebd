"""How far predictions move at one variance, for each of a fixed set of antithetic pairs of draws."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from predcp._backend import inputs
from predcp._families import Family, family_class, named
from predcp._likelihood.links import IDENTITY
from predcp._reference.predictor import Predictor

_BLOCK = 1 << 16
"""Predictions held at once."""
_NEAR = 1e-3
"""A move of the predictor that is small enough for the curve to be a power of τ below it."""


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
        predictor: Predictor,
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
        """The mean KL over the rows, for each pair."""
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
