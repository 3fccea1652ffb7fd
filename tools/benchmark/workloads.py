"""What is timed: a program in examples/bench, and the same model described for the peers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, SupportsFloat

LEARNING_RATE = 1e-4
BATCHES_IN_DATASET = 16

# A peer's training step, which may return before it has run: reading its loss waits for that.
Step = Callable[[], SupportsFloat]
# That, and the number of weights.
Twin = tuple[Step, int]


@dataclass(frozen=True)
class Mlp:
    widths: tuple[int, ...]


@dataclass(frozen=True)
class Cnn:
    """Two 3x3 convolutions, each with relu and 2x2 pooling, and two dense layers."""

    channels: tuple[int, int] = (32, 64)
    side: int = 28
    hidden: int = 128


@dataclass(frozen=True)
class Gpt:
    width: int = 128
    heads: int = 4
    depth: int = 4
    context: int = 64


@dataclass(frozen=True)
class Lstm:
    embedding: int = 64
    hidden: int = 256
    context: int = 64


@dataclass(frozen=True)
class Workload:
    program: str
    model: Mlp | Cnn | Gpt | Lstm
    batch: int
    optimizer: Literal["sgd", "adam", "adamw"] = "sgd"
    # Of labels or tokens; 0 for a regression.
    classes: int = 0
    # What `--set` changes in the program.
    settings: tuple[str, ...] = ()

    @property
    def input_shape(self) -> tuple[int, ...]:
        if isinstance(self.model, Mlp):
            return self.model.widths[:1]
        if isinstance(self.model, Cnn):
            return (1, self.model.side, self.model.side)
        return (self.model.context,)

    @property
    def target_shape(self) -> tuple[int, ...]:
        if isinstance(self.model, Mlp) and not self.classes:
            return self.model.widths[-1:]
        return self.input_shape if self.takes_tokens else ()

    @property
    def takes_tokens(self) -> bool:
        return isinstance(self.model, Gpt | Lstm)

    def with_batch(self, batch: int) -> "Workload":
        settings = (f"dataset.batch={batch}", f"dataset.rows={batch * BATCHES_IN_DATASET}")
        return replace(self, batch=batch, settings=self.settings + settings)

    def resized(self, widths: tuple[int, ...], batch: int) -> "Workload":
        settings = (f"model.layers={list(widths)}",)
        return replace(self, model=Mlp(widths), settings=settings).with_batch(batch)


MEDIUM = Mlp((512, 1024, 1024, 512, 256, 1))

STANDARD = {
    workload.program: workload
    for workload in [
        Workload("mlp-s", Mlp((256, 512, 512, 256, 1)), 64),
        Workload("mlp-m", MEDIUM, 64),
        Workload("mlp-l", Mlp((512, 2048, 2048, 512, 1)), 64),
        Workload("mlp-m-adam", MEDIUM, 64, "adam"),
        Workload("mlp-m-128", MEDIUM, 128),
        Workload("mlp-m-512", MEDIUM, 512),
        Workload("mnist-mlp", Mlp((784, 128, 10)), 32, "adam", classes=10),
        Workload("cnn", Cnn(), 64, "adam", classes=10),
        Workload("gpt", Gpt(), 12, "adamw", classes=65),
        Workload("lstm", Lstm(), 32, "adam", classes=65),
    ]
}

# Sizes that fit no tile, to show whether the speed holds away from round numbers.
NEIGHBOURS = {
    "mlp-s-odd": STANDARD["mlp-s"].resized((250, 499, 523, 257, 1), 61),
    "mlp-m-odd": STANDARD["mlp-m"].resized((500, 1000, 1030, 515, 250, 1), 70),
    "mlp-m-512-odd": STANDARD["mlp-m-512"].resized((500, 1000, 1030, 515, 250, 1), 500),
    "mnist-mlp-odd": STANDARD["mnist-mlp"].resized((780, 100, 10), 37),
    "cnn-odd": STANDARD["cnn"].with_batch(53),
    "gpt-odd": STANDARD["gpt"].with_batch(11),
    "lstm-odd": STANDARD["lstm"].with_batch(37),
}

WORKLOADS = STANDARD | NEIGHBOURS
