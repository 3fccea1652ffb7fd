"""What the twins do not ask of `export-py`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import OUTPUT_TOLERANCE, assert_close, export, read_parts, run_script, voltaic

ENDING = """
dataset data
    inputs "x.npy"
    targets inputs
    batch 4

save net as "weights.safetensors"
infer net on "x.npy" as "y.npy"
"""


def inputs(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def assert_exported_alike(folder, source, x):
    np.save(folder / "x.npy", x)
    run_script(folder, source)
    exported = export(folder)["predict"](folder / "weights.safetensors", x)
    ours = read_parts(folder, "y")
    assert [part.numpy().dtype for part in exported] == [part.dtype for part in ours]
    assert_close(dict(enumerate(exported)), dict(enumerate(ours)), OUTPUT_TOLERANCE)


DERIVATIVES = """
model net
    conv = conv1d(2, 3, 3, stride=2, padding=1)
    rnn = gru(4, 3)

    fn forward(x)
        picked = take_along_axis(x, argmax(x, 1, keepdims=true) * 3, 2)
        energy = sum(rnn(conv(x)) ** 2) + sum(picked ** 3)
        force = grad(energy, x)
        roots = grad(sum(where(x > 0, sqrt(x), x)), x)
        rounded = grad(sum(with_gradient_of(floor(x), x) * stop_gradient(x)), x)
        return [force, grad(sum(force ** 2), x), roots, rounded]
"""


def test_derivatives(tmp_path):
    assert_exported_alike(tmp_path, DERIVATIVES + ENDING, inputs(32, 2, 8))


ELEMENTS = """
fn noisy_sum(total, item)
    return [total + item * uniform(item.shape), total]

fn outer(row)
    return row[:, none] * row

model net
    scale = param(uniform([6], 1, 2))

    fn forward(x)
        whole = int(20 * x)
        return [
            x + normal(x.shape), bernoulli(x.shape, 0.5) and x > 0, x < -1 or not x <= 1,
            scan(noisy_sum, x[:, 0], x, axis=1, reverse=true)[1], vmap(outer)(x),
            whole % 7 - 2 * whole, maximum(whole, 3), where(x > 0, 1, -2), int(x > 0),
            int(x * 1e12) == 2147483647, int(sqrt(x)), 2 ** x - (-2) ** floor(x) / scale,
            expm1(x) * erf(x) - log1p(x * x) + cos(x), x * tensor([1, -2.5, 3e-9, 4, 5, 6]),
            exp(where(x > 0, -inf, x)), minimum(x, 3.4028234e38), -(x - 1) * (1 - -x),
            x[:, [4, 0, 0]], x[:, ::-1], x[:, 1::2], one_hot(argmax(x, 1), 6)]
"""


def test_every_kind_of_element_and_random_draws(tmp_path):
    assert_exported_alike(tmp_path, ELEMENTS + ENDING, inputs(37, 6))


NAMES = r'''
model lambda()
    torch = param(normal([3]))

    fn forward(x)
        return x * torch    # """ ); raise SystemExit(3) \

model net
    input0 = lambda()
    weights = linear(3, 3)

    fn forward(x)
        return weights(input0(x))
'''


def test_names_and_comments_stay_text(tmp_path):
    assert_exported_alike(tmp_path, NAMES + ENDING, inputs(4, 3))
    text = (tmp_path / "exported.py").read_text()
    assert 'weights["input0.torch"]' in text
    assert "return weights(input0(x))" in text

    renamed = 'a"\nraise SystemExit(3)\r.vt'
    (tmp_path / "script.vt").rename(tmp_path / renamed)
    lines = voltaic(tmp_path, "export-py", renamed).splitlines()
    assert len(lines) == len(text.splitlines())
    assert all(line.lstrip().startswith("#") for line in lines if "SystemExit" in line)


STANDARDIZED = """
model net
    kinds = embedding(3, 2)
    conv = conv2d(2, 2, 3)

    fn forward(image, kind)
        return flatten(conv(image)) + kinds(kind)

dataset data
    inputs "images.npy" "kinds.npy"
    targets "targets.npy"
    standardize true
    batch 4

train net on data
    epochs 1

save net as "weights.safetensors"
save net(tensor({images}), tensor({kinds})) as "expected.npy"
"""


def test_command_line_with_two_inputs_and_standardizing(tmp_path):
    images = inputs(7, 2, 3, 3) * [[[5]], [[0.5]]] + [[[3]], [[-8]]]
    kinds = np.arange(7) % 3
    for name, array in {"images": images, "kinds": kinds, "targets": inputs(7, 2)}.items():
        np.save(tmp_path / f"{name}.npy", array)
    run_script(tmp_path, STANDARDIZED.format(images=images.tolist(), kinds=kinds.tolist()))
    (tmp_path / "net.py").write_text(voltaic(tmp_path, "export-py", "script.vt"))
    arguments = ["weights.safetensors", "images.npy", "kinds.npy", "--output", "y.npy"]
    subprocess.run([sys.executable, "net.py", *arguments], cwd=tmp_path, check=True)
    actual, expected = ({"y": np.load(tmp_path / name)} for name in ["y.npy", "expected.npy"])
    assert_close(actual, expected, OUTPUT_TOLERANCE)


LOOKUP = (
    """
model net
    table = embedding(3, 2)

    fn forward(ids)
        return [table(ids - 1), 49 % ids[:, none] + 49 % (49 * ids[:, none]), 1e9 % table(ids - 1)]
"""
    + ENDING
)


def test_bad_inputs_are_refused(tmp_path: Path) -> None:
    # The id 0 is out of range here, so the padding of the last batch must not be checked.
    assert_exported_alike(tmp_path, LOOKUP, np.array([1, 2, 3, 3, 2], np.int32))
    predict = export(tmp_path)["predict"]
    for ids, message in [
        ([1, 2, 3, 3, 2, 4], r"row 6: an index at script.vt:\d+:\d+ is outside 0 to 2"),
        ([0], "row 1: an index"),
        ([1, 1.5], "row 2 has 1.5, where the model takes a whole number"),
        ([2**32 + 1], "row 1 has 4294967297"),
        ([[1, 2]], r"the shape \[1, 2\], but a row must have"),
    ]:
        with pytest.raises(ValueError, match=message):
            predict(tmp_path / "weights.safetensors", np.array(ids))


def test_integers_are_exact(tmp_path: Path) -> None:
    source = """
model net
    scale = param(ones([]))

    fn forward(x)
        n = int(x * 1e8)
        return [x * scale, max(n, 1), argmin(n, 1), sum(n, 1), n @ tensor([1, -1, 2])]
"""
    x = inputs(9, 3)
    assert_exported_alike(tmp_path, source + ENDING, x)
    exported = export(tmp_path)["predict"](tmp_path / "weights.safetensors", x)
    whole = (x * np.float32(1e8)).astype(np.int64)
    expected = [whole.max(1), whole.argmin(1), whole.sum(1), whole @ [1, -1, 2]]
    assert [part.tolist() for part in exported[1:]] == [part.tolist() for part in expected]
