"""Training networks, and applying them to pictures of any size."""

import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    applied,
    command,
    difference,
    faces,
    leftovers,
    limit_file_size,
    load,
    refusal,
    report,
    run,
    save,
    save_all,
    tree,
)
from PIL import Image, ImageCms, ImageDraw, ImageFont

TINY = ("train", "--method", "network", "--channels", 8, "--blocks", 1, "--batch", 2)


def test_pictures_of_any_size_and_colour_train_a_model_for_any_size():
    for index, shape in enumerate([(3, 3), (50, 41), (131, 77), (20, 200)] * 4):
        picture = faces(1, shape, index)[0]
        save(
            f"in/{index}.png", np.dstack([picture, picture // 2, picture]) if index % 3 else picture
        )
    trained = report(*TINY, "--target", "in", "--scale", 3, "--steps", 60, "-o", "m")
    assert trained["model"]["settings"]["degrade"] == "mixed" and trained["model"]["scale"] == 3
    assert trained["held_out"]["pictures"] == 4 and not Path("m.checkpoint").exists()
    assert applied(faces(2, (5, 9)), "--model", "m").shape == (2, 15, 27)
    bicubic, model = report("eval", "--target", "in", "--model", "m")["results"]
    assert abs(model["psnr"] - bicubic["psnr"]) < 1
    assert "one direction" in refusal("apply", "in", "-o", "out", "--model", "m", "--reverse")


def test_given_pairs_are_clean_and_aligned_ones_fix_the_size():
    save_all("large", faces(8, (16, 12)))
    run("render", "low-res", "large", "-o", "small", "--scale", 2)
    flags = ("--target", "large", "--source", "small", "--steps", 3, "-o", "m")
    model = report(*TINY, *flags, "--aligned")["model"]
    assert model["settings"]["degrade"] == "clean" and model["source"]["width"] == 6
    assert "aligned pictures of 6x8" in refusal(
        "apply", "large", "-o", "o", "--model", "m", status=1
    )
    save("small/0005.png", faces(1, (8, 5))[0])
    assert "0005.png: 5x8 becomes 12x16" in refusal(*TINY, *flags)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--rate", 1e6], "training diverged"),
        (["--rate", 0], "rate must be above 0"),
        (["--rate", "nan"], "rate must be above 0"),
        (["--steps", 0], "steps must be"),
        (["--channels", 65], "channels must be from 1 to 64"),
        (["--blocks", 0], "blocks must be from 1 to 48"),
        (["--batch", 0], "batch must be"),
        (["--scale", 1], "scale must be from 2 to 8"),
        (["--scale", 9], "scale must be from 2 to 8"),
        (["--dim", 3], "--dim is for --method csl or eigentransform alone, not network"),
    ],
)
def test_bad_settings_and_divergence_leave_the_old_model(flags, cause):
    save_all("in", faces(3, (18, 18)))
    run("train", "--target", "in", "-o", "out/m")
    before = tree("out")
    assert cause in refusal("train", "--method", "network", "--target", "in", "-o", "out/m", *flags)
    assert "--method network alone" in refusal(
        "train", "--target", "in", "-o", "out/m", "--aligned"
    )
    assert tree("out") == before


@pytest.mark.parametrize("odd", ["blank", "soft"])
def test_an_odd_held_out_picture_does_not_decide(odd):
    def blocks(count, seed):
        coarse = np.random.default_rng(seed).integers(0, 256, (count, 5, 5), "u1")
        return coarse.repeat(4, 1).repeat(4, 2)

    pictures = blocks(14, 0)
    pictures[1] = 128 if odd == "blank" else np.add.outer(np.arange(20), np.arange(20)) * 5
    save_all("in", pictures)
    save_all("test", blocks(5, 1))
    run(*TINY, "--target", "in", "--scale", 2, "--steps", 400, "--degrade", "clean", "-o", "m")
    bicubic, model = report("eval", "--target", "test", "--model", "m")["results"]
    assert model["psnr"] > bicubic["psnr"] + 1


