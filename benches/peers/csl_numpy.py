"""Coupled Space Learning in batched float32 NumPy: the peer that Couplet is timed against.

It does the work of `couplet train` and `couplet apply` on grey pictures, with the same
defaults. Every step is a BLAS product batched over patches; nothing loops over single faces
except Pillow's codecs. Work is cut into blocks that stay in cache. It takes 96x120 targets only,
and patches that overlap by exactly half.

    csl_numpy.py train TARGET_DIR MODEL.npz [--source DIR] [--components K] [--dim D] [--patch WxH]
    csl_numpy.py apply MODEL.npz INPUT.npy OUTPUT.npy
    csl_numpy.py apply MODEL.npz INPUT_DIR OUTPUT_DIR
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from zlib import Z_RLE

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Bytes = NDArray[np.uint8]
Indices = NDArray[np.intp]

LARGE = (120, 96)
SCALE = 4
RIDGE = 1e-6
EM_ROUNDS = 20
CBT_ROUNDS = 10
SIGMA = 0.35
PATCHES_A_BLOCK = 1
FACES_A_BLOCK = 256


def corners(side: int, patch: int) -> Indices:
    """Evenly spread patch corners along one axis."""
    return np.floor(np.linspace(0, side - patch, 2 * side // patch - 1) + 0.5).astype(np.intp)


def windows(shape: tuple[int, ...], patch: Indices) -> Indices:
    """The flat pixel indices of each patch: patches x pixels."""
    height, width = shape
    rows, cols = patch
    ys = corners(height, rows)[:, None] + np.arange(rows)
    xs = corners(width, cols)[:, None] + np.arange(cols)
    pixels: Indices = ys[:, None, :, None] * width + xs[None, :, None, :]
    return pixels.reshape(-1, rows * cols)


def keys(distances: Doubles) -> Doubles:
    """Keys' cubic kernel with a = -0.5."""
    t = np.abs(distances)
    near, far = (1.5 * t - 2.5) * t * t + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2
    return np.where(t < 1, near, np.where(t < 2, far, 0))


def shrinker(side: int) -> Floats:
    """The matrix of antialiased Keys bicubic shrinking with clamped edges."""
    centres = (np.arange(side // SCALE)[:, None] + 0.5) * SCALE - 0.5
    taps = np.arange(-2 * SCALE, side + 2 * SCALE)
    weights = keys((taps - centres) / SCALE) / SCALE
    matrix: Floats = (weights @ np.eye(side)[taps.clip(0, side - 1)]).astype(np.float32)
    return matrix


def centred(pictures: Floats) -> tuple[Floats, Floats]:
    """Pictures as mean-free columns on the 0 to 1 scale, and their mean."""
    columns = np.ascontiguousarray(pictures.reshape(len(pictures), -1).T)
    columns *= np.float32(1 / 255)
    mean = columns.mean(axis=1, keepdims=True)
    columns -= mean
    return columns, mean[:, 0]


def gates(mean: Doubles, covariance: Doubles) -> tuple[Floats, Doubles]:
    """Whitening maps of homogeneous codes, and each Gaussian's log normaliser."""
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))
    log_scale = np.log(np.diagonal(whiten, axis1=-2, axis2=-1)).sum(-1)
    return np.concatenate([whiten, -whiten @ mean[..., None]], -1).astype(np.float32), log_scale


