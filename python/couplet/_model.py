"""Models, and the devices that they run on."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, overload

from . import _arrays, _jobs, _native

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike, NDArray
    from PIL.Image import Image

    from ._jobs import Path, Paths


class Model:
    """A way from one kind of picture to another, on a device. `load` and `train` make one.

    Threads may share it. It pickles with its weights, and goes on working after a fork.
    """

    def __init__(self, native: _native.Model, place: tuple[str, int | None]) -> None:
        self._native, self._place = native, place

    @overload
    def apply(self, pictures: Image, reverse: bool = False) -> Image: ...

    @overload
    def apply(
        self,
        pictures: ArrayLike | Sequence[Image],
        reverse: bool = False,
        *,
        batch: bool | None = None,
    ) -> NDArray[Any]: ...

    def apply(
        self,
        pictures: Image | ArrayLike | Sequence[Image],
        reverse: bool = False,
        *,
        batch: bool | None = None,
    ) -> Image | NDArray[Any]:
        """Applies the model to a picture, a batch or a Pillow image, and returns the same kind.

        Arrays are uint8, uint16, or floats from 0 to 1, which come back as float32. A picture is
        H x W or H x W x C, and a batch has N before that. With three axes, the last counts as
        channels if it is at most 4, unless the model's size or `batch` says otherwise. A list of
        images of one size and kind is a batch.
        """
        size = self._native.size(reverse)
        levels, is_batch, has_channels = _arrays.to_batch(pictures, batch, size)
        results = self._native.apply(levels, reverse)
        is_image = _arrays.is_image(pictures)
        if results.shape[3] == 1 and (is_image or not has_channels or levels.shape[3] > 1):
            results = results[..., 0]
        results = results if is_batch else results[0]
        return _arrays.to_image(results, pictures) if is_image else results  # type: ignore[arg-type]

    __call__ = apply

    def run(
        self,
        inputs: Paths,
        output: Path,
        *,
        reverse: bool = False,
        landmarks: Path | None = None,
        detector: Path | None = None,
        **options: object,
    ) -> dict[str, Any]:
        """Applies the model to folders, pictures, tars or stacks, as `couplet apply` does.

        The options are `format`, `quality`, `keep_metadata`, `overwrite`, `shard=(i, n)`,
        `size=(width, height)` and `fit`. It returns the command's summary, or raises `JobError`.
        """
        work = (self._native, bool(reverse))
        return _jobs.run(work, inputs, output, (landmarks, detector), options, self._place)

    def save(self, path: Path) -> None:
        """Writes the model's file, whole or not at all, in place of any that is there."""
        self._native.save(path)

    def to(self, device: str, threads: int | None = None) -> Model:
        """The same model on another device, or with other threads."""
        place = _jobs.where(device, threads)
        return Model(self._native.on(place), place)

    @property
    def info(self) -> dict[str, Any]:
        """What `couplet info --json` prints: the method, its settings, sizes and checksum."""
        info: dict[str, Any] = json.loads(self._native.info())
        return info

    @property
    def device(self) -> str:
        """What runs the model, such as `cpu (AVX2)`."""
        return self._native.device()

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickle, (self._native.to_bytes(), self._native.name(), self._place)

    def __repr__(self) -> str:
        return f"<couplet.Model {self._native.name()!r}, device {self._place[0]!r}>"


def _unpickle(file: bytes, name: str, place: tuple[str, int | None]) -> Model:
    return Model(_native.Model.from_bytes(file, name, place), place)


def load(name_or_path: Path = "photo", device: str = "auto", threads: int | None = None) -> Model:
    """Opens a model file, or the built-in `photo`, `face`, `csl`, `bicubic` or `bspline`.

    `device` is `auto`, `cpu`, `gpu`, `gpu:N` or `software`. Under `auto` a model starts on the CPU,
    and moves to a GPU once its work would have repaid the start-up. `threads` is by default one for
    each core.
    """
    place = _jobs.where(device, threads)
    return Model(_native.Model.open(name_or_path, place), place)


def devices() -> dict[str, Any]:
    """What `couplet devices --json` prints: the `cpu`, the `gpus`, and why there are none."""
    found: dict[str, Any] = json.loads(_native.devices())
    return found
