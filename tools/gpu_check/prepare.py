"""Makes a bundle, on a machine that has the compiler and NVRTC. It needs no GPU."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .budget import Budget, Failed
from .bundle import (
    C_LIBRARY,
    DATA,
    LIBRARIES,
    PACKED_LIBRARIES,
    PROGRAMS,
    RUNTIME,
    Outcome,
    Runtime,
    pack,
    write_index,
)
from .cases import Case

REPOSITORY = Path(__file__).resolve().parents[2]
MOST_BYTES = 50_000_000
SECONDS_TO_PREPARE = 24 * 3600
# The parts of glibc, which must all be of one release. The driver asks for the last three.
C_LIBRARY_PARTS = ("libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1")


def output_of(*command: object, folder: Path = REPOSITORY) -> str:
    words = list(map(str, command))
    finished = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    if finished.returncode != 0:
        raise Failed(f"{' '.join(words)}\n{finished.stderr.strip()}")
    return finished.stdout


def make_empty(bundle: Path) -> None:
    if bundle.exists():
        is_bundle = (bundle / RUNTIME).exists() and (bundle / PROGRAMS).exists()
        if not bundle.is_dir() or (any(bundle.iterdir()) and not is_bundle):
            raise Failed(f"{bundle} is in the way and is not a bundle; name another folder")
        shutil.rmtree(bundle)
    for folder in (Path(RUNTIME).parent, PROGRAMS, DATA):
        (bundle / folder).mkdir(parents=True)


def copy_runtime(program: Path, bundle: Path) -> None:
    output_of("strip", program, "-o", bundle / RUNTIME)
    needed = [Path(path) for path in re.findall(r"(/.*) \(0x", output_of("ldd", program))]
    (libc,) = (library for library in needed if library.name == "libc.so.6")
    with tarfile.open(bundle / PACKED_LIBRARIES, "w:xz", preset=0, dereference=True) as archive:
        for library in sorted({*needed, *map(libc.with_name, C_LIBRARY_PARTS)}):
            is_glibc = library.name in C_LIBRARY_PARTS or library.name.startswith("ld-")
            archive.add(library, f"{C_LIBRARY if is_glibc else LIBRARIES}/{library.name}")


def copy_scripts(bundle: Path) -> None:
    shutil.copy(REPOSITORY / "tools/gpu-check", bundle)
    for package in ("benchmark", "gpu_check"):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(REPOSITORY / "tools" / package, bundle / package, ignore=ignored)


def copy_data(folder: Path) -> None:
    shutil.copytree(REPOSITORY / "examples/data", folder / "data")
    shutil.copy(REPOSITORY / "examples/spirals.csv", folder)
    shutil.copy(REPOSITORY / "LICENSE", folder / "text.txt")
    output_of(sys.executable, "test/Inputs/make.py", "mnist", folder / "images")


def build(case: Case, compiler: Path, architecture: str, runtime: Runtime) -> tuple[Case, Outcome]:
    library = runtime.programs / f"{case.name}.new.so"
    flags = [f"--cuda={architecture}", f"--set=train.steps={case.steps}", *case.compile_flags]
    # Only a run that moves tests the other machine's CPU, so one target does for the rest.
    if not case.moves_checkpoint and platform.machine() == "x86_64":
        flags.append("--cpu-target=x86-64-v3")
    source = REPOSITORY / case.source
    output_of(compiler, "compile", source, "-o", library, *flags, folder=library.parent)
    (model,) = json.loads(output_of(compiler, "info", library, "--json"))["models"]
    if case.is_int8 and model["precision"] != "int8":
        raise Failed(f"no product of {case.name} runs in int8")
    pack(library, runtime.bundle, case)
    outcome = runtime.outcome(case, "cpu")
    print(f"{case.name}: {outcome.fingerprint[:16]}", file=sys.stderr)
    return case, outcome


def prepare(bundle: Path, cases: list[Case], architecture: str, programs: Path) -> None:
    compiler = programs / "voltaic"
    if not compiler.exists():
        raise Failed(f"there is no {compiler}; run tools/build in a checkout, and prepare there")
    make_empty(bundle)
    copy_runtime(programs / "voltaic-rt", bundle)
    copy_scripts(bundle)
    copy_data(bundle / DATA)
    with tempfile.TemporaryDirectory() as scratch:
        runtime = Runtime(bundle, Path(scratch), Budget(SECONDS_TO_PREPARE), SECONDS_TO_PREPARE)
        with ThreadPoolExecutor(min(4, len(os.sched_getaffinity(0)))) as pool:
            expected = list(pool.map(lambda it: build(it, compiler, architecture, runtime), cases))
    write_index(bundle, f"{output_of(compiler, 'version').strip()} for {architecture}", expected)

    size = sum(file.stat().st_size for file in bundle.rglob("*") if file.is_file())
    if size >= MOST_BYTES:
        raise Failed(
            f"{bundle} has {size / 1e6:.1f} MB, and must stay under {MOST_BYTES / 1e6:.0f}"
        )
    print(f"{bundle}: {len(cases)} programs, {size / 1e6:.1f} MB")
    print("Copy it to the machine with the GPU, and there run its `gpu-check run`.")
