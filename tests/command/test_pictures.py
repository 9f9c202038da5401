"""Files as people really save them give the same result as clean ones."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    COPY,
    applied,
    difference,
    encoded,
    faces,
    load,
    refusal,
    report,
    run,
    save,
    tree,
)
from PIL import Image, ImageCms, ImageOps

GREY = faces(1)[0]
COLOUR = np.stack([faces(1, seed=seed)[0] for seed in range(3)], -1)
RGBA = np.dstack([COLOUR, GREY])
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        *[
            (f"a.{kind}", mode, {})
            for kind in ("png", "tif", "bmp")
            for mode in ("1", "L", "P", "RGB")
        ],
        *[(f"a.{kind}", mode, {}) for kind in ("png", "tiff") for mode in ("LA", "RGBA")],
        *[
            ("a.jpg", mode, {"progressive": on})
            for mode in ("L", "RGB", "CMYK")
            for on in (False, True)
        ],
        *[
            ("a.tif", "RGB", {"compression": kind})
            for kind in ("tiff_lzw", "tiff_adobe_deflate", "jpeg")
        ],
        ("a.tif", "CMYK", {}),
        ("a.webp", "RGB", {}),
        ("a.webp", "RGBA", {"lossless": True}),
        ("a.gif", "P", {}),
        ("a.pgm", "L", {}),
        ("a.ppm", "RGB", {}),
        ("a.pbm", "1", {}),
        ("my fâce 顔.JPEG", "RGB", {}),
        ("wrong.jpg", "RGB", {"format": "PNG"}),
    ],
)
def test_every_kind_of_file_decodes_as_pillow_decodes_it(name, mode, options):
    save(
        Path("in", name), Image.fromarray(RGBA if "A" in mode else COLOUR).convert(mode), **options
    )
    run(*COPY, "in", "-o", "out")
    found, expected = (
        Image.open(Path("out", name).with_suffix(".png")),
        Image.open(Path("in", name)),
    )
    assert ("A" in found.mode) == ("A" in mode)
    lossy = expected.format in ("JPEG", "WEBP") or "jpeg" in options.values()
    assert difference(*(np.asarray(p.convert("RGBA")) for p in (found, expected))) <= 4 * lossy


@pytest.mark.parametrize("kind", ["jpg", "png", "webp", "tiff"])
def test_every_orientation_comes_out_upright(kind):
    exif = Image.Exif()
    for orientation in range(1, 9):
        exif[274] = orientation
        save(f"in/{orientation}.{kind}", GREY, exif=exif, lossless=True)
    run(*COPY, "in", "-o", "out", "--keep-metadata")
    for orientation in range(1, 9):
        expected = ImageOps.exif_transpose(Image.open(f"in/{orientation}.{kind}")).convert("L")
        found = Image.open(f"out/{orientation}.png")
        assert found.getexif().get(274, 1) == 1
        assert difference(np.asarray(found.convert("L")), np.asarray(expected)) <= 1


@pytest.mark.parametrize("kind", ["png", "tiff", "pnm"])
def test_sixteen_bits_survive(kind):
    deep = GREY.astype("u2") * 256 + faces(1, seed=5)[0]
    save("deep.png", deep)
    assert report("apply", "deep.png", "-o", f"out.{kind}")["dropped"] == {}
    found = load(f"out.{kind}")
    assert difference(found, applied(deep[None].astype("f4") / 65535)[0] * 65535) <= 1
    assert len(np.unique(found)) > 256


@pytest.mark.parametrize(
    ("kind", "dropped"),
    [("png", []), ("webp", []), ("tiff", []), ("jpg", ["alpha"]), ("bmp", ["colour_profile"])],
)
def test_alpha_and_profile_survive_or_their_loss_is_told(kind, dropped):
    save("in.png", RGBA, icc_profile=PROFILE)
    assert list(report(*COPY, "in.png", "-o", f"out.{kind}")["dropped"]) == dropped
    found = Image.open(f"out.{kind}")
    assert "colour_profile" in dropped or found.info["icc_profile"] == PROFILE
    assert "alpha" in dropped or (np.asarray(found) == RGBA).all()


def test_losses_are_told_even_when_quiet():
    save("in/deep.png", GREY.astype("u2") * 257)
    save(
        "in/ink.jpg",
        Image.fromarray(COLOUR).convert("CMYK"),
        icc_profile=PROFILE[:16] + b"CMYK" + PROFILE[20:],
    )
    save("in/hidden.png", np.dstack([COLOUR, 0 * GREY]))
    done = run(*COPY, "in", "-o", "out", "--format", "jpg", "--quiet")
    assert done.stdout == b"" and all(
        loss in done.stderr for loss in (b"depth", b"profile", b"alpha")
    )
    assert "icc_profile" not in Image.open("out/ink.jpg").info
    assert (load("out/hidden.jpg") == 255).all()


@pytest.mark.parametrize("kind", ["gif", "png", "tiff", "bmp"])
def test_a_grey_palette_gives_a_grey_picture(kind):
    save(f"in.{kind}", Image.fromarray(GREY).convert("P"))
    run("apply", f"in.{kind}", "-o", "out.png")
    assert (load("out.png") == applied(GREY[None])[0]).all()


@pytest.mark.parametrize("kind", ["gif", "png", "tiff", "webp"])
def test_dropping_later_frames_is_told(kind):
    save(f"in/still.{kind}", COLOUR)
    save(f"in/moving.{kind}", COLOUR, save_all=True, append_images=[Image.fromarray(255 - COLOUR)])
    assert report("apply", "in", "-o", "out")["dropped"] == {"later_frames": 1}


def test_a_location_is_dropped_unless_asked_for():
    exif = Image.Exif()
    exif.get_ifd(0x8825)[27] = "SECRET PLACE"
    save("in.jpg", COLOUR, exif=exif, xmp=b"<x>SECRET PLACE</x>", comment="SECRET PLACE")
    for kind in ("jpg", "png", "webp"):
        run("apply", "in.jpg", "-o", f"plain.{kind}")
        assert b"SECRET" not in Path(f"plain.{kind}").read_bytes()
        run("apply", "in.jpg", "-o", f"kept.{kind}", "--keep-metadata")
        assert Image.open(f"kept.{kind}").getexif().get_ifd(0x8825)[27] == b"SECRET PLACE"


def test_a_jpeg_with_stray_header_bytes_is_read():
    data = encoded(COLOUR, "JPEG")
    Path("in").mkdir()
    Path("in/clean.jpg").write_bytes(data)
    Path("in/stray.jpg").write_bytes(data.replace(b"\xff\xdb", b"\0\1\2\xff\xdb", 1) + b"trailer")
    run("apply", "in", "-o", "out")
    assert tree("out")["clean.png"] == tree("out")["stray.png"]


def test_each_broken_file_fails_alone():
    save("in/good.png", GREY)
    broken = {"empty.png": b"", "text.jpg": b"no picture"}
    for kind in ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM"):
        data = encoded(COLOUR, kind)
        broken[f"cut-{kind}.png"] = data[: len(data) - len(data) // 10]
    save("progressive.jpg", COLOUR, progressive=True)
    broken["cut-progressive.jpg"] = Path("progressive.jpg").read_bytes()[:-40]
    size = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 0, 0, 0, 0)
    data = encoded(GREY)
    broken["huge.png"] = data[:12] + size + struct.pack(">I", zlib.crc32(size)) + data[33:]
    broken["\x1b[31m\n.png"] = b"x"
    for name, data in broken.items():
        Path("in", name).write_bytes(data)
    for name in ("desktop.ini", "Thumbs.db", ".DS_Store", "._good.png"):
        Path("in", name).write_bytes(b"junk")

    summary = report("apply", "in", "-o", "out", status=1)
    causes = {Path(failure["path"]).name: failure["cause"] for failure in summary["failures"]}
    assert set(causes) == set(broken) and "past the limit" in causes["huge.png"]
    assert (summary["done"], summary["skipped"], list(tree("out"))) == (1, 4, ["good.png"])


def test_any_size_from_one_pixel():
    for width, height in [(1, 1), (1, 9), (70, 2)]:
        save(f"in/{width}.{height}.png", np.full((height, width, 3), 77, "u1"))
    for model in ("bicubic", "bspline"):
        run("apply", "in", "-o", model, "--model", model)
        assert load(f"{model}/70.2.png").shape == (8, 280, 3)
        assert all((load(Path(model, name)) == 77).all() for name in tree(model))
    assert report("apply", "in", "-o", "fitted", "--size", "24x30")["done"] == 3


def test_a_wrong_size_says_what_to_do_and_size_does_it():
    wide = faces(1, (30, 48))[0]
    save("wide.png", wide)
    message = refusal("apply", "wide.png", "-o", "out.png", status=1)
    assert all(part in message for part in ("wide.png", "48x30", "24x30", "--size"))
    assert "takes aligned" in refusal("apply", "wide.png", "-o", "out.png", "--size", "10x10")

    def resized(height):
        return np.asarray(Image.fromarray(wide).resize((24, height), Image.Resampling.BICUBIC))

    fits = {
        "crop": wide[:, 12:36],
        "stretch": resized(30),
        "pad": np.pad(resized(15), ((7, 8), (0, 0))),
    }
    for fit, small in fits.items():
        found = applied(wide[None], "--size", "24x30", "--fit", fit, "--model", "bicubic")
        assert difference(found, applied(small[None], "--model", "bicubic")) <= (fit != "crop") * 3


@pytest.mark.parametrize("compression", ["raw", "jpeg"])
def test_a_ycbcr_tiff_is_read(compression):
    colour = Image.fromarray(np.dstack(list(faces(3)))).convert("YCbCr")
    save("in.tif", colour, compression=compression)
    run(*COPY, "in.tif", "-o", "out.png")
    assert (
        difference(
            load("out.png"),
            np.asarray(
                Image.open("in.tif").convert("RGB")
                if compression == "jpeg"
                else colour.convert("RGB")
            ),
        )
        <= 3
    )


def test_a_grey_float_tiff_is_read():
    save("in.tif", (faces(1)[0] / 255).astype("f4"))
    run(*COPY, "in.tif", "-o", "out.png")
    assert (load("out.png") == faces(1)[0].astype("u2") * 257).all()
