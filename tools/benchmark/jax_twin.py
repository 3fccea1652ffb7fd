"""A workload's training step in JAX."""

from collections.abc import Callable
from functools import partial
from itertools import cycle, pairwise
from typing import Any

import jax
import jax.numpy as jnp
import optax

from . import jax_real
from .batches import draw_batches
from .jax_layers import (
    CHANNELS_TO_LAST,
    Layer,
    bias,
    conv,
    embedding,
    linear,
    norm,
    plain,
    residual,
    sequential,
    zeros,
)
from .workloads import (
    MOMENTUM,
    Activation,
    Cnn,
    Gpt,
    Lstm,
    Mlp,
    Model,
    Script,
    Stage,
    Twin,
    Workload,
)

VERSION = f"JAX {jax.__version__}"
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


def pool(kind: str) -> Layer:
    windows = ((1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    if kind == "max":
        return plain(lambda x: jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, *windows))
    return plain(lambda x: jax.lax.reduce_window(x, 0.0, jax.lax.add, *windows) / 4)


def convolution(stage: Stage, inputs: int, activation: Activation) -> Layer:
    return sequential(
        conv(inputs, stage.channels, stage.kernel, stage.stride, stage.padding),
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
                CHANNELS_TO_LAST,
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
    if isinstance(workload.model, Script):
        return jax_real.MODELS[workload.model.name]()
    return sequential(*make_layers(workload.model, workload.classes))


def loss_of(workload: Workload, output: Any, y: Any) -> Any:
    if workload.classes:
        return optax.softmax_cross_entropy_with_integer_labels(output, y).mean()
    return jnp.mean((output - y) ** 2)


def make_update(workload: Workload, weights: Any, model: Any) -> Callable[[Any, Any], Any]:
    """A function that trains a copy of `weights` on a batch, and gives the loss."""
    optimizer = OPTIMIZERS[workload.optimizer](workload.learning_rate)
    state = (jax.device_put(weights), jax.jit(optimizer.init)(weights))

    def advance(state: Any, x: Any, y: Any) -> Any:
        weights, moments = state
        loss, gradients = jax.value_and_grad(lambda w: loss_of(workload, model(w, x), y))(weights)
        changes, moments = optimizer.update(gradients, moments, weights)
        return (optax.apply_updates(weights, changes), moments), loss

    def advance_by_rows(state: Any, ids: Any, y: Any) -> Any:
        """SGD that differentiates by the rows that were read, and changes only those."""
        (tables, dense), moments = state
        rows = [table[column] for table, column in zip(tables, ids.T, strict=True)]
        differentiate = jax.value_and_grad(lambda *w: loss_of(workload, model(*w), y), (0, 1))
        loss, gradients = differentiate(dense, rows)
        (changes, row_changes), moments = optimizer.update(gradients, moments)
        tables = [
            table.at[column].add(change)
            for table, column, change in zip(tables, ids.T, row_changes, strict=True)
        ]
        return (jax_real.WithTables(tables, optax.apply_updates(dense, changes)), moments), loss

    has_tables = isinstance(weights, jax_real.WithTables)
    compiled = jax.jit(advance_by_rows if has_tables else advance, donate_argnums=0)

    def update(x: Any, y: Any) -> Any:
        nonlocal state
        state, loss = compiled(state, x, y)
        return loss

    return update


def make_step(workload: Workload, device: str) -> Twin:
    jax.config.update("jax_platforms", device)
    # A GPU would otherwise use TF32.
    jax.config.update("jax_default_matmul_precision", "highest")
    batches = cycle(jax.device_put(draw_batches(workload)))
    weights, model = make_model(workload)
    update = make_update(workload, weights, model)
    return lambda: update(*next(batches)), sum(leaf.size for leaf in jax.tree.leaves(weights))
