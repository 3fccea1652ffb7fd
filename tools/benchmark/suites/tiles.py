"""Whether a step has enough tiles, and few enough barriers, for 20 threads.

From a profile on one thread: the launches in a step, each of which ends in a barrier, and the share
of the kernels' time in launches with fewer than 20 and 40 tiles. The bound is the speed-up of the
kernels on 20 equal threads if barriers were free: a launch of n tiles takes ceil(n / 20) / n of its
time. The target, three quarters of the ideal, holds for steps of half a GFLOP or more.
"""

import sys
from collections.abc import Iterator
from math import ceil
from typing import Any

from ..rig import Rig
from ..table import Row, ratio, share, whole
from ..workloads import LARGE_STEP_FLOPS

THREADS = 20
TILES = "tiles_per_launch"


def summarize(name: str, kernels: list[dict[str, Any]]) -> Row:
    if not all(TILES in kernel for kernel in kernels):
        sys.exit(f"`voltaic profile --json` gives no `{TILES}`")
    times = [(kernel[TILES], kernel["ms_per_step"]) for kernel in kernels]
    total = sum(time for _, time in times)
    figures = {"Launches": whole(sum(kernel["launches_per_step"] for kernel in kernels))}
    for enough in (THREADS, 2 * THREADS):
        starved = sum(time for tiles, time in times if tiles < enough)
        figures[f"Under {enough} tiles"] = share(starved / total)
    shared = sum(time * ceil(tiles / THREADS) / tiles for tiles, time in times if tiles)
    return Row(name, figures | {"Bound": ratio(total / shared)})


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    for name in names:
        profile = rig.time_steps("profile", rig.library(name), threads=1)
        row = summarize(name, profile["kernels"])
        if profile["flops_per_step"] >= LARGE_STEP_FLOPS:
            row.targets = [row.at_least("Bound", ratio(0.75 * THREADS))]
        yield row
