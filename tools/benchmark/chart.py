"""Draws the speed-up over each peer, from the saved figures of the `steps` suite."""

from pathlib import Path
from typing import Any

import matplotlib  # type: ignore[import-not-found, unused-ignore]
from matplotlib.figure import Figure  # type: ignore[import-not-found, unused-ignore]

# The background is left clear, so each colour must show on both white and near black.
GREY = "#777f89"
PEER_COLOURS = {
    "PyTorch": "#dd6b20",
    "torch.compile": "#a371f7",
    "JAX": "#1f9bb5",
    "CUDA graph": "#3f9f4f",
}
STYLE = {
    # Text as text keeps the file small, and a fixed salt keeps its ids from changing.
    "svg.fonttype": "none",
    "svg.hashsalt": "voltaic",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    **dict.fromkeys(["text.color", "axes.edgecolor", "xtick.color", "ytick.color"], GREY),
}


def draw_chart(suite: dict[str, Any], path: Path) -> None:
    times = {row["name"]: row["figures"] for row in suite["rows"] if "Voltaic" in row["figures"]}
    peers = suite["peers"]
    width = 0.84 / len(peers)
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(10, 3.6), layout="constrained")
        axes = figure.subplots()
        for index, peer in enumerate(peers):
            places = [place + (index - (len(peers) - 1) / 2) * width for place in range(len(times))]
            speedups = [row[peer] / row["Voltaic"] for row in times.values()]
            bars = axes.bar(places, speedups, 0.92 * width, color=PEER_COLOURS[peer], label=peer)
            axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
        axes.axhline(1, color=GREY, linewidth=1, linestyle="--", zorder=0)
        axes.set_xticks(range(len(times)), list(times), fontsize=9)
        axes.tick_params("x", length=0)
        axes.yaxis.get_major_locator().set_params(integer=True)
        axes.yaxis.set_major_formatter("{x:g}x")
        axes.margins(x=0.015, y=0.1)
        axes.set_title("Voltaic's speed-up on a training step, over each peer", loc="left", pad=10)
        axes.legend(ncols=len(peers), frameon=False, loc="lower right", bbox_to_anchor=(1, 0.99))
        figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})
