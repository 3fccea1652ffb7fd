"""Makes a bundle, on a machine that has the compiler and NVRTC. It needs no GPU."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .budget import Budget, Failed
from .bundle import (
    C_LIBRARY,
    LIBRARIES,
    PROGRAMS,
    RUNTIME,
    Outcome,
    Runtime,
    library_of,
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
    for folder in (Path(RUNTIME).parent, LIBRARIES, C_LIBRARY, PROGRAMS):
        (bundle / folder).mkdir(parents=True)


def copy_runtime(program: Path, bundle: Path) -> None:
    shutil.copy(program, bundle / RUNTIME)
    needed = [Path(path) for path in re.findall(r"(/.*) \(0x", output_of("ldd", program))]
    for library in needed:
        if library.name not in C_LIBRARY_PARTS:
            is_loader = library.name.startswith("ld-")
            shutil.copy(library, bundle / (C_LIBRARY if is_loader else LIBRARIES))
    (libc,) = (library for library in needed if library.name == "libc.so.6")
    for part in C_LIBRARY_PARTS:
        shutil.copy(libc.with_name(part), bundle / C_LIBRARY)


def copy_scripts(bundle: Path) -> None:
    shutil.copy(REPOSITORY / "tools/gpu-check", bundle)
    for package in ("benchmark", "gpu_check"):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(REPOSITORY / "tools" / package, bundle / package, ignore=ignored)


def copy_data(folder: Path) -> None:
    """Beside the libraries, where the runtime looks for it."""
    shutil.copytree(REPOSITORY / "examples/data", folder / "data")
    shutil.copy(REPOSITORY / "examples/spirals.csv", folder)
    shutil.copy(REPOSITORY / "LICENSE", folder / "text.txt")
    output_of(sys.executable, "test/Inputs/make.py", "mnist", folder / "images")


def build(case: Case, compiler: Path, architecture: str, runtime: Runtime) -> tuple[Case, Outcome]:
    library = library_of(runtime.bundle, case)
    flags = [f"--cuda={architecture}", f"--set=train.steps={case.steps}", *case.compile_flags]
    source = REPOSITORY / case.source
    output_of(compiler, "compile", source, "-o", library, *flags, folder=library.parent)
    library.with_suffix(".h").unlink()
    # A packed library runs from another folder, so it must need no data beside it.
    if case.is_workload:
        pack(library)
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
    copy_data(bundle / PROGRAMS)
    with tempfile.TemporaryDirectory() as scratch:
        runtime = Runtime(bundle, Path(scratch), Budget(SECONDS_TO_PREPARE))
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
