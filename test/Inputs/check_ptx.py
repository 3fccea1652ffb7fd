"""check_ptx.py PTXAS < PTX: the code keeps the numerics contract, and fits the registers."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

# Any other instruction on floats is refused: one without `.rn` may be fused or approximated.
EXACT = re.compile(
    r"(add|sub|mul|fma|div|sqrt)\.rn\.f32"
    r"|(abs|neg|mov|selp)\.f32"
    r"|max\.NaN\.f32"
    r"|setp\.\w+\.f32"
    r"|cvt\.(rn\.f32\.[su]\d+|rzi\.s32\.f32|rmi\.f32\.f32)"
    r"|(ld|st)\.(global|shared|param)(\.nc)?(\.v[24])?\.f32"
)
FLOAT = re.compile(r"\.(b?f|tf)(16|32|64)")
FORBIDDEN = re.compile(r"\.approx|\.ftz|^(atom|red|w?g?mma|call|tcgen05)\b|\.local\b")
# Sums of integers are exact, so this is the one use of tensor cores that keeps the bits.
INTEGER_PRODUCT = "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"


def wrong_instructions(ptx):
    statements = re.findall(r"[\n{;]\s*(?:@!?%?\w+\s+)?([a-z][\w.]+)(?=[ \t])", ptx)
    if not any(FLOAT.search(name) for name in statements):
        return ["there is no float instruction to check"]
    return sorted(
        name
        for name in set(statements) - {INTEGER_PRODUCT}
        if FORBIDDEN.search(name) or (FLOAT.search(name) and not EXACT.fullmatch(name))
    )


def spills(ptxas, ptx, architecture):
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "in.ptx").write_text(ptx)
        command = [ptxas, f"-arch={architecture}", "--warn-on-spills", "in.ptx", "-o", "out.cubin"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return [f"{architecture}: {result.stderr}"] if result.returncode or result.stderr else []


def main():
    ptx = sys.stdin.read()
    problems = wrong_instructions(ptx)
    oldest = re.search(r"\.target (sm_\d+)", ptx)[1]
    for architecture in sorted({oldest, "sm_90"}):
        problems += spills(sys.argv[1], ptx, architecture)
    sys.exit("\n".join(problems) or None)


main()
