"""How Couplet's time and memory grow with its input, and what Python adds."""

import subprocess
import sys

from contests import Table, library
from material import model, pictures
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
    stacks = (pictures(count, "96x120") for count in (1860, 18_600))
    both = [[couplet("train", "--target", stack, "-o", "out/m")] for stack in stacks]
    report("train `csl`, a stack of 1,860", *race(both, table.runs))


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


def python_share(table: Table) -> None:
    """The two differ by less than a shared machine varies, so this takes many turns."""
    if table.skips("Python"):
        return
    header("work", "library", "Python", "share of its rate", "more time")
    for name, count, calls in [("csl", 10_000, 3), ("face", 10_000, 1), ("face", 1, 200)]:
        stack = pictures(count)
        python = table.peer("time", "couplet", name, stack, "out/a", f"--calls={calls}")
        entrants: list[list[Command]] = [
            [[library(), "apply", name, stack, "1", str(calls)]],
            [python],
        ]
        ours, through = (cost.seconds for cost in race(entrants, 5 * table.runs))
        more = duration(through - ours) if through > ours else "none"
        row(
            f"`{name}`, {count:,}", duration(ours), duration(through), f"{ours / through:.0%}", more
        )
