"""One table a module. Its docstring gives the method, and `--help` shows it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import getmodule

from ..random_models import RANDOM_MODELS
from ..rig import Rig
from ..table import Row
from ..workloads import CLIFFS, REAL, SAMPLE, STANDARD
from . import (
    budget,
    cliffs,
    crowding,
    fashion,
    int8,
    kernels,
    layers,
    learning,
    memory,
    python,
    ranks,
    rows,
    scaling,
    slow_core,
    sparse,
    startup,
    steps,
    tiles,
    untuned,
)


@dataclass(frozen=True)
class Suite:
    measure: Callable[[Rig, list[str]], Iterable[Row]]
    workloads: list[str]

    @property
    def method(self) -> str:
        return str(getmodule(self.measure).__doc__).strip()


SUITES = {
    "steps": Suite(steps.measure, [*REAL, *STANDARD]),
    "int8": Suite(int8.measure, [*REAL, *STANDARD]),
    "learning": Suite(learning.measure, list(learning.EXPERIMENTS)),
    "cliffs": Suite(cliffs.measure, list(CLIFFS)),
    "layers": Suite(layers.measure, []),
    "random": Suite(untuned.measure, RANDOM_MODELS),
    "scaling": Suite(scaling.measure, list(STANDARD)),
    "crowding": Suite(crowding.measure, SAMPLE),
    "slow-core": Suite(slow_core.measure, [*REAL, *SAMPLE]),
    "tiles": Suite(tiles.measure, list(STANDARD)),
    "startup": Suite(startup.measure, ["mlp-m", "gpt"]),
    "memory": Suite(memory.measure, [*REAL, *STANDARD]),
    "budget": Suite(budget.measure, ["cnn"]),
    "ranks": Suite(ranks.measure, ["cnn", "mlp-m"]),
    "fashion": Suite(fashion.measure, []),
    "python": Suite(python.measure, ["mlp-m", "mnist-mlp"]),
    "sparse": Suite(sparse.measure, ["mlp-m", "cnn"]),
    "rows": Suite(rows.measure, []),
    "kernels": Suite(kernels.measure, [*SAMPLE, "mlp-m-512"]),
}
