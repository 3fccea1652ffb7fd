"""Trains a `.vt` model and its PyTorch twin from the same weights and batches."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import optax
import pytest
import torch
from harness import (
    GRADIENT_TOLERANCE,
    OUTPUT_TOLERANCE,
    TRAINING_TOLERANCE,
    assert_close,
    assert_within,
    export,
    read_metrics,
    read_parts,
    run_script,
)
from safetensors.numpy import load_file, save_file

STEPS = 20
BATCH = 8
# One step of SGD this long leaves the trainer's own gradient in the weights, with all its digits.
LONG_STEP = 2**30

SCRIPT = """
{twins.source}

dataset probe
    inputs "x.npy"
    targets "y.npy"
    batch {batch}
    shuffle false

dataset data
    inputs "x.npy"
    targets "y.npy"
    test_inputs "x.npy"
    test_targets "y.npy"
    batch {batch}
    shuffle false

load net as "initial.safetensors"
train net on probe
    steps 1
    loss {twins.loss}
    metrics []
    optimizer sgd
    lr {long_step}
save net as "stepped.safetensors"

load net as "initial.safetensors"
infer net on "x.npy" as "before.npy"
train net on data
    steps {steps}
    loss {twins.loss}
    metrics [{metrics}]
    optimizer {twins.optimizer}
    lr {twins.lr}
save net as "trained.safetensors"
infer net on "x.npy" as "after.npy"
"""


def normal(*shape):
    return torch.randn(shape, dtype=torch.float32)


def plain_descent(module):
    return [torch.optim.SGD(module.parameters(), lr=0.05)]


@dataclass
class Twins:
    """`source` defines the model `net`. The fields that start with `torch_` are its twin's."""

    source: str
    torch_module: torch.nn.Module
    inputs: torch.Tensor
    targets: torch.Tensor
    loss: str
    torch_loss: Callable
    optimizer: str = "sgd"
    lr: str = "0.05"
    torch_optimizers: Callable = plain_descent
    torch_metrics: dict[str, Callable] = field(default_factory=dict)
    part_names: list[str] = field(default_factory=lambda: ["output"])


class Optax:
    """Lets an optax transformation step PyTorch's weights."""

    def __init__(self, weights, transformation):
        self.weights, self.transformation = list(weights), transformation
        self.state = transformation.init([w.detach().numpy() for w in self.weights])

    def step(self):
        values = [w.detach().numpy() for w in self.weights]
        gradients = [w.grad.numpy() for w in self.weights]
        updates, self.state = self.transformation.update(gradients, self.state, values)
        for weight, value in zip(self.weights, optax.apply_updates(values, updates), strict=True):
            weight.data = torch.tensor(np.asarray(value))


@dataclass
class Outcome:
    before: dict
    gradients: dict
    trained: dict
    after: dict
    metrics: dict


def arrays(named):
    return {name: tensor.detach().numpy().copy() for name, tensor in named}


def save_for_voltaic(module, path):
    state = arrays(module.state_dict().items())
    save_file({n: x.astype("f4" if x.dtype.kind == "f" else "i4") for n, x in state.items()}, path)


def train_voltaic(twins: Twins, folder: Path) -> Outcome:
    np.save(folder / "x.npy", twins.inputs.numpy())
    np.save(folder / "y.npy", twins.targets.numpy())
    save_for_voltaic(twins.torch_module, folder / "initial.safetensors")
    metrics = ", ".join(twins.torch_metrics)
    run_script(
        folder,
        SCRIPT.format(twins=twins, batch=BATCH, steps=STEPS, long_step=LONG_STEP, metrics=metrics),
    )
    initial, stepped, trained = (
        load_file(folder / f"{stem}.safetensors") for stem in ["initial", "stepped", "trained"]
    )
    last = read_metrics(folder / "run/train-2", "test")[-1]
    return Outcome(
        before=dict(zip(twins.part_names, read_parts(folder, "before"), strict=True)),
        gradients={
            name: (initial[name].astype(float) - stepped[name]) / LONG_STEP
            for name, _ in twins.torch_module.named_parameters()
        },
        trained=trained,
        after=dict(zip(twins.part_names, read_parts(folder, "after"), strict=True)),
        metrics={name: last[name] for name in ["loss", *twins.torch_metrics]},
    )


def train_torch(twins: Twins) -> Outcome:
    module = twins.torch_module.double()
    x, y = (t.double() if t.is_floating_point() else t for t in [twins.inputs, twins.targets])

    def predict():
        output = module.eval()(x)
        parts = output if isinstance(output, list) else [output]
        return arrays(zip(twins.part_names, parts, strict=True))

    before = predict()
    optimizers = twins.torch_optimizers(module.train())
    gradients = None
    for inputs, targets in islice(cycle(zip(x.split(BATCH), y.split(BATCH), strict=True)), STEPS):
        module.zero_grad()
        twins.torch_loss(module(inputs), targets).backward()
        gradients = gradients or arrays(
            (name, weight.grad.to_dense()) for name, weight in module.named_parameters()
        )
        for optimizer in optimizers:
            optimizer.step()
    after = predict()
    measures = {"loss": twins.torch_loss} | twins.torch_metrics
    metrics = arrays((name, measure(module(x), y)) for name, measure in measures.items())
    return Outcome(before, gradients, arrays(module.state_dict().items()), after, metrics)


@dataclass
class Trial:
    folder: Path
    twins: Twins
    ours: Outcome
    theirs: Outcome


class Agreement:
    """The tests of a pair of twins. A subclass gives the fixture `make_twins`."""

    @pytest.fixture(scope="class")
    @staticmethod
    def trial(make_twins, tmp_path_factory):
        torch.manual_seed(0)
        twins, folder = make_twins(), tmp_path_factory.mktemp("twins")
        return Trial(folder, twins, train_voltaic(twins, folder), train_torch(twins))

    def test_outputs(self, trial):
        assert_close(trial.ours.before, trial.theirs.before, OUTPUT_TOLERANCE)

    def test_gradients(self, trial):
        assert_close(trial.ours.gradients, trial.theirs.gradients, GRADIENT_TOLERANCE)

    def test_trained_weights(self, trial):
        initial = load_file(trial.folder / "initial.safetensors")
        limits = {}
        for name, weight in trial.theirs.trained.items():
            moved = np.abs(weight - initial[name]).max()
            limits[name] = TRAINING_TOLERANCE * moved + STEPS * 2.0**-24 * np.abs(weight).max()
            assert moved > 100 * limits[name], f"{name} moved too little to show a fault"
        assert_within(trial.ours.trained, trial.theirs.trained, limits)

    def test_trained_outputs_and_metrics(self, trial):
        assert_close(trial.ours.after, trial.theirs.after, TRAINING_TOLERANCE)
        assert_close(trial.ours.metrics, trial.theirs.metrics, TRAINING_TOLERANCE)

    def test_exported_program(self, trial):
        predict = export(trial.folder)["predict"]
        parts = predict(trial.folder / "trained.safetensors", trial.twins.inputs)
        exported = dict(zip(trial.twins.part_names, parts, strict=True))
        assert_close(exported, trial.ours.after, OUTPUT_TOLERANCE)
