"""The wall time of `voltaic compile` with an empty cache, and of `voltaic run` with a warm one.

The first step is timed from the start of the process until that step's line is in metrics.jsonl, so
it includes the step itself.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..rig import CORES, VOLTAIC, Rig, output_of
from ..table import Row, seconds

COMPILE_TARGETS = {"mlp-m": 2, "gpt": 5}
POLLING_SECONDS = 0.002


def time_compile(rig: Rig, name: str, target: str) -> float:
    folder = rig.new_folder()
    arguments = (*rig.program(name), "-o", folder / "model.so", "--cpu-target", target)
    start = time.perf_counter()
    output_of(VOLTAIC, "compile", *arguments, XDG_CACHE_HOME=str(folder))
    return time.perf_counter() - start


def time_first_step(rig: Rig, name: str, cache: Path) -> float:
    folder = rig.new_folder()
    log = folder / "metrics.jsonl"
    command = [str(VOLTAIC), "run", *rig.program(name), f"--run-dir={folder}", "--quiet"]
    command += ["--set=train.log_every=1", "--stop-after=2", f"--threads={CORES}"]
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
    start = time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as run:
        while run.poll() is None and not (log.exists() and log.stat().st_size):
            time.sleep(POLLING_SECONDS)
        taken = time.perf_counter() - start
    if run.returncode != 0:
        sys.exit(f"`voltaic run` failed on {name}")
    return taken


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    for name in names:
        first_step = partial(time_first_step, rig, name, rig.new_folder())
        # This fills the cache.
        first_step()
        compiles = {
            f"Compile, {target}": partial(time_compile, rig, name, target)
            for target in ("portable", "native")
        }
        best = rig.best_of_rounds({**compiles, "First step": first_step})
        row = Row(name, {column: seconds(time) for column, time in best.items()})
        if name in COMPILE_TARGETS:
            row.targets = [row.at_most(one, seconds(COMPILE_TARGETS[name])) for one in compiles]
        row.targets.append(row.at_most("First step", seconds(0.2)))
        yield row
