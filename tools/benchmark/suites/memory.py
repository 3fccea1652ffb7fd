"""The peak resident memory of training, beside its plan and PyTorch.

Peak is that of `voltaic-rt train` over 20 steps, or 3 for a model of real size. Planned is the
state, the arena and the data. A model of real size is also trained by `voltaic run`, with an empty
and a warm cache, and is judged by the largest of its three peaks. For the others, the second excess
is that of a run which also writes a checkpoint in mid-run, and so copies its state. PyTorch trains
the same model eagerly, in a process of its own, in whichever layout needs less. GNU time takes the
figures, in one round.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from ..peer import EAGER, Peer, forms_of
from ..random_models import find_workload
from ..rig import CORES, RUNTIME, VOLTAIC, Rig, ask_voltaic
from ..table import Row, megabytes, share
from ..workloads import REAL

STEPS, LONG_STEPS = 20, 3


def peak_bytes(rig: Rig, *command: object, requests: str = "") -> int:
    # A child of Python would inherit Python's peak, which is above that of a small run.
    gnu_time = shutil.which("time") or sys.exit("measuring memory needs GNU time")
    report = rig.new_folder() / "peak"
    words = [gnu_time, "--format=%M", f"--output={report}", *map(str, command)]
    if subprocess.run(words, input=requests, text=True, stdout=subprocess.DEVNULL).returncode:
        sys.exit(f"{command[0]} failed")
    return 1024 * int(report.read_text())


def run_flags(rig: Rig, steps: int) -> tuple[object, ...]:
    return ("--run-dir", rig.new_folder(), "--stop-after", steps, "--threads", CORES, "--quiet")


def training_peak(rig: Rig, library: Path, *flags: str, steps: int = STEPS) -> int:
    return peak_bytes(rig, RUNTIME, "train", library, *run_flags(rig, steps), *flags)


def pytorch_peak(rig: Rig, name: str) -> int:
    # A round of no seconds still has its fewest steps.
    return min(
        peak_bytes(rig, *Peer.command(EAGER, name, "cpu", CORES, form), requests="0\n")
        for form in forms_of(EAGER, name)
    )


def planned_bytes(rig: Rig, name: str) -> int:
    library = rig.library(name)
    chosen = ask_voltaic("profile", library, "--steps=1")["variant"]
    (model,) = ask_voltaic("info", library)["models"]
    (plan,) = (variant for variant in model["variants"] if variant["name"] == chosen)
    return int(plan["state_bytes"] + plan["arena_bytes"]) + find_workload(name).data_bytes


def measure_real(rig: Rig, name: str) -> tuple[Row, int]:
    peaks = {"Peak": training_peak(rig, rig.library(name), steps=LONG_STEPS)}
    run = ("env", f"XDG_CACHE_HOME={rig.new_folder()}", VOLTAIC, "run", *rig.program(name))
    for cache in ("empty", "warm"):
        peaks[f"`run`, {cache} cache"] = peak_bytes(rig, *run, *run_flags(rig, LONG_STEPS))
    sizes = {"Planned": planned_bytes(rig, name), **peaks}
    return Row(name, {what: megabytes(size) for what, size in sizes.items()}), max(peaks.values())


def measure_small(rig: Rig, name: str) -> tuple[Row, int]:
    library = rig.library(name)
    planned, peak = planned_bytes(rig, name), training_peak(rig, library)
    saving = training_peak(rig, library, f"--set=train.checkpoint_every={STEPS // 2}")
    figures = {
        "Planned": megabytes(planned),
        "Peak": megabytes(peak),
        "Excess": megabytes(peak - planned),
        "Excess with a checkpoint": megabytes(saving - planned),
    }
    row = Row(name, figures)
    row.targets.append(row.at_most("Excess", megabytes(20e6)))
    return row, peak


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    for name in names:
        row, peak = (measure_real if name in REAL else measure_small)(rig, name)
        if EAGER in rig.options.peers:
            theirs = pytorch_peak(rig, name)
            row.figures |= {EAGER: megabytes(theirs), "Of PyTorch": share(peak / theirs)}
            row.targets.append(row.at_most("Of PyTorch", share(1 if name in REAL else 0.5)))
        yield row
