"""Measures Voltaic beside PyTorch and JAX, and says which targets are met.

Each suite prints a Markdown table. Contestants take turns for --rounds on the same cores, and each
is given its best round, which for steps is that round's median. Voltaic is a compiled library in
the real runtime. Each peer keeps one process for all workloads, and its compiled code between runs.
With VOLTAIC_BIN set, `voltaic` and `voltaic-rt` come from that folder, and nothing is built.
"""

import argparse
import json
import sys
import textwrap
from pathlib import Path
from typing import Any

from .peer import PEERS, PeerFailed
from .programs import program_source
from .random_models import RANDOM_MODELS, find_workload
from .rig import CORES, Rig, keep_peers_compiled_code
from .suites import SUITES
from .table import print_rows
from .workloads import WORKLOADS

# An idle moment of Adam needs about 800 steps to decay to a subnormal number.
LATE_STEPS = 1000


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
    add("workloads", nargs="*", help=f"instead of a suite's own: {', '.join(WORKLOADS)}, random-N")
    add("--peers", type=lambda names: names.split(","), metavar="A,B", help="default: all")
    add("--rounds", type=int, default=5, help="default: 5")
    add("--seconds", type=float, default=0.5, help="of each round; default: 0.5")
    add("--late-steps", type=int, default=LATE_STEPS, help=f"0 skips it; default: {LATE_STEPS}")
    add("--epochs", type=int, help="of --fashion; default: the example's")
    add("--cpu-target", default="portable", help="default: portable")
    add("--device", choices=list(PEERS), default="cpu", help="of --steps; default: cpu")
    add("--save", type=Path, metavar="JSON", help="put the figures here, beside other suites'")

    suites = parser.add_argument_group("suites, described below (default: --steps)")
    for name in SUITES:
        suites.add_argument(f"--{name}", dest="suites", action="append_const", const=name, help="")
    suites.add_argument("--all", dest="suites", action="store_const", const=list(SUITES), help="")

    add = parser.add_argument_group("instead of measuring").add_argument
    add("--chart", type=Path, nargs=2, metavar=("JSON", "SVG"), help="draw the saved --steps")
    add("--write", type=Path, metavar="FOLDER", help="write the .vt files of random models")
    return parser


def parse_options() -> argparse.Namespace:
    parser = make_parser()
    options = parser.parse_intermixed_args()
    options.suites = list(dict.fromkeys(options.suites or ["steps"]))
    known_peers = PEERS[options.device]
    options.peers = list(dict.fromkeys(options.peers or known_peers))
    for name in options.workloads:
        try:
            workload = find_workload(name)
        except KeyError:
            parser.error(f"no workload is called {name}; choose from {', '.join(WORKLOADS)}")
        if options.write and workload.program:
            parser.error(f"{name} is already in examples/bench")
    if unknown := [peer for peer in options.peers if peer not in known_peers]:
        parser.error(f"no peer is called {unknown[0]}; choose from {', '.join(known_peers)}")
    if options.rounds < 1 or not options.seconds > 0:
        parser.error("--rounds and --seconds must be above 0")
    if options.device != "cpu" and options.suites != ["steps"]:
        parser.error("only --steps runs on a GPU")
    return options


def read_saved(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text()))
    except (ValueError, TypeError):
        sys.exit(f"{path} holds no saved figures")


def run_suite(rig: Rig, name: str) -> dict[str, Any]:
    suite, options = SUITES[name], rig.options
    rig.notes.clear()
    print(f"\n{suite.method.splitlines()[0]}\n", flush=True)
    rows = print_rows(suite.measure(rig, options.workloads or suite.workloads))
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


def measure(options: argparse.Namespace) -> None:
    keep_peers_compiled_code()
    saved = read_saved(options.save) if options.save and options.save.exists() else {}
    if options.save:
        options.save.parent.mkdir(parents=True, exist_ok=True)
    with Rig(options) as rig:
        for name in options.suites:
            saved[name] = run_suite(rig, name)
            if options.save:
                options.save.write_text(json.dumps(saved, indent=1, ensure_ascii=False) + "\n")


def write_programs(folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / f"{name}.vt").write_text(program_source(find_workload(name)))


def chart(saved: Path, picture: Path) -> None:
    # Importing matplotlib takes a second.
    from .chart import draw_chart

    draw_chart(read_saved(saved).get("steps") or sys.exit(f"{saved} has no --steps"), picture)


def main() -> None:
    options = parse_options()
    if options.chart:
        chart(*options.chart)
    elif options.write:
        write_programs(options.write, options.workloads or RANDOM_MODELS)
    else:
        measure(options)


if __name__ == "__main__":
    try:
        main()
    except (PeerFailed, OSError) as failure:
        sys.exit(str(failure))
