"""A workload's training step in JAX."""

from collections.abc import Callable
from functools import partial
from itertools import cycle, pairwise
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np  # type: ignore[import-not-found, unused-ignore]
import optax

from .workloads import (
    BATCHES_IN_DATASET,
    MOMENTUM,
    NORM_GROUPS,
    Activation,
    Cnn,
    Gpt,
    Lstm,
    Mlp,
    Model,
    Stage,
    Twin,
    Workload,
)

VERSION = f"JAX {jax.__version__}"
# JAX's own generator would be compiled for each shape.
RANDOM = np.random.default_rng(0)
ACTIVATIONS = {
    "relu": jax.nn.relu,
    "leaky_relu": jax.nn.leaky_relu,
    "gelu": partial(jax.nn.gelu, approximate=False),
    "silu": jax.nn.silu,
    "tanh": jnp.tanh,
    "sigmoid": jax.nn.sigmoid,
    "elu": jax.nn.elu,
}
# With PyTorch's defaults, which are Voltaic's.
OPTIMIZERS = {
    "sgd": optax.sgd,
    "momentum": partial(optax.sgd, momentum=MOMENTUM),
    "adam": optax.adam,
    "adamw": partial(optax.adamw, weight_decay=0.01),
    "rmsprop": partial(optax.rmsprop, decay=0.99, eps_in_sqrt=False),
    "adagrad": partial(optax.adagrad, initial_accumulator_value=0, eps=1e-16),
}

# Weights, and a function of them and an input.
Layer = tuple[Any, Callable[[Any, Any], Any]]


def uniform(*shape: int, limit: float = 1) -> Any:
    return RANDOM.uniform(-limit, limit, shape).astype("f4")


def weight(*shape: int) -> Any:
    return uniform(*shape, limit=prod(shape[:-1]) ** -0.5)


def zeros(*shape: int) -> Any:
    return np.zeros(shape, "f4")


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


def bias(width: int) -> Layer:
    return zeros(width), jnp.add


def scale(width: int) -> Layer:
    return zeros(width) + 1, jnp.multiply


def linear(inputs: int, outputs: int) -> Layer:
    return (weight(inputs, outputs), zeros(outputs)), lambda w, x: x @ w[0] + w[1]


def embedding(entries: int, width: int) -> Layer:
    return weight(entries, width), lambda table, ids: table[ids]


def divide_by_rms(x: Any) -> Any:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + np.finfo("f4").eps)


def standardize_groups(x: Any) -> Any:
    grouped = x.reshape(*x.shape[:3], NORM_GROUPS, -1)
    return jax.nn.standardize(grouped, (1, 2, 4)).reshape(x.shape)


def norm(kind: str, width: int) -> Layer:
    if kind == "rmsnorm":
        return sequential(plain(divide_by_rms), scale(width))
    standardize = {
        "layernorm": jax.nn.standardize,
        # JAX is spared the running statistics, which only evaluation would read.
        "batchnorm": partial(jax.nn.standardize, axis=(0, 1, 2)),
        "groupnorm": standardize_groups,
    }
    return sequential(plain(standardize[kind]), scale(width), bias(width))


def pool(kind: str) -> Layer:
    windows = ((1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    if kind == "max":
        return plain(lambda x: jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, *windows))
    return plain(lambda x: jax.lax.reduce_window(x, 0.0, jax.lax.add, *windows) / 4)


def convolution(stage: Stage, inputs: int, activation: Activation) -> Layer:
    def convolve(kernel: Any, x: Any) -> Any:
        strides, padding = [stage.stride] * 2, [(stage.padding, stage.padding)] * 2
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=layout)

    return sequential(
        (weight(stage.kernel, stage.kernel, inputs, stage.channels), convolve),
        *([bias(stage.channels)] if stage.has_bias else []),
        *([norm(stage.norm, stage.channels)] if stage.norm else []),
        plain(ACTIVATIONS[activation]),
        *([pool(stage.pool)] if stage.pool else []),
    )


def dense(mlp: Mlp) -> Layer:
    layers = []
    for inputs, outputs in pairwise(mlp.widths[:-1]):
        norms = [norm("layernorm", outputs)] if mlp.layernorm else []
        layers += [linear(inputs, outputs), *norms, plain(ACTIVATIONS[mlp.activation])]
    return sequential(*layers, linear(*mlp.widths[-2:]))