def test_a_signal_stops_training_and_the_same_command_goes_on():
    save_all("in", faces(5, (16, 16)))
    flags = (*TINY, "--target", "in", "--steps", 4000, "--threads", 1)
    run(*flags, "-o", "whole")
    process = subprocess.Popen(command(*flags, "-o", "m"), stdout=subprocess.PIPE)
    while process.poll() is None and not Path("m.checkpoint").exists():
        time.sleep(0.001)
    time.sleep(0.1)
    process.send_signal(signal.SIGTERM)
    assert b"run it again" in process.communicate()[0] and process.returncode == 143
    assert not Path("m").exists()

    assert "other pictures or settings" in refusal(*flags, "-o", "m", "--seed", 1)
    kept = Path("m.checkpoint").read_bytes()
    Path("m.checkpoint").write_bytes(kept[:-1] + bytes([kept[-1] ^ 1]))
    assert "damaged" in refusal(*flags, "-o", "m")
    Path("m.checkpoint").write_bytes(kept)
    assert b"going on from step" in run(*flags, "-o", "m").stderr
    assert Path("m").read_bytes() == Path("whole").read_bytes()
    assert not Path("m.checkpoint").exists()


def test_odd_targets_are_cut_only_if_their_sources_were():
    save_all("large", faces(3, (43, 39)))
    run("render", "low-res", "large", "-o", "cut")
    flags = ("--target", "large", "--source")
    run(*TINY, *flags, "cut", "--steps", 1, "-o", "m")
    assert report("eval", *flags, "cut") == report("eval", "--target", "large")
    for path in Path("large").iterdir():
        save(Path("stretched", path.name), Image.open(path).resize((9, 10)))
    assert "9x10 becomes 39x43" in refusal(*TINY, *flags, "stretched", "-o", "m")


@pytest.mark.parametrize("flags", [["photo"], ["bicubic"], ["bicubic", "--size", "9x9"]])
def test_the_colour_of_blanked_pixels_leaves_no_fringe(flags):
    sprite = np.zeros((1, 12, 12, 4), "u1")
    sprite[..., 1] = 255
    sprite[0, 3:8, 4:9] = (250, 200, 10, 255)
    result = applied(sprite, "--model", *flags)
    assert (result[result[..., 3] > 0][:, :3] == (250, 200, 10)).all() and result[0, 0, 0, 3] == 0


def test_photo_beats_bicubic_on_print():
    page = Image.new("L", (160, 96), 255)
    pen = ImageDraw.Draw(page)
    pen.text((4, 4), "Couplet 48", 0, ImageFont.load_default(30))
    pen.ellipse((10, 45, 150, 90), outline=0, width=3)
    save("in/page.png", page)
    bicubic, photo = report("eval", "--target", "in")["results"]
    assert photo["model"] == "photo" and photo["psnr"] > bicubic["psnr"] + 1


def test_colour_and_alpha_have_no_seams():
    picture = np.dstack(list(faces(4, (3, 400))))
    whole, part = (applied(p[None], "--model", "photo")[0] for p in (picture, picture[:, 100:300]))
    assert difference(whole[:, 4 * 120 : 4 * 280], part[:, 4 * 20 : 4 * 180]) <= 1


@pytest.mark.parametrize(("suffix", "depth"), [("png", "u1"), ("png", "u2"), ("tiff", "u1")])
def test_a_large_output_goes_straight_to_its_file(suffix, depth):
    wide = depth == "u2"
    picture = (
        faces(1, (740, 720))[0].astype(depth) * 257
        if wide
        else np.dstack(list(faces(3, (600, 600))))
    )
    profile = None if wide else ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    save("in.png", picture, icc_profile=profile)
    job = ("apply", "in.png", "-o", f"out/large.{suffix}", "--model", "bicubic")

    assert "too large" in report(*job, preexec_fn=limit_file_size, status=2)["error"]["cause"]
    assert tree("out") == {} and not leftovers("out")
    assert [report(*job)["done"] for _ in range(2)] == [1, 0]
    assert (load(job[3]) == applied(picture[None], "--model", "bicubic")[0]).all()
    assert Image.open(job[3]).info.get("icc_profile") == profile
