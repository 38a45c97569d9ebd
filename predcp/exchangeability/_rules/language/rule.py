"""Predict one of finitely many outcomes with a language model."""

import importlib.util
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
from scipy import special

from predcp._backend import inputs
from predcp.exchangeability._adapted import Adapted, Tally, count_outside, default_key
from predcp.exchangeability._arguments import Data
from predcp.exchangeability._caller import Rule, UnusableAnswer
from predcp.exchangeability._rules.classes import ClassProbabilities
from predcp.exchangeability._rules.language.prompt import Cue, Prompt
from predcp.exchangeability._rules.language.token_tree import TokenTree
from predcp.exchangeability._rules.process_state import one_thread_at_a_time

_REMEMBERED = 4096


def from_transformers(
    model: Any,
    tokenizer: Any,
    template: Any,
    outcomes: Any,
    *,
    prefix: str = "",
    columns: Sequence[str] | None = None,
    batch_size: int = 8,
) -> Rule:
    """Return the rule that writes the past as a prompt, and reads the next outcome from a language model.

    The outcomes' probabilities are renormalised, and a result's `outside_mass` says how much fell elsewhere.
    An ordering takes one pass through the model, if that gives what a call for each prefix would. A prompt
    that is longer than the context is refused. This needs the extra `predcp[transformers]`.

    Parameters
    ----------
    model : a causal language model, or its name or folder
        By name it is loaded on the CPU, in single precision. One that you pass is used where it is.
    tokenizer : a tokenizer, its name or folder, or None
        None means the model's own.
    template : str or callable
        The text of one row, with `{y}` for its outcome, such as `"dose {x0:.1f}: {y}\\\\n"`. The fields are
        the `columns`, and `{x}` is the whole row. Or `template(x)` returns the text, with `{y}` still in it.
    outcomes : list or dict
        The texts for y = 0, 1, …; or a dict from each value of y to its text; or numbers, which stand for
        themselves. If one text begins another, each is scored together with what follows `{y}`.
    prefix : str
        The text before the first row: instructions, or the start of a chat.
    columns : list of str
        The names of the columns of X. By default they are x0, x1 and so on.
    batch_size : int
        How many orderings go through the model at once. Lower it to save memory.
    """
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise ImportError('from_transformers needs an extra. Run pip install "predcp[transformers]".')
    batch = inputs.count(batch_size, "batch_size")
    return _LanguageModel(model, tokenizer, template, outcomes, prefix, columns, batch)


def _load(model: Any, tokenizer: Any) -> tuple[Any, Any]:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    if isinstance(model, str | os.PathLike):
        model = AutoModelForCausalLM.from_pretrained(os.path.expanduser(model), dtype="float32")
    if not hasattr(model, "config") or model.config.is_encoder_decoder:
        raise TypeError(
            f"model must be a causal language model or its name, not a {type(model).__name__}. "
            "Load one with AutoModelForCausalLM."
        )
    if tokenizer is None and not (tokenizer := model.name_or_path):
        raise ValueError("tokenizer is None, but the model was not loaded by name. Pass its tokenizer.")
    if isinstance(tokenizer, str | os.PathLike):
        tokenizer = AutoTokenizer.from_pretrained(os.path.expanduser(tokenizer))
    if not hasattr(tokenizer, "bos_token_id"):
        raise TypeError(f"tokenizer must come from AutoTokenizer, but is a {type(tokenizer).__name__}.")
    return model, tokenizer