def softmax(scores: Floats) -> Floats:
    """Posteriors over axis 1, in place. The floor keeps slow subnormal numbers away."""
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(np.maximum(scores, -30, out=scores), out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


def statistics(moments: Floats) -> tuple[Doubles, Doubles, Doubles]:
    """Mass, mean and covariance from moments of codes whose last entry is one."""
    wide = moments.astype(np.float64)
    mass = wide[..., -1, -1] + 1e-10
    mean = wide[..., -1, :-1] / mass[..., None]
    covariance = wide[..., :-1, :-1] / mass[..., None, None]
    covariance -= mean[..., :, None] * mean[..., None, :]
    # Uncentred float32 moments need a ridge that grows with the mean to stay definite.
    diagonal = np.arange(mean.shape[-1])
    covariance[..., diagonal, diagonal] += RIDGE + 1e-5 * mean**2
    return mass, mean, covariance


def fit_posteriors(codes: Floats, components: int) -> Floats:
    """EM (Eq. 21-27) on codes of patches x sides x (d + 1) x faces."""
    patches, _, rows, faces = codes.shape
    joint = codes.reshape(patches, 2 * rows, faces)
    picks = np.random.default_rng(0).choice(faces, components, replace=False)
    centres = joint[:, :, picks].mT
    nearest = ((centres**2).sum(-1, keepdims=True) - 2 * centres @ joint).argmin(axis=1)
    weights: Floats = (nearest[:, None] == np.arange(components)[:, None]).astype(np.float32)
    moments = np.empty((patches, 2, components, rows, rows), np.float32)
    blocks = [slice(p, p + PATCHES_A_BLOCK) for p in range(0, patches, PATCHES_A_BLOCK)]
    for _ in range(EM_ROUNDS):
        for block in blocks:
            weighted = codes[block, :, None] * weights[block, None, :, None]
            stacked = weighted.reshape(-1, 2, components * rows, faces)
            moments[block] = (stacked @ codes[block].mT).reshape(-1, 2, components, rows, rows)
        mass, mean, covariance = statistics(moments)
        whiten, log_scale = gates(mean, covariance)
        offset = (np.log(mass[:, 0]) + log_scale.sum(axis=1)).astype(np.float32)
        whiten = whiten.reshape(patches, 2, -1, rows)
        for block in blocks:
            white = (whiten[block] @ codes[block]).reshape(-1, 2, components, rows - 1, faces)
            distance = np.einsum("pskdn,pskdn->pkn", white, white)
            weights[block] = softmax(offset[block, :, None] - 0.5 * distance)
    return weights


def coupled_transforms(uu: Doubles, vu: Doubles, vv: Doubles) -> tuple[Doubles, Doubles]:
    """Table 2, from second moments."""
    forward, backward = np.empty_like(uu), np.empty_like(uu)
    backward[...] = np.linalg.solve(vv, vu).mT
    for _ in range(CBT_ROUNDS):
        bv = backward @ vv
        forward[...] = np.linalg.solve(uu + bv @ backward.mT, vu.mT + bv).mT
        au = forward @ uu
        backward[...] = np.linalg.solve(vv + au @ forward.mT, vu + au).mT
    return forward, backward


def read(folder: Path) -> Floats:
    """A folder of grey pictures."""
    from PIL import Image  # Applying does not pay for this import.

    pictures = [np.asarray(Image.open(path)) for path in sorted(folder.glob("*.png"))]
    return np.stack(pictures).astype(np.float32)


def shrunk(large: Floats) -> Floats:
    """Sources as Couplet makes them."""
    small: Floats = np.floor(shrinker(LARGE[0]) @ large @ shrinker(LARGE[1]).T + 0.5).clip(0, 255)
    return small


def train(
    small: Floats, large: Floats, output: Path, components: int, dim: int, patch: Indices
) -> None:
    """Learns both directions. A source patch has `patch` rows and columns."""
    (x, mean_x), (y, mean_y) = centred(small), centred(large)
    faces, scale = len(large), large.shape[1] // small.shape[1]
    x_windows, y_windows = windows(small.shape[1:], patch), windows(LARGE, scale * patch)

    patches = len(x_windows)
    codes = np.ones((patches, 2, dim + 1, faces), np.float32)
    p_x = np.empty((patches, dim, x_windows.shape[1]), np.float32)
    p_y = np.empty((patches, dim, y_windows.shape[1]), np.float32)
    for start in range(0, patches, PATCHES_A_BLOCK):
        block = slice(start, start + PATCHES_A_BLOCK)
        xs, ys = x[x_windows[block]], y[y_windows[block]]
        left, _, right = np.linalg.svd(xs @ ys.mT, full_matrices=False)
        p_x[block], p_y[block] = left.mT[:, :dim], right[:, :dim]
        codes[block, 0, :dim], codes[block, 1, :dim] = p_x[block] @ xs, p_y[block] @ ys

    weights = np.ones((patches, 1, faces), np.float32)
    if components > 1:
        weights = fit_posteriors(codes, components)
    joint = np.concatenate([codes[:, 0, :dim], codes[:, 1]], axis=1)
    moments = np.stack([(z * w[:, None]) @ z.T for z, w in zip(joint, weights, strict=True)])
    mass, mean, covariance = statistics(moments)
    u, v = slice(0, dim), slice(dim, None)
    maps = coupled_transforms(covariance[..., u, u], covariance[..., v, u], covariance[..., v, v])

    model = {"p_x": p_x, "p_y": p_y, "mean_x": mean_x, "mean_y": mean_y}
    model["shapes"] = np.array([small.shape[1:], patch, scale * patch], np.float32)
    for name, linear, own, other in [("forward", maps[0], u, v), ("reverse", maps[1], v, u)]:
        whiten, log_scale = gates(mean[..., own], covariance[..., own, own])
        bias = mean[..., other, None] - linear @ mean[..., own, None]
        affine = np.concatenate([linear, bias], -1).astype(np.float32)
        model[name] = np.concatenate([whiten, affine], -2)
        model[f"{name}_offset"] = (np.log(mass) + log_scale).astype(np.float32)
    np.savez(output, allow_pickle=False, **model)


def blend_weights(patch: Indices) -> Floats:
    """Each patch's share of each of its pixels: patches x pixels."""
    profiles = [
        np.exp(-(((np.arange(side) - (side - 1) / 2) / (SIGMA * side)) ** 2)) for side in patch
    ]
    pixels = windows(LARGE, patch)
    weights = np.broadcast_to(np.outer(*profiles).ravel(), pixels.shape)
    shares: Floats = (weights / np.bincount(pixels.ravel(), weights.ravel())[pixels]).astype("f4")
    return shares


def enlarger(model_path: Path) -> Callable[[Bytes], Bytes]:
    """Packs a model, and gives the function that maps a block of faces with it."""
    model = dict(np.load(model_path))
    source, patch, large_patch = model["shapes"].astype(np.intp)
    x_windows, cell = windows(source, patch), large_patch // 2
    down, across = np.array(LARGE) // cell - 1
    patches, components, _, rows = model["forward"].shape
    dim, window = rows - 1, x_windows.shape[1]

    # One product takes a window's bytes and a one to every whitened and mapped code, unless two
    # take fewer multiplications. A lone component needs no whitening.
    project = np.zeros((patches, rows, window + 1), np.float32)
    project[:, :dim, :window] = model["p_x"] / 255
    project[:, :dim, window:] = -model["p_x"] @ model["mean_x"][x_windows, None]
    project[:, dim, window] = 1
    maps = model["forward"][:, :, dim if components == 1 else 0 :].reshape(patches, -1, rows)
    products = [project, maps] if components > 1 and window > dim else [maps @ project]
    products = [each.reshape(down, across, *each.shape[1:]) for each in products]
    offset = model["forward_offset"].reshape(down, across, components, 1)
    gather = np.concatenate([x_windows, np.full((patches, 1), -1)], 1).reshape(down, across, -1)

    # Patches overlap by half, so each cell of the output is one product over its four patches.
    basis = 255 * model["p_y"] * blend_weights(large_patch)[:, None]
    quarters = basis.reshape(down, across, dim, 2, cell[0], 2, cell[1])
    decode = np.zeros((down + 1, across + 1, 2, 2, dim, *cell), np.float32)
    for dy, dx in np.ndindex(2, 2):
        decode[dy : dy + down, dx : dx + across, 1 - dx, 1 - dy] = quarters[:, :, :, dy, :, dx]
    decode = decode.reshape(down + 1, across + 1, 4 * dim, -1)
    mean = (255 * model["mean_y"] + 0.5).reshape(down + 1, cell[0], across + 1, cell[1])
    mean = mean.transpose(0, 2, 1, 3).reshape(down + 1, across + 1, 1, -1)

    def enlarge(block: Bytes) -> Bytes:
        count = len(block)
        x = np.ones((block[0].size + 1, count), np.float32)
        x[:-1] = block.reshape(count, -1).T
        # The codes of the grid's last two rows, with an empty patch at either end.
        v = np.zeros((across + 2, 2, dim, count), np.float32)
        pairs = np.lib.stride_tricks.as_strided(
            v, (across + 1, 4 * dim, count), (v.strides[0], *v.strides[2:])
        )
        # A cell's row of bytes moves as one word.
        large = np.empty((count, down + 1, cell[0], across + 1), f"u{cell[1]}")
        for row in range(down + 1):
            v[:, 0] = v[:, 1]
            if row < down:
                both = x[gather[row]]
                for product in products:
                    both = product[row] @ both
                if components == 1:
                    v[1:-1, 1] = both
                else:
                    both = both.reshape(across, components, 2, dim, count)
                    distance = np.einsum("pkdn,pkdn->pkn", both[:, :, 0], both[:, :, 0])
                    posterior = softmax(offset[row] - 0.5 * distance)
                    np.einsum("pkn,pkdn->pdn", posterior, both[:, :, 1], out=v[1:-1, 1])
            cells = pairs.mT @ decode[row]
            cells += mean[row]
            levels = cells.clip(0, 255, out=cells).astype(np.uint8)
            large[:, row] = levels.view(large.dtype).transpose(1, 2, 0)
        return large.view(np.uint8).reshape(count, *LARGE)

    return enlarge


def apply_to_stack(enlarge: Callable[[Bytes], Bytes], source: Path, output: Path) -> None:
    """Enlarges a stack of faces."""
    small: Bytes = np.load(source, mmap_mode="r")
    with output.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(small), *LARGE)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, len(small), FACES_A_BLOCK):
            file.write(enlarge(small[start : start + FACES_A_BLOCK]).data)


