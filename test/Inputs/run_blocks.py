"""Runs each ```vt block of a Markdown page in the current folder.

A block must succeed with no warning, and print what its `# prints ...` comments say, in order.
One whose first line is `# NAME.vt` is saved under that name, for later blocks to import.
"""

import re
import subprocess
import sys
from pathlib import Path


def fault_in(block: str, number: int) -> str:
    """What is wrong with the block, or nothing."""
    named = re.match(r"# (\S+\.vt)\n", block)
    script = Path(named[1] if named else f"block{number}.vt")
    script.write_text(block)
    run = subprocess.run(["voltaic", "run", script], capture_output=True, text=True, check=False)
    output = run.stdout + run.stderr
    if run.returncode != 0 or "warning:" in output:
        return output
    lines = iter(run.stdout.splitlines())
    for promised in re.findall(r"# prints (.*)", block):
        if promised not in lines:
            return f"expected `{promised}` in:\n{output}"
    return ""


def main() -> None:
    blocks = re.findall(
        r"^```vt\n(.*?)^```", Path(sys.argv[1]).read_text(), re.DOTALL | re.MULTILINE
    )
    if not blocks:
        sys.exit("the page has no vt block")
    faults = [
        f"{block}\n{fault}" for i, block in enumerate(blocks) if (fault := fault_in(block, i))
    ]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
