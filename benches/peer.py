"""Runs one of the peers in `peers/` on one thread, as a process that can be timed.

    peer.py train METHOD TARGET_DIR MODEL.npz [--source DIR | --scale 4] [csl's or 2ddcm's flags]
    peer.py apply PEER MODEL INPUT OUTPUT        a stack, folder, tar or picture to the same kind
    peer.py time PEER MODEL INPUT.npy OUTPUT.npy [--calls N | --save]

`time` works in memory, and prints the median seconds of a call; `--save` keeps one's results.
MODEL is one of Couplet's files, or for `numpy` its own. `couplet` is the Python package, timed as
a peer is. Each peer is imported only when it is used.
"""

import argparse
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
from peers import files
from peers.arrays import Apply, Bytes, shrunk, stages
from peers.network import Network


def train(args: argparse.Namespace) -> None:
    """In NumPy."""
    from peers import csl_numpy, ddcm_numpy, rivals_numpy

    large = files.read(args.target)
    small = files.read(args.source) if args.source else shrunk(large, args.scale)
    if args.method == "csl":
        patch = np.array(args.patch.split("x")[::-1], np.intp)
        model = csl_numpy.train(small, large, args.components, args.dim, patch)
    elif args.method == "2ddcm":
        model = ddcm_numpy.train(small, large, args.printed)
    else:
        model = rivals_numpy.train(args.method, small, large)
    np.savez(args.model, allow_pickle=False, method=args.method, **model)


def in_numpy(path: Path) -> Apply:
    """Its own model, or a patch model of Couplet's."""
    from peers import csl_numpy, ddcm_numpy, rivals_numpy

    if path.suffix != ".npz":
        return csl_numpy.load(csl_numpy.from_stages(*stages(path)))
    model = dict(np.load(path))
    loaders = {"csl": csl_numpy.load, "2ddcm": ddcm_numpy.load}
    return loaders.get(str(model["method"]), rivals_numpy.load)(model)


def in_onnx(path: Path) -> Apply:
    """A network."""
    from peers import network_onnx

    return network_onnx.load(Network.of(stages(path)))


def in_torch(path: Path) -> Apply:
    """A network."""
    import torch
    from peers import models_torch

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    network = Network.of(stages(path))
    model = models_torch.network(network, "cpu")
    return network.in_cache(lambda pictures: model(torch.tensor(pictures)).numpy())


def in_span(_: Path) -> Apply:
    """Another network, four times larger."""
    from peers.span_ncnn import Span

    span = Span()
    return lambda pictures: np.stack([span.enlarge(picture) for picture in pictures])


def in_opencv(_: Path) -> Apply:
    """Bicubic, four times larger. Its kernel has a = -0.75."""
    import cv2

    def resize(pictures: Bytes) -> Bytes:
        count, height, width, *channels = pictures.shape
        results = np.empty((count, 4 * height, 4 * width, *channels), np.uint8)
        for picture, result in zip(pictures, results, strict=True):
            cv2.resize(picture, (4 * width, 4 * height), result, interpolation=cv2.INTER_CUBIC)
        return results

    return resize


def in_pillow(_: Path) -> Apply:
    """Bicubic, four times larger."""
    from PIL import Image

    def resize(picture: Bytes) -> Bytes:
        size = (4 * picture.shape[1], 4 * picture.shape[0])
        return np.asarray(Image.fromarray(picture).resize(size, Image.Resampling.BICUBIC))

    return lambda pictures: np.stack([resize(picture) for picture in pictures])


def in_couplet(path: Path) -> Apply:
    """Any model."""
    import couplet

    model = couplet.load(path, "cpu", threads=1)
    return lambda pictures: model.apply(pictures, batch=True)


PEERS = {
    own.__name__[3:]: own
    for own in (in_numpy, in_onnx, in_torch, in_span, in_opencv, in_pillow, in_couplet)
}
KNOW_COLOUR = ("opencv", "pillow", "couplet")


def apply(args: argparse.Namespace) -> None:
    """From files to files."""
    files.job(PEERS[args.peer](args.model), args.input, args.output)


def timed(args: argparse.Namespace) -> None:
    """After a call on a few pictures, which lets a runtime settle."""
    model, pictures, times = PEERS[args.peer](args.model), np.load(args.input), []
    model = model if args.peer in KNOW_COLOUR else files.in_colour(model, "RGB")
    model(pictures[:64])
    for _ in range(args.calls):
        start = time.perf_counter()
        results = model(pictures)
        times.append(time.perf_counter() - start)
        if args.save:
            np.save(args.output, results)
            break
        del results
    print(statistics.median(times))


def main() -> None:
    """Runs the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    commands: Any = parser.add_subparsers(required=True)
    own = commands.add_parser("train")
    own.set_defaults(run=train)
    own.add_argument("method", choices=["csl", "2ddcm", "eigentransform", "baker", "liu"])
    own.add_argument("target", type=Path)
    own.add_argument("model", type=Path)
    own.add_argument("--source", type=Path)
    own.add_argument("--scale", type=int, default=4)
    own.add_argument("--components", type=int, default=4)
    own.add_argument("--dim", type=int, default=20)
    own.add_argument("--patch", default="4x5")
    own.add_argument("--printed", choices=["matrix", "cut"])
    for name, run in [("apply", apply), ("time", timed)]:
        own = commands.add_parser(name)
        own.set_defaults(run=run)
        own.add_argument("peer", choices=PEERS)
        for path in ("model", "input", "output"):
            own.add_argument(path, type=Path)
        own.add_argument("--calls", type=int, default=1)
        own.add_argument("--save", action="store_true")
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
