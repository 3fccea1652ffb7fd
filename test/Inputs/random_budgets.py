"""Trains random programs under memory budgets: `random_budgets.py FIRST_SEED COUNT [FLAG...]`.

A budget that is too small must be refused with the least that would do. That least budget must then
compile, and train to the weights of a run that has none.
"""

import argparse
import re
import subprocess
from pathlib import Path
from random import Random


def draw_program(seed: int, int8: bool) -> str:
    """A stack of layers on [batch, time, width], which keep that shape."""
    random = Random(seed)
    time, width = 2 * random.randint(3, 16), 4 * random.randint(3, 12)
    if int8:
        time, width = time // 4 * 2 + 2, width + 80
    same = f"[-1, {time}, {width}]"
    layers = [
        (f"linear({width}, {width})", "gelu(L(x))"),
        (f"linear({width}, {width})", "x + dropout(tanh(L(x)), 0.2)"),
        (f"linear({2 * width}, {2 * width})", f"reshape(L(reshape(x, [-1, {2 * width}])), {same})"),
        (f"lstm({width}, {width})", "L(x)"),
        (f"gru({width}, {width})", "L(x[:, ::-1])"),
        (f"layernorm({width})", "L(x)"),
        (f"batchnorm({time})", "L(x)"),
        (f"groupnorm(2, {time})", "L(x)"),
        (f"multihead_attention({width}, 2, causal=true)", "x + L(x)"),
        (f"conv1d({time}, {time}, 3, padding=1, groups=2)", "relu(L(x))"),
        ("conv2d(1, 4, 3, padding=1)", f"reshape(max_pool2d(L(x[:, none]), 2), {same})"),
        (f"param(normal([3, {width}]))", "mean(vmap(wave, [0, none])(L, x), 0)"),
        (f"param(normal([{width}]))", "x * grad(sum(sin(x * L)), x)"),
        (f"param(normal([{width}]))", f"L * cumsum(softmax(x), 1) + x[:, :, arange({width}) % 5]"),
        (f"embedding({width}, {width})", "x + L(argmax(x, -1))"),
    ]
    chosen = random.choices(layers, k=random.randint(2, 4))
    members = [f"    layer{i} = {member}" for i, (member, _) in enumerate(chosen)]
    steps = [f"        x = {use.replace('L', f'layer{i}')}" for i, (_, use) in enumerate(chosen)]
    batch = random.randint(100, 400)
    return "\n".join(
        [
            "fn wave(rate, x)\n    return sin(rate * x)",
            "model net",
            *members,
            f"    head = linear({2 * width}, 3)\n    fn forward(x)",
            *steps,
            f"        return head(mean(reshape(x, [-1, {time // 2}, {2 * width}]), 1))",
            f"dataset noise\n    shape {time} {width}\n    num_classes 3",
            f"    batch {batch}\n    rows {batch + random.randint(2, batch)}",
            f"train net on noise\n    epochs 1\n    optimizer {random.choice(['sgd', 'adam'])}",
            f"    precision {'int8' if int8 else 'fp32'}\n",
        ]
    )


def voltaic(*arguments: str, status: int = 0) -> str:
    done = subprocess.run(["voltaic", *arguments], capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert done.returncode == status, f"{arguments} ended with {done.returncode}:\n{output}"
    return output


def check(seed: int, trains: bool, int8: bool) -> None:
    script = f"random{seed}.vt"
    Path(script).write_text(draw_program(seed, int8))
    plan = ["compile", script, "--cpu-target", "native", "--emit", "schedule", "--memory"]
    refusal = voltaic(*plan, "1MiB", status=1)
    least = re.search(r"The least that would do is (\d+MiB)", refusal)
    assert least, f"{script}: {refusal}"
    if not trains:
        voltaic(*plan, least[1])
        return
    voltaic("run", script, "--run-dir", f"whole{seed}")
    voltaic("run", script, "--run-dir", f"least{seed}", "--memory", least[1])
    for name in ["weights.safetensors", "metrics.jsonl"]:
        whole, tight = (Path(f"{run}{seed}", name).read_bytes() for run in ["whole", "least"])
        assert whole == tight, f"{script}: {name} differs under {least[1]}"


parser = argparse.ArgumentParser()
parser.add_argument("first", type=int)
parser.add_argument("count", type=int)
parser.add_argument("--plan-only", action="store_true")
parser.add_argument("--int8", action="store_true")
options = parser.parse_args()
for seed in range(options.first, options.first + options.count):
    check(seed, trains=not options.plan_only, int8=options.int8)
    print(f"seed {seed} passed", flush=True)
