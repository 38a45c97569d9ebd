"""Tiny language models with random weights, and their predictions by the definition."""

from functools import cache

import numpy as np
import torch
import transformers
from scipy import special
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

MERGES = ["Ġ H", "Ġ T", "H H", "T H", "HH T", "H ,", "Ġ r", "e d", "Ġr ed", "Ċ Ċ", "Ġ 1"]
"""Ġ is a space and Ċ a new line. Nothing splits the text first, so these cross every kind of boundary."""
SHAPE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.3}
WIDTHS = {"intermediate_size": 16, "num_key_value_heads": 1}
KINDS = {
    "gpt2": {},
    "llama": WIDTHS,
    "mistral": WIDTHS | {"sliding_window": 6},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": 9, "num_layers": 2},
    "bloom": {},
    "falcon": {"alibi": True},
    "mamba": {"state_size": 4},
}
"""Beyond the first two, each would be wrong if it read a tree in one pass."""


@cache
def tokenizer(bos=False, template=None):
    """`template` says what it adds to a text, from the marks <s>, ^ and ~."""
    pairs = [tuple(merge.split()) for merge in MERGES]
    words = ["<s>", *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, pairs)]
    made = Tokenizer(models.BPE({word: index for index, word in enumerate(words)}, pairs))
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    made.decoder = decoders.ByteLevel()
    if bos or template:
        marks = [(mark, words.index(mark)) for mark in ("<s>", "^", "~")]
        made.post_processor = processors.TemplateProcessing(template or "<s> $A", special_tokens=marks)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=made, bos_token="<s>")


def model(kind="gpt2", seed=0, context=256, **settings):
    """As PyTorch leaves a new model, with dropout on."""
    torch.manual_seed(seed)
    marks = {"vocab_size": len(tokenizer()), "bos_token_id": 0, "eos_token_id": 0}
    settings = SHAPE | KINDS[kind] | marks | {"max_position_embeddings": context} | settings
    return transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **settings))


def log_masses(model, tokenizer, context, endings, start=()):
    """Each token has a forward pass of its own. They count from where any text differs from the context."""
    given, *wholes = ([*start, *tokenizer(context + ending)["input_ids"]] for ending in ["", *endings])
    while any(whole[: len(given)] != given for whole in wholes):
        given.pop()

    @cache
    def after(tokens):
        with torch.no_grad():
            return model(torch.tensor([tokens])).logits[0, -1].double().log_softmax(dim=-1)

    masses = []
    for whole in wholes:
        masses.append(sum(after(tuple(whole[:i]))[whole[i]].item() for i in range(len(given), len(whole))))
    return np.array(masses)


class PrefixByPrefix:
    """A plain rule. `row(x)` gives the texts before and after an outcome."""

    def __init__(self, model, tokenizer, prefix, row, words, ending="", start=()):
        self.model, self.tokenizer, self.prefix, self.row = model, tokenizer, prefix, row
        self.words, self.ending, self.start, self.outside = words, ending, start, []

    def __call__(self, X_past, y_past, X_next, seed):
        rows = [None] * (len(y_past) + 1) if X_next is None else [*X_past, X_next[0]]
        text = "".join(self.words[y].join(self.row(x)) for x, y in zip(rows, y_past, strict=False))
        context, endings = self.prefix + text + self.row(rows[-1])[0], [x + self.ending for x in self.words]
        masses = log_masses(self.model, self.tokenizer, context, endings, self.start)
        self.outside.append(1 - np.exp(masses).sum())
        return Choice(special.log_softmax(masses))


class Choice:
    def __init__(self, logs):
        self.logs = logs

    def logpmf(self, y):
        return self.logs[y]

    def rvs(self, random_state):
        return np.searchsorted(np.exp(self.logs).cumsum()[:-1], random_state.random(), side="right")
