"""Write rows as text, and find the tokens that each outcome would add."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from predcp.exchangeability import _arguments
from predcp.exchangeability._arguments import Data
from predcp.exchangeability._caller import UnusableAnswer
from predcp.exchangeability._rules.learners import named

_PLACEHOLDER = "{y}"


class Cue(NamedTuple):
    """This is the text before an outcome, and what must follow the outcome to show that it has ended."""

    text: str
    ending: str


class Question(NamedTuple):
    shared: list[int]
    branches: list[list[int]]
    """These are, for each outcome, the tokens that follow the shared ones."""


class _Row(list):
    def __format__(self, spec: str) -> str:
        return ", ".join(format(value, spec) for value in self)


class Prompt:
    def __init__(
        self, tokenizer: Any, template: Any, outcomes: Any, prefix: str, columns: Any, context: float
    ) -> None:
        if not isinstance(prefix, str):
            raise TypeError(f"prefix must be text, not {prefix!r}. Pass chat templates with tokenize=False.")
        if not (callable(template) or (isinstance(template, str) and _PLACEHOLDER in template)):
            raise ValueError('template must be the text of one row, with {y} in it, such as " {y},".')
        self.values, self._words = _outcomes(outcomes)
        self._tokenizer, self._template, self._prefix, self._context = tokenizer, template, prefix, context
        self._columns = _arguments.columns(columns)
        self._nested = any(a.startswith(b) for a, b in itertools.permutations(self._words, 2))
        # What it puts before a text is kept. What it puts after would end a text that is to go on.
        empty, usual = (tokenizer(text, verbose=False)["input_ids"] for text in ("", " ".join(self._words)))
        self._start = empty[: common_length(empty, usual)]

    def key(self) -> Any:
        backend = getattr(self._tokenizer, "backend_tokenizer", None)
        tokens = backend.to_str() if backend else json.dumps(self._tokenizer.get_vocab(), sort_keys=True)
        return tokens, self._start, self._template, self._prefix, self._columns, self.values, self._words

    def labels(self, y: Any) -> np.ndarray:
        if (unknown := np.setdiff1d(y, self.values)).size:
            raise UnusableAnswer(
                f"met y = {unknown[0]}, but its outcomes stand for {self.values.tolist()}. "
                "Pass outcomes as a dict from each value of y to its text"
            )
        return np.searchsorted(self.values, y)

    def cues(self, rows: Data) -> Iterator[Cue]:
        """Yield a cue for each row, given those before it."""
        text = self._prefix
        for before, word, after in self._pieces(rows):
            yield self._cue(text + before, after)
            text += before + word + after

    def cues_after(self, past: Data, X_next: np.ndarray | None) -> tuple[Cue, ...]:
        text = self._prefix + "".join(itertools.chain(*self._pieces(past)))
        halves = map(self._halves, [None] if X_next is None else X_next)
        return tuple(self._cue(text + before, after) for before, after in halves)

    def opening(self, X: np.ndarray | None) -> list[int]:
        """Return what the tokenizer starts a text with, or else a mark if the first outcome needs one."""
        first = self.cues_after(Data(self.values[:0], None), None if X is None else X[:1])[0]
        shared = self._split(first).shared
        if self._start:
            return [] if shared[: len(self._start)] == self._start else self._start  # A chat writes its own.
        marks = [x for x in (self._tokenizer.bos_token_id, self._tokenizer.eos_token_id) if x is not None]
        if not (shared or marks):
            raise UnusableAnswer("has no token to predict its first outcome from. Give it a prefix")
        return [] if shared else marks[:1]

    def question(self, cue: Cue, opening: list[int]) -> Question:
        shared, branches = self._split(cue)
        shared = opening + shared
        # The last token is predicted, but never read.
        if (length := len(shared) + max(map(len, branches)) - 1) > self._context:
            raise UnusableAnswer(
                f"needs a prompt of at least {length:,} tokens, but the model's context is "
                f"{self._context:,}. Use fewer rows, a shorter horizon, or a shorter template and prefix"
            )
        if not shared:
            raise UnusableAnswer("has no token to predict from, as its outcomes merge. Give it a prefix")
        return Question(shared, branches)

    def _split(self, cue: Cue) -> Question:
        """Each outcome is tokenised with all that precedes it, since it may merge with the end of that."""
        texts = [cue.text, *(cue.text + word + cue.ending for word in self._words)]
        encoded = self._tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
        shared = encoded[0][: common_length(*encoded)]
        branches = [tokens[len(shared) :] for tokens in encoded[1:]]
        # In sorted order, a branch that begins any other begins the next.
        for (a, word), (b, other) in itertools.pairwise(sorted(zip(branches, self._words, strict=True))):
            if b[: len(a)] == a:
                raise UnusableAnswer(
                    f"cannot tell the outcome {word!r} from {other!r} by their tokens. Reword one of them"
                )
        for branch, word in zip(branches, self._words, strict=True):
            if self._tokenizer.unk_token_id in branch and self._tokenizer.unk_token not in word:
                raise UnusableAnswer(f"has no token for part of the outcome {word!r}. Reword it")
        return Question(shared, branches)

    def _cue(self, text: str, after: str) -> Cue:
        if not self._nested:
            return Cue(text, "")
        # A closing space belongs to the token that follows it.
        if not (ending := after.rstrip(" ")):
            raise UnusableAnswer(
                "has an outcome that begins another, and nothing to show where one ends. "
                f"Put a comma or a new line after {_PLACEHOLDER} in the template"
            )
        return Cue(text, ending)

    def _pieces(self, rows: Data) -> Iterator[tuple[str, str, str]]:
        for row, label in enumerate(self.labels(rows.y)):
            before, after = self._halves(None if rows.X is None else rows.X[row])
            yield before, self._words[label], after

    def _halves(self, x: np.ndarray | None) -> Sequence[str]:
        row = None if x is None else _Row(int(v) if v.is_integer() else v for v in map(float, x))
        if callable(self._template):
            text = self._template(row)
        else:
            fields = {} if row is None else {"x": row} | named(row, self._columns)
            try:
                text = self._template.format_map(fields | {"y": _PLACEHOLDER})
            except (LookupError, ValueError) as error:
                raise UnusableAnswer(
                    f"cannot fill its template from the fields {['y', *fields]} ({error!r}). "
                    "For features, pass X to the check and name its columns; write a plain brace twice"
                ) from error
        if not isinstance(text, str) or text.count(_PLACEHOLDER) != 1:
            raise UnusableAnswer(f"has a template that gave {text!r}. It must have {_PLACEHOLDER} in it once")
        return text.split(_PLACEHOLDER)


def common_length(*sequences: list[int]) -> int:
    """Return how many tokens they all begin with."""
    first, last = min(sequences), max(sequences)
    return next((place for place, token in enumerate(first) if token != last[place]), len(first))


def _outcomes(outcomes: Any) -> tuple[np.ndarray, list[str]]:
    """Return the values of y in increasing order, and their texts."""
    if isinstance(outcomes, str | set) or not isinstance(outcomes, Iterable):
        raise TypeError('outcomes must be a list of texts, such as ["T", "H"], or a dict from y to its text.')
    if isinstance(outcomes, Mapping):
        values, words = list(outcomes), list(outcomes.values())
    else:
        words = list(outcomes)
        values = list(range(len(words))) if any(isinstance(word, str) for word in words) else words
    words = list(map(str, words))
    if len(words) < 2 or len(set(words)) < len(words) or not all(words):
        raise ValueError(f"outcomes must have two or more texts, all different and none empty, not {words}.")
    numbers = _arguments.observations(values, "outcomes")
    order = np.argsort(numbers)
    return numbers[order], [words[index] for index in order]
