"""Runs and times processes, for the benchmarks. It needs a release build and a Unix."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COUPLET = Path(os.environ.get("COUPLET", ROOT / "target/release/couplet")).resolve()
Command = Sequence[str | Path]


@dataclass
class Cost:
    """What one command took."""

    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{duration(self.seconds)}, {self.megabytes:.0f} MB"


def duration(seconds: float) -> str:
    """With three digits."""
    factor, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{float(f'{factor * seconds:.3g}'):g} {unit}"


def couplet(*arguments: str | Path, threads: int = 1) -> Command:
    """A command line for the CPU."""
    return [COUPLET, *arguments, "--device", "cpu", "--threads", str(threads), "--quiet"]


def environment(command: Command) -> dict[str, str]:
    """One thread for each library that a peer may use, with BLAS of the processor's own kind."""
    own = {key: value for key, value in os.environ.items() if "OPENBLAS" not in key}
    own |= {f"{name}_NUM_THREADS": "1" for name in ("OPENBLAS", "MKL", "OMP")}
    own |= {"OPENCV_FOR_THREADS_NUM": "1"}
    if command[0] != COUPLET:
        # Otherwise glibc gives large arrays back to the system after each batch or call.
        own |= {"MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_MMAP_MAX_": "0"}
    return own


def measure(*commands: Command, stdin: int | None = None) -> Cost:
    """Runs commands at once, and gives the slowest. One that prints a number has timed itself."""
    start, costs = time.perf_counter(), []
    processes = [
        subprocess.Popen(
            own,
            stdin=stdin,
            stdout=subprocess.DEVNULL if stdin else subprocess.PIPE,
            env=environment(own),
        )
        for own in commands
    ]
    for process in processes:
        printed = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        costs.append(Cost(float(printed or time.perf_counter() - start), megabytes))
    return max(costs, key=lambda cost: cost.seconds)


def clear() -> None:
    """Leaves the folder `out` empty, and the disk idle."""
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()
    os.sync()


def race(entrants: Sequence[Sequence[Command]], runs: int, fresh: bool = True) -> list[Cost]:
    """The best time of each entrant, whose commands run at once and find `out` empty if `fresh`.

    Entrants take turns, and a busy machine only ever slows one, so the best is the steadiest.
    """
    costs: list[list[Cost]] = [[] for _ in entrants]
    for _ in range(runs):
        for commands, own in zip(entrants, costs, strict=True):
            if fresh:
                clear()
            own.append(measure(*commands))
    return [Cost(min(c.seconds for c in own), max(c.megabytes for c in own)) for own in costs]


def row(*cells: object) -> None:
    """Prints a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    """Starts a table."""
    print()
    row(*cells)
    row(*["---"] * len(cells))
