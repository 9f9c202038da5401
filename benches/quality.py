"""Scores models beside SPAN on clean and spoilt pictures, and prints the table of docs/network.md.

    quality.py FACES [PHOTOS]... [--model MODEL]...

FACES is a folder of aligned grey 96x120 faces, and each PHOTOS one of any pictures. The spoilt
faces, the text and the line art are made here with Pillow and NumPy, not by Couplet's training.
"""

import argparse
import io
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from peers.span_ncnn import Span
from PIL import Image, ImageDraw, ImageFont
from timing import COUPLET, Command, row

Levels = NDArray[np.uint8]
Pair = tuple[Levels, Levels]
SCALE = 4


def grey(folder: Path) -> list[Levels]:
    """The luma of each picture, cut to a multiple of the scale."""
    pictures = (np.asarray(Image.open(path).convert("L")) for path in sorted(folder.iterdir()))
    return [p[: len(p) // SCALE * SCALE, : p.shape[1] // SCALE * SCALE] for p in pictures]


def rounded(values: NDArray[np.floating]) -> Levels:
    """The nearest levels."""
    levels: Levels = np.rint(values).clip(0, 255).astype(np.uint8)
    return levels


def shrunk(large: Levels, kernel: Image.Resampling = Image.Resampling.BICUBIC) -> Levels:
    """Shrinks in floats, with the edge repeated."""
    padded = Image.fromarray(np.pad(large, 3 * SCALE, "edge").astype(np.float32))
    small = padded.resize((padded.width // SCALE, padded.height // SCALE), kernel)
    return rounded(np.asarray(small)[3:-3, 3:-3])


def aliased(large: Levels) -> Levels:
    """Bicubic sampling without antialiasing."""
    taps = np.array([-1, 9, 9, -1]) / 16
    blocks = large.reshape(len(large) // SCALE, SCALE, -1, SCALE)
    return rounded(np.einsum("yixj,i,j->yx", blocks, taps, taps))


def jpeg(small: Levels) -> Levels:
    """Saved at quality 75."""
    file = io.BytesIO()
    Image.fromarray(small).save(file, "JPEG", quality=75)
    return np.asarray(Image.open(file))


def drawn(text: bool) -> Iterator[Levels]:
    """Pages of print, or of lines and curves: dark on light, and light on dark."""
    random = np.random.default_rng(0)
    for size in range(12, 72, 3):
        paper = 255 if size % 4 else 20
        page = Image.new("L", (512, 512), paper)
        pen = ImageDraw.Draw(page)
        for top in range(0, 512, size + size // 4):
            x, y, width, height = random.integers(0, 300, 4).tolist()
            box, ink = (x, y, x + width, y + height), 255 - paper
            if text:
                letters = "".join(random.choice(list("etaoin shrdlu CMFWY 0123,."), 90))
                pen.text((4, top), letters, ink, ImageFont.load_default(size))
            elif random.random() < 0.5:
                pen.line(box, ink, size // 10)
            else:
                pen.ellipse(box, outline=ink, width=size // 10)
        yield np.asarray(page)


def sets(faces: Path, photos: list[Path]) -> Iterator[tuple[str, list[Pair]]]:
    """Each set's name, and its small and large pictures."""
    random, large = np.random.default_rng(0), grey(faces)
    noisy = [(rounded(shrunk(p) + random.normal(0, 5, shrunk(p).shape)), p) for p in large]
    yield "faces", [(shrunk(p), p) for p in large]
    yield "faces, JPEG 75", [(jpeg(shrunk(p)), p) for p in large]
    yield "faces, noise of 5", noisy
    yield "faces, no antialiasing", [(aliased(p), p) for p in large]
    for name in ("NEAREST", "BOX", "LANCZOS"):
        yield f"faces, {name.lower()}", [(shrunk(p, Image.Resampling[name]), p) for p in large]
    for folder in photos:
        yield "/".join(folder.parts[-2:]), [(shrunk(p), p) for p in grey(folder)]
    for name in ("text", "line art"):
        yield name, [(shrunk(p), p) for p in drawn(name == "text")]


def psnr(model: str, pairs: list[Pair]) -> str:
    """The mean PSNR of a model of Couplet's. It is blank if the size does not suit."""
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        small.mkdir()
        large.mkdir()
        for index, (source, target) in enumerate(pairs):
            Image.fromarray(source).save(small / f"{index}.pgm")
            Image.fromarray(target).save(large / f"{index}.pgm")
        flags: Command = ["--source", small, "--target", large, "--model", model, "--json"]
        done = subprocess.run([COUPLET, "eval", *flags, "--device", "cpu"], capture_output=True)
    report = json.loads(done.stdout)
    if "takes aligned pictures" in report.get("error", {}).get("cause", ""):
        return ""
    return f"{report['results'][-1]['psnr']:.2f}"


def span_psnr(pairs: list[Pair]) -> str:
    """The same for SPAN."""
    span = Span()
    errors = [np.mean((span.enlarge(small) - large.astype(float)) ** 2) for small, large in pairs]
    return f"{np.mean(10 * np.log10(255**2 / np.array(errors))):.2f}"


def main() -> None:
    """Prints a row for each set."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces", type=Path)
    parser.add_argument("photos", type=Path, nargs="*")
    parser.add_argument("--model", action="append")
    args = parser.parse_args()
    models = ["bicubic", *(args.model or ["csl", "face", "photo"])]
    row("PSNR", *models, "SPAN")
    row(*["---"] * (len(models) + 2))
    for name, pairs in sets(args.faces, args.photos):
        row(name, *(psnr(model, pairs) for model in models), span_psnr(pairs))


if __name__ == "__main__":
    main()
