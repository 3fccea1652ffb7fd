"""The programs that are checked."""

from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from benchmark.workloads import IN_INT8, LARGE, REAL, STANDARD, WORKLOADS

from .budget import Failed

CONTRACTION_SIZE = 4096
CONTRACTION_FORMS = ("nn", "nt", "tn")
INT8_SUFFIX = "-int8"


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
    def is_int8(self) -> bool:
        return self.name.endswith(INT8_SUFFIX)

    @property
    def workload(self) -> str:
        """The benchmark of which the peers have a twin, or nothing."""
        name = self.name.removesuffix(INT8_SUFFIX)
        return name if name in WORKLOADS else ""

    @property
    def fills_card(self) -> bool:
        return self.workload in LARGE


def select(cases: list[Case], patterns: list[str]) -> list[Case]:
    """Those whose names match any pattern, or all if there is none."""
    for pattern in patterns:
        if not any(fnmatchcase(case.name, pattern) for case in cases):
            known = ", ".join(case.name for case in cases)
            raise Failed(f"no program is called {pattern}; choose from {known}")
    return [case for case in cases if any(fnmatchcase(case.name, it) for it in patterns or ["*"])]


def in_int8(case: Case, **changes: Any) -> Case:
    flags = [*case.compile_flags, IN_INT8]
    return replace(case, name=case.name + INT8_SUFFIX, compile_flags=flags, **changes)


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


def int8_contraction(form: str, size: int) -> Case:
    return in_int8(contraction(form, size), source="tools/gpu_check/contraction-int8.vt")


IMAGES = "--set=dataset.source=images"
EDGE_VALUES = Case("edge-values", "tools/gpu_check/edge-values.vt", 1)
SMALL_GPT = example("gpt", 10, "--set=dataset.source=text.txt", "--set=depth=2")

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
    SMALL_GPT,
    example("llama", 20),
    example("modular", 20),
    example("oscillator", 100),
    example("recommender", 100),
    example("resnet", 15, IMAGES, moves_checkpoint=True),
    in_int8(SMALL_GPT, moves_checkpoint=True),
    Case("odd-shapes-int8", "tools/gpu_check/odd-shapes-int8.vt", 8, moves_checkpoint=True),
    Case("edge-values-int8", "tools/gpu_check/edge-values-int8.vt", 1),
    *(int8_contraction(form, CONTRACTION_SIZE) for form in ("nn", "nt")),
    in_int8(workload("mlp-m-512")),
    in_int8(real_model("llama")),
    # A step takes the CPU half a minute, and one reaches every kernel.
    in_int8(real_model("gpt2"), steps=1),
]

# Every kind of check, small enough for the stand-in driver.
QUICK = [
    example("spirals", 6, moves_checkpoint=True, streams_data=True, infers_on="spirals.csv"),
    contraction("tn", 48),
    int8_contraction("nt", 256),
    EDGE_VALUES,
]
