"""Run a causal language model on trees of tokens."""

import hashlib
import inspect
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any

import numpy as np
import torch
from transformers.cache_utils import DynamicCache, DynamicLayer

from predcp.exchangeability._rules.language.prompt import Question, common_length
from predcp.exchangeability._rules.language.token_tree import TokenTree

_METHOD = b"one pass where it equals a call for each prefix"
"""This is in the cache's key, so that scores from passes that were never compared are not used."""


class Transformer:
    """A branching tree takes one pass, with a mask and positions that hide each branch from the rest.

    That is right only for plain attention that honours both. Any other model reads each branch as a prompt
    of its own, and so does one whose answer differs when the two ways are compared.

    Even a chain needs a model whose answer at a token does not depend on how many follow. At lengths where
    it does, as under LongRoPE, each token is predicted by a call on just those before it.
    """

    def __init__(self, model: Any, batch: int) -> None:
        self._model, self._batch = model, batch
        base = model.get_base_model() if hasattr(model, "get_base_model") else model
        self._accepted = inspect.signature(base.forward).parameters
        config = model.config.get_text_config()
        limits = (getattr(config, name, None) for name in ("max_position_embeddings", "max_seq_len"))
        self.context = next((limit for limit in limits if limit and limit > 0), math.inf)
        with self.evaluating():
            trial = model(input_ids=self._tensor([[1, 2, 3], [1, 2, 4]]), use_cache=True)
        if getattr(trial, "logits", torch.empty(0)).ndim != 3 or not self._close(*trial.logits[:, :2]):
            raise TypeError(
                f"model: this {type(model).__name__} does not predict each token from those before it alone. "
                "Load a causal one, with AutoModelForCausalLM."
            )
        self._cache_name = "cache" if "cache" in self._accepted else "past_key_values"  # Its older name.
        cache: Any = getattr(trial, self._cache_name, None)
        self.plain = type(cache) is DynamicCache and {type(x) for x in cache.layers} == {DynamicLayer}
        self._branches = self.plain and "position_ids" in self._accepted
        self._verified = np.zeros(2)
        # One pass is known to be right up to the first length, and is not used from the second on.
        self._sound, self._unsound = 1, min([self.context, *_rescaled_after(config)]) + 1

    @property
    def rounding(self) -> float:
        """Most models do part of their work in single precision, whatever their weights."""
        return max(torch.finfo(self._model.dtype).eps, torch.finfo(torch.float32).eps)

    def key(self) -> tuple[str, str]:
        digest = hashlib.sha256(_METHOD)
        for name, values in [*self._model.named_parameters(), *self._model.named_buffers()]:
            if not name.endswith("inv_freq"):  # These follow from the settings, and the last prompt.
                digest.update(f"{name} {values.dtype} {values.shape}".encode())
                digest.update(values.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
        return digest.hexdigest(), self._model.config.to_json_string()

    def log_masses(self, trees: Sequence[TokenTree]) -> list[np.ndarray]:
        """Return, for each tree, the log probabilities of questions by outcomes."""
        with self.evaluating():
            if not self.reads_at_once(max((tree.longest() for tree in trees), key=len)):
                answers = [self._prefix_by_prefix(tree) for tree in trees]
            elif all(tree.is_chain() or self._can_branch(tree) for tree in trees):
                answers = self._together(trees)
            else:
                answers = [self._branch_by_branch(tree) for tree in trees]
        return [tree.totals(found) for tree, found in zip(trees, answers, strict=True)]

    def reads_at_once(self, tokens: list[int]) -> bool:
        """Return whether a pass of this length gives, at each token, what a call that ended there would.

        A somewhat longer pass is compared with a few of its prefixes, so a growing prompt is seldom tried.
        """
        while self._sound < len(tokens) < self._unsound:
            length = int(min(1.25 * len(tokens), (len(tokens) + self._unsound) / 2))
            if self._agrees_with_prefixes(np.resize(tokens, length)):
                self._sound = length
            else:
                self._unsound = length
        return len(tokens) <= self._sound

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Switch dropout off, and leave the model as it was."""
        training = [module for module in self._model.modules() if module.training]
        try:
            for module in training:
                module.training = False
            with torch.no_grad():
                yield
        finally:
            for module in training:
                module.training = True

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.as_tensor(np.asarray(values), device=self._model.device)

    def logits(
        self, tokens: Sequence[Any], places: np.ndarray, cache: Any = None, **masks: Any
    ) -> torch.Tensor:
        """Return logits by sequence, place and token. Padding is on the right, unseen by earlier tokens."""
        inputs = {"input_ids": self._padded(tokens), "use_cache": cache is not None} | masks
        if cache is None:
            inputs.setdefault("attention_mask", torch.ones_like(inputs["input_ids"]))
        else:
            inputs[self._cache_name] = cache
        if "logits_to_keep" in self._accepted:
            return self._model(**inputs, logits_to_keep=self._tensor(places)).logits
        return self._model(**inputs).logits[:, self._tensor(places)]

    def _together(self, trees: Sequence[TokenTree]) -> list[np.ndarray]:
        places = np.unique(np.concatenate([tree.asked[:, 0] for tree in trees]))
        masks = {} if all(tree.is_chain() for tree in trees) else self._masks(trees)
        logits = self.logits([tree.tokens for tree in trees], places, **masks)
        return [
            _picked(own, np.searchsorted(places, tree.asked[:, 0]), tree.asked[:, 1])
            for tree, own in zip(trees, logits, strict=True)
        ]

    def _branch_by_branch(self, tree: TokenTree) -> np.ndarray:
        nodes, tokens = tree.asked.T
        depths, answers, waiting = (
            np.array(tree.depths)[nodes],
            np.empty(len(nodes)),
            np.ones(len(nodes), bool),
        )
        for leaves in batched(tree.leaves(), self._batch):
            paths, shares = [tree.path(leaf) for leaf in leaves], []
            for path in paths:
                shares.append(waiting & np.isin(nodes, path))
                waiting &= ~shares[-1]
            places = np.unique(depths[np.any(shares, axis=0)])
            logits = self.logits([np.take(tree.tokens, path) for path in paths], places)
            for share, own in zip(shares, logits, strict=True):
                answers[share] = _picked(own, np.searchsorted(places, depths[share]), tokens[share])
        return answers

    def _prefix_by_prefix(self, tree: TokenTree) -> np.ndarray:
        (nodes, tokens), answers = tree.asked.T, np.empty(len(tree.asked))
        for node in np.unique(nodes):
            asked, logits = nodes == node, self._after(np.take(tree.tokens, tree.path(node)))
            answers[asked] = _picked(logits, np.zeros(asked.sum(), int), tokens[asked])
        return answers

    def _after(self, tokens: np.ndarray) -> torch.Tensor:
        """Return one row of logits, for the token after these."""
        return self.logits([tokens], np.array([len(tokens) - 1]))[0]

    def _agrees_with_prefixes(self, tokens: np.ndarray) -> bool:
        ends = np.unique(len(tokens) >> np.arange(1, len(tokens).bit_length()))
        try:
            whole = self.logits([tokens], ends - 1)[0]
        except (IndexError, RuntimeError):  # It cannot read so many.
            return False
        return self._close(torch.cat([self._after(tokens[:end]) for end in ends]), whole)

    def _can_branch(self, tree: TokenTree) -> bool:
        """Compare the two ways at the last node, whenever a tree is larger or deeper than any before it."""
        extent = np.array([len(tree), max(tree.depths)])
        if self._branches and (extent > self._verified).any():
            last = len(tree) - 1
            alone = self._after(np.take(tree.tokens, tree.path(last)))
            try:
                masked = self.logits([tree.tokens], np.array([last]), **self._masks([tree]))
                self._branches = self._close(alone, masked)
            except (IndexError, RuntimeError, TypeError, ValueError):  # It takes no such mask.
                self._branches = False
            self._verified = np.maximum(self._verified, extent)
        return self._branches

    def _masks(self, trees: Sequence[TokenTree]) -> dict[str, torch.Tensor]:
        size, dtype = max(map(len, trees)), self._model.dtype
        hidden = ~self._tensor([[tree.visible(size)] for tree in trees])
        mask = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, torch.finfo(dtype).min)
        return {"attention_mask": mask, "position_ids": self._padded([tree.depths for tree in trees])}

    def _padded(self, rows: Sequence[Sequence[int]]) -> torch.Tensor:
        size = max(map(len, rows))
        return self._tensor([np.pad(row, (0, size - len(row)), mode="edge") for row in rows])

    def _close(self, a: torch.Tensor, b: torch.Tensor) -> bool:
        return bool((a - b).abs().max() <= self.rounding ** (2 / 3) * a.abs().max())


class CachingReader:
    """It keeps the last prompt's keys and values, so that a prompt that continues it costs a few tokens."""

    def __init__(self, network: Transformer) -> None:
        self._network, self._cache = network, DynamicCache()
        self._read: list[int] = []

    def log_masses(self, question: Question) -> np.ndarray:
        logits: dict[tuple[int, ...], torch.Tensor] = {}
        totals, longest = [], question.shared + max(question.branches, key=len)[:-1]
        with self._network.evaluating():
            if not (self._network.plain and self._network.reads_at_once(longest)):
                return self._network.log_masses([TokenTree([question])])[0][0]
            for branch in question.branches:
                if (stem := tuple(branch[:-1])) not in logits:
                    logits[stem] = self._last(question.shared + branch[:-1], len(branch))
                totals.append(_picked(logits[stem], np.arange(len(branch)), np.array(branch)).sum())
        return np.array(totals)

    def _last(self, tokens: list[int], count: int) -> torch.Tensor:
        kept = common_length(self._read, tokens[:-count])
        if not kept:
            self._cache = DynamicCache()
        elif kept < len(self._read):
            self._cache.crop(kept - len(self._read))
        self._read, places = tokens, np.arange(-count, 0) + len(tokens) - kept
        return self._network.logits([tokens[kept:]], places, self._cache)[0]


def _rescaled_after(config: Any) -> list[int]:
    """Return the lengths past which LongRoPE changes every position. Half precision could hide that."""
    rope = getattr(config, "rope_parameters", None) or {}
    kinds = (x for x in (rope, *rope.values()) if isinstance(x, dict) and x.get("rope_type") == "longrope")
    return [x[name] for x in kinds if (name := "original_max_position_embeddings") in x]


def _picked(logits: torch.Tensor, rows: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """Return the log probability of each token, in its row of logits."""
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    chosen, totals = (x.cpu().double().numpy() for x in (logits[rows, tokens], logits.logsumexp(dim=-1)))
    return chosen - totals[rows]
