"""Every loss and metric, as the trainer averages it. The last batch of each epoch is short."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from twins import Agreement, Twins, normal

SHAPE = [21, 3, 5]
IGNORED = -100


def values():
    return 2 * normal(*SHAPE)


def labels():
    return torch.randint(SHAPE[-1], SHAPE[:-1])


def some_labels():
    return labels().masked_fill(torch.rand(SHAPE[:-1]) < 0.3, IGNORED)


def probabilities():
    return values().softmax(-1)


def cross_entropy(output, target, **options):
    return F.cross_entropy(output.flatten(0, 1), target.flatten(0, 1), **options)


def accuracy(output, target):
    target = target.argmax(-1) if target.is_floating_point() else target
    return (output.argmax(-1) == target)[target != IGNORED].double().mean()


smoothed = partial(cross_entropy, label_smoothing=0.2)
REGRESSION = {"mae": F.l1_loss}
CLASSIFICATION = {"accuracy": accuracy}

LOSSES = {
    "mse": ("mse", F.mse_loss, values, REGRESSION),
    "l1": ("l1", F.l1_loss, values, {}),
    "huber": ("huber", F.huber_loss, values, {}),
    "wide_huber": ("huber(delta=2.5)", partial(F.huber_loss, delta=2.5), values, {}),
    "binary": ("binary_cross_entropy", F.binary_cross_entropy_with_logits, probabilities, {}),
    "labels": ("cross_entropy", cross_entropy, labels, CLASSIFICATION),
    "ignored_labels": ("cross_entropy(label_smoothing=0.2)", smoothed, some_labels, CLASSIFICATION),
    "probabilities": (
        "cross_entropy(label_smoothing=0.2)",
        smoothed,
        probabilities,
        CLASSIFICATION,
    ),
}


def linear_twins(loss, torch_loss, make_targets, metrics):
    return Twins(
        "net = linear(4, 5)",
        nn.Linear(4, 5),
        inputs=normal(*SHAPE[:-1], 4),
        targets=make_targets(),
        loss=loss,
        torch_loss=torch_loss,
        torch_metrics=metrics,
    )


class TestLosses(Agreement):
    @pytest.fixture(scope="class", params=LOSSES)
    @staticmethod
    def make_twins(request):
        return partial(linear_twins, *LOSSES[request.param])
