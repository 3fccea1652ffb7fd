"""What buckets gain on ragged rows, and `dedup` on repeated ones.

Training is the mean step of examples/ragged.vt and examples/dedup.vt over whole epochs, in
milliseconds for 1,000 rows, against one bucket of the greatest length and against `dedup false`.
Evaluation and inference are whole runs of `voltaic-rt`, from its start to its last file, on 51,200
rows of which nine in ten repeat another, in random order, with an MLP of 1.3M weights.
"""

import json
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np  # type: ignore[import-not-found, unused-ignore]

from ..rig import CORES, REPOSITORY, RUNTIME, VOLTAIC, Rig, ask_voltaic, output_of
from ..table import Row, milliseconds, ratio

ROWS, DISTINCT_ROWS, WIDTH = 51_200, 5_120, 256
CLASSIFIER = f"""
dataset repeats
    inputs "x.npy"
    targets "y.npy"
    num_classes 10
    batch 256
model net
    mlp = sequential([linear({WIDTH}, 1024), relu, linear(1024, 1024), relu, linear(1024, 10)])
    fn forward(x)
        return mlp(x / 255)
train net on repeats
    steps 0
"""


def compiled(rig: Rig, source: Path, *settings: str) -> Path:
    """Beside the source, where the library looks for its data."""
    library = source.with_name(f"{len(settings)}-{source.stem}.so")
    flags = [f"--set={setting}" for setting in settings]
    output_of(
        VOLTAIC, "compile", source, "-o", library, f"--cpu-target={rig.options.cpu_target}", *flags
    )
    return library


def write_classifier(folder: Path) -> Path:
    dice = np.random.default_rng(0)
    distinct = dice.integers(256, size=(DISTINCT_ROWS, WIDTH), dtype=np.uint8)
    rows = distinct[dice.permutation(ROWS) % DISTINCT_ROWS]
    np.save(folder / "x.npy", rows)
    np.save(folder / "y.npy", rows[:, 0] % 10)
    (folder / "net.vt").write_text(CLASSIFIER)
    return folder / "net.vt"


def training_ms(rig: Rig, library: Path) -> float:
    one_epoch = ("--run-dir", rig.new_folder() / "run", "--set=train.epochs=1", "--json")
    epoch = json.loads(output_of(RUNTIME, "train", library, *one_epoch))["step"]
    found = ask_voltaic("profile", library, "--threads", CORES, "--steps", 3 * epoch)
    return 1e6 / float(found["rows_per_second"])


def process_ms(*arguments: object) -> float:
    start = time.perf_counter()
    output_of(RUNTIME, *arguments, "--threads", CORES)
    return 1e3 * (time.perf_counter() - start)


def compare(
    rig: Rig, name: str, time_of: Callable[[Path], float], pair: list[Path], target: float
) -> Row:
    best = rig.best_of_rounds(
        {"Without": partial(time_of, pair[0]), "With": partial(time_of, pair[1])}
    )
    row = Row(name, {column: milliseconds(figure) for column, figure in best.items()})
    row.figures["Speed-up"] = ratio(best["Without"] / best["With"])
    row.targets = [row.at_least("Speed-up", ratio(target))]
    return row


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    train = partial(training_ms, rig)
    folder = rig.new_folder()
    shutil.copytree(REPOSITORY / "examples", folder, dirs_exist_ok=True)
    source = folder / "ragged.vt"
    bucketed = compiled(rig, source)
    settings = ask_voltaic("info", bucketed)["models"][0]["settings"]
    longest = next(one["value"] for one in settings if one["name"] == "buckets").split()[-1]
    padded = compiled(rig, source, f"dataset.buckets={longest}")
    yield compare(rig, "buckets, training", train, [padded, bucketed], 2)

    source = folder / "dedup.vt"
    pair = [compiled(rig, source, "train.dedup=false"), compiled(rig, source)]
    yield compare(rig, "dedup, training", train, pair, 5)

    source = write_classifier(folder)
    pair = [compiled(rig, source, "train.dedup=false"), compiled(rig, source)]
    output_of(RUNTIME, "train", pair[0], "--run-dir", folder / "run")
    weights = ("--weights", folder / "run/weights.safetensors")
    files = ("--input", folder / "x.npy", "--output", folder / "out.npy")
    yield compare(rig, "dedup, evaluation", lambda it: process_ms("eval", it, *weights), pair, 5)
    yield compare(
        rig, "dedup, inference", lambda it: process_ms("infer", it, *weights, *files), pair, 5
    )
