"""Couplet's network in PyTorch, on one thread: the peer for training, and a test of ideas.

    network_torch.py FACES [--channels C] [--blocks B] [--steps N] [--idea IDEA] [--time]

It learns x4 from clean shrinking of aligned grey faces, with every tenth held out. It prints the
held-out PSNR without and with back-projection, or under --time the seconds of its steps.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

BATCH = 8
IDEAS = ["none", "silu", "gate", "folded", "distil"]
Model = Callable[[Tensor], Tensor]


def resized(pictures: Tensor, factor: float) -> Tensor:
    """By Keys' bicubic with a = -0.5, which is PyTorch's only when it antialiases."""
    return F.interpolate(pictures, scale_factor=factor, mode="bicubic", antialias=True)


def rounded(pictures: Tensor) -> Tensor:
    """To 8 bits."""
    return (pictures.clamp(0, 1) * 255).round() / 255


def build(channels: int, blocks: int, idea: str) -> tuple[Model, list[Tensor], list[Tensor]]:
    """The network, its weights for Muon, and those for Adam."""
    hidden = channels // 2 if idea == "gate" else channels
    first = torch.nn.Conv2d(1, channels, 5, padding=2, padding_mode="replicate")
    spatial = [torch.nn.Conv2d(channels, channels, 3, padding=1) for _ in range(blocks)]
    pointwise = [torch.nn.Conv2d(hidden, channels, 1) for _ in range(blocks)]
    last = torch.nn.Conv2d(channels, 16, 3, padding=1)
    torch.nn.init.zeros_(last.weight)
    torch.nn.init.zeros_(last.bias)
    factors = torch.eye(channels).repeat(blocks, 2, 1, 1).requires_grad_()

    def block(x: Tensor, index: int) -> Tensor:
        weight = spatial[index].weight
        if idea == "folded":
            weight = torch.einsum("ab,bcij,cd->adij", factors[index, 0], weight, factors[index, 1])
        h = F.conv2d(x, weight, spatial[index].bias, padding=1)
        if idea == "gate":
            return x + pointwise[index](F.hardsigmoid(3 * h[:, :hidden]) * h[:, hidden:])
        return x + pointwise[index](F.silu(h) if idea == "silu" else F.relu(h, inplace=True))

    def model(small: Tensor) -> Tensor:
        x = first((small - 0.5) * 4).contiguous(memory_format=torch.channels_last)
        for index in range(blocks):
            x = block(x, index)
        return resized(small, 4) + F.pixel_shuffle(last(x), 4) / 4

    inner = spatial + pointwise
    rest = [first.weight, last.weight, factors, *(layer.bias for layer in [first, last, *inner])]
    return model, [layer.weight for layer in inner], rest


def orthogonalised(gradient: Tensor) -> Tensor:
    """Muon's Newton-Schulz iteration."""
    x = gradient.flatten(1) / (gradient.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.reshape(gradient.shape)


def train(
    faces: Tensor, shape: tuple[int, int], steps: int, idea: str, teacher: Model | None = None
) -> tuple[Model, float]:
    """The network, and the seconds of its steps."""
    torch.manual_seed(0)
    model, matrices, rest = build(*shape, idea)
    adam = torch.optim.Adam(rest, betas=(0.9, 0.99), fused=True)
    means, padded = [torch.zeros_like(m) for m in matrices], F.pad(faces, [2] * 4, "reflect")
    start = time.perf_counter()
    for step in range(steps):
        rate, (x, y) = min((step + 1) / 50, 1 - step / steps), torch.randint(5, (2,))
        large = padded[torch.randint(len(faces), (BATCH,))]
        large = large[..., y : y + faces.shape[2], x : x + faces.shape[3]]
        large = large.flip(3) if step % 2 else large
        small = rounded(resized(large, 0.25))
        if teacher:
            with torch.no_grad():
                large = (large + teacher(small)) / 2
        for weights in matrices + rest:
            weights.grad = None
        ((model(small) - large).square().mean((1, 2, 3)) + 1e-4).log().sum().backward()
        adam.param_groups[0]["lr"] = 0.002 * rate
        adam.step()
        with torch.no_grad():
            for matrix, mean in zip(matrices, means, strict=True):
                ahead = torch.lerp(matrix.grad, mean.lerp_(matrix.grad, 0.1), 0.9)
                matrix -= 0.015 * rate * (orthogonalised(ahead) + 0.05 * matrix)
    return model, time.perf_counter() - start


def main() -> None:
    """Trains and scores."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces", type=Path)
    parser.add_argument("--channels", type=int, default=24)
    parser.add_argument("--blocks", type=int, default=4)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--idea", choices=IDEAS, default="none")
    parser.add_argument("--time", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    levels = np.stack([np.asarray(Image.open(path)) for path in sorted(args.faces.iterdir())])
    faces = torch.tensor(levels)[:, None] / 255
    held_out, faces = faces[::10], faces[torch.arange(len(faces)) % 10 > 0]

    teacher = train(faces, (32, 5), args.steps, "none")[0] if args.idea == "distil" else None
    model, seconds = train(faces, (args.channels, args.blocks), args.steps, args.idea, teacher)
    with torch.no_grad():
        small = rounded(resized(held_out, 0.25))
        plain = projected = model(small)
        for _ in range(5):
            projected = projected + resized(small - resized(projected, 0.25), 4)
    errors = [(rounded(x) - held_out).square().mean((1, 2, 3)) for x in (plain, projected)]
    psnr, back = (round(-10 * error.log10().mean().item(), 3) for error in errors)
    print(seconds if args.time else f"{psnr} dB, and {back} dB back-projected")


if __name__ == "__main__":
    main()
