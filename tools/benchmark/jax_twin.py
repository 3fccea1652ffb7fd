"""A workload's training step in JAX."""

from collections.abc import Callable
from itertools import count, cycle, pairwise
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import optax

from .workloads import BATCHES_IN_DATASET, LEARNING_RATE, Cnn, Gpt, Lstm, Mlp, Twin, Workload

VERSION = f"JAX {jax.__version__}"
KEYS = (jax.random.key(number) for number in count())

# Weights, and a function of them and an input.
Layer = tuple[Any, Callable[[Any, Any], Any]]


def uniform(*shape: int) -> Any:
    return jax.random.uniform(next(KEYS), shape, minval=-1) / prod(shape[:-1]) ** 0.5


def plain(function: Callable[[Any], Any]) -> Layer:
    return (), lambda _, x: function(x)


def sequential(*layers: Layer) -> Layer:
    def apply(weights: Any, x: Any) -> Any:
        for own, (_, layer) in zip(weights, layers, strict=True):
            x = layer(own, x)
        return x

    return [weights for weights, _ in layers], apply


def residual(*layers: Layer) -> Layer:
    weights, apply = sequential(*layers)
    return weights, lambda w, x: x + apply(w, x)


def linear(inputs: int, outputs: int) -> Layer:
    return (uniform(inputs, outputs), jnp.zeros(outputs)), lambda w, x: x @ w[0] + w[1]


def embedding(entries: int, width: int) -> Layer:
    return uniform(entries, width), lambda table, ids: table[ids]


def layernorm(width: int) -> Layer:
    return (jnp.ones(width), jnp.zeros(width)), lambda w, x: jax.nn.standardize(x) * w[0] + w[1]


def convolution(inputs: int, outputs: int) -> Layer:
    def apply(w: Any, x: Any) -> Any:
        layout = ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(x, w[0], (1, 1), "SAME", dimension_numbers=layout)
        x = jax.nn.relu(x + w[1])
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")

    return (uniform(3, 3, inputs, outputs), jnp.zeros(outputs)), apply


def block(width: int, heads: int) -> Layer:
    def attend(x: Any) -> Any:
        q, k, v = (part.reshape(*x.shape[:2], heads, -1) for part in jnp.split(x, 3, -1))
        return jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(*x.shape[:2], -1)

    gelu = plain(lambda x: jax.nn.gelu(x, approximate=False))
    return sequential(
        residual(layernorm(width), linear(width, 3 * width), plain(attend), linear(width, width)),
        residual(layernorm(width), linear(width, 4 * width), gelu, linear(4 * width, width)),
    )


def recurrence(hidden: int) -> Layer:
    def apply(w: Any, projected: Any) -> Any:
        def turn(before: Any, x: Any) -> Any:
            h, c = before
            keep, forget, candidate, output = jnp.split(x + h @ w[0] + w[1], 4, -1)
            c = jax.nn.sigmoid(forget) * c + jax.nn.sigmoid(keep) * jnp.tanh(candidate)
            h = jax.nn.sigmoid(output) * jnp.tanh(c)
            return (h, c), h

        zeros = jnp.zeros((len(projected), hidden))
        return jax.lax.scan(turn, (zeros, zeros), projected.swapaxes(0, 1))[1].swapaxes(0, 1)

    return linear(hidden, 4 * hidden)[0], apply


def make_layers(model: Mlp | Cnn | Gpt | Lstm, classes: int) -> list[Layer]:
    match model:
        case Mlp(widths):
            relu = plain(jax.nn.relu)
            return [part for pair in pairwise(widths) for part in (linear(*pair), relu)][:-1]
        case Cnn(channels, side, hidden):
            return [
                plain(lambda x: x.transpose(0, 2, 3, 1)),
                *(convolution(*pair) for pair in pairwise((1, *channels))),
                plain(lambda x: x.reshape(len(x), -1)),
                *make_layers(Mlp((channels[-1] * (side // 4) ** 2, hidden, classes)), classes),
            ]
        case Gpt(width, heads, depth, context):
            start: list[Layer] = [embedding(classes, width), (jnp.zeros((context, width)), jnp.add)]
            blocks = [block(width, heads) for _ in range(depth)]
            return [*start, *blocks, layernorm(width), linear(width, classes)]
        case Lstm(width, hidden):
            start = [embedding(classes, width), linear(width, 4 * hidden)]
            return [*start, recurrence(hidden), linear(hidden, classes)]


def make_step(workload: Workload, device: str) -> Twin:
    jax.config.update("jax_platforms", device)
    # A GPU would otherwise use TF32.
    jax.config.update("jax_default_matmul_precision", "highest")
    classes = workload.classes
    weights, model = sequential(*make_layers(workload.model, classes))
    optimizer = getattr(optax, workload.optimizer)(LEARNING_RATE)
    state = (weights, optimizer.init(weights))

    def draw(shape: tuple[int, ...], labels: bool) -> Any:
        shape = (BATCHES_IN_DATASET, workload.batch, *shape)
        if labels:
            return jax.random.randint(next(KEYS), shape, 0, classes)
        return jax.random.uniform(next(KEYS), shape, minval=-1)

    inputs = draw(workload.input_shape, workload.takes_tokens)
    batches = cycle(zip(inputs, draw(workload.target_shape, classes > 0), strict=True))

    def compute_loss(weights: Any, x: Any, y: Any) -> Any:
        if classes:
            return optax.softmax_cross_entropy_with_integer_labels(model(weights, x), y).mean()
        return jnp.mean((model(weights, x) - y) ** 2)

    def update(state: Any, x: Any, y: Any) -> Any:
        weights, moments = state
        loss, gradients = jax.value_and_grad(compute_loss)(weights, x, y)
        changes, moments = optimizer.update(gradients, moments, weights)
        return (optax.apply_updates(weights, changes), moments), loss

    compiled = jax.jit(update, donate_argnums=0)

    def step() -> Any:
        nonlocal state
        state, loss = compiled(state, *next(batches))
        return loss

    return step, sum(weight.size for weight in jax.tree.leaves(weights))
