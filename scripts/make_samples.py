"""Makes assets/samples and the README's picture from two public-domain portraits.

It needs scikit-image and matplotlib, which ship the portraits, and a release build of Couplet.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from matplotlib import cbook
from PIL import Image, ImageDraw, ImageFont
from skimage import data

ROOT = Path(__file__).parent.parent
WIDTH, HEIGHT = 96, 120
# The two eyes and the mouth, as x + yj.
FRAME = np.array([28 + 44j, 68 + 44j, 48 + 87j])
ZOOM = 2


def align(portrait: Image.Image, points: list[complex]) -> Image.Image:
    """Fits three points to the face frame by rotation, scale and shift."""
    fine = 4
    frame = np.stack([fine * (FRAME + 0.5 + 0.5j), np.ones(3)], axis=1)
    (turn, shift), *_ = np.linalg.lstsq(frame, np.array(points) + 0.5 + 0.5j)
    matrix = (turn.real, -turn.imag, shift.real, turn.imag, turn.real, shift.imag)
    size = (fine * WIDTH, fine * HEIGHT)
    large = portrait.transform(size, Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC)
    return large.resize((WIDTH, HEIGHT), Image.Resampling.LANCZOS)


def couplet(*arguments: str | Path) -> None:
    """Runs the release build."""
    subprocess.run([ROOT / "target/release/couplet", *arguments], check=True)


def sheet(columns: dict[str, Path], names: list[str]) -> Image.Image:
    """Each face from each folder in one row, under a caption."""
    width, height, gap, caption = ZOOM * WIDTH, ZOOM * HEIGHT, 8, 28
    cells = [(label, folder / name) for name in names for label, folder in columns.items()]
    page = Image.new("RGB", (len(cells) * (width + gap) - gap, height + caption), "white")
    for index, (label, path) in enumerate(cells):
        left = index * (width + gap)
        picture = Image.open(path).resize((width, height), Image.Resampling.NEAREST)
        page.paste(picture, (left, caption))
        place, font = (left + width / 2, caption / 2), ImageFont.load_default(17)
        ImageDraw.Draw(page).text(place, label, "black", font, "mm")
    return page


def main() -> None:
    """Writes the samples and the picture."""
    hopper = Image.open(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    collins = Image.fromarray(data.astronaut())
    faces = {
        "collins.png": align(collins, [203.5 + 101j, 246.5 + 103.5j, 224 + 145j]),
        "hopper.png": align(hopper, [222 + 191j, 305 + 188j, 265 + 277j]),
    }
    samples = ROOT / "assets/samples"
    with tempfile.TemporaryDirectory() as scratch:
        truth, small = Path(scratch, "truth"), Path(scratch, "small")
        truth.mkdir()
        for name, face in faces.items():
            face.save(truth / name)
        couplet("render", "low-res", truth, "-o", small)
        for name in faces:
            Image.open(small / name).save(samples / name, optimize=True)
        columns = {"24x30 input": samples}
        for label, model in [("bicubic", "bicubic"), ("Couplet", "photo")]:
            columns[label] = Path(scratch, model)
            couplet("apply", samples, "--model", model, "-o", columns[label])
        sheet(columns, list(faces)).save(ROOT / "docs/before-after.png", optimize=True)


if __name__ == "__main__":
    main()
