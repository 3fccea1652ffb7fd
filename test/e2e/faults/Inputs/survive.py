"""survive.py LIBRARY TRIAL[=ARGUMENT] COMMAND...

Puts the training that COMMAND does through one of the trials below. Each ends on a run that must
equal the unbroken one.
"""

import errno
import fcntl
import os
import random
import shutil
import signal
import sys
import time
from contextlib import contextmanager

from trainer import Call, Trainer, wait_until


@contextmanager
def naming(case: str):
    try:
        yield
    except Exception as error:
        error.add_note(case)
        raise


def first_checkpoint(calls: list[Call], function: str) -> Call:
    return next(call for call in calls if call.line.startswith(f"{function} run/checkpoints/step"))


def syncs(trainer: Trainer, calls: list[Call]) -> None:
    """After a power cut, no file is there without what it relies on."""
    unsynced = set()
    for call in calls:
        function, path = call.line.split()
        folder = os.path.dirname(path) or "."
        if function == "fsync":
            unsynced.discard(path)
        elif path.endswith(".unfinished"):
            unsynced.add(path)
        elif function == "mkdir" or call.line == "fopen run/metrics.jsonl":
            unsynced.add(folder)
        elif function in ("rename", "remove"):
            assert not unsynced, f"{unsynced} not synced before {call}"
            if function == "rename":
                unsynced.add(folder)
    assert not unsynced, f"{unsynced} not synced at the end"

    order = [c.line for c in calls if c.line == "fsync run/metrics.jsonl" or "rename" in c.line]
    renames = [index for index, line in enumerate(order) if line.endswith(".ckpt")]
    assert renames
    for index in renames:
        assert order[index - 1] == "fsync run/metrics.jsonl"
        assert order[index + 1] == "rename run/manifest.json"


def each_call(trainer: Trainer, calls: list[Call], fault: str) -> None:
    """That fault at every call in turn."""
    functions = {"fopen", "fwrite", "fflush", "fsync", "rename", "mkdir", "truncate", "remove"}
    assert functions <= {call.line.split()[0] for call in calls}, "the library misses calls"
    for call in calls:
        if call.line.startswith("flock"):
            continue
        # What is only buffered leaves the disk as it was at the call before.
        if fault == "kill" and call.line.startswith("fwrite"):
            continue
        with naming(f"with `{fault}` at {call}"):
            trainer.clear()
            if fault == "kill":
                trainer.train(fault=fault, at=call, code=-signal.SIGKILL)
            else:
                check_failure(trainer, fault, call)
            check_newest_survives(trainer)
            trainer.check_resumes()


def check_failure(trainer: Trainer, fault: str, call: Call) -> None:
    error = trainer.train(fault=fault, at=call, code=1).splitlines()[-1]
    assert error.startswith("error: cannot "), error
    if fault == "full":
        # The other thread may be the first to say so, and of another file.
        assert error.endswith(os.strerror(errno.ENOSPC)) and str(trainer.disk) in error, error
        return
    path = trainer.disk / call.line.split()[1].removesuffix(".unfinished")
    assert error.endswith(f" {path}: {os.strerror(errno.EIO)}"), error
    if (trainer.run / "checkpoints").exists():
        manifest = trainer.manifest()
        assert (manifest["status"], "error: " + manifest["error"]) == ("failed", error)


def check_newest_survives(trainer: Trainer) -> None:
    """A checkpoint has been renamed for certain once its folder is synced."""
    lines = [call.line for call in trainer.calls()]
    written = [line for line in lines if line.startswith("rename run/checkpoints/")]
    if certain := written[: lines.count("fsync run/checkpoints")]:
        assert (trainer.disk / certain[-1].split()[1]).exists()


def kills(trainer: Trainer, calls: list[Call], count: str) -> None:
    """SIGKILL from outside, again and again until a run is complete, and then in a new one."""
    dice = random.Random(1)
    kills = torn = runs = 0
    trainer.clear()
    while kills < int(count):
        # The moment follows the trace and not the clock, so a slow machine gets as far.
        # Most come early, so that one run meets many.
        traced_bytes = dice.random() ** 3 * sum(len(call.line) + 1 for call in calls)
        delay = dice.random() / 1000
        with naming(f"at kill {kills + 1}"), trainer.started() as process:
            wait_until(
                lambda limit=traced_bytes: process.poll() is not None
                or trainer.trace.stat().st_size >= limit
            )
            time.sleep(delay)
            process.kill()
            output, _ = process.communicate()
            assert process.returncode in (0, -signal.SIGKILL) and "warning" not in output, output
            trainer.check_consistent()
            if process.returncode == 0:
                trainer.check_equals_unbroken()
                trainer.clear()
                runs += 1
            else:
                kills += 1
                torn += any(trainer.run.rglob("*.unfinished"))
    trainer.check_resumes()
    print(f"{kills} kills in {runs + 1} runs; {torn} left a file unfinished")


