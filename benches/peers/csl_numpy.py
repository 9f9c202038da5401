"""Coupled Space Learning in batched float32 NumPy, on grey pictures.

Every step is a BLAS product batched over patches, cut into blocks that stay in cache. It takes only
patches that overlap by exactly half.
"""

from dataclasses import dataclass

import numpy as np

from .arrays import Apply, Bytes, Doubles, Floats, Indices, Stage, Weights, centred, in_blocks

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


def first_centres(faces: int, components: int) -> Indices:
    """The faces that EM starts from."""
    return np.random.default_rng(0).choice(faces, components, replace=False)


def gaussians(moments: Floats) -> tuple[Floats, Floats]:
    """The M-step: each side's whitening maps one below another, and the components' offsets."""
    mass, mean, covariance = statistics(moments)
    whiten, log_scale = gates(mean, covariance)
    offset = (np.log(mass[:, 0]) + log_scale.sum(axis=1)).astype(np.float32)
    return whiten.reshape(len(whiten), 2, -1, whiten.shape[-1]), offset


def fit_posteriors(codes: Floats, components: int) -> Floats:
    """EM (Eq. 21-27) on codes of patches x sides x (d + 1) x faces."""
    patches, _, rows, faces = codes.shape
    joint = codes.reshape(patches, 2 * rows, faces)
    centres = joint[:, :, first_centres(faces, components)].mT
    nearest = ((centres**2).sum(-1, keepdims=True) - 2 * centres @ joint).argmin(axis=1)
    weights: Floats = (nearest[:, None] == np.arange(components)[:, None]).astype(np.float32)
    moments = np.empty((patches, 2, components, rows, rows), np.float32)
    blocks = [slice(p, p + PATCHES_A_BLOCK) for p in range(0, patches, PATCHES_A_BLOCK)]
    for _ in range(EM_ROUNDS):
        for block in blocks:
            weighted = codes[block, :, None] * weights[block, None, :, None]
            stacked = weighted.reshape(-1, 2, components * rows, faces)
            moments[block] = (stacked @ codes[block].mT).reshape(-1, 2, components, rows, rows)
        whiten, offset = gaussians(moments)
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


def transforms(moments: Floats) -> Weights:
    """Each component's gates and maps, both ways, from the moments of [u; v; 1]."""
    dim, model = moments.shape[-1] // 2, {}
    mass, mean, covariance = statistics(moments)
    u, v = slice(0, dim), slice(dim, None)
    maps = coupled_transforms(covariance[..., u, u], covariance[..., v, u], covariance[..., v, v])

    for name, linear, own, other in [("forward", maps[0], u, v), ("reverse", maps[1], v, u)]:
        whiten, log_scale = gates(mean[..., own], covariance[..., own, own])
        bias = mean[..., other, None] - linear @ mean[..., own, None]
        affine = np.concatenate([linear, bias], -1).astype(np.float32)
        model[name] = np.concatenate([whiten, affine], -2)
        model[f"{name}_offset"] = (np.log(mass) + log_scale).astype(np.float32)
    return model


def train(small: Floats, large: Floats, components: int, dim: int, patch: Indices) -> Weights:
    """Learns both directions. A source patch has `patch` rows and columns."""
    (x, mean_x), (y, mean_y) = centred(small), centred(large)
    faces, scale = len(large), large.shape[1] // small.shape[1]
    x_windows, y_windows = windows(small.shape[1:], patch), windows(large.shape[1:], scale * patch)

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
    model = transforms(moments) | {"p_x": p_x, "p_y": p_y, "mean_x": mean_x, "mean_y": mean_y}
    model["shapes"] = np.array([small.shape[1:], large.shape[1:], patch, scale * patch], np.float32)
    return model


def from_stages(project: Stage, mixture: Stage, blend: Stage) -> Weights:
    """One of Couplet's own models."""
    sides, own = (project, blend["subspace"]), mixture["gates"]
    patches, components, dim = own["centres"].shape
    whiten = np.zeros((patches, components, dim, dim), np.float32)
    whiten[(..., *np.tril_indices(dim))] = own["whitening"]
    rows = [
        [whiten, -whiten @ own["centres"][..., None]],
        [mixture["maps"].reshape(whiten.shape), mixture["biases"][..., None]],
    ]
    sizes = [side["mean"].shape[:2] for side in sides] + [
        side["grid"]["patch"][::-1] for side in sides
    ]
    model = {"forward": np.block(rows), "forward_offset": own["offsets"], "shapes": np.array(sizes)}
    for name, side in zip("xy", sides, strict=True):
        model |= {f"p_{name}": side["basis"], f"mean_{name}": side["mean"].ravel()}
    return model


def blend_weights(shape: Indices, patch: Indices) -> Floats:
    """Each patch's share of each of its pixels: patches x pixels."""
    profiles = [
        np.exp(-(((np.arange(side) - (side - 1) / 2) / (SIGMA * side)) ** 2)) for side in patch
    ]
    pixels = windows(tuple(shape), patch)
    weights = np.broadcast_to(np.outer(*profiles).ravel(), pixels.shape)
    shares: Floats = (weights / np.bincount(pixels.ravel(), weights.ravel())[pixels]).astype("f4")
    return shares


@dataclass
class Packed:
    """A model as products. Arrays start with the rows and columns of patches, or of cells."""

    gather: Indices
    products: list[Floats]
    offset: Floats
    decode: Floats
    mean: Floats
    cell: Indices


def pack(model: Weights) -> Packed:
    """Folds all that does not depend on the picture."""
    source, target, patch, large_patch = model["shapes"].astype(np.intp)
    x_windows, cell = windows(source, patch), large_patch // 2
    down, across = target // cell - 1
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
    basis = 255 * model["p_y"] * blend_weights(target, large_patch)[:, None]
    quarters = basis.reshape(down, across, dim, 2, cell[0], 2, cell[1])
    decode = np.zeros((down + 1, across + 1, 2, 2, dim, *cell), np.float32)
    for dy, dx in np.ndindex(2, 2):
        decode[dy : dy + down, dx : dx + across, 1 - dx, 1 - dy] = quarters[:, :, :, dy, :, dx]
    decode = decode.reshape(down + 1, across + 1, 4 * dim, -1)
    mean = (255 * model["mean_y"] + 0.5).reshape(down + 1, cell[0], across + 1, cell[1])
    mean = mean.transpose(0, 2, 1, 3).reshape(down + 1, across + 1, 1, -1)
    return Packed(gather, products, offset, decode, mean, cell)


def load(model: Weights) -> Apply:
    """Goes down the picture a row of patches at a time."""
    packed = pack(model)
    gather, products, offset, decode, mean, cell = vars(packed).values()
    (down, across, components, _), dim = offset.shape, decode.shape[2] // 4
    word = np.dtype(f"{'u' if cell[1] in (1, 2, 4, 8) else 'V'}{cell[1]}")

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
        large = np.empty((count, down + 1, cell[0], across + 1), word)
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
        return large.view(np.uint8).reshape(count, (down + 1) * cell[0], -1)

    return in_blocks(enlarge, FACES_A_BLOCK)
