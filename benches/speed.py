"""Times Couplet beside its fastest peers, and prints the tables of docs/speed.md.

    speed.py FACES [--only PATTERN] [--runs N] [--torch PYTHON] [--plot TEST_FACES PNG]

FACES is a folder of aligned grey 96x120 PNGs. It needs a release build, cargo, the Python package
and `benches/requirements.txt`. It ends with an error if a peer does not compute what Couplet does.
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import growth
from contests import ALIKE, SAME, Table
from material import ODD_NETWORK, pictures

RUNTIMES = ["onnx", "torch"]

# For the others, the system's first touch of an output counts for much, so they get three calls.
SLOW = ("baker", "liu", "face", "photo", "csl, poster-edge", ODD_NETWORK)

# Each model that NumPy trains too: the size that it takes, and the pictures in a batch.
LEARNED = {
    "csl": ("24x30", 10_000),
    "csl, K = 1": ("24x30", 10_000),
    "csl, ×3 to 54×66": ("18x22", 10_000),
    "csl, poster-edge": ("96x120", 10_000),
    "2ddcm": ("24x30", 10_000),
    "2ddcm, ×2 to 52×68": ("26x34", 10_000),
    "eigentransform": ("24x30", 10_000),
    "baker": ("24x30", 1024),
    "liu": ("24x30", 1024),
}


def training(table: Table) -> None:
    """Each method."""
    for name, (size, _) in LEARNED.items():
        table.training(name, partial(pictures, 64, size))
    table.network_training(32, 6, 400)


def in_memory(table: Table) -> dict[str, float]:
    """Gives the faces a second of each model that enlarges 24x30 faces."""
    rates = {}
    batches = [(name, *own, ["numpy"]) for name, own in LEARNED.items()]
    batches += [("face", "24x30", 10_000, RUNTIMES), ("photo", "24x30", 2000, RUNTIMES)]
    batches += [("photo", "301x203", 16, RUNTIMES), (ODD_NETWORK, "37x53", 2000, RUNTIMES)]
    batches += [("bicubic", "24x30", 10_000, ["opencv", "pillow"])]
    for name, size, count, peers in batches:
        work, limit = (
            f"`{name}`, {count:,} of {size.replace('x', '×')}",
            ALIKE if name == "bicubic" else SAME,
        )
        calls = 1 if name in SLOW else 3
        costs = table.in_memory(work, name, partial(pictures, count, size), peers, limit, calls)
        if costs and size == "24x30":
            rates[name] = count / costs[1].seconds
    if costs := table.in_memory(
        "`photo`, 256 of 24×30", "photo", partial(pictures, 256), ["span"], None
    ):
        rates["SPAN"] = 256 / costs[0].seconds
    for name, peers in [("csl", ["numpy"]), ("face", RUNTIMES)]:
        colour = partial(pictures, 10_000 if name == "csl" else 2000, colour=True)
        table.in_memory(f"`{name}`, {colour.args[0]:,} in colour", name, colour, peers, ALIKE, 3)
        table.in_memory(f"`{name}`, one face", name, partial(pictures, 1), peers, calls=1000)
    large = partial(pictures, 1, "4000x3000", colour=True)
    table.in_memory(
        "`bicubic`, 12 megapixels in colour", "bicubic", large, ["opencv", "pillow"], ALIKE, 3
    )
    return rates


def jobs(table: Table) -> None:
    """Against the same in a Python script."""
    for name, peers in [("csl", ["numpy"]), ("face", ["onnx"])]:
        table.job(f"`{name}`, one face's PNG", name, partial(pictures, 1, kind=".png"), peers)
        for what, kind in [("stack", ".npy"), ("tar", ".tar"), ("folder", "")]:
            table.job(
                f"`{name}`, a {what} of 10,000", name, partial(pictures, 10_000, kind=kind), peers
            )
    colour = partial(pictures, 10_000, kind="", colour=True)
    table.job("`csl`, a folder of 10,000 in colour", "csl", colour, ["numpy"], ALIKE)
    table.job("`2ddcm`, a stack of 100,000", "2ddcm", partial(pictures, 100_000), ["numpy"])
    large = partial(pictures, 1, "4000x3000", ".png", colour=True)
    table.job("`photo`, a PNG of 12 megapixels in colour", "photo", large, ["onnx"], ALIKE)


def main() -> None:
    """Runs in a scratch folder."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces", type=Path)
    parser.add_argument("--only", default="", help="a pattern for the rows to run")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--torch", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--plot", nargs=2, type=lambda text: Path(text).resolve())
    parser.add_argument("--scratch", type=Path, help="where to write; it needs 8 GB")
    args = parser.parse_args()
    faces, table = args.faces.resolve(), Table(args.runs, args.torch, args.only)
    with tempfile.TemporaryDirectory(dir=args.scratch and args.scratch.resolve()) as scratch:
        os.chdir(scratch)
        Path("faces").symlink_to(faces)
        table.start()
        training(table)
        rates = in_memory(table)
        jobs(table)
        growth.ten_times(table)
        growth.start_up(table)
        growth.python_share(table)
        # These import large libraries, which would count in every later process's memory.
        if not table.skips("Ray"):
            import on_ray

            on_ray.report(args.runs)
        if args.plot:
            import frontier

            frontier.plot(rates, *args.plot)


if __name__ == "__main__":
    main()
