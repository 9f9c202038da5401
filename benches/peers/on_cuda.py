"""Times PyTorch on a GPU, for `gpu_report.py`, and prints one JSON object.

    python -m peers.on_cuda COUPLET MODELS_DIR [--device cuda] [--faces N]

Each model gets its best batch size, pinned memory, cuDNN's own tuning and TF32; a network also gets
half precision. A setting counts only if its pictures are within one level of Couplet's.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from . import models_torch
from .arrays import bicubic, stages


def best_seconds(work: Callable[[], object], device: str) -> float:
    """Of four runs, the first of which compiles and tunes."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        work()
        if device != "cpu":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def couplets(couplet: Path, model: Path, small: Tensor) -> Tensor:
    """What Couplet makes of some faces."""
    with tempfile.TemporaryDirectory() as scratch:
        np.save(f"{scratch}/in.npy", small.numpy())
        job = ["apply", f"{scratch}/in.npy", "-o", f"{scratch}/out.npy", f"--model={model}"]
        subprocess.run([couplet, *job, "--device=cpu", "--quiet"], check=True)
        return torch.from_numpy(np.load(f"{scratch}/out.npy"))


def applying(path: Path, small: Tensor, expected: Tensor, device: str) -> dict[str, float]:
    """Faces a second: on resident data, and from host to host."""
    model, pin = models_torch.load(stages(path), device), device != "cpu"
    small, large = (
        small.pin_memory() if pin else small,
        torch.empty((len(small), *expected.shape[1:]), dtype=torch.uint8, pin_memory=pin),
    )
    resident, rates = small.to(device), {"resident": 0.0, "host_to_host": 0.0}

    def on_device(batch: int) -> None:
        for part in resident.split(batch):
            model(part)

    def both_ways(batch: int) -> None:
        for part, result in zip(small.split(batch), large.split(batch), strict=True):
            result.copy_(model(part.to(device, non_blocking=True)), non_blocking=True)

    for half, tf32 in [(False, False), (False, True), (True, True)] if pin else [(False, False)]:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
        with torch.autocast(device, enabled=half):
            if (model(resident[: len(expected)]).cpu().int() - expected).abs().max() > 1:
                continue
            for batch in (512, 2048, 8192):
                for name, work in zip(rates, (on_device, both_ways), strict=True):
                    rates[name] = max(
                        rates[name], len(small) / best_seconds(partial(work, batch), device)
                    )
    if not rates["resident"]:
        raise SystemExit(f"PyTorch does not compute what Couplet does with {path.name}")
    return rates


def main() -> None:
    """Works on faces like those of `couplet bench`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("couplet", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--faces", type=int, default=16_384)
    args = parser.parse_args()
    if args.device != "cpu" and not torch.cuda.is_available():
        return print(json.dumps({"skipped": "PyTorch has no CUDA device"}))
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True

    small = torch.from_numpy(
        np.random.default_rng(0).integers(64, 192, (args.faces, 30, 24), np.uint8)
    )
    report = {}
    for name in ("csl", "face"):
        path = args.models / f"{name}.safetensors"
        report[f"apply {name}"] = applying(
            path, small, couplets(args.couplet, path, small[:16]), args.device
        )

    torch.backends.cuda.matmul.allow_tf32 = False
    down, across = (torch.tensor(bicubic(side, 4 * side)).float() for side in small.shape[1:])
    small = small[:2048]
    large = (down @ small.float() @ across.T).round().byte()
    seconds = best_seconds(
        lambda: models_torch.train_patches(
            small.to(args.device), large.to(args.device), 4, 20, np.array([5, 4])
        ),
        args.device,
    )
    report["train csl"] = {"host_to_host": len(small) / seconds}
    print(json.dumps({"version": torch.__version__, "rates": report}))


if __name__ == "__main__":
    main()
