"""Let threads use libraries that change state of the whole process, and leave that state as it was."""

import random
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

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
    """Some randomness has no setting, and libsvm and liblinear each have one generator for all threads."""
    with one_thread_at_a_time():
        of_numpy, of_python = np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002
        try:
            np.random.seed(seed)  # noqa: NPY002
            random.seed(int(seed))
            yield
        finally:
            np.random.set_state(of_numpy)  # noqa: NPY002
            random.setstate(of_python)
