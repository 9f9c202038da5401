"""Times whole `couplet` processes beside the NumPy peer, and prints the tables of docs/speed.md.

    compare.py FACES [--only SECTION]... [--runs N] [--scratch DIR]

FACES is a folder of aligned grey 96x120 PNGs. It needs a release build, NumPy, Pillow and a Unix.
Commands that are compared take turns, so a busy machine slows them alike; times are medians.
"""

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COUPLET = ROOT / "target/release/couplet"
Command = Sequence[str | Path]
PEER: Command = [sys.executable, ROOT / "benches/peers/csl_numpy.py"]
DDCM: Command = [sys.executable, ROOT / "benches/peers/ddcm_numpy.py"]
CSL: Command = ["apply", "--model", "csl"]


@dataclass
class Cost:
    """What one command took."""

    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.megabytes:.0f} MB"


def couplet(*arguments: str | Path, threads: int = 1) -> Command:
    """A command line for the CPU."""
    return [COUPLET, *arguments, "--device", "cpu", "--threads", str(threads), "--quiet"]


def measure(command: Command, stdin: int | None = None) -> Cost:
    """Runs a command once, with one BLAS thread of the processor's own kind."""
    environment = {key: value for key, value in os.environ.items() if "OPENBLAS" not in key}
    environment |= {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    if str(command[0]) == sys.executable:
        # Otherwise glibc gives NumPy's large arrays back to the system after each batch.
        environment |= {"MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_MMAP_MAX_": "0"}
    start = time.perf_counter()
    process = subprocess.Popen(command, stdin=stdin, stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.perf_counter() - start, usage.ru_maxrss * unit / 1e6)


def race(commands: list[Command], runs: int, fresh: bool = True) -> list[Cost]:
    """Runs commands in turn, after a round of warming up. Each finds `out` empty if `fresh`."""
    costs: list[list[Cost]] = [[] for _ in commands]
    for _ in range(1 + runs):
        for command, own in zip(commands, costs, strict=True):
            if fresh:
                shutil.rmtree("out", ignore_errors=True)
                Path("out").mkdir()
                os.sync()
            own.append(measure(command))
    return [
        Cost(statistics.median(c.seconds for c in own[1:]), max(c.megabytes for c in own))
        for own in costs
    ]


def row(*cells: object) -> None:
    """Prints a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def one_two_both(*arguments: str | Path) -> list[Command]:
    """A command that writes in `out`: on one thread, on two, and twice at once on one each."""
    one = [str(part) for part in couplet(*arguments)]
    twin = [part.replace("out/", "out/twin-") for part in one]
    both = f"{shlex.join(one)} & {shlex.join(twin)} && wait $!"
    return [one, couplet(*arguments, threads=2), ["sh", "-c", both]]


def second_core(one: Cost, two: Cost, both: Cost) -> list[object]:
    """What two threads take and gain, and what the machine gives two separate processes."""
    return [two, f"{one.seconds / two.seconds:.2f}x", f"{2 * one.seconds / both.seconds:.2f}x"]


def inputs(faces: Path, count: int, kind: str) -> str:
    """Makes `count` small faces as a stack (".npy"), a tar (".tar") or a folder ("")."""
    stack, path = f"{count}.npy", f"{count}{kind}"
    if not Path(stack).exists():
        measure(couplet("render", "low-res", faces, "-o", "small.npy"))
        # In a process of its own, since a child's peak memory starts at its parent's.
        repeat = f"np.save('{stack}', np.resize(np.load('small.npy'), ({count}, 30, 24)))"
        measure([sys.executable, "-c", f"import numpy as np; {repeat}"])
    if not Path(path).exists():
        measure(couplet("render", "low-res", "--scale", "1", stack, "-o", path))
    return path


def against_peer(faces: Path, runs: int) -> None:
    """Training, stacks and folders, on one thread and two."""

    def compare(work: str, peer: Command, *ours: str | Path) -> None:
        numpy, one, *rest = race([peer, *one_two_both(*ours)], runs)
        row(work, numpy, one, f"{numpy.seconds / one.seconds:.2f}x", *second_core(one, *rest))

    row("work", "NumPy", "one thread", "against NumPy", "two threads", "against one", "two copies")
    row(*["---"] * 7)
    training: Command = ["train", "--target", faces, "--components", "4", "-o", "out/m"]
    compare("train, K = 4", [*PEER, "train", faces, "peer.npz"], *training)
    for count, kind in [(1, ".npy"), (10_000, ".npy"), (100_000, ".npy"), (10_000, "")]:
        source, output = inputs(faces, count, kind), f"out/large{kind}"
        work = f"apply, {count:,} in a {'stack' if kind else 'folder'}"
        compare(work, [*PEER, "apply", "peer.npz", source, output], *CSL, source, "-o", output)


def papers(faces: Path, runs: int) -> None:
    """2DDCM and the two styles. A style's peer gets the settings that `train` picks."""

    def compare(work: str, peer: Command, *ours: str | Path) -> None:
        numpy, one = race([peer, couplet(*ours)], runs)
        row(work, numpy, one, f"{numpy.seconds / one.seconds:.2f}x")

    def both(name: str, peer: Command, flags: Command, method: Command, stack: str) -> None:
        training: Command = ["train", "--target", *flags, *method]
        compare(
            f"{name}, train",
            [*peer, "train", flags[0], "p.npz", *flags[1:]],
            *training,
            "-o",
            "out/m",
        )
        measure(couplet(*training, "-o", "m"))
        ours = ["apply", "--model", "m", stack, "-o", "out/made.npy"]
        compare(
            f"{name}, apply to {int(stack[:-4]):,}",
            [*peer, "apply", "p.npz", stack, ours[-1]],
            *ours,
        )

    row("one thread", "NumPy", "Couplet", "ratio")
    row(*["---"] * 4)
    both("2DDCM", DDCM, [faces], ["--method", "2ddcm"], inputs(faces, 100_000, ".npy"))
    measure(
        couplet("apply", "--model", "bicubic", inputs(faces, 10_000, ".npy"), "-o", "010000.npy")
    )
    for style in ("poster-edge", "halftone"):
        measure(couplet("render", style, faces, "-o", style))
        tuning = couplet("train", "--target", style, "--source", faces, "-o", "m", "--json")
        row(f"{style}, train with no flags", "", *race([tuning], 1), "")
        chosen = json.loads(subprocess.check_output(tuning))["model"]["settings"]
        flags = [f"--dim={chosen['dim']}", "--patch={}x{}".format(*chosen["patch"])]
        flags.append(f"--components={chosen['components']}")
        both(
            f"{style}, {' '.join(flags)}",
            PEER,
            [style, "--source", faces, *flags],
            [],
            "010000.npy",
        )


def scaling(faces: Path, runs: int) -> None:
    """Ten times the faces, and a finished job run again."""
    row("one thread", "10,000 faces", "100,000 faces", "time a face, large against small")
    row(*["---"] * 4)
    for name, kind in [("stack", ".npy"), ("tar", ".tar"), ("folder", "")]:
        jobs = [
            couplet(*CSL, inputs(faces, n, kind), "-o", f"out/large{kind}")
            for n in (10_000, 100_000)
        ]
        small, large = race(jobs, runs)
        row(name, small, large, f"{large.seconds / small.seconds / 10:.2f}x")
    row("the last folder again, finished", "", *race(jobs[-1:], runs, fresh=False), "")


def streams(_faces: Path, _runs: int) -> None:
    """Peak memory of frames from a pipe to a pipe."""
    row("frames through pipes, two threads", "time and peak memory")
    row("---", "---")
    for count in (10_000, 100_000, 1_000_000):
        frame = "b'P5 24 30 255 ' + bytes(range(240)) * 3"
        feed = (
            f"import sys\nfor _ in range({count // 100}): sys.stdout.buffer.write(({frame}) * 100)"
        )
        with subprocess.Popen([sys.executable, "-c", feed], stdout=subprocess.PIPE) as source:
            assert source.stdout is not None
            job = couplet(*CSL, "-", "-o", "-", threads=2)
            row(f"{count:,}", measure(job, source.stdout.fileno()))


SECTIONS: dict[str, Callable[[Path, int], None]] = {
    "peer": against_peer,
    "papers": papers,
    "scaling": scaling,
    "streams": streams,
}


def main() -> None:
    """Runs the sections in a scratch folder."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces", type=Path)
    parser.add_argument("--only", action="append", choices=SECTIONS)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--scratch", type=Path, help="where to write; it needs 3 GB")
    args = parser.parse_args()
    faces = args.faces.resolve()
    with tempfile.TemporaryDirectory(dir=args.scratch and args.scratch.resolve()) as scratch:
        os.chdir(scratch)
        for name in args.only or SECTIONS:
            SECTIONS[name](faces, args.runs)
            print()


if __name__ == "__main__":
    main()
