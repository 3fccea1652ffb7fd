"""Training at batch 1,024 under `--memory 96MiB`, beside the same without a budget.

Peak is the resident memory of `voltaic-rt train` over 20 steps, less the dataset.
"""

from collections.abc import Iterator
from functools import partial

from ..random_models import find_workload
from ..rig import Rig
from ..table import Row, mebibytes, milliseconds, share
from ..workloads import BATCHES_IN_DATASET
from .memory import training_peak

BATCH, BUDGET_BYTES = 1024, 96 << 20


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    sizes = (f"--set=dataset.batch={BATCH}", f"--set=dataset.rows={BATCH * BATCHES_IN_DATASET}")
    for name in names:
        data_bytes = find_workload(name).with_batch(BATCH).data_bytes
        libraries = {
            "Whole": rig.library(name, *sizes),
            "In the budget": rig.library(name, *sizes, f"--memory={BUDGET_BYTES >> 20}MiB"),
        }
        best = rig.best_of_rounds(
            {how: partial(rig.median_ms, it) for how, it in libraries.items()}
        )
        whole, fitted = (training_peak(rig, it) - data_bytes for it in libraries.values())
        figures = {how: milliseconds(time) for how, time in best.items()} | {
            "Speed": share(best["Whole"] / best["In the budget"]),
            "Peak when whole": mebibytes(whole),
            "Peak": mebibytes(fitted),
        }
        row = Row(name, figures)
        row.targets = [
            row.at_least("Speed", share(0.85)),
            row.at_most("Peak", mebibytes(BUDGET_BYTES)),
        ]
        yield row
