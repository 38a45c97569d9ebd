"""The rules that the study compares."""

from functools import cache, partial

import numpy as np
from sklearn.linear_model import SGDClassifier
from transformers import AutoModelForCausalLM, AutoTokenizer

from case_studies.language_models.tasks import Task
from predcp import exchangeability

MODELS = {"GPT-2": "openai-community/gpt2", "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct"}
RATES = 0.03, 0.1, 0.3, 1.0


@cache
def load(name: str):
    return AutoModelForCausalLM.from_pretrained(name, dtype="float32"), AutoTokenizer.from_pretrained(name)


def prefix(task: Task, tokenizer) -> str:
    """A chat model gets the instruction from its user, and the rows are its own reply."""
    if not tokenizer.chat_template:
        return f"{task.instruction}\n{task.heading}"
    chat = [{"role": "user", "content": task.instruction}]
    return tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True) + task.heading


def language_model(name: str, task: Task):
    model, tokenizer = load(name)
    start = prefix(task, tokenizer)
    return exchangeability.from_transformers(model, tokenizer, task.template, task.outcomes, prefix=start)


def sgd(task: Task, rate: float):
    learner = partial(SGDClassifier, "log_loss", penalty=None, learning_rate="constant", eta0=rate)
    return exchangeability.from_online(learner, classes=range(len(task.outcomes)))


def best_rate(task: Task, datasets, **options) -> float:
    """The datasets must not be those of the comparison."""
    run = partial(exchangeability.check_many, datasets=datasets, permutations=2, replicates=1, **options)
    return max(RATES, key=lambda rate: run(sgd(task, rate)).log_joint_mean)


class Coin:
    def __init__(self, mass):
        self.mass = mass

    def logpmf(self, y):
        return np.log(self.mass[y] / self.mass.sum())


def tabulated(book: exchangeability.DutchBook):
    """A Dutch book on coin flips holds every prediction of its rule, which can then be looked up."""
    joint = book.table.q.to_numpy().reshape([2] * book.table.index.nlevels)

    def rule(X_past, y_past, X_next, seed):
        return Coin(joint[tuple(y_past)].reshape(2, -1).sum(axis=1))

    return rule
