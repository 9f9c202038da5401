"""Ray Data, on a cluster of two nodes that the tests start on the loopback address."""

import ctypes
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, encoded, faces, read_tar, run, tree, write_tar
from local_ray import cluster as local_cluster

# isort: split
import ray
import ray.data

import couplet
from couplet.ray import ApplyToArrays, ApplyToShards


@pytest.fixture(scope="module")
def cluster():
    node = {"num_cpus": 2, "object_store_memory": 200 << 20}
    with local_cluster(node, {**node, "num_gpus": 1}) as address:
        assert len(ray.nodes()) == 2
        yield address


def two_workers(dataset, worker, *arguments, **options):
    """One on each node, since neither has the CPUs for both."""
    pool = ray.data.ActorPoolStrategy(size=2)
    return dataset.map_batches(
        worker, fn_constructor_args=arguments, compute=pool, num_cpus=1.5, **options
    )


def shards(count, samples):
    Path("in").mkdir()
    for shard in range(count):
        pictures = enumerate(faces(samples, seed=shard))
        members = [
            ((f"{shard}-{n}.png", encoded(own)), (f"{shard}-{n}.txt", b"label"))
            for n, own in pictures
        ]
        write_tar(f"in/{shard}.tar", [member for sample in members for member in sample])
    run("apply", *sorted(Path("in").iterdir()), "-o", "expected/", "--model", "face")
    return [{"path": str(path.resolve())} for path in sorted(Path("in").iterdir())]


def test_a_worker_that_is_killed_inside_a_shard_loses_and_doubles_nothing(cluster):
    rows, out, killed = shards(6, 300), Path("out").resolve(), Path("killed").resolve()

    class Doomed(ApplyToShards):
        def __call__(self, batch):
            if batch["path"][0].endswith("3.tar") and not killed.exists():
                # The kernel ends a process that writes past this size, which is part of a tar.
                import resource

                killed.write_text(str(os.getpid()))
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
                ctypes.CDLL(None).signal(signal.SIGXFSZ, None)  # Python ignores it.
            return {**super().__call__(batch), "pid": np.array([os.getpid()])}

    dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
    results = {
        Path(row["path"]).name: row
        for row in two_workers(dataset, Doomed, out, "face", batch_size=1).take_all()
    }
    assert len(results) == 6 and not any(row["failed"] for row in results.values())
    assert results["3.tar"]["pid"] != int(killed.read_text()) and results["3.tar"]["done"] == 300
    assert tree("out") == tree("expected") and len(read_tar(tree("out")["3.tar"])) == 600
    assert not list(out.glob(".couplet/*.tmp"))


def test_a_column_of_arrays_survives_a_killed_worker(cluster):
    pictures, killed = faces(64), Path("killed").resolve()

    class Doomed(ApplyToArrays):
        def __call__(self, batch):
            made = super().__call__(batch)
            if 40 in batch["id"] and not killed.exists():
                killed.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return made

    # The first block's pictures differ in size.
    rows = [{"id": n, "image": own[: 20 + n] if n < 8 else own} for n, own in enumerate(pictures)]
    dataset, model = ray.data.from_items(rows, override_num_blocks=8), couplet.load("photo", "cpu")
    results = sorted(
        two_workers(dataset, Doomed, model, batch_size=8).take_all(), key=lambda row: row["id"]
    )
    assert killed.exists() and [row["id"] for row in results] == list(range(64))
    assert all(
        np.array_equal(made["image"], model(row["image"]))
        for made, row in zip(results, rows, strict=True)
    )


def test_a_worker_with_a_gpu_never_falls_back_to_the_cpu(cluster):
    @ray.remote(num_gpus=1)
    def device():
        try:
            return ApplyToArrays("csl").model.device
        except RuntimeError as error:
            return str(error)

    assert ray.get(device.remote()).startswith(
        "gpu" if couplet.devices()["gpus"] else "no hardware GPU"
    )
    assert ray.get(device.options(num_gpus=0).remote()).startswith("cpu")


def test_the_example_turns_shards_into_shards(cluster):
    shards(3, 5)
    example = [
        sys.executable,
        ROOT / "python/examples/webdataset_on_ray.py",
        "in",
        "out",
        "--model",
        "face",
    ]
    environment = {**os.environ, "RAY_ADDRESS": cluster}
    done = subprocess.run(example, env=environment, capture_output=True, timeout=300)
    assert b"3 shards: 15 pictures done, 0 failed" in done.stdout, done.stderr.decode()
    assert tree("out") == tree("expected")
