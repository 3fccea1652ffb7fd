"""The models of examples/bench/cliffs in PyTorch, with their weights in the scripts' order."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from .torch_real import Apply, SelfAttention, pooled_head


class Scaled(nn.Module):  # type: ignore[misc]
    """Scales each channel, so that the next layer must compute the gradient of its input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels, 1, 1))

    def forward(self, x: Any) -> Any:
        return x * self.weight


def around(channels: int, layer: Any) -> list[Any]:
    return [Scaled(channels), layer, nn.ReLU(inplace=True), *pooled_head(64, 10)]


class Parts(nn.Module):  # type: ignore[misc]
    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(count, width))

    def forward(self, x: Any) -> Any:
        return torch.cat([torch.tanh(x * row) for row in self.weight.unbind()], 1)


class Messages(nn.Module):  # type: ignore[misc]
    def __init__(self, nodes: int, edges: int) -> None:
        super().__init__()
        self.register_buffer("src", torch.randint(nodes, [edges]))
        self.register_buffer("dst", torch.randint(nodes, [edges]))

    def forward(self, x: Any) -> Any:
        nodes = x.squeeze(0)
        sums = torch.zeros_like(nodes).index_add_(0, self.dst, nodes.index_select(0, self.src))
        return sums.tanh().mean(0, keepdim=True)


class Unrolled(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.recall = nn.Linear(width, width)

    def forward(self, x: Any) -> Any:
        states = [torch.zeros_like(x[:, 0])]
        for projected in x.unbind(1):
            states.append(torch.tanh(projected + self.recall(states[-1])))
        return torch.stack(states[1:], 1).mean(1)


class Nudge(nn.Linear):  # type: ignore[misc]
    def forward(self, x: Any) -> Any:
        return x.add(super().forward(x).tanh(), alpha=0.01)


MODELS: dict[str, Callable[[], list[Any]]] = {
    "attn-8192": lambda: [
        SelfAttention(128, 2, causal=True),
        Apply(lambda x: x.mean(1)),
        nn.Linear(128, 2),
    ],
    "concat-100": lambda: [Parts(100, 32), nn.Linear(3200, 2)],
    "conv-T4s2": lambda: around(128, nn.ConvTranspose2d(128, 64, 4, 2, 1)),
    "conv-T4s4": lambda: around(64, nn.ConvTranspose2d(64, 64, 4, 4)),
    "conv-maxpool": lambda: around(64, nn.MaxPool2d(3, 2, 1)),
    "gnn-10000": lambda: [nn.Linear(32, 32), Messages(10_000, 100_000), nn.Linear(32, 2)],
    "unrolled-loop": lambda: [nn.Linear(64, 64), Unrolled(64), nn.Linear(64, 2)],
    "weights-200": lambda: [Nudge(16, 16) for _ in range(200)],
}
