"""The models of real size in PyTorch. Their weights are in the same order as in the scripts."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from .workloads import MOBILENET_BLOCKS, RESNET_BLOCKS


class Apply(nn.Module):  # type: ignore[misc]
    """A function as a layer."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Any) -> Any:
        return self.function(x)


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, *body: Any, skip: Any = None) -> None:
        super().__init__()
        self.body = nn.Sequential(*body)
        self.skip = skip or nn.Identity()

    def forward(self, x: Any) -> Any:
        return self.body(x) + self.skip(x)


class SelfAttention(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int, causal: bool = False) -> None:
        super().__init__()
        self.heads, self.causal = heads, causal
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Any) -> Any:
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=self.causal)
        return self.out(mixed.transpose(1, 2).flatten(2))


class RotaryAttention(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int, key_heads: int, context: int) -> None:
        super().__init__()
        self.size = width // heads
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, key_heads * self.size, bias=False)
        self.value = nn.Linear(width, key_heads * self.size, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        half = self.size // 2
        angles = torch.arange(context)[:, None, None] * 10_000 ** (-torch.arange(half) / half)
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def rotate(self, x: Any) -> Any:
        a, b = x.chunk(2, -1)
        cos, sin = self.cos[: x.shape[1]], self.sin[: x.shape[1]]
        return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)

    def forward(self, x: Any) -> Any:
        q, k, v = (f(x).unflatten(-1, (-1, self.size)) for f in (self.query, self.key, self.value))
        q, k, v = (part.transpose(1, 2) for part in (self.rotate(q), self.rotate(k), v))
        repeats_keys = x.is_cuda and v.dtype == torch.float32
        if repeats_keys:
            # A GPU's only fused kernel for fp32 needs as many keys as queries.
            k, v = (part.repeat_interleave(q.shape[1] // part.shape[1], 1) for part in (k, v))
        mixed = functional.scaled_dot_product_attention(
            q, k, v, is_causal=True, enable_gqa=not repeats_keys
        )
        return self.out(mixed.transpose(1, 2).flatten(2))


class SwiGlu(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, hidden, bias=False)
        self.up = nn.Linear(width, hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Any) -> Any:
        return self.down(functional.silu(self.gate(x)) * self.up(x))


def llama() -> list[Any]:
    width = 256
    layers = [tokens := nn.Embedding(8192, width)]
    nn.init.normal_(tokens.weight, std=0.02)
    for _ in range(4):
        layers.append(Residual(nn.RMSNorm(width), RotaryAttention(width, 4, 2, 2048)))
        layers.append(Residual(nn.RMSNorm(width), SwiGlu(width, 3 * width)))
    head = nn.Linear(width, 8192, bias=False)
    head.weight = tokens.weight
    return [*layers, nn.RMSNorm(width), head]


class Positions(nn.Module):  # type: ignore[misc]
    def __init__(self, context: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(context, width))

    def forward(self, x: Any) -> Any:
        return x + self.weight


def gpt2() -> list[Any]:
    width, vocab = 768, 50_304
    layers = [tokens := nn.Embedding(vocab, width), Positions(1024, width)]
    nn.init.normal_(tokens.weight, std=0.02)
    for _ in range(12):
        dense = (nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width))
        layers.append(Residual(nn.LayerNorm(width), SelfAttention(width, 12, causal=True)))
        layers.append(Residual(nn.LayerNorm(width), *dense))
    head = nn.Linear(width, vocab, bias=False)
    head.weight = tokens.weight
    return [*layers, nn.LayerNorm(width), head]


class SparseTables(nn.Module):  # type: ignore[misc]
    """A table for each column of ids. A gradient holds only the rows that were read."""

    def __init__(self, counts: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(count, width, sparse=True) for count in counts)

    def forward(self, ids: Any) -> Any:
        return torch.cat([table(ids[:, column]) for column, table in enumerate(self.tables)], 1)


def recommender() -> list[Any]:
    tables = SparseTables((1_000_000, 100_000), 32)
    return [tables, nn.Linear(64, 256), nn.ReLU(inplace=True), nn.Linear(256, 1)]


def conv_norm(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> Any:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def pooled_head(channels: int, classes: int) -> list[Any]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)]


def resnet18() -> list[Any]:
    relu = nn.ReLU(inplace=True)
    layers = [conv_norm(3, 64, 7, 2), relu, nn.MaxPool2d(3, 2, 1)]
    for inputs, outputs, stride in RESNET_BLOCKS:
        body = (conv_norm(inputs, outputs, 3, stride), relu, conv_norm(outputs, outputs, 3))
        skip = conv_norm(inputs, outputs, 1, stride) if stride > 1 else None
        layers += [Residual(*body, skip=skip), relu]
    return [*layers, *pooled_head(512, 100)]


def mobilenet() -> list[Any]:
    # In place, its backward pass would keep a copy of its input.
    relu6 = nn.ReLU6()
    layers = [conv_norm(3, 32, 3, 2), relu6]
    for inputs, outputs, stride, growth in MOBILENET_BLOCKS:
        wide = inputs * growth
        body = [conv_norm(inputs, wide), relu6] if growth > 1 else []
        body += [conv_norm(wide, wide, 3, stride, wide), relu6, conv_norm(wide, outputs)]
        layers += [Residual(*body)] if stride == 1 and inputs == outputs else body
    return [*layers, conv_norm(320, 1280), relu6, *pooled_head(1280, 100)]


class Beside(nn.Sequential):  # type: ignore[misc]
    """The channels of the layers' result, followed by those of their input."""

    def forward(self, x: Any) -> Any:
        return torch.cat([super().forward(x), x], 1)


def unet() -> list[Any]:
    def unit(inputs: int, outputs: int) -> list[Any]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(8, outputs), nn.SiLU()]

    def stage(inputs: int, outputs: int) -> list[Any]:
        return [*unit(inputs, outputs), *unit(outputs, outputs)]

    def level(width: int, *inner: Any) -> Any:
        down = nn.Conv2d(width, 2 * width, 4, 2, 1)
        return Beside(down, *inner, nn.ConvTranspose2d(2 * width, width, 4, 2, 1))

    inner = (*stage(64, 64), level(64, *stage(128, 128)), *stage(128, 64))
    return [*stage(3, 32), level(32, *inner), *stage(64, 32), nn.Conv2d(32, 3, 1)]


class Tokens(nn.Module):  # type: ignore[misc]
    """Lines up an image's patches behind a learnt token, and adds their positions."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.first = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.positions = nn.Parameter(0.02 * torch.randn(count, width))

    def forward(self, x: Any) -> Any:
        first = self.first.expand(x.shape[0], -1, -1)
        return torch.cat([first, x.flatten(2).transpose(1, 2)], 1) + self.positions


def vit() -> list[Any]:
    width = 192
    layers = [nn.Conv2d(3, width, 16, 16), Tokens(197, width)]
    for _ in range(6):
        dense = (nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        layers.append(Residual(nn.LayerNorm(width), SelfAttention(width, 3)))
        layers.append(Residual(nn.LayerNorm(width), *dense))
    return [*layers, nn.LayerNorm(width), Apply(lambda x: x[:, 0]), nn.Linear(width, 100)]


MODELS: dict[str, Callable[[], list[Any]]] = {
    model.__name__: model for model in (llama, gpt2, recommender, resnet18, unet, vit, mobilenet)
}
