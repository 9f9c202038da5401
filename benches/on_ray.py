"""One Ray worker against a plain Python loop over the same shards, with `face` on one thread."""

import logging
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from local_ray import cluster
from material import pictures
from timing import clear, header, row

# isort: split
import ray.data

import couplet
from couplet.ray import ApplyToArrays, ApplyToShards

SHARDS, EACH = 9, 4000


def in_a_loop(work: Callable[[str], object], paths: list[str]) -> float:
    """Faces a second."""
    clear()
    start = time.perf_counter()
    for path in paths:
        work(path)
    return SHARDS * EACH / (time.perf_counter() - start)


def on_a_worker(dataset: ray.data.Dataset, worker: type, size: int, *arguments: object) -> float:
    """Faces a second from its first result to its last, so after start-up."""

    def stamp(_: dict[str, Any]) -> dict[str, Any]:
        return {"time": np.array([time.time()])}

    clear()
    pool = ray.data.ActorPoolStrategy(size=1)
    made = dataset.map_batches(
        worker, fn_constructor_args=arguments, compute=pool, num_cpus=1, batch_size=size
    )
    times = [own["time"] for own in made.map_batches(stamp, batch_size=size).take_all()]
    assert len(times) == SHARDS
    return float((SHARDS - 1) * EACH / (max(times) - min(times)))


def report(runs: int) -> None:
    """Prints a table."""
    out, model = Path("out").resolve(), couplet.load("face", "cpu", threads=1)
    tars, stacks = (
        [
            str(shutil.copy(pictures(EACH, kind=kind), Path(f"shard-{n}{kind}").resolve()))
            for n in range(SHARDS)
        ]
        for kind in (".tar", ".npy")
    )

    def turn() -> list[float]:
        paths = ray.data.from_items([{"path": own} for own in tars], override_num_blocks=SHARDS)
        arrays = ray.data.read_numpy(stacks, override_num_blocks=SHARDS)
        return [
            in_a_loop(lambda path: model.run(path, f"{out}/"), tars),
            on_a_worker(paths, ApplyToShards, 1, out, "face"),
            in_a_loop(lambda path: model.apply(np.load(path)), stacks),
            on_a_worker(arrays, ApplyToArrays, EACH, "face", "data"),
        ]

    with cluster({"num_cpus": 2}):
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        rates = [max(own) for own in zip(*(turn() for _ in range(runs)), strict=True)]
    header("faces a second", "a plain loop", "one Ray worker", "share")
    for name, (plain, own) in [("ApplyToShards", rates[:2]), ("ApplyToArrays", rates[2:])]:
        row(f"`{name}`", f"{plain:,.0f}", f"{own:,.0f}", f"{own / plain:.0%}")
