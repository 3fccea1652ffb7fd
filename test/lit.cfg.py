# To run some of the tests: $(tools/llvm-prefix)/bin/lit -v build/test --filter=NAME
import ctypes.util
import glob
import os
import shlex
import shutil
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
# A test that downloads starts a server of its own, and names it as the mirror.
config.environment["VOLTAIC_OFFLINE"] = "1"

cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")

# The slow tests read the user's datasets, which a home of their own would hide.
if lit_config.params.get("slow"):
    data = os.environ.get("VOLTAIC_DATA", os.path.join(cache, "voltaic", "datasets"))
    config.environment["VOLTAIC_DATA"] = os.path.abspath(data)
else:
    # The others must say the same on a machine that has a GPU.
    config.environment["CUDA_VISIBLE_DEVICES"] = ""

# NVIDIA's own tools are optional. `tools/setup` puts them in the user's cache.
cuda_homes = [os.path.join(cache, "voltaic", "cuda"), "/usr/local/cuda"]
library_folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
library_folders += [os.path.join(home, name) for home in cuda_homes for name in ("lib", "lib64")]
nvrtc_folders = [
    folder
    for folder in library_folders
    if folder and glob.glob(os.path.join(glob.escape(folder), "libnvrtc.so.1[23]"))
]
if nvrtc_folders or ctypes.util.find_library("nvrtc"):
    config.available_features.add("nvrtc")
if nvrtc_folders:
    inherited = config.environment.get("LD_LIBRARY_PATH")
    config.environment["LD_LIBRARY_PATH"] = os.pathsep.join(
        filter(None, [nvrtc_folders[0], inherited])
    )

ptxas_folders = [os.path.join(home, "bin") for home in cuda_homes] + os.get_exec_path()
ptxas = shutil.which("ptxas", path=os.pathsep.join(ptxas_folders))
if ptxas:
    config.available_features.add("ptxas")
    config.substitutions.append(("%ptxas", shlex.quote(ptxas)))

inputs = os.path.join(config.test_source_root, "Inputs")
faults = os.path.join(config.repository, "test", "e2e", "faults", "Inputs", "survive.py")
checked_card = os.path.join(config.test_exec_root, "checked-card")
config.substitutions += [
    ("%examples", shlex.quote(os.path.join(config.repository, "examples"))),
    ("%build", shlex.quote(os.path.dirname(config.tool_folders[0]))),
    ("%inputs", shlex.quote(inputs)),
    ("%make", f"{shlex.quote(sys.executable)} {shlex.quote(os.path.join(inputs, 'make.py'))}"),
    ("%same_run", "bash " + shlex.quote(os.path.join(inputs, "same-run.sh"))),
    ("%reproducible", "bash " + shlex.quote(os.path.join(inputs, "reproducible.sh"))),
    ("%repeatable", "bash " + shlex.quote(os.path.join(inputs, "repeatable.sh"))),
    ("%between", shlex.join([sys.executable, os.path.join(inputs, "between.py")])),
    ("%learns", shlex.join([sys.executable, os.path.join(inputs, "learns.py")])),
    ("%survive", shlex.join([sys.executable, "-B", faults, config.fault_library])),
    ("%no_locks", shlex.quote(config.fault_library.replace("libfaults", "libno_locks"))),
    ("%python", shlex.quote(sys.executable)),
    # `%standin [NAME=VALUE...] COMMAND` gives it the GPU of test/standin.
    ("%standin", shlex.join(["bash", os.path.join(inputs, "standin.sh"), checked_card])),
    # split-file replaces an empty folder, so it cannot be given the current one.
    ("%unpack", "split-file %s %t.parts && cp -r %t.parts/. ."),
    # `%exits N COMMAND` passes only on that exit code, where `not` takes any failure.
    ("%exits", "bash " + shlex.quote(os.path.join(inputs, "exits.sh"))),
]
