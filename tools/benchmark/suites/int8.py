"""Milliseconds for a whole training step in int8, beside Voltaic's own fp32 and the peers.

The speed-up is over the fastest fp32 peer. On a GPU, PyTorch is also timed with bf16 autocast and
torch.compile, and gpt2 is added. That model fills a card of 8 GB, so it has no fp32 peers, and
PyTorch has its rounds after Voltaic's. `--peers none` leaves out PyTorch in bf16 too.
"""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

from ..peer import BF16
from ..rig import Rig, ask_voltaic
from ..table import Row, milliseconds, ratio
from ..workloads import IN_INT8, LARGE
from .steps import MEAN, SPEEDUP

INT8, FP32, OVER_FP32, OVER_BF16 = "int8", "fp32", "Over fp32", "Over bf16"
# On a CPU, these should gain the most, and no other workload may lose.
GAIN_TARGETS = {"mlp-m-512": 1.25, "llama": 1.25, "vit": 1.25}
TRANSFORMERS, TRANSFORMERS_TARGET = ("llama", "vit"), 1.9


def step_ms(bench: Callable[[], Any]) -> float:
    return float(bench()["ms_per_step"])


def best_times(rig: Rig, name: str) -> dict[str, float]:
    ours: dict[str, Callable[[], float]] = {
        INT8: partial(step_ms, rig.prepare_build(name, IN_INT8)),
        FP32: partial(step_ms, rig.prepare_build(name)),
    }
    in_bf16 = [BF16] if rig.options.device == "cuda" and rig.options.peers else []
    if name not in LARGE:
        return rig.best_of_rounds(ours | rig.prepare_twins(name, rig.options.peers + in_bf16))
    rig.dismiss_peers()
    best = rig.best_of_rounds(ours) | rig.best_of_rounds(rig.prepare_twins(name, in_bf16))
    rig.dismiss_peers()
    return best


def measure_workload(rig: Rig, name: str) -> Row:
    best = best_times(rig, name)
    row = Row(name, {contestant: milliseconds(time) for contestant, time in best.items()})
    row.figures[OVER_FP32] = ratio(best[FP32] / best[INT8])
    if peers := [best[peer] for peer in rig.options.peers if peer in best]:
        row.figures[SPEEDUP] = ratio(min(peers) / best[INT8])
    if BF16 in best:
        row.figures[OVER_BF16] = ratio(best[BF16] / best[INT8])
    (model,) = ask_voltaic("info", rig.library(name, IN_INT8))["models"]
    if model["precision"] != INT8:
        row.name += ", which stays in fp32"
    elif rig.options.device == "cpu":
        row.targets.append(row.at_least(OVER_FP32, ratio(GAIN_TARGETS.get(name, 1))))
    elif name in LARGE and BF16 in best and any("GeForce" in note for note in rig.notes):
        row.targets.append(row.at_least(OVER_BF16, ratio(1)))
    return row


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    rows = {}
    for name in names:
        rows[name] = measure_workload(rig, name)
        yield rows[name]
    if rig.options.device == "cpu" and rig.options.peers and rows.keys() >= set(TRANSFORMERS):
        mean = geometric_mean(rows[name].figures[SPEEDUP].value for name in TRANSFORMERS)
        row = Row(f"{MEAN}, {' and '.join(TRANSFORMERS)}", {SPEEDUP: ratio(mean)})
        row.targets.append(row.at_least(SPEEDUP, ratio(TRANSFORMERS_TARGET)))
        yield row
