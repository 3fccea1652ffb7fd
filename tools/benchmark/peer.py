"""One peer in a process of its own, and the handle by which another process drives it.

It loads a workload and introduces it in a line of JSON. Then it answers each line of JSON on its
input: a number of seconds with the time of a step, and a name by loading that workload instead.
Where a twin can be written in several forms, the first round tries each and keeps the fastest.
"""

import json
import math
import os
import statistics
import subprocess
import sys
import time
from itertools import chain
from typing import Any

from .random_layers import find_layer
from .random_models import find_workload
from .workloads import CHANNELS_FIRST, CHANNELS_LAST, Step

EAGER = "PyTorch"
# The rival of int8 on a GPU: `torch.compile` under bf16 autocast, with TF32 on.
BF16 = "PyTorch bf16"
COMPILED = ("torch.compile", BF16)
# These compute in fp32. On a GPU, whatever PyTorch compiles is replayed as a CUDA graph too.
PEERS = {
    "cpu": (EAGER, "torch.compile", "JAX"),
    "cuda": (EAGER, "CUDA graph", "JAX", "torch.compile"),
}
# Waiting for a GPU after every step would keep its queue empty, which no training loop need do.
STEPS_IN_SAMPLE = {"cpu": 1, "cuda": 16}
WARMUP_STEPS = 10
# Fewer are enough where they take this long.
WARMUP_SECONDS = 0.1
FEWEST_SAMPLES = 8
# Long steps vary little, so a few are enough once they have taken this many rounds' time.
FEWEST_LONG_SAMPLES, LONGEST_ROUND = 3, 2


class PeerFailed(Exception):
    pass


class Peer:
    @staticmethod
    def command(name: str, workload: str, device: str, threads: int, *only_form: str) -> list[str]:
        arguments = [name, workload, device, str(threads), *only_form]
        return [sys.executable, "-m", "benchmark.peer", *arguments]

    def __init__(self, name: str, process: "subprocess.Popen[str]") -> None:
        """Waits until `process`, which runs `command` on pipes, is ready."""
        self.name = name
        self.process = process
        self.remember(self.answer())

    def remember(self, introduction: Any) -> None:
        self.version: str = introduction["version"]
        self.weight_count: int = introduction["weight_count"]
        self.peak_gpu_bytes: int | None = introduction.get("peak_gpu_bytes")

    def answer(self) -> Any:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return json.loads(line)
        raise PeerFailed(f"{self.name} failed")

    def ask(self, request: float | str) -> Any:
        assert self.process.stdin
        try:
            os.write(self.process.stdin.fileno(), f"{json.dumps(request)}\n".encode())
        except BrokenPipeError:
            raise PeerFailed(f"{self.name} failed") from None
        return self.answer()

    def switch_to(self, workload: str) -> None:
        self.remember(self.ask(workload))

    def time_round(self, seconds: float) -> float:
        """The median milliseconds of a step."""
        return float(self.ask(seconds))


def forms_of(peer: str, name: str) -> list[str]:
    """The ways of writing this twin of which any may be the fastest."""
    layer = find_layer(name)
    if layer and layer.kind == "embedding":
        return ["sparse", "dense"]
    if layer:
        has_images = len(layer.shape) == 4 and layer.kind != "attention"
        return [CHANNELS_FIRST, CHANNELS_LAST] if has_images else [CHANNELS_FIRST]
    # The compilers choose their own layouts.
    if find_workload(name).takes_images and peer not in (*COMPILED, "JAX"):
        return [CHANNELS_LAST, CHANNELS_FIRST]
    return [CHANNELS_LAST]


def load(peer: str, name: str, form: str, device: str, threads: int) -> tuple[Step, dict[str, Any]]:
    # Only one library is imported, so that the other starts no threads.
    if peer == "JAX":
        # It would take three quarters of a GPU's memory from the other contestants.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        from . import jax_twin

        step, weight_count = jax_twin.make_step(find_workload(name), device)
        float(step())
        return step, {"version": jax_twin.VERSION, "weight_count": weight_count}
    from . import torch_layers, torch_twin

    torch_twin.configure(threads, tf32=peer == BF16)
    graphed = device == "cuda" and peer != EAGER
    if layer := find_layer(name):
        step, weight_count = torch_layers.make_step(layer, form)
    else:
        step, weight_count = torch_twin.make_step(
            find_workload(name), device, form, peer in COMPILED, graphed, bf16=peer == BF16
        )
    float(step())
    introduction = {"version": torch_twin.VERSION, "weight_count": weight_count}
    if device == "cuda" and not graphed:
        introduction["peak_gpu_bytes"] = torch_twin.peak_gpu_bytes(step)
    return step, introduction


def finish_steps(step: Step, count: int) -> None:
    for _ in range(count - 1):
        step()
    if not math.isfinite(float(step())):
        sys.exit("the peer's training diverged")


def warm_up(step: Step) -> None:
    deadline = time.perf_counter() + WARMUP_SECONDS
    for _ in range(WARMUP_STEPS):
        finish_steps(step, 1)
        if time.perf_counter() > deadline:
            break


def median_milliseconds(step: Step, steps_in_sample: int, seconds: float) -> float:
    warm_up(step)
    times: list[float] = []
    begun = time.perf_counter()

    def has_enough(spent: float) -> bool:
        fewest = FEWEST_LONG_SAMPLES if spent > LONGEST_ROUND * seconds else FEWEST_SAMPLES
        return spent >= seconds and len(times) >= fewest

    while not has_enough((start := time.perf_counter()) - begun):
        finish_steps(step, steps_in_sample)
        times.append((time.perf_counter() - start) / steps_in_sample)
    return 1e3 * statistics.median(times)


def main() -> None:
    peer, name, device, threads, *only_form = sys.argv[1:]
    # What the libraries and their compilers print must not be taken for an answer.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    twins: dict[str, tuple[Step, dict[str, Any]]] = {}
    for request in chain([name], map(json.loads, sys.stdin)):
        if isinstance(request, str):
            twins.clear()
            forms = only_form or forms_of(peer, request)
            twins = {form: load(peer, request, form, device, int(threads)) for form in forms}
            # The first form was measured while it had the GPU's memory to itself.
            print(json.dumps(twins[forms[0]][1]), file=answers)
        else:
            milliseconds, form = min(
                (median_milliseconds(step, STEPS_IN_SAMPLE[device], request), form)
                for form, (step, _) in twins.items()
            )
            twins = {form: twins[form]}
            print(milliseconds, file=answers)


if __name__ == "__main__":
    main()
