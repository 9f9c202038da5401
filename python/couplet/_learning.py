"""Training and scoring, on arrays or files."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Set
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

from . import _arrays, _jobs, _native
from ._model import Model, load

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray
    from PIL.Image import Image

    from ._jobs import Path, Paths

    Pictures: TypeAlias = ArrayLike | Image | Iterable[ArrayLike | Image]


def _is_list(value: object) -> TypeGuard[Iterable[object]]:
    return (
        isinstance(value, Iterable)
        and not isinstance(value, str)
        and not hasattr(value, "__array__")
    )


def _batches(pictures: object) -> list[NDArray[Any]]:
    """An array is a picture or a batch. Each item of a list is one picture, of any size."""
    if _is_list(pictures):
        return [_arrays.to_batch(picture, batch=False)[0] for picture in pictures]
    return [_arrays.to_batch(pictures)[0]]


def _given(pictures: object) -> list[Any]:
    if _jobs.is_path(pictures):
        return [pictures]
    if _is_list(pictures):
        # A set of paths has no order, and the model depends on that.
        pictures = sorted(pictures, key=str) if isinstance(pictures, Set) else list(pictures)
        if all(map(_jobs.is_path, pictures)):
            return pictures
    return _batches(pictures)


def _data(
    target: object, source: object, scale: int | None
) -> tuple[list[Any], list[Any] | None, int | None]:
    if source is not None and scale is not None:
        raise ValueError("give `source` or `scale`, not both")
    scale = None if scale is None else _jobs.whole("scale", scale)
    return _given(target), None if source is None else _given(source), scale


def _rules(border: int, luma: str) -> tuple[int, bool]:
    if luma not in ("full", "studio"):
        raise ValueError(f"luma is full or studio, not {luma!r}")
    return _jobs.whole("border", border), luma == "studio"


def train(
    target: Pictures | Paths,
    source: Pictures | Paths | None = None,
    *,
    scale: int | None = None,
    method: str = "csl",
    device: str = "auto",
    threads: int | None = None,
    **settings: object,
) -> Model:
    """Learns to make `target` from `source`, or from itself shrunk `scale` times (by default 4).

    Each is a batch, a list of pictures, or one or more paths. Arrays pair by their order, and files
    by their names. The settings are the flags of `couplet train`, such as `components=4`,
    `patch=(4, 5)`, `aligned=True` or `seed=1`. The same pictures give the command's model.
    """
    data, place = _data(target, source, scale), _jobs.where(device, threads)
    return Model(_native.train(data, method, _jobs.to_json(settings), place), place)


def evaluate(
    models: Model | Path | Iterable[Model | Path],
    target: Pictures | Paths,
    source: Pictures | Paths | None = None,
    *,
    scale: int | None = None,
    outputs: Mapping[str, Path] | None = None,
    reverse: bool = False,
    border: int = 0,
    luma: str = "full",
    report: Path | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> list[dict[str, Any]]:
    """Scores models on `device`, after bicubic, as `couplet eval` does.

    The pictures are given as to `train`. `outputs` names folders of other tools' results, and
    `report` is a folder for a page. A result has its `model`, `psnr`, `ssim`, `mse` and `device`.
    """
    each: Iterable[Any] = [models] if isinstance(models, Model) or _jobs.is_path(models) else models  # type: ignore[assignment]
    natives = [(own if isinstance(own, Model) else load(own, "cpu"))._native for own in each]
    entrants, data = (natives, list((outputs or {}).items())), _data(target, source, scale)
    rules = (_rules(border, luma), bool(reverse))
    results: list[dict[str, Any]] = json.loads(
        _native.evaluate(entrants, data, rules, report, _jobs.where(device, threads))
    )
    return results


def score(
    results: Pictures, truth: Pictures, *, border: int = 0, luma: str = "full"
) -> dict[str, Any]:
    """The mean `psnr`, `ssim` and `mse` of pictures against their truth, on 8-bit luma."""
    scores: dict[str, Any] = json.loads(
        _native.score(_batches(results), _batches(truth), _rules(border, luma), ("cpu", None))
    )
    return scores