def signals(trainer: Trainer, calls: list[Call]) -> None:
    """SIGINT and SIGTERM, before the first step, between steps and on the thread that saves."""
    moments = [Call("fopen run/metrics.jsonl"), Call("fflush run/metrics.jsonl", 1)]
    for fault in ("int", "term"):
        for call in [*moments, first_checkpoint(calls, "fsync")]:
            with naming(f"with `{fault}` at {call}"):
                trainer.clear()
                output = trainer.train(fault=fault, at=call, code=1)
                manifest = trainer.manifest()
                assert manifest["status"] == "interrupted"
                assert f"interrupted after step {manifest['step']} " in output
                assert manifest["step"] == trainer.checkpoint_steps()[-1]
                trainer.check_resumes()


def late_signal(trainer: Trainer, calls: list[Call]) -> None:
    """A signal that comes as the first `train` completes stops the second."""
    trainer.clear()
    output = trainer.train(fault="int", at=Call("rename run/weights.safetensors"), code=1)
    assert "interrupted after step 0 " in output, output
    trainer.check_resumes()


def slow_disk(trainer: Trainer, calls: list[Call]) -> None:
    """Training goes on while its first checkpoint is being written, and does not alter it."""
    held = first_checkpoint(calls, "fwrite")
    trainer.clear()
    with trainer.started(fault="hold", at=held) as process:
        first_step = int(held.line.split("step-")[1].split(".")[0])
        wait_until(lambda: held in trainer.calls())
        wait_until(lambda: max(trainer.logged_steps(), default=0) > first_step)
        assert trainer.manifest()["step"] == 0 and not trainer.checkpoint_steps()
        trainer.ending(process, 0)
    assert first_step in trainer.checkpoint_steps()
    trainer.check_equals_unbroken()


def rivals(trainer: Trainer, calls: list[Call]) -> None:
    """Another process wants the folder."""
    held = first_checkpoint(calls, "rename")
    trainer.clear()
    with trainer.started(fault="hold", at=held) as first:
        wait_until(lambda: held in trainer.calls())
        assert "another process is training" in trainer.train(code=1)
        trainer.ending(first, 0)
    trainer.check_equals_unbroken()

    # A reader that lets go in time does not keep the trainer out.
    reader = os.open(trainer.run, os.O_RDONLY)
    fcntl.flock(reader, fcntl.LOCK_SH)
    retry = Call("flock run", 1)
    with trainer.started(fault="hold", at=retry) as process:
        wait_until(lambda: retry in trainer.calls() or process.poll() is not None)
        os.close(reader)
        trainer.ending(process, 0)

    # NFS shows another machine's lock on the file, and not that on the folder.
    with open(trainer.run / ".lock", "a") as elsewhere:
        fcntl.flock(elsewhere, fcntl.LOCK_EX)
        assert "another process is training" in trainer.train(code=1)


def moves(trainer: Trainer, calls: list[Call]) -> None:
    """The folder is moved during training and another run takes its name. A copy resumes."""
    held = Call("fsync run/metrics.jsonl", 1)
    moved = trainer.disk / "moved"
    trainer.clear()
    with trainer.started(fault="hold", at=held) as first:
        wait_until(lambda: held in trainer.calls())
        trainer.run.rename(moved)
        trainer.train("--stop-after", "1", "--set", "train.seed=7")
        manifest = trainer.manifest()
        assert "run was moved or deleted during training" in trainer.ending(first, 1)
    assert trainer.manifest() == manifest and trainer.checkpoint_steps() == [1]

    shutil.copytree(moved, trainer.disk / "copied")
    for name in ("moved", "copied"):
        trainer.run = trainer.disk / name
        assert trainer.checkpoint_steps()
        trainer.check_resumes()


TRIALS = (syncs, each_call, kills, signals, late_signal, slow_disk, rivals, moves)


def main() -> None:
    library, choice, *command = sys.argv[1:]
    name, *arguments = choice.split("=")
    trainer = Trainer(library, command)
    {trial.__name__: trial for trial in TRIALS}[name](trainer, trainer.train_unbroken(), *arguments)


if __name__ == "__main__":
    main()
