"""A workload's training step in PyTorch."""

from collections.abc import Callable
from itertools import cycle, pairwise
from typing import Any

import torch
from torch import nn

from .workloads import BATCHES_IN_DATASET, LEARNING_RATE, Workload

VERSION = f"PyTorch {torch.__version__}"


def make_step(workload: Workload, threads: int, compiled: bool) -> Callable[[], float]:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    layers = []
    for inputs, outputs in pairwise(workload.widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    model = nn.Sequential(*layers[:-1])
    criterion = nn.CrossEntropyLoss() if workload.classifies else nn.MSELoss()
    optimizer_type = torch.optim.Adam if workload.optimizer == "adam" else torch.optim.SGD
    optimizer = optimizer_type(model.parameters(), lr=LEARNING_RATE, fused=True)

    rows = (BATCHES_IN_DATASET, workload.batch)
    features = torch.rand(*rows, workload.widths[0]) * 2 - 1
    width = workload.widths[-1]
    targets = torch.randint(width, rows) if workload.classifies else torch.rand(*rows, width)
    batches = cycle(zip(features, targets, strict=True))

    def eager_loss(x: Any, y: Any) -> Any:
        return criterion(model(x), y)

    compute_loss = torch.compile(eager_loss) if compiled else eager_loss

    def step() -> float:
        loss = compute_loss(*next(batches))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.item())

    return step
