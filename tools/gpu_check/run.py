"""Runs a bundle's checks on the GPU, the most important first, until the time is up."""

import os
import sys
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmark.peer import PEERS
from benchmark.workloads import REAL

from . import report, speed
from .agreement import Check, move_checks, run_checks, stream_checks
from .budget import Budget, Failed, Skipped
from .bundle import Outcome, Runtime, read_index
from .cases import Case
from .findings import CUBLAS, PASSED, VOLTAIC, Findings, Measurement, Verdict

# How long a process that a hung GPU keeps from dying is waited for.
SECONDS_OF_GRACE = 10
# The peers of more real models than this might not fit together on a card of 8 GB.
REAL_PEERS_AT_ONCE = 3


def default_jobs() -> int:
    """Compiling PTX or a peer takes one core. Each also holds a context on the card."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(10, len(os.sched_getaffinity(0)), memory // (3 * 2**30)))


def say(line: str) -> None:
    sys.stderr.write(line + "\n")


class Inspection:
    def __init__(
        self, about: str, expected: list[tuple[Case, Outcome]], runtime: Runtime, jobs: int
    ) -> None:
        self.runtime = runtime
        self.jobs = jobs
        self.cases = [case for case, _ in expected]
        self.workloads = [case for case in self.cases if case.is_workload]
        self.contractions = [case for case in self.cases if case.form]
        # The others come second, when the driver has compiled and cached each program.
        others = move_checks(runtime, expected) | stream_checks(runtime, expected)
        self.stages = [run_checks(runtime, expected), others]
        self.findings = Findings(about)
        self.findings.checks = {name: Verdict() for stage in self.stages for name in stage}

    def perform(self) -> None:
        try:
            self.findings.gpu = self.describe_gpu()
            self.list_measurements()
            for stage in self.stages:
                with ThreadPoolExecutor(self.jobs) as pool:
                    list(pool.map(self.check, stage, stage.values()))
            self.time_voltaic()
            if not self.findings.is_standin:
                self.time_rivals()
        except (Failed, Skipped) as problem:
            self.findings.error = str(problem)
        except Exception:
            # What has been found is still worth its report.
            self.findings.error = traceback.format_exc()

    def describe_gpu(self) -> Any:
        """Raises if the GPU cannot be used at all, which one program's failure does not show."""
        *firsts, last = self.cases[:3]
        for case in firsts:
            with suppress(Failed):
                return speed.profile(self.runtime, case, "--steps=1")["gpu"]
        return speed.profile(self.runtime, last, "--steps=1")["gpu"]

    def list_measurements(self) -> None:
        def rows(cases: list[Case], *rivals: str) -> dict[str, dict[str, Measurement]]:
            contestants = [VOLTAIC] if self.findings.is_standin else [VOLTAIC, *rivals]
            return {case.name: {name: Measurement() for name in contestants} for case in cases}

        self.findings.workloads = rows(self.workloads, *PEERS["cuda"])
        self.findings.contractions = rows(self.contractions, CUBLAS)

    def check(self, name: str, check: Check) -> None:
        try:
            check()
            verdict = PASSED
        except (Failed, Skipped) as problem:
            verdict = Verdict.of(problem)
        except Exception:
            verdict = Verdict.of(Failed(traceback.format_exc()))
        self.findings.checks[name] = verdict
        say(f"{verdict.status}: {name}")

    def record(self, contestant: str, measured: dict[str, Measurement]) -> None:
        for name, measurement in measured.items():
            self.findings.timed[name][contestant] = measurement

    def time_voltaic(self) -> None:
        say(f"measuring {VOLTAIC}")
        for case in self.workloads + self.contractions:
            measurement = speed.measure_voltaic(self.runtime, case, self.findings.is_standin)
            self.record(VOLTAIC, {case.name: measurement})

    def time_rivals(self) -> None:
        budget = self.runtime.budget
        if self.contractions:
            say(f"measuring {CUBLAS}")
            self.record(CUBLAS, speed.measure_cublas(budget, self.contractions))
        small = [case for case in self.workloads if case.name not in REAL]
        real = [case for case in self.workloads if case.name in REAL]
        for peer in PEERS["cuda"]:
            for cases, jobs in ((small, self.jobs), (real, min(self.jobs, REAL_PEERS_AT_ONCE))):
                for first in range(0, len(cases), jobs):
                    say(f"measuring {peer}")
                    self.record(peer, speed.measure_peer(budget, peer, cases[first : first + jobs]))


def select(expected: list[tuple[Case, Outcome]], names: list[str]) -> list[tuple[Case, Outcome]]:
    known = [case.name for case, _ in expected]
    if unknown := [name for name in names if name not in known]:
        raise Failed(f"the bundle has no {unknown[0]}; choose from {', '.join(known)}")
    return [(case, outcome) for case, outcome in expected if case.name in (names or known)]


def run(bundle: Path, names: list[str], seconds: float, jobs: int, reports: Path) -> bool:
    """Returns whether all checks passed. A thread may be left waiting for a hung process."""
    start = time.monotonic()
    budget = Budget(seconds)
    about, expected = read_index(bundle)
    expected = select(expected, names)
    reports.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        inspection = Inspection(about, expected, Runtime(bundle, Path(scratch), budget), jobs)
        worker = threading.Thread(target=inspection.perform, daemon=True)
        worker.start()
        with suppress(KeyboardInterrupt):
            worker.join(budget.left())
        budget.end()
        worker.join(SECONDS_OF_GRACE)
        print(report.write(inspection.findings, time.monotonic() - start, reports))
    print(f"The full report is in {reports / 'gpu-check.txt'} and gpu-check.json.")
    return inspection.findings.passed
