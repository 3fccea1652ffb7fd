"""What is timed: a program, and the same model described for the peers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Literal, SupportsFloat

BATCHES_IN_DATASET = 16
# The flag that makes any workload train in int8.
IN_INT8 = "--set=train.precision=int8"

# A peer's training step, which may return before it has run: reading its loss waits for that.
Step = Callable[[], SupportsFloat]
# That, and the number of weights.
Twin = tuple[Step, int]

Activation = Literal["relu", "leaky_relu", "gelu", "silu", "tanh", "sigmoid", "elu"]
Optimizer = Literal["sgd", "momentum", "adam", "adamw", "rmsprop", "adagrad"]
ImageNorm = Literal["batchnorm", "groupnorm"]
MOMENTUM = 0.9
NORM_GROUPS = 2
# How PyTorch may store images.
CHANNELS_LAST, CHANNELS_FIRST = "channels-last", "channels-first"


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
class Script:
    """A model that only its script describes. Each peer has a twin of this name."""

    name: str
    # The shapes of one row.
    input_shape: tuple[int, ...]
    target_shape: tuple[int, ...] = ()
    # If the inputs are ids, their bounds: one for all of a row, or one for each.
    id_limits: tuple[int, ...] = ()


@dataclass(frozen=True)
class Workload:
    # In examples/bench. Without one, the program is written from this description.
    program: str | None
    model: Model | Script
    batch: int
    optimizer: Optimizer = "sgd"
    # Of labels or tokens; 0 for a regression.
    classes: int = 0
    # What `--set` changes in the program.
    settings: tuple[str, ...] = ()
    learning_rate: float = 1e-4
    clip_grad: float | None = None
    batches_in_dataset: int = BATCHES_IN_DATASET

    @property
    def input_shape(self) -> tuple[int, ...]:
        if isinstance(self.model, Script):
            return self.model.input_shape
        if isinstance(self.model, Mlp):
            return self.model.widths[:1]
        if isinstance(self.model, Cnn):
            return (self.model.channels, self.model.side, self.model.side)
        return (self.model.context,)

    @property
    def target_shape(self) -> tuple[int, ...]:
        if isinstance(self.model, Script):
            return self.model.target_shape
        if isinstance(self.model, Mlp) and not self.classes:
            return self.model.widths[-1:]
        return self.input_shape if self.takes_tokens else ()

    @property
    def takes_tokens(self) -> bool:
        return isinstance(self.model, Gpt | Lstm)

    @property
    def id_limits(self) -> tuple[int, ...]:
        if isinstance(self.model, Script):
            return self.model.id_limits
        return (self.classes,) if self.takes_tokens else ()

    @property
    def takes_images(self) -> bool:
        return len(self.input_shape) == 3

    @property
    def data_bytes(self) -> int:
        numbers_in_row = prod(self.input_shape) + prod(self.target_shape)
        return 4 * numbers_in_row * self.batch * self.batches_in_dataset

    def with_batch(self, batch: int) -> "Workload":
        settings = (f"dataset.batch={batch}", f"dataset.rows={batch * self.batches_in_dataset}")
        return replace(self, batch=batch, settings=self.settings + settings)

    def resized(self, widths: tuple[int, ...], batch: int) -> "Workload":
        settings = (f"model.layers={list(widths)}",)
        return replace(self, model=Mlp(widths), settings=settings).with_batch(batch)


def scripted(
    folder: str, model: Script, batch: int, optimizer: Optimizer = "sgd", classes: int = 0
) -> Workload:
    """These scripts train on a single batch, and so do their twins."""
    return Workload(folder + model.name, model, batch, optimizer, classes, batches_in_dataset=1)


def by_name(*workloads: Workload) -> dict[str, Workload]:
    return {str(workload.program).rpartition("/")[2]: workload for workload in workloads}


# The channels in and out, and the stride.
RESNET_BLOCKS = [(64, 64, 1)] * 2 + [
    block for width in (128, 256, 512) for block in [(width // 2, width, 2), (width, width, 1)]
]
# The same, and the factor by which the block widens inside.
MOBILENET_BLOCKS = [(32, 16, 1, 1)] + [
    (outputs, outputs, 1, 6) if index else (inputs, outputs, stride, 6)
    for inputs, outputs, stride, count in [
        (16, 24, 2, 2),
        (24, 32, 2, 3),
        (32, 64, 2, 4),
        (64, 96, 1, 3),
        (96, 160, 2, 3),
        (160, 320, 1, 1),
    ]
    for index in range(count)
]

REAL = by_name(
    scripted("", Script("llama", (2048,), (2048,), id_limits=(8192,)), 1, "adamw", 8192),
    scripted("", Script("recommender", (2,), (1,), id_limits=(1_000_000, 100_000)), 4096),
    scripted("", Script("resnet18", (3, 224, 224)), 8, "momentum", 100),
    scripted("", Script("unet", (3, 32, 32), (3, 32, 32)), 16, "adamw"),
    scripted("", Script("vit", (3, 224, 224)), 8, "adamw", 100),
    scripted("", Script("mobilenet", (3, 96, 96)), 16, "momentum", 100),
)

# These are for a GPU, and fill a card of 8 GB. Their only rival is PyTorch in bf16.
LARGE = by_name(
    scripted("", Script("gpt2", (1024,), (1024,), id_limits=(50_304,)), 4, "adamw", 50_304),
)

# Steps that a compiler easily makes far slower than a library does.
CLIFFS = by_name(
    scripted("cliffs/", Script("attn-8192", (8192, 128)), 1, classes=2),
    scripted("cliffs/", Script("concat-100", (32,)), 64, classes=2),
    scripted("cliffs/", Script("conv-T4s2", (128, 16, 16)), 8, classes=10),
    scripted("cliffs/", Script("conv-T4s4", (64, 16, 16)), 4, classes=10),
    scripted("cliffs/", Script("conv-maxpool", (64, 56, 56)), 8, classes=10),
    scripted("cliffs/", Script("gnn-10000", (10_000, 32)), 1, classes=2),
    scripted("cliffs/", Script("unrolled-loop", (40, 64)), 32, classes=2),
    replace(scripted("cliffs/", Script("weights-200", (16,)), 8, "adamw", 16), clip_grad=1),
)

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

WORKLOADS = REAL | LARGE | STANDARD | NEIGHBOURS | CLIFFS
# Each has a geometric mean, and its name stands for its workloads on the command line.
SETS = {"real": list(REAL), "small": list(STANDARD)}
# One of each kind, for the suites that need not try all.
SAMPLE = ["mlp-m", "mnist-mlp", "cnn", "gpt", "lstm"]
# A step with this many FLOPs takes milliseconds, and ought to keep many threads busy.
LARGE_STEP_FLOPS = 5e8
