"""What a check has found so far. It can be reported at any moment."""

from dataclasses import dataclass, field
from typing import Any, Literal

from .budget import NO_TIME, Failed, Skipped

VOLTAIC = "Voltaic"
CUBLAS = "cuBLAS"
CUBLASLT = "cuBLASLt"


@dataclass
class Verdict:
    status: Literal["passed", "failed", "skipped"] = "skipped"
    reason: str = NO_TIME

    @staticmethod
    def of(problem: Failed | Skipped) -> "Verdict":
        return Verdict("failed" if isinstance(problem, Failed) else "skipped", str(problem))


PASSED = Verdict("passed", "")


@dataclass
class Measurement:
    verdict: Verdict = field(default_factory=Verdict)
    ms: float | None = None
    # Of an int8 product: the part of `ms` that is not spent on quantizing its factors.
    product_ms: float | None = None
    peak_gpu_bytes: int | None = None
    version: str | None = None
    # Voltaic's, as its profile lists them.
    kernels: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Findings:
    bundle: str
    # As a profile describes it. Empty until the GPU has answered.
    gpu: dict[str, Any] = field(default_factory=dict)
    # What ended the check early.
    error: str | None = None
    checks: dict[str, Verdict] = field(default_factory=dict)
    # By program, then by contestant. Each is entered beforehand, as skipped.
    workloads: dict[str, dict[str, Measurement]] = field(default_factory=dict)
    contractions: dict[str, dict[str, Measurement]] = field(default_factory=dict)
    int8_workloads: dict[str, dict[str, Measurement]] = field(default_factory=dict)
    int8_contractions: dict[str, dict[str, Measurement]] = field(default_factory=dict)

    @property
    def is_standin(self) -> bool:
        return self.gpu.get("name") == "stand-in"

    @property
    def timed(self) -> dict[str, dict[str, Measurement]]:
        return self.workloads | self.contractions | self.int8_workloads | self.int8_contractions

    @property
    def passed(self) -> bool:
        """Speed plays no part in it, and neither does a rival's failure."""
        crashed = any(row[VOLTAIC].verdict.status == "failed" for row in self.timed.values())
        agreed = all(verdict == PASSED for verdict in self.checks.values())
        return agreed and not crashed and not self.error
