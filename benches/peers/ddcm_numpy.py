"""2DDCM in batched float32 NumPy, on grey pictures whose sides are multiples of 4.

Like Couplet, it folds the enlargement and both stages into two matrices for each region.
`printed` follows the paper in one point where Couplet does not: `matrix` takes Eq. 1's
[[L, H], [H, L]], and `cut` keeps 98% of the eigenvalues.
"""

import numpy as np

from .arrays import Apply, Bytes, Doubles, Floats, Weights, bicubic

GRID = 4
RIDGE = 0.1
FACES_A_BLOCK = 32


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


def train(small: Floats, large: Floats, printed: str | None) -> Weights:
    """Learns the global stage, and the local one on its output."""
    x, y = (np.ascontiguousarray(side.transpose(1, 2, 0)) for side in (small, large))
    mean_x, mean_y = x.mean(-1, keepdims=True), y.mean(-1, keepdims=True)
    x -= mean_x
    y -= mean_y
    turned = np.ascontiguousarray(x.swapaxes(0, 1))

    def learn(h: Floats, down: Doubles, across: Doubles) -> tuple[Doubles, Doubles]:
        down = regress(x, h, down, across, printed)
        return down, regress(turned, h.swapaxes(0, 1), across, down, printed)

    down, across = learn(y, *map(bicubic, x.shape[:2], y.shape[:2]))
    rows, columns = ([slice(n, n + s // GRID) for n in range(0, s, s // GRID)] for s in y.shape[:2])
    regions = [learn(y[r, c], down[r], across[c]) for r in rows for c in columns]
    downs, acrosses = (np.stack(maps).astype(np.float32) for maps in zip(*regions, strict=True))
    return {
        "downs": downs,
        "acrosses": acrosses,
        "mean_x": mean_x[..., 0],
        "mean_y": mean_y[..., 0],
    }


def load(model: Weights) -> Apply:
    """Packs a model, and gives the function that enlarges a block of faces with it."""
    downs, acrosses = model["downs"], np.ascontiguousarray(model["acrosses"].mT)
    tall, wide = downs.shape[1], acrosses.shape[2]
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
        return large.view(np.uint8).reshape(len(block), GRID * tall, -1)

    return enlarge
