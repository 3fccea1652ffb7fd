"""Milliseconds for a step of seeded random models that nobody tuned for, beside the peers.

The seeds take turns at MLPs, CNNs and attention models, with random sizes, activations,
normalisation and optimizers, and batches from 1 to 1,024. `random-N` is a workload for every N.
The speed-up is that of the `portable` target over the fastest peer.
"""

from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean

from ..random_models import find_workload
from ..rig import Rig
from ..table import Row, milliseconds, ratio
from .steps import MEAN


def measure_model(rig: Rig, name: str) -> Row:
    peers = rig.prepare_twins(name, rig.options.peers)
    ours = {
        target: partial(rig.median_ms, rig.library(name, target=target))
        for target in ("portable", "native")
    }
    best = rig.best_of_rounds({**ours, **peers})
    workload = find_workload(name)
    row = Row(
        f"{name}: {type(workload.model).__name__.upper()}, batch {workload.batch}",
        {contestant: milliseconds(time) for contestant, time in best.items()},
    )
    row.figures["Speed-up"] = ratio(min(best[peer] for peer in peers) / best["portable"])
    row.figures["Over native"] = ratio(best["portable"] / best["native"])
    row.targets = [row.at_least("Speed-up", ratio(1)), row.at_most("Over native", ratio(1.05))]
    return row


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    rows = []
    for name in names:
        rows.append(measure_model(rig, name))
        yield rows[-1]
    means = {
        column: ratio(geometric_mean(row.figures[column].value for row in rows))
        for column in ("Speed-up", "Over native")
    }
    yield Row(MEAN, means)
