"""Checks what `voltaic run` computes against the same formulas in plain Python floats.

reference.py network CASE...    an activation, or `layernorm`
reference.py training CASE...   lines of a `train` block, separated by commas
"""

import json
import math
import pathlib
import subprocess
import sys

# Several fp32 roundings of values near 1, against float64.
TOLERANCE = 2e-5


def run(script):
    pathlib.Path("case.vt").write_text(script)
    output = subprocess.run(
        ["voltaic", "run", "case.vt", "--json", "--quiet"], stdout=subprocess.PIPE, check=True
    ).stdout
    return [value for line in output.splitlines() for value in json.loads(line).get("output", [])]


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


ACTIVATIONS = {
    "relu": lambda x: max(x, 0),
    "sigmoid": sigmoid,
    "tanh": math.tanh,
    "leaky_relu": lambda x: max(x, 0.01 * x),
    "leakyrelu": lambda x: max(x, 0.01 * x),
    "silu": lambda x: x * sigmoid(x),
    "gelu": lambda x: x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "softmax": lambda x: x,
}


def network(case):
    """Runs layers 1 3 2 with the weights of activations.test. Dropout must not show."""
    activation = "relu" if case == "layernorm" else case
    norm = "yes" if case == "layernorm" else "false"
    expected = []
    for x in (-1.5, 0.75):
        hidden = [ACTIVATIONS[activation](x * w + b) for w, b in [(1, 0.1), (-2, 0), (0.5, 0.3)]]
        if case == "layernorm":
            mean = sum(hidden) / 3
            deviation = math.sqrt(sum((h - mean) ** 2 for h in hidden) / 3 + 1e-5)
            hidden = [(h - mean) / deviation for h in hidden]
        columns = [((1, 0.5, -1), 0.2), ((-0.5, 0.25, 2), -0.4)]
        output = [sum(h * w for h, w in zip(hidden, ws, strict=True)) + b for ws, b in columns]
        if case == "softmax":
            output = [math.exp(y) / sum(map(math.exp, output)) for y in output]
        expected += output
    return expected, run(
        f"model m\n  layers 1 3 2\n  activation {activation}\n  layernorm {norm}\n  dropout 0.5\n"
        'load m as "start.volt"\ninfer m\n  input -1.5\n  input 0.75\n'
    )


ROWS = [(1, 2), (-0.5, 0.25), (2, 1), (0.25, -1), (-1, 0.5)]
EPOCHS, BATCH, RATE = 6, 2, 0.05


def change(optimizer, state, gradient, step):
    """What one update subtracts from a weight, before the learning rate."""
    if optimizer == "sgd":
        return gradient
    if optimizer in ("adam", "adamw"):
        state[0] = 0.9 * state[0] + 0.1 * gradient
        state[1] = 0.999 * state[1] + 0.001 * gradient**2
        return state[0] / (1 - 0.9**step) / (math.sqrt(state[1] / (1 - 0.999**step)) + 1e-8)
    if optimizer == "adagrad":
        state[1] += gradient**2
    else:
        state[1] = 0.99 * state[1] + 0.01 * gradient**2
    return gradient / (math.sqrt(state[1]) + 1e-8)


def rate(settings, epoch, step):
    factor = {
        None: 1,
        "cosine": (1 + math.cos(math.pi * epoch / EPOCHS)) / 2,
        "step": 0.1 ** (epoch // (EPOCHS // 3)),
    }[settings.get("lr_schedule")]
    return RATE * factor * min(step / int(settings.get("warmup_steps", 1)), 1)


def training(case):
    """Fits y = w x + b from w = 0.5 and b = -0.25 with the mean squared error."""
    settings = dict(line.split() for line in case.split(","))
    optimizer = settings["optimizer"]
    decay = float(settings.get("weight_decay", 0.01 if optimizer == "adamw" else 0))
    size = int(settings.get("batch", BATCH)) * int(settings.get("gradient_accumulation", 1))
    weights, states, step = [0.5, -0.25], [[0, 0], [0, 0]], 0
    for epoch in range(EPOCHS):
        for first in range(0, len(ROWS), size):
            step += 1
            rows = ROWS[first : first + size]
            slopes = [(2 * (weights[0] * x + weights[1] - y) / len(rows), x) for x, y in rows]
            gradients = [sum(s * x for s, x in slopes), sum(s for s, _ in slopes)]
            scale = min(1, float(settings.get("clip_grad", "inf")) / math.hypot(*gradients))
            for i, (weight, gradient) in enumerate(zip(weights, gradients, strict=True)):
                inside, outside = (0, decay) if optimizer == "adamw" else (decay, 0)
                descent = change(optimizer, states[i], scale * gradient + inside * weight, step)
                weights[i] -= rate(settings, epoch, step) * (descent + outside * weight)

    pathlib.Path("rows.csv").write_text("x,y\n" + "".join(f"{x},{y}\n" for x, y in ROWS))
    lines = "".join(f"  {key} {value}\n" for key, value in settings.items())
    return [weights[1], sum(weights)], run(
        f'model m\n  layers 1 1\ndataset d\n  source "rows.csv"\n  batch {BATCH}\n'
        "  shuffle false\n"
        f'load m as "start.volt"\ntrain m on d\n  epochs {EPOCHS}\n  lr {RATE}\n{lines}'
        "infer m\n  input 0\n  input 1\n"
    )


for case in sys.argv[2:]:
    expected, actual = {"network": network, "training": training}[sys.argv[1]](case)
    if not all(abs(e - a) <= TOLERANCE for e, a in zip(expected, actual, strict=True)):
        sys.exit(f"{case}: expected {expected}, got {actual}")
