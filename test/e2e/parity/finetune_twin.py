"""Repeats examples/pretrained/finetune.vt in PyTorch, and compares the losses of a run's log."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import transformers

CONTEXT, BATCH = 32, 4


def loss_of(model, windows):
    logits = model(windows[:, :-1]).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


def main(log):
    train, val = map(json.loads, Path(log).read_text().splitlines())
    tokens = torch.tensor(np.load("tokens.npy")).long()
    cut = len(tokens) - len(tokens) // 10
    windows, held_out = (part.unfold(0, CONTEXT + 1, CONTEXT) for part in tokens.split(cut))
    model = transformers.GPT2LMHeadModel.from_pretrained("distilgpt2").eval()
    for frozen in (model.transformer.wte, model.transformer.wpe):
        frozen.requires_grad_(False)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    batches = windows.split(BATCH)[: train["step"]]
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        loss = loss_of(model, batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        losses.append(loss.item())
    theirs = [np.mean(losses), loss_of(model, held_out).item()]
    print(f"PyTorch: {theirs}; Voltaic: {[train['loss'], val['loss']]}")
    np.testing.assert_allclose([train["loss"], val["loss"]], theirs, atol=1e-3)
    assert loss_of(model, batches[0]).item() < losses[0] - 0.5, "it has not learnt its text"


if __name__ == "__main__":
    main(sys.argv[1])
