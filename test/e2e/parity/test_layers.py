"""Every layer, activation and tensor function of the library, many to a program."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from twins import Agreement, Twins, normal

ROWS = 24


@dataclass
class Case:
    """`use` is an expression of `x`, whose rows have `shape`, and of `layer`."""

    shape: list[int]
    use: str
    torch_use: Callable
    layer: str = "none"
    torch_layer: Callable = nn.Identity


def function(shape, use, torch_use):
    return Case(shape, use, lambda _, x: torch_use(x))


def layer(shape, ours, theirs, use="layer(x)", torch_use=lambda module, x: module(x)):
    return Case(shape, use, torch_use, ours, theirs)


def first(module, x):
    return module(x)[0]


def later_keys(queries, keys):
    return torch.ones(queries, keys, dtype=torch.bool).triu(1)


def qkv(x):
    return x.unbind(1)


QKV = "x[:, 0], x[:, 1], x[:, 2]"
attend = F.scaled_dot_product_attention

ACTIVATIONS = {
    name: function([3, 37], use, theirs)
    for name, use, theirs in [
        ("relu", "relu(x)", F.relu),
        ("leaky_relu", "leaky_relu(x)", F.leaky_relu),
        ("steep_leaky_relu", "leaky_relu(x, 0.3)", lambda x: F.leaky_relu(x, 0.3)),
        ("sigmoid", "sigmoid(3 * x)", lambda x: torch.sigmoid(3 * x)),
        ("tanh", "tanh(x)", torch.tanh),
        ("silu", "silu(x)", F.silu),
        ("gelu", "gelu(x)", F.gelu),
        ("tanh_gelu", "gelu(x, approximate=true)", partial(F.gelu, approximate="tanh")),
        ("elu", "elu(x)", F.elu),
        ("shallow_elu", "elu(x, alpha=0.5)", partial(F.elu, alpha=0.5)),
        ("softplus", "softplus(x)", F.softplus),
        ("softmax", "softmax(x)", partial(F.softmax, dim=-1)),
        ("inner_softmax", "softmax(x, axis=1)", partial(F.softmax, dim=1)),
        ("log_softmax", "log_softmax(x)", partial(F.log_softmax, dim=-1)),
    ]
}

TENSORS = {
    name: function([4, 5], use, theirs)
    for name, use, theirs in [
        ("clip", "clip(x, -0.5, 1)", lambda x: x.clamp(-0.5, 1)),
        ("remainder", "x % 0.75", lambda x: x % 0.75),
        ("power", "(1 + abs(x)) ** 0.7", lambda x: (1 + x.abs()) ** 0.7),
        ("var", "var(x, [1, 2])", lambda x: x.var([1, 2], correction=0)),
        ("extremes", "max(x, 1) - min(x, 1)", lambda x: x.amax(1) - x.amin(1)),
        ("logsumexp", "logsumexp(x, 1)", lambda x: x.logsumexp(1)),
        ("norm", "norm(x, -1)", lambda x: x.norm(dim=-1)),
        ("cumsum", "cumsum(x, 2)", lambda x: x.cumsum(2)),
        ("tril", "tril(x, 1)", lambda x: x.tril(1)),
        ("reversed", "x[:, 1:, ::-2]", lambda x: x[:, 1:].flip(2)[..., ::2]),
        ("concat", "concat([x, x * x], 1)", lambda x: torch.cat([x, x * x], 1)),
        ("stack", "stack([x, x * x], -1)", lambda x: torch.stack([x, x * x], -1)),
        (
            "pad",
            "pad(x, [[0, 0], [1, 0], [2, 1]], 0.5)",
            lambda x: F.pad(x, [2, 1, 1, 0], value=0.5),
        ),
        ("repeat", "repeat(x, 3, 1)", lambda x: x.repeat_interleave(3, 1)),
        ("einsum", 'einsum("bij,bkj->bik", x, cos(x))', lambda x: x @ x.cos().mT),
        (
            "take_along_axis",
            "take_along_axis(x, argmax(x * x, 1, keepdims=true), 1)",
            lambda x: x.take_along_dim((x * x).argmax(1, keepdim=True), 1),
        ),
    ]
}

DENSE = {
    "linear": layer([300], "linear(300, 17)", partial(nn.Linear, 300, 17)),
    "unbiased": layer([3, 7], "linear(7, 5, bias=false)", partial(nn.Linear, 7, 5, bias=False)),
    "sequential": layer(
        [6],
        "sequential([linear(6, 9), tanh, linear(9, 2)])",
        lambda: nn.Sequential(nn.Linear(6, 9), nn.Tanh(), nn.Linear(9, 2)),
    ),
    "embedding": layer(
        [9, 5],
        "embedding(5, 5)",
        partial(nn.Embedding, 5, 5),
        "layer(argmax(x, -1)) + x",
        lambda module, x: module(x.argmax(-1)) + x,
    ),
    "layernorm": layer([3, 35], "layernorm(35)", partial(nn.LayerNorm, 35)),
    "unbiased_layernorm": layer(
        [6], "layernorm(6, bias=false, eps=0.1)", partial(nn.LayerNorm, 6, bias=False, eps=0.1)
    ),
    "rmsnorm": layer([3, 10], "rmsnorm(10)", partial(nn.RMSNorm, 10, eps=2.0**-23)),
    "groupnorm": layer([6, 3, 4], "groupnorm(2, 6)", partial(nn.GroupNorm, 2, 6)),
}


# A shift of all rows alike would cancel, so the rows first go through `tanh`.
def batch_norm(shape, ours, theirs):
    return layer(shape, ours, theirs, "layer(tanh(x))", lambda module, x: module(x.tanh()))


BATCH_NORMS = {
    "flat": batch_norm([5], "batchnorm(5)", partial(nn.BatchNorm1d, 5)),
    "sequence": batch_norm(
        [3, 7], "batchnorm(3, eps=0.01, momentum=0.3)", partial(nn.BatchNorm1d, 3, 0.01, 0.3)
    ),
    "image": batch_norm([4, 5, 3], "batchnorm(4)", partial(nn.BatchNorm2d, 4)),
}


def convolution(ours, theirs, shape, *sizes, **options):
    """The two languages spell these arguments alike, but for `false` and quotes."""
    words = [*map(str, sizes), *(f"{key}={value!r}" for key, value in options.items())]
    arguments = ", ".join(words).replace("'", '"').replace("False", "false")
    return layer(shape, f"{ours}({arguments})", partial(theirs, *sizes, **options))


conv1d = partial(convolution, "conv1d", nn.Conv1d)
conv2d = partial(convolution, "conv2d", nn.Conv2d)
transposed = partial(convolution, "conv_transpose2d", nn.ConvTranspose2d)

CONVOLUTIONS = {
    "plain1d": conv1d([3, 11], 3, 5, 3),
    "spaced1d": conv1d([4, 13], 4, 6, 3, stride=2, padding=2, dilation=2, groups=2),
    "padded": conv2d([3, 6, 7], 3, 17, 3, padding=1),
    "pointwise": conv2d([5, 3, 3], 5, 4, 1, bias=False),
    "strided": conv2d([2, 9, 8], 2, 4, [3, 2], stride=[2, 3], padding=[1, 0]),
    "dilated": conv2d([2, 8, 7], 2, 3, 3, dilation=2, padding=1),
    "same": conv2d([2, 5, 5], 2, 3, 4, padding="same"),
    "grouped": conv2d([6, 5, 5], 6, 4, 3, groups=2),
    "depthwise": conv2d([4, 6, 6], 4, 4, 3, padding=1, groups=4),
    "transposed": transposed([3, 4, 5], 3, 2, 3),
    "doubling": transposed([3, 4, 3], 3, 5, 4, stride=2, padding=1),
    "spaced_transposed": transposed(
        [4, 3, 4], 4, 6, 3, stride=[2, 3], padding=1, output_padding=[1, 2], dilation=2, groups=2
    ),
    "gapped_transposed": transposed([3, 3, 2], 3, 2, 2, stride=3, output_padding=2),
    "depthwise_transposed": transposed([4, 3, 3], 4, 4, 4, stride=2, padding=1, groups=4),
    "one_pixel_transposed": transposed([5, 1, 1], 5, 3, 4),
    "wide_transposed": transposed([2, 2, 3], 2, 2, 18, stride=[9, 4], padding=[4, 6]),
}

POOLS = {
    name: function([3, 7, 10], use, theirs)
    for name, use, theirs in [
        ("max", "max_pool2d(x, 2)", nn.MaxPool2d(2)),
        ("overlapping_max", "max_pool2d(x, 3, stride=2, padding=1)", nn.MaxPool2d(3, 2, 1)),
        ("wide_max", "max_pool2d(x, [4, 5])", nn.MaxPool2d([4, 5])),
        (
            "tied_max",
            "max_pool2d(with_gradient_of(floor(x), x), 2)",
            lambda x: F.max_pool2d(x.detach().floor() + (x - x.detach()), 2),
        ),
        ("average", "avg_pool2d(x, 2)", nn.AvgPool2d(2)),
        ("overlapping_average", "avg_pool2d(x, 3, stride=2, padding=1)", nn.AvgPool2d(3, 2, 1)),
        ("upsample", "upsample(x, [2, 3])", nn.Upsample(scale_factor=(2, 3))),
    ]
}

ATTENTION = {
    "plain": function([3, 2, 5, 4], f"attention({QKV})", lambda x: attend(*qkv(x))),
    "causal": function(
        [3, 2, 5, 4],
        f"attention({QKV}, causal=true, scale=0.3)",
        lambda x: attend(*qkv(x), is_causal=True, scale=0.3),
    ),
    "query_without_keys": function(
        [3, 2, 5, 4],
        f"attention({QKV}, mask=tril(full([5, 5], true), -1))",
        lambda x: attend(*qkv(x), attn_mask=torch.ones(5, 5, dtype=torch.bool).tril(-1)),
    ),
    "added_mask": function(
        [3, 2, 4, 4],
        f"attention({QKV}, mask=x[:, 0])",
        lambda x: attend(*qkv(x), attn_mask=x[:, 0]),
    ),
    "multihead": layer(
        [5, 12],
        "multihead_attention(12, 3, causal=true)",
        partial(nn.MultiheadAttention, 12, 3, batch_first=True),
        torch_use=lambda module, x: module(x, x, x, attn_mask=later_keys(5, 5))[0],
    ),
    "cross": layer(
        [7, 8],
        "multihead_attention(8, 2, bias=false)",
        partial(nn.MultiheadAttention, 8, 2, bias=False, batch_first=True),
        "layer(x[:, :3], x[:, 3:], cos(x[:, 3:]))",
        lambda module, x: module(x[:, :3], x[:, 3:], x[:, 3:].cos())[0],
    ),
}

RECURRENT = {
    "lstm": layer([6, 3], "lstm(3, 5)", partial(nn.LSTM, 3, 5, batch_first=True), torch_use=first),
    "gru": layer([6, 3], "gru(3, 5)", partial(nn.GRU, 3, 5, batch_first=True), torch_use=first),
    "last_cell": layer(
        [6, 4],
        "lstm(4, 4, bias=false)",
        partial(nn.LSTM, 4, 4, bias=False, batch_first=True),
        "layer.run(x[:, 2:], [x[:, 0], x[:, 1]])[1][1]",
        lambda module, x: module(x[:, 2:], (x[None, :, 0], x[None, :, 1]))[1][1][0],
    ),
    "last_state": layer(
        [5, 4],
        "gru(4, 4, bias=false)",
        partial(nn.GRU, 4, 4, bias=False, batch_first=True),
        "layer.run(x[:, 1:], x[:, 0])[1]",
        lambda module, x: module(x[:, 1:], x[None, :, 0])[1][0],
    ),
}

GROUPS = {
    "activations": ACTIVATIONS,
    "tensors": TENSORS,
    "dense": DENSE,
    "batch_norms": BATCH_NORMS,
    "convolutions": CONVOLUTIONS,
    "pools": POOLS,
    "attention": ATTENTION,
    "recurrent": RECURRENT,
}

# The gradient of `shift` is that of the layer's input.
CASE_SOURCE = """
model {name}_model()
    shift = param(zeros({case.shape}))
    layer = {case.layer}

    fn forward(rows)
        x = reshape(rows[:, :{size}], [-1] + shift.shape) + shift
        return {case.use}
