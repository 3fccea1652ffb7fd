"""Runs `voltaic`, which must be on the PATH, and compares arrays."""

import json
import os
import runpy
import subprocess
from pathlib import Path

import numpy as np

# The peers compute in fp64, so these bound our own rounding. Each is a share of the greatest
# magnitude in the expected tensor.
OUTPUT_TOLERANCE = 1e-5
GRADIENT_TOLERANCE = 1e-5
# A share of how far training moved the tensor, beside half a unit in the last place for each step.
TRAINING_TOLERANCE = 1e-4
SCHEDULE_TOLERANCE = 1e-6


def voltaic(folder: Path, *arguments: str) -> str:
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache"), "VOLTAIC_OFFLINE": "1"}
    done = subprocess.run(
        ["voltaic", *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_script(folder: Path, source: str) -> None:
    (folder / "script.vt").write_text(source)
    voltaic(folder, "run", "script.vt", "--run-dir", "run", "--threads", "2")


def export(folder: Path) -> dict:
    """The globals of the program that `export-py` makes of the folder's script."""
    voltaic(folder, "export-py", "script.vt", "-o", "exported.py")
    return runpy.run_path(str(folder / "exported.py"))


def read_parts(folder: Path, stem: str) -> list[np.ndarray]:
    """What `infer ... as "STEM.npy"` wrote."""
    count = len(list(folder.glob(f"{stem}.*.npy")))
    return [
        np.load(folder / n) for n in [f"{stem}.{i}.npy" for i in range(count)] or [f"{stem}.npy"]
    ]


def read_metrics(run: Path, split: str) -> list[dict]:
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if line["split"] == split]


def assert_within(actual: dict, expected: dict, limits: dict) -> None:
    """Names every array that is further than its limit from the expected one, or holds a NaN."""
    assert expected
    assert actual.keys() == expected.keys()
    faults = []
    for name, limit in limits.items():
        ours, theirs = np.asarray(actual[name], float), np.asarray(expected[name], float)
        assert ours.shape == theirs.shape, name
        error = np.abs(ours - theirs).max()
        if not error <= limit < np.inf:
            faults.append(f"{name}: off by {error:.3g}, but the limit is {limit:.3g}")
    assert not faults, "\n".join(faults)


def assert_close(actual: dict, expected: dict, tolerance: float) -> None:
    limits = {n: tolerance * np.abs(np.asarray(x, float)).max() for n, x in expected.items()}
    assert_within(actual, expected, limits)
