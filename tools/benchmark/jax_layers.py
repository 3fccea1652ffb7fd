"""The layers from which the JAX twins are built. Images have their channels last."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np  # type: ignore[import-not-found, unused-ignore]

from .workloads import NORM_GROUPS

# JAX's own generator would be compiled for each shape.
RANDOM = np.random.default_rng(0)
IMAGE_LAYOUT = ("NHWC", "HWIO", "NHWC")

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


def standardize_groups(groups: int, x: Any) -> Any:
    grouped = x.reshape(*x.shape[:3], groups, -1)
    return jax.nn.standardize(grouped, (1, 2, 4)).reshape(x.shape)


def norm(kind: str, width: int, groups: int = NORM_GROUPS) -> Layer:
    if kind == "rmsnorm":
        return sequential(plain(divide_by_rms), scale(width))
    standardize = {
        "layernorm": jax.nn.standardize,
        # JAX is spared the running statistics, which only evaluation would read.
        "batchnorm": partial(jax.nn.standardize, axis=(0, 1, 2)),
        "groupnorm": partial(standardize_groups, groups),
    }
    return sequential(plain(standardize[kind]), scale(width), bias(width))


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1, padding: int = 0) -> Layer:
    def convolve(w: Any, x: Any) -> Any:
        sizes = ([stride] * 2, [(padding, padding)] * 2)
        return jax.lax.conv_general_dilated(x, w, *sizes, dimension_numbers=IMAGE_LAYOUT)

    return weight(kernel, kernel, inputs, outputs), convolve


CHANNELS_TO_LAST = plain(lambda x: x.transpose(0, 2, 3, 1))
