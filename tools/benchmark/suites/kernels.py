"""Each contraction that takes 2% or more of a step, beside oneDNN's, in GFLOP/s.

Profiles with and without `--kernels onednn` take turns, and each kernel is given its best round.
Kernels are matched by source line and loop sizes. Our time includes the elementwise work that is
fused into the kernel, such as a bias, an activation or the optimizer's update. oneDNN's does not,
so the row for all kernels, which has that work on both sides, is the fairer one.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..rig import Rig
from ..table import Row, ratio, share, whole

LEAST_SHARE = 0.02


@dataclass
class Cost:
    flops: float = 0
    ms: float = 0

    @property
    def gflops(self) -> float:
        return self.flops / self.ms / 1e6


def costs_by_place(profile: Any, prefix: str) -> dict[str, Cost]:
    costs: dict[str, Cost] = defaultdict(Cost)
    for kernel in profile["kernels"]:
        if match := re.fullmatch(rf"{prefix}_(?:.*_)?([0-9x]+)(?:\.[0-9]+)*", kernel["kernel"]):
            cost = costs[f"{match[1]} at {kernel['file']}:{kernel['line']}"]
            cost.flops += kernel["flops_per_step"]
            cost.ms += kernel["ms_per_step"]
    return costs


def best_costs(profiles: list[Any], prefix: str) -> dict[str, Cost]:
    rounds = [costs_by_place(profile, prefix) for profile in profiles]
    return {
        place: min((costs[place] for costs in rounds), key=lambda cost: cost.ms)
        for place in rounds[0]
    }


def best_total(profiles: list[Any]) -> Cost:
    ms = min(sum(kernel["ms_per_step"] for kernel in profile["kernels"]) for profile in profiles)
    return Cost(profiles[0]["flops_per_step"], ms)


def compare(name: str, ours: Cost, theirs: Cost | None, total: Cost) -> Row:
    row = Row(name, {"Of step": share(ours.ms / total.ms), "Voltaic": whole(ours.gflops)})
    if theirs:
        row.figures["oneDNN"] = whole(theirs.gflops)
        row.figures["Speed-up"] = ratio(ours.gflops / theirs.gflops)
        row.targets = [row.at_least("Speed-up", ratio(1))]
    else:
        row.name += ", which oneDNN does not take"
    return row


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    for name in names:
        profiles = rig.alternate(
            {
                "contract": partial(rig.time_steps, "profile", rig.library(name)),
                "onednn": partial(rig.time_steps, "profile", rig.library(name, "--kernels=onednn")),
            }
        )
        ours, theirs = (best_costs(rounds, prefix) for prefix, rounds in profiles.items())
        if not ours.keys() & theirs.keys():
            sys.exit(f"no kernel of {name} matches one of oneDNN's")
        total = best_total(profiles["contract"])
        yield compare(f"{name}: all kernels", total, best_total(profiles["onednn"]), total)
        for place, cost in ours.items():
            if cost.ms >= LEAST_SHARE * total.ms:
                yield compare(f"{name}: {place}", cost, theirs.get(place), total)