def apply_to_folder(enlarge: Callable[[Bytes], Bytes], source: Path, output: Path) -> None:
    """Enlarges a folder of faces to PNG, at zlib's fastest setting that compresses."""
    from PIL import Image

    output.mkdir(exist_ok=True)
    paths = sorted(source.glob("*.png"))
    for start in range(0, len(paths), FACES_A_BLOCK):
        block = paths[start : start + FACES_A_BLOCK]
        large = enlarge(np.stack([np.asarray(Image.open(path)) for path in block]))
        for path, face in zip(block, large, strict=True):
            Image.fromarray(face).save(output / path.name, compress_level=1, compress_type=Z_RLE)


def apply(enlarge: Callable[[Bytes], Bytes], source: Path, output: Path) -> None:
    """Enlarges a folder or a stack."""
    (apply_to_folder if source.is_dir() else apply_to_stack)(enlarge, source, output)


def main() -> None:
    """Runs the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["train", "apply"])
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--components", type=int, default=4)
    parser.add_argument("--source", type=Path)
    parser.add_argument("--dim", type=int, default=20)
    parser.add_argument("--patch", default="4x5")
    args = parser.parse_args()
    if args.command == "train":
        large, patch = read(args.paths[0]), np.array(args.patch.split("x")[::-1], np.intp)
        small = read(args.source) if args.source else shrunk(large)
        train(small, large, args.paths[1], args.components, args.dim, patch)
    else:
        apply(enlarger(args.paths[0]), *args.paths[1:])


if __name__ == "__main__":
    main()
