"""Milliseconds for a whole training step, beside the peers.

Late is one more round after --late-steps, when subnormals would have set in. The speed-up is over
the fastest peer. The share of the ceiling counts the FLOPs of contractions only, against the best
rate of bare FMAs in the workload's rounds. The geometric mean leaves out all but the ten standard
workloads, and is judged only if it has them all.
"""

from collections.abc import Iterator
from statistics import geometric_mean

from ..rig import Rig
from ..table import Row, milliseconds, ratio, share, whole
from ..workloads import STANDARD

CEILING_TARGETS = {"mlp-m-512": 0.85, "mlp-l": 0.75}
MEAN = "Geometric mean"


def measure_workload(rig: Rig, name: str) -> Row:
    peers = rig.prepare_twins(name)
    library = rig.library(name)
    rounds = []

    def time_voltaic() -> float:
        rounds.append(rig.time_steps("bench", library))
        return float(rounds[-1]["ms_per_step"])

    best = rig.best_of_rounds({**peers, "Voltaic": time_voltaic})
    ours = best.pop("Voltaic")
    figures = {"Voltaic": milliseconds(ours)}
    if rig.options.late_steps:
        late = rig.time_steps("bench", library, "--warmup", rig.options.late_steps)
        figures["Late"] = milliseconds(late["ms_per_step"])
    figures |= {peer: milliseconds(time) for peer, time in best.items()}
    ceiling = max(one["ceiling_gflops"] for one in rounds)
    figures |= {
        "Speed-up": ratio(min(best.values()) / ours),
        "Of ceiling": share(rounds[0]["flops_per_step"] / ours / 1e6 / ceiling),
        "Ceiling, GFLOP/s": whole(ceiling),
    }
    row = Row(name, figures)
    if rig.options.device == "cpu":
        row.targets = [
            row.at_least("Speed-up", ratio(1.2)) | row.at_least("Of ceiling", share(0.85))
        ]
        if name in CEILING_TARGETS:
            row.targets.append(row.at_least("Of ceiling", share(CEILING_TARGETS[name])))
    return row


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    speedups = {}
    for name in names:
        yield (row := measure_workload(rig, name))
        if name in STANDARD:
            speedups[name] = row.figures["Speed-up"].value
    if len(speedups) > 1:
        mean = Row(MEAN, {"Speed-up": ratio(geometric_mean(speedups.values()))})
        if speedups.keys() == STANDARD.keys() and rig.options.device == "cpu":
            mean.targets = [mean.at_least("Speed-up", ratio(1.5))]
        yield mean
