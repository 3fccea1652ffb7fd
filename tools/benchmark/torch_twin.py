"""A workload's training step in PyTorch."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from itertools import cycle, pairwise
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from . import torch_cliffs, torch_real
from .batches import draw_batches
from .workloads import (
    CHANNELS_FIRST,
    CHANNELS_LAST,
    MOMENTUM,
    NORM_GROUPS,
    Activation,
    Cnn,
    Gpt,
    Lstm,
    Mlp,
    Model,
    Script,
    Stage,
    Step,
    Twin,
    Workload,
)

VERSION = f"PyTorch {torch.__version__}"
ACTIVATIONS = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "elu": nn.ELU,
}
NORMS = {
    "layernorm": nn.LayerNorm,
    "rmsnorm": nn.RMSNorm,
    "batchnorm": nn.BatchNorm2d,
    "groupnorm": partial(nn.GroupNorm, NORM_GROUPS),
}
LAYOUTS = {CHANNELS_LAST: torch.channels_last, CHANNELS_FIRST: torch.contiguous_format}
POOLS = {"max": nn.MaxPool2d, "avg": nn.AvgPool2d}
OPTIMIZERS = {
    "sgd": partial(torch.optim.SGD, fused=True),
    "momentum": partial(torch.optim.SGD, momentum=MOMENTUM, fused=True),
    "adam": partial(torch.optim.Adam, fused=True),
    "adamw": partial(torch.optim.AdamW, fused=True),
    # It has no fused form.
    "rmsprop": partial(torch.optim.RMSprop, foreach=True),
    "adagrad": partial(torch.optim.Adagrad, eps=1e-8, fused=True),
}


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, gpt: Gpt) -> None:
        super().__init__()
        self.heads, self.causal = gpt.heads, gpt.causal
        width, norm = gpt.width, NORMS[gpt.norm]
        self.qkv = nn.Sequential(norm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        dense = Mlp((width, gpt.hidden, width), gpt.activation)
        self.mlp = nn.Sequential(norm(width), *dense_layers(dense))

    def forward(self, x: Any) -> Any:
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=self.causal)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Outputs(nn.LSTM):  # type: ignore[misc]
    def forward(self, x: Any) -> Any:
        return super().forward(x)[0]


def dense_layers(mlp: Mlp) -> list[Any]:
    layers = []
    for inputs, outputs in pairwise(mlp.widths[:-1]):
        norm = [nn.LayerNorm(outputs)] if mlp.layernorm else []
        layers += [nn.Linear(inputs, outputs), *norm, ACTIVATIONS[mlp.activation]()]
    return [*layers, nn.Linear(*mlp.widths[-2:])]


def stage_layers(stage: Stage, inputs: int, activation: Activation) -> list[Any]:
    sizes = (inputs, stage.channels, stage.kernel, stage.stride, stage.padding)
    norm = [NORMS[stage.norm](stage.channels)] if stage.norm else []
    pool = [POOLS[stage.pool](2)] if stage.pool else []
    return [nn.Conv2d(*sizes, bias=stage.has_bias), *norm, ACTIVATIONS[activation](), *pool]


def make_layers(model: Model, classes: int) -> list[Any]:
    match model:
        case Mlp():
            return dense_layers(model)
        case Cnn():
            layers = []
            for stage, inputs, _ in model.stages_with_inputs():
                layers += stage_layers(stage, inputs, model.activation)
            return [*layers, nn.Flatten(), *dense_layers(model.head(classes))]
        case Gpt(width):
            blocks = [Block(model) for _ in range(model.depth)]
            start = [nn.Embedding(classes, width), torch_real.Positions(model.context, width)]
            return [*start, *blocks, NORMS[model.norm](width), nn.Linear(width, classes)]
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


def make_model(workload: Workload, device: str, layout: str = CHANNELS_LAST) -> Any:
    if isinstance(workload.model, Script):
        layers = (torch_real.MODELS | torch_cliffs.MODELS)[workload.model.name]()
    else:
        layers = make_layers(workload.model, workload.classes)
    return nn.Sequential(*layers).to(device, memory_format=LAYOUTS[layout])


def make_update(
    workload: Workload,
    model: Any,
    compiled: bool = False,
    graphed: bool = False,
    bf16: bool = False,
) -> Callable[[Any, Any], Any]:
    """A function that trains `model` on a batch, and gives the loss."""
    # Neither the compiler nor the fused optimizers take sparse gradients, so tables stand apart.
    tables = model[0] if isinstance(model[0], torch_real.SparseTables) else None
    dense = model[1:] if tables else model
    weights = list(dense.parameters())
    # SGD counts no steps, so it can be recorded as it is.
    is_sgd = workload.optimizer in ("sgd", "momentum")
    options = {"capturable": True} if graphed and not is_sgd else {}
    optimizers = [OPTIMIZERS[workload.optimizer](weights, lr=workload.learning_rate, **options)]
    if tables:
        optimizers.append(torch.optim.SGD(tables.parameters(), lr=workload.learning_rate))

    def eager_loss(x: Any, y: Any) -> Any:
        if workload.classes:
            return functional.cross_entropy(dense(x).flatten(0, -2), y.flatten())
        return functional.mse_loss(dense(x), y)

    compute_loss = torch.compile(eager_loss) if compiled else eager_loss

    def update(x: Any, y: Any) -> Any:
        # A CUDA graph cannot keep the weights that autocast would cache.
        with (
            torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False)
            if bf16
            else nullcontext()
        ):
            loss = compute_loss(tables(x) if tables else x, y)
        loss.backward()
        if workload.clip_grad:
            nn.utils.clip_grad_norm_(weights, workload.clip_grad, foreach=True)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return loss.detach()

    return update


def configure(threads: int, tf32: bool = False) -> None:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = tf32
    torch.backends.cudnn.allow_tf32 = tf32
    torch.backends.cudnn.benchmark = True


def make_step(
    workload: Workload, device: str, layout: str, compiled: bool, graphed: bool, bf16: bool
) -> Twin:
    if compiled:
        # After an earlier workload, it would compile for sizes that vary, and in the end give up.
        torch.compiler.reset()

    def place(array: Any) -> Any:
        memory_format = LAYOUTS[layout] if array.ndim == 4 else None
        return torch.tensor(array).to(device, memory_format=memory_format)

    batches = cycle([(place(x), place(y)) for x, y in draw_batches(workload)])
    model = make_model(workload, device, layout)
    update = make_update(workload, model, compiled, graphed, bf16)
    run = as_cuda_graph(update, next(batches)) if graphed else update
    return lambda: run(*next(batches)), sum(weight.numel() for weight in model.parameters())


def peak_gpu_bytes(step: Step) -> int:
    """The most that is allocated during a step, the data included."""
    torch.cuda.reset_peak_memory_stats()
    float(step())
    return int(torch.cuda.max_memory_allocated())
