"""Times `voltaic` from the command onwards, with a cache of the caller's choosing."""

import os
import subprocess
import sys
import time
from pathlib import Path

from .rig import CORES, VOLTAIC, Rig, output_of

POLLING_SECONDS = 0.002


def time_command(cache: Path, *arguments: object) -> float:
    start = time.perf_counter()
    output_of(VOLTAIC, *arguments, XDG_CACHE_HOME=str(cache))
    return time.perf_counter() - start


def time_compile(rig: Rig, program: list[str], target: str) -> float:
    """With an empty cache."""
    folder = rig.new_folder()
    return time_command(
        folder, "compile", *program, "-o", folder / "model.so", "--cpu-target", target
    )


def time_first_steps(rig: Rig, program: list[str], cache: Path, count: int = 1) -> list[float]:
    """For each of the first steps of `voltaic run`, the seconds until its line is in the log."""
    folder = rig.new_folder()
    log = folder / "metrics.jsonl"
    command = [str(VOLTAIC), "run", *program, f"--run-dir={folder}", "--quiet"]
    command += ["--set=train.log_every=1", f"--threads={CORES}"]
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
    ends: list[float] = []
    start = time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as run:
        try:
            while len(ends) < count:
                if run.poll() is not None:
                    sys.exit(f"`voltaic run` failed on {program[0]}")
                time.sleep(POLLING_SECONDS)
                lines = log.read_bytes().count(b"\n") if log.exists() else 0
                ends += [time.perf_counter() - start] * (lines - len(ends))
        finally:
            # A gentler end would write a checkpoint, which takes a large model many seconds.
            run.kill()
    return ends[:count]
