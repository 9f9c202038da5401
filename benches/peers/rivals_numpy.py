"""The papers' three rivals in batched float32 NumPy, on grey pictures, tuned as Couplet tunes them.

docs/rivals.md describes the methods. Pictures are mean-free columns, from 0 to 1.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .arrays import Apply, Bytes, Doubles, Floats, Weights, bicubic, centred, in_blocks

SHARES = [1, 0.85, 0.7, 0.55, 0.4, 0.25, 0.12]
PRIORS = [1, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001]
SOFTNESS = [1, 0.3, 0.1, 0.03, 0.01, 0.003]
NOISES = [0.001, 0.01, 0.1, 1]
PATCH, STEP = 8, 4
# Pictures in a block, and in the part of one whose scores stay in the second-level cache.
BLOCK, PART = 512, 64


def mapped(down: NDArray[Any], across: NDArray[Any], x: Floats) -> Floats:
    """down X across^T, for X of rows x columns x pictures."""
    half = across.astype(np.float32) @ x
    result: Floats = down.astype(np.float32) @ half.reshape(len(x), -1)
    return result.reshape(len(down), len(across), -1)


def windows(x: Floats, side: int, step: int) -> Floats:
    """A view of sites down x sites across x rows x columns x pictures."""
    return np.moveaxis(sliding_window_view(x, (side, side), (0, 1))[::step, ::step], 2, -1)


def search(queries: Floats, keys: Floats, values: Floats, sharpness: float) -> Floats:
    """The softmax-weighted values at each site. All three are laid out as `windows` gives them."""
    results = np.empty((*values.shape[:4], queries.shape[-1]), np.float32)
    # A further row brings in each key's length, and another sums the weights.
    key, value, query = (
        np.ones((own[0, 0, ..., 0].size + 1, own.shape[-1]), np.float32)
        for own in (keys, values, queries)
    )
    query[-1] = -sharpness
    for site in np.ndindex(keys.shape[:2]):
        key[:-1].reshape(keys.shape[2:])[...] = keys[site]
        value[:-1].reshape(values.shape[2:])[...] = values[site]
        np.multiply(queries[site], 2 * sharpness, out=query[:-1].reshape(queries.shape[2:]))
        np.einsum("kn,kn->n", key[:-1], key[:-1], out=key[-1])
        result = results[site].reshape(len(value) - 1, -1)
        for start in range(0, query.shape[1], PART):
            scores = query[:, start : start + PART].T @ key
            scores -= scores.max(axis=1, keepdims=True)
            sums = value @ np.exp(np.maximum(scores, -30, out=scores), out=scores).T
            result[:, start : start + PART] = sums[:-1] / sums[-1]
    return results


def side_by_side(patches: Floats) -> Floats:
    """What `search` gives, as one picture."""
    return patches.swapaxes(1, 2).reshape(len(patches) * patches.shape[2], -1, patches.shape[-1])


class Pairs:
    """Centred pairs, each side as rows x columns x pictures."""

    def __init__(self, small: Floats, large: Floats) -> None:
        (x, mean_x), (y, mean_y) = centred(small), centred(large)
        self.x, self.y = x.reshape(*small.shape[1:], -1), y.reshape(*large.shape[1:], -1)
        self.means = {
            "mean_x": mean_x.reshape(small.shape[1:]),
            "mean_y": mean_y.reshape(large.shape[1:]),
        }


class Eigenfaces(Pairs):
    """The sources' principal components, and the targets' moments with their codes."""

    def __init__(self, small: Floats, large: Floats) -> None:
        super().__init__(small, large)
        x = self.x.reshape(-1, len(small))
        wide = len(x) < len(small)
        values, vectors = np.linalg.eigh((x @ x.T if wide else x.T @ x).astype(np.float64))
        keep = np.flatnonzero(values > 1e-7 * values[-1])[::-1]
        self.variances, vectors = (
            values[keep].astype(np.float32),
            vectors[:, keep].T.astype(np.float32),
        )
        self.codes = vectors @ x if wide else vectors * np.sqrt(self.variances)[:, None]
        self.basis = vectors if wide else self.codes @ x.T / self.variances[:, None]
        self.moments = self.codes @ self.y.reshape(-1, len(small)).T

    def regression(self, share: float, prior: float) -> Weights:
        """On a share of the components."""
        dim = int(np.ceil(share * len(self.variances)))
        damped = self.basis[:dim] / (self.variances[:dim, None] + prior * self.variances.mean())
        return {**self.means, "basis": damped, "moments": self.moments[:dim]}


def liu_maps(side: int) -> tuple[Doubles, Doubles]:
    """Along one side: the blur, and the mean of the patches over each pixel."""
    pixels, places = np.arange(side)[:, None], np.arange(((side - PATCH) // STEP + 1) * PATCH)
    distances = np.abs(pixels - pixels.T) / 4
    blur = np.exp(-0.5 * distances**2) * (distances < 4)
    overlap = pixels == places // PATCH * STEP + places % PATCH
    return blur / blur.sum(1, keepdims=True), overlap / overlap.sum(1, keepdims=True).clip(1)


def laplacian(smooth: Floats) -> Floats:
    """A picture less its blur."""
    return smooth - mapped(liu_maps(len(smooth))[0], liu_maps(smooth.shape[1])[0], smooth)


def liu(faces: Eigenfaces, prior: float) -> Weights:
    """The global model, with each training face's Laplacian and left-out residue."""
    damped = faces.codes / (faces.variances[:, None] + prior * faces.variances.mean())
    leverages = np.einsum("dn,dn->n", damped, faces.codes) + 1 / damped.shape[1]
    residues = faces.y - (faces.moments.T @ damped).reshape(faces.y.shape)
    residues /= (1 - leverages).clip(1e-3)
    keys = laplacian(faces.y - residues)
    length = np.array(np.vdot(keys, keys) / keys.size * PATCH**2)
    return {**faces.regression(1, prior), "keys": keys, "values": residues, "length": length}


