"""The settings and the data of the job."""

import gzip
import json
from dataclasses import asdict, dataclass
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np  # type: ignore[import-not-found, unused-ignore]


@dataclass
class Job:
    folder: str
    widths: list[int]
    batch: int
    epochs: int
    peak_rate: float
    threads: int

    def as_argument(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_argument(argument: str) -> "Job":
        return Job(**json.loads(argument))

    def total_steps(self, rows: int) -> int:
        return self.epochs * ceil(rows / self.batch)

    def read(self, split: str) -> tuple[Any, Any]:
        """Rows of pixels, and labels, all as bytes."""

        def contents(kind: str, header: int) -> Any:
            packed = Path(self.folder, f"{split}-{kind}-ubyte.gz").read_bytes()
            return np.frombuffer(bytearray(gzip.decompress(packed)), np.uint8, offset=header)

        labels = contents("labels-idx1", 8)
        return contents("images-idx3", 16).reshape(len(labels), -1), labels


def report(epoch: int, train: tuple[Any, Any], test: tuple[Any, Any]) -> None:
    """Each split's loss and accuracy. The last word printed is the final accuracy."""
    print(f"epoch {epoch + 1}: train", *map(float, train), "test", *map(float, test))
