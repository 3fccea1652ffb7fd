"""The data on which the peers train."""

from typing import Any

import numpy as np  # type: ignore[import-not-found, unused-ignore]

from .workloads import Workload


def draw_batches(workload: Workload) -> list[tuple[Any, Any]]:
    """The inputs and targets of each batch, as NumPy arrays."""
    random = np.random.default_rng(0)

    def draw(row_shape: tuple[int, ...], limits: tuple[int, ...]) -> Any:
        shape = (workload.batch, *row_shape)
        if limits:
            return random.integers(0, limits, shape)
        return 2 * random.random(shape, "f4") - 1

    labels = (workload.classes,) if workload.classes else ()
    return [
        (draw(workload.input_shape, workload.id_limits), draw(workload.target_shape, labels))
        for _ in range(workload.batches_in_dataset)
    ]
