"""A workload's training step in JAX."""

from collections.abc import Callable
from itertools import cycle, pairwise
from typing import Any

import jax
import jax.numpy as jnp
import optax

from .workloads import BATCHES_IN_DATASET, LEARNING_RATE, Workload

VERSION = f"JAX {jax.__version__}"


def make_step(workload: Workload) -> Callable[[], float]:
    keys = iter(jax.random.split(jax.random.key(0), 2 * len(workload.widths)))

    def uniform(shape: tuple[int, ...], fan_in: int) -> Any:
        return jax.random.uniform(next(keys), shape, minval=-1) / fan_in**0.5

    weights = [
        (uniform((inputs, outputs), inputs), uniform((outputs,), inputs))
        for inputs, outputs in pairwise(workload.widths)
    ]
    optimizer = (optax.adam if workload.optimizer == "adam" else optax.sgd)(LEARNING_RATE)
    state = (weights, optimizer.init(weights))

    rows = (BATCHES_IN_DATASET, workload.batch)
    features = jax.random.uniform(next(keys), (*rows, workload.widths[0]), minval=-1)
    if workload.classifies:
        targets = jax.random.randint(next(keys), rows, 0, workload.widths[-1])
    else:
        targets = jax.random.uniform(next(keys), (*rows, workload.widths[-1]))
    batches = cycle(zip(features, targets, strict=True))

    def compute_loss(weights: Any, x: Any, y: Any) -> Any:
        for weight, bias in weights[:-1]:
            x = jax.nn.relu(x @ weight + bias)
        output = x @ weights[-1][0] + weights[-1][1]
        if workload.classifies:
            return optax.softmax_cross_entropy_with_integer_labels(output, y).mean()
        return jnp.mean((output - y) ** 2)

    def update(state: Any, x: Any, y: Any) -> Any:
        weights, moments = state
        loss, gradients = jax.value_and_grad(compute_loss)(weights, x, y)
        changes, moments = optimizer.update(gradients, moments, weights)
        return (optax.apply_updates(weights, changes), moments), loss

    compiled = jax.jit(update, donate_argnums=0)

    def step() -> float:
        nonlocal state
        state, loss = compiled(state, *next(batches))
        return float(loss)

    return step
