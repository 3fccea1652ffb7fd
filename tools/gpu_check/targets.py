"""The speed that the CUDA back end aims at."""

from dataclasses import dataclass
from typing import Literal

from benchmark.peer import EAGER, PEERS
from benchmark.workloads import STANDARD

from .findings import CUBLAS, VOLTAIC, Findings, Measurement

LARGEST_SMALL_BATCH = 64


@dataclass
class Judgement:
    target: str
    # It is met only if every program was timed beside every rival.
    status: Literal["met", "missed", "undecided"]
    # Voltaic's speed over that of the fastest rival which was timed, where it falls short.
    shortfalls: dict[str, float]


def speed_up(row: dict[str, Measurement], rivals: tuple[str, ...]) -> float | None:
    own = row[VOLTAIC].ms
    times = [ms for rival in rivals if (ms := row[rival].ms)]
    return min(times) / own if own and times else None


def judge(
    target: str, rows: dict[str, dict[str, Measurement]], rivals: tuple[str, ...], least: float
) -> Judgement:
    shortfalls = {
        name: ratio
        for name, row in rows.items()
        if (ratio := speed_up(row, rivals)) is not None and ratio < least
    }
    is_whole = rows and all(row[name].ms for row in rows.values() for name in (VOLTAIC, *rivals))
    return Judgement(
        target, "missed" if shortfalls else "met" if is_whole else "undecided", shortfalls
    )


def judge_all(findings: Findings) -> list[Judgement]:
    small = {
        name: row
        for name, row in findings.workloads.items()
        if name in STANDARD and STANDARD[name].batch <= LARGEST_SMALL_BATCH
    }
    return [
        judge(f"2x PyTorch eager at batches of up to {LARGEST_SMALL_BATCH}", small, (EAGER,), 2),
        judge("level with the fastest peer", findings.workloads, PEERS["cuda"], 1),
        judge("80% of cuBLAS on large contractions", findings.contractions, (CUBLAS,), 0.8),
    ]
