"""What a suite measures with: Voltaic's commands, the peers' processes, and rounds."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from .peer import Peer
from .programs import program_source
from .random_models import find_workload

REPOSITORY = Path(__file__).resolve().parents[2]
BINARIES = Path(os.environ.get("VOLTAIC_BIN") or REPOSITORY / "build/bin")
VOLTAIC = BINARIES / "voltaic"
RUNTIME = BINARIES / "voltaic-rt"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "voltaic"
# JAX has no setting for its threads, so everyone gets the processors that `taskset` allows.
CORES = len(os.sched_getaffinity(0))
# The peers' idle threads spin for a fifth of a second, which would slow the next contestant.
SETTLING_SECONDS = 0.3

Result = TypeVar("Result")


def output_of(*command: object, **environment: str) -> str:
    words = list(map(str, command))
    done = subprocess.run(words, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{done.stderr}`{shlex.join(words)}` failed")
    return done.stdout


def ask_voltaic(*arguments: object) -> Any:
    return json.loads(output_of(VOLTAIC, *arguments, "--json"))


def keep_peers_compiled_code() -> None:
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(CACHE / "peers-compiled/inductor"))
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(CACHE / "peers-compiled/jax"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


class Rig(ExitStack):
    def __init__(self, options: Namespace) -> None:
        super().__init__()
        self.options = options
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.libraries: dict[tuple[str, ...], Path] = {}
        self.peers: dict[str, Peer] = {}
        # What the current suite has measured with, such as the peers' versions.
        self.notes: set[str] = set()

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def program(self, name: str) -> list[str]:
        """The arguments that give `voltaic` this workload."""
        workload = find_workload(name)
        if workload.program:
            source = REPOSITORY / f"examples/bench/{workload.program}.vt"
        else:
            source = self.folder / f"{name}.vt"
            source.write_text(program_source(workload))
        return [str(source), *(f"--set={setting}" for setting in workload.settings)]

    def library(self, name: str, *flags: str, target: str | None = None) -> Path:
        flags += (f"--cpu-target={target or self.options.cpu_target}",)
        if self.options.device == "cuda":
            flags += ("--cuda=native",)
        if (name, *flags) not in self.libraries:
            library = self.new_folder() / "model.so"
            output_of(VOLTAIC, "compile", *self.program(name), "-o", library, *flags)
            self.libraries[name, *flags] = library
        return self.libraries[name, *flags]

    def time_steps(self, verb: str, library: Path, *flags: object, threads: int = CORES) -> Any:
        """One round of `bench` or `profile`."""
        place = ("--device", self.options.device, "--threads", threads)
        found = ask_voltaic(verb, library, *place, "--seconds", self.options.seconds, *flags)
        self.notes.add(f"Voltaic for {found.get('variant') or found['gpu']}")
        return found

    def load_peer(self, peer: str, name: str) -> None:
        if peer in self.peers:
            self.peers[peer].switch_to(name)
        else:
            command = Peer.command(peer, name, self.options.device, CORES)
            pipe = subprocess.PIPE
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
            self.peers[peer] = Peer(peer, self.enter_context(process))
        self.notes.add(self.peers[peer].version)

    def prepare_twins(self, name: str) -> dict[str, Callable[[], float]]:
        """For each peer, a function that times a round of this workload."""
        # On a GPU, cuDNN times its algorithms as it starts, and needs the card to itself.
        with ThreadPoolExecutor(CORES if self.options.device == "cpu" else 1) as pool:
            loads = [pool.submit(self.load_peer, peer, name) for peer in self.options.peers]
            library = pool.submit(self.library, name)
        for load in loads:
            load.result()
        (model,) = ask_voltaic("info", library.result())["models"]
        ours = (model["parameters"], model["rows_per_step"])
        for peer in self.peers.values():
            if ours != (peer.weight_count, find_workload(name).batch):
                sys.exit(f"{name} and its twin in {peer.name} differ")
        time.sleep(SETTLING_SECONDS)
        return {peer: partial(self.time_peer, peer) for peer in self.options.peers}

    def time_peer(self, peer: str) -> float:
        milliseconds = self.peers[peer].time_round(self.options.seconds)
        time.sleep(SETTLING_SECONDS)
        return milliseconds

    def alternate(self, contestants: Mapping[str, Callable[[], Result]]) -> dict[str, list[Result]]:
        results: dict[str, list[Result]] = {name: [] for name in contestants}
        for _ in range(self.options.rounds):
            for name, play in contestants.items():
                results[name].append(play())
        return results

    def best_of_rounds(self, contestants: Mapping[str, Callable[[], float]]) -> dict[str, float]:
        return {name: min(times) for name, times in self.alternate(contestants).items()}

    def median_ms(self, library: Path, threads: int = CORES) -> float:
        return float(self.time_steps("bench", library, threads=threads)["ms_per_step"])
