"""Times Voltaic and its rivals. Only one of them has the GPU while it is timed."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmark.peer import BF16, Peer, PeerFailed

from .budget import NO_TIME, Budget, Failed, Job, Skipped
from .bundle import Runtime, search_path
from .cases import Case
from .findings import PASSED, Measurement, Verdict

SECONDS_TO_PROFILE = 1.0
SECONDS_FOR_CUBLAS = 60
SECONDS_TO_START_PEERS = 120
ROUNDS = 3
SECONDS_IN_ROUND = 0.3
# Generous for the rounds of one peer, whose fewest samples can outlast a round.
SECONDS_TO_TIME_PEER = 3

RIVAL_ENVIRONMENT = {"PYTHONPATH": search_path("PYTHONPATH", Path(__file__).resolve().parents[1])}
WITHOUT_TF32 = {"NVIDIA_TF32_OVERRIDE": "0"}


def profile(runtime: Runtime, case: Case, length: str) -> Any:
    return runtime.ask("profile", runtime.library(case), "--device=cuda", length)


def product_ms(kernels: list[dict[str, Any]]) -> float:
    """Of every kernel but the runtime's own, which assemble the batch and have no source."""
    return sum(float(kernel["ms_per_step"]) for kernel in kernels if kernel["file"])


def named_ms(kernels: list[dict[str, Any]], *prefixes: str) -> float:
    return product_ms([kernel for kernel in kernels if kernel["kernel"].startswith(prefixes)])


def measure_voltaic(runtime: Runtime, case: Case, on_standin: bool) -> Measurement:
    try:
        found = profile(
            runtime, case, "--steps=1" if on_standin else f"--seconds={SECONDS_TO_PROFILE}"
        )
    except (Failed, Skipped) as problem:
        return Measurement(Verdict.of(problem))
    kernels, memory = found["kernels"], found["gpu"]["allocated_bytes"]
    ms = product_ms(kernels) if case.form else found["ms_per_step"]
    if on_standin:
        return Measurement(PASSED, peak_gpu_bytes=memory)
    measurement = Measurement(PASSED, ms, peak_gpu_bytes=memory, kernels=kernels)
    if case.form and case.is_int8:
        # Its step also has the small kernels of a loss, which would count beside so fast a product.
        measurement.product_ms = named_ms(kernels, "mma_")
        measurement.ms = named_ms(kernels, "mma_", "quantize_")
    return measurement


def measure_cublas(budget: Budget, cases: list[Case], precision: str) -> dict[str, Measurement]:
    command = [sys.executable, "-m", "gpu_check.cublas", precision]
    try:
        times = json.loads(
            budget.run(command, RIVAL_ENVIRONMENT | WITHOUT_TF32, SECONDS_FOR_CUBLAS)
        )
        if times is None:
            raise Skipped("it is not installed")
    except (Failed, Skipped) as problem:
        return {case.name: Measurement(Verdict.of(problem)) for case in cases}
    return {case.name: Measurement(PASSED, times[case.form]) for case in cases}


def time_peer(peer: Peer) -> Measurement:
    ms = min(peer.time_round(SECONDS_IN_ROUND) for _ in range(ROUNDS))
    return Measurement(PASSED, ms, peak_gpu_bytes=peer.peak_gpu_bytes, version=peer.version)


def why_missing(job: Job) -> Measurement:
    problem = Skipped("it was not ready in time") if job.was_stopped else Failed(job.last_words())
    return Measurement(Verdict.of(problem))


def measure_peer(budget: Budget, peer: str, cases: list[Case]) -> dict[str, Measurement]:
    """Starting takes far longer than timing, so they start together and are timed in turn."""
    patience = min(SECONDS_TO_START_PEERS, budget.left() - SECONDS_TO_TIME_PEER * len(cases))
    modules = ("jax", "optax") if peer == "JAX" else ("torch",)
    if not all(map(find_spec, modules)) or patience <= 0:
        reason = NO_TIME if patience <= 0 else "it is not installed"
        return {case.name: Measurement(Verdict("skipped", reason)) for case in cases}

    # Several compile at once, and each would start a worker for every core.
    workers = max(2, len(os.sched_getaffinity(0)) // len(cases))
    environment = RIVAL_ENVIRONMENT | {"TORCHINDUCTOR_COMPILE_THREADS": str(workers)}
    if peer != BF16:
        environment |= WITHOUT_TF32
    jobs = {
        case.name: budget.start(Peer.command(peer, case.workload, "cuda", 1), environment)
        for case in cases
    }
    with ThreadPoolExecutor(len(jobs)) as pool:
        starts = {name: pool.submit(Peer, peer, job.process) for name, job in jobs.items()}
        wait(starts.values(), patience)
        for name, job in jobs.items():
            if not starts[name].done():
                job.stop()
    measured = {}
    for name, job in jobs.items():
        try:
            measured[name] = time_peer(starts[name].result())
        except PeerFailed:
            measured[name] = why_missing(job)
        job.stop()
        job.process.wait()
    return measured
