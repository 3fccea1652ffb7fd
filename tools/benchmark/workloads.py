"""What is timed: a program, and the same model described for the peers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Literal, SupportsFloat

BATCHES_IN_DATASET = 16

# A peer's training step, which may return before it has run: reading its loss waits for that.
Step = Callable[[], SupportsFloat]
# That, and the number of weights.
Twin = tuple[Step, int]

Activation = Literal["relu", "leaky_relu", "gelu", "silu", "tanh", "sigmoid", "elu"]
Optimizer = Literal["sgd", "momentum", "adam", "adamw", "rmsprop", "adagrad"]
ImageNorm = Literal["batchnorm", "groupnorm"]
MOMENTUM = 0.9
NORM_GROUPS = 2


@dataclass(frozen=True)
class Mlp:
    widths: tuple[int, ...]
    activation: Activation = "relu"
    # Before each activation.
    layernorm: bool = False


@dataclass(frozen=True)
class Stage:
    """A convolution, then any normalisation, the activation and any 2x2 pooling."""

    channels: int
    kernel: int = 3
    stride: int = 1
    padding: int = 1
    norm: ImageNorm | None = None
    pool: Literal["max", "avg"] | None = "max"

    @property
    def has_bias(self) -> bool:
        # Batch normalisation would subtract it again.
        return self.norm != "batchnorm"

    def convolved_side(self, side: int) -> int:
        return (side + 2 * self.padding - self.kernel) // self.stride + 1

    def output_side(self, side: int) -> int:
        return self.convolved_side(side) // (2 if self.pool else 1)


@dataclass(frozen=True)
class Cnn:
    """Stages over square images, and two dense layers."""

    stages: tuple[Stage, ...] = (Stage(32), Stage(64))
    channels: int = 1
    side: int = 28
    hidden: int = 128
    activation: Activation = "relu"

    def stages_with_inputs(self) -> list[tuple[Stage, int, int]]:
        """Each stage, with the channels and the side of its input."""
        found, channels, side = [], self.channels, self.side
        for stage in self.stages:
            found.append((stage, channels, side))
            channels, side = stage.channels, stage.output_side(side)
        return found

    def head(self, classes: int) -> Mlp:
        last, _, side = self.stages_with_inputs()[-1]
        features = last.channels * last.output_side(side) ** 2
        return Mlp((features, self.hidden, classes), self.activation)


@dataclass(frozen=True)
class Gpt:
    width: int = 128
    heads: int = 4
    depth: int = 4
    context: int = 64
    hidden: int = 512
    causal: bool = True
    norm: Literal["layernorm", "rmsnorm"] = "layernorm"
    activation: Activation = "gelu"


@dataclass(frozen=True)
class Lstm:
    embedding: int = 64
    hidden: int = 256
    context: int = 64


Model = Mlp | Cnn | Gpt | Lstm


@dataclass(frozen=True)
class Workload:
    # In examples/bench. Without one, the program is written from this description.
    program: str | None
    model: Model
    batch: int
    optimizer: Optimizer = "sgd"
    # Of labels or tokens; 0 for a regression.
    classes: int = 0
    # What `--set` changes in the program.
    settings: tuple[str, ...] = ()
    learning_rate: float = 1e-4

    @property
    def input_shape(self) -> tuple[int, ...]:
        if isinstance(self.model, Mlp):
            return self.model.widths[:1]
        if isinstance(self.model, Cnn):
            return (self.model.channels, self.model.side, self.model.side)
        return (self.model.context,)

    @property
    def target_shape(self) -> tuple[int, ...]:
        if isinstance(self.model, Mlp) and not self.classes:
            return self.model.widths[-1:]
        return self.input_shape if self.takes_tokens else ()

    @property
    def takes_tokens(self) -> bool:
        return isinstance(self.model, Gpt | Lstm)

    @property
    def data_bytes(self) -> int:
        numbers_in_row = prod(self.input_shape) + prod(self.target_shape)
        return 4 * numbers_in_row * self.batch * BATCHES_IN_DATASET

    def with_batch(self, batch: int) -> "Workload":
        settings = (f"dataset.batch={batch}", f"dataset.rows={batch * BATCHES_IN_DATASET}")
        return replace(self, batch=batch, settings=self.settings + settings)

    def resized(self, widths: tuple[int, ...], batch: int) -> "Workload":
        settings = (f"model.layers={list(widths)}",)
        return replace(self, model=Mlp(widths), settings=settings).with_batch(batch)


MEDIUM = Mlp((512, 1024, 1024, 512, 256, 1))

STANDARD = {
    str(workload.program): workload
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
# One of each kind, for the suites that need not try all.
SAMPLE = ["mlp-m", "mnist-mlp", "cnn", "gpt", "lstm"]
# A step with this many FLOPs takes milliseconds, and ought to keep many threads busy.
LARGE_STEP_FLOPS = 5e8
