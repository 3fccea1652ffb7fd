"""A model's inference in PyTorch, written by `voltaic export-py`.

    python THIS.py weights.safetensors inputs.npy --output predictions.npy

From Python, call `predict(path, inputs)`, or `forward(weights, inputs)` for exactly ROWS rows.
"""

import argparse
import json
from pathlib import Path

import numpy
import torch
from safetensors import safe_open

# The model goes here.


# ---- Operations that PyTorch lacks ----


def iota(shape, axis):
    """Each element's index along `axis`."""
    sizes = [size if i == axis else 1 for i, size in enumerate(shape)]
    return torch.arange(shape[axis], dtype=torch.int32).reshape(sizes).expand(shape)


def locate(shape, place, target_shape):
    """Each index's row-major place in `target_shape`, and whether it has one."""
    offset = torch.zeros(shape, dtype=torch.int64)
    inside = torch.ones(shape, dtype=torch.bool)
    indices = place(*(iota(shape, axis) for axis in range(len(shape))))
    for index, size in zip(indices, target_shape, strict=True):
        offset = offset * size + index
        inside = inside & (index >= 0) & (index < size)
    return offset * inside, inside


def window(x, shape, source):
    """The element of `x` at `source(*index)` for each index of `shape`, or zero."""
    offset, inside = locate(shape, source, x.shape)
    return torch.where(inside, x.reshape(-1)[offset], x.new_zeros([]))


def spread(x, shape, destination):
    """Zeros of `shape`, with each element of `x` at `destination(*index)`."""
    offset, inside = locate(x.shape, destination, shape)
    return x.new_zeros(shape).reshape(-1).index_put((offset[inside],), x[inside]).reshape(shape)


def entries_of(ids, shared, count):
    """Numbers the entries of all the tables in a row, and tells which ids name one."""
    inside = (ids >= 0) & (ids < count)
    tables = torch.arange(ids.shape[:shared].numel())
    first = tables.reshape(ids.shape[:shared] + (1,) * (ids.ndim - shared)) * count
    return first + ids * inside, inside


def gather(table, ids, shared):
    """`table[ids]` for each place on the first `shared` axes. A bad id gives zeros."""
    entries, inside = entries_of(ids, shared, table.shape[shared])
    found = table.flatten(0, shared)[entries]
    inside = inside.reshape(ids.shape + (1,) * (found.ndim - ids.ndim))
    return torch.where(inside, found, table.new_zeros([]))


def scatter_add(updates, ids, shared, shape):
    """The transpose of `gather`."""
    entries, inside = entries_of(ids, shared, shape[shared])
    table = updates.new_zeros(shape).flatten(0, shared)
    return table.index_add(0, entries[inside], updates[inside]).reshape(shape)


def scan(turn, length, carried, sequences, captures, reverse=False):
    """The last carried values, and then each output of `turn`, stacked."""
    outputs = [None] * length
    for i in reversed(range(length)) if reverse else range(length):
        results = turn(*carried, *(sequence[i] for sequence in sequences), *captures)
        carried, outputs[i] = results[: len(carried)], results[len(carried) :]
    return [*carried, *map(torch.stack, zip(*outputs, strict=True))]


def gated_mul(gate, x):
    return torch.where(gate == 0, 0.0, gate * x)


def with_gradient_of(value, stand_in):
    return value.detach() + torch.where(stand_in.isfinite(), stand_in - stand_in.detach(), 0.0)


def saturate(x):
    return x.double().nan_to_num(0).clamp(-(2**31), 2**31 - 1).int()


def unsigned(x):
    return x.long() & 0xFFFFFFFF


def threefry(key0, key1, count0, count1):
    """The two words of Threefry-2x32 with 20 rounds."""
    keys = [key0, key1, key0 ^ key1 ^ 0x1BD11BDA]
    first, second = count0 + key0, count1 + key1
    for group in range(1, 6):
        for rotation in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            first = first + second
            second = (second << rotation | (unsigned(second) >> 32 - rotation).int()) ^ first
        first, second = first + keys[group % 3], second + keys[(group + 1) % 3] + group
    return first, second


# ---- Running the model ----


def load(path):
    """The weights by name, and the statistics for `standardize`, if it was used."""
    with safe_open(path, "pt") as file:
        names = file.keys()
        weights = {name: file.get_tensor(name) for name in names}
        encoding = json.loads((file.metadata() or {}).get("voltaic_encoding", "{}"))
    for name, shape in WEIGHTS.items():
        if name not in weights or list(weights[name].shape) != shape:
            raise ValueError(f"{path} has no tensor `{name}` of shape {shape}")
    return weights, encoding.get("statistics", [])


def standardize(x, mean, deviation):
    """An image has statistics for each channel; anything else, for each place on its last axis."""
    shape = [-1] + [1] * (x.ndim - 2) if x.ndim >= 4 else [-1]
    return (x - torch.tensor(mean).reshape(shape)) / torch.tensor(deviation).reshape(shape)


def predict(path, *inputs):
    """Each part of the model's output, for any number of rows. Ids and tokens come as numbers."""
    weights, statistics = load(path)
    if len(inputs) != len(INPUTS):
        raise ValueError(f"the model takes {len(INPUTS)} inputs, but got {len(inputs)}")
    inputs = [
        torch.as_tensor(x, dtype=dtype).reshape([len(x), *shape])
        for x, (dtype, shape) in zip(inputs, INPUTS, strict=True)
    ]
    for i, measured in enumerate(statistics):
        if measured["mean"]:
            inputs[i] = standardize(inputs[i], **measured)
    rows = len(inputs[0])
    missing = -rows % ROWS
    if missing and ROWS_INTERACT:
        raise ValueError(f"the rows of a batch interact, so {rows} must be a multiple of {ROWS}")
    padded = [torch.cat([x, x.new_zeros([missing, *x.shape[1:]])]) for x in inputs]
    batches = zip(*(x.split(ROWS) for x in padded), strict=True)
    outputs = [forward(weights, *batch) for batch in batches]
    return [torch.cat(part)[:rows] for part in zip(*outputs, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=f"Predicts with `{MODEL}`.")
    parser.add_argument("weights", help="a safetensors file that Voltaic wrote")
    parser.add_argument("inputs", nargs=len(INPUTS), help="an NPY file for each input")
    parser.add_argument("--output", type=Path, help="an NPY file; several parts get .0, .1, ...")
    options = parser.parse_args()
    try:
        parts = predict(options.weights, *map(numpy.load, options.inputs))
    except (OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")
    for i, part in enumerate(parts):
        if options.output is None:
            print(part)
        else:
            path = options.output if len(parts) == 1 else options.output.with_suffix(f".{i}.npy")
            numpy.save(path, part.numpy())


if __name__ == "__main__":
    main()
