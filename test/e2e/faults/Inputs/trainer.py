"""Trains one artifact again and again under the library of Faults.cpp, and inspects its folder."""

import json
import os
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# Reached only if a process hangs.
PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Call:
    """A line of the trace, and how often it has come before."""

    line: str
    earlier: int = 0


def wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.0005)


class Trainer:
    """Its run is `run`, in a folder `disk` where the faults happen."""

    def __init__(self, library: str, command: list[str]):
        self.library = library
        self.command = command
        self.disk = Path("disk").resolve()
        self.run = self.disk / "run"
        self.trace = Path("trace.txt").resolve()
        self.whole = Path("whole")

    def train_unbroken(self) -> list[Call]:
        """Makes the run that all others must equal, and gives its calls."""
        self.clear()
        self.train()
        shutil.rmtree(self.whole, ignore_errors=True)
        self.run.rename(self.whole)
        return self.calls()

    def clear(self) -> None:
        shutil.rmtree(self.disk, ignore_errors=True)
        self.disk.mkdir()

    @contextmanager
    def started(self, *flags: str, fault: str = "", at: Call | None = None):
        at = at or Call("")
        self.trace.write_text("")
        environment = os.environ | {
            "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {self.library}",
            "FAULT_FOLDER": str(self.disk),
            "FAULT_TRACE": str(self.trace),
            "FAULT_AT": at.line,
            "FAULT_SKIP": str(at.earlier),
            "FAULT": fault,
        }
        with subprocess.Popen(
            [*self.command, "--quiet", "--resume", "--run-dir", str(self.run), *flags],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    @staticmethod
    def ending(process: subprocess.Popen, code: int) -> str:
        """Lets a held call go, expects that exit code, and gives the output."""
        output, _ = process.communicate(timeout=PATIENCE_SECONDS)
        assert process.returncode == code, f"exit code {process.returncode}, after: {output}"
        return output

    def train(self, *flags: str, fault: str = "", at: Call | None = None, code: int = 0) -> str:
        with self.started(*flags, fault=fault, at=at) as process:
            return self.ending(process, code)

    def calls(self) -> list[Call]:
        """Those of the latest process, so far."""
        seen = Counter()
        calls = []
        for line in self.trace.read_text().splitlines():
            calls.append(Call(line, seen[line]))
            seen[line] += 1
        return calls

    def manifest(self) -> dict:
        return json.loads((self.run / "manifest.json").read_text())

    def checkpoint_steps(self) -> list[int]:
        return sorted(int(file.stem[5:]) for file in self.run.glob("checkpoints/step-*.ckpt"))

    def logged_steps(self) -> list[int]:
        log = self.run / "metrics.jsonl"
        whole_lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [json.loads(line)["step"] for line in whole_lines]

    def check_consistent(self) -> None:
        """What must hold at any moment."""
        if not (self.run / "manifest.json").exists():
            assert not self.checkpoint_steps()
            return
        manifest = self.manifest()
        assert manifest["step"] in [0, *self.checkpoint_steps()], "the manifest's step is lost"
        assert manifest["status"] != "finished" or (self.run / "weights.safetensors").exists()
        if self.checkpoint_steps():
            log, whole = ((run / "metrics.jsonl").read_bytes() for run in (self.run, self.whole))
            newest = self.checkpoint_steps()[-1]
            due = [line for line in whole.splitlines(True) if json.loads(line)["step"] <= newest]
            assert log.startswith(b"".join(due)), "the log is behind the checkpoint"

    def check_resumes(self) -> None:
        self.check_consistent()
        output = self.train()
        assert "warning" not in output, output
        self.check_equals_unbroken()

    def check_equals_unbroken(self) -> None:
        names = ["weights.safetensors", "metrics.jsonl", "events.out.tfevents.0.voltaic"]
        names += [f"checkpoints/{file.name}" for file in self.whole.glob("checkpoints/*")]
        for name in names:
            assert (self.run / name).read_bytes() == (self.whole / name).read_bytes(), name
        whole = json.loads((self.whole / "manifest.json").read_text())
        for key in ("status", "step", "fingerprint", "metrics"):
            assert self.manifest()[key] == whole[key], f"the manifest's {key} differs"
        assert not list(self.run.rglob("*.unfinished"))
