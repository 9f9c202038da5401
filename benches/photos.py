"""Measures aligning, detecting and applying on whole photos, for the table of docs/photos.md.

    photos.py PHOTOS LANDMARKS ALIGNED ONNX [--only SECTION]...

PHOTOS is a folder of portraits, LANDMARKS their sheet with five points in Couplet's own columns,
ALIGNED the same faces as another tool fitted them, in grey, and ONNX is YuNet. It needs a release
build, NumPy and Pillow.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from timing import couplet, race, row

Doubles = NDArray[np.float64]
SCALE = 4


def run(*arguments: str | Path) -> dict[str, Any]:
    """One command's JSON."""
    line = [*couplet(*arguments, threads=2), "--json"]
    summary: dict[str, Any] = json.loads(subprocess.run(line, capture_output=True).stdout)
    assert not summary["error"] and not summary["failed"], summary
    return summary


def read(sheet: Path) -> dict[str, list[Doubles]]:
    """Each picture's faces, by its name without the extension."""
    faces: dict[str, list[Doubles]] = {}
    with sheet.open(newline="") as file:
        for name, *cells in list(csv.reader(file))[1:]:
            faces.setdefault(Path(name).stem, []).append(np.array(cells, float).reshape(5, 2))
    return faces


def grey(path: Path) -> Doubles:
    """BT.601 luma."""
    return np.asarray(Image.open(path).convert("L"), float)


def psnr(a: Doubles, b: Doubles) -> float:
    """In dB."""
    return float(10 * np.log10(255**2 / np.mean((a - b) ** 2)))


def scaled(points: Doubles, factor: float) -> Doubles:
    """The same places in a resized picture."""
    return (points + 0.5) * factor - 0.5


def misses(found: list[Doubles], truth: Doubles) -> list[float]:
    """How far each face's eyes are from the true ones, in their distances."""
    apart = np.linalg.norm(truth[0] - truth[1])
    return [float(np.linalg.norm(own[:2] - truth[:2], axis=1).mean() / apart) for own in found]


def aligning(args: argparse.Namespace) -> None:
    """Against another tool's faces."""
    run("align", args.photos, "-o", "aligned", "--landmarks", args.landmarks)
    scores = [
        psnr(grey(own), grey(args.aligned / own.name)) for own in Path("aligned").glob("*.png")
    ]
    row("`align` against the aligned faces, median", f"{statistics.median(scores):.1f} dB")


