"""The peak resident memory of `voltaic-rt train` over 20 steps, beside its plan and PyTorch.

Planned is the state, the arena and the data. The second excess is that of a run which also writes a
checkpoint in mid-run, and so copies its state; the first is the one that is judged. PyTorch trains
the same model eagerly, in a process of its own. GNU time takes the figures, in one round.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from ..peer import EAGER, Peer
from ..random_models import find_workload
from ..rig import CORES, RUNTIME, Rig, ask_voltaic
from ..table import Row, megabytes, share

STEPS = 20


def peak_bytes(rig: Rig, *command: object, requests: str = "") -> int:
    # A child of Python would inherit Python's peak, which is above that of a small run.
    gnu_time = shutil.which("time") or sys.exit("measuring memory needs GNU time")
    report = rig.new_folder() / "peak"
    words = [gnu_time, "--format=%M", f"--output={report}", *map(str, command)]
    if subprocess.run(words, input=requests, text=True, stdout=subprocess.DEVNULL).returncode:
        sys.exit(f"{command[0]} failed")
    return 1024 * int(report.read_text())


def training_peak(rig: Rig, library: Path, *flags: str) -> int:
    run = ("--run-dir", rig.new_folder(), "--stop-after", STEPS, "--threads", CORES, "--quiet")
    return peak_bytes(rig, RUNTIME, "train", library, *run, *flags)


def planned_bytes(rig: Rig, name: str) -> int:
    library = rig.library(name)
    chosen = ask_voltaic("profile", library, "--steps=1")["variant"]
    (model,) = ask_voltaic("info", library)["models"]
    (plan,) = (variant for variant in model["variants"] if variant["name"] == chosen)
    return int(plan["state_bytes"] + plan["arena_bytes"]) + find_workload(name).data_bytes


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    for name in names:
        library = rig.library(name)
        planned, peak = planned_bytes(rig, name), training_peak(rig, library)
        saving = training_peak(rig, library, f"--set=train.checkpoint_every={STEPS // 2}")
        # A round of no seconds still has its fewest steps.
        theirs = peak_bytes(rig, *Peer.command(EAGER, name, "cpu", CORES), requests="0\n")
        figures = {
            "Planned": megabytes(planned),
            "Peak": megabytes(peak),
            "Excess": megabytes(peak - planned),
            "Excess with a checkpoint": megabytes(saving - planned),
            EAGER: megabytes(theirs),
            "Of PyTorch": share(peak / theirs),
        }
        row = Row(name, figures)
        row.targets = [
            row.at_most("Excess", megabytes(20e6)),
            row.at_most("Of PyTorch", share(0.5)),
        ]
        yield row
