"""The keys of docs/numerics.md, derived again with JAX. Draws must agree in every bit."""

import ctypes
import ctypes.util

import jax
import numpy as np
import pytest
from harness import assert_close, read_metrics, run_script
from jax.extend.random import threefry_2x32
from safetensors.numpy import load_file

SEED = 2**40 + 7
STEPS = 5

SCRIPT = f"""
model net
    gain = param(uniform([3, 5]), trainable=false)
    offset = param(zeros([]))
    drawn = state(zeros([4, 50]))
    dropped = state(zeros([4, 50]))

    fn forward(x)
        noise = uniform(x.shape)
        if training
            record("first", noise[0, 0])
            drawn = uniform(drawn.shape)
            dropped = dropout(ones(dropped.shape), 0.25)
        return noise + 0 * offset

dataset zero
    inputs zeros([1, 6])
    targets inputs

train net on zero
    steps {STEPS}
    log_every 1
    seed {SEED}

save net as "net.safetensors"
infer net on "x.npy" as "y.npy"
"""


def child(key, *path):
    for index in path:
        key = jax.random.split(key, index + 1)[index]
    return key


def at_place(key, place):
    """A name, or a chain of calls, enters a key as a counter: its 64-bit XXH3."""
    xxh3 = ctypes.CDLL(ctypes.util.find_library("xxhash")).XXH3_64bits
    xxh3.argtypes, xxh3.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    counter = np.array(divmod(xxh3(place.encode(), len(place)), 2**32), np.uint32)
    return jax.random.wrap_key_data(threefry_2x32(jax.random.key_data(key), counter))


def uniform(key, *shape):
    return jax.random.uniform(key, shape, np.float32)


def step_key(step):
    return child(jax.random.key(SEED), 4, 0, 0, *[0] * step, 1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    np.save(folder / "x.npy", np.zeros([1, 6], np.float32))
    run_script(folder, SCRIPT)
    return folder


def assert_same(ours, theirs):
    assert_close({"draws": ours}, {"draws": theirs}, tolerance=0)


def test_initial_weights(folder):
    key = at_place(at_place(child(jax.random.key(SEED), 0), "weight/gain"), "initial/0/0")
    assert_same(load_file(folder / "net.safetensors")["gain"], uniform(key, 3, 5))


def test_each_step_splits_the_key(folder):
    ours = np.float32([line["first"] for line in read_metrics(folder / "run", "train")])
    theirs = [uniform(at_place(step_key(i), "step/0/0/0"), 1, 6)[0, 0] for i in range(STEPS)]
    assert_same(ours, theirs)


def test_a_second_draw_and_dropout(folder):
    ours, key = load_file(folder / "net.safetensors"), step_key(STEPS - 1)
    assert_same(ours["drawn"], uniform(at_place(key, "step/0/1/0"), 4, 50))
    kept = jax.random.bernoulli(at_place(key, "step/0/2/0/0"), np.float32(0.75), (4, 50))
    assert_same(ours["dropped"], kept * np.float32(1 / 0.75))


def test_inference(folder):
    key = at_place(child(jax.random.key(SEED), 1), "step/0/0/0")
    assert_same(np.load(folder / "y.npy"), uniform(key, 1, 6))
