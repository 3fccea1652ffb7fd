"""The wall time of examples/fashion_mlp.vt from command to final accuracy, beside the peers.

A peer is a fresh Python that reads the same four files, trains the same model with the same batch,
optimizer and schedule, and tests it after each epoch. It keeps the data in one array and writes no
file. JAX is tried with a compiled step and with a compiled epoch. Cold is with an empty cache of
compiled code. torch.compile always has a warm one, and counts in both rows. On a new machine, the
first round fills the peers' caches.
"""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from ..fashion.job import Job
from ..peer import EAGER
from ..rig import CACHE, CORES, REPOSITORY, VOLTAIC, Rig, output_of
from ..table import Figure, Row, seconds, share

PROGRAM = REPOSITORY / "examples/fashion_mlp.vt"
# Seeds alone move the accuracy by a few tenths of a point.
ACCURACY_TOLERANCE = 0.015
TWINS = {
    EAGER: {EAGER: ("with_torch", "eager")},
    "torch.compile": {"torch.compile": ("with_torch", "compiled")},
    "JAX": {"JAX, step": ("with_jax", "step"), "JAX, epoch": ("with_jax", "epoch")},
}


def find_data() -> Path:
    """Where Voltaic finds the files, or has just put them."""
    folders = [CACHE / "datasets/fashion_mnist", Path("/usr/share/datasets/fashion-mnist")]
    if root := os.environ.get("VOLTAIC_DATA"):
        folders.insert(0, Path(root) / "fashion_mnist")
    for folder in folders:
        if (folder / "t10k-images-idx3-ubyte.gz").exists():
            return folder
    sys.exit(f"Fashion-MNIST's gzip files are in none of {', '.join(map(str, folders))}")


def read_job(rig: Rig) -> Job:
    """From a run's manifest, so that the twins follow the example."""
    folder = rig.new_folder()
    output_of(VOLTAIC, "run", PROGRAM, "--run-dir", folder, "--stop-after=1")
    manifest = json.loads((folder / "manifest.json").read_text())
    settings = {name: setting["value"] for name, setting in manifest["settings"].items()}
    variables = manifest["variables"]
    peak = re.fullmatch(r"cosine\(([^,]*)\)", settings["lr"])
    if not peak or (settings["optimizer"], variables["model.activation"]) != ("adam", "relu"):
        sys.exit(f"the twins of {PROGRAM.name} have only relu, adam and cosine")
    widths = list(map(int, variables["model.layers"].split()))
    epochs = rig.options.epochs or int(settings["epochs"])
    return Job(str(find_data()), widths, int(settings["batch"]), epochs, float(peak[1]), CORES)


def run_voltaic(rig: Rig, job: Job, cache: Path | None) -> float:
    settings = (f"--set=dataset.source={job.folder}", f"--set=train.epochs={job.epochs}")
    run = ("--run-dir", rig.new_folder(), "--threads", CORES, "--json")
    home = str(cache or rig.new_folder())
    result = output_of(VOLTAIC, "run", PROGRAM, *settings, *run, XDG_CACHE_HOME=home)
    return float(json.loads(result)["metrics"]["test"]["accuracy"])


def run_twin(job: Job, module: str, style: str, **environment: str) -> float:
    command = (sys.executable, "-m", f"benchmark.fashion.{module}", job.as_argument(), style)
    return float(output_of(*command, **environment).split()[-1])


def timed(train: Callable[[], float]) -> tuple[float, float]:
    start = time.perf_counter()
    accuracy = train()
    return time.perf_counter() - start, accuracy


def measure(rig: Rig, _: list[str]) -> Iterator[Row]:
    job = read_job(rig)
    twins = {name: twin for peer in rig.options.peers for name, twin in TWINS[peer].items()}
    contestants: dict[str, Callable[[], float]] = {
        "Voltaic cold": partial(run_voltaic, rig, job, None),
        "Voltaic": partial(run_voltaic, rig, job, rig.new_folder()),
    }
    for name, twin in twins.items():
        contestants[name] = partial(run_twin, job, *twin)
        if name.startswith("JAX"):
            uncached = partial(run_twin, job, *twin, JAX_ENABLE_COMPILATION_CACHE="false")
            contestants[f"{name} cold"] = uncached
    # This fills its cache.
    contestants["Voltaic"]()
    results = rig.alternate({name: partial(timed, train) for name, train in contestants.items()})
    best = {name: min(rounds)[0] for name, rounds in results.items()}
    accuracies = {name: results[name][0][1] for name in ["Voltaic", *twins]}

    for cache, suffix in (("Cold", " cold"), ("Warm", "")):
        times = {name: best.get(name + suffix, best[name]) for name in accuracies}
        row = Row(cache, {name: seconds(taken) for name, taken in times.items()})
        row.figures["Of fastest"] = share(times["Voltaic"] / min(times[name] for name in twins))
        row.targets = [row.at_most("Of fastest", share(0.5))]
        yield row
    yield Row("Accuracy", {name: Figure(one, f"{one:.1%}") for name, one in accuracies.items()})
    if not max(accuracies.values()) - min(accuracies.values()) <= ACCURACY_TOLERANCE:
        sys.exit("the accuracies differ too much for the jobs to be the same")
