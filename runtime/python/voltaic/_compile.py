import os
import subprocess
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

from ._errors import ArgumentError, CompileError, Error
from ._library import FilePath, prefix
from ._model import Model

_DEVICE_FLAGS = {
    None: [],
    "cpu": [],
    "cuda": ["--cuda=native"],
    "auto": ["--set=train.device=auto"],
}


def _spell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return " ".join(map(_spell, value)) if isinstance(value, list | tuple) else str(value)


def compile(
    script: FilePath,
    *,
    model: str | None = None,
    settings: Mapping[str, object] | None = None,
    threads: int | None = None,
    device: str | None = None,
) -> Model:
    """Compiles a `.vt` file for this machine. It runs none of the script's statements.

    `model` picks among several, and `settings` are those of `--set`: `{"train.lr": 0.1}`.
    """
    if device not in _DEVICE_FLAGS:
        raise ArgumentError(f"`device` must be cpu, cuda or auto, not {device!r}")
    compiler = prefix() / "bin" / "voltaic"
    if not compiler.exists():
        raise Error(f"there is no {compiler}; `voltaic.Model` loads a library without it")
    flags = ["--cpu-target=native", *_DEVICE_FLAGS[device], *[f"--model={model}"] * bool(model)]
    flags += [f"--set={name}={_spell(value)}" for name, value in (settings or {}).items()]
    # A name that begins with a dash would be taken for a flag.
    source = os.path.join(".", script) if os.fspath(script).startswith("-") else script
    with tempfile.TemporaryDirectory(prefix="voltaic-") as folder:
        library = Path(folder, f"{Path(script).stem}.so")
        done = subprocess.run(
            [compiler, "compile", source, "-o", library, *flags],
            capture_output=True,
            text=True,
            errors="replace",
        )
        message = done.stderr.strip()
        if done.returncode != 0:
            raise CompileError(message or f"the compiler ended with the status {done.returncode}")
        if message:
            warnings.warn(message, stacklevel=2)
        return Model(library, threads=threads, device=device)
