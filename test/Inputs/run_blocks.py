"""Runs the examples of a Markdown page, in order, in the current folder.

A ```vt block must succeed with no warning, and print what its `# prints ...` comments say, in
order. One whose first line is `# NAME.vt` is saved under that name, for later blocks to use.
With `--shell`, the ```sh blocks must succeed too. A page marks commands that a test cannot run,
such as those that install something, as ```bash. A listing right after such a block, in
```mlir, ```asm, ```cuda or ```text, must be an excerpt of its output, with `...` for the gaps.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path


def fault_in_script(block: str, number: int) -> str:
    """What is wrong with the block, or nothing."""
    named = re.match(r"# (\S+\.vt)\n", block)
    script = Path(named[1] if named else f"block{number}.vt")
    script.write_text(block)
    run = subprocess.run(["voltaic", "run", script], capture_output=True, text=True, check=False)
    output = run.stdout + run.stderr
    if run.returncode != 0 or "warning:" in output:
        return f"exit code {run.returncode}:\n{output}"
    lines = iter(run.stdout.splitlines())
    for promised in re.findall(r"# prints (.*)", block):
        if promised not in lines:
            return f"expected `{promised}` in:\n{output}"
    return ""


def fault_in_excerpt(excerpt: str, output: str) -> str:
    """White space is ignored, so that a page can wrap long lines."""
    rest = "".join(output.split())
    for piece in re.split(r"\.\.\.|\n", excerpt):
        wanted = "".join(piece.split())
        if wanted not in rest:
            return f"the output lacks `{piece}`, or has it earlier"
        rest = rest[rest.index(wanted) + len(wanted) :]
    return ""


def fault_in_commands(block: str, excerpt: str) -> str:
    run = subprocess.run(["bash", "-exc", block], capture_output=True, text=True, check=False)
    if run.returncode != 0:
        return run.stdout + run.stderr
    return fault_in_excerpt(excerpt, run.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("--shell", action="store_true")
    arguments = parser.parse_args()

    languages = "vt|sh" if arguments.shell else "vt"
    listing = r"\n\n```(?:mlir|asm|cuda|text)\n(.*?)^```"
    pattern = rf"^```({languages})\n(.*?)^```(?:{listing})?"
    blocks = re.findall(pattern, arguments.page.read_text(), re.DOTALL | re.MULTILINE)
    if not blocks:
        sys.exit("the page has no block to run")
    faults = []
    for number, (language, block, excerpt) in enumerate(blocks):
        is_script = language == "vt"
        fault = fault_in_script(block, number) if is_script else fault_in_commands(block, excerpt)
        if fault:
            faults.append(f"{block}\n{fault}")
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
