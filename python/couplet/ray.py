"""Callables for Ray Data's `map_batches`. They need `pip install "couplet[ray]"`.

Each worker opens its model once. It takes the GPU that Ray assigned to it, or else the CPU, and as
many threads as it was given CPUs.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

from ._jobs import JobError, Path
from ._model import Model, load

__all__ = ["ApplyToArrays", "ApplyToShards"]

Batch = dict[str, NDArray[Any]]


def _on_this_worker(model: Model | Path) -> Model:
    context = ray.get_runtime_context()
    # Ray names its card in CUDA_VISIBLE_DEVICES, which Couplet follows.
    device = "gpu" if context.get_accelerator_ids().get("GPU") else "cpu"
    threads = int(context.get_assigned_resources().get("CPU", 0))
    # Ray Data gives no CPU to a worker that asked only for a GPU, but it still decodes.
    count = None if device == "gpu" and not threads else max(threads, 1)
    return model.to(device, count) if isinstance(model, Model) else load(model, device, count)


class ApplyToArrays:
    """Replaces a column of pictures with the model's results, and keeps the other columns.

    `model` is a built-in name, a path that every node can read, or a `Model`, which Ray sends.
    """

    def __init__(
        self, model: Model | Path = "photo", column: str = "image", reverse: bool = False
    ) -> None:
        self.model, self.column, self.reverse = _on_this_worker(model), column, reverse

    def __call__(self, batch: Mapping[str, NDArray[Any]]) -> Batch:
        """Takes a batch in Ray's NumPy format. Its pictures may differ in size."""
        pictures = batch[self.column]
        if pictures.dtype != object:
            return {**batch, self.column: self.model.apply(pictures, self.reverse, batch=True)}
        results = np.empty(len(pictures), object)
        for index, picture in enumerate(pictures):
            results[index] = self.model.apply(picture, self.reverse, batch=False)
        return {**batch, self.column: results}


class ApplyToShards:
    """Turns each tar in the column `path` into one of its name in `output`, as `Model.run` does.

    A tar appears whole or not at all, and a finished one is not made again, so when Ray repeats the
    work of a lost worker no sample is lost or doubled. Every node must see the tars and `output`.
    Each row of the result has its `path`, the pictures that were `done` in that attempt, how many
    `failed`, and the `summary` as JSON.
    """

    def __init__(self, output: Path, model: Model | Path = "photo", **options: Any) -> None:  # noqa: ANN401
        self.model, self.output, self.options = _on_this_worker(model), output, options

    def __call__(self, batch: Mapping[str, NDArray[Any]]) -> Batch:
        """A bad sample or tar is counted, and any error that ends a job is raised."""
        summaries = []
        for path in batch["path"]:
            try:
                summaries.append(
                    self.model.run(str(path), os.path.join(self.output, ""), **self.options)
                )
            except JobError as error:
                if error.summary["error"]:
                    raise
                summaries.append(error.summary)
        counts = {key: np.array([own[key] for own in summaries]) for key in ("done", "failed")}
        return {
            "path": batch["path"],
            **counts,
            "summary": np.array([json.dumps(own) for own in summaries]),
        }
