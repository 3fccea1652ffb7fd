"""The speed that the CUDA back end aims at."""

from dataclasses import dataclass
from typing import Literal

from benchmark.peer import BF16, EAGER, PEERS
from benchmark.workloads import LARGE, STANDARD

from .cases import CONTRACTION_SIZE, INT8_SUFFIX
from .findings import CUBLAS, VOLTAIC, Findings, Measurement

LARGEST_SMALL_BATCH = 64
# A card's dense int8 rate on tensor cores, over its fp32 rate, from NVIDIA's data sheets.
INT8_OVER_FP32 = {80: 32, 86: 8, 89: 8, 90: 32, 120: 8}
SHARE_OF_INT8_PEAK = 0.6


@dataclass
class Judgement:
    target: str
    # It is met only if every program was timed beside every rival.
    status: Literal["met", "missed", "undecided"]
    # Where Voltaic falls short, its speed over the peak or over the fastest rival that was timed.
    shortfalls: dict[str, float]

    @staticmethod
    def of(target: str, shortfalls: dict[str, float], is_whole: bool) -> "Judgement":
        return Judgement(
            target, "missed" if shortfalls else "met" if is_whole else "undecided", shortfalls
        )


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
    is_whole = all(row[name].ms for row in rows.values() for name in (VOLTAIC, *rivals))
    return Judgement.of(target, shortfalls, bool(rows) and is_whole)


def share_of_int8_peak(findings: Findings, ms: float | None) -> float | None:
    """Of a large contraction that takes this long, at the card's nominal clock."""
    factor = INT8_OVER_FP32.get(findings.gpu["architecture"])
    if not ms or not factor:
        return None
    return 2e-6 * CONTRACTION_SIZE**3 / ms / (factor * float(findings.gpu["peak_gflops"]))


def judge_int8_products(findings: Findings) -> Judgement:
    shares = {
        name: share_of_int8_peak(findings, row[VOLTAIC].product_ms)
        for name, row in findings.int8_contractions.items()
    }
    shortfalls = {name: it for name, it in shares.items() if it and it < SHARE_OF_INT8_PEAK}
    target = f"{SHARE_OF_INT8_PEAK:.0%} of the int8 peak on large products"
    return Judgement.of(target, shortfalls, bool(shares) and all(shares.values()))


def judge_int8_steps(findings: Findings) -> Judgement:
    """Other cards' int8 rate is only twice their bf16 rate, so they decide nothing."""
    is_geforce = "GeForce" in findings.gpu.get("name", "")
    large = {
        name: row
        for name, row in findings.int8_workloads.items()
        if is_geforce and name.removesuffix(INT8_SUFFIX) in LARGE
    }
    return judge(f"on a GeForce card, GPT-2 in int8 level with {BF16}", large, (BF16,), 1)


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
        judge_int8_products(findings),
        judge_int8_steps(findings),
    ]