def block(gpt: Gpt) -> Layer:
    def attend(x: Any) -> Any:
        q, k, v = (part.reshape(*x.shape[:2], gpt.heads, -1) for part in jnp.split(x, 3, -1))
        return jax.nn.dot_product_attention(q, k, v, is_causal=gpt.causal).reshape(*x.shape[:2], -1)

    width = gpt.width
    mixing = (linear(width, 3 * width), plain(attend), linear(width, width))
    return sequential(
        residual(norm(gpt.norm, width), *mixing),
        residual(norm(gpt.norm, width), dense(Mlp((width, gpt.hidden, width), gpt.activation))),
    )


def recurrence(hidden: int) -> Layer:
    def apply(w: Any, projected: Any) -> Any:
        def turn(before: Any, x: Any) -> Any:
            h, c = before
            keep, forget, candidate, output = jnp.split(x + h @ w[0] + w[1], 4, -1)
            c = jax.nn.sigmoid(forget) * c + jax.nn.sigmoid(keep) * jnp.tanh(candidate)
            h = jax.nn.sigmoid(output) * jnp.tanh(c)
            return (h, c), h

        start = jnp.zeros((len(projected), hidden))
        return jax.lax.scan(turn, (start, start), projected.swapaxes(0, 1))[1].swapaxes(0, 1)

    return linear(hidden, 4 * hidden)[0], apply


def make_layers(model: Model, classes: int) -> list[Layer]:
    match model:
        case Mlp():
            return [dense(model)]
        case Cnn():
            stages = model.stages_with_inputs()
            return [
                plain(lambda x: x.transpose(0, 2, 3, 1)),
                *(convolution(stage, inputs, model.activation) for stage, inputs, _ in stages),
                plain(lambda x: x.reshape(len(x), -1)),
                dense(model.head(classes)),
            ]
        case Gpt(width):
            start = [embedding(classes, width), (zeros(model.context, width), jnp.add)]
            blocks = [block(model) for _ in range(model.depth)]
            return [*start, *blocks, norm(model.norm, width), linear(width, classes)]
        case Lstm(width, hidden):
            start = [embedding(classes, width), linear(width, 4 * hidden)]
            return [*start, recurrence(hidden), linear(hidden, classes)]


def make_model(workload: Workload) -> Layer:
    return sequential(*make_layers(workload.model, workload.classes))


def make_update(workload: Workload, weights: Any, model: Any) -> Callable[[Any, Any], Any]:
    """A function that trains a copy of `weights` on a batch, and gives the loss."""
    optimizer = OPTIMIZERS[workload.optimizer](workload.learning_rate)
    state = (jax.device_put(weights), jax.jit(optimizer.init)(weights))

    def compute_loss(weights: Any, x: Any, y: Any) -> Any:
        if workload.classes:
            return optax.softmax_cross_entropy_with_integer_labels(model(weights, x), y).mean()
        return jnp.mean((model(weights, x) - y) ** 2)

    def advance(state: Any, x: Any, y: Any) -> Any:
        weights, moments = state
        loss, gradients = jax.value_and_grad(compute_loss)(weights, x, y)
        changes, moments = optimizer.update(gradients, moments, weights)
        return (optax.apply_updates(weights, changes), moments), loss

    compiled = jax.jit(advance, donate_argnums=0)

    def update(x: Any, y: Any) -> Any:
        nonlocal state
        state, loss = compiled(state, x, y)
        return loss

    return update


def make_step(workload: Workload, device: str) -> Twin:
    jax.config.update("jax_platforms", device)
    # A GPU would otherwise use TF32.
    jax.config.update("jax_default_matmul_precision", "highest")

    def draw(shape: tuple[int, ...], labels: bool) -> Any:
        shape = (workload.batch, *shape)
        batch = RANDOM.integers(0, workload.classes, shape, "i4") if labels else uniform(*shape)
        return jax.device_put(batch)

    batches = cycle(
        [
            (
                draw(workload.input_shape, workload.takes_tokens),
                draw(workload.target_shape, workload.classes > 0),
            )
            for _ in range(BATCHES_IN_DATASET)
        ]
    )
    weights, model = make_model(workload)
    update = make_update(workload, weights, model)
    return lambda: update(*next(batches)), sum(leaf.size for leaf in jax.tree.leaves(weights))
