"""The Python package, against the command line. `voltaic` must be on the PATH."""

import copy
import json
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import voltaic
from safetensors.numpy import save_file

ROOT = Path(__file__).parents[3]
SCRIPT = """
model net
    dense = linear(3, 8)
    head = linear(8, 3)
    fn forward(x)
        return head(dropout(relu(dense(x)), 0.25))

dataset rows
    inputs "x.npy"
    targets "y.npy"
    shuffle true
    standardize true
    batch 8

train net on rows
    epochs 3
    optimizer adamw
    lr cosine(0.05, warmup=2)
"""
X = np.random.default_rng(0).normal(5, 2, (83, 3)).astype(np.float32)
Y = X.argmax(axis=1)


def command(folder: Path, *words: str) -> str:
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def write(folder: Path, source: str, **arrays: np.ndarray) -> Path:
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    (folder / "net.vt").write_text(source)
    return folder / "net.vt"


def train(folder: Path, *flags: str) -> str:
    """The fingerprint that the command line gives the folder's library."""
    words = ["voltaic-rt", "train", "net.so", "--run-dir", "run", "--json", *flags]
    return json.loads(command(folder, *words))["fingerprint"]


def build(folder: Path, *flags: str) -> voltaic.Model:
    command(folder, "voltaic", "compile", "net.vt", "--cpu-target", "native", *flags)
    return voltaic.Model(folder / "net.so", threads=2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return write(tmp_path_factory.mktemp("net"), SCRIPT, x=X, y=Y).parent


@pytest.fixture(scope="module")
def model(folder: Path) -> voltaic.Model:
    return build(folder)


@pytest.fixture(scope="module")
def fingerprint(folder: Path, model: voltaic.Model) -> str:
    return train(folder, "--seed", "7")


@pytest.fixture
def state(model: voltaic.Model) -> voltaic.State:
    return model.init(7).replace(statistics_of=X)


def test_fit_repeats_the_run(folder, model, fingerprint):
    start = model.init(7)
    state, history = model.fit(start, X, Y)
    assert (state.fingerprint, state.step, start.step) == (fingerprint, 33, 0)
    lines = map(json.loads, (folder / "run/metrics.jsonl").read_text().splitlines())
    assert [epoch | {"split": "train"} for epoch in history] == list(lines)


def test_predictions_and_metrics_are_the_command_lines(folder, model, fingerprint):
    weights = "run/weights.safetensors"
    state = model.load(folder / weights)
    flags = ["net.so", "--weights", weights]
    command(folder, "voltaic-rt", "infer", *flags, "--input", "x.npy", "--output", "out.npy")
    assert np.array_equal(model.predict(state, X), np.load(folder / "out.npy"))
    printed = json.loads(command(folder, "voltaic-rt", "eval", *flags, "--json"))
    assert model.evaluate(state, X, Y) == printed["train"]
    assert model.predict(state, X[:0]).shape == (0, 3)
    assert np.array_equal(model.predict(state, X[::-2]), np.load(folder / "out.npy")[::-2])


def test_embedded_weights_predict_alike(folder, model, fingerprint):
    weights = folder / "run/weights.safetensors"
    command(folder, "voltaic", "compile", "net.vt", "--weights", str(weights), "-o", "fixed.so")
    fixed = voltaic.Model(folder / "fixed.so")
    assert np.array_equal(fixed.predict(None, X), model.predict(model.load(weights), X))
    with pytest.warns(UserWarning, match="predict"):
        fixed.init()


def test_steps_repeat_a_run_with_two_inputs_and_repeated_rows(tmp_path):
    source = """
model net
    table = embedding(4, 2)
    dense = linear(3, 2)
    fn forward(x, ids)
        return dense(x) + table(ids)

dataset rows
    inputs "x.npy" "ids.npy"
    targets "y.npy"
    dedup true
    shuffle false
    batch 16

train net on rows
    epochs 1
    lr 0.1
"""
    ids = np.arange(37) % 3
    x, y = X[ids], X[ids, :2]
    write(tmp_path, source, x=x, ids=ids, y=y)
    model = build(tmp_path)
    state = model.init().replace(lr=0.02)
    for part in (slice(0, 16), slice(16, 32), slice(32, 37)):
        state, _ = model.step(state, (x[part], ids[part]), y[part])
    assert state.fingerprint == train(tmp_path, "--set", "train.lr=0.02")

    with pytest.raises(voltaic.ArgumentError, match="tuple of 2 inputs"):
        model.predict(state, x)
    far = np.where(np.arange(300) == 290, 4, 0)
    with pytest.raises(IndexError, match=r"row 35 of the batch(.|\n)*index 290"):
        model.predict(state, (np.zeros((300, 3), np.float32), far))


def test_pruned_weights_stay_pruned_or_are_not_trained(folder, model, fingerprint):
    flags = ["--weights", "run/weights.safetensors", "--pattern", "2:4", "-o", "sparse.safetensors"]
    command(folder, "voltaic", "sparsify", "net.vt", *flags)
    pruned = model.load(folder / "sparse.safetensors")
    with pytest.raises(voltaic.StateError, match="without its mask"):
        model.step(pruned, X[:8], Y[:8])

    flags = ["--weights", "sparse.safetensors", "--cpu-target", "native", "-o", "masked.so"]
    command(folder, "voltaic", "compile", "net.vt", *flags)
    masked = voltaic.Model(folder / "masked.so")
    state, _ = masked.fit(masked.load(folder / "sparse.safetensors"), X, Y)
    zeros = pruned.weights["head.weight"] == 0
    assert zeros.mean() == 0.5
    assert np.array_equal(state.weights["head.weight"] == 0, zeros)


def test_a_memory_budget_changes_nothing_and_ranks_are_refused(tmp_path):
    source = "model net\n    layers 3 4096 3\n\ndataset rows\n    batch 512\n\ntrain net on rows\n"
    write(tmp_path, source)
    x = np.tile(X, (7, 1))
    plain, tight = build(tmp_path), build(tmp_path, "--memory", "24MiB")
    ends = [model.fit(model.init(), x, x, epochs=2)[0].fingerprint for model in (plain, tight)]
    assert ends[0] == ends[1]
    shared = build(tmp_path, "--ranks", "2")
    with pytest.raises(voltaic.UnsupportedError, match="without `--ranks`"):
        shared.step(shared.init(), X, X)


def test_ragged_rows_are_refused():
    with pytest.raises(voltaic.UnsupportedError, match="vary in length"):
        voltaic.compile(ROOT / "examples/ragged.vt")


def test_old_states_never_change(model, state):
    """Steps from random earlier states give what a replay from the start gives."""
    draw = np.random.default_rng(1)
    known = [(state, [])]
    for _ in range(40):
        parent, path = known[draw.integers(len(known))]
        first = int(draw.integers(70))
        child, _ = model.step(parent, X[first : first + 8], Y[first : first + 8])
        known.append((child, [*path, first]))
        if draw.random() < 0.3:
            del known[draw.integers(len(known))]
    for kept, path in known:
        replay = model.init(7).replace(statistics_of=X)
        for first in path:
            replay, _ = model.step(replay, X[first : first + 8], Y[first : first + 8], donate=True)
        assert (kept.fingerprint, kept.step) == (replay.fingerprint, len(path))


@pytest.mark.parametrize("shuffle", [False, True])
def test_fit_says_where_a_bad_row_lies_in_the_arrays(model, state, shuffle):
    labels = Y.copy()
    labels[-3] = 9
    with pytest.raises(voltaic.ArgumentError) as refusal:
        model.fit(state, X, labels, shuffle=shuffle)
    assert refusal.value.__notes__ == [f"that row is at index {len(Y) - 3} of the arrays"]
    with pytest.raises(voltaic.ArgumentError, match="must be a pair"):
        model.fit(state, X, Y, validation=X)


def test_donation_reuses_the_state_unless_the_batch_is_refused(model, state):
    handle, twin = state._handle, copy.deepcopy(state)
    with pytest.raises(voltaic.ArgumentError, match="label 9"):
        model.step(state, X[:1], [9], donate=True)
    after, _ = model.step(state, X[:8], Y[:8], donate=True)
    assert after._handle is handle
    assert twin.step == 0
    with pytest.raises(voltaic.StateError, match="donated"):
        model.predict(state, X)


def test_a_failed_step_leaves_the_old_state(model, state):
    before = state.fingerprint
    with pytest.raises(voltaic.NonFiniteError, match="step 1 made"):
        model.step(state, np.full((2, 3), np.nan, np.float32), Y[:2])
    assert model.step(state, X[:8], Y[:8])[0].step == 1
    assert state.fingerprint == before


def test_callbacks_keep_states_and_stop(model, state, fingerprint, tmp_path):
    kept = {}

    class Keeper(voltaic.Callback):
        def on_step(self, state, metrics):
            if state.step == 5:
                kept["fifth"] = state
            if state.step == 8:
                model.step(state, X[:8], Y[:8], donate=True)
            return state.step == 15

    epochs = []
    callbacks = [Keeper(), lambda state, metrics: epochs.append(metrics)]
    stopped, history = model.fit(state, X, Y, validation=(X[:9], Y[:9]), callbacks=callbacks)
    assert [epoch["step"] for epoch in history] == [11, 15]
    assert epochs == history
    assert history[-1]["val_loss"] == model.evaluate(stopped, X[:9], Y[:9])["loss"]
    assert kept["fifth"].step == 5

    stopped.save(tmp_path / "stopped.ckpt")
    for earlier in (kept["fifth"], model.load(tmp_path / "stopped.ckpt")):
        last, _ = model.fit(earlier, X, Y)
        assert last.fingerprint == fingerprint
    with pytest.warns(UserWarning, match="count from step 0"):
        model.fit(last, X, Y)


def test_weights_by_name(model, state, tmp_path):
    bias = np.float32([1, 2, 3])
    changed = state.replace(weights={"head.bias": bias})
    assert np.array_equal(changed.weights["head.bias"], bias)
    assert not np.array_equal(state.weights["head.bias"], bias)
    assert model.init(1, weights=changed.weights).fingerprint == changed.fingerprint
    changed.save(tmp_path / "w.safetensors")
    assert np.array_equal(
        model.predict(model.load(tmp_path / "w.safetensors"), X), model.predict(changed, X)
    )
    with pytest.raises(ValueError, match="read-only"):
        state.weights["head.bias"][0] = 1

    wrong = {"dense.weight": bias, "head.bias": bias, "dense.bais": bias}
    with pytest.raises(voltaic.ArgumentError) as caught:
        model.init(weights=wrong)
    assert str(caught.value).split("\n  ")[1:] == [
        "`dense.bias` is missing",
        "`head.weight` is missing",
        "`dense.weight` must have the shape [8, 3], not [3]",
        "the model has no `dense.bais`",
    ]


def test_a_file_that_does_not_fit_is_listed_to_its_end(model, tmp_path):
    names = [f"transformer.h.{index}.attn.c_attn.weight" for index in range(1000)]
    save_file(dict.fromkeys(names, X[0]) | {"head.bias": X[:2]}, tmp_path / "w.safetensors")
    with pytest.raises(voltaic.FileError) as caught:
        model.load(tmp_path / "w.safetensors")
    assert sorted(re.findall(r"extra: `(.*)`", str(caught.value))) == sorted(names)
    assert str(caught.value).endswith("`head.bias` is F32[2, 3] there, but F32[3] in the model")


@pytest.mark.parametrize(
    ("x", "y", "kind", "message"),
    [
        (X[:8].astype(float), Y[:8], TypeError, "`input` must be float32, not float64"),
        (X[:8], X[:8, 0], TypeError, "`target` must be int32, not float32"),
        (None, Y[:8], TypeError, "not object"),
        (X[:8, :2], Y[:8], ValueError, "must have the shape [rows, 3], not [8, 2]"),
        (X[0], Y[:1], ValueError, "must have the shape [rows, 3], not [3]"),
        (X[:1], 0, ValueError, "must have the shape [rows], not []"),
        ([[1, 2, 3], [4]], Y[:2], ValueError, "`input` is not an array"),
        (X[:8], Y[:7], ValueError, "`input` has 8 rows, but `target` has 7"),
        (X[:9], Y[:9], ValueError, "from 1 to 8 rows"),
        (X[:0], Y[:0], ValueError, "from 1 to 8 rows"),
        (X[:1], [2**32], ValueError, "beyond int32"),
    ],
)
def test_bad_batches(model, state, x, y, kind, message):
    with pytest.raises(kind, match=re.escape(message)) as caught:
        model.step(state, x, y, donate=True)
    assert isinstance(caught.value, voltaic.Error)
    assert state.step == 0


def test_layout_and_byte_order_do_not_matter(model, state):
    unaligned = np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    for same in (np.asfortranarray(X), X.astype(">f4"), X.tolist(), unaligned):
        assert np.array_equal(model.predict(state, same), model.predict(state, X))


def test_fit_keeps_the_statistics_of_loaded_weights(tmp_path, model):
    trained, _ = model.fit(model.init(7), X, Y)
    trained.save(tmp_path / "w.safetensors")
    tuned, _ = model.fit(model.load(tmp_path / "w.safetensors"), X + 100, Y, epochs=0)
    assert np.array_equal(model.predict(tuned, X), model.predict(trained, X))


def test_init_has_the_weights_that_the_script_loads(tmp_path, model):
    trained, _ = model.fit(model.init(7), X, Y)
    trained.save(tmp_path / "w.safetensors")
    source = SCRIPT.replace("train net", 'load net as "w.safetensors"\ntrain net')
    loading = voltaic.compile(write(tmp_path, source, x=X, y=Y))
    assert np.array_equal(loading.predict(loading.init(), X), model.predict(trained, X))

    (tmp_path / "w.safetensors").unlink()
    with pytest.raises(voltaic.StateError, match="the script loads w.safetensors"):
        loading.fit(loading.init(), X, Y)
    given, _ = loading.fit(loading.init(weights=trained.weights), X, Y, epochs=0)
    assert np.array_equal(loading.predict(given, X), model.predict(trained, X))


def test_fit_refuses_to_ignore_early_stopping(tmp_path):
    stopping = voltaic.compile(write(tmp_path, SCRIPT + "    early_stopping 2\n", x=X, y=Y))
    with pytest.raises(voltaic.ArgumentError, match="`early_stopping`"):
        stopping.fit(stopping.init(), X, Y)
    _, history = stopping.fit(stopping.init(), X, Y, callbacks=[lambda state, metrics: True])
    assert len(history) == 1


def test_other_mistakes(folder, model, state):
    with pytest.raises(voltaic.StateError, match="no statistics"):
        model.predict(model.init(), X)
    with pytest.raises(voltaic.UnsupportedError, match="schedule"):
        state.replace(lr=0.1)
    with pytest.raises(voltaic.ArgumentError, match="another model's"):
        voltaic.Model(folder / "net.so").predict(state, X)
    with pytest.raises(voltaic.ArgumentError, match="`seed` must be"):
        model.init(2**64)
    with pytest.raises(voltaic.FileError, match="absent"):
        model.load(folder / "absent")
    with pytest.raises(voltaic.FileError, match="a pipe or a device"):
        state.save(os.devnull)
    with pytest.raises(voltaic.DeviceError, match="no GPU code"):
        voltaic.Model(folder / "net.so", device="cuda")
    with pytest.raises(TypeError, match="save"):
        pickle.dumps(state)


def test_compile_reports_as_the_compiler_does(tmp_path):
    script = write(tmp_path, "width = 2\nmodel net\n    layers 3 width\n")
    model = voltaic.compile(script, settings={"width": 5})
    assert model.outputs == (voltaic.Tensor("output", (5,), np.dtype(np.float32)),)
    assert model.predict(model.init(), X).shape == (83, 5)
    with pytest.raises(voltaic.UnsupportedError, match="can only infer"):
        model.step(model.init(), X, Y)
    script.write_text("model net\n    layers 3 widht\n")
    with pytest.raises(voltaic.CompileError, match=r"net.vt:2:14: error: .*`widht`"):
        voltaic.compile(script)


def test_threads_share_a_model(model, state, fingerprint):
    results = []
    worker = threading.Thread(target=lambda: results.append(model.fit(state, X, Y)[0]))
    worker.start()
    results.append(model.fit(state, X, Y)[0])
    worker.join()
    assert [result.fingerprint for result in results] == [fingerprint] * 2


def test_a_forked_child_replaces_its_model(folder, model, fingerprint):
    program = """
import os, signal, numpy as np, voltaic
model = voltaic.Model("net.so", threads=3)
if os.fork() == 0:
    signal.alarm(60)
    model = voltaic.Model("net.so", threads=3)
    print(model.fit(model.init(7), np.load("x.npy"), np.load("y.npy"))[0].fingerprint)
else:
    assert os.wait()[1] == 0
"""
    assert command(folder, sys.executable, "-c", program).strip() == fingerprint


def test_the_interpreter_lock_is_released(state, tmp_path):
    """Saving into a pipe waits for a reader, which only this thread can be."""
    pipe = tmp_path / "pipe.safetensors"
    os.mkfifo(pipe)
    worker = threading.Thread(target=state.save, args=[pipe])
    worker.start()
    assert b"head.bias" in pipe.read_bytes()
    worker.join()


def test_ctrl_c_hands_over_a_state_that_resumes(model, state):
    # A background job inherits an ignored SIGINT, under which this would train for ever.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(voltaic.Interrupted) as caught:
        model.fit(state, X, Y, steps=10**9)
    reached = caught.value.state

    class Until(voltaic.Callback):
        def on_step(self, state, metrics):
            return state.step == reached.step + 20

    ends = [model.fit(s, X, Y, steps=10**9, callbacks=[Until()])[0] for s in (state, reached)]
    assert ends[0].fingerprint == ends[1].fingerprint


def test_the_example_learns(tmp_path):
    printed = command(tmp_path, sys.executable, str(ROOT / "examples/python/fit.py"))
    assert re.search(r"accuracy (0\.9|1\.0).*\n\[0 3\]", printed)


def test_the_package_has_the_projects_version(tmp_path):
    assert command(tmp_path, "voltaic", "version").split()[1] == voltaic.__version__


def test_a_checkpoint_keeps_its_precision(tmp_path):
    source = "model net\n    layers 200 200\ndataset noise\n    batch 200\ntrain net on noise\n"
    script = write(tmp_path, source)
    exact = voltaic.compile(script)
    fast = voltaic.compile(script, settings={"train.precision": "int8"})
    assert (exact.precision, fast.precision) == ("fp32", "int8")
    fast.init().save(tmp_path / "fast.ckpt")
    with pytest.raises(voltaic.Error, match="`precision` was int8 and is now fp32"):
        exact.load(tmp_path / "fast.ckpt")
