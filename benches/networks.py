"""Times the networks beside SPAN and PyTorch, and prints their tables in docs/speed.md.

    networks.py FACES [--runs N] [--torch PYTHON]

FACES is a folder of aligned grey 96x120 PNGs. It needs what compare.py and the two peers need.
Couplet's time is that of its whole process; a peer's is that in its network alone.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from compare import ROOT, Command, couplet, inputs, measure, one_two_both, race, row, second_core

PEERS = ROOT / "benches/peers"
ONE_THREAD = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
PHOTO = """
import numpy as np
from PIL import Image
faces = np.resize(np.load("small.npy"), (3, 100, 167, 30, 24)).transpose(1, 3, 2, 4, 0)
colour = faces.reshape(3000, -1, 3)[:, :4000]
Image.fromarray(colour).save("photo.jpg", quality=90)
np.save("medium.npy", np.stack([colour[:480, :640, 0], colour[:480, :640, 1]]))
"""


def answer(command: Command) -> str:
    """What a peer prints."""
    return subprocess.run(
        command, check=True, capture_output=True, env=ONE_THREAD, text=True
    ).stdout


def ours(*arguments: str | Path) -> float:
    """The seconds of a command that writes `out.npy`."""
    Path("out.npy").unlink(missing_ok=True)
    return measure(couplet(*arguments, "-o", "out.npy")).seconds


def medians(runs: int, timers: list[Callable[[], float]]) -> list[float]:
    """The timers take turns, so a busy machine slows them alike."""
    rounds = [[timer() for timer in timers] for _ in range(runs)]
    return [statistics.median(own) for own in zip(*rounds, strict=True)]


def against_span(work: str, stack: str, count: int, models: list[str], runs: int) -> None:
    """A row for each model."""
    span: Command = [sys.executable, PEERS / "span_ncnn.py", stack, "span.npy"]

    def timer(model: str) -> Callable[[], float]:
        return lambda: ours("apply", stack, "--model", model)

    peer, *own = medians(runs, [lambda: float(answer(span)), *map(timer, models)])
    for model, seconds in zip(models, own, strict=True):
        times = (f"{1e3 * each / count:.2f} ms" for each in (peer, seconds))
        row(f"`{model}`, {work}", "SPAN", *times, f"{peer / seconds:.1f}x")


def against_torch(faces: Path, python: str, runs: int) -> None:
    """A step is the difference between a long and a short run."""
    shape = ["--channels", "24", "--blocks", "4"]
    train: Command = ["train", "--method", "network", "--degrade", "clean", "--target", faces]
    torch: Command = [python, PEERS / "network_torch.py", faces, *shape, "--steps", "400"]
    timers: list[Callable[[], float]] = [
        lambda: float(json.loads(answer(torch))["seconds"]),
        lambda: (
            (ours(*train, *shape, "--steps", "500") - ours(*train, *shape, "--steps", "100")) / 400
        ),
    ]
    peer, own = medians(runs, timers)
    times = (f"{1e3 * each:.1f} ms" for each in (peer, own))
    row("a training step: 24 channels, 4 blocks, 8 faces", "PyTorch", *times, f"{peer / own:.1f}x")


def main() -> None:
    """Runs in a scratch folder."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--torch", default=sys.executable, help="a Python that has PyTorch")
    args = parser.parse_args()
    faces = args.faces.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        stack = inputs(faces, 2000, ".npy")
        measure([sys.executable, "-c", PHOTO])
        row("one thread", "peer", "its time", "Couplet's", "ratio")
        row(*["---"] * 5)
        against_span("a 24x30 face", stack, 2000, ["face", "photo"], args.runs)
        against_span("a 640x480 picture", "medium.npy", 2, ["photo"], args.runs)
        against_torch(faces, args.torch, args.runs)

        print()
        row("`photo`", "one thread", "two threads", "against one", "two copies")
        row(*["---"] * 5)
        for work, source, output in [
            ("one face, from a cold start", inputs(faces, 1, ".npy"), "one.png"),
            ("2,000 faces, stack to stack", stack, "all.npy"),
            (
                "a 4000x3000 colour JPEG to PNG; the two pictures take 612 MB",
                "photo.jpg",
                "large.png",
            ),
        ]:
            jobs = one_two_both("apply", source, "-o", f"out/{output}")
            one, *rest = race(jobs, 1 if source == "photo.jpg" else args.runs)
            row(work, one, *second_core(one, *rest))


if __name__ == "__main__":
    main()