class _LanguageModel(Adapted):
    """It travels to a worker as its arguments, so a model that has a name is loaded there."""

    uses_seed = False

    def __init__(self, *arguments: Any) -> None:
        from predcp.exchangeability._rules.language.transformer import Transformer

        self._arguments = arguments
        model, tokenizer, template, outcomes, prefix, columns, self.batch = arguments
        with one_thread_at_a_time():
            model, tokenizer = _load(model, tokenizer)
            self.network = Transformer(model, self.batch)
            self.prompt = Prompt(tokenizer, template, outcomes, prefix, columns, self.network.context)

    def __reduce__(self) -> Any:
        return type(self), self._arguments

    @default_key
    def cache_key(self) -> Any:
        return self.network.key(), self.prompt.key()

    def __call__(self, X_past: Any, y_past: np.ndarray, X_next: Any, seed: int) -> "_Prediction":
        return _Remembering(self, Counter())(X_past, y_past, X_next, seed)

    def agreement(self) -> float:
        """Rounding depends on the shape of a batch, and on the number of threads."""
        return 3 * self.network.rounding**0.5

    def admit(self, rows: Data | None, draws: bool) -> None:
        if rows is None:
            return
        try:
            with one_thread_at_a_time():
                self.prompt.labels(rows.y)
                opening = self.prompt.opening(rows.X)
                # Long data are tried in growing parts, so that they are refused quickly.
                for halvings in reversed(range(len(rows).bit_length())):
                    part = rows[: len(rows) >> halvings]
                    self.prompt.question(self.prompt.cues_after(part[:-1], part[-1:].X)[0], opening)
        except UnusableAnswer as error:
            raise ValueError(f"The rule {error}.") from error

    def remembering(self, tally: Tally) -> Rule:
        return _Remembering(self, tally)

    def along(self, sequences: Sequence[Data], seeds: Sequence[int], first: int, tally: Tally) -> list[Any]:
        with one_thread_at_a_time():
            trees = [
                self.tree(islice(self.prompt.cues(rows), first, None), self.prompt.opening(rows.X))
                for rows in sequences
            ]
            found = self.network.log_masses(trees)
        return [
            _renormalised(masses, tally)[np.arange(len(masses)), self.prompt.labels(rows.y[first:])]
            for rows, masses in zip(sequences, found, strict=True)
        ]

    def tree(self, cues: Any, opening: Sequence[int]) -> TokenTree:
        return TokenTree(self.prompt.question(cue, list(opening)) for cue in cues)


class _Remembering:
    """A score is always computed from the whole prompt, so that not even its rounding depends on what was
    asked before: a test on ranks would see that. A draw builds on the last prompt.
    """

    def __init__(self, rule: _LanguageModel, tally: Tally) -> None:
        from predcp.exchangeability._rules.language.transformer import CachingReader

        self.rule, self.tally, reader = rule, tally, CachingReader(rule.network)

        @lru_cache(_REMEMBERED)
        def log_masses(cues: tuple[Cue, ...], opening: tuple[int, ...], to_draw: bool) -> np.ndarray:
            with one_thread_at_a_time():
                if to_draw:
                    return np.array([reader.log_masses(rule.prompt.question(x, list(opening))) for x in cues])
                return rule.network.log_masses([rule.tree(cues, opening)])[0]

        self.log_masses = log_masses

    def __call__(self, X_past: Any, y_past: np.ndarray, X_next: Any, seed: int) -> "_Prediction":
        past, prompt = Data.copied(y_past, X_past), self.rule.prompt
        with one_thread_at_a_time():
            opening = prompt.opening(past.X if len(past) else X_next)
            return _Prediction(self, prompt.cues_after(past, X_next), tuple(opening))


@dataclass(frozen=True, eq=False, repr=False)
class _Prediction:
    _source: _Remembering
    _cues: tuple[Cue, ...]
    _opening: tuple[int, ...]

    @property
    def outside_mass(self) -> np.ndarray:
        """Return the probability that falls outside the outcomes, for each row to be predicted."""
        return _outside(self._source.log_masses(self._cues, self._opening, False))

    def logpmf(self, y: Any) -> np.ndarray:
        return self._scores(False)[np.arange(len(self._cues)), self._source.rule.prompt.labels(y)]

    def rvs(self, size: Any = None, random_state: Any = None) -> np.ndarray:
        return ClassProbabilities(self._source.rule.prompt.values, np.exp(self._scores(True))).rvs(
            size, random_state
        )

    def _scores(self, to_draw: bool) -> np.ndarray:
        return _renormalised(self._source.log_masses(self._cues, self._opening, to_draw), self._source.tally)


def _outside(log_masses: np.ndarray) -> np.ndarray:
    return np.maximum(1 - np.exp(log_masses).sum(axis=1), 0.0)


def _renormalised(log_masses: np.ndarray, tally: Tally) -> np.ndarray:
    if not np.isfinite(log_masses.max(axis=1)).all():
        raise UnusableAnswer("got no finite probability for any outcome. Load the model in float32")
    count_outside(tally, _outside(log_masses))
    return special.log_softmax(log_masses, axis=1)
