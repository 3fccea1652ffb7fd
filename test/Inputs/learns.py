"""learns.py RUN...: in each run folder, the training loss falls by a fifth or more.

It compares the means of the first and the last quarter of the reports, so that the noise of single
batches cannot pass for learning.
"""

import json
import sys
from pathlib import Path
from statistics import mean

for run in sys.argv[1:]:
    reports = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
    losses = [report["loss"] for report in reports if report["split"] == "train"]
    quarter = len(losses) // 4
    if quarter < 2:
        sys.exit(f"{run} has {len(losses)} reports of the loss, and 8 are needed: set `log_every`")
    first, last = mean(losses[:quarter]), mean(losses[-quarter:])
    print(f"{run}: the loss went from {first:.4g} to {last:.4g}")
    if not 0 <= last <= 0.8 * first:
        sys.exit("that is not a fall by a fifth")
