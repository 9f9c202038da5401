"""How Couplet's time and memory grow with its input, and what it takes to start."""

import subprocess
import sys

from contests import Table
from material import model, pictures, rendered
from timing import Command, Cost, couplet, duration, header, measure, race, row


def piped(count: int) -> Cost:
    """Frames from a pipe to a pipe."""
    frames = "(b'P5 24 30 255 ' + bytes(range(240)) * 3) * 100"
    feed = f"import sys\nfor _ in range({count // 100}): sys.stdout.buffer.write({frames})"
    with subprocess.Popen([sys.executable, "-c", feed], stdout=subprocess.PIPE) as source:
        assert source.stdout is not None
        return measure(
            couplet("apply", "--model=csl", "-", "-o", "-"), stdin=source.stdout.fileno()
        )


def ten_times(table: Table) -> None:
    """Whole processes, on one thread."""
    if table.skips("ten times"):
        return

    def report(work: str, small: Cost, large: Cost) -> None:
        row(work, small, large, f"{large.seconds / small.seconds:.1f}×")

    def applying(name: str, source: str, kind: str) -> list[Command]:
        return [couplet("apply", "--model", model(name), source, "-o", f"out/large{kind}")]

    header("work", "as named", "ten times the input", "time")
    for name, count, what, kind in [
        ("face", 2000, "stack", ".npy"),
        ("csl", 10_000, "stack", ".npy"),
        ("csl", 10_000, "tar", ".tar"),
        ("csl", 10_000, "folder", ""),
    ]:
        both = [applying(name, pictures(own, kind=kind), kind) for own in (count, 10 * count)]
        report(f"`{name}`, a {what} of {count:,}", *race(both, table.runs))
    row("the same, finished and run again", "", *race(both[1:], table.runs, fresh=False), "")
    report("`csl`, 100,000 frames through pipes", piped(100_000), piped(1_000_000))
    both = [
        applying("photo", pictures(1, size, ".png"), ".png") for size in ("632x474", "2000x1500")
    ]
    report("`photo`, a grey PNG of 0.3 megapixels", *race(both, table.runs))
    stack = rendered("large.npy", "low-res", "--scale=1", "faces")
    both = [[couplet("train", "--target", *[stack] * times, "-o", "out/m")] for times in (1, 10)]
    report("train `csl`", *race(both, table.runs))


def start_up(table: Table) -> None:
    """`import couplet`, and loading a built-in model onto the CPU."""
    if table.skips("import"):
        return
    header("after NumPy's import", "`import couplet` and `load`")
    for name in ("photo", "face", "csl"):
        script = (
            "import time, numpy; start = time.perf_counter(); import couplet;"
            f"couplet.load('{name}').device; print(time.perf_counter() - start)"
        )
        row(f"`{name}`", duration(race([[[sys.executable, "-c", script]]], 5)[0].seconds))
