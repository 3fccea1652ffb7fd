"""Measures Voltaic beside PyTorch and JAX, and says which targets are met.

Each suite prints a Markdown table. Contestants take turns for --rounds on the same cores, and each
is given its best round, which for steps is that round's median. Voltaic is a compiled library in
the real runtime. Each peer keeps one process for all workloads. Compiled code is kept between runs.
With VOLTAIC_BIN set, `voltaic` and `voltaic-rt` come from that folder, and nothing is built.
"""

import argparse
import json
import sys
import textwrap
from pathlib import Path
from typing import Any

from .peer import PEERS, PeerFailed
from .random_layers import FAMILIES, find_layer, sweep
from .rig import CORES, Rig, keep_peers_compiled_code, written_source
from .suites import SUITES
from .suites.learning import EXPERIMENTS
from .table import print_rows
from .workloads import CLIFFS, IN_INT8, LARGE, SETS, WORKLOADS

# An idle moment of Adam needs about 800 steps to decay to a subnormal number.
LATE_STEPS = 1000
LAYER_COUNT = 2 * len(FAMILIES)
NAMES = [*SETS, *WORKLOADS, "random-N", "layer-SEED-N"]
GPU_SUITES = ("steps", "int8", "learning")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tools/bench",
        description=__doc__,
        epilog="\n\n".join(
            f"--{name}\n{textwrap.indent(suite.method, '  ')}" for name, suite in SUITES.items()
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("workloads", nargs="*", help=f"instead of a suite's own: {', '.join(NAMES)}")
    add("--peers", type=lambda names: names.split(","), metavar="A,B", help="or none; default: all")
    add("--baseline", type=Path, metavar="VOLTAIC", help="also time this other build's `voltaic`")
    add("--rounds", type=int, default=5, help="default: 5")
    add("--seconds", type=float, default=0.5, help="of each round; default: 0.5")
    add("--late-steps", type=int, default=LATE_STEPS, help=f"0 skips it; default: {LATE_STEPS}")
    add("--seed", type=int, default=0, help="of --layers; default: 0")
    add("--count", type=int, default=LAYER_COUNT, help=f"of --layers; default: {LAYER_COUNT}")
    add("--pretrained", type=Path, metavar="FOLDER", help="of --startup: SmolLM2-135M's files")
    add("--epochs", type=int, help="of --fashion; default: the example's")
    add("--cpu-target", default="portable", help="default: portable")
    add("--device", choices=list(PEERS), default="cpu", help="default: cpu")
    add("--save", type=Path, metavar="JSON", help="put the figures here, beside earlier ones")

    suites = parser.add_argument_group("suites, described below (default: --steps)")
    for name in SUITES:
        suites.add_argument(f"--{name}", dest="suites", action="append_const", const=name, help="")
    suites.add_argument("--all", dest="suites", action="store_const", const=list(SUITES), help="")

    add = parser.add_argument_group("instead of measuring").add_argument
    add("--chart", type=Path, nargs=2, metavar=("JSON", "SVG"), help="draw the saved --steps")
    add("--write", type=Path, metavar="FOLDER", help="write the scripts of random models or layers")
    add("--warm", action="store_true", help="only fill the caches of compiled code")
    return parser


def check_workload(name: str, options: argparse.Namespace) -> str | None:
    """Why it cannot be measured, if it cannot."""
    if "learning" in options.suites:
        if options.suites == ["learning"] and name in EXPERIMENTS:
            return None
        return f"--learning takes only {', '.join(EXPERIMENTS)}, and then no other suite"
    try:
        is_written = written_source(name) is not None
    except KeyError:
        return f"no workload is called {name}; choose from {', '.join(NAMES)}"
    if options.write:
        return None if is_written else f"{name} is already in examples/bench"
    if find_layer(name):
        return (
            None if options.suites == ["layers"] else f"{name} needs --layers, and no other suite"
        )
    if "layers" in options.suites:
        return f"--layers takes names such as layer-0-7, but got {name}"
    if name in CLIFFS and {"steps", "int8", "random"} & set(options.suites):
        return f"{name} has a twin only in PyTorch eager, so use --cliffs"
    if name in LARGE and options.suites != ["int8"]:
        return f"{name} needs --int8, and no other suite"
    return None


def parse_options() -> argparse.Namespace:
    parser = make_parser()
    options = parser.parse_intermixed_args()
    options.suites = list(dict.fromkeys(options.suites or ["steps"]))
    known_peers = PEERS[options.device]
    peers = [] if options.peers == ["none"] else options.peers or known_peers
    options.peers = list(dict.fromkeys(peers))
    names = (name for word in options.workloads for name in SETS.get(word, [word]))
    options.workloads = list(dict.fromkeys(names))
    for name in options.workloads:
        if problem := check_workload(name, options):
            parser.error(problem)
    if unknown := [peer for peer in options.peers if peer not in known_peers]:
        parser.error(f"no peer is called {unknown[0]}; choose from {', '.join(known_peers)}")
    if not options.peers and {"random", "fashion"} & set(options.suites):
        parser.error("--random and --fashion need a peer")
    if options.rounds < 1 or options.count < 1 or not options.seconds > 0:
        parser.error("--rounds, --count and --seconds must be above 0")
    if options.seed < 0:
        parser.error("--seed must not be negative")
    if options.baseline and not options.baseline.is_file():
        parser.error(f"--baseline takes another build's `voltaic`, but got {options.baseline}")
    if options.pretrained and not options.pretrained.exists():
        parser.error(f"{options.pretrained} does not exist")
    if options.device != "cpu" and not set(options.suites) <= set(GPU_SUITES):
        parser.error("only --steps, --int8 and --learning run on a GPU")
    return options


def workloads_of(suite: str, options: argparse.Namespace) -> list[str]:
    own = sweep(options.seed, options.count) if suite == "layers" else SUITES[suite].workloads
    if suite == "int8" and options.device == "cuda":
        own = [*LARGE, *own]
    return options.workloads or own


def read_saved(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text()))
    except (ValueError, TypeError):
        sys.exit(f"{path} holds no saved figures")