def stencil(side: int, weights: list[float]) -> Doubles:
    """Weights on each pixel's three neighbours, with the edge repeated."""
    neighbours = (np.arange(side)[:, None] + [-1, 0, 1]).clip(0, side - 1)
    matrix: Doubles = weights @ np.eye(side)[neighbours]
    return matrix


def parent_structure(x: Floats) -> Floats:
    """Baker's features on two levels of a pyramid, as windows of one column."""

    def ancestry(side: int, level: int) -> list[Doubles]:
        parents = [np.arange(side) >> own for own in (level, level + 1)]
        own, above = (
            np.eye(cells[-1] + 1)[cells].T / np.bincount(cells)[:, None] for cells in parents
        )
        slopes = [
            stencil(len(own), weights) @ own for weights in ([-0.5, 0, 0.5], [0.25, -0.5, 0.25])
        ]
        return [own[parents[0]], above[parents[1]], *(slope[parents[0]] for slope in slopes)]

    features = []
    for level in range(2):
        down, across, weight = ancestry(len(x), level), ancestry(x.shape[1], level), 0.5**level
        features.append(
            mapped(weight * down[0], across[0], x) - mapped(weight * down[1], across[1], x)
        )
        for a, b in [(0, 2), (2, 0), (0, 3), (3, 0)]:
            features.append(mapped(weight / 2 * down[a], across[b], x))
    return np.stack(features, 2)[:, :, :, None]


def baker(pairs: Pairs) -> Weights:
    """Each training face's parent structure, and its target with one more row and column."""
    keys, values = parent_structure(pairs.x), np.pad(pairs.y, [(0, 1), (0, 1), (0, 0)], "edge")
    length = np.array(np.vdot(keys, keys) / keys[:, :, 0].size)
    return {**pairs.means, "keys": keys, "values": values, "length": length}


