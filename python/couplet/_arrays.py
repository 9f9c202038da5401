"""From arrays and Pillow images as people hold them to batches of N x H x W x C levels, and back.

NumPy is imported on first use, so that the command starts without it.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image

SHAPES = "H x W or H x W x C for a picture, and N x H x W or N x H x W x C for a batch"


def is_image(value: object) -> bool:
    """Whether it is a Pillow image. Nobody has one without having imported Pillow."""
    pillow = sys.modules.get("PIL.Image")
    return pillow is not None and isinstance(value, pillow.Image)


def from_image(image: Image) -> NDArray[Any]:
    """An image's levels, upright, as the command reads its file."""
    import numpy as np
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image) or image
    if image.mode == "I":
        levels = np.asarray(image)
        if levels.size and not 0 <= levels.min() <= levels.max() <= 65535:
            raise ValueError("an image of mode I must have levels from 0 to 65535")
        return levels.astype(np.uint16)
    if image.mode != "F" and not image.mode.startswith("I;16"):
        mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
        mode += "A" if image.has_transparency_data else ""
        image = image if image.mode == mode else image.convert(mode)
    return np.asarray(image)


def to_image(levels: NDArray[Any], like: Image) -> Image:
    """An image of these levels, with the colour profile of another if it still fits."""
    import numpy as np
    from PIL import Image

    if levels.ndim == 3 and levels.dtype != np.uint8:
        raise ValueError("Pillow has no mode for colour of over 8 bits: pass an array")
    image = Image.fromarray(levels)
    profile = like.info.get("icc_profile")
    if profile and profile[16:20] == (b"RGB " if image.mode.startswith("RGB") else b"GRAY"):
        image.info["icc_profile"] = profile
    return image


def to_batch(
    value: object, batch: bool | None = None, size: tuple[int, int] | None = None
) -> tuple[NDArray[Any], bool, bool]:
    """A batch in C order, and whether the value had an axis of pictures and one of channels.

    `size` is the only height and width that a model takes, which settles three axes.
    """
    import numpy as np

    if is_image(value):
        value, batch = from_image(value), False  # type: ignore[arg-type]
    elif isinstance(value, list | tuple) and any(map(is_image, value)):
        each = [to_batch(picture, False) for picture in value]
        if len({(own.shape, own.dtype) for own, *_ in each}) > 1:
            raise ValueError(
                "the images of a batch must have one size, depth and number of channels"
            )
        return np.concatenate([own for own, *_ in each]), True, each[0][2]
    array = np.asarray(value)
    kind = (array.dtype.kind, array.dtype.itemsize)
    if kind not in (("u", 1), ("u", 2)) and kind[0] != "f":
        what = array.dtype if array.ndim else type(value).__name__
        raise TypeError(f"pictures are arrays of uint8, uint16, or floats from 0 to 1, not {what}")

    shape = array.shape
    if batch is None and array.ndim == 3:
        as_batch, as_picture = shape[1:] == size, shape[:2] == size and 1 <= shape[2] <= 4
        if as_batch and as_picture:
            raise ValueError(f"the shape {shape} may be a grey batch or one picture: give `batch`")
        batch = as_batch or not 1 <= shape[2] <= 4
    elif batch is None:
        batch = array.ndim == 4
    has_channels = array.ndim - batch == 3
    if array.ndim - batch not in (2, 3) or (has_channels and not 1 <= shape[-1] <= 4):
        raise ValueError(f"the shape {shape} is not {SHAPES}, with 1 to 4 channels last")

    array = np.require(array, np.float32 if kind[0] == "f" else f"=u{kind[1]}", ["C", "A"])
    array = array if has_channels else array[..., None]
    return array if batch else array[None], batch, has_channels
