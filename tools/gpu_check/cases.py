"""The programs that are checked."""

from dataclasses import dataclass, field
from typing import Any

from benchmark.workloads import REAL, STANDARD

CONTRACTION_SIZE = 4096
CONTRACTION_FORMS = ("nn", "nt", "tn")


@dataclass(frozen=True)
class Case:
    name: str
    # From the repository's root.
    source: str
    steps: int
    compile_flags: list[str] = field(default_factory=list)
    moves_checkpoint: bool = False
    # It also runs with its data left on the host.
    streams_data: bool = False
    # A table of inputs, among the bundle's data, whose predictions are compared too.
    infers_on: str | None = None
    # That of a plain contraction, which is timed beside cuBLAS.
    form: str | None = None

    @property
    def is_workload(self) -> bool:
        return self.name in STANDARD or self.name in REAL


def workload(name: str) -> Case:
    # Twenty steps cross the end of an epoch.
    moves = name in ("mlp-m-adam", "gpt", "lstm")
    return Case(name, f"examples/bench/{name}.vt", 20, moves_checkpoint=moves)


def real_model(name: str) -> Case:
    # Three steps reach every kernel and all the optimizer's state, and the CPU needs only seconds.
    return Case(name, f"examples/bench/{name}.vt", 3)


def example(name: str, steps: int, *flags: str, **options: Any) -> Case:
    return Case(f"example-{name}", f"examples/{name}.vt", steps, list(flags), **options)


def contraction(form: str, size: int) -> Case:
    flags = [f"--set=form={form}", f"--set=size={size}"]
    return Case(f"contraction-{form}", "tools/gpu_check/contraction.vt", 1, flags, form=form)


IMAGES = "--set=dataset.source=images"
EDGE_VALUES = Case("edge-values", "tools/gpu_check/edge-values.vt", 1)

# The first few are small, and show whether the GPU can be used at all.
ALL = [
    example("xor", 500),
    EDGE_VALUES,
    workload("mlp-s"),
    # The driver takes longest to compile these, so they start early and run beside the others.
    *map(real_model, REAL),
    *(workload(name) for name in STANDARD if name != "mlp-s"),
    *(contraction(form, CONTRACTION_SIZE) for form in CONTRACTION_FORMS),
    example("spirals", 1000, moves_checkpoint=True, streams_data=True, infers_on="spirals.csv"),
    example("custom", 15, IMAGES),
    example("diffusion", 10, IMAGES),
    example("fashion_cnn", 15, IMAGES, streams_data=True),
    example("finetune", 15, IMAGES, "--model=autoencoder"),
    example("forecast", 50),
    example("gan", 100),
    example("gpt", 10, "--set=dataset.source=text.txt", "--set=depth=2"),
    example("llama", 20),
    example("modular", 20),
    example("oscillator", 100),
    example("recommender", 100),
    example("resnet", 15, IMAGES, moves_checkpoint=True),
]

# Every kind of check, small enough for the stand-in driver.
QUICK = [
    example("spirals", 6, moves_checkpoint=True, streams_data=True, infers_on="spirals.csv"),
    contraction("tn", 48),
    EDGE_VALUES,
]
