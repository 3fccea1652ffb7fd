"""Runs programs so that all of them have ended by a deadline."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

Environment = Mapping[str, str]


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


NO_TIME = "no time was left"


class Job:
    """A process on pipes, which is stopped with its children after `seconds`."""

    def __init__(self, command: Sequence[str], environment: Environment, seconds: float) -> None:
        self.errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.was_stopped = False
        self.process = subprocess.Popen(
            command,
            env={**os.environ, **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            text=True,
            start_new_session=True,
        )
        self.timer = threading.Timer(seconds, self.stop)
        self.timer.daemon = True
        self.timer.start()

    def stop(self) -> None:
        self.timer.cancel()
        if self.process.poll() is None:
            self.was_stopped = True
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def last_words(self) -> str:
        code = self.process.wait()
        self.errors.seek(0)
        lines = self.errors.read().strip().splitlines()
        return "\n".join(lines[-8:]) or f"it ended with the code {code}"


class Budget:
    def __init__(self, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds
        self.jobs: list[Job] = []

    def left(self) -> float:
        return self.deadline - time.monotonic()

    def start(
        self, command: Sequence[str], environment: Environment, limit: float = float("inf")
    ) -> Job:
        if self.left() <= 0:
            raise Skipped(NO_TIME)
        job = Job(command, environment, min(limit, self.left()))
        self.jobs.append(job)
        return job

    def run(self, command: Sequence[str], environment: Environment, limit: float) -> str:
        """What the command prints. `limit` keeps one that hangs from taking the others' time."""
        job = self.start(command, environment, limit)
        printed, _ = job.process.communicate()
        job.stop()
        if job.was_stopped:
            raise Skipped(NO_TIME) if self.left() <= 0 else Failed(f"not done in {limit:.0f} s")
        if job.process.returncode != 0:
            raise Failed(job.last_words())
        return printed

    def end(self) -> None:
        self.deadline = time.monotonic()
        for job in self.jobs:
            job.stop()
