"""The job in JAX, which compiles either a `step` or a whole `epoch`."""

import sys
from itertools import pairwise
from typing import Any

import jax
import numpy as np  # type: ignore[import-not-found, unused-ignore]
import optax

from .job import Job, report


def score(weights: Any, pixels: Any, labels: Any) -> tuple[Any, Any]:
    """The label -1 marks the padding of a short batch, which spares compiling for its size."""
    x = pixels / 255
    for weight, bias in weights[:-1]:
        x = jax.nn.relu(x @ weight + bias)
    logits = x @ weights[-1][0] + weights[-1][1]
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels.clip(0))
    real = labels >= 0
    return losses.mean(where=real), (logits.argmax(1) == labels).mean(where=real)


def train(job: Job, style: str) -> None:
    random = np.random.default_rng(0)
    (pixels, labels), test = job.read("train"), job.read("t10k")
    test = jax.device_put((test[0], test[1].astype("i4")))

    def uniform(inputs: int, *shape: int) -> Any:
        return (random.uniform(-1, 1, shape) / inputs**0.5).astype("f4")

    def shuffled_batches() -> tuple[Any, Any]:
        rows = np.pad(random.permutation(len(labels)), (0, -len(labels) % job.batch))
        targets = labels[rows].astype("i4")
        targets[len(labels) :] = -1
        return pixels[rows.reshape(-1, job.batch)], targets.reshape(-1, job.batch)

    weights = [(uniform(m, m, n), uniform(m, n)) for m, n in pairwise(job.widths)]
    schedule = optax.cosine_decay_schedule(job.peak_rate, job.total_steps(len(labels)))
    optimizer = optax.adam(schedule)
    state = (jax.device_put(weights), jax.jit(optimizer.init)(weights))

    def step(state: Any, batch: Any) -> Any:
        weights, moments = state
        scores, gradients = jax.value_and_grad(score, has_aux=True)(weights, *batch)
        changes, moments = optimizer.update(gradients, moments)
        return (optax.apply_updates(weights, changes), moments), jax.numpy.stack(scores)

    run_step = jax.jit(step, donate_argnums=0)
    run_epoch = jax.jit(lambda state, batches: jax.lax.scan(step, state, batches), donate_argnums=0)
    evaluate = jax.jit(score)
    for epoch in range(job.epochs):
        if style == "epoch":
            state, scores = run_epoch(state, shuffled_batches())
        else:
            scores = []
            for batch in zip(*shuffled_batches(), strict=True):
                state, latest = run_step(state, batch)
                scores.append(latest)
        report(epoch, np.asarray(scores).mean(0), evaluate(state[0], *test))


if __name__ == "__main__":
    train(Job.from_argument(sys.argv[1]), sys.argv[2])
