"""The findings as text and as JSON."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from benchmark.peer import BF16, EAGER, PEERS

from .cases import INT8_SUFFIX
from .findings import CUBLAS, CUBLASLT, PASSED, VOLTAIC, Findings
from .targets import judge_all, share_of_int8_peak, speed_up

Lines = Iterator[str]


def table(header: list[str], rows: list[list[str]]) -> Lines:
    if not rows:
        return
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    yield ""
    for name, *figures in (header, *rows):
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])


def shown(value: float | None, style: str, unit: str = "") -> str:
    return "-" if value is None else format(value, style) + unit


def mebibytes(count: int | None) -> str:
    return shown(count and count / 2**20, ".1f")


def checks(findings: Findings) -> Lines:
    yield "\nThe same bits as the CPU"
    for name, verdict in findings.checks.items():
        yield f"  {verdict.status:7}  {name}"
        if verdict.status == "failed":
            yield textwrap.indent(verdict.reason, " " * 13)


def times(findings: Findings) -> Lines:
    peers = PEERS["cuda"]
    yield from table(
        ["Milliseconds a step", VOLTAIC, *peers, "Over eager", "Over fastest"],
        [
            [name]
            + [shown(row[contestant].ms, ".4g") for contestant in (VOLTAIC, *peers)]
            + [shown(speed_up(row, rivals), ".2f", "x") for rivals in ((EAGER,), peers)]
            for name, row in findings.workloads.items()
        ],
    )
    yield from table(
        ["Milliseconds a product", VOLTAIC, CUBLAS, "Of cuBLAS"],
        [
            [name]
            + [shown(row[contestant].ms, ".4g") for contestant in (VOLTAIC, CUBLAS)]
            + [shown(speed_up(row, (CUBLAS,)), ".0%")]
            for name, row in findings.contractions.items()
        ],
    )
    yield from int8_steps(findings)
    yield from int8_products(findings)
    versions = {it.version for row in findings.timed.values() for it in row.values()}
    if named := sorted(filter(None, versions)):
        yield f"\nThe peers are {' and '.join(named)}, with TF32 off except beside bf16."


def int8_steps(findings: Findings) -> Lines:
    rows = []
    for name, row in findings.int8_workloads.items():
        in_fp32 = findings.workloads.get(name.removesuffix(INT8_SUFFIX))
        steps = (row[VOLTAIC].ms, in_fp32[VOLTAIC].ms if in_fp32 else None, row[BF16].ms)
        over_bf16 = shown(speed_up(row, (BF16,)), ".2f", "x")
        rows.append([name, *(shown(ms, ".4g") for ms in steps), over_bf16])
    return table(["Milliseconds a step in int8", VOLTAIC, "In fp32", BF16, "Over bf16"], rows)


def int8_products(findings: Findings) -> Lines:
    rows = []
    for name, row in findings.int8_contractions.items():
        rows.append([name])
        for ms in (row[VOLTAIC].product_ms, row[VOLTAIC].ms, row[CUBLASLT].ms):
            rows[-1] += [shown(ms, ".4g"), shown(share_of_int8_peak(findings, ms), ".0%")]
    columns = [it for title in ("Alone", "With quantizers", CUBLASLT) for it in (title, "Of peak")]
    return table(["Milliseconds an int8 product", *columns], rows)


def memory(findings: Findings) -> Lines:
    yield from table(
        ["Peak MiB of GPU memory", VOLTAIC, EAGER],
        [
            [name]
            + [mebibytes(row[it].peak_gpu_bytes if it in row else None) for it in (VOLTAIC, EAGER)]
            for name, row in findings.timed.items()
        ],
    )


def targets(findings: Findings) -> Lines:
    yield "\nTargets"
    for judgement in judge_all(findings):
        short = ", ".join(f"{name} {ratio:.2f}x" for name, ratio in judgement.shortfalls.items())
        yield f"  {judgement.status:9}  {judgement.target}" + (short and f": {short}")


def gaps(findings: Findings) -> Lines:
    programs = defaultdict(list)
    for name, row in findings.timed.items():
        for contestant, measurement in row.items():
            if (verdict := measurement.verdict) != PASSED:
                programs[contestant, verdict.status, verdict.reason].append(name)
    if programs:
        yield "\nNot measured"
    for (contestant, status, reason), names in programs.items():
        yield f"  {status:7}  {contestant} on {', '.join(names)}"
        yield textwrap.indent(reason, " " * 13)


def kernels(findings: Findings) -> Lines:
    for name, row in findings.timed.items():
        yield from table(
            [f"Kernels of {name}", "Source", "Launches", "ms a step", "GFLOP/s", "GB/s"],
            [
                [
                    kernel["kernel"],
                    f"{kernel['file']}:{kernel['line']}" if kernel["file"] else "-",
                    shown(kernel["launches_per_step"], "g"),
                    shown(kernel["ms_per_step"], ".4f"),
                    shown(kernel["gflops"], ".0f"),
                    shown(kernel["gb_per_second"], ".0f"),
                ]
                for kernel in row[VOLTAIC].kernels
            ],
        )


def summary(findings: Findings, seconds: float) -> Lines:
    yield findings.bundle
    if gpu := findings.gpu:
        yield f"on {gpu['name']}, sm_{gpu['architecture']}, a driver of CUDA {gpu['driver_cuda']}"
        if not findings.bundle.endswith(own := f"sm_{gpu['architecture']}"):
            yield f"The tiles were chosen for another card. For speed, prepare with `--cuda {own}`."
        yield from checks(findings)
        yield from memory(findings)
        if findings.is_standin:
            yield "\nThis is the stand-in driver. Its times are not a GPU's, so none is given."
        else:
            yield from times(findings)
            yield from targets(findings)
        yield from gaps(findings)
    if findings.error:
        yield f"\nerror: {findings.error}"
    passed = list(findings.checks.values()).count(PASSED)
    outcome = "PASSED" if findings.passed else "FAILED"
    yield f"\n{outcome}: {passed} of {len(findings.checks)} checks passed in {seconds:.0f} s"


def write(findings: Findings, seconds: float, folder: Path) -> str:
    """Returns the summary. The files have each kernel's time too."""
    text = "\n".join(summary(findings, seconds))
    (folder / "gpu-check.txt").write_text("\n".join([text, *kernels(findings)]) + "\n")
    judgements = [] if findings.is_standin else list(map(asdict, judge_all(findings)))
    whole = {"passed": findings.passed, **asdict(findings), "targets": judgements}
    (folder / "gpu-check.json").write_text(json.dumps(whole, indent=1) + "\n")
    return text
