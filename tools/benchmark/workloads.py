"""What is timed: a program in examples/bench, and the same model described for the peers."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

LEARNING_RATE = 1e-4
BATCHES_IN_DATASET = 16


@dataclass(frozen=True)
class Workload:
    program: str
    widths: tuple[int, ...]
    batch: int
    optimizer: Literal["sgd", "adam"] = "sgd"
    classifies: bool = False
    # What `--set` changes in the program.
    settings: tuple[str, ...] = ()

    @property
    def weight_count(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.widths))

    def resized(self, widths: tuple[int, ...], batch: int) -> "Workload":
        settings = (
            f"model.layers={list(widths)}",
            f"dataset.batch={batch}",
            f"dataset.rows={batch * BATCHES_IN_DATASET}",
        )
        return replace(self, widths=widths, batch=batch, settings=settings)


MEDIUM = (512, 1024, 1024, 512, 256, 1)

STANDARD = {
    workload.program: workload
    for workload in [
        Workload("mlp-s", (256, 512, 512, 256, 1), 64),
        Workload("mlp-m", MEDIUM, 64),
        Workload("mlp-l", (512, 2048, 2048, 512, 1), 64),
        Workload("mlp-m-adam", MEDIUM, 64, "adam"),
        Workload("mlp-m-128", MEDIUM, 128),
        Workload("mlp-m-512", MEDIUM, 512),
        Workload("mnist-mlp", (784, 128, 10), 32, "adam", classifies=True),
    ]
}

# Sizes that fit no tile, to show whether the speed holds away from round numbers.
NEIGHBOURS = {
    "mlp-s-odd": STANDARD["mlp-s"].resized((250, 499, 523, 257, 1), 61),
    "mlp-m-odd": STANDARD["mlp-m"].resized((500, 1000, 1030, 515, 250, 1), 70),
    "mlp-m-512-odd": STANDARD["mlp-m-512"].resized((500, 1000, 1030, 515, 250, 1), 500),
    "mnist-mlp-odd": STANDARD["mnist-mlp"].resized((780, 100, 10), 37),
}

WORKLOADS = STANDARD | NEIGHBOURS
