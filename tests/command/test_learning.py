"""train, eval, render, info and devices."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    COUPLET,
    ROOT,
    applied,
    difference,
    faces,
    load,
    refusal,
    report,
    run,
    save,
    save_all,
    tree,
)
from PIL import Image

LARGE = (32, 24)


def test_the_readme_command_enlarges_the_samples():
    readme = [COUPLET, "apply", ROOT / "assets/samples", "-o", "out", "--json"]
    summary = json.loads(subprocess.run(readme, check=True, capture_output=True).stdout)
    assert (summary["done"], summary["model"]) == (2, "photo")
    assert summary["device"].startswith("cpu")
    assert load("out/collins.png").shape == (120, 96, 3)


def test_training_scoring_and_both_directions():
    save_all("train", faces(300, LARGE))
    save_all("test", faces(20, LARGE, seed=1))
    trained = report("train", "--target", "train", "--scale", 2, "-o", "deep/m.safetensors")
    assert trained["model"] == report("info", "deep/m.safetensors")
    assert trained["model"]["source"] == {"width": 12, "height": 16, "channels": 1}

    scored = report("eval", "--target", "test", "--model", "deep/m.safetensors")
    bicubic, model = scored["results"]
    assert scored["pictures"] == 20 and bicubic["model"] == "bicubic"
    assert model["psnr"] > bicubic["psnr"]

    run("render", "low-res", "test", "-o", "small", "--scale", 2)
    assert scored == report(
        "eval", "--target", "test", "--source", "small", "--model", "deep/m.safetensors"
    )
    run("apply", "test", "-o", "back", "--model", "deep/m.safetensors", "--reverse")
    assert difference(load("back/0003.png"), load("small/0003.png")) < 8


def test_scores_follow_their_definitions():
    truth = faces(3, LARGE)
    given = (truth + np.random.default_rng(1).normal(0, 9, truth.shape)).clip(0, 255).astype("u1")
    save_all("truth", truth)
    save_all("given", given)
    flags = ("eval", "--target", "truth", "--source", "given", "--model", "bicubic")
    (found,) = report(*flags, "--border", 2)["results"]

    a, b = (pictures[:, 2:-2, 2:-2] / 255 for pictures in (given, truth))
    window = np.exp(-(np.arange(-5, 6) ** 2) / 4.5)
    window = np.outer(window, window) / window.sum() ** 2

    def blur(x):
        return (np.lib.stride_tricks.sliding_window_view(x, (11, 11), (1, 2)) * window).sum((3, 4))

    ma, mb = blur(a), blur(b)
    top = (2 * ma * mb + 1e-4) * (2 * (blur(a * b) - ma * mb) + 9e-4)
    bottom = (ma**2 + mb**2 + 1e-4) * (blur(a * a) - ma**2 + blur(b * b) - mb**2 + 9e-4)
    mse = ((a - b) ** 2).mean((1, 2))
    expected = [-10 * np.log10(mse).mean(), (top / bottom).mean(), mse.mean()]
    assert [found["psnr"], found["ssim"], found["mse"]] == pytest.approx(expected, rel=1e-9)

    (studio,) = report(*flags, "--border", 2, "--luma", "studio")["results"]
    assert studio["psnr"] - found["psnr"] == pytest.approx(20 * np.log10(255 / 219))
    (same,) = report("eval", "--target", "truth", "--source", "truth", "--model", "bicubic")[
        "results"
    ]
    assert (same["psnr"], same["mse"]) == (100, 0)
    assert "leaves nothing" in refusal(*flags, "--border", 12)


def test_colour_is_luma_through_the_model_and_bicubic_chroma():
    colour = np.stack([faces(2, seed=seed) // 2 + 60 for seed in range(4)], -1)
    # Either way of rounding a tie would be right.
    colour[colour[..., :3] @ [299, 587, 114] % 1000 == 500] = 100
    luma = (colour[..., :3] @ [0.299, 0.587, 0.114]).round().astype("u1")
    around = applied(colour.astype("f4") / 255, "--model", "bicubic") * 255
    detail = applied(luma) - applied(luma.astype("f4") / 255, "--model", "bicubic") * 255
    around[..., :3] += detail[..., None]
    assert difference(applied(colour), around) <= 1.01
    grey = faces(2)
    assert (applied(np.stack([grey] * 3, -1)) == applied(grey)[..., None]).all()


def test_a_style_model_has_each_sides_channels():
    grey = faces(200, (12, 12))
    tinted = np.stack([grey, 255 - grey, grey // 2], -1)
    np.save("grey.npy", grey)
    np.save("tinted.npy", tinted)
    run("train", "--source", "grey.npy", "--target", "tinted.npy", "-o", "m", "--dim", 16)
    assert difference(applied(grey, "--model", "m"), tinted) <= 2
    assert difference(applied(tinted, "--model", "m", "--reverse"), grey) <= 2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--dim", 0], "dim must be from 1 to 16"),
        (["--dim", 17], "dim must be from 1 to 16"),
        (["--components", 0], "components must be from 1 to 6"),
        (["--components", 7], "there are 6 pairs"),
        (["--patch", "7x4"], "does not fit"),
        (["--patch", "0x4"], "does not fit"),
        (["--patch", "99999999999x99999999999"], "does not fit"),
        (["--grid", "1x1"], "leaves gaps"),
        (["--grid", "999x2"], "1 to 255"),
        (["--grid", "255x255", "--patch", "6x8", "--dim", 48], "past the limit"),
        (["--scale", 0], "the scale must be from 1"),
        (["--scale", 30], "too small"),
        (["--device", "gpu:99"], "no "),
    ],
)
def test_bad_settings_are_named_and_the_old_model_stays(flags, cause):
    save_all("train", faces(6, LARGE))
    run("train", "--target", "train", "-o", "out/m")
    before = tree("out")
    assert cause in refusal("train", "--target", "train", "-o", "out/m", *flags)
    assert tree("out") == before


def test_bad_training_sets_are_named():
    save_all("large", faces(4, LARGE))
    save_all("small", faces(3, (8, 6)))
    paired = ("--target", "large", "--source", "small")
    for verb in (["train", "-o", "m"], ["eval"]):
        assert "0003.png: it has no partner among the sources" in refusal(*verb, *paired)
    save("small/0003.png", faces(1, (8, 6))[0])
    save("small/0003.bmp", faces(1, (8, 6))[0])
    assert "ambiguous" in refusal("train", "-o", "m", *paired)

    assert "is an input" in refusal(
        "train", "--target", "large", "-o", "large/0001.png", "--overwrite"
    )
    Path("notes.txt").write_text("mine")
    assert "--overwrite" in refusal("train", "--target", "large", "-o", "notes.txt")

    save("large/odd.png", faces(1, (33, 24))[0])
    assert "odd.png: it is 24x33, but 0000.png is 24x32" in refusal(
        "train", "--target", "large", "-o", "m"
    )
    Path("large/odd.png").write_bytes(b"")
    assert "odd.png: the file is empty" in refusal("train", "--target", "large", "-o", "m")
    Path("none").mkdir()
    assert "no pictures" in refusal("train", "--target", "none", "-o", "m")
    assert not Path("m").exists()


def test_training_reads_untidy_files_as_clean_ones():
    pictures = faces(12, LARGE)
    save_all("clean", pictures)
    save_all("untidy", pictures)
    save("untidy/0001.png", np.stack([pictures[1]] * 3, -1))
    save("untidy/0002.png", pictures[2].astype("u2") * 257)
    exif = Image.Exif()
    exif[274] = 6
    save("untidy/0003.png", np.rot90(pictures[3]), exif=exif)
    Path("untidy/desktop.ini").write_text("[x]")
    for folder in ("clean", "untidy"):
        run("train", "--target", folder, "-o", f"{folder}.model")
    assert Path("clean.model").read_bytes() == Path("untidy.model").read_bytes()


def test_a_missing_gpu_is_an_error_with_a_hint():
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    save("in.png", faces(1)[0])
    assert "help:" in refusal("apply", "in.png", "-o", "out.png", "--device", "gpu", env=hidden)
    assert not Path("out.png").exists()
    devices = report("devices", env=hidden)
    assert devices["gpus"] == [] and devices["no_gpu"]["help"]
