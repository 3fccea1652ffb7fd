"""Milliseconds for a step on one thread and on two.

The target holds for the larger workloads: those with half a GFLOP or more in a step.
"""

from collections.abc import Iterator
from functools import partial

from ..rig import Rig, ask_voltaic
from ..table import Row, milliseconds, ratio
from ..workloads import LARGE_STEP_FLOPS


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    for name in names:
        library = rig.library(name)
        best = rig.best_of_rounds(
            {
                "1 thread": partial(rig.median_ms, library, 1),
                "2 threads": partial(rig.median_ms, library, 2),
            }
        )
        row = Row(name, {threads: milliseconds(time) for threads, time in best.items()})
        row.figures["Speed-up"] = ratio(best["1 thread"] / best["2 threads"])
        if ask_voltaic("info", library)["models"][0]["flops_per_step"] >= LARGE_STEP_FLOPS:
            row.targets = [row.at_least("Speed-up", ratio(1.8))]
        yield row
