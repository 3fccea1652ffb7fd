"""The models of real size in JAX. Their weights are in the same order as in the scripts.

On a CPU, XLA is slow at the gradients of pooling and of strided, transposed and depthwise
convolutions, so there these are written with slices and matrix products. Each was the fastest of
the forms tried on two Zen 3 cores. A GPU has cuDNN, and gets JAX's own functions.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np  # type: ignore[import-not-found, unused-ignore]

from .jax_layers import (
    CHANNELS_TO_LAST,
    IMAGE_LAYOUT,
    Layer,
    bias,
    conv,
    linear,
    norm,
    plain,
    residual,
    sequential,
    uniform,
    weight,
)
from .workloads import MOBILENET_BLOCKS, RESNET_BLOCKS

RELU = plain(jax.nn.relu)
RELU6 = plain(jax.nn.relu6)
# Causal attention in such blocks skips the hidden keys, and at 2,048 tokens is nearly three times
# as fast as `jax.nn.dot_product_attention` on two Zen 3 cores.
QUERY_BLOCK = 256


def on_cpu() -> bool:
    return bool(jax.default_backend() == "cpu")


def project(inputs: int, outputs: int) -> Layer:
    return weight(inputs, outputs), lambda w, x: x @ w


def attend(q: Any, k: Any, v: Any, causal: bool) -> Any:
    """Of [batch, time, heads, size]. Several heads of queries may share their keys."""
    time, size = q.shape[1], q.shape[-1]
    q = q.reshape(*q.shape[:2], k.shape[2], -1, size).transpose(0, 2, 3, 1, 4) * size**-0.5
    k, v = k.swapaxes(1, 2), v.swapaxes(1, 2)
    blocks = []
    for start in range(0, time, QUERY_BLOCK):
        end = min(start + QUERY_BLOCK, time)
        seen = end if causal else time
        scores = jnp.einsum("bhgqd,bhkd->bhgqk", q[..., start:end, :], k[:, :, :seen])
        if causal:
            scores = jnp.where(jnp.tri(end - start, seen, start, bool), scores, -jnp.inf)
        blocks.append(jnp.einsum("bhgqk,bhkd->bhgqd", jax.nn.softmax(scores), v[:, :, :seen]))
    return jnp.concatenate(blocks, 3).transpose(0, 3, 1, 2, 4).reshape(len(q), time, -1)


def rotate(x: Any) -> Any:
    half = x.shape[-1] // 2
    angles = np.arange(x.shape[1])[:, None, None] * 10_000 ** (-np.arange(half) / half)
    cos, sin = np.cos(angles).astype("f4"), np.sin(angles).astype("f4")
    a, b = jnp.split(x, 2, -1)
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1)


def llama() -> Layer:
    width, size, key_heads = 256, 64, 2

    def mix(weights: Any, x: Any) -> Any:
        q, k, v = ((x @ w).reshape(*x.shape[:2], -1, size) for w in weights)
        return attend(rotate(q), rotate(k), v, causal=True)

    def gate(weights: Any, x: Any) -> Any:
        return jax.nn.silu(x @ weights[0]) * (x @ weights[1])

    layers = []
    for _ in range(4):
        mixing = [weight(width, outputs) for outputs in (width, *[key_heads * size] * 2)], mix
        gating = [weight(width, 3 * width), weight(width, 3 * width)], gate
        layers.append(residual(norm("rmsnorm", width), mixing, project(width, width)))
        layers.append(residual(norm("rmsnorm", width), gating, project(3 * width, width)))
    inner, body = sequential(*layers, norm("rmsnorm", width))
    tokens = uniform(8192, width, limit=0.035)
    return [tokens, inner], lambda w, ids: body(w[1], w[0][ids]) @ w[0].T


class WithTables(NamedTuple):
    """The weights of a model that takes `dense`, and the rows that were read from each table."""

    tables: list[Any]
    dense: Any


def recommender() -> Layer:
    join = plain(partial(jnp.concatenate, axis=1))
    dense, score = sequential(join, linear(64, 256), RELU, linear(256, 1))
    return WithTables([uniform(1_000_000, 32), uniform(100_000, 32)], dense), score


def taps(x: Any, kernel: int, stride: int, filler: float = 0) -> list[Any]:
    """For each place in the window, what it sees of square images with a padding of 1."""
    n, side, _, channels = x.shape
    x = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=filler)
    span = side + 3 - kernel
    return [
        jax.lax.slice(x, (0, i, j, 0), (n, i + span, j + span, channels), (1, stride, stride, 1))
        for i, j in product(range(kernel), repeat=2)
    ]


def max_pool(x: Any) -> Any:
    if on_cpu():
        return reduce(jnp.maximum, taps(x, 3, 2, -np.inf))
    windows = ((1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)])
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, *windows)


def halve(inputs: int, outputs: int, kernel: int) -> Layer:
    """A convolution with a stride of 2 and a padding of 1."""

    def multiply(w: Any, x: Any) -> Any:
        return jnp.concatenate(taps(x, kernel, 2), -1) @ w.reshape(-1, outputs)

    weights, convolve = conv(inputs, outputs, kernel, 2, 1)
    return weights, multiply if on_cpu() else convolve


def conv_norm(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> Layer:
    if kernel == 1:
        layer: Layer = (
            weight(1, 1, inputs, outputs),
            lambda w, x: x[:, ::stride, ::stride] @ w[0, 0],
        )
    elif (kernel, stride) == (3, 2):
        layer = halve(inputs, outputs, kernel)
    else:
        layer = conv(inputs, outputs, kernel, stride, kernel // 2)
    return sequential(layer, norm("batchnorm", outputs))


def pooled_head(channels: int, classes: int) -> Layer:
    return sequential(plain(lambda x: x.mean((1, 2))), linear(channels, classes))


def added(first: Layer, second: Layer) -> Layer:
    return [first[0], second[0]], lambda w, x: first[1](w[0], x) + second[1](w[1], x)


def resnet18() -> Layer:
    layers = [CHANNELS_TO_LAST, conv_norm(3, 64, 7, 2), RELU, plain(max_pool)]
    for inputs, outputs, stride in RESNET_BLOCKS:
        body = [conv_norm(inputs, outputs, 3, stride), RELU, conv_norm(outputs, outputs, 3)]
        skip = conv_norm(inputs, outputs, 1, stride) if stride > 1 else sequential()
        layers += [added(sequential(*body), skip), RELU]
    return sequential(*layers, pooled_head(512, 100))


def depthwise(channels: int, stride: int) -> Layer:
    def convolve(w: Any, x: Any) -> Any:
        if on_cpu():
            return sum(map(jnp.multiply, taps(x, 3, stride), w.reshape(9, -1)))
        sizes = ([stride] * 2, [(1, 1)] * 2)
        return jax.lax.conv_general_dilated(
            x, w, *sizes, dimension_numbers=IMAGE_LAYOUT, feature_group_count=channels
        )

    return sequential((weight(3, 3, 1, channels), convolve), norm("batchnorm", channels))


def mobilenet() -> Layer:
    layers = [CHANNELS_TO_LAST, conv_norm(3, 32, 3, 2), RELU6]
    for inputs, outputs, stride, growth in MOBILENET_BLOCKS:
        wide = inputs * growth
        body = [conv_norm(inputs, wide), RELU6] if growth > 1 else []
        body += [depthwise(wide, stride), RELU6, conv_norm(wide, outputs)]
        layers += [residual(*body)] if stride == 1 and inputs == outputs else body
    return sequential(*layers, conv_norm(320, 1280), RELU6, pooled_head(1280, 100))


def enlarge(w: Any, x: Any) -> Any:
    """A transposed 4x4 convolution with a stride of 2 and a padding of 1."""
    if not on_cpu():
        return jax.lax.conv_transpose(
            x, w, (2, 2), "SAME", dimension_numbers=IMAGE_LAYOUT, transpose_kernel=True
        )
    # Each pixel gives four 2x2 squares, which overlap those of its neighbours.
    n, side, _, channels = x.shape
    squares = (x @ w.reshape(-1, channels).T).reshape(n, side, side, 2, 2, 2, 2, -1)
    sums: Any = sum(
        jnp.pad(squares[:, :, :, i, :, j], [(0, 0), (i, 1 - i), (j, 1 - j), *[(0, 0)] * 3])
        for i, j in product(range(2), repeat=2)
    )
    return sums.swapaxes(2, 3).reshape(n, 2 * side + 2, 2 * side + 2, -1)[:, 1:-1, 1:-1]


def unet() -> Layer:
    def unit(inputs: int, outputs: int) -> Layer:
        finish = (bias(outputs), norm("groupnorm", outputs, groups=8), plain(jax.nn.silu))
        return sequential(conv(inputs, outputs, 3, padding=1), *finish)

    def stage(inputs: int, outputs: int) -> Layer:
        return sequential(unit(inputs, outputs), unit(outputs, outputs))

    def level(width: int, *inner: Layer) -> Layer:
        down = (halve(width, 2 * width, 4), bias(2 * width))
        up = ((weight(4, 4, width, 2 * width), enlarge), bias(width))
        weights, body = sequential(*down, *inner, *up)
        return weights, lambda w, x: jnp.concatenate([body(w, x), x], -1)

    inner = (stage(64, 64), level(64, stage(128, 128)), stage(128, 64))
    head = (conv(32, 3, 1), bias(3), plain(lambda x: x.transpose(0, 3, 1, 2)))
    return sequential(CHANNELS_TO_LAST, stage(3, 32), level(32, *inner), stage(64, 32), *head)


def vit() -> Layer:
    width, heads, patch = 192, 3, 16

    def embed(w: Any, x: Any) -> Any:
        count = x.shape[-1] // patch
        patches = x.reshape(len(x), 3, count, patch, count, patch)
        return jnp.einsum("nchiwj,ijco->nhwo", patches, w).reshape(len(x), -1, width)

    def prepend(first: Any, x: Any) -> Any:
        return jnp.concatenate([jnp.broadcast_to(first, (len(x), 1, width)), x], 1)

    def mix(x: Any) -> Any:
        q, k, v = (part.reshape(*x.shape[:2], heads, -1) for part in jnp.split(x, 3, -1))
        return attend(q, k, v, causal=False)

    layers: list[Layer] = [(weight(patch, patch, 3, width), embed), bias(width)]
    layers += [(uniform(1, 1, width, limit=0.035), prepend)]
    layers += [(uniform(197, width, limit=0.035), jnp.add)]
    gelu = plain(partial(jax.nn.gelu, approximate=False))
    for _ in range(6):
        mixing = (linear(width, 3 * width), plain(mix), linear(width, width))
        dense = (linear(width, 4 * width), gelu, linear(4 * width, width))
        layers += [residual(norm("layernorm", width), *part) for part in (mixing, dense)]
    first = plain(lambda x: x[:, 0])
    return sequential(*layers, norm("layernorm", width), first, linear(width, 100))


MODELS: dict[str, Callable[[], Layer]] = {
    model.__name__: model for model in (llama, recommender, resnet18, unet, vit, mobilenet)
}
