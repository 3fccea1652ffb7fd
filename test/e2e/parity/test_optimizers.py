"""Every optimizer against PyTorch, and `lion`, `chain` and the schedules against optax."""

from functools import partial

import numpy as np
import optax
import pytest
import torch
import torch.nn.functional as F
from harness import (
    SCHEDULE_TOLERANCE,
    TRAINING_TOLERANCE,
    assert_close,
    export,
    run_script,
)
from torch import nn, optim
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from twins import STEPS, Agreement, Optax, Twins, normal, save_for_voltaic

LR = 0.02
IS_MATRIX = "fn is_matrix(weight)\n    return weight.ndim == 2\n"


def matrices(weights):
    return [weight.ndim == 2 for weight in weights]


def from_optax(make, **options):
    return lambda weights, lr: Optax(weights, make(lr, **options))


OPTIMIZERS = {
    "sgd": optim.SGD,
    "sgd(momentum=0.9, weight_decay=0.1)": partial(optim.SGD, momentum=0.9, weight_decay=0.1),
    "sgd(momentum=0.8, nesterov=true)": partial(optim.SGD, momentum=0.8, nesterov=True),
    "adam": optim.Adam,
    "adam(0.7, 0.9, 0.01, 0.1)": partial(optim.Adam, betas=(0.7, 0.9), eps=0.01, weight_decay=0.1),
    "adamw": optim.AdamW,
    "adamw(b1=0, weight_decay=0.3)": partial(optim.AdamW, betas=(0.0, 0.999), weight_decay=0.3),
    "rmsprop": optim.RMSprop,
    "rmsprop(0.9, 0.01, 0.5, 0.1)": partial(
        optim.RMSprop, alpha=0.9, eps=0.01, momentum=0.5, weight_decay=0.1
    ),
    "adagrad": optim.Adagrad,
    "adagrad(eps=0.01, weight_decay=0.1)": partial(optim.Adagrad, eps=0.01, weight_decay=0.1),
    "lion": from_optax(optax.lion, weight_decay=0),
    "lion(0.8, 0.9, 0.3, is_matrix)": from_optax(
        optax.lion, b1=0.8, b2=0.9, weight_decay=0.3, mask=matrices
    ),
}


class Heads(nn.Module):
    def __init__(self, count):
        super().__init__()
        self.heads = nn.ModuleList(nn.Linear(6, 3) for _ in range(count))

    def forward(self, x):
        return torch.stack([head(x).tanh() for head in self.heads], 1)


def heads_twins(count, **training):
    source = f"""{IS_MATRIX}
model net
    heads = [linear(6, 3) for i in {count}]

    fn forward(x)
        return stack([tanh(head(x)) for head in heads], 1)
"""
    data = normal(21, 6), normal(21, count, 3)
    return Twins(source, Heads(count), *data, "mse", F.mse_loss, **training)


def one_optimizer_for_each_head():
    factors = [1 + i % 2 for i in range(len(OPTIMIZERS))]
    rules = [f'["heads.{i}.*", {name}, {factors[i]}]' for i, name in enumerate(OPTIMIZERS)]
    return heads_twins(
        len(OPTIMIZERS),
        optimizer=f"groups([{', '.join(rules)}])",
        lr=str(LR),
        torch_optimizers=lambda module: [
            make(head.parameters(), lr=LR * factor)
            for make, head, factor in zip(OPTIMIZERS.values(), module.heads, factors, strict=True)
        ],
    )


def chain_twins(optimizer, lr, *stages):
    return heads_twins(
        2,
        optimizer=optimizer,
        lr=lr,
        torch_optimizers=lambda module: [Optax(module.parameters(), optax.chain(*stages))],
    )


class Lookups(nn.Module):
    """The ids in the last column are looked up, but get a gradient of zero."""

    def __init__(self, count):
        super().__init__()
        self.table, self.head = nn.Embedding(count, 4, sparse=True), nn.Linear(4, 3)

    def forward(self, ids):
        return self.head(self.table(ids[:, 0]) * self.table(ids[:, 1]) + 0 * self.table(ids[:, 2]))


class SparseAdamForAll(optim.SparseAdam):
    """Takes a dense gradient as one that names every row."""

    def step(self):
        for weight in self.param_groups[0]["params"]:
            if not weight.grad.is_sparse:
                rows = torch.arange(len(weight))[None]
                weight.grad = torch.sparse_coo_tensor(rows, weight.grad, check_invariants=True)
        super().step()


def sparse_adam_twins(count):
    source = f"""
model net
    table = embedding({count}, 4)
    head = linear(4, 3)

    fn forward(ids)
        return head(table(ids[:, 0]) * table(ids[:, 1]) + 0 * table(ids[:, 2]))
"""
    return Twins(
        source,
        Lookups(count),
        torch.randint(30, (21, 3), dtype=torch.int32),
        normal(21, 3),
        "mse",
        F.mse_loss,
        optimizer="sparse_adam(0.8, 0.9, 0.01)",
        lr=str(LR),
        torch_optimizers=lambda module: [
            SparseAdamForAll(list(module.parameters()), LR, (0.8, 0.9), 0.01)
        ],
    )