def run_suite(rig: Rig, name: str) -> dict[str, Any]:
    suite, options = SUITES[name], rig.options
    rig.notes.clear()
    print(f"\n{suite.method.splitlines()[0]}\n", flush=True)
    rows = print_rows(suite.measure(rig, workloads_of(name, options)))
    notes = [f"{CORES} cores" if options.device == "cpu" else "On the GPU", *sorted(rig.notes)]
    verdicts = [target.met for row in rows for target in row.targets]
    score = f" {sum(verdicts)} of {len(verdicts)} targets met." if verdicts else ""
    print(f"\n{', '.join(notes)}.{score}", flush=True)
    settings = ("peers", "rounds", "seconds", "cpu_target", "device")
    return {
        **{setting: getattr(options, setting) for setting in settings},
        "notes": notes,
        "rows": [row.as_json() for row in rows],
    }


def merged(earlier: dict[str, Any] | None, suite: dict[str, Any]) -> dict[str, Any]:
    """Keeps the rows that were not measured again, unless they come from another device."""
    if not earlier or earlier["device"] != suite["device"]:
        return suite
    rows = {row["name"]: row for row in earlier["rows"] + suite["rows"]}
    return suite | {"rows": list(rows.values())}


def fill_caches(rig: Rig, suite: str) -> None:
    for name in [] if suite == "learning" else workloads_of(suite, rig.options):
        print(name, flush=True)
        has_peers = suite in ("steps", "int8", "random") and name not in LARGE
        rig.prepare_twins(name, rig.options.peers if has_peers else [])
        if suite == "int8":
            rig.library(name, IN_INT8)
        if rig.options.baseline:
            rig.library(name, voltaic=rig.options.baseline)


def measure(options: argparse.Namespace) -> None:
    keep_peers_compiled_code()
    saved = read_saved(options.save) if options.save and options.save.exists() else {}
    if options.save:
        options.save.parent.mkdir(parents=True, exist_ok=True)
    with Rig(options) as rig:
        for name in options.suites:
            if options.warm:
                fill_caches(rig, name)
                continue
            saved[name] = merged(saved.get(name), run_suite(rig, name))
            if options.save:
                options.save.write_text(json.dumps(saved, indent=1, ensure_ascii=False) + "\n")


def write_programs(folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / f"{name}.vt").write_text(str(written_source(name)))


def chart(saved: Path, picture: Path) -> None:
    # Importing matplotlib takes a second.
    from .chart import draw_chart

    draw_chart(read_saved(saved).get("steps") or sys.exit(f"{saved} has no --steps"), picture)


def main() -> None:
    options = parse_options()
    if options.chart:
        chart(*options.chart)
    elif options.write:
        suite = "layers" if "layers" in options.suites else "random"
        write_programs(options.write, workloads_of(suite, options))
    else:
        measure(options)


if __name__ == "__main__":
    try:
        main()
    except (PeerFailed, OSError) as failure:
        sys.exit(str(failure))
