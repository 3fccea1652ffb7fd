"""A workload's training step in PyTorch."""

from collections.abc import Callable
from itertools import cycle, pairwise
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from .workloads import BATCHES_IN_DATASET, LEARNING_RATE, Cnn, Gpt, Lstm, Mlp, Step, Twin, Workload

VERSION = f"PyTorch {torch.__version__}"


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Any) -> Any:
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Positions(nn.Module):  # type: ignore[misc]
    def __init__(self, context: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(context, width))

    def forward(self, x: Any) -> Any:
        return x + self.weight


class Outputs(nn.LSTM):  # type: ignore[misc]
    def forward(self, x: Any) -> Any:
        return super().forward(x)[0]


def make_layers(model: Mlp | Cnn | Gpt | Lstm, classes: int) -> list[Any]:
    match model:
        case Mlp(widths):
            return [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())][
                :-1
            ]
        case Cnn(channels, side, hidden):
            layers = []
            for pair in pairwise((1, *channels)):
                layers += [nn.Conv2d(*pair, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
            dense = Mlp((channels[-1] * (side // 4) ** 2, hidden, classes))
            return [*layers, nn.Flatten(), *make_layers(dense, classes)]
        case Gpt(width, heads, depth, context):
            blocks = [Block(width, heads) for _ in range(depth)]
            start = [nn.Embedding(classes, width), Positions(context, width)]
            return [*start, *blocks, nn.LayerNorm(width), nn.Linear(width, classes)]
        case Lstm(width, hidden):
            recurrent = Outputs(width, hidden, batch_first=True)
            return [nn.Embedding(classes, width), recurrent, nn.Linear(hidden, classes)]


def as_cuda_graph(update: Callable[..., Any], example: tuple[Any, ...]) -> Callable[..., Any]:
    """`update`, recorded once and replayed on copies of each batch."""
    buffers = [tensor.clone() for tensor in example]
    # Compiling, tuning and making the optimizer's state must be over before the recording.
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            update(*buffers)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        loss = update(*buffers)

    def replay(*batch: Any) -> Any:
        for buffer, tensor in zip(buffers, batch, strict=True):
            buffer.copy_(tensor)
        graph.replay()
        return loss

    return replay


def make_step(workload: Workload, device: str, threads: int, compiled: bool, graphed: bool) -> Twin:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    classes = workload.classes
    model = nn.Sequential(*make_layers(workload.model, classes)).to(
        device, memory_format=torch.channels_last
    )
    optimizers = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
    # SGD counts no steps, so it can be recorded as it is.
    options = {"capturable": True} if graphed and workload.optimizer != "sgd" else {}
    optimizer = optimizers[workload.optimizer](
        model.parameters(), lr=LEARNING_RATE, fused=True, **options
    )

    def draw(shape: tuple[int, ...], labels: bool) -> Any:
        shape = (BATCHES_IN_DATASET, workload.batch, *shape)
        return (torch.randint(classes, shape) if labels else torch.rand(shape) * 2 - 1).to(device)

    inputs = draw(workload.input_shape, workload.takes_tokens)
    batches = cycle(zip(inputs, draw(workload.target_shape, classes > 0), strict=True))

    def eager_loss(x: Any, y: Any) -> Any:
        if classes:
            return functional.cross_entropy(model(x).flatten(0, -2), y.flatten())
        return functional.mse_loss(model(x), y)

    compute_loss = torch.compile(eager_loss) if compiled else eager_loss

    def update(x: Any, y: Any) -> Any:
        loss = compute_loss(x, y)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    run = as_cuda_graph(update, next(batches)) if graphed else update
    return lambda: run(*next(batches)), sum(weight.numel() for weight in model.parameters())


def peak_gpu_bytes(step: Step) -> int:
    """The most that is allocated during a step, the data included."""
    torch.cuda.reset_peak_memory_stats()
    float(step())
    return int(torch.cuda.max_memory_allocated())
