"""Checks that each folder of the product includes only the folders that are listed before it."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

RUNTIME = """abi support formats exec backends/onednn backends/cpu backends/cuda backends data
weights step distributed/mpi distributed runs train profile cli c"""
COMPILER = """ir math reference analysis transforms autograd step schedule tiling sparse target/cpu
target/cuda pipeline known_answers frontend export explain driver/support driver/extract
driver/history driver/compile driver/script driver/package driver"""
LAYERS = [
    *(f"runtime/{folder}" for folder in RUNTIME.split()),
    "lang",
    *(f"compiler/{folder}" for folder in COMPILER.split()),
    "tools/voltaic-rt",
    "tools/voltaic-opt",
    "tools/voltaic",
]

# The compiler proper knows the runtime only by what the two must agree on.
SHARED_WITH_COMPILER = ("runtime/abi", "runtime/support")
INCLUDE = re.compile(r'#include "((?:runtime|lang|compiler|tools)/[^"]+)"')


def objection(user: str, used: str) -> str | None:
    """Why the folder `user` must not include a header of `used`, if it must not."""
    if used not in LAYERS:
        return f"{used} is not listed in tools/layers.py"
    if LAYERS.index(used) > LAYERS.index(user):
        return f"{used} is a later layer than {user}"
    is_compiler = user.startswith(("lang", "compiler")) and not user.startswith("compiler/driver")
    if is_compiler and used.startswith("runtime") and used not in SHARED_WITH_COMPILER:
        return "of the compiler, only the driver may use that part of the runtime"
    if user == "tools/voltaic-rt" and not used.startswith(("runtime", user)):
        return "voltaic-rt must build without the compiler"
    if used.startswith("runtime/backends/") and not user.startswith("runtime/backends"):
        return "a device is used through runtime/exec/Device.h"
    return None


def violations(file: Path) -> Iterator[str]:
    user = file.parent.as_posix()
    if user not in LAYERS:
        yield f"{file}: {user} is not listed in tools/layers.py"
        return
    for number, line in enumerate(file.read_text().splitlines(), 1):
        header = INCLUDE.match(line)
        if header and (why := objection(user, Path(header[1]).parent.as_posix())):
            yield f"{file}:{number}: {header[1]} is included, but {why}"


def main() -> int:
    patterns = [
        f"{top}/*.{kind}"
        for top in ("runtime", "lang", "compiler/*", "tools")
        for kind in ("c", "cpp", "h")
    ]
    listed = subprocess.check_output(["git", "ls-files", "--", *patterns], text=True)
    found = [text for name in listed.splitlines() for text in violations(Path(name))]
    for text in found:
        print(text, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
