"""The job in PyTorch, `eager` or `compiled`."""

import sys
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from .job import Job, report


def read(job: Job, split: str) -> tuple[Any, Any]:
    pixels, labels = map(torch.from_numpy, job.read(split))
    return pixels, labels.long()


def train(job: Job, style: str) -> None:
    # Adam's moments for a dead unit decay to subnormal numbers, which are slow.
    torch.set_flush_denormal(True)
    torch.set_num_threads(job.threads)
    torch.manual_seed(0)
    (pixels, labels), test = read(job, "train"), read(job, "t10k")
    layers = [part for pair in pairwise(job.widths) for part in (nn.Linear(*pair), nn.ReLU())]
    model = nn.Sequential(*layers[:-1])
    optimizer = torch.optim.Adam(model.parameters(), lr=job.peak_rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, job.total_steps(len(labels)))

    def score(pixels: Any, labels: Any) -> tuple[Any, Any]:
        logits = model(pixels / 255)
        return functional.cross_entropy(logits, labels), (logits.argmax(1) == labels).float().mean()

    score_batch = torch.compile(score, dynamic=False) if style == "compiled" else score
    for epoch in range(job.epochs):
        scores = []
        for rows in torch.randperm(len(labels)).split(job.batch):
            loss, accuracy = score_batch(pixels.index_select(0, rows), labels[rows])
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            scores.append((loss.item(), accuracy.item()))
        with torch.no_grad():
            report(epoch, torch.tensor(scores).mean(0), score(*test))


if __name__ == "__main__":
    train(Job.from_argument(sys.argv[1]), sys.argv[2])
