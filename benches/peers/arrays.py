"""What the peers share: types, Couplet's resampling as matrices, and its model files."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Bytes = NDArray[np.uint8]
Indices = NDArray[np.intp]

# A peer's own model; one of Couplet's stages; and a model at work on N x H x W pictures.
Weights = dict[str, NDArray[Any]]
Stage = dict[str, Any]
Apply = Callable[[Bytes], Bytes]


def bicubic(source: int, target: int) -> Doubles:
    """The matrix of Keys' bicubic (a = -0.5) along one side: antialiased, with clamped edges."""
    width = max(source / target, 1)
    taps = np.arange(-int(2 * width), source + int(2 * width))
    t = np.abs(taps - ((np.arange(target)[:, None] + 0.5) * source / target - 0.5)) / width
    near, far = (1.5 * t - 2.5) * t * t + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2
    weights = np.where(t < 1, near, np.where(t < 2, far, 0)) / width
    matrix: Doubles = weights @ np.eye(source)[taps.clip(0, source - 1)]
    return matrix


def shrunk(large: Floats, scale: int) -> Floats:
    """Sources as Couplet makes them, from levels of 0 to 255."""
    down, across = (bicubic(side, side // scale).astype(np.float32) for side in large.shape[1:])
    small: Floats = np.floor(down @ large @ across.T + 0.5).clip(0, 255)
    return small


def centred(pictures: Floats) -> tuple[Floats, Floats]:
    """Pictures as mean-free columns on the 0 to 1 scale, and their mean."""
    columns = np.ascontiguousarray(pictures.reshape(len(pictures), -1).T)
    columns *= np.float32(1 / 255)
    mean = columns.mean(axis=1, keepdims=True)
    columns -= mean
    return columns, mean[:, 0]


def in_blocks(apply: Apply, count: int) -> Apply:
    """Gives a model so many pictures at a time, so that its arrays stay in cache."""

    def whole(pictures: Bytes) -> Bytes:
        first = apply(pictures[:count])
        if len(pictures) <= count:
            return first
        results = np.empty((len(pictures), *first.shape[1:]), np.uint8)
        results[:count] = first
        for start in range(count, len(pictures), count):
            results[start : start + count] = apply(pictures[start : start + count])
        return results

    return whole


def stages(path: Path) -> list[Stage]:
    """The forward stages of one of Couplet's models, with arrays in place of their names."""
    file = path.read_bytes()
    start = 8 + int.from_bytes(file[:8], "little")
    header = json.loads(file[8:start])

    def resolved(fields: Stage) -> Stage:
        for key, name in fields.items():
            if isinstance(name, str) and name in header:
                first, end = header[name]["data_offsets"]
                values = np.frombuffer(file[start + first : start + end], "<f4")
                fields[key] = values.reshape(header[name]["shape"]).copy()
        return fields

    forward: list[Stage] = json.loads(header["__metadata__"]["couplet"], object_hook=resolved)[
        "forward"
    ]
    return forward
