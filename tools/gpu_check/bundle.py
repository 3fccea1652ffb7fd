"""A bundle's layout, and the running of its programs."""

import copy
import hashlib
import json
import lzma
import os
import shutil
import tarfile
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .budget import Budget, Failed
from .cases import Case

INDEX = "expected.json"
RUNTIME = "bin/voltaic-rt"
LIBRARIES = "lib"
C_LIBRARY = "glibc"
# It holds those two folders.
PACKED_LIBRARIES = "libraries.tar.xz"
PROGRAMS = "programs"
DATA = "data"

# The driver's first compilation of a large program's PTX counts towards this.
SECONDS_FOR_ONE_COMMAND = 120


@dataclass(frozen=True)
class Outcome:
    """What a run must repeat on any device."""

    fingerprint: str
    metrics: list[str]
    predictions_sha256: str | None


def write_index(bundle: Path, about: str, expected: list[tuple[Case, Outcome]]) -> None:
    cases = [{"case": asdict(case), "outcome": asdict(outcome)} for case, outcome in expected]
    (bundle / INDEX).write_text(json.dumps({"about": about, "cases": cases}, indent=1) + "\n")


def read_index(bundle: Path) -> tuple[str, list[tuple[Case, Outcome]]]:
    index = json.loads((bundle / INDEX).read_text())
    return index["about"], [(Case(**it["case"]), Outcome(**it["outcome"])) for it in index["cases"]]


def library_of(bundle: Path, case: Case) -> Path:
    return bundle / PROGRAMS / f"{case.name}.xz"


def pack(library: Path, bundle: Path, case: Case) -> None:
    """PTX shrinks to a small fraction, which keeps the bundle easy to copy."""
    library_of(bundle, case).write_bytes(lzma.compress(library.read_bytes(), preset=1))


def search_path(variable: str, *folders: Path) -> str:
    """The user's own folders stay, since the driver or a peer may be in one."""
    return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(variable)]))


class Runtime:
    """The bundle's `voltaic-rt`. All that it writes goes under `scratch`."""

    def __init__(
        self, bundle: Path, scratch: Path, budget: Budget, limit: float = SECONDS_FOR_ONE_COMMAND
    ) -> None:
        self.bundle = bundle
        self.scratch = scratch
        self.budget = budget
        self.limit = limit
        with tarfile.open(bundle / PACKED_LIBRARIES) as archive:
            # Python 3.12 warns unless a filter is chosen, and the earliest of 3.10 have none.
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(scratch)
        # The programs are unpacked beside their data, where the runtime looks for it.
        self.programs = Path(shutil.copytree(bundle / DATA, scratch / PROGRAMS))
        self.command = [str(bundle / RUNTIME)]
        self.environment = {
            "LD_LIBRARY_PATH": search_path("LD_LIBRARY_PATH", scratch / LIBRARIES),
            "VOLTAIC_OFFLINE": "1",
            # The driver then compiles each program's PTX once, even if the home is read-only.
            "CUDA_CACHE_PATH": os.environ.get("CUDA_CACHE_PATH", str(scratch / "driver-cache")),
            "CUDA_CACHE_MAXSIZE": str(2**31),
        }
        try:
            self.ask("version")
        except (Failed, OSError):
            # This machine's C library is too old for us. The driver can use a newer one.
            (loader,) = (scratch / C_LIBRARY).glob("ld-*")
            path = search_path("LD_LIBRARY_PATH", scratch / C_LIBRARY, scratch / LIBRARIES)
            self.command = [str(loader), "--library-path", path, *self.command]

    def with_variable(self, name: str, value: str) -> "Runtime":
        other = copy.copy(self)
        other.environment = {**self.environment, name: value}
        return other

    def ask(self, *arguments: object) -> Any:
        command = [*self.command, *map(str, arguments), "--json"]
        return json.loads(self.budget.run(command, self.environment, self.limit))

    def library(self, case: Case) -> Path:
        unpacked = self.programs / f"{case.name}.so"
        if not unpacked.exists():
            with tempfile.NamedTemporaryFile(dir=self.scratch, delete=False) as file:
                file.write(lzma.decompress(library_of(self.bundle, case).read_bytes()))
            Path(file.name).replace(unpacked)
        return unpacked

    def new_folder(self) -> "tempfile.TemporaryDirectory[str]":
        return tempfile.TemporaryDirectory(dir=self.scratch)

    def train(self, case: Case, device: str, folder: Path, *flags: str) -> Any:
        settings = [f"--set=train.steps={case.steps}", "--set=train.log_every=5"]
        place = [f"--device={device}", f"--run-dir={folder}"]
        return self.ask("train", self.library(case), *settings, *place, "--quiet", *flags)

    def outcome(self, case: Case, device: str, starts_on: str | None = None) -> Outcome:
        """Of a run on `device`, which with `starts_on` takes over from that device halfway."""
        with self.new_folder() as name:
            folder = Path(name) / "run"
            if starts_on:
                paused = self.train(case, starts_on, folder, f"--stop-after={case.steps // 2}")
                if paused["status"] != "paused":
                    raise Failed(f"the run on {starts_on} ended before it could be moved")
            result = self.train(case, device, folder, *(["--resume"] if starts_on else []))
            metrics = (folder / "metrics.jsonl").read_text().splitlines()
            return Outcome(result["fingerprint"], metrics, self.predict(case, device, folder))

    def predict(self, case: Case, device: str, folder: Path) -> str | None:
        if not case.infers_on:
            return None
        output = folder.parent / "predictions.npy"
        self.ask(
            "infer",
            self.library(case),
            f"--device={device}",
            f"--weights={folder / 'weights.safetensors'}",
            f"--input={self.programs / case.infers_on}",
            f"--output={output}",
        )
        return hashlib.sha256(output.read_bytes()).hexdigest()
