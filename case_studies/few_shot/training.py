"""MAML (Finn, Abbeel and Levine 2017) and σ-MAML (Chen et al. 2019), with second-order gradients.

σ-MAML adapts under θ ~ N(φ, sd_m²), by proximal steps, and learns each module's sd from the query loss.
A seed fixes the first weights and the episodes, whatever the method. Several seeds train side by side.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from case_studies.few_shot import images, network
from case_studies.few_shot.images import WAYS, Classes, Episodes
from case_studies.few_shot.network import MODULES, Weights
from case_studies.few_shot.priors import LOG_SDS, ModulePriors
from case_studies.few_shot.settings import Settings

TASKS, QUERIES, INNER_STEPS = 4, 3, 2
_LOG_SD_RATE, _REFRESH_EVERY, _STEPS_AT_ONCE = 2e-2, 250, 50
_ADAM = optax.chain(optax.clip_by_global_norm(5.0), optax.scale_by_adam())

type Learner = dict[str, Any]
"""The shared weights `phi`, and each module's `log_sd`."""


class Rule(NamedTuple):
    """The settings that compiled code reads. They are arguments, so a new one needs no compiling."""

    inner_rate: float
    outer_rate: float
    shrinks: bool

    @classmethod
    def of(cls, settings: Settings) -> "Rule":
        return cls(settings.inner_rate, settings.outer_rate, settings.method != "MAML")


def train(
    classes: Classes, settings: Settings, shots: int, steps: int, seeds: Sequence[int]
) -> tuple[Learner, list[ModulePriors]]:
    """The learner's arrays are by seed."""
    rngs, rule = [np.random.default_rng(seed) for seed in seeds], Rule.of(settings)
    _, size, _, channels = classes[0].shape
    log_sd = dict.fromkeys(MODULES, np.log(settings.first_sd, dtype="float32"))
    learners = stack([{"phi": network.start(rng, size, channels), "log_sd": log_sd} for rng in rngs])
    moments = jax.vmap(_ADAM.init)(learners)
    support, rows = (x[0] for x in images.episodes(classes, 1, shots, QUERIES, np.random.default_rng(0)))
    priors = [ModulePriors(settings, rows, seed) for seed in seeds]
    decay, queries = (1 + np.cos(np.pi * np.arange(steps) / steps)) / 2, queries_per_prior(settings, classes)
    for step in range(0, steps, _STEPS_AT_ONCE):
        if step % _REFRESH_EVERY == 0:
            for prior, learner in zip(priors, unstack(learners), strict=True):
                adapted = settings.reference == "adapted"
                prior.refresh(jax.device_get(adapt(learner, support, rule)) if adapted else learner["phi"])
            pulls = jax.tree.map(lambda slope: slope / queries, stack([prior.slopes() for prior in priors]))
        rates = decay[step : step + _STEPS_AT_ONCE]
        tasks = stack([images.episodes(classes, len(rates) * TASKS, shots, QUERIES, rng) for rng in rngs])
        learners, moments = _steps(learners, moments, tasks, pulls, rates, rule)
    return learners, priors


def queries_per_prior(settings: Settings, classes: Classes) -> int:
    """The loss is a mean over queries, so the log prior is divided by this."""
    batch = TASKS * QUERIES * WAYS
    counts = {"batch": batch, "ten batches": 10 * batch, "training set": sum(map(len, classes))}
    return counts[settings.once_per]


@jax.jit
def accuracies(learners: Learner, tasks: Episodes, rule: Rule) -> jax.Array:
    """The tasks and the result are by seed and task."""

    def accuracy(learner: Learner, task: Episodes) -> jax.Array:
        logits = network.logits(adapt(learner, task.support, rule), task.query)
        return (logits.argmax(axis=1) == _labels(logits)).mean()

    return _each(lambda learner, tasks: _each(partial(accuracy, learner), tasks), learners, tasks)


@jax.jit
def adapt(learner: Learner, support: jax.Array, rule: Rule) -> Weights:
    phi = learner["phi"]

    def shrink(module: str, theta: Weights) -> Weights:
        # The loss is a mean over the support set, so the penalty is divided by its size too.
        kept = jax.nn.sigmoid(2 * learner["log_sd"][module] - jnp.log(rule.inner_rate / len(support)))
        kept = jnp.where(rule.shrinks, kept, 1)
        return jax.tree.map(lambda new, shared: shared + kept * (new - shared), theta[module], phi[module])

    def step(theta: Weights, _: None) -> tuple[Weights, None]:
        theta = optax.tree.add_scale(theta, -rule.inner_rate, jax.grad(_loss)(theta, support))
        return {module: shrink(module, theta) for module in MODULES}, None

    return jax.lax.scan(step, phi, length=INNER_STEPS)[0]


def stack(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def unstack(tree: Any) -> list[Any]:
    leaves, structure = jax.tree.flatten(jax.device_get(tree))
    return [structure.unflatten(row) for row in zip(*leaves, strict=True)]


@jax.jit
def _steps(
    learners: Learner, moments: Any, tasks: Episodes, pulls: Any, decay: jax.Array, rule: Rule
) -> tuple[Learner, Any]:
    def query_loss(learner: Learner, task: Episodes) -> jax.Array:
        return _loss(adapt(learner, task.support, rule), task.query)

    def step(pull: Any, state: Any, inputs: Any) -> tuple[Any, None]:
        (learner, moments), (batch, decay) = state, inputs
        gradient = jax.tree.map(
            lambda x: x.mean(axis=0), _each(partial(jax.grad(query_loss), learner), batch)
        )
        for module, log_sd in learner["log_sd"].items():
            gradient["log_sd"][module] -= jnp.interp(log_sd, LOG_SDS, pull[module])
        moves, moments = _ADAM.update(gradient, moments)
        rates = {"phi": rule.outer_rate, "log_sd": _LOG_SD_RATE}
        moved = {
            name: optax.tree.add_scale(learner[name], -decay * rates[name], moves[name]) for name in rates
        }
        return (moved, moments), None

    def one_seed(learner: Learner, moments: Any, tasks: Episodes, pull: Any) -> tuple[Learner, Any]:
        batches = jax.tree.map(lambda x: x.reshape(-1, TASKS, *x.shape[1:]), tasks)
        return jax.lax.scan(partial(step, pull), (learner, moments), (batches, decay))[0]

    return _each(one_seed, learners, moments, tasks, pulls)


def _each(function: Callable[..., Any], *arguments: Any) -> Any:
    """One after another on a CPU, and all at once on a GPU."""
    if jax.default_backend() == "cpu":
        return jax.lax.map(lambda row: function(*row), arguments)
    return jax.vmap(function)(*arguments)


def _loss(weights: Weights, pictures: jax.Array) -> jax.Array:
    logits = network.logits(weights, pictures)
    return optax.softmax_cross_entropy_with_integer_labels(logits, _labels(logits)).mean()


def _labels(rows: jax.Array) -> jax.Array:
    return jnp.arange(len(rows)) % WAYS
