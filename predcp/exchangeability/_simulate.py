"""Let a rule generate data of its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from predcp.exchangeability import _arguments
from predcp.exchangeability._arguments import Data
from predcp.exchangeability._caller import Caller, rule_seeds
from predcp.exchangeability._runner import Runner

type XSampler = Callable[[np.random.Generator, int], Any]

_FITS_PER_TASK = 100


@dataclass(frozen=True, eq=False)
class Features:
    """New rows of X come from the user's sampler, or else a bootstrap of X, or else nowhere."""

    X: np.ndarray | None
    sampler: XSampler | None

    def __post_init__(self) -> None:
        if self.sampler is not None:
            _arguments.function(self.sampler, "x_sampler", "rng, size")
            self.draw(np.random.default_rng(0), 3)

    @classmethod
    def following(cls, data: Data, sampler: XSampler | None) -> "Features":
        if data.X is None and sampler is not None:
            raise ValueError(
                "x_sampler was given, but y has no features. Pass X too, or leave x_sampler out."
            )
        return cls(data.X, sampler)

    def draw(self, rng: np.random.Generator, size: int) -> np.ndarray | None:
        if self.sampler is None:
            return None if self.X is None else self.X[rng.integers(len(self.X), size=size)]
        rows = _arguments.features(self.sampler(rng, size), "The result of x_sampler")
        expected = (size, (rows if self.X is None else self.X).shape[1])
        if rows.shape != expected:
            raise ValueError(f"x_sampler(rng, {size}) gave shape {rows.shape}. It must give {expected}.")
        return rows


class Path:
    """This is one simulated sequence, with one seed for the rule throughout."""

    def __init__(self, caller: Caller, features: Features, rng: np.random.Generator, number: int) -> None:
        self.rng = rng
        self._caller, self._features, self._number = caller, features, number
        self._seed = rule_seeds(rng, 1)[0]

    def extend(self, past: Data | None, steps: int) -> Data:
        """Append rows drawn from the rule, each given all before it. Integers stay so while the draws are."""
        X = self._features.draw(self.rng, steps)
        known = np.empty(0, np.int64) if past is None else past.y
        if past is not None and past.X is not None and X is not None:
            X = np.concatenate([past.X, X])
        rows = Data(np.concatenate([known, np.zeros(steps, known.dtype)]), X)
        for t in range(len(known), len(rows)):
            value = self._caller.draw(
                rows[:t], rows[t : t + 1].X, self._seed, self.rng, partial(self._where, t)
            )
            if value.dtype.kind == "f" and rows.y.dtype.kind != "f":
                rows = Data(rows.y.astype(float), X)
            rows.y[t] = value
        return rows

    def score(self, past: Data, future: Data) -> list[float]:
        return self._caller.score(past[:], future[:], self._seed, partial(self._where, len(past)))

    def _where(self, past: int) -> str:
        return f"simulated path {self._number}, step {past + 1}"


@dataclass(frozen=True, eq=False)
class _Paths:
    walk: Callable[[Path], Any]
    features: Features
    entropy: int
    stream: tuple[int, ...]
    numbers: range

    def strata(self) -> list[tuple[int, ...]]:
        return [self.stream] * len(self.numbers)

    def items(self, caller: Caller, wanted: Sequence[int]) -> Iterator[Any]:
        for number in (self.numbers[item] for item in wanted):
            seeds = np.random.SeedSequence(self.entropy, spawn_key=(*self.stream, number))
            yield self.walk(Path(caller, self.features, np.random.default_rng(seeds), number))


def simulate(
    runner: Runner,
    features: Features,
    walk: Callable[[Path], Any],
    paths: int,
    fits: int,
    stream: tuple[int, ...],
) -> list[Any]:
    """Return what `walk` makes of each of some independent paths. It fits the rule about `fits` times."""
    chunk = max(1, _FITS_PER_TASK // fits)
    chunks = [range(paths)[start : start + chunk] for start in range(0, paths, chunk)]
    tasks = [_Paths(walk, features, runner.entropy, stream, numbers) for numbers in chunks]
    return [item for items in runner.run(tasks, "Simulated paths") for item in items]
