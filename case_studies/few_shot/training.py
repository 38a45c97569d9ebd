"""MAML (Finn, Abbeel and Levine 2017) and σ-MAML (Chen et al. 2019), with second-order gradients.

σ-MAML adapts under θ ~ N(φ, sd_m²), by proximal steps, and learns each module's sd from the query loss.
The methods share their first weights, their episodes and every setting.
"""

import sys
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from case_studies.few_shot import images, network
from case_studies.few_shot.images import WAYS, Classes, Episodes
from case_studies.few_shot.network import MODULES, Weights
from predcp.nn import TaskPrior

METHODS = ("MAML", "uniform", "shrinkage", "PredCP")
TASKS, QUERIES, INNER_STEPS, INNER_RATE = 4, 3, 2, 0.4
_RATES = {"phi": 3e-3, "log_sd": 2e-2}
_REFRESH_EVERY, _REFERENCE_IMAGES, _REFERENCE_DRAWS = 250, 15, 16

type Learner = dict[str, Any]
"""The shared weights `phi`, and each module's `log_sd`."""


def train(classes: Classes, method: str, shots: int, steps: int, seed: int) -> Learner:
    rng = np.random.default_rng(seed)
    _, size, _, channels = classes[0].shape
    learner = {"phi": network.start(rng, size, channels), "log_sd": dict.fromkeys(MODULES, np.float32(0))}
    moments, prior = _optimiser(steps).init(learner), None
    for step in range(steps):
        if step % _REFRESH_EVERY == 0:
            print(f"{method}, {shots}-shot: step {step} of {steps}", file=sys.stderr)
        if method == "PredCP" and step % _REFRESH_EVERY == 0:
            prior = prior.refresh(learner["phi"]) if prior else task_prior(classes, learner["phi"], seed)
        batch = images.episodes(classes, TASKS, shots, QUERIES, rng)
        learner, moments = _step(learner, moments, batch, prior, method, steps)
    return learner


def task_prior(classes: Classes, phi: Weights, seed: int) -> TaskPrior:
    rng = np.random.default_rng(seed)
    rows = jnp.array([classes[index][0] for index in rng.integers(len(classes), size=_REFERENCE_IMAGES)])
    predict = partial(network.logits, images=rows)
    return TaskPrior(predict, phi, "categorical", on="sd", draws=_REFERENCE_DRAWS, seed=rng)


@partial(jax.jit, static_argnames="method")
def accuracies(learner: Learner, batch: Episodes, method: str) -> jax.Array:
    def accuracy(task: Episodes) -> jax.Array:
        logits = network.logits(adapt(learner, task.support, method), task.query)
        return (logits.argmax(axis=1) == _labels(logits)).mean()

    return jax.lax.map(accuracy, batch)


def adapt(learner: Learner, support: jax.Array, method: str) -> Weights:
    phi = learner["phi"]

    def shrink(module: str, theta: Weights) -> Weights:
        # The loss is a mean over the support set, so the penalty is divided by its size too.
        kept = 1 / (1 + INNER_RATE / len(support) * jnp.exp(-2 * learner["log_sd"][module]))
        return jax.tree.map(lambda new, shared: shared + kept * (new - shared), theta[module], phi[module])

    def step(theta: Weights, _: None) -> tuple[Weights, None]:
        theta = optax.tree.add_scale(theta, -INNER_RATE, jax.grad(_loss)(theta, support))
        return theta if method == "MAML" else {module: shrink(module, theta) for module in MODULES}, None

    return jax.lax.scan(step, phi, length=INNER_STEPS)[0]


@partial(jax.jit, static_argnames=("method", "steps"))
def _step(
    learner: Learner, moments: Any, batch: Episodes, prior: TaskPrior | None, method: str, steps: int
) -> tuple[Learner, Any]:
    def query_loss(learner: Learner, task: Episodes) -> jax.Array:
        return _loss(adapt(learner, task.support, method), task.query)

    def penalty(learner: Learner) -> jax.Array:
        """The prior counts once against the queries of one batch. It is a density on the sd."""
        sds = jax.tree.map(jnp.exp, learner["log_sd"])
        if method == "shrinkage":
            return -sum(map(jax.scipy.stats.cauchy.logpdf, sds.values()))
        return -prior.logpdf(sds) if prior else jnp.zeros(())

    by_task = jax.lax.map(partial(jax.grad(query_loss), learner), batch)
    gradient = jax.tree.map(lambda x: x.mean(axis=0), by_task)
    gradient = optax.tree.add_scale(gradient, 1 / (TASKS * QUERIES * WAYS), jax.grad(penalty)(learner))
    updates, moments = _optimiser(steps).update(gradient, moments)
    return optax.apply_updates(learner, updates), moments


def _optimiser(steps: int) -> optax.GradientTransformation:
    parts = {name: optax.adam(optax.cosine_decay_schedule(rate, steps)) for name, rate in _RATES.items()}
    return optax.chain(optax.clip_by_global_norm(5.0), optax.partition(parts, {name: name for name in parts}))


def _loss(weights: Weights, pictures: jax.Array) -> jax.Array:
    logits = network.logits(weights, pictures)
    return optax.softmax_cross_entropy_with_integer_labels(logits, _labels(logits)).mean()


def _labels(rows: jax.Array) -> jax.Array:
    return jnp.arange(len(rows)) % WAYS
