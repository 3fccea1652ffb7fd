"""Milliseconds for the steps of examples/bench/cliffs, beside PyTorch eager.

A compiler easily makes each of these far slower than a library does.
"""

from collections.abc import Iterator

from ..peer import EAGER
from ..rig import Rig
from ..table import Row
from .steps import ahead_of_peers, compare


def beside_eager(rig: Rig, name: str) -> Row:
    row = compare(rig, name, [EAGER] if EAGER in rig.options.peers else [])
    row.targets = ahead_of_peers(row, 1)
    return row


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    return (beside_eager(rig, name) for name in names)
