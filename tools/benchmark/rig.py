"""What a suite measures with: Voltaic's commands, the peers' processes, and rounds."""

import hashlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from .layer_programs import layer_source
from .peer import Peer
from .programs import program_source
from .random_layers import find_layer
from .random_models import find_workload

REPOSITORY = Path(__file__).resolve().parents[2]
BINARIES = Path(os.environ.get("VOLTAIC_BIN") or REPOSITORY / "build/bin").absolute()
VOLTAIC = BINARIES / "voltaic"
RUNTIME = BINARIES / "voltaic-rt"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "voltaic"
# JAX has no setting for its threads, so everyone gets the processors that `taskset` allows.
CORES = len(os.sched_getaffinity(0))
# A step of this many FLOPs takes tens of milliseconds, and the first one warms everything.
LONG_STEP_FLOPS = 1e10

Result = TypeVar("Result")


def output_of(*command: object, **environment: str) -> str:
    words = list(map(str, command))
    done = subprocess.run(words, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{done.stderr}`{shlex.join(words)}` failed")
    return done.stdout


def ask_voltaic(*arguments: object, voltaic: Path = VOLTAIC) -> Any:
    return json.loads(output_of(voltaic, *arguments, "--json"))


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def written_source(name: str) -> str | None:
    """The program of a random model or layer. The other workloads have theirs in examples/bench."""
    if layer := find_layer(name):
        return layer_source(layer)
    workload = find_workload(name)
    return None if workload.program else program_source(workload)


@contextmanager
def awake(peer: Peer) -> Iterator[None]:
    """Between its turns a peer is stopped, because its idle threads would go on spinning."""
    peer.process.send_signal(signal.SIGCONT)
    yield
    peer.process.send_signal(signal.SIGSTOP)


def keep_peers_compiled_code() -> None:
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(CACHE / "peers-compiled/inductor"))
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(CACHE / "peers-compiled/jax"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


class Rig(ExitStack):
    def __init__(self, options: Namespace) -> None:
        super().__init__()
        self.options = options
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.peers: dict[str, Peer] = {}
        # What the current suite has measured with, such as the peers' versions.
        self.notes: set[str] = set()

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def program(self, name: str) -> list[str]:
        """The arguments that give `voltaic` this workload."""
        if text := written_source(name):
            (source := self.folder / f"{name}.vt").write_text(text)
            return [str(source)]
        workload = find_workload(name)
        source = REPOSITORY / f"examples/bench/{workload.program}.vt"
        return [str(source), *(f"--set={setting}" for setting in workload.settings)]

    def library(
        self, name: str, *flags: str, target: str | None = None, voltaic: Path = VOLTAIC
    ) -> Path:
        flags += (f"--cpu-target={target or self.options.cpu_target}",)
        if self.options.device == "cuda":
            flags += ("--cuda=native",)
        source, *settings = self.program(name)
        # A folder holds one library, that of the latest build and script.
        folder = CACHE / "bench" / digest(voltaic.resolve(), name, *settings, *flags)
        library = folder / f"{digest(voltaic.stat().st_mtime_ns, Path(source).read_text())}.so"
        if not library.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            output_of(voltaic, "compile", source, *settings, *flags, "-o", folder / "new.so")
            (folder / "new.so").rename(library)
        return library

    def time_steps(
        self,
        verb: str,
        library: Path,
        *flags: object,
        threads: int = CORES,
        voltaic: Path = VOLTAIC,
    ) -> Any:
        """One round of `bench` or `profile`."""
        place = ("--device", self.options.device, "--threads", threads)
        length = ("--seconds", self.options.seconds)
        found = ask_voltaic(verb, library, *place, *length, *flags, voltaic=voltaic)
        self.notes.add(f"Voltaic for {found.get('variant') or found['gpu']}")
        return found

    def prepare_build(self, name: str, *flags: str, voltaic: Path = VOLTAIC) -> Callable[[], Any]:
        """A function that runs a round of `bench` on this workload."""
        library = self.library(name, *flags, voltaic=voltaic)
        (model,) = ask_voltaic("info", library, voltaic=voltaic)["models"]
        is_long = self.options.device == "cpu" and model["flops_per_step"] > LONG_STEP_FLOPS
        warmup = ["--warmup=1"] if is_long else []
        return partial(self.time_steps, "bench", library, *warmup, voltaic=voltaic)

    def load_peer(self, peer: str, name: str) -> None:
        if is_new := peer not in self.peers:
            command = Peer.command(peer, name, self.options.device, CORES)
            pipe = subprocess.PIPE
            process = self.enter_context(
                subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
            )
            self.callback(process.send_signal, signal.SIGCONT)
            self.peers[peer] = Peer(peer, process)
        with awake(self.peers[peer]):
            if not is_new:
                self.peers[peer].switch_to(name)
        self.notes.add(self.peers[peer].version)

    def dismiss_peers(self) -> None:
        """Frees their memory. They start again when they are next needed."""
        while self.peers:
            _, peer = self.peers.popitem()
            peer.process.kill()
            peer.process.wait()

    def prepare_twins(self, name: str, peers: Sequence[str]) -> dict[str, Callable[[], float]]:
        """For each peer, a function that times a round of this workload."""
        # On a GPU, cuDNN times its algorithms as it starts, and needs the card to itself.
        with ThreadPoolExecutor(CORES if self.options.device == "cpu" else 1) as pool:
            loads = [pool.submit(self.load_peer, peer, name) for peer in peers]
            library = pool.submit(self.library, name)
        for load in loads:
            load.result()
        (model,) = ask_voltaic("info", library.result())["models"]
        ours = (model["parameters"], model["rows_per_step"])
        batch = 1 if find_layer(name) else find_workload(name).batch
        for peer in peers:
            if ours != (self.peers[peer].weight_count, batch):
                sys.exit(f"{name} and its twin in {peer} differ")
        return {peer: partial(self.time_peer, peer) for peer in peers}

    def time_peer(self, peer: str) -> float:
        with awake(self.peers[peer]):
            return self.peers[peer].time_round(self.options.seconds)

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
