"""Milliseconds for a step of `voltaic bench`, and of the Python package on NumPy arrays.

Each Python figure is the median time from one step to the next. `fit` shuffles and has a callback
for each step. `step` copies the state unless it is donated, and the target holds without that copy.
"""

import os
import statistics
import time
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

from ..rig import BINARIES, CORES, Rig
from ..table import Row, milliseconds, ratio
from ..workloads import BATCHES_IN_DATASET

# Idle threads spin for a while, which would slow the next contestant.
SETTLING_SECONDS = 0.3
WARMUP_STEPS = 10


def time_python(library: Path, way: str, seconds: float) -> float:
    import numpy as np
    import voltaic

    model = voltaic.Model(library, threads=CORES)
    assert model.target
    draw = np.random.default_rng(0)
    # Labels and tokens become 0.
    x, y = (
        draw.uniform(-1, 1, (model.batch * BATCHES_IN_DATASET, *tensor.shape)).astype(tensor.dtype)
        for tensor in (model.inputs[0], model.target)
    )
    ends: list[float] = []

    class Clock(voltaic.Callback):
        def on_step(self, state: voltaic.State, metrics: voltaic.Metrics) -> bool:
            ends.append(time.perf_counter())
            return len(ends) > 2 * WARMUP_STEPS and ends[-1] - ends[WARMUP_STEPS] > seconds

    state, clock = model.init(), Clock()
    if way == "fit":
        model.fit(state, x, y, shuffle=True, callbacks=[clock])
    else:
        while not clock.on_step(state, {}):
            first = len(ends) % BATCHES_IN_DATASET * model.batch
            part = slice(first, first + model.batch)
            state, _ = model.step(state, x[part], y[part], donate=way == "step, donating")
    time.sleep(SETTLING_SECONDS)
    return 1000 * statistics.median(end - start for start, end in pairwise(ends[WARMUP_STEPS:]))


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    os.environ["VOLTAIC_PREFIX"] = str(BINARIES.parent)
    ways = ["fit", "step, donating", "step, copying"]
    for name in names:
        library = rig.library(name)
        python = {way: partial(time_python, library, way, rig.options.seconds) for way in ways}
        best = rig.best_of_rounds({"Command line": partial(rig.median_ms, library), **python})
        row = Row(name, {column: milliseconds(taken) for column, taken in best.items()})
        for way in ways:
            row.figures[f"Speed of {way}"] = ratio(best["Command line"] / best[way])
        if name == "mlp-m":
            row.targets = [row.at_least(f"Speed of {way}", ratio(0.9)) for way in ways[:2]]
        yield row
