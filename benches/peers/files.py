"""The rest of a Python script around a model: stacks, folders, tars, and colour.

Codecs are OpenCV's, whose default PNG setting is its fastest that compresses. It is imported only
where it is used, so a job on a stack does not pay for it.
"""

import io
import tarfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from .arrays import Apply, Bytes, Floats

BLOCK = 256
T = TypeVar("T")


def blocks(items: Iterable[T]) -> Iterator[list[T]]:
    """As many as a model takes at a time."""
    rest = iter(items)
    return iter(lambda: list(islice(rest, BLOCK)), [])


def decoded(files: Iterable[bytes]) -> Bytes:
    """Pictures of one size."""
    import cv2

    return np.array([cv2.imdecode(np.frombuffer(file, np.uint8), -1) for file in files], np.uint8)


def encoded(picture: Bytes) -> memoryview:
    """As PNG."""
    import cv2

    return cv2.imencode(".png", picture)[1].data


def read(folder: Path) -> Floats:
    """A folder of grey pictures."""
    return decoded(map(Path.read_bytes, sorted(folder.glob("*.png")))).astype(np.float32)


def in_colour(apply: Apply, order: str) -> Apply:
    """A model of luma, with chroma resized around it. `order` is RGB or BGR."""

    def both(pictures: Bytes) -> Bytes:
        if pictures.ndim == 3:
            return apply(pictures)
        import cv2

        there, back = (getattr(cv2, f"COLOR_{way}") for way in (f"{order}2YCrCb", f"YCrCb2{order}"))
        small = cv2.cvtColor(pictures.reshape(-1, *pictures.shape[2:]), there).reshape(
            pictures.shape
        )
        lumas = apply(np.ascontiguousarray(small[..., 0], np.uint8))
        results = np.empty((*lumas.shape, 3), np.uint8)
        for picture, luma, result in zip(small, lumas, results, strict=True):
            cv2.resize(picture, luma.shape[::-1], result, interpolation=cv2.INTER_CUBIC)
            cv2.cvtColor(cv2.insertChannel(luma, result, 0), back, result)
        return results

    return both


def on_stack(apply: Apply, source: Path, output: Path) -> None:
    """From one .npy to another, a block at a time."""
    small: Bytes = np.load(source, mmap_mode="r")
    with output.open("wb") as file:
        for start in range(0, len(small), BLOCK):
            large = apply(small[start : start + BLOCK])
            if not start:
                shape = (len(small), *large.shape[1:])
                header = {"descr": "|u1", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(large.data)


def on_folder(apply: Apply, source: Path, output: Path) -> None:
    """From a folder of PNGs to another."""
    output.mkdir(exist_ok=True)
    for paths in blocks(sorted(source.glob("*.png"))):
        for path, picture in zip(paths, apply(decoded(map(Path.read_bytes, paths))), strict=True):
            (output / path.name).write_bytes(encoded(picture))


def on_tar(apply: Apply, source: Path, output: Path) -> None:
    """From a tar of PNGs to another."""
    with (
        tarfile.open(source, "r:") as old,
        tarfile.open(output, "w", format=tarfile.GNU_FORMAT) as new,
    ):
        for members in blocks(old):
            files = (file.read() for file in map(old.extractfile, members) if file)
            for member, picture in zip(members, apply(decoded(files)), strict=True):
                file = encoded(picture)
                member.size = file.nbytes
                new.addfile(member, io.BytesIO(file))


def job(apply: Apply, source: Path, output: Path) -> None:
    """Any of those, or one picture."""
    if source.suffix == ".npy":
        return on_stack(in_colour(apply, "RGB"), source, output)
    apply = in_colour(apply, "BGR")
    if source.is_dir():
        on_folder(apply, source, output)
    elif source.suffix == ".tar":
        on_tar(apply, source, output)
    else:
        output.write_bytes(encoded(apply(decoded([source.read_bytes()]))[0]))
