"""Checks on a real GPU that the CUDA back end gives the CPU's bits, and times it."""

import argparse
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from . import cases
from .budget import Failed, Skipped
from .bundle import INDEX
from .prepare import REPOSITORY, prepare
from .run import default_jobs, run

# With the grace for a hung process and the report, this stays under eight minutes.
SECONDS_TO_RUN = 450


def default_bundle() -> Path:
    """The one that this file is in, or else the checkout's."""
    surroundings = Path(__file__).resolve().parents[1]
    return surroundings if (surroundings / INDEX).exists() else REPOSITORY / "build/gpu-check"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        )
        command.add_argument(
            "bundle", nargs="?", type=Path, default=default_bundle(), help="folder"
        )
        command.add_argument(
            "--only",
            action="append",
            default=[],
            metavar="NAME",
            help="a program, or a pattern such as '*-int8'; may be repeated",
        )
        return command

    making = add_command("prepare", "make a bundle, on a machine with the compiler and NVRTC")
    making.add_argument("--cuda", default="sm_89", help="the architecture of the card to check")
    making.add_argument("--quick", action="store_true", help="take four tiny programs only")
    making.add_argument(
        "--programs", type=Path, default=REPOSITORY / "build/bin", help="where voltaic is"
    )
    running = add_command("run", "run a bundle, on a machine with a GPU")
    running.add_argument("--seconds", type=float, default=SECONDS_TO_RUN, help="the time allowed")
    running.add_argument("--jobs", type=int, default=default_jobs(), help="processes at a time")
    running.add_argument("--reports", type=Path, default=Path(), help="the folder for the reports")
    options = parser.parse_args()
    options.bundle = options.bundle.resolve()
    if options.command == "run":
        if options.jobs < 1 or not 0 < options.seconds <= 24 * 3600:
            parser.error("--jobs and --seconds must be above 0, and the time at most a day")
        if not (options.bundle / INDEX).exists():
            parser.error(f"{options.bundle} is not a bundle; make one with `prepare`")
    return options


def perform(options: argparse.Namespace) -> bool:
    if options.command == "run":
        return run(options.bundle, options.only, options.seconds, options.jobs, options.reports)
    chosen = cases.select(cases.QUICK if options.quick else cases.ALL, options.only)
    prepare(options.bundle, chosen, options.cuda, options.programs.resolve())
    return True


def main() -> NoReturn:
    # Being told to stop still gives a report, and leaves no process behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        passed = perform(parse_options())
    except (Failed, Skipped, OSError) as problem:
        print(f"error: {problem}", file=sys.stderr)
        passed = False
    sys.stdout.flush()
    # An ordinary exit would wait for every thread.
    os._exit(0 if passed else 1)
