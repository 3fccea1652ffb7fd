# To run some of the tests: $(llvm-config-22 --bindir)/lit -v build/test/lit --filter=NAME
import os
import shlex
import sys

import lit.formats

config.name = "voltaic"
config.suffixes = [".vt", ".mlir", ".test"]
config.excludes = ["Inputs"] if lit_config.params.get("slow") else ["Inputs", "slow"]
config.test_source_root = os.path.dirname(__file__)

# Each test starts in an empty folder, with a home and a cache of its own beside it.
config.test_format = lit.formats.ShTest(
    execute_external=True,
    preamble_commands=[
        "rm -rf %t.work %t.home && mkdir -p %t.work %t.home && cd %t.work",
        "export HOME=%t.home XDG_CACHE_HOME=%t.home/cache",
    ],
)
config.environment["PATH"] = os.pathsep.join(config.tool_folders + [config.environment["PATH"]])

# The slow tests read the user's datasets, which a home of their own would hide.
if lit_config.params.get("slow"):
    cache = os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))
    data = os.environ.get("VOLTAIC_DATA", os.path.join(cache, "voltaic", "datasets"))
    config.environment["VOLTAIC_DATA"] = os.path.abspath(data)

inputs = os.path.join(config.test_source_root, "Inputs")
config.substitutions += [
    ("%examples", shlex.quote(os.path.join(config.repository, "examples"))),
    ("%inputs", shlex.quote(inputs)),
    ("%make", f"{shlex.quote(sys.executable)} {shlex.quote(os.path.join(inputs, 'make.py'))}"),
    ("%same_run", "bash " + shlex.quote(os.path.join(inputs, "same-run.sh"))),
    ("%reproducible", "bash " + shlex.quote(os.path.join(inputs, "reproducible.sh"))),
    ("%repeatable", "bash " + shlex.quote(os.path.join(inputs, "repeatable.sh"))),
    ("%between", shlex.join([sys.executable, os.path.join(inputs, "between.py")])),
    ("%python", shlex.quote(sys.executable)),
    # split-file replaces an empty folder, so it cannot be given the current one.
    ("%unpack", "split-file %s %t.parts && cp -r %t.parts/. ."),
    # `%exits N COMMAND` passes only on that exit code, where `not` takes any failure.
    ("%exits", "bash " + shlex.quote(os.path.join(inputs, "exits.sh"))),
]
