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

from benchmark.peer import BF16, PEERS
from benchmark.workloads import REAL

from . import report, speed
from .agreement import Check, move_checks, run_checks, stream_checks
from .budget import Budget, Failed, Skipped
from .bundle import Outcome, Runtime, read_index
from .cases import Case, select
from .findings import CUBLAS, CUBLASLT, PASSED, VOLTAIC, Findings, Measurement, Verdict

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
        fp32 = [case for case in self.cases if not case.is_int8]
        int8 = [case for case in self.cases if case.is_int8]
        self.workloads = [case for case in fp32 if case.workload]
        self.contractions = [case for case in fp32 if case.form]
        self.int8_workloads = [case for case in int8 if case.workload]
        self.int8_contractions = [case for case in int8 if case.form]
        # The others come second, when the driver has compiled and cached each program.
        others = move_checks(runtime, expected) | stream_checks(runtime, expected)
        sharing = [(case, outcome) for case, outcome in expected if not case.fills_card]
        alone = [run_checks(runtime, [it]) for it in expected if it not in sharing]
        self.stages = [run_checks(runtime, sharing), others, *alone]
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

        def describe(case: Case) -> Any:
            found = speed.profile(self.runtime, case, "--steps=1")
            return found["gpu"] | {"peak_gflops": found["peak_gflops"]}

        *firsts, last = self.cases[:3]
        for case in firsts:
            with suppress(Failed):
                return describe(case)
        return describe(last)

    def list_measurements(self) -> None:
        def rows(cases: list[Case], *rivals: str) -> dict[str, dict[str, Measurement]]:
            contestants = [VOLTAIC] if self.findings.is_standin else [VOLTAIC, *rivals]
            return {case.name: {name: Measurement() for name in contestants} for case in cases}

        self.findings.workloads = rows(self.workloads, *PEERS["cuda"])
        self.findings.contractions = rows(self.contractions, CUBLAS)
        self.findings.int8_workloads = rows(self.int8_workloads, BF16)
        self.findings.int8_contractions = rows(self.int8_contractions, CUBLASLT)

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
        for case in (case for case in self.cases if case.name in self.findings.timed):
            measurement = speed.measure_voltaic(self.runtime, case, self.findings.is_standin)
            self.record(VOLTAIC, {case.name: measurement})

    def time_peer(self, peer: str, workloads: list[Case]) -> None:
        large = [case for case in workloads if case.fills_card]
        real = [case for case in workloads if case.workload in REAL]
        small = [case for case in workloads if case not in large + real]
        for cases, jobs in (
            (large, 1),
            (small, self.jobs),
            (real, min(self.jobs, REAL_PEERS_AT_ONCE)),
        ):
            for first in range(0, len(cases), jobs):
                say(f"measuring {peer}")
                together = cases[first : first + jobs]
                self.record(peer, speed.measure_peer(self.runtime.budget, peer, together))

    def time_rivals(self) -> None:
        for rival, cases, precision in (
            (CUBLAS, self.contractions, "fp32"),
            (CUBLASLT, self.int8_contractions, "int8"),
        ):
            if cases:
                say(f"measuring {rival}")
                self.record(rival, speed.measure_cublas(self.runtime.budget, cases, precision))
        self.time_peer(BF16, self.int8_workloads)
        for peer in PEERS["cuda"]:
            self.time_peer(peer, self.workloads)


def run(bundle: Path, names: list[str], seconds: float, jobs: int, reports: Path) -> bool:
    """Returns whether all checks passed. A thread may be left waiting for a hung process."""
    start = time.monotonic()
    budget = Budget(seconds)
    about, expected = read_index(bundle)
    chosen = select([case for case, _ in expected], names)
    expected = [(case, outcome) for case, outcome in expected if case in chosen]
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
