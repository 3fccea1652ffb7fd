"""Milliseconds for a whole training step, beside the peers.

Late is one more round after --late-steps, when subnormals would have set in; the models of real
size would take too long for it. The speed-up is over the fastest peer. The share of the ceiling
counts the FLOPs of contractions only, against the best rate of bare FMAs in the workload's rounds.
The sets `real` and `small` each have a geometric mean, which is judged only if the set is whole.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import geometric_mean
from typing import Any

from ..rig import VOLTAIC, Rig
from ..table import Row, Target, milliseconds, ratio, share, whole
from ..workloads import REAL, SETS

CEILING_TARGETS = {"mlp-m-512": 0.85, "mlp-l": 0.75}
MEAN_TARGETS = {"real": 1.7, "small": 1.5}
MEAN = "Geometric mean"
OURS, BASELINE, SPEEDUP, OVER_BASELINE = "Voltaic", "Baseline", "Speed-up", "Over baseline"


def compare(rig: Rig, name: str, peers: Sequence[str]) -> Row:
    """The times of Voltaic, of any baseline and of these peers, and how they compare."""
    contestants = rig.prepare_twins(name, peers)
    reports: dict[str, list[Any]] = {OURS: [], BASELINE: []}

    def time_build(build: str, bench: Callable[[], Any]) -> float:
        reports[build].append(bench())
        return float(reports[build][-1]["ms_per_step"])

    for build, voltaic in {BASELINE: rig.options.baseline, OURS: VOLTAIC}.items():
        if voltaic:
            contestants[build] = partial(
                time_build, build, rig.prepare_build(name, voltaic=voltaic)
            )
    best = rig.best_of_rounds(contestants)
    ours = best[OURS]
    figures = {who: milliseconds(time) for who, time in ({OURS: ours} | best).items()}
    if BASELINE in best:
        figures[OVER_BASELINE] = ratio(best[BASELINE] / ours)
    if peers:
        figures[SPEEDUP] = ratio(min(best[peer] for peer in peers) / ours)
    ceiling = max(report["ceiling_gflops"] for report in reports[OURS])
    figures["Of ceiling"] = share(reports[OURS][0]["flops_per_step"] / ours / 1e6 / ceiling)
    figures["Ceiling, GFLOP/s"] = whole(ceiling)
    return Row(name, figures)


def measure_workload(rig: Rig, name: str) -> Row:
    row = compare(rig, name, rig.options.peers)
    if rig.options.late_steps and name not in REAL:
        late = rig.time_steps("bench", rig.library(name), "--warmup", rig.options.late_steps)
        row.figures["Late"] = milliseconds(late["ms_per_step"])
    if rig.options.device == "cpu":
        if SPEEDUP in row.figures:
            ahead = row.at_least(SPEEDUP, ratio(1.3 if name in REAL else 1.2))
            row.targets.append(ahead | row.at_least("Of ceiling", share(0.85)))
        if name in CEILING_TARGETS:
            row.targets.append(row.at_least("Of ceiling", share(CEILING_TARGETS[name])))
    return row


def mean_of(title: str, rows: list[Row]) -> Row:
    means = {
        column: ratio(geometric_mean(row.figures[column].value for row in rows))
        for column in (OVER_BASELINE, SPEEDUP)
        if column in rows[0].figures
    }
    return Row(title, means)


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    rows = {}
    for name in names:
        rows[name] = measure_workload(rig, name)
        yield rows[name]
        for title, members in SETS.items():
            chosen = [member for member in names if member in members]
            if len(chosen) > 1 and name == chosen[-1]:
                mean = mean_of(f"{MEAN}, {title}", [rows[member] for member in chosen])
                if len(chosen) == len(members) and rig.options.device == "cpu":
                    mean.targets = ahead_of_peers(mean, MEAN_TARGETS[title])
                yield from [mean] if mean.figures else []


def ahead_of_peers(row: Row, factor: float) -> list[Target]:
    return [row.at_least(SPEEDUP, ratio(factor))] if SPEEDUP in row.figures else []
