"""The peers compute what Couplet does, and the GPU report runs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import COUPLET, ROOT, applied, difference, faces, report, run, save_all


def peer(*arguments):
    subprocess.run([sys.executable, ROOT / "benches/peer.py", *map(str, arguments)], check=True)


def peers_pictures(name, model, pictures):
    np.save("given.npy", pictures)
    peer("apply", name, model, "given.npy", "peer.npy")
    return np.load("peer.npy")


@pytest.mark.parametrize(
    ("method", "flags"),
    [
        ("csl", ["--components=1", "--dim=9", "--patch=4x4"]),
        ("csl", ["--components=1", "--dim=3", "--patch=8x8", "--source=other"]),
        ("2ddcm", []),
        ("eigentransform", []),
        ("baker", []),
        ("liu", []),
    ],
)
def test_numpy_learns_the_same_model(method, flags):
    save_all("train", faces(200, (40, 32)))
    run("render", "poster-edge", "train", "-o", "other")
    new = faces(5, (40, 32) if "--source=other" in flags else (10, 8), 1)
    peer("train", method, "train", "m.npz", *flags)
    run("train", "--method", method, "--target", "train", "-o", "m", *flags)
    assert difference(applied(new, "--model", "m"), peers_pictures("numpy", "m.npz", new)) <= 1


@pytest.mark.parametrize(
    ("name", "model", "shape"),
    [("numpy", "csl", (30, 24)), ("onnx", "face", (30, 24)), ("onnx", "photo", (9, 300))],
)
def test_the_same_weights_give_the_same_pictures(name, model, shape):
    theirs = peers_pictures(name, ROOT / f"assets/models/{model}.safetensors", faces(5, shape))
    assert difference(applied(faces(5, shape), "--model", model), theirs) <= 1


def test_bench_prints_each_kernel():
    device = "gpu" if report("devices")["gpus"] else "software"
    table = run("bench", "--model", "csl", "--device", device).stdout.decode()
    for word in [
        "train csl",
        "apply csl",
        "weight gradient",
        "posterior",
        "blend",
        "multiply-adds/s",
    ]:
        assert word in table


def test_the_gpu_report_runs_from_end_to_end():
    Path("kit").mkdir()
    suites = [own for own in COUPLET.parent.glob("deps/backends-*") if not own.suffix]
    shutil.copy(max(suites, key=lambda own: own.stat().st_mtime), "kit/backends")
    shutil.copy(COUPLET, "kit/couplet")
    device = "gpu" if report("devices")["gpus"] else "software"
    script = [sys.executable, ROOT / "benches/gpu_report.py", "--kit=kit"]
    assert (
        b"no GPU results"
        in subprocess.run([*script, "--device=software"], capture_output=True).stderr
    )
    subprocess.run(
        [*script, f"--device={device}", "--output=out", "--tests=gpu::kernels"], check=True
    )

    made = json.loads(next(Path("out").glob("*.json")).read_text())
    assert made["hardware"] == (device == "gpu") and made["tests"] == {"passed": 3, "failed": []}
    timings = {own["work"]: own for own in made["full"]["devices"][1]["timings"]}
    assert {"train liu", "apply baker", "apply 2ddcm", "apply photo"} <= set(timings)
    assert len(timings["apply face"]["trials"]) == 5 and timings["apply csl"]["batches"][0][0] == 1
    assert timings["apply csl"]["of_limit"]["blend"] > 0 and all(
        row["rate"] for row in made["targets"]
    )
    assert "apply face: block" in "".join(
        ElementTree.parse(next(Path("out").glob("*.svg"))).getroot().itertext()
    )
