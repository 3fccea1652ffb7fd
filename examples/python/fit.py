"""Trains on NumPy arrays, and keeps the state with the lowest validation loss."""

from pathlib import Path

import numpy as np
import voltaic


class KeepBest(voltaic.Callback):
    """Stops once `patience` epochs have brought no gain."""

    def __init__(self, state: voltaic.State, patience: int) -> None:
        self.state = state
        self.patience = patience
        self.loss = float("inf")
        self.epoch = 0.0

    def on_epoch(self, state: voltaic.State, metrics: voltaic.Metrics) -> bool:
        if metrics["val_loss"] < self.loss:
            self.state, self.loss, self.epoch = state, metrics["val_loss"], metrics["epoch"]
        return metrics["epoch"] - self.epoch >= self.patience


x = np.random.default_rng(0).uniform(-1, 1, (1200, 2)).astype(np.float32)
y = (x[:, 0] < 0) + 2 * (x[:, 1] < 0)
held_out = x[1000:], y[1000:]

model = voltaic.compile(Path(__file__).parent.parent / "c" / "quadrants.vt")
start = model.init(seed=1)
best = KeepBest(start, patience=5)
_, history = model.fit(
    start, x[:1000], y[:1000], epochs=50, shuffle=True, validation=held_out, callbacks=[best]
)

print(f"{len(history)} epochs; the best ended at step {best.state.step}")
print(f"accuracy {model.evaluate(best.state, *held_out)['accuracy']:.3f}")
print(model.predict(best.state, [[0.5, 0.5], [-0.5, -0.5]]).argmax(axis=1))
