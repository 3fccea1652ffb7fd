"""What `tools/bench` times in PyTorch and JAX is what it times in Voltaic."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import get_args

import jax
import numpy as np
import pytest
import torch
from harness import read_metrics, run_script, voltaic
from safetensors.numpy import load_file

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "tools"))

from benchmark import jax_twin, programs, torch_twin  # noqa: E402
from benchmark.random_models import RANDOM_MODELS, find_workload  # noqa: E402
from benchmark.workloads import Activation, Cnn, Gpt, Mlp, Optimizer, Stage, Workload  # noqa: E402

STEPS = 4
LOSS_TOLERANCE = 2e-5
STAGES = (
    Stage(4, kernel=4, stride=2, padding=2, norm="groupnorm", pool="avg"),
    Stage(5, kernel=2, padding=0, norm="batchnorm"),
)
TINY = [
    Workload(None, Mlp((5, 7, 3), "leaky_relu"), 3, "momentum"),
    Workload(None, Mlp((5, 7, 3), "elu", layernorm=True), 3, "adamw", classes=3),
    Workload(None, Mlp((5, 7, 3), "sigmoid"), 3, "rmsprop"),
    Workload(None, Mlp((5, 7, 3), "relu"), 3, "adagrad"),
    Workload(None, Cnn(STAGES, 2, 21, 6, "tanh"), 3, "adam", classes=3),
    Workload(None, Gpt(6, 2, 1, 5, 7), 2, "sgd", classes=4),
    Workload(None, Gpt(6, 2, 1, 5, 7, False, "rmsnorm", "silu"), 2, "sgd", classes=4),
]
SCRIPT = """
{model}
dataset noise
    inputs "x.npy"
    targets "y.npy"
    batch {batch}

save net as "initial.safetensors"
{training}
"""


@pytest.mark.parametrize("name", RANDOM_MODELS)
def test_parameter_counts(name, tmp_path):
    workload = find_workload(name)
    (tmp_path / "model.vt").write_text(programs.program_source(workload))
    (ours,) = json.loads(voltaic(tmp_path, "info", "model.vt", "--json"))["models"]
    in_torch = torch_twin.make_model(workload, "cpu").parameters()
    in_jax = jax.tree.leaves(jax_twin.make_model(workload)[0])
    assert sum(weight.numel() for weight in in_torch) == ours["parameters"]
    assert sum(weight.size for weight in in_jax) == ours["parameters"]
    assert workload.batch == ours["rows_per_step"]


def test_tiny_models_have_every_activation_and_optimizer():
    assert {workload.model.activation for workload in TINY} == set(get_args(Activation))
    assert {workload.optimizer for workload in TINY} == set(get_args(Optimizer))


def draw_batch(workload):
    random = np.random.default_rng(0)

    def draw(shape, labels):
        shape = (workload.batch, *shape)
        if labels:
            return random.integers(0, workload.classes, shape)
        return random.normal(size=shape).astype("f4")

    x = draw(workload.input_shape, workload.takes_tokens)
    return x, draw(workload.target_shape, workload.classes)


def train_voltaic(workload, x, y, folder):
    """The initial weights, in the order of the layers, and each step's loss."""
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", y)
    training = programs.training_source(workload).replace("1_000_000", f"{STEPS}\n    log_every 1")
    model = programs.model_source(workload)
    run_script(folder, SCRIPT.format(model=model, batch=workload.batch, training=training))
    (info,) = json.loads(voltaic(folder, "info", "script.vt", "--json"))["models"]
    saved = load_file(folder / "initial.safetensors")
    losses = [line["loss"] for line in read_metrics(folder / "run", "train")]
    return {weight["name"]: saved[weight["name"]] for weight in info["weights"]}, losses


def train_torch(workload, weights, x, y):
    model = torch_twin.make_model(workload, "cpu")
    for parameter, weight in zip(model.parameters(), weights.values(), strict=True):
        parameter.data.copy_(torch.from_numpy(weight))
    update = torch_twin.make_update(workload, model)
    return [float(update(torch.from_numpy(x), torch.from_numpy(y))) for _ in range(STEPS)]


def in_jax_layout(model, name, weight):
    if weight.ndim == 4:
        return weight.transpose(2, 3, 1, 0)
    if weight.ndim == 1 or name.startswith(("tokens", "positions")):
        return weight
    if isinstance(model, Cnn) and weight.shape[0] == model.hidden:
        # JAX flattens its images with the channels last.
        by_channel = weight.reshape(model.hidden, model.stages[-1].channels, -1)
        return by_channel.transpose(2, 1, 0).reshape(-1, model.hidden)
    return weight.T


def train_jax(workload, weights, x, y):
    template, model = jax_twin.make_model(workload)
    leaves = [in_jax_layout(workload.model, *named).copy() for named in weights.items()]
    update = jax_twin.make_update(workload, jax.tree.structure(template).unflatten(leaves), model)
    return [float(update(x, y)) for _ in range(STEPS)]


@pytest.mark.parametrize("workload", TINY, ids=lambda workload: workload.model.activation)
def test_losses(workload, tmp_path):
    # At this rate the later losses depend on the optimizer's details.
    workload = replace(workload, learning_rate=0.05)
    x, y = draw_batch(workload)
    weights, ours = train_voltaic(workload, x, y, tmp_path)
    assert train_torch(workload, weights, x, y) == pytest.approx(ours, rel=LOSS_TOLERANCE)
    assert train_jax(workload, weights, x, y) == pytest.approx(ours, rel=LOSS_TOLERANCE)
