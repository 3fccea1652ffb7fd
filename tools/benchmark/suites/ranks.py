"""Two ranks of one thread each, over TCP on loopback and over shared memory, beside one thread.

Each figure is the mean step of the best run of `voltaic-rt train`, in milliseconds, less the best
run of one step. Exchange is rank 0's time in messages, including waits for the other rank.
"""

import json
import re
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..rig import RUNTIME, Rig
from ..table import Row, milliseconds, ratio

BATCHES = (16, 64, 256, 1024)
MPIRUN = ("mpirun", "--allow-run-as-root", "-n", "2", "--mca", "oob_tcp_if_include", "lo")
TRANSPORTS = ("--mca", "pml", "ob1", "--mca", "btl")
LAUNCHERS = {
    "TCP": (*MPIRUN, *TRANSPORTS, "self,tcp", "--mca", "btl_tcp_if_include", "lo"),
    "Shared memory": (*MPIRUN, *TRANSPORTS, "^tcp"),
}


def run_ms(rig: Rig, library: Path, steps: int, launcher: tuple[str, ...]) -> tuple[float, float]:
    """The whole run, and its exchanges."""
    folder = rig.new_folder()
    flags = ("--threads=1", f"--run-dir={folder}", f"--set=train.steps={steps}")
    done = subprocess.run(
        [*launcher, RUNTIME, "train", library, *flags], capture_output=True, text=True, check=True
    )
    exchange = re.search(r"spent (\S+) s exchanging", done.stdout + done.stderr)
    seconds = json.loads((folder / "manifest.json").read_text())["timings"]["seconds"]
    return 1e3 * seconds, 1e3 * float(exchange[1]) if exchange else 0


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    for name in names:
        for batch in BATCHES:
            sizes = (f"--set=dataset.batch={batch}", f"--set=dataset.rows={2 * batch}")
            alone, shared = rig.library(name, *sizes), rig.library(name, *sizes, "--ranks=2")
            steps = max(12, round(4e3 * rig.options.seconds / rig.median_ms(alone, threads=1)))
            setups = {"One": (alone, ())} | {how: (shared, it) for how, it in LAUNCHERS.items()}
            runs = rig.alternate(
                {
                    f"{how} {count}": partial(run_ms, rig, library, count, launcher)
                    for how, (library, launcher) in setups.items()
                    for count in (steps + 1, 1)
                }
            )
            best = {
                how: [
                    (long - short) / steps
                    for long, short in zip(
                        min(runs[f"{how} {steps + 1}"]), min(runs[f"{how} 1"]), strict=True
                    )
                ]
                for how in setups
            }
            figures = {"One process": milliseconds(best["One"][0])}
            for how in LAUNCHERS:
                figures[how] = milliseconds(best[how][0])
                figures[f"{how}, exchange"] = milliseconds(best[how][1])
                figures[f"{how}, speed-up"] = ratio(best["One"][0] / best[how][0])
            yield Row(f"{name}, batch {batch}", figures)
