"""How much longer a step takes with more threads than cores, or beside a process that spins.

Each figure is the best round's mean step, as a median would hide the steps that wait for the
scheduler. More threads have the same cores, so in proportion they cost nothing. The neighbour is
due one thread's share of the cores, which on two makes 1.5x. The targets allow a tenth more.
"""

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..rig import CORES, Rig
from ..table import Row, milliseconds, ratio

THREADS_PER_CORE = (2, 4, 10)
ALLOWANCE = 1.1


def mean_ms(rig: Rig, library: Path, threads: int) -> float:
    return float(rig.time_steps("profile", library, threads=threads)["ms_per_step"])


def mean_ms_with_neighbour(rig: Rig, library: Path) -> float:
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as neighbour:
        try:
            return mean_ms(rig, library, CORES)
        finally:
            neighbour.kill()


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    for name in names:
        library = rig.library(name)
        crowds = {
            f"{each * CORES} threads": partial(mean_ms, rig, library, each * CORES)
            for each in THREADS_PER_CORE
        }
        best = rig.best_of_rounds(
            {
                "alone": partial(mean_ms, rig, library, CORES),
                **crowds,
                "Neighbour": partial(mean_ms_with_neighbour, rig, library),
            }
        )
        alone = best["alone"]
        row = Row(name, {f"{CORES} threads, ms": milliseconds(alone)})
        row.figures |= {crowd: ratio(best[crowd] / alone) for crowd in crowds}
        row.figures["Worst of those"] = ratio(max(best[crowd] for crowd in crowds) / alone)
        row.figures["Neighbour"] = ratio(best["Neighbour"] / alone)
        row.targets = [
            row.at_most("Worst of those", ratio(ALLOWANCE)),
            row.at_most("Neighbour", ratio(ALLOWANCE * (CORES + 1) / CORES)),
        ]
        yield row
