"""Whole models, each with the optimizer that it is usually trained with."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn, optim
from twins import Agreement, Twins, normal

MLP = """
model net
    layers 20 300 33 4
    activation gelu
    layernorm true
"""


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(20, 300), nn.Linear(300, 33), nn.Linear(33, 4)])
        self.norms = nn.ModuleList([nn.LayerNorm(300), nn.LayerNorm(33)])

    def forward(self, x):
        for dense, norm in zip(self.layers[:-1], self.norms, strict=True):
            x = norm(F.gelu(dense(x), approximate="tanh"))
        return self.layers[-1](x)


def mlp():
    return Twins(
        MLP,
        Mlp(),
        normal(45, 20),
        torch.arange(45) % 4,
        "cross_entropy",
        F.cross_entropy,
        "adam",
        "1e-3",
        lambda module: [optim.Adam(module.parameters(), lr=1e-3)],
    )


CNN = """
model net
    conv1 = conv2d(3, 8, 3, padding=1, bias=false)
    norm1 = batchnorm(8)
    conv2 = conv2d(8, 8, 3, padding=1, bias=false)
    norm2 = batchnorm(8)
    conv3 = conv2d(8, 20, 3, stride=2)
    head = linear(20 * 2 * 2, 5)

    fn forward(x)
        x = max_pool2d(relu(norm1(conv1(x))), 2)
        x = relu(x + norm2(conv2(x)))
        return head(flatten(relu(conv3(x))))
"""


class Cnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.norm1 = nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8)
        self.conv2, self.norm2 = nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8)
        self.conv3 = nn.Conv2d(8, 20, 3, stride=2)
        self.head = nn.Linear(80, 5)

    def forward(self, x):
        x = F.max_pool2d(self.norm1(self.conv1(x)).relu(), 2)
        x = (x + self.norm2(self.conv2(x))).relu()
        return self.head(self.conv3(x).relu().flatten(1))


def cnn():
    return Twins(
        CNN,
        Cnn(),
        normal(40, 3, 12, 12),
        torch.arange(40) % 5,
        "cross_entropy",
        F.cross_entropy,
        "sgd(momentum=0.9, weight_decay=1e-3)",
        "0.02",
        lambda module: [optim.SGD(module.parameters(), 0.02, momentum=0.9, weight_decay=1e-3)],
    )


TRANSFORMER = """
model block()
    self_attn = multihead_attention(24, 3, causal=true)
    linear1 = linear(24, 48)
    linear2 = linear(48, 24)
    norm1 = layernorm(24)
    norm2 = layernorm(24)

    fn forward(x)
        x = x + self_attn(norm1(x))
        return x + linear2(gelu(linear1(norm2(x))))

model net
    tokens = embedding(13, 24)
    positions = param(zeros([10, 24]))
    blocks = [block(), block()]
    final = layernorm(24)

    fn forward(ids)
        x = tokens(ids) + positions
        for layer in blocks
            x = layer(x)
        return final(x) @ tokens.weight.T
"""


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding.from_pretrained(0.2 * normal(13, 24), freeze=False)
        self.positions = nn.Parameter(0.2 * normal(10, 24))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(24, 3, 48, 0, "gelu", batch_first=True, norm_first=True)
            for _ in range(2)
        )
        self.final = nn.LayerNorm(24)

    def forward(self, ids):
        x = self.tokens(ids) + self.positions
        for block in self.blocks:
            x = block(x, torch.ones(10, 10, dtype=torch.bool).triu(1), is_causal=True)
        return F.linear(self.final(x), self.tokens.weight)


def transformer():
    tokens = torch.randint(13, [43, 11])
    # The keys' bias has a gradient of zero, whose rounding the usual `eps` would blow up to a step.
    return Twins(
        TRANSFORMER,
        Transformer(),
        tokens[:, :-1],
        tokens[:, 1:],
        "cross_entropy",
        lambda output, target: F.cross_entropy(output.mT, target),
        "adamw(eps=1e-4, weight_decay=0.1)",
        "3e-3",
        lambda module: [optim.AdamW(module.parameters(), 3e-3, eps=1e-4, weight_decay=0.1)],
    )


LSTM = """
model net
    lower = lstm(3, 20)
    upper = lstm(20, 12)
    head = linear(12, 2)

    fn forward(x)
        return head(upper(lower(x))[:, -1])
"""


class Lstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.lower = nn.LSTM(3, 20, batch_first=True)
        self.upper = nn.LSTM(20, 12, batch_first=True)
        self.head = nn.Linear(12, 2)

    def forward(self, x):
        return self.head(self.upper(self.lower(x)[0])[0][:, -1])


def lstm():
    return Twins(
        LSTM,
        Lstm(),
        normal(43, 30, 3),
        normal(43, 2),
        "mse",
        F.mse_loss,
        "adam",
        "3e-3",
        lambda module: [optim.Adam(module.parameters(), lr=3e-3)],
    )


class TestModels(Agreement):
    @pytest.fixture(scope="class", params=[mlp, cnn, transformer, lstm])
    @staticmethod
    def make_twins(request):
        return request.param
