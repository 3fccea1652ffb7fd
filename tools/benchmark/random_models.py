"""Draws models that nobody tuned for. `random-7` is the one with the seed 7."""

import re
from itertools import pairwise
from math import log
from random import Random
from typing import get_args

from .workloads import (
    NORM_GROUPS,
    WORKLOADS,
    Activation,
    Cnn,
    Gpt,
    ImageNorm,
    Lstm,
    Mlp,
    Model,
    Optimizer,
    Stage,
    Workload,
)

RANDOM_MODELS = [f"random-{seed}" for seed in range(20)]
# Any ten seeds in a row have one batch from each range, so that chance leaves out neither end.
BATCH_RANGES = [
    (1, 1),
    (2, 4),
    (5, 11),
    (12, 23),
    (24, 47),
    (48, 95),
    (96, 191),
    (192, 383),
    (384, 1023),
    (1024, 1024),
]
# Steps of roughly 0.1 to 60 ms on two cores.
STEP_FLOPS = (5_000_000, 4_000_000_000)
IMAGE_NORMS: list[ImageNorm | None] = [None, None, "batchnorm", "groupnorm"]
# In a batch of an attention model, unless that leaves hardly any context.
MOST_TOKENS = 4096
CANDIDATES = 5
# A step fetches and updates every weight, in about the time of this many FLOPs.
FLOPS_PER_WEIGHT = 100


def draw_size(random: Random, least: int, most: int) -> int:
    """Uniform in its logarithm."""
    return round(least * float((most / least) ** random.random()))


def draw_activation(random: Random) -> Activation:
    activation: Activation = random.choice(get_args(Activation))
    return activation


def draw_mlp(random: Random, batch: int, classes: int) -> Mlp:
    hidden = [draw_size(random, 30, 2100) for _ in range(random.randint(1, 5))]
    widths = (draw_size(random, 8, 1500), *hidden, classes or draw_size(random, 1, 40))
    return Mlp(widths, draw_activation(random), layernorm=random.random() < 0.3)


def draw_stage(random: Random, side: int) -> Stage:
    """One that leaves something of an image with this side."""
    while True:
        kernel = random.choice([1, 2, 3, 3, 3, 4, 5, 7])
        norm = random.choice(IMAGE_NORMS)
        channels = draw_size(random, 6, 130)
        stage = Stage(
            channels - channels % NORM_GROUPS if norm == "groupnorm" else channels,
            kernel,
            stride=random.choice([1, 1, 1, 2, 2, 3][: 3 * kernel]),
            padding=random.choice([0, kernel // 2, kernel // 2]),
            norm=norm,
            pool=random.choice([None, None, "max", "avg"]),
        )
        if stage.output_side(side) >= 2:
            return stage


def draw_cnn(random: Random, batch: int, classes: int) -> Cnn:
    first_side = side = random.randint(12, 64)
    stages = []
    for _ in range(random.randint(2, 4)):
        stages.append(draw_stage(random, side))
        side = stages[-1].output_side(side)
    channels, hidden = random.choice([1, 3, 3, 4]), draw_size(random, 20, 300)
    return Cnn(tuple(stages), channels, first_side, hidden, draw_activation(random))


def draw_gpt(random: Random, batch: int, classes: int) -> Gpt:
    heads = random.randint(1, 6)
    width = heads * draw_size(random, 8, 72)
    longest = min(max(MOST_TOKENS // batch, 16), 260)
    return Gpt(
        width,
        heads,
        depth=random.randint(1, 4),
        context=random.randint(longest // 4, longest),
        hidden=round(width * random.uniform(1.5, 4)),
        causal=random.random() < 0.6,
        norm=random.choice(["layernorm", "rmsnorm"]),
        activation=draw_activation(random),
    )


def products(model: Model, classes: int) -> list[tuple[int, int]]:
    """The size of each product's second operand, and how often one row of data uses it."""
    match model:
        case Mlp(widths):
            return [(inputs * outputs, 1) for inputs, outputs in pairwise(widths)]
        case Cnn():
            return products(model.head(classes), classes) + [
                (inputs * stage.channels * stage.kernel**2, stage.convolved_side(side) ** 2)
                for stage, inputs, side in model.stages_with_inputs()
            ]
        case Gpt(width, _, depth, context, hidden):
            block = width * (4 * width + 2 * hidden + 2 * context)
            return [(depth * block + width * classes, context)]
        case Lstm(width, hidden, context):
            return [(hidden * (4 * (width + hidden) + classes), context)]


def estimate_flops(model: Model, classes: int, batch: int) -> int:
    sizes = products(model, classes)
    return sum(size * (6 * uses * batch + FLOPS_PER_WEIGHT) for size, uses in sizes)


def random_workload(seed: int) -> Workload:
    random = Random(seed)
    draw_model = (draw_mlp, draw_cnn, draw_gpt)[seed % 3]
    batch = random.randint(*BATCH_RANGES[seed % len(BATCH_RANGES)])
    optimizer = random.choice(get_args(Optimizer))
    is_regression = draw_model is draw_mlp and random.random() < 0.5
    # Most draws are of middling cost, so of a few the one nearest to a drawn cost is taken.
    wanted = draw_size(random, *STEP_FLOPS)
    misfits: dict[Workload, float] = {}
    while len(misfits) < CANDIDATES:
        classes = 0 if is_regression else draw_size(random, 2, 300)
        model = draw_model(random, batch, classes)
        if STEP_FLOPS[0] <= (flops := estimate_flops(model, classes, batch)) <= STEP_FLOPS[1]:
            misfits[Workload(None, model, batch, optimizer, classes)] = abs(log(flops / wanted))
    return min(misfits, key=misfits.__getitem__)


def find_workload(name: str) -> Workload:
    """Raises KeyError if there is none."""
    match = re.fullmatch(r"random-([0-9]+)", name)
    return random_workload(int(match[1])) if match else WORKLOADS[name]