"""

NET_SOURCE = """
model net
{members}

    fn forward(x)
        return [{calls}]

fn wavy(parts, phase)
    return sum([mean(sin(reshape(part, [phase.shape[0], -1]) + phase), 1) for part in parts])
"""


class CaseTwin(nn.Module):
    def __init__(self, case):
        super().__init__()
        self.use = case.torch_use
        self.shift = nn.Parameter(torch.zeros(case.shape))
        self.layer = case.torch_layer()
        # Weights of exactly 0 or 1 would hide a fault.
        for weight in self.parameters():
            weight.data += 0.1 * normal(*weight.shape)

    def forward(self, rows):
        x = rows[:, : self.shift.numel()].reshape(-1, *self.shift.shape) + self.shift
        return self.use(self.layer, x)


class SideBySide(nn.ModuleDict):
    def forward(self, x):
        return [twin(x) for twin in self.values()]


def wavy(parts, phase):
    return sum((part.reshape(len(phase), -1) + phase).sin().mean() for part in parts)


def side_by_side(cases):
    sizes = {name: math.prod(case.shape) for name, case in cases.items()}
    source = "".join(CASE_SOURCE.format(name=n, case=c, size=sizes[n]) for n, c in cases.items())
    source += NET_SOURCE.format(
        members="\n".join(f"    {name}_case = {name}_model()" for name in cases),
        calls=", ".join(f"{name}_case(x)" for name in cases),
    )
    return Twins(
        source,
        SideBySide({f"{name}_case": CaseTwin(case) for name, case in cases.items()}),
        inputs=normal(ROWS, max(sizes.values())),
        targets=normal(ROWS, 1),
        loss="wavy",
        torch_loss=wavy,
        lr="0.5",
        torch_optimizers=lambda module: [torch.optim.SGD(module.parameters(), lr=0.5)],
        part_names=list(cases),
    )


@pytest.mark.filterwarnings("ignore:Using padding=.same.")
class TestLayers(Agreement):
    @pytest.fixture(scope="class", params=GROUPS)
    @staticmethod
    def make_twins(request):
        return partial(side_by_side, GROUPS[request.param])
