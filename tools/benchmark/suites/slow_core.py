"""How close a step comes to the ideal when a third of the threads, or at least one, are slow.

A slow thread imitates an efficiency core: VOLTAIC_SLOW_THREADS makes it wait after each tile, so
that it runs at 40% of its speed. The ideal is the step on equal threads, lengthened in proportion
to the speed that is lost: two threads become 1.4, so it takes 2 / 1.4 as long. The target, 95% of
the ideal's rate, holds for steps of half a GFLOP or more.
"""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..rig import CORES, VOLTAIC, Rig, ask_voltaic, output_of
from ..table import Row, milliseconds, share
from ..workloads import LARGE_STEP_FLOPS

SLOW_SPEED = 0.4
SLOW_THREADS = max(CORES // 3, 1)


def median_ms(rig: Rig, library: Path, slow: int) -> float:
    flags = ("--threads", CORES, "--seconds", rig.options.seconds, "--json")
    text = output_of(VOLTAIC, "bench", library, *flags, VOLTAIC_SLOW_THREADS=str(slow))
    return float(json.loads(text)["ms_per_step"])


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    if CORES < 2:
        sys.exit("a slow core needs a fast one beside it")
    for name in names:
        library = rig.library(name)
        best = rig.best_of_rounds(
            {
                "Equal": partial(median_ms, rig, library, 0),
                "Slowed": partial(median_ms, rig, library, SLOW_THREADS),
            }
        )
        best["Ideal"] = best["Equal"] * CORES / (CORES - SLOW_THREADS * (1 - SLOW_SPEED))
        row = Row(name, {f"{case}, ms": milliseconds(time) for case, time in best.items()})
        row.figures["Of ideal"] = share(best["Ideal"] / best["Slowed"])
        if ask_voltaic("info", library)["models"][0]["flops_per_step"] >= LARGE_STEP_FLOPS:
            row.targets = [row.at_least("Of ideal", share(0.95))]
        yield row
