"""Let threads use libraries that change state of the whole process, and leave that state as it was."""

import random
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import numpy as np


class Overlapping:
    """The first thread to come enters this context, and the last to go leaves it.

    If each entered it, the second would save what the first had changed, and could put that back last.
    """

    def __init__(self, context: Callable[[], AbstractContextManager]) -> None:
        self._context, self._lock, self._entered, self._users = context, threading.Lock(), ExitStack(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._entered.enter_context(self._context())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._entered.close()


KEEP_WARNING_FILTERS = Overlapping(warnings.catch_warnings)
_TURN = threading.RLock()


@contextmanager
def one_thread_at_a_time() -> Iterator[None]:
    with _TURN, KEEP_WARNING_FILTERS:
        yield


@contextmanager
def global_seed(seed: int) -> Iterator[None]:
    """Seed the global generators of Python, NumPy and PyTorch, and any that is made here without a seed.

    Some randomness has no setting, and libsvm and liblinear each have one generator for all threads.
    """
    with one_thread_at_a_time(), _seeded_entropy(seed), ExitStack() as afterwards:
        afterwards.callback(np.random.set_state, np.random.get_state(legacy=False))  # noqa: NPY002
        afterwards.callback(random.setstate, random.getstate())
        np.random.seed(seed)  # noqa: NPY002
        random.seed(int(seed))
        if of_torch := getattr(sys.modules.get("torch"), "default_generator", None):
            afterwards.callback(of_torch.set_state, of_torch.get_state())
            of_torch.manual_seed(int(seed))
        yield


@contextmanager
def _seeded_entropy(seed: int) -> Iterator[None]:
    """Stand in for the operating system, in this thread, where a new generator asks it for a seed.

    Setting each part's own `seed` would change the model: an ensemble's clones of it would all be alike.
    """
    source, thread = random.Random(f"entropy {seed}"), threading.get_ident()
    homes: Any = random.Random, np.random.bit_generator
    of_python, of_numpy = homes[0].seed, homes[1].randbits

    def randbits(bits: int) -> int:
        return source.getrandbits(bits) if threading.get_ident() == thread else of_numpy(bits)

    def reseed(self: random.Random, a: Any = None, version: int = 2) -> None:
        of_python(self, randbits(128) if a is None else a, version)

    try:
        homes[0].seed, homes[1].randbits = reseed, randbits
        yield
    finally:
        homes[0].seed, homes[1].randbits = of_python, of_numpy