def detecting(args: argparse.Namespace) -> None:
    """A face counts as found if its eyes are off by under a third of their distance."""
    truths = {name: faces[0] for name, faces in read(args.landmarks).items()}

    def count(what: str, inputs: Path | str, wanted: list[tuple[str, Doubles]]) -> None:
        out = tempfile.mkdtemp(dir=".")
        faces = run("align", inputs, "-o", out, "--detector", args.onnx)["faces"]
        found = read(Path(out, "landmarks.csv"))
        near = [[m for m in misses(found.get(n, []), truth) if m < 1 / 3] for n, truth in wanted]
        hits, twice = (sum(len(own) > least for own in near) for least in (0, 1))
        off = statistics.median(own[0] for own in near if own)
        others = faces - sum(map(len, near))
        row(what, f"{hits} of {len(wanted)}, {twice} twice, {others} others; eyes off by {off:.1%}")

    count("Faces found", args.photos, list(truths.items()))
    run("render", "low-res", args.photos, "-o", "shrunk")
    small = [(name, scaled(truth, 1 / SCALE)) for name, truth in truths.items()]
    count("Faces found, shrunk four times", "shrunk", small)

    paths = sorted(args.photos.iterdir())
    paths = paths[:: max(1, len(paths) // 50)][:50]
    cell = np.max([Image.open(path).size for path in paths], axis=0)
    sheet, wanted = Image.new("RGB", tuple(cell * (10, 5))), []
    for index, path in enumerate(paths):
        corner = cell * (index % 10, index // 10)
        sheet.paste(Image.open(path), tuple(corner))
        wanted.append(truths[path.stem] + corner)
    for factor in (1, 1 / 4, 3):
        size = (round(sheet.width * factor), round(sheet.height * factor))
        sheet.resize(size).save("sheet.png", compress_level=1)
        faces = [("sheet", scaled(truth, factor)) for truth in wanted]
        count("A sheet of 50, at {}x{}".format(*size), "sheet.png", faces)


def timing(args: argparse.Namespace) -> None:
    """Whole processes."""
    count = len(list(args.photos.iterdir()))
    run("render", "low-res", args.photos, "-o", "shrunk")
    jobs: dict[str, list[str | Path]] = {
        "Detecting and aligning": ["align", args.photos, "--detector", args.onnx],
        "Aligning by landmarks": ["align", args.photos, "--landmarks", args.landmarks],
        "`apply --detector`, shrunk four times": ["apply", "shrunk", "--detector", args.onnx],
    }
    for what, job in jobs.items():
        one, two = race([[couplet(*job, "-o", "out", threads=n)] for n in (1, 2)], 3)
        rates = (count / two.seconds, count / one.seconds)
        row(what, "{:.0f} pictures a second on two threads, {:.0f} on one".format(*rates))


def applying(args: argparse.Namespace) -> None:
    """The PSNR inside each face's box. The photos are first resized, for faces of other sizes."""
    faces = {name: own[0] for name, own in read(args.landmarks).items()}
    for factor in args.factors:
        folder, rows, boxes, apart = Path(tempfile.mkdtemp(dir=".")), [], {}, []
        (folder / "truth").mkdir()
        for path in sorted(args.photos.iterdir()):
            photo = Image.open(path)
            size = [int(side * factor) // SCALE * SCALE for side in photo.size]
            box = (0, 0, size[0] / factor, size[1] / factor)
            photo.resize((size[0], size[1]), box=box).save(folder / f"truth/{path.stem}.png")
            points = scaled(faces[path.stem], factor)
            eyes, middle = np.linalg.norm(points[0] - points[1]), points[:2].mean(0)
            left, top, right, bottom = (
                (np.tile(middle, 2) + eyes * np.array([-1.2, -1.1, 1.2, 1.9])).clip(0).astype(int)
            )
            boxes[f"{path.stem}.png"] = np.s_[top:bottom, left:right]
            rows.append([f"{path.stem}.png", *scaled(points, 1 / SCALE).ravel()])
            apart.append(eyes / SCALE)
        with (folder / "small.csv").open("w", newline="") as file:
            csv.writer(file).writerows([args.landmarks.read_text().split()[0].split(","), *rows])
        run("render", "low-res", folder / "truth", "-o", folder / "small")
        ways: dict[str, list[str | Path]] = {
            "photo": [],
            "face": ["--landmarks", folder / "small.csv"],
            "csl": ["--landmarks", folder / "small.csv", "--model", "csl"],
            "face, detected": ["--detector", args.onnx],
        }
        scores = []
        for way, flags in ways.items():
            run("apply", folder / "small", "-o", folder / way, *flags)
            each = [
                psnr(grey(folder / way / n)[box], grey(folder / "truth" / n)[box])
                for n, box in boxes.items()
            ]
            scores.append(f"{way} {np.mean(each):.3f}")
        row(f"dB on faces with eyes {statistics.median(apart):.1f} pixels apart", "; ".join(scores))


SECTIONS: dict[str, Callable[[argparse.Namespace], None]] = {
    "aligning": aligning,
    "detecting": detecting,
    "timing": timing,
    "applying": applying,
}


def main() -> None:
    """Runs the sections in a scratch folder."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("photos", "landmarks", "aligned", "onnx"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--only", action="append", choices=SECTIONS)
    parser.add_argument("--factors", type=float, nargs="+", default=[1, 0.75, 0.5])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        row("what", "measured")
        row("---", "---")
        for name in args.only or SECTIONS:
            SECTIONS[name](args)


if __name__ == "__main__":
    main()