TRAININGS = {
    # The small table is updated whole, and the large one by rows.
    "sparse_adam_small": lambda: sparse_adam_twins(30),
    "sparse_adam_large": lambda: sparse_adam_twins(10_000),
    "groups": one_optimizer_for_each_head,
    # The gradient's norm lies on both sides of this limit.
    "clip_then_adamw": lambda: chain_twins(
        "chain([clip_by_global_norm(0.6), adamw(b2=0.99, weight_decay=0.1, mask=is_matrix)])",
        "cosine(0.05, end=0.01, warmup=4)",
        optax.clip_by_global_norm(0.6),
        optax.adamw(
            optax.warmup_cosine_decay_schedule(0, 0.05, 4, STEPS, 0.01),
            b2=0.99,
            weight_decay=0.1,
            mask=matrices,
        ),
    ),
    "momentum_then_clip": lambda: chain_twins(
        "chain([sgd(momentum=0.9), clip_by_global_norm(0.05)])",
        "linear_decay(0.1)",
        optax.sgd(optax.linear_schedule(0.1, 0, STEPS), momentum=0.9),
        optax.clip_by_global_norm(0.05),
    ),
}


class TestOptimizers(Agreement):
    @pytest.fixture(scope="class", params=TRAININGS)
    @staticmethod
    def make_twins(request):
        return TRAININGS[request.param]


TOTAL = 200
SCHEDULES = {
    "cosine(0.3)": optax.cosine_decay_schedule(0.3, TOTAL),
    "cosine(0.3, 0.02, 30)": optax.warmup_cosine_decay_schedule(0, 0.3, 30, TOTAL, 0.02),
    "linear_decay(0.3)": optax.linear_schedule(0.3, 0, TOTAL),
    "linear_decay(0.3, 0.02, 30)": optax.join_schedules(
        [optax.linear_schedule(0, 0.3, 30), optax.linear_schedule(0.3, 0.02, TOTAL - 30)], [30]
    ),
    "step_decay(0.3, 41)": optax.exponential_decay(0.3, 41, 0.1, staircase=True),
    "step_decay(0.3, 7, 0.9)": optax.exponential_decay(0.3, 7, 0.9, staircase=True),
    "exponential_decay(0.3, 50, 0.5)": optax.exponential_decay(0.3, 50, 0.5),
}


def test_schedules(tmp_path):
    steps = np.arange(TOTAL + 10)
    rates = ", ".join(f"{rate}(arange({len(steps)}), tensor({TOTAL}))" for rate in SCHEDULES)
    run_script(tmp_path, f'save stack([{rates}]) as "rates.npy"\n')
    ours = dict(zip(SCHEDULES, np.load(tmp_path / "rates.npy"), strict=True))
    assert_close(ours, {n: rate(steps) for n, rate in SCHEDULES.items()}, SCHEDULE_TOLERANCE)


AVERAGED = f"""
net = linear(6, 3)
load net as "initial.safetensors"
smooth = averaged(net, 0.9)

dataset data
    inputs "x.npy"
    targets "y.npy"
    batch 8

train smooth on data
    steps {STEPS}
    optimizer sgd
    lr 0.2

save smooth as "smooth.safetensors"
infer smooth on "x.npy" as "after.npy"
"""


def test_averaged_weights(tmp_path):
    torch.manual_seed(0)
    module, x, y = nn.Linear(6, 3), normal(8, 6), normal(8, 3)
    save_for_voltaic(module, tmp_path / "initial.safetensors")
    np.save(tmp_path / "x.npy", x.numpy())
    np.save(tmp_path / "y.npy", y.numpy())
    run_script(tmp_path, AVERAGED)

    # An average that starts at zero, divided by the shares that it has taken in, is optax's `ema`.
    smooth = AveragedModel(module.double(), multi_avg_fn=get_ema_multi_avg_fn(0.9))
    smooth.update_parameters(module)
    for average in smooth.parameters():
        average.detach().zero_()
    optimizer = optim.SGD(module.parameters(), lr=0.2)
    for _ in range(STEPS):
        optimizer.zero_grad()
        F.mse_loss(module(x.double()), y.double()).backward()
        optimizer.step()
        smooth.update_parameters(module)
    expected = {"output": smooth(x.double()).detach() / (1 - 0.9**STEPS)}
    assert_close({"output": np.load(tmp_path / "after.npy")}, expected, TRAINING_TOLERANCE)
    (exported,) = export(tmp_path)["predict"](tmp_path / "smooth.safetensors", x)
    assert_close({"output": exported}, expected, TRAINING_TOLERANCE)
