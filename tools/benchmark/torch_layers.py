"""The step of a single layer in PyTorch, as layer_programs.py writes it for Voltaic."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from .layer_programs import LEARNING_RATE
from .random_layers import Layer
from .torch_twin import LAYOUTS
from .workloads import Twin

# These take the same arguments as Voltaic's layers, in the same order.
MODULES: dict[str, Callable[..., Any]] = {
    "conv1d": nn.Conv1d,
    "conv2d": nn.Conv2d,
    "conv_transpose2d": lambda *sizes: nn.ConvTranspose2d(
        *sizes[:5], dilation=sizes[5], groups=sizes[6]
    ),
    "max_pool2d": nn.MaxPool2d,
    "avg_pool2d": nn.AvgPool2d,
    "upsample": partial(nn.Upsample, None),
    "layernorm": nn.LayerNorm,
    "rmsnorm": nn.RMSNorm,
    "groupnorm": nn.GroupNorm,
    "softmax": nn.Softmax,
    "log_softmax": nn.LogSoftmax,
    "linear": nn.Linear,
    "lstm": partial(nn.LSTM, batch_first=True),
    "gru": partial(nn.GRU, batch_first=True),
}


def attention_mask(layer: Layer) -> Any:
    queries, keys = torch.arange(layer.shape[2])[:, None], torch.arange(layer.others["k"][2])[None]
    match layer.arguments["mask"]:
        case "sliding":
            return (keys <= queries) & (queries - keys < layer.arguments["seen"])
        case "padding":
            return keys < layer.arguments["seen"]
        case "bias":
            return torch.randn(queries.numel(), keys.numel())
    return None


class Single(nn.Module):  # type: ignore[misc]
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.kind, self.arguments = layer.kind, layer.arguments
        self.inputs = nn.ParameterList(map(torch.randn, layer.inputs.values()))
        self.ids = torch.randint(layer.ids[1], layer.ids[0]) if layer.ids else None
        self.mask = attention_mask(layer) if layer.kind == "attention" else None
        batchnorm = nn.BatchNorm2d if len(layer.shape) == 4 else nn.BatchNorm1d
        if module := (MODULES | {"batchnorm": batchnorm}).get(layer.kind):
            self.layer = module(*layer.arguments.values())

    def forward(self, sparse: bool = False) -> Any:
        x = self.inputs[0]
        match self.kind:
            case "attention":
                causal = self.arguments["mask"] == "causal"
                return functional.scaled_dot_product_attention(
                    *self.inputs, self.mask, is_causal=causal
                )
            case "embedding":
                return functional.embedding(self.ids, x, sparse=sparse)
            case "take_along_axis":
                return x.gather(1, self.ids)
            case "scatter_add":
                return x.new_zeros(self.arguments["count"], x.shape[1]).index_add_(0, self.ids, x)
            case "concat":
                return torch.cat(list(self.inputs), self.arguments["axis"])
            case "lstm" | "gru":
                return self.layer(x)[0]
        return self.layer(x)


def make_step(layer: Layer, form: str) -> Twin:
    """`form` is a layout, or else `sparse` or `dense` for the gradient of a table."""
    model = Single(layer)
    if form in LAYOUTS:
        model.to(memory_format=LAYOUTS[form])
    sparse = form == "sparse"
    weights = list(model.parameters())
    optimizer = torch.optim.SGD(weights, lr=LEARNING_RATE, fused=not sparse)
    slope = torch.randn_like(model())

    def step() -> Any:
        # PyTorch is spared the loss, which its backward pass does not need.
        output = model(sparse)
        output.backward(slope)
        optimizer.step()
        optimizer.zero_grad()
        return output.detach()[(0,) * output.ndim]

    return step, sum(weight.numel() for weight in weights)
