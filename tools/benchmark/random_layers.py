"""Draws single layers of any shape. `layer-3-7` is the eighth of the sweep with the seed 3."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import prod
from random import Random
from typing import Any

from .random_models import draw_size

# A case takes roughly 0.3 to 30 ms on two cores. Below that, it would time Python.
COST_IN_FLOPS = (30_000_000, 2_000_000_000)
# Reading and writing an element in each pass takes about the time of this many FLOPs.
FLOPS_PER_ELEMENT = 150


@dataclass(frozen=True)
class Layer:
    # The name of a layer or a function in Voltaic's library.
    kind: str
    # Of the input `x`.
    shape: tuple[int, ...]
    arguments: dict[str, Any]
    # Of the forward pass.
    multiply_adds: float = 0
    output_size: float = 0
    # Further inputs that have gradients, with their shapes.
    others: dict[str, tuple[int, ...]] = field(default_factory=dict)
    # The shape of the integers `ids`, and their bound.
    ids: tuple[tuple[int, ...], int] | None = None

    @property
    def inputs(self) -> dict[str, tuple[int, ...]]:
        return {"x": self.shape, **self.others}

    @property
    def cost(self) -> float:
        inputs = sum(map(prod, self.inputs.values()))
        return 6 * self.multiply_adds + FLOPS_PER_ELEMENT * (inputs + (self.output_size or inputs))

    @property
    def listed_arguments(self) -> str:
        return ", ".join(f"{name}={json.dumps(value)}" for name, value in self.arguments.items())

    def __str__(self) -> str:
        shapes = [*self.inputs.values(), *([self.ids[0]] if self.ids else [])]
        sizes = " ".join("x".join(map(str, shape)) for shape in shapes)
        return f"{self.kind}({self.listed_arguments}) of {sizes}"


def draw_width(random: Random, least: int, most: int) -> int:
    """Half are multiples of 8, as people choose them."""
    size = draw_size(random, least, most)
    return size - size % 8 if size > 8 and random.random() < 0.5 else size


def draw_images(random: Random, channels: int = 0, rank: int = 2) -> tuple[int, ...]:
    side = draw_size(random, 4, 130) if rank == 2 else draw_size(random, 30, 16_000)
    return (draw_size(random, 1, 64), channels or draw_width(random, 3, 512), *[side] * rank)


def draw_convolution(kind: str, grouping: str, random: Random) -> Layer | None:
    rank = 1 if kind == "conv1d" else 2
    if grouping == "depthwise":
        groups, inputs, outputs = draw_width(random, 8, 960), 1, random.choice([1, 1, 1, 2])
    else:
        groups = random.choice([2, 3, 4, 8, 32]) if grouping == "grouped" else 1
        inputs, outputs = (draw_width(random, 2, 512 // groups) for _ in range(2))
    kernel = random.choice([1, 2, 3, 3, 3, 4, 5, 7] + ([9, 15, 31] if rank == 1 else [11]))
    stride = random.choice([1, 1, 2, 2, 3, 4] if "transpose" in kind else [1, 1, 1, 2, 2, 3, 4])
    dilation = random.choice([1, 1, 1, 1, 2, 4]) if kernel > 1 else 1
    reach = dilation * (kernel - 1)
    padding = random.choice([0, reach // 2, reach // 2])
    shape = draw_images(random, groups * inputs, rank)
    if "transpose" in kind:
        side = (shape[-1] - 1) * stride + reach + 1 - 2 * padding
        places = shape[-1] ** rank
    else:
        side = (shape[-1] + 2 * padding - reach - 1) // stride + 1
        places = side**rank
    if side < 1 or stride > kernel + 1:
        return None
    arguments = {"in_channels": groups * inputs, "out_channels": groups * outputs, "kernel": kernel}
    arguments |= {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    planes = shape[0] * groups * outputs
    return Layer(
        kind, shape, arguments, planes * places * inputs * kernel**rank, planes * side**rank
    )


def draw_pool(kind: str, random: Random) -> Layer | None:
    size = random.choice([2, 2, 3, 3, 4, 5, 7])
    stride, padding = random.choice([1, 2, size, size]), random.choice([0, size // 2])
    shape = draw_images(random)
    arguments = {"size": size, "stride": stride, "padding": padding}
    taps = prod(shape) * (size / stride) ** 2
    return Layer(kind, shape, arguments, 4 * taps) if shape[-1] >= size else None


def draw_upsample(random: Random) -> Layer:
    shape, factor = draw_images(random), random.choice([2, 2, 3, 4])
    return Layer("upsample", shape, {"factor": factor}, output_size=prod(shape) * factor**2)


def draw_rows(random: Random) -> tuple[int, int]:
    return draw_size(random, 4, 50_000), draw_width(random, 4, 32_000)


def draw_row_norm(kind: str, random: Random) -> Layer:
    shape = draw_rows(random)
    return Layer(kind, shape, {"width": shape[1]})


def draw_batchnorm(random: Random) -> Layer:
    shape = random.choice([draw_rows(random), draw_images(random), draw_images(random, rank=1)])
    return Layer("batchnorm", shape, {"channels": shape[1]})


def draw_groupnorm(random: Random) -> Layer:
    groups = random.choice([1, 3, 8, 32])
    channels = groups * draw_size(random, 1, 512 // groups)
    arguments = {"groups": groups, "channels": channels}
    return Layer("groupnorm", draw_images(random, channels), arguments)


def draw_softmax(random: Random) -> Layer:
    shape = random.choice([draw_rows(random), draw_images(random)])
    axis = random.choice([1, 1, 0, len(shape) - 1])
    return Layer(random.choice(["softmax", "log_softmax"]), shape, {"axis": axis})


def draw_attention(mask: str, random: Random) -> Layer:
    heads = (draw_size(random, 1, 32), random.randint(1, 12))
    size, queries = draw_width(random, 8, 160), draw_size(random, 8, 3000)
    is_square = mask in ("causal", "sliding") or random.random() < 0.6
    keys = queries if is_square else draw_size(random, 8, 3000)
    arguments: dict[str, Any] = {"mask": mask}
    if mask in ("sliding", "padding"):
        arguments["seen"] = max(1, round(keys * random.uniform(0.1, 0.9)))
    work = prod(heads) * queries * keys * (2 * size + 20)
    others: dict[str, tuple[int, ...]] = dict.fromkeys("kv", (*heads, keys, size))
    return Layer("attention", (*heads, queries, size), arguments, work, others=others)


def draw_embedding(random: Random) -> Layer:
    shape = (draw_size(random, 30, 200_000), draw_width(random, 4, 1024))
    ids = (draw_size(random, 1, 128), draw_size(random, 8, 1024))
    return Layer("embedding", shape, {}, output_size=prod(ids) * shape[1], ids=(ids, shape[0]))


def draw_take(random: Random) -> Layer:
    rows, width = draw_rows(random)
    ids = (rows, draw_size(random, 1, width))
    return Layer("take_along_axis", (rows, width), {}, 50 * prod(ids), prod(ids), ids=(ids, width))


def draw_scatter(random: Random) -> Layer:
    rows, width = draw_size(random, 1000, 500_000), draw_width(random, 1, 512)
    count = draw_size(random, 4, rows)
    ids = ((rows,), count)
    return Layer("scatter_add", (rows, width), {"count": count}, 0, count * width, ids=ids)


def draw_linear(random: Random) -> Layer:
    sizes = [draw_size(random, 1, 16), draw_width(random, 16, 50_000), draw_width(random, 4, 8000)]
    random.shuffle(sizes)
    rows, inputs, outputs = sizes
    arguments = {"in_features": inputs, "out_features": outputs}
    return Layer("linear", (rows, inputs), arguments, prod(sizes), (rows + inputs) * outputs)


def draw_recurrent(kind: str, random: Random) -> Layer:
    shape = (draw_size(random, 1, 128), draw_size(random, 5, 400), draw_width(random, 4, 512))
    hidden = draw_width(random, 8, 700)
    # Each step reads all the weights, however few rows it has.
    work = max(shape[0], 8) * shape[1] * 4 * hidden * (shape[2] + hidden)
    arguments = {"in_features": shape[2], "hidden": hidden}
    return Layer(kind, shape, arguments, work)


def draw_concat(random: Random) -> Layer:
    shape = random.choice([draw_rows(random), draw_images(random)])
    axis = random.choice([0, 1, 1, len(shape) - 1])
    others = {
        f"x{part}": (*shape[:axis], draw_size(random, 1, 2 * shape[axis]), *shape[axis + 1 :])
        for part in range(1, draw_size(random, 2, 8))
    }
    return Layer("concat", shape, {"axis": axis}, others=others)


# It gives None for sizes that do not fit together.
Family = Callable[[Random], Layer | None]
# The cases of a sweep take turns at these, so that chance leaves none out.
FAMILIES: list[Family] = [
    *(
        partial(draw_convolution, kind, grouping)
        for kind in ("conv2d", "conv1d", "conv_transpose2d")
        for grouping in ("dense", "grouped", "depthwise")
    ),
    partial(draw_pool, "max_pool2d"),
    partial(draw_pool, "avg_pool2d"),
    draw_upsample,
    partial(draw_row_norm, "layernorm"),
    partial(draw_row_norm, "rmsnorm"),
    draw_batchnorm,
    draw_groupnorm,
    draw_softmax,
    *(partial(draw_attention, mask) for mask in ("none", "causal", "sliding", "padding", "bias")),
    draw_embedding,
    draw_take,
    draw_scatter,
    draw_linear,
    partial(draw_recurrent, "lstm"),
    partial(draw_recurrent, "gru"),
    draw_concat,
]


def sweep(seed: int, count: int) -> list[str]:
    return [f"layer-{seed}-{index}" for index in range(count)]


def draw_layer(random: Random, family: Family, costs: tuple[int, int] = COST_IN_FLOPS) -> Layer:
    while True:
        if (layer := family(random)) and costs[0] <= layer.cost <= costs[1]:
            return layer


def find_layer(name: str) -> Layer | None:
    match = re.fullmatch(r"layer-[0-9]+-([0-9]+)", name)
    return draw_layer(Random(name), FAMILIES[int(match[1]) % len(FAMILIES)]) if match else None
