"""Copy an online learner so that its randomness comes from one seed, in whatever process it runs."""

import copy
import io
import itertools
import pickle
import random
from collections.abc import Iterator
from contextlib import suppress
from numbers import Number
from types import FunctionType
from typing import Any

import numpy as np

from predcp.exchangeability._rules.process_state import global_seed

_GENERATORS = random.Random | np.random.RandomState | np.random.Generator
_LEAVES = Number | str | bytes | set | type | FunctionType | _GENERATORS


def seeded_copy(learner: Any, seed: int) -> Any:
    """Return a copy in which every part whose `seed` is None follows this one.

    Such a part may have drawn numbers when it was made, as random features do. So a River model that has
    learned nothing is made again. One that has keeps those numbers, on which its weights depend.
    """
    learner, parts = _copy(learner)
    if _unseeded(parts) and _is_untaught(learner):
        with global_seed(seed):
            learner, parts = _copy(learner.clone())
    generators = (x for part in _unseeded(parts) for x in part.values() if isinstance(x, _GENERATORS))
    for generator, own in zip(generators, itertools.count(seed)):
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(own).state
        else:
            generator.seed(own)
    for attributes in parts:
        attributes.update({name: _SteadySet(held) for name, held in attributes.items() if type(held) is set})
    return learner


class _SteadySet(set):
    """A plain set gives names in an order that differs by process, and River's `Select` passes that on."""

    def __iter__(self) -> Iterator[Any]:
        members = list(super().__iter__())
        return iter(
            members if all(isinstance(x, int | float) for x in members) else sorted(members, key=repr)
        )


def _copy(learner: Any) -> tuple[Any, list[dict[str, Any]]]:
    """Return a deep copy, and the attributes of each object in it."""
    copies: dict[int, Any] = {}
    learner = copy.deepcopy(learner, copies)
    return learner, [vars(part) for part in copies.values() if hasattr(part, "__dict__")]


def _unseeded(parts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [part for part in parts if part.get("seed", 0) is None]


def _is_untaught(learner: Any) -> bool:
    """Return whether it differs from a new clone only where two new clones differ from each other."""
    with suppress(Exception):  # It is not River's, and cannot be cloned or read.
        own, one, other = map(_leaves, (learner, learner.clone(), learner.clone()))
        return all(x == a or a != b for x, a, b in zip(own, one, other, strict=True))
    return False


def _leaves(value: Any) -> list[Any]:
    """Return all the numbers, texts and functions that it holds, in the order in which they are pickled."""
    found = []

    class Reader(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if not isinstance(part, _LEAVES):
                return None
            found.append(part)
            return 0

    Reader(io.BytesIO()).dump(value)
    return found
