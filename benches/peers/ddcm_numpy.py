"""2DDCM in batched float32 NumPy: the peer that `--method 2ddcm` is timed against.

    ddcm_numpy.py train TARGET_DIR MODEL.npz [--printed matrix|cut]
    ddcm_numpy.py apply MODEL.npz INPUT OUTPUT

Like Couplet, it folds the enlargement and both stages into two matrices for each region.
`--printed` follows the paper in one point where Couplet does not: `matrix` takes Eq. 1's
[[L, H], [H, L]], and `cut` keeps 98% of the eigenvalues. It takes 96x120 faces only.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from peers.csl_numpy import LARGE, SCALE, Bytes, Doubles, Floats, apply, keys, read, shrunk

GRID = 4
RIDGE = 0.1
FACES_A_BLOCK = 32


def bicubic(side: int) -> Doubles:
    """The matrix of Keys bicubic enlargement to `side` pixels, with clamped edges."""
    taps = np.arange(-2, side // SCALE + 2)
    weights = keys(taps - ((np.arange(side)[:, None] + 0.5) / SCALE - 0.5))
    matrix: Doubles = weights @ np.eye(side // SCALE)[taps.clip(0, side // SCALE - 1)]
    return matrix


def regress(x: Floats, h: Floats, own: Doubles, other: Doubles, printed: str | None) -> Doubles:
    """Eq. 14 times `own`, for the columns of L = own X other^T. Faces lie on the last axis."""
    z = (other.astype(np.float32) @ x).reshape(len(x), -1)
    lines, count = h.reshape(len(h), -1), x.shape[-1]
    c_ll, c_hl = own @ (z @ z.T) @ own.T / count, (lines @ z.T) @ own.T / count
    if printed:
        c_hh = lines @ lines.T / count
        joint = np.block([[c_ll, c_hl.T], [c_hl, c_hh]])
        if printed == "matrix":
            joint += np.block([[c_hh, c_hl], [c_hl.T, c_ll]])
        else:
            values, vectors = np.linalg.eigh(joint)
            values[values.cumsum() < 0.02 * values.sum()] = 0
            joint = vectors * values @ vectors.T
        c_ll, c_hl = joint[: len(h), : len(h)], joint[len(h) :, : len(h)]
    result: Doubles = c_hl @ np.linalg.solve(c_ll + RIDGE * np.eye(len(h)), own)
    return result


def train(folder: Path, output: Path, printed: str | None) -> None:
    """Learns the global stage, and the local one on its output."""
    large = read(folder)
    x, y = (np.ascontiguousarray(side.transpose(1, 2, 0)) for side in (shrunk(large), large))
    mean_x, mean_y = x.mean(-1, keepdims=True), y.mean(-1, keepdims=True)
    x -= mean_x
    y -= mean_y
    turned = np.ascontiguousarray(x.swapaxes(0, 1))

    def learn(h: Floats, down: Doubles, across: Doubles) -> tuple[Doubles, Doubles]:
        down = regress(x, h, down, across, printed)
        return down, regress(turned, h.swapaxes(0, 1), across, down, printed)

    down, across = learn(y, bicubic(LARGE[0]), bicubic(LARGE[1]))
    rows, columns = ([slice(n, n + s // GRID) for n in range(0, s, s // GRID)] for s in LARGE)
    regions = [learn(y[r, c], down[r], across[c]) for r in rows for c in columns]
    downs, acrosses = (np.stack(maps).astype(np.float32) for maps in zip(*regions, strict=True))
    np.savez(output, downs=downs, acrosses=acrosses, mean_x=mean_x[..., 0], mean_y=mean_y[..., 0])


def enlarger(model_path: Path) -> Callable[[Bytes], Bytes]:
    """Packs a model, and gives the function that enlarges a block of faces with it."""
    model = dict(np.load(model_path))
    downs, acrosses = model["downs"], np.ascontiguousarray(model["acrosses"].mT)
    tall, wide = LARGE[0] // GRID, LARGE[1] // GRID
    mean = (model["mean_y"] + 0.5).reshape(GRID, tall, GRID, wide).swapaxes(1, 2)
    mean = np.tile(mean.reshape(GRID**2, tall, wide), FACES_A_BLOCK)
    row = np.dtype((np.void, wide))

    def enlarge(block: Bytes) -> Bytes:
        large = np.empty((len(block), GRID, tall, GRID), row)
        for start in range(0, len(block), FACES_A_BLOCK):
            x = (block[start : start + FACES_A_BLOCK] - model["mean_x"]).swapaxes(0, 1)
            regions = downs @ (x.reshape(-1, x.shape[2]) @ acrosses).reshape(GRID**2, len(x), -1)
            regions += mean[..., : regions.shape[-1]]
            # A region's row of bytes moves as one item.
            levels = regions.clip(0, 255, out=regions).astype(np.uint8).view(row)
            large[start : start + FACES_A_BLOCK] = levels.reshape(GRID, GRID, tall, -1).transpose(
                3, 0, 2, 1
            )
        return large.view(np.uint8).reshape(len(block), *LARGE)

    return enlarge


def main() -> None:
    """Runs the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["train", "apply"])
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--printed", choices=["matrix", "cut"])
    args = parser.parse_args()
    if args.command == "train":
        train(args.paths[0], args.paths[1], args.printed)
    else:
        apply(enlarger(args.paths[0]), *args.paths[1:])


if __name__ == "__main__":
    main()