class Solver:
    """The picture that fits gradients and shrinks to a source, in the cosine basis."""

    def __init__(self, source: tuple[int, ...], target: tuple[int, ...]) -> None:
        self.cosines, self.shrink, self.picks, stiffness = [], [], [], []
        for short, side in zip(source, target, strict=True):
            pixels, scale = np.arange(side), side // short
            cosines = np.cos(np.pi * pixels / side * (pixels[:, None] + 0.5))
            self.cosines.append(cosines * np.sqrt((1 + pixels.clip(0, 1)) / side))
            self.shrink.append(bicubic(side, short) @ self.cosines[-1])
            here, after = (np.eye(side + short)[pixels + pixels // scale + n] for n in (0, 1))
            divergence = stencil(side, [0, -1, 1]).T @ (after - here)
            self.picks.append([self.cosines[-1].T @ own for own in (here, divergence)])
            stiffness.append(2 - 2 * np.cos(np.pi * pixels / side) + 5e-5)
        self.gains = 1 / np.add.outer(*stiffness)

    def inverse(self, noise: float) -> Weights:
        """The matrix of Woodbury's identity."""
        down, across = ((own[:, None] * own).reshape(-1, own.shape[1]) for own in self.shrink)
        height, width = map(len, self.shrink)
        sums = (down @ self.gains @ across.T).reshape(height, height, width, width).swapaxes(1, 2)
        matrix = sums.reshape(height * width, -1) + noise * np.eye(height * width)
        return {"inverse": np.linalg.inv(matrix).astype(np.float32)}

    def solve(self, x: Floats, patches: Floats, inverse: Floats) -> Floats:
        """From sources, and predicted patches that lie side by side."""
        (down, across), gains = self.picks, self.gains.astype(np.float32)[..., None]
        waves = mapped(down[0], across[1], patches) + mapped(down[1], across[0], patches)
        miss = x - mapped(self.shrink[0], self.shrink[1], waves * gains)
        correction = (inverse @ miss.reshape(len(inverse), -1)).reshape(x.shape)
        waves += mapped(self.shrink[0].T, self.shrink[1].T, correction)
        return mapped(self.cosines[0], self.cosines[1], waves * gains)


def load(model: Weights) -> Apply:
    """What a model holds tells its method."""
    mean_x, mean_y = model["mean_x"], model["mean_y"]
    solver = Solver(mean_x.shape, mean_y.shape) if "inverse" in model else None
    offset, scale = 255 * mean_y + 0.5, len(mean_y) // len(mean_x)
    moments = 255 * model["moments"] if "keys" not in model else None

    def found(queries: Floats, keys: Floats, side: int, step: int) -> Floats:
        sharpness = 1 / float(model["softness"] * model["length"])
        return side_by_side(search(queries, keys, windows(model["values"], side, step), sharpness))

    def enlarge(block: Bytes) -> Bytes:
        x = np.ascontiguousarray((block * np.float32(1 / 255) - mean_x).transpose(1, 2, 0))
        codes = x if solver else model["basis"] @ x.reshape(-1, len(block))
        if solver:
            patches = found(parent_structure(x), model["keys"], scale + 1, scale)
            levels = 255 * solver.solve(x, patches, model["inverse"]).transpose(2, 0, 1)
        elif moments is None:
            y = (model["moments"].T @ codes).reshape(*mean_y.shape, -1)
            queries, keys = (windows(own, PATCH, STEP) for own in (laplacian(y), model["keys"]))
            y += mapped(
                liu_maps(len(y))[1], liu_maps(y.shape[1])[1], found(queries, keys, PATCH, STEP)
            )
            levels = 255 * y.transpose(2, 0, 1)
        else:
            levels = (codes.T @ moments).reshape(-1, *mean_y.shape)
        levels += offset
        results: Bytes = levels.clip(0, 255, out=levels).astype(np.uint8, order="C")
        return results

    return in_blocks(enlarge, BLOCK)


def train(method: str, small: Floats, large: Floats) -> Weights:
    """Tunes on held-out pairs, and then learns from all."""
    every = max(6, -(-len(small) // 128))
    held = np.arange(len(small)) % every == every // 2

    def best(candidates: Iterable[float], model: Callable[[float], Weights]) -> float:
        chosen, highest = 0.0, -np.inf
        for candidate in candidates:
            misses = (load(model(candidate))(small[held].astype(np.uint8)) - large[held]) / 255
            score = -np.log((misses**2).mean(axis=(1, 2)) + 1e-6).mean()
            if score < highest:
                break
            chosen, highest = candidate, score
        return chosen

    def soft(model: Weights, softness: float) -> Weights:
        return {**model, "softness": np.array(softness)}

    if method == "baker":
        solver, seen = (
            Solver(small.shape[1:], large.shape[1:]),
            baker(Pairs(small[~held], large[~held])),
        )
        seen |= solver.inverse(NOISES[0])
        softness = best(SOFTNESS, lambda own: soft(seen, own))
        noise = best(NOISES, lambda own: soft(seen | solver.inverse(own), softness))
        return soft(baker(Pairs(small, large)) | solver.inverse(noise), softness)
    faces = Eigenfaces(small[~held], large[~held])
    if method == "eigentransform":
        share = best(SHARES, lambda own: faces.regression(own, 0))
        return Eigenfaces(small, large).regression(share, 0)
    prior = best(PRIORS, lambda own: faces.regression(1, own))
    seen = liu(faces, prior)
    softness = best(SOFTNESS, lambda own: soft(seen, own))
    return soft(liu(Eigenfaces(small, large), prior), softness)
