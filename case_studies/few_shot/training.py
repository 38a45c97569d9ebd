"""MAML (Finn, Abbeel and Levine 2017) and σ-MAML (Chen et al. 2019), with second-order gradients.

σ-MAML adapts under θ ~ N(φ, sd_m²), by proximal steps, and learns each module's sd from the query loss.
A seed fixes the first weights and the episodes, whatever the method.
"""

from collections.abc import Callable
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
    classes: Classes, settings: Settings, shots: int, filters: int, steps: int, seed: int
) -> tuple[Learner, ModulePriors]:
    rng, rule = np.random.default_rng(seed), Rule.of(settings)
    _, size, _, channels = classes[0].shape
    phi = network.start(rng, size, channels, filters)
    learner = {"phi": phi, "log_sd": dict.fromkeys(MODULES, np.float32(0))}
    moments = _ADAM.init(learner)
    rows = images.episodes(classes, 1, shots, QUERIES, np.random.default_rng(0)).query[0]
    priors = ModulePriors(settings, rows, seed)
    decay, queries = (1 + np.cos(np.pi * np.arange(steps) / steps)) / 2, queries_per_prior(settings, classes)
    for step in range(0, steps, _STEPS_AT_ONCE):
        if step % _REFRESH_EVERY == 0:
            priors.refresh(jax.device_get(learner["phi"]))
            pulls = {module: slopes / queries for module, slopes in priors.slopes().items()}
        rates = decay[step : step + _STEPS_AT_ONCE]
        tasks = images.episodes(classes, len(rates) * TASKS, shots, QUERIES, rng)
        learner, moments = _steps(learner, moments, tasks, pulls, rates, rule)
    return learner, priors


def queries_per_prior(settings: Settings, classes: Classes) -> int:
    """The loss is a mean over queries, so the log prior is divided by this."""
    return TASKS * QUERIES * WAYS if settings.once_per == "batch" else sum(map(len, classes))


@jax.jit
def accuracies(learner: Learner, tasks: Episodes, rule: Rule) -> jax.Array:
    def accuracy(task: Episodes) -> jax.Array:
        logits = network.logits(adapt(learner, task.support, rule), task.query)
        return (logits.argmax(axis=1) == _labels(logits)).mean()

    return _each(accuracy, tasks)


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

    return jax.lax.scan(step, phi, length=INNER_STEPS, unroll=True)[0]


@jax.jit
def _steps(
    learner: Learner, moments: Any, tasks: Episodes, pulls: Any, decay: jax.Array, rule: Rule
) -> tuple[Learner, Any]:
    def query_loss(learner: Learner, task: Episodes) -> jax.Array:
        return _loss(adapt(learner, task.support, rule), task.query)

    def step(state: Any, inputs: Any) -> tuple[Any, None]:
        (learner, moments), (batch, decay) = state, inputs
        gradient = jax.tree.map(
            lambda x: x.mean(axis=0), _each(partial(jax.grad(query_loss), learner), batch)
        )
        for module, log_sd in learner["log_sd"].items():
            gradient["log_sd"][module] -= jnp.interp(log_sd, LOG_SDS, pulls[module])
        moves, moments = _ADAM.update(gradient, moments)
        rates = {"phi": rule.outer_rate, "log_sd": _LOG_SD_RATE}
        moved = {
            name: optax.tree.add_scale(learner[name], -decay * rates[name], moves[name]) for name in rates
        }
        return (moved, moments), None

    batches = jax.tree.map(lambda x: x.reshape(-1, TASKS, *x.shape[1:]), tasks)
    return jax.lax.scan(step, (learner, moments), (batches, decay))[0]


def _each(function: Callable[[Episodes], Any], tasks: Episodes) -> Any:
    """One after another on a CPU, and all at once on a GPU."""
    return jax.lax.map(function, tasks) if jax.default_backend() == "cpu" else jax.vmap(function)(tasks)


def _loss(weights: Weights, pictures: jax.Array) -> jax.Array:
    logits = network.logits(weights, pictures)
    return optax.softmax_cross_entropy_with_integer_labels(logits, _labels(logits)).mean()


def _labels(rows: jax.Array) -> jax.Array:
    return jnp.arange(len(rows)) % WAYS
