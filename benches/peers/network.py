"""One of Couplet's enlarging networks as ordinary convolutions, for other runtimes."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from .arrays import Apply, Bytes, Floats, Stage, bicubic, in_blocks

# Levels are scaled by GAIN. Detail counts in full where a window varies by 1 / ACTIVITY of that.
GAIN, ACTIVITY, WINDOW = 4, 64, 5
# The pixels that a runtime takes at once, and the side of a large picture's tiles.
PIXELS, TILE = 3000, 256

# Outputs x inputs x rows x columns, and the biases.
Convolution = tuple[Floats, Floats]


@dataclass
class Network:
    """`base` is bicubic enlargement, from a window to each new pixel."""

    embed: Convolution
    positions: Floats | None
    blocks: list[tuple[Convolution, Convolution]]
    enlarge: Convolution
    base: Convolution
    scale: int

    @classmethod
    def of(cls, stages: list[Stage]) -> "Network":
        """From a model file's stages."""

        def convolution(own: Stage, side: int) -> Convolution:
            weights = own["weights"].reshape(side, side, -1, own["biases"].size)
            return np.ascontiguousarray(weights.transpose(3, 2, 0, 1)), own["biases"].ravel()

        first, *blocks, last = stages
        scale, positions = last["scale"], first["positions"]
        taps = bicubic(WINDOW, WINDOW * scale)[2 * scale : 3 * scale]
        base = np.einsum("ay,bx->abyx", taps, taps).reshape(-1, 1, WINDOW, WINDOW)
        return cls(
            convolution(first["convolution"], WINDOW),
            None if positions is None else positions.transpose(2, 0, 1)[None].copy(),
            [(convolution(own["spatial"], 3), convolution(own["pointwise"], 1)) for own in blocks],
            convolution(last["convolution"], 3),
            (base.astype(np.float32), np.zeros(scale**2, np.float32)),
            scale,
        )

    def in_cache(self, apply: Apply) -> Apply:
        """Gives a runtime small pictures a few at a time, and large ones in overlapping tiles."""
        reach, scale = len(self.blocks) + 3, self.scale

        def whole(pictures: Bytes) -> Bytes:
            count, height, width = pictures.shape
            if max(height, width) <= TILE:
                return in_blocks(apply, max(PIXELS // (height * width), 1))(pictures)
            results = np.empty((count, height * scale, width * scale), np.uint8)
            for n, y, x in product(range(count), range(0, height, TILE), range(0, width, TILE)):
                top, left = max(y - reach, 0), max(x - reach, 0)
                tile = apply(pictures[n : n + 1, top : y + TILE + reach, left : x + TILE + reach])
                own = tile[0, (y - top) * scale :, (x - left) * scale :][
                    : TILE * scale, : TILE * scale
                ]
                results[n, y * scale :, x * scale :][: TILE * scale, : TILE * scale] = own
            return results

        return whole
