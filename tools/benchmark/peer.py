"""One peer in a process of its own. It times a round for each line of seconds on its input."""

import math
import statistics
import sys
import time
from collections.abc import Callable

from .workloads import WORKLOADS, Twin, Workload

PEERS = ("PyTorch", "torch.compile", "JAX")
WARMUP_STEPS = 10
FEWEST_STEPS = 8


def load(peer: str, workload: Workload, threads: int) -> tuple[str, Twin]:
    # Only one library is imported, so that the other starts no threads.
    if peer == "JAX":
        from . import jax_twin

        return jax_twin.VERSION, jax_twin.make_step(workload)
    from . import torch_twin

    return torch_twin.VERSION, torch_twin.make_step(workload, threads, peer == "torch.compile")


def median_milliseconds(step: Callable[[], float], seconds: float) -> float:
    for _ in range(WARMUP_STEPS):
        step()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < FEWEST_STEPS:
        loss = step()
        times.append(time.perf_counter() - start)
        if not math.isfinite(loss):
            sys.exit("the peer's training diverged")
    return 1e3 * statistics.median(times)


def main() -> None:
    peer, name, threads = sys.argv[1:]
    version, (step, weight_count) = load(peer, WORKLOADS[name], int(threads))
    step()
    print(version, weight_count, sep="\n", flush=True)
    for line in sys.stdin:
        print(median_milliseconds(step, float(line)), flush=True)


if __name__ == "__main__":
    main()
