"""The wall time of compiling with an empty cache, and of `voltaic run` until its first step.

A step is timed from the start of the process until its line is in metrics.jsonl.

Unless workloads are named, a second table compiles an unrolled loop, a list of weights and a
concatenation for `native`, at the size in examples/bench/cliffs and at ten times that.

With --pretrained, a third table times the loop of editing and running, on that model at 512 tokens.
Its steps take seconds, so the time of the second step is taken off that of the first.
These two tables have one round.
"""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..rig import VOLTAIC, Rig, output_of
from ..stopwatch import time_command, time_compile, time_first_steps
from ..table import Row, ratio, seconds, whole

COMPILE_TARGETS = {"mlp-m": 2, "gpt": 5}
# The variable `n` of each script.
SIZES = {"unrolled-loop": 40, "weights-200": 200, "concat-100": 100}
GROWTH = 10
# For noise, and for the logarithms of sorting.
ALLOWANCE = 1.2


def measure_workload(rig: Rig, name: str) -> Row:
    program, cache = rig.program(name), rig.new_folder()

    def first_step() -> float:
        return time_first_steps(rig, program, cache)[0]

    # This fills the cache.
    first_step()
    compiles = {
        f"Compile, {target}": partial(time_compile, rig, program, target)
        for target in ("portable", "native")
    }
    best = rig.best_of_rounds({**compiles, "First step": first_step})
    row = Row(name, {column: seconds(time) for column, time in best.items()})
    if name in COMPILE_TARGETS:
        row.targets = [row.at_most(one, seconds(COMPILE_TARGETS[name])) for one in compiles]
        row.targets.append(row.at_most("First step", seconds(0.2)))
    return row


def measure_growth(rig: Rig, name: str, size: int) -> Row:
    small, large = (
        time_compile(rig, [*rig.program(name), f"--set=n={n}"], "native")
        for n in (size, GROWTH * size)
    )
    figures = {
        "Size": whole(size),
        "Compile": seconds(small),
        f"At {GROWTH} times the size": seconds(large),
        "Growth": ratio(large / small),
    }
    row = Row(name, figures)
    row.targets = [row.at_most("Growth", ratio(ALLOWANCE * GROWTH))]
    return row


def timed_row(name: str, taken: float, limit: float | None = None) -> Row:
    row = Row(name, {"Time": seconds(taken)})
    row.targets = [row.at_most("Time", seconds(limit))] if limit else []
    return row


def measure_pretrained(rig: Rig, weights: Path) -> Iterator[Row]:
    folder, cache = rig.new_folder(), rig.new_folder()
    shutil.copytree(Path(__file__).parent / "pretrained", folder, dirs_exist_ok=True)
    output_of(VOLTAIC, "extract", weights.resolve(), "-o", folder / "published.vt")
    script = folder / "whole.vt"

    def until_first_step(*flags: str) -> float:
        first, second = time_first_steps(rig, [str(script), *flags], cache, 2)
        return first - (second - first)

    checking = time_command(rig.new_folder(), "check", folder / "adapters.vt")
    yield timed_row("`check`, with adapters", checking, 3)
    compiling = time_compile(rig, [str(script), "--model=tuned"], "native")
    yield timed_row("`compile`, with an empty cache", compiling, 15)
    yield timed_row("`run`, with an empty cache", until_first_step())
    yield timed_row("`run`, with a warm cache", until_first_step(), 2)
    script.write_text(f"# A new comment.\n{script.read_text()}")
    edits = ("--seed=7", "--set=train.steps=300", "--set=train.lr=3e-4")
    yield timed_row("`run`, with a new comment, seed, length and rate", until_first_step(*edits), 2)
    yield timed_row("`run`, with one layer changed", until_first_step("--set=changed=1"))


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    for name in names:
        yield measure_workload(rig, name)
    if not rig.options.workloads:
        for name, size in SIZES.items():
            yield measure_growth(rig, name, size)
    if rig.options.pretrained:
        yield from measure_pretrained(rig, rig.options.pretrained)
