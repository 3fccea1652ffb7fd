"""A model's inference in PyTorch, written by `voltaic export-py`.

    python THIS.py weights.safetensors inputs.npy --output predictions.npy

From Python, call `predict(path, inputs)`, or `forward(weights, inputs)` for exactly ROWS rows.
"""

import argparse
import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy
import torch
from numpy.typing import ArrayLike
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
    """`table[ids]` for each place on the first `shared` axes. `forward` reports a bad id."""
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


def fma(a, b, c):
    """`a * b + c` with the product unrounded, on which `%` relies."""
    return (a.double() * b.double() + c.double()).float()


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
        stored = {name: file.get_tensor(name) for name in names}
        weights = {name: x.float() if x.is_floating_point() else x for name, x in stored.items()}
        encoding = json.loads((file.metadata() or {}).get("voltaic_encoding", "{}"))
    for name, shape in WEIGHTS.items():
        if name not in weights or list(weights[name].shape) != shape:
            raise ValueError(f"{path} has no tensor `{name}` of shape {shape}")
    return weights, encoding.get("statistics", [])


def standardize(
    x: torch.Tensor, mean: list, deviation: list, axis: int | None = None, offset: Sequence = ()
) -> torch.Tensor:
    """Along an `axis` of a row: without one, an image's channels or else the last axis."""
    if axis is None:
        axis = 0 if x.ndim >= 4 else x.ndim - 2
    shape = [-1] + [1] * (x.ndim - 2 - axis)
    # Large values, such as timestamps, lose their offset before they are rounded to f32.
    if offset:
        x = x.double() - torch.tensor(offset, dtype=torch.float64).reshape(shape)
    return (x.float() - torch.tensor(mean).reshape(shape)) / torch.tensor(deviation).reshape(shape)


def forward(weights: dict, *inputs: torch.Tensor, first: int = 0, live: int = ROWS) -> list:
    """Each part of the output for ROWS rows. The first `live` are real, and count from `first`."""
    results = compute(weights, *inputs)
    parts = len(results) - len(CHECKS)
    for message, flags in zip(CHECKS, results[parts:], strict=True):
        raised = flags.reshape(-1)[:live].nonzero()
        if len(raised):
            place = "row" if flags.ndim else "the batch that begins with row"
            row = int(raised[0])
            reason = message.replace("{value}", f"{float(flags.reshape(-1)[row]):g}")
            raise ValueError(f"{place} {first + row + 1}: {reason}")
    return results[:parts]


def as_input(values: ArrayLike, dtype: torch.dtype, shape: list[int]) -> torch.Tensor:
    """In the model's shape. Refuses what a reshape, or `dtype`, would turn into other data."""
    x = values if isinstance(values, torch.Tensor) else torch.as_tensor(numpy.asarray(values))
    found, wanted = ([size for size in sizes if size != 1] for sizes in (x.shape[1:], shape))
    is_flat = 1 in (len(found), len(wanted)) and math.prod(found) == math.prod(wanted)
    if x.ndim == 0 or not (found == wanted or is_flat):
        raise ValueError(f"an input has the shape {list(x.shape)}, but a row must have {shape}")
    x = x.reshape([len(x), *shape])
    if dtype == torch.int32 and len(changed := (x.int().double() != x.double()).nonzero()):
        row, value = int(changed[0, 0]) + 1, x[tuple(changed[0])].item()
        raise ValueError(f"row {row} has {value}, where the model takes a whole number of 32 bits")
    return x


def predict(path, *inputs):
    """Each part of the model's output, for any number of rows. Ids and tokens come as numbers."""
    weights, statistics = load(path)
    if len(inputs) != len(INPUTS):
        raise ValueError(f"the model takes {len(INPUTS)} inputs, but got {len(inputs)}")
    inputs = [as_input(x, *form) for x, form in zip(inputs, INPUTS, strict=True)]
    if len({len(x) for x in inputs}) > 1:
        raise ValueError(f"the inputs differ in their rows: {[len(x) for x in inputs]}")
    for i, measured in enumerate(statistics):
        if measured["mean"]:
            inputs[i] = standardize(inputs[i], **measured)
    inputs = [x.to(dtype) for x, (dtype, _) in zip(inputs, INPUTS, strict=True)]
    rows = len(inputs[0])
    missing = -rows % ROWS
    if missing and ROWS_INTERACT:
        raise ValueError(f"the rows of a batch interact, so {rows} must be a multiple of {ROWS}")
    # Copies of a real row fail no check that it passes.
    padded = [torch.cat([x, x[-1:].expand([missing, *x.shape[1:]])]) for x in inputs]
    batches = zip(*(x.split(ROWS) for x in padded), strict=True)
    outputs = [
        forward(weights, *batch, first=first, live=rows - first)
        for first, batch in zip(range(0, rows, ROWS), batches, strict=True)
    ]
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
