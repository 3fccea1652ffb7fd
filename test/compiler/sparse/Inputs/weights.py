"""Checks and edits safetensors files with masks: weights.py COMMAND FILE ARGUMENT..."""

import json
import math
import struct
import sys
from pathlib import Path
from typing import Any

Tensors = dict[str, tuple[list[int], list[float]]]
CODES = {"F32": "f", "BOOL": "B"}


def split(path: str) -> tuple[dict[str, Any], bytes]:
    content = Path(path).read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    return json.loads(content[8:end]), content[end:]


def write(path: str, header: dict[str, Any], data: bytes) -> None:
    text = json.dumps(header).encode()
    Path(path).write_bytes(len(text).to_bytes(8, "little") + text + data)


def read(path: str) -> Tensors:
    header, data = split(path)
    header.pop("__metadata__")
    tensors: Tensors = {}
    for name, entry in header.items():
        layout = f"<{math.prod(entry['shape'])}{CODES[entry['dtype']]}"
        values = struct.unpack_from(layout, data, entry["data_offsets"][0])
        tensors[name] = (entry["shape"], list(values))
    return tensors


def masked(tensors: Tensors) -> list[str]:
    names = [name for name in tensors if name + ".mask" in tensors]
    assert names, "there is no mask"
    return names


def pruned(path: str, original: str, pattern: str, share: str) -> None:
    """The masks have the pattern, and take the least of what competes."""
    after, before = read(path), read(original)
    for name in masked(after):
        (shape, values), (mask_shape, mask) = before.pop(name), after[name + ".mask"]
        assert mask_shape == shape
        assert after[name] == (shape, [v if m else 0 for v, m in zip(values, mask, strict=True)])
        taps = math.prod(shape[2:])
        contests: dict[Any, dict[Any, list[int]]] = {}
        for place in range(len(values)):
            output, channel, tap = place // taps // shape[1], place // taps % shape[1], place % taps
            contest, unit = {
                "2:4": ((output, tap, channel // 4), channel),
                "block": (output // 32, (channel, tap)),
                "channel": (0, channel),
            }[pattern]
            contests.setdefault(contest, {}).setdefault(unit, []).append(place)
        for units in contests.values():
            ranked = sorted(units.values(), key=lambda unit: sum(values[i] ** 2 for i in unit))
            losers = math.floor(float(share) * len(ranked) + 0.5)
            for rank, places in enumerate(ranked):
                assert {mask[i] for i in places} == {rank >= losers}, name
    assert all(after[name] == tensor for name, tensor in before.items())


def kept(path: str, start: str, prefix: str = "") -> None:
    """Training has changed what the masks leave, and nothing else."""
    after, before = read(path), read(start)
    for name in masked(before):
        mask = before[name + ".mask"]
        assert after[prefix + name + ".mask"] == mask
        values = after[prefix + name][1]
        assert not any(value for value, stays in zip(values, mask[1], strict=True) if not stays)
        assert values != before[name][1]


def unmask(path: str, output: str) -> None:
    """The masked dense model: the zeros without their masks."""
    header, data = split(path)
    rest = b""
    for name in [name for name in header if name != "__metadata__"]:
        begin, end = header[name]["data_offsets"]
        header[name]["data_offsets"] = [len(rest), len(rest) + end - begin]
        if name.endswith(".mask"):
            del header[name]
        else:
            rest += data[begin:end]
    write(output, header, rest)


def fill(path: str, output: str, name: str, value: str) -> None:
    header, data = split(path)
    begin, end = header[name]["data_offsets"]
    filled = struct.pack("<f", float(value)) * ((end - begin) // 4)
    write(output, header, data[:begin] + filled + data[end:])


def change(path: str, output: str, entry: str, key: str, value: str) -> None:
    header, data = split(path)
    header[entry][key] = json.loads(value)
    write(output, header, data)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
