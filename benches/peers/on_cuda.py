"""Times PyTorch on a GPU, for `gpu_report.py`, and prints one JSON object.

    python -m peers.on_cuda COUPLET MODELS_DIR [--device cuda] [--faces N]

It runs eagerly. A model gets its best batch size, pinned memory on three streams, and cuDNN's own
tuning; and TF32 or half precision, if its pictures are then within one level of Couplet's.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from . import csl_numpy, models_torch
from .arrays import Weights, bicubic, stages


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


def applying(couplet: Path, path: Path, small: Tensor, device: str) -> dict[str, object]:
    """Faces a second, on resident data and from host to host, with the settings that gave them."""
    model, is_gpu = models_torch.load(stages(path), device), device != "cpu"
    expected, resident = couplets(couplet, path, small[:16]), small.to(device)
    large = torch.empty((len(small), *expected.shape[1:]), dtype=torch.uint8, pin_memory=is_gpu)
    pinned = small.pin_memory() if is_gpu else small
    streams = [torch.cuda.Stream() if is_gpu else None for _ in range(3)]

    def on_device(batch: int) -> None:
        for part in resident.split(batch):
            model(part)

    def both_ways(batch: int) -> None:
        for part, result, stream in zip(pinned.split(batch), large.split(batch), cycle(streams)):
            with torch.cuda.stream(stream) if stream else nullcontext():
                result.copy_(model(part.to(device, non_blocking=True)), non_blocking=True)

    tried: dict[str, list[tuple[float, str]]] = {"resident": [], "host_to_host": []}
    for precision in ("float32", "TF32", "half")[: 3 if is_gpu else 1]:
        torch.backends.cuda.matmul.allow_tf32 = precision != "float32"
        torch.backends.cudnn.allow_tf32 = precision != "float32"
        with torch.autocast(resident.device.type, enabled=precision == "half"):
            if (model(resident[:16]).cpu().int() - expected).abs().max() > 1:
                continue
            for own, work in zip(tried.values(), (on_device, both_ways), strict=True):
                for batch in (512, 4096):
                    rate = len(small) / best_seconds(partial(work, batch), device)
                    own.append((rate, f"{precision}, batches of {batch}"))
    if not tried["resident"]:
        raise RuntimeError("it does not compute what Couplet does")
    best = {name: max(own) for name, own in tried.items()}
    return {**{name: rate for name, (rate, _) in best.items()}, "settings": best}


def training(small: Tensor, device: str) -> dict[str, object]:
    """Faces a second, for K = 4. The model must fit its own faces."""
    torch.backends.cuda.matmul.allow_tf32 = False
    down, across = (torch.tensor(bicubic(side, 4 * side)).float() for side in small.shape[1:])
    large = (down @ small.float() @ across.T).round().byte()

    def train() -> Weights:
        sides = small.to(device), large.to(device)
        return models_torch.train_patches(*sides, 4, 20, np.array([5, 4]))

    misses = csl_numpy.load(train())(small[:16].numpy()).astype(float) - large[:16].numpy()
    if misses.std() > large.float().std() / 2:
        raise RuntimeError("its model does not fit")
    return {"host_to_host": len(small) / best_seconds(train, device)}


def main() -> None:
    """Works on faces like those of `couplet bench`. Work that fails has its `error`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("couplet", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--faces", type=int, default=16_384)
    args = parser.parse_args()
    if args.device != "cpu":
        if not torch.cuda.is_available():
            return print(json.dumps({"skipped": "PyTorch has no CUDA device"}))
        torch.cuda.set_device(args.device)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True

    small = torch.from_numpy(np.random.default_rng(0).integers(64, 192, (args.faces, 30, 24), "u1"))
    works = {
        f"apply {name}": partial(applying, args.couplet, args.models / f"{name}.safetensors", small)
        for name in ("csl", "face")
    }
    rates = {}
    for name, work in {**works, "train csl": partial(training, small[:2048])}.items():
        try:
            rates[name] = work(args.device)
        except Exception as error:
            rates[name] = {"error": str(error)}
    errors = {name: own["error"] for name, own in rates.items() if "error" in own}
    print(
        json.dumps(
            {"version": torch.__version__, "rates": rates} | ({"error": errors} if errors else {})
        )
    )


if __name__ == "__main__":
    main()
