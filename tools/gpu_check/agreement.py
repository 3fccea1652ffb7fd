"""Whether the GPU gives the CPU's bits."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

from .budget import Failed, Skipped
from .bundle import Outcome, Runtime
from .cases import Case

# It raises `Failed` or `Skipped`, or else has passed.
Check = Callable[[], None]


def differences(expected: Outcome, found: Outcome) -> list[str]:
    lines = []
    if found.fingerprint != expected.fingerprint:
        lines.append(f"the fingerprint is {found.fingerprint}, not {expected.fingerprint}")
    for wanted, logged in zip_longest(expected.metrics, found.metrics, fillvalue="nothing"):
        if wanted != logged:
            lines.append(f"the metrics first differ at {logged}, where the CPU has {wanted}")
            break
    if found.predictions_sha256 != expected.predictions_sha256:
        lines.append("the predictions differ")
    return lines


def trained_tensors(runtime: Runtime, case: Case, device: str) -> dict[str, bytes]:
    with runtime.new_folder() as folder:
        runtime.train(case, device, Path(folder) / "run")
        content = (Path(folder) / "run/weights.safetensors").read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    values = content[start:]
    return {
        name: values[slice(*entry["data_offsets"])]
        for name, entry in json.loads(content[8:start]).items()
        if name != "__metadata__"
    }


def locate(runtime: Runtime, case: Case) -> str:
    """Points at the faulty kernels, since time with a GPU may be too short to search by hand."""
    for steps in sorted({0, 1, case.steps}):
        shortened = replace(case, steps=steps)
        cpu, gpu = (trained_tensors(runtime, shortened, device) for device in ("cpu", "cuda"))
        if names := [name for name in cpu if cpu[name] != gpu[name]]:
            return f"in a run of {steps} steps {len(names)} of {len(cpu)} tensors differ: " + (
                ", ".join(names)
            )
    return "in a new run, this machine's CPU and its GPU gave the same weights"


def check_run(runtime: Runtime, case: Case, expected: Outcome) -> None:
    if lines := differences(expected, runtime.outcome(case, "cuda")):
        with suppress(Failed, Skipped):
            lines.append(locate(runtime, case))
            in_order = runtime.with_variable("VOLTAIC_GPU_LANES", "1")
            if in_order.outcome(case, "cuda") == expected:
                lines.append("with one kernel at a time all is right: the graph may lack an edge")
        raise Failed("\n".join(lines))


def check_move(runtime: Runtime, case: Case, expected: Outcome, source: str, target: str) -> None:
    if lines := differences(expected, runtime.outcome(case, target, starts_on=source)):
        raise Failed("\n".join(lines))


def run_checks(runtime: Runtime, expected: list[tuple[Case, Outcome]]) -> dict[str, Check]:
    return {case.name: partial(check_run, runtime, case, outcome) for case, outcome in expected}


def stream_checks(runtime: Runtime, expected: list[tuple[Case, Outcome]]) -> dict[str, Check]:
    streaming = runtime.with_variable("VOLTAIC_GPU_STREAM_DATA", "1")
    return {
        f"{case.name}, streamed": partial(check_run, streaming, case, outcome)
        for case, outcome in expected
        if case.streams_data
    }


def move_checks(runtime: Runtime, expected: list[tuple[Case, Outcome]]) -> dict[str, Check]:
    return {
        f"{case.name}, moved from {source} to {target}": partial(
            check_move, runtime, case, outcome, source, target
        )
        for case, outcome in expected
        if case.moves_checkpoint
        for source, target in (("cpu", "cuda"), ("cuda", "cpu"))
    }
