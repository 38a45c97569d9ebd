"""Store the prompts of a sequence, with every outcome of every row, so that shared tokens come once.

With outcomes of one token the tree is a chain. Otherwise short branches leave it: one for each outcome of
several tokens, and one wherever later text makes the tokenizer split earlier text differently.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from predcp.exchangeability._rules.language.prompt import Question

_ROOT = -1


class TokenTree:
    """A node is a token that the model reads. `asked` lists each node with a token that may follow it."""

    def __init__(self, questions: Iterable[Question]) -> None:
        self.tokens: list[int] = []
        self.parents: list[int] = []
        self.depths: list[int] = []
        self._children: dict[tuple[int, int], int] = {}
        asked: list[tuple[int, int]] = []
        self._starts: list[list[int]] = []
        for shared, branches in questions:
            fork = self._add(_ROOT, shared)[-1]
            self._starts.append([])
            for branch in branches:
                self._starts[-1].append(len(asked))
                asked += zip([fork, *self._add(fork, branch[:-1])], branch, strict=True)
        self.asked = np.array(asked)

    def __len__(self) -> int:
        return len(self.tokens)

    def is_chain(self) -> bool:
        return self.depths[-1] == len(self) - 1

    def path(self, node: int) -> list[int]:
        nodes = [node]
        while self.parents[nodes[-1]] != _ROOT:
            nodes.append(self.parents[nodes[-1]])
        return nodes[::-1]

    def longest(self) -> list[int]:
        """Return the tokens of the longest prompt."""
        return [self.tokens[node] for node in self.path(int(np.argmax(self.depths)))]

    def leaves(self) -> list[int]:
        return sorted(set(range(len(self))) - set(self.parents))

    def visible(self, size: int) -> np.ndarray:
        """Return whether each node may attend to each other one. Padding sees only itself."""
        sees = np.eye(size, dtype=bool)
        for node, parent in enumerate(self.parents):
            if parent != _ROOT:
                sees[node] |= sees[parent]
        return sees

    def totals(self, answers: np.ndarray) -> np.ndarray:
        """Return sums by question and outcome, from the log probability of everything in `asked`."""
        return np.add.reduceat(answers, np.ravel(self._starts)).reshape(len(self._starts), -1)

    def _add(self, node: int, tokens: Sequence[int]) -> list[int]:
        nodes = []
        for token in tokens:
            child = self._children.setdefault((node, token), len(self))
            if child == len(self):
                self.tokens.append(token)
                self.parents.append(node)
                self.depths.append(0 if node == _ROOT else self.depths[node] + 1)
            nodes.append(node := child)
        return nodes
