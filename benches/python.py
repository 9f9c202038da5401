"""Times the Python package beside the library, and Ray beside a loop, for docs/python.md.

    python.py FACES [--only SECTION]...

FACES is a folder of aligned grey 96x120 PNGs. It needs cargo, a release build, and the package with
its extra: `pip install ".[ray]"`. Times are medians, and what is compared takes turns.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from compare import ROOT, inputs, row

import couplet

TURNS = 5


def seconds(call: Callable[[], object], calls: int = 1) -> float:
    """The median time of a call."""
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def in_turns(*timers: Callable[[], float]) -> list[float]:
    """The median of each."""
    turns = [[timer() for timer in timers] for _ in range(TURNS)]
    return [statistics.median(own) for own in zip(*turns, strict=True)]


def against_library(name: str, count: int, calls: int) -> list[float]:
    """The seconds of one call, in Rust and in Python."""
    bench = ["cargo", "bench", "-q", "--bench", "library", "--", name, str(count), str(calls)]
    model = couplet.load(name, "cpu", threads=1)
    faces = np.random.default_rng(0).integers(0, 256, (count, 30, 24), np.uint8)
    given = faces if count > 1 else faces[0]
    return in_turns(
        lambda: float(subprocess.check_output(bench, cwd=ROOT)),
        lambda: seconds(lambda: model.apply(given), calls),
    )


def calls(_faces: Path) -> None:
    """Large batches, single faces, and starting up."""
    for name, repeats in [("csl", 5), ("face", 1)]:
        rust, python = against_library(name, 10_000, repeats)
        row(
            f"`{name}`, 10,000 faces",
            f"{rust:.3f} s",
            f"{python:.3f} s",
            f"{rust / python:.0%} of its rate",
        )
    rust, python = (1e6 * own for own in against_library("face", 1, 3000))
    row("`face`, one face", f"{rust:.0f} µs", f"{python:.0f} µs", f"{python - rust:+.0f} µs")
    for name in ("photo", "csl"):
        script = (
            "import time, numpy; start = time.perf_counter(); import couplet;"
            f"couplet.load('{name}').device; print(time.perf_counter() - start)"
        )
        times = [
            float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(TURNS)
        ]
        row(
            f"`import couplet` and loading `{name}`, after NumPy",
            "",
            f"{1e3 * statistics.median(times):.0f} ms",
            "",
        )


def on_ray(faces: Path) -> None:
    """One worker. Its rate is taken between its first result and its last, so after start-up."""
    from local_ray import cluster

    # isort: split
    import ray.data

    from couplet.ray import ApplyToArrays, ApplyToShards

    count, each, out = 9, 4000, Path("out").resolve()
    tars, stacks = (
        [
            str(Path(shutil.copy(inputs(faces, each, kind), f"shard-{n}{kind}")).resolve())
            for n in range(count)
        ]
        for kind in (".tar", ".npy")
    )
    ray.data.DataContext.get_current().enable_progress_bars = False
    model = couplet.load("face", "cpu", threads=1)

    def stamp(batch: dict[str, Any]) -> dict[str, Any]:
        return {
            "time": np.array([time.time()]),
            "rows": np.array([len(next(iter(batch.values())))]),
        }

    def rate(dataset: ray.data.Dataset, worker: type, size: int, *arguments: object) -> float:
        shutil.rmtree(out, ignore_errors=True)
        pool = ray.data.ActorPoolStrategy(size=1)
        made = dataset.map_batches(
            worker, fn_constructor_args=arguments, compute=pool, num_cpus=1, batch_size=size
        )
        times = [own["time"] for own in made.map_batches(stamp, batch_size=size).take_all()]
        return float((count - 1) * each / (max(times) - min(times)))

    def loop(work: Callable[[str], object], paths: list[str]) -> float:
        shutil.rmtree(out, ignore_errors=True)
        return count * each / sum(seconds(lambda path=path: work(path)) for path in paths)  # type: ignore[misc]

    paths = [{"path": path} for path in tars]
    timers = (
        lambda: loop(lambda path: model.run(path, f"{out}/"), tars),
        lambda: rate(
            ray.data.from_items(paths, override_num_blocks=count), ApplyToShards, 1, out, "face"
        ),
        lambda: loop(lambda path: model.apply(np.load(path)), stacks),
        lambda: rate(
            ray.data.read_numpy(stacks, override_num_blocks=count),
            ApplyToArrays,
            each,
            "face",
            "data",
        ),
    )
    with cluster({"num_cpus": 2}):
        rates = in_turns(*timers)
    for what, (plain, own) in [("ApplyToShards", rates[:2]), ("ApplyToArrays", rates[2:])]:
        row(
            f"Ray's `{what}`, `face`",
            f"a loop: {plain:,.0f} faces/s",
            f"{own:,.0f} faces/s",
            f"{own / plain:.0%}",
        )


SECTIONS: dict[str, Callable[[Path], None]] = {"calls": calls, "ray": on_ray}


def main() -> None:
    """Runs the sections in a scratch folder."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", action="append", choices=SECTIONS)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        row("one thread", "the library", "Python", "difference")
        row(*["---"] * 4)
        for name in args.only or SECTIONS:
            SECTIONS[name](args.faces)


if __name__ == "__main__":
    main()
