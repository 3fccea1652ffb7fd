"""Writes the .vt program of a workload that has none in examples/bench."""

from itertools import pairwise

from .workloads import BATCHES_IN_DATASET, MOMENTUM, NORM_GROUPS, Cnn, Gpt, Mlp, Workload

GPT = """\
model block(width, heads, hidden)
    norm1 = {gpt.norm}(width)
    qkv = linear(width, 3 * width)
    out = linear(width, width)
    norm2 = {gpt.norm}(width)
    up = linear(width, hidden)
    down = linear(hidden, width)

    fn by_head(x)
        return transpose(reshape(x, [x.shape[0], x.shape[1], heads, -1]), [0, 2, 1, 3])

    fn forward(x)
        q, k, v = split(qkv(norm1(x)), 3, axis=-1)
        mixed = attention(by_head(q), by_head(k), by_head(v), causal={causal})
        x = x + out(reshape(transpose(mixed, [0, 2, 1, 3]), x.shape))
        return x + down({gpt.activation}(up(norm2(x))))

model net
    tokens = embedding({classes}, {gpt.width})
    positions = param(zeros([{gpt.context}, {gpt.width}]))
    blocks = sequential([block({gpt.width}, {gpt.heads}, {gpt.hidden}) for i in 0..{gpt.depth}])
    final = {gpt.norm}({gpt.width})
    head = linear({gpt.width}, {classes})

    fn forward(ids)
        return head(final(blocks(tokens(ids) + positions)))
"""


def block(header: str, lines: list[str]) -> str:
    return "\n    ".join([header, *lines]) + "\n"


class Chain:
    """A model with a line for each layer, so that a profile tells them apart."""

    def __init__(self) -> None:
        self.members: list[str] = []
        self.calls: list[str] = []

    def call(self, function: str, arguments: str = "x") -> None:
        self.calls.append(f"    x = {function}({arguments})")

    def add(self, kind: str, *arguments: object) -> None:
        name = f"{kind}_{len(self.members) + 1}"
        self.members.append(f"{name} = {kind}({', '.join(map(str, arguments))})")
        self.call(name)

    def add_dense(self, mlp: Mlp) -> None:
        for inputs, outputs in pairwise(mlp.widths[:-1]):
            self.add("linear", inputs, outputs)
            if mlp.layernorm:
                self.add("layernorm", outputs)
            self.call(mlp.activation)
        self.add("linear", *mlp.widths[-2:])

    def add_stages(self, cnn: Cnn) -> None:
        for stage, inputs, _ in cnn.stages_with_inputs():
            options = [f"stride={stage.stride}", f"padding={stage.padding}"]
            options += [] if stage.has_bias else ["bias=false"]
            self.add("conv2d", inputs, stage.channels, stage.kernel, *options)
            if stage.norm:
                groups = [NORM_GROUPS] if stage.norm == "groupnorm" else []
                self.add(stage.norm, *groups, stage.channels)
            self.call(cnn.activation)
            if stage.pool:
                self.call(f"{stage.pool}_pool2d", "x, 2")

    def source(self) -> str:
        return block("model net", [*self.members, "fn forward(x)", *self.calls, "    return x"])


def model_source(workload: Workload) -> str:
    chain = Chain()
    match model := workload.model:
        case Mlp():
            chain.add_dense(model)
        case Cnn():
            chain.add_stages(model)
            chain.call("flatten")
            chain.add_dense(model.head(workload.classes))
        case Gpt():
            return GPT.format(gpt=model, causal=str(model.causal).lower(), classes=workload.classes)
        case _:
            raise ValueError(f"no program can be written for {model}")
    return chain.source()


def dataset_source(workload: Workload) -> str:
    shape = " ".join(map(str, workload.input_shape))
    lines = [
        "type synthetic",
        f"context {shape}" if workload.takes_tokens else f"shape {shape}",
        *([f"num_classes {workload.classes}"] if workload.classes else []),
        f"batch {workload.batch}",
        f"rows {workload.batch * BATCHES_IN_DATASET}",
    ]
    return block("dataset noise", lines)


def training_source(workload: Workload) -> str:
    optimizer = workload.optimizer.replace("momentum", f"sgd(momentum={MOMENTUM})")
    lines = ["steps 1_000_000", f"optimizer {optimizer}"]
    lines += [f"clip_grad {workload.clip_grad}"] if workload.clip_grad else []
    lines.append(f"lr {workload.learning_rate}")
    return block("train net on noise", lines)


def program_source(workload: Workload) -> str:
    return "\n".join(part(workload) for part in (model_source, dataset_source, training_source))
