"""What `tools/bench` times in PyTorch and JAX is what it times in Voltaic."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import get_args

import jax
import numpy as np
import pytest
import torch
from harness import read_metrics, run_script, voltaic
from safetensors.numpy import load_file

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "tools"))

from benchmark import jax_twin, programs, torch_layers, torch_twin  # noqa: E402
from benchmark.layer_programs import layer_source  # noqa: E402
from benchmark.random_layers import FAMILIES, draw_layer  # noqa: E402
from benchmark.random_models import RANDOM_MODELS, find_workload  # noqa: E402
from benchmark.rig import REPOSITORY  # noqa: E402
from benchmark.workloads import (  # noqa: E402
    CLIFFS,
    LARGE,
    REAL,
    Activation,
    Cnn,
    Gpt,
    Mlp,
    Optimizer,
    Stage,
    Workload,
)

STEPS = 4
LOSS_TOLERANCE = 2e-5
TINY_LAYER_FLOPS = (100_000, 5_000_000)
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
    inputs {x}
    targets "y.npy"
    batch {batch}

save net as "initial.safetensors"
{training}
"""


def describe(folder, script):
    (model,) = json.loads(voltaic(folder, "info", str(script), "--json"))["models"]
    return model


@pytest.mark.parametrize("name", RANDOM_MODELS)
def test_parameter_counts(name, tmp_path):
    workload = find_workload(name)
    (tmp_path / "model.vt").write_text(programs.program_source(workload))
    ours = describe(tmp_path, "model.vt")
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

    def draw(shape, limits):
        shape = (workload.batch, *shape)
        if any(limits):
            return random.integers(0, limits, shape)
        return random.normal(size=shape).astype("f4")

    x = draw(workload.input_shape, workload.id_limits)
    return x, draw(workload.target_shape, [workload.classes])


def train_voltaic(workload, model, x, y, folder):
    """The initial weights and state, in the order of the layers, and each step's loss."""
    inputs = {"x.npy": x}
    if len(workload.id_limits) > 1:
        inputs = {f"x{index}.npy": column for index, column in enumerate(x.T)}
    for name, array in (inputs | {"y.npy": y}).items():
        np.save(folder / name, np.ascontiguousarray(array))
    training = programs.training_source(workload).replace("1_000_000", f"{STEPS}\n    log_every 1")
    names = " ".join(f'"{name}"' for name in inputs)
    run_script(folder, SCRIPT.format(model=model, x=names, batch=workload.batch, training=training))
    info = describe(folder, "script.vt")
    saved = load_file(folder / "initial.safetensors")
    losses = [line["loss"] for line in read_metrics(folder / "run", "train")]
    weights = {weight["name"]: saved.pop(weight["name"]) for weight in info["weights"]}
    return weights, saved, losses


def train_torch(workload, weights, x, y, state=None):
    model = torch_twin.make_model(workload, "cpu")
    for parameter, weight in zip(model.parameters(), weights.values(), strict=True):
        parameter.data.copy_(torch.from_numpy(weight))
    for name, buffer in model.named_buffers():
        if (value := (state or {}).get(name.rpartition(".")[2])) is not None:
            buffer.copy_(torch.from_numpy(value))
    update = torch_twin.make_update(workload, model)
    return [float(update(torch.from_numpy(x), torch.from_numpy(y))) for _ in range(STEPS)]


def in_jax_layout(model, name, weight):
    if weight.ndim == 4:
        return weight.transpose(2, 3, 1, 0)
    if weight.ndim == 1 or name.startswith(("tokens", "positions", "first", "users", "items")):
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
    weights, _, ours = train_voltaic(workload, programs.model_source(workload), x, y, tmp_path)
    assert train_torch(workload, weights, x, y) == pytest.approx(ours, rel=LOSS_TOLERANCE)
    assert train_jax(workload, weights, x, y) == pytest.approx(ours, rel=LOSS_TOLERANCE)


SCRIPTED = REAL | LARGE | CLIFFS


def script_of(name):
    return REPOSITORY / f"examples/bench/{SCRIPTED[name].program}.vt"


@pytest.mark.parametrize("name", REAL | LARGE)
def test_shapes_of_real_models(name, tmp_path):
    workload = SCRIPTED[name]
    ours = describe(tmp_path, script_of(name))
    shapes = {weight["name"]: tuple(weight["shape"]) for weight in ours["weights"]}
    with torch.device("meta"):
        in_torch = torch_twin.make_model(workload, "meta").parameters()
    assert [weight.shape for weight in in_torch] == list(shapes.values())
    assert workload.batch == ours["rows_per_step"]
    if name in LARGE:
        return
    expected = [in_jax_layout(None, key, np.empty(shape, "i1")) for key, shape in shapes.items()]
    in_jax = jax.tree.leaves(jax_twin.make_model(workload)[0])
    assert [weight.shape for weight in in_jax] == [weight.shape for weight in expected]


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL | CLIFFS)
def test_losses_of_scripted_models(name, tmp_path):
    workload = SCRIPTED[name]
    x, y = draw_batch(workload)
    model = script_of(name).read_text().partition("\ndataset ")[0].replace("rows = 4096", "")
    weights, state, ours = train_voltaic(workload, model, x, y, tmp_path)
    # Equal work shows that the twins' batches have the script's shape.
    own, theirs = (describe(tmp_path, script) for script in (script_of(name), "script.vt"))
    assert own["flops_per_step"] == theirs["flops_per_step"]
    assert training_settings(own) == training_settings(theirs)
    losses = [train_torch(workload, weights, x, y, state)]
    if name in REAL:
        with jax.enable_x64(False), jax.default_matmul_precision("highest"):
            losses.append(train_jax(workload, weights, x, y))
    # MobileNet amplifies rounding so much that PyTorch and JAX soon differ from each other too.
    compared = 2 if name == "mobilenet" else STEPS
    for twin in losses:
        assert twin[:compared] == pytest.approx(ours[:compared], rel=LOSS_TOLERANCE)


def training_settings(model):
    names = ("optimizer", "lr", "clip_grad", "loss")
    return {one["name"]: one["value"] for one in model["settings"] if one["name"] in names}


@pytest.mark.parametrize(
    "index",
    [
        pytest.param(index, marks=[pytest.mark.slow] if index % 4 else [])
        for index in range(len(FAMILIES))
    ],
)
def test_losses_of_layers(index, tmp_path):
    layer = draw_layer(Random(index), FAMILIES[index], TINY_LAYER_FLOPS)
    source = layer_source(layer).replace("1_000_000", "1")
    run_script(tmp_path, source.replace("\ntrain ", '\nsave net as "initial.safetensors"\ntrain '))
    saved = {
        name: torch.tensor(x) for name, x in load_file(tmp_path / "initial.safetensors").items()
    }
    twin = torch_layers.Single(layer)
    weights = describe(tmp_path, "script.vt")["weights"]
    for parameter, weight in zip(twin.parameters(), weights, strict=True):
        assert list(parameter.shape) == weight["shape"]
        parameter.data.copy_(saved[weight["name"]])
    twin.ids = saved["ids"].long() if layer.ids else None
    twin.mask = saved.get("offsets", twin.mask)
    output = twin().detach()
    assert output.shape == saved["slope"].shape
    terms = output.double() * saved["slope"]
    (ours,) = read_metrics(tmp_path / "run", "train")
    # The terms have random signs, so their sum may be far smaller than their norm.
    assert ours["loss"] == pytest.approx(
        float(terms.sum()), abs=LOSS_TOLERANCE * float(terms.norm())
    )
