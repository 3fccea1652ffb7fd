"""Writes the data files that tests need: make.py table|mnist|volt|npy|show|flip PATH ARGUMENT..."""

import ast
import gzip
import math
import pathlib
import random
import struct
import sys


def table(path, rows):
    """Three inputs and a label that says which of them is the largest."""
    draw = random.Random(1)
    lines = ["a,b,c,label"]
    for _ in range(int(rows)):
        cells = [round(draw.uniform(-1, 1), 3) for _ in range(3)]
        lines.append(",".join(map(str, cells + [cells.index(max(cells))])))
    path.write_text("\n".join(lines) + "\n")


def mnist(path):
    """Noise with one bright row, whose place is the label. Only the training files are packed."""
    draw = random.Random(1)
    path.mkdir(parents=True)
    for split, count, suffix, opener in [("train", 600, ".gz", gzip.open), ("t10k", 50, "", open)]:
        labels = [draw.randrange(10) for _ in range(count)]
        with opener(path / f"{split}-labels-idx1-ubyte{suffix}", "wb") as file:
            file.write(struct.pack(">II", 0x801, count) + bytes(labels))
        with opener(path / f"{split}-images-idx3-ubyte{suffix}", "wb") as file:
            file.write(struct.pack(">IIII", 0x803, count, 28, 28))
            for label in labels:
                image = bytearray(byte // 8 for byte in draw.randbytes(784))
                image[56 * label : 56 * label + 28] = b"\xff" * 28
                file.write(image)


def volt(path, *tensors):
    """Volta's weights file, from arguments such as weight_1_2=0.5,1 and bias_2=0,0."""

    def string(text):
        return struct.pack("<I", len(text)) + text.encode()

    content = b"VOLT" + struct.pack("<I", 1) + string("any") + struct.pack("<I", len(tensors))
    for tensor in tensors:
        name, text = tensor.split("=")
        values = [float(value) for value in text.split(",")]
        shape = ([1] + [int(size) for size in name.split("_")[1:]])[-2:]
        content += string(name) + struct.pack(f"<4I{len(values)}f", 2, *shape, len(values), *values)
    path.write_bytes(content)


FORMATS = {"f4": "f", "f8": "d", "i4": "i", "i8": "q", "u1": "B", "u2": "H", "b1": "?"}


def npy(path, dtype, shape, values):
    """An array from arguments such as `<i8`, `2,3` and `0,1,2`. The values repeat to fill it."""
    sizes = tuple(int(size) for size in shape.split(","))
    given = [ast.literal_eval(value) for value in values.split(",")]
    numbers = [given[index % len(given)] for index in range(math.prod(sizes))]
    header = repr({"descr": dtype, "fortran_order": False, "shape": sizes}).encode() + b"\n"
    body = struct.pack(f"{dtype[0]}{len(numbers)}{FORMATS[dtype[1:]]}", *numbers)
    path.write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + body)


def show(path):
    """Prints the dtype, shape and values of an NPY file."""
    content = path.read_bytes()
    start = 10 + int.from_bytes(content[8:10], "little")
    header = ast.literal_eval(content[10:start].decode())
    items = struct.iter_unpack("<" + FORMATS[header["descr"][1:]], content[start:])
    print(header["descr"], header["shape"], [value for (value,) in items])


def flip(path):
    """Damages the file's middle byte."""
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x10
    path.write_bytes(content)


command, path, *arguments = sys.argv[1:]
makers = {"table": table, "mnist": mnist, "volt": volt, "npy": npy, "show": show, "flip": flip}
makers[command](pathlib.Path(path), *arguments)
