"""Milliseconds for single layers of seeded random shapes, beside PyTorch eager.

A step is the forward pass, the gradients of the inputs and the weights, and SGD on both. The
--count cases of a --seed take turns at convolutions, pools, upsampling, norms, softmax, attention,
embeddings, gathering, scattering, skinny products, recurrent layers and concatenation. PyTorch has
the faster of its two layouts for images, and of sparse and dense gradients for tables. Each case is
a workload, as in `--layers layer-0-7`, and `--write` gives its script.
"""

from collections.abc import Iterator

from ..random_layers import find_layer
from ..rig import Rig
from ..table import Row
from .cliffs import beside_eager
from .steps import MEAN, mean_of


def measure(rig: Rig, names: list[str]) -> Iterator[Row]:
    rows = []
    for name in names:
        rows.append(beside_eager(rig, name))
        rows[-1].name = f"{name}: {find_layer(name)}"
        yield rows[-1]
    if len(rows) > 1 and (mean := mean_of(MEAN, rows)).figures:
        yield mean
