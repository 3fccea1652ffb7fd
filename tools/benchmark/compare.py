"""Times whole training steps of Voltaic, PyTorch and JAX in alternating rounds."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .peer import PEERS, Peer, PeerFailed
from .workloads import WORKLOADS

VOLTAIC = "build/bin/voltaic"
# The peers' idle threads spin for a fifth of a second, which would slow the next contestant.
SETTLING_SECONDS = 0.3
# An idle moment of Adam needs about 800 steps to decay to a subnormal number.
LATE_STEPS = 1000


def voltaic(*arguments: object) -> bytes:
    finished = subprocess.run([VOLTAIC, *map(str, arguments)], stdout=subprocess.PIPE)
    return finished.stdout if finished.returncode == 0 else sys.exit(finished.returncode)


def ask_voltaic(*arguments: object) -> Any:
    return json.loads(voltaic(*arguments, "--json"))


def start_peer(name: str, workload: str, device: str, threads: int, cleanup: ExitStack) -> Peer:
    command = Peer.command(name, workload, device, threads)
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    return Peer(name, cleanup.enter_context(process))


@dataclass
class Result:
    early_ms: float
    late_ms: float
    peer_ms: dict[str, float]
    flops: int
    ceiling_gflops: float
    compile_seconds: float
    contestants: set[str]


def compile_workload(name: str, library: Path, options: argparse.Namespace) -> float:
    """Returns the seconds that compiling took."""
    workload = WORKLOADS[name]
    settings = [f"--set={setting}" for setting in workload.settings]
    source = f"examples/bench/{workload.program}.vt"
    if options.device == "cuda":
        settings.append("--cuda=native")
    start = time.perf_counter()
    voltaic("compile", source, "-o", library, "--cpu-target", options.cpu_target, *settings)
    return time.perf_counter() - start


def require_twins(name: str, library: Path, peers: list[Peer]) -> None:
    (model,) = ask_voltaic("info", library)["models"]
    for peer in peers:
        if (model["parameters"], model["rows_per_step"]) != (
            peer.weight_count,
            WORKLOADS[name].batch,
        ):
            sys.exit(f"{name} and its twin in {peer.name} differ")


def measure(name: str, options: argparse.Namespace, threads: int) -> Result:
    with ExitStack() as cleanup:
        library = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "model.so"
        compile_seconds = compile_workload(name, library, options)
        device = options.device
        peers = [start_peer(peer, name, device, threads, cleanup) for peer in PEERS[device]]
        require_twins(name, library, peers)
        place = ("--device", device, "--threads", threads)
        bench = ("bench", library, *place, "--seconds", options.seconds)
        rounds = []
        peer_rounds: dict[str, list[float]] = {peer.name: [] for peer in peers}
        for _ in range(options.rounds):
            for peer in peers:
                peer_rounds[peer.name].append(peer.time_round(options.seconds))
                time.sleep(SETTLING_SECONDS)
            rounds.append(ask_voltaic(*bench))
        late = ask_voltaic(*bench, "--warmup", options.late_steps)
    hardware = late["gpu" if device == "cuda" else "variant"]
    return Result(
        early_ms=min(one["ms_per_step"] for one in rounds),
        late_ms=late["ms_per_step"],
        peer_ms={peer: min(times) for peer, times in peer_rounds.items()},
        flops=late["flops_per_step"],
        ceiling_gflops=max(one["ceiling_gflops"] for one in rounds),
        compile_seconds=compile_seconds,
        contestants={f"Voltaic for {hardware}", *(peer.version for peer in peers)},
    )


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def cells_of(result: Result) -> list[str]:
    times = [result.early_ms, result.late_ms, *result.peer_ms.values()]
    return [
        *(f"{milliseconds:#.3g}".rstrip(".") for milliseconds in times),
        f"{min(result.peer_ms.values()) / result.early_ms:.2f}x",
        f"{result.flops / result.early_ms / 1e6 / result.ceiling_gflops:.0%}",
        f"{result.compile_seconds:.1f} s",
    ]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__, allow_abbrev=False)
    parser.add_argument("workloads", nargs="*", help=f"default: all of {', '.join(WORKLOADS)}")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    parser.add_argument("--seconds", type=float, default=1.0, help="of each round; default: 1")
    parser.add_argument(
        "--late-steps",
        type=int,
        default=LATE_STEPS,
        help=f"before the late round; default: {LATE_STEPS}",
    )
    parser.add_argument("--cpu-target", default="portable", help="default: portable")
    parser.add_argument("--device", choices=list(PEERS), default="cpu", help="default: cpu")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"no workload is called {unknown[0]}; choose from {', '.join(WORKLOADS)}")
    if options.rounds < 1 or not options.seconds > 0:
        parser.error("--rounds and --seconds must be above 0")
    return options


def main() -> None:
    options = parse_options()
    # JAX has no setting for its threads, so everyone gets the processors that `taskset` allows.
    threads = len(os.sched_getaffinity(0))
    header = [
        "Workload",
        "Voltaic",
        "Late",
        *PEERS[options.device],
        "Speed-up",
        "Of ceiling",
        "Compile",
    ]
    print_row(header)
    print_row(["---"] * len(header))
    results = []
    for name in options.workloads or WORKLOADS:
        results.append(measure(name, options, threads))
        print_row([name, *cells_of(results[-1])])
    ceiling = max(result.ceiling_gflops for result in results)
    where = (
        "the GPU. Nominal peak" if options.device == "cuda" else f"{threads} threads. FMA ceiling"
    )
    print(f"\nMilliseconds a step on {where}: {ceiling:.0f} GFLOP/s.")
    print(", ".join(sorted(results[0].contestants)) + ".")


if __name__ == "__main__":
    try:
        main()
    except PeerFailed as failure:
        sys.exit(str(failure))
