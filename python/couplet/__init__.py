"""Couplet learns to turn tiny faces into sharp ones, and photos into sketches and back.

    import couplet

    large = couplet.load("photo").apply(small)          # an array, a batch, or a Pillow image
    model = couplet.train("sketches", source="photos")  # arrays or folders
    model.run("more-photos", "more-sketches")

Calls release the GIL and stop at Ctrl-C. Bad input raises `ValueError` or `TypeError`, a file's
fault `OSError`, and a device's `RuntimeError`.
"""

from ._jobs import JobError, align, render
from ._learning import evaluate, score, train
from ._model import Model, devices, load
from ._native import VERSION as __version__

__all__ = [
    "JobError",
    "Model",
    "__version__",
    "align",
    "devices",
    "evaluate",
    "load",
    "render",
    "score",
    "train",
]
