"""Milliseconds to infer one batch with embedded weights: dense, and pruned in each pattern.

`block` and `channel` prune 75%. A figure is the best round's median of `voltaic bench --weights`.
`deep-cnn` has four 3x3 convolutions of 64, 64, 128 and 128 channels, on colour images of 32 x 32.
"""

from collections.abc import Iterator
from functools import partial

from ..rig import CORES, Rig, ask_voltaic
from ..table import Row, milliseconds, ratio

BATCHES = (1, 8, 64)
SPARSITIES = {"block": 0.75, "channel": 0.75, "2:4": 0.5}
DEEP_CNN = """
model net
    convs = [conv2d(a, b, 3, padding=1) for a, b in [[3, 64], [64, 64], [64, 128], [128, 128]]]
    head = linear(128 * 8 * 8, 10)
    fn forward(x)
        for i in 2
            x = max_pool2d(relu(convs[2 * i + 1](relu(convs[2 * i](x)))), 2)
        return head(flatten(x))
dataset noise
    shape 3 32 32
    num_classes 10
train net on noise
"""


def inference_ms(rig: Rig, *arguments: object) -> float:
    options = rig.options
    flags = ("--seconds", options.seconds, "--cpu-target", options.cpu_target)
    found = ask_voltaic("bench", *arguments, *flags, "--device", options.device)
    rig.notes.add(f"Voltaic for {found.get('variant') or found['gpu']}")
    return float(found["ms_per_batch"])


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    source = rig.folder / "deep-cnn.vt"
    source.write_text(DEEP_CNN)
    programs = {name: rig.program(name) for name in names} | {"deep-cnn": [str(source)]}
    for name, program in programs.items():
        folder = rig.new_folder()
        ask_voltaic("run", *program, "--set=train.steps=1", "--run-dir", folder / "run")
        files = {"dense": folder / "run/weights.safetensors"}
        for pattern, sparsity in SPARSITIES.items():
            files[pattern] = folder / f"{len(files)}.safetensors"
            pruning = ("--pattern", pattern, "--sparsity", sparsity, "-o", files[pattern])
            ask_voltaic("sparsify", *program, "--weights", files["dense"], *pruning)
        for batch in BATCHES:
            for threads in sorted({1, CORES}):
                shape = (f"--set=train.batch={batch}", "--threads", threads)
                best = rig.best_of_rounds(
                    {
                        pattern: partial(inference_ms, rig, *program, *shape, "--weights", file)
                        for pattern, file in files.items()
                    }
                )
                row = Row(f"{name}, batch {batch}, threads {threads}", {})
                row.figures["Dense"] = milliseconds(best["dense"])
                row.figures |= {each: ratio(best["dense"] / best[each]) for each in SPARSITIES}
                row.targets = [row.at_least(each, ratio(2)) for each in ("block", "channel")]
                yield row
