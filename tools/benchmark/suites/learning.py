"""How well models learn in int8, beside fp32: the final validation loss, or the test accuracy.

Each model is trained to its end in both precisions with the seeds 1, 2 and 3, and the difference
of the means is judged. Evaluation is in fp32 either way. The figures are the same on any device.
The models are gpt, llama, fashion-mlp, fashion-cnn and distilgpt2. The last is downloaded, and then
fine-tuned on Tiny Shakespeare with seed 1 only. On two cores, all this takes about twenty minutes.
"""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from ..rig import CACHE, REPOSITORY, VOLTAIC, Rig, ask_voltaic, output_of
from ..table import Figure, Row

PRECISIONS = ("fp32", "int8")
WORSE = "Worse by"


@dataclass(frozen=True)
class Experiment:
    # In examples.
    script: str
    # How much worse int8 may end, in nats or in points of accuracy.
    tolerance: float
    is_classifier: bool = False
    settings: tuple[str, ...] = ()
    seeds: tuple[int, ...] = (1, 2, 3)

    def flags(self, precision: str) -> list[str]:
        return [f"--set={setting}" for setting in (f"train.precision={precision}", *self.settings)]

    def figure(self, value: float, sign: str = "") -> Figure:
        return Figure(value, format(value, sign + (".2f" if self.is_classifier else ".4f")))


FINE_TUNING = ("dataset.context=128", "dataset.batch=2", "dataset.val_split=0.02", "train.steps=60")
EXPERIMENTS = {
    "gpt": Experiment("gpt.vt", 0.01),
    "llama": Experiment("bench/learning/llama.vt", 0.01),
    "fashion-mlp": Experiment("fashion_mlp.vt", 0.3, is_classifier=True),
    "fashion-cnn": Experiment("fashion_cnn.vt", 0.3, is_classifier=True),
    "distilgpt2": Experiment("pretrained/finetune.vt", 0.02, settings=FINE_TUNING, seeds=(1,)),
}


def find_shakespeare() -> Path:
    """Where Voltaic finds the text, or has put it."""
    root = Path(os.environ.get("VOLTAIC_DATA") or CACHE / "datasets")
    for folder in (root / "tiny_shakespeare", root, CACHE / "datasets/tiny_shakespeare"):
        if (text := folder / "tiny_shakespeare.txt").exists():
            return text.resolve()
    sys.exit("Tiny Shakespeare is missing; `voltaic run examples/gpt.vt` downloads it")


def beside_distilgpt2(rig: Rig, script: Path) -> Path:
    """A copy of the script, in a folder that has the published model and the text's tokens."""
    folder = rig.new_folder()
    there = ("env", "--chdir", folder)
    python = (REPOSITORY / "tools/peers", "--published")
    output_of(*there, *python, script.with_name("prepare.py"), find_shakespeare())
    output_of(*there, VOLTAIC, "extract", "distilgpt2")
    return Path(shutil.copy(script, folder))


def require_int8_products(script: Path, experiment: Experiment) -> None:
    """Without any, the comparison could not fail."""
    (model,) = ask_voltaic("info", script, *experiment.flags("int8"))["models"]
    if model["precision"] != "int8":
        sys.exit(f"no product of {script.name} runs in int8")


def train(rig: Rig, script: Path, experiment: Experiment, precision: str, seed: int) -> float:
    folder = rig.new_folder()
    run = (f"--seed={seed}", f"--device={rig.options.device}", f"--run-dir={folder}", "--quiet")
    printed = output_of(VOLTAIC, "run", script, *experiment.flags(precision), *run, "--json")
    shutil.rmtree(folder)
    metrics = json.loads(printed.splitlines()[0])["metrics"]
    if experiment.is_classifier:
        return 100 * float(metrics["test"]["accuracy"])
    return float(metrics["val"]["loss"])


def compare(title: str, experiment: Experiment, fp32: float, int8: float) -> Row:
    figures = dict(zip(PRECISIONS, map(experiment.figure, (fp32, int8)), strict=True))
    worse = fp32 - int8 if experiment.is_classifier else int8 - fp32
    return Row(title, figures | {WORSE: experiment.figure(worse, "+")})


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    for name in names:
        experiment = EXPERIMENTS[name]
        script = REPOSITORY / "examples" / experiment.script
        if name == "distilgpt2":
            script = beside_distilgpt2(rig, script)
        require_int8_products(script, experiment)
        results = []
        for seed in experiment.seeds:
            results.append([train(rig, script, experiment, it, seed) for it in PRECISIONS])
            yield compare(f"{name}, seed {seed}", experiment, *results[-1])
        row = compare(f"{name}, mean", experiment, *map(mean, zip(*results, strict=True)))
        row.targets = [row.at_most(WORSE, Figure(experiment.tolerance, str(experiment.tolerance)))]
        yield row
