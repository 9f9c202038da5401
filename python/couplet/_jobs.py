"""Jobs over files, which resume and shard as the command's do."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, SupportsIndex, TypeAlias

from . import _native

Path: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = Path | Iterable[Path]


class JobError(RuntimeError):
    """Some inputs failed, or the job ended early. All else was done, and `summary` tells what."""

    def __init__(self, summary: dict[str, Any]) -> None:
        super().__init__(summary)
        self.summary = summary

    def __str__(self) -> str:
        first = self.summary["error"] or self.summary["failures"][0]
        cause = ": ".join(filter(None, [first["path"], first["cause"]]))
        return f"{cause} ({self.summary['failed']} failed, {self.summary['done']} done)"


def is_path(value: object) -> bool:
    """Whether it names a file."""
    return isinstance(value, str | os.PathLike)


def whole(name: str, value: object) -> int:
    """An argument that counts something."""
    if not isinstance(value, SupportsIndex):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not 0 <= value.__index__() < 1 << 32:
        raise ValueError(f"{name} is out of range: {value}")
    return value.__index__()


def where(device: str, threads: int | None) -> tuple[str, int | None]:
    """A device and its threads, for the native half."""
    return str(device), None if threads is None else whole("threads", threads)


def to_json(settings: Mapping[str, object]) -> str:
    """Settings for the native half. NumPy's numbers count as Python's, and None as not given."""

    def plain(value: object) -> object:
        if not hasattr(value, "tolist"):
            raise TypeError(f"{value!r} is no value for a setting")
        return value.tolist()

    given = {name: value for name, value in settings.items() if value is not None}
    return json.dumps(given, default=plain, allow_nan=False)


def run(
    work: tuple[_native.Model, bool] | tuple[str, int] | tuple[int, int],
    inputs: Paths,
    output: Path,
    faces: tuple[Path | None, Path | None],
    options: Mapping[str, object],
    place: tuple[str, int | None],
) -> dict[str, Any]:
    """Does a job, and raises unless all of it was done."""
    if None not in faces:
        raise ValueError("give `landmarks` or `detector`, not both")
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    summary: dict[str, Any] = json.loads(
        _native.job(work, (paths, output), faces, to_json(options), place)
    )
    if summary["failed"] or summary["error"]:
        raise JobError(summary)
    return summary


def align(
    inputs: Paths,
    output: Path,
    *,
    landmarks: Path | None = None,
    detector: Path | None = None,
    size: tuple[int, int] = (96, 120),
    threads: int | None = None,
    **options: object,
) -> dict[str, Any]:
    """Cuts faces out of photos, as `couplet align` does. See `Model.run` for the rest."""
    width, height = (whole("size", side) for side in size)
    return run(
        (width, height), inputs, output, (landmarks, detector), options, where("cpu", threads)
    )


def render(
    style: str,
    inputs: Paths,
    output: Path,
    *,
    scale: int = 4,
    threads: int | None = None,
    **options: object,
) -> dict[str, Any]:
    """Makes `low-res`, `poster-edge` or `halftone` pictures. See `Model.run` for the rest."""
    return run(
        (str(style), whole("scale", scale)),
        inputs,
        output,
        (None, None),
        options,
        where("cpu", threads),
    )
