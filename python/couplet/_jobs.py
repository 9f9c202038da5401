"""Jobs over files, which resume and shard as the command's do."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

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
    width, height = size
    return run((width, height), inputs, output, (landmarks, detector), options, ("cpu", threads))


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
    return run((style, scale), inputs, output, (None, None), options, ("cpu", threads))
