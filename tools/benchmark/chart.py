"""Draws the speed-up over each peer, from the saved figures of the `steps` suite."""

import sys
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import matplotlib  # type: ignore[import-not-found, unused-ignore]
from matplotlib.figure import Figure  # type: ignore[import-not-found, unused-ignore]

from .workloads import SETS

# The title of each set's panel, and its height in inches.
PANELS = {"real": ("Models of real size", 3.2), "small": ("Small workloads", 2.0)}
# One very slow peer would otherwise flatten all the other bars.
HIGHEST_BAR = 7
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


def draw_set(axes: Any, title: str, times: dict[str, dict[str, float]], peers: list[str]) -> None:
    width = 0.84 / len(peers)
    for index, peer in enumerate(peers):
        offset = (index - (len(peers) - 1) / 2) * width
        speedups = {
            place + offset: row[peer] / row["Voltaic"]
            for place, row in enumerate(times.values())
            if peer in row
        }
        heights = [min(speedup, HIGHEST_BAR) for speedup in speedups.values()]
        bars = axes.bar(list(speedups), heights, 0.92 * width, color=PEER_COLOURS[peer], label=peer)
        labels = [f"{one:.1f}{'↑' * (one > HIGHEST_BAR)}" for one in speedups.values()]
        axes.bar_label(bars, labels, padding=2, fontsize=8)
    axes.axhline(1, color=GREY, linewidth=1, linestyle="--", zorder=0)
    axes.set_xticks(range(len(times)), list(times), fontsize=9)
    axes.tick_params("x", length=0)
    axes.yaxis.get_major_locator().set_params(integer=True)
    axes.yaxis.set_major_formatter("{x:g}x")
    axes.margins(x=0.015, y=0.12)
    mean = geometric_mean(row["Speed-up"] for row in times.values())
    axes.set_title(f"{title}: {mean:.2f}x the fastest peer", loc="left", fontsize=10)


def draw_chart(suite: dict[str, Any], path: Path) -> None:
    times = {row["name"]: row["figures"] for row in suite["rows"] if "Speed-up" in row["figures"]}
    sets = {
        title: chosen
        for title, members in SETS.items()
        if (chosen := {name: times[name] for name in members if name in times})
    }
    if not sets:
        sys.exit("the saved figures compare none of the standard workloads with a peer")
    peers = [peer for peer in PEER_COLOURS if any(peer in row for row in times.values())]
    heights = [PANELS[title][1] for title in sets]
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(10, 0.6 + sum(heights)), layout="constrained")
        panels = figure.subplots(len(sets), squeeze=False, height_ratios=heights)[:, 0]
        for axes, (title, chosen) in zip(panels, sets.items(), strict=True):
            draw_set(axes, PANELS[title][0], chosen, peers)
        figure.suptitle("Voltaic's speed-up on a training step, over each peer", x=0.01, ha="left")
        panels[0].legend(
            ncols=len(peers), frameon=False, loc="lower right", bbox_to_anchor=(1, 0.99)
        )
        figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})
