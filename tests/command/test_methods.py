"""Styles, 2DDCM and the rivals."""

import subprocess
import sys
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
)

TINY = ("--method", "network", "--channels", 16, "--blocks", 1, "--steps", 30)


def rendered(style, pictures):
    np.save("given.npy", pictures)
    run("render", style, "given.npy", "-o", "made.npy", "--overwrite")
    return np.load("made.npy")


def test_a_halftone_keeps_the_mean_tone():
    tones = np.arange(256, dtype="u1")[:, None, None].repeat(8, 1).repeat(12, 2)
    dots = rendered("halftone", tones)
    assert difference(dots.mean((1, 2)), tones[:, 0, 0]) < 0.01
    assert np.isin(dots, (0, 255)).mean((1, 2)).min() >= 7 / 8


def test_a_poster_has_five_tones_and_ink_on_the_dark_side_of_an_edge():
    tones = np.arange(256, dtype="u1")[:, None, None].repeat(3, 2)
    assert set(rendered("poster-edge", tones).ravel()) == {0, 64, 128, 191, 255}
    edge = np.array([[[120] * 5 + [200] * 5] * 2], "u1")
    assert rendered("poster-edge", edge)[0, 0].tolist() == [128] * 3 + [0, 0] + [191] * 5


@pytest.mark.parametrize("style", ["poster-edge", "halftone"])
def test_a_style_keeps_depth_and_alpha_and_is_a_job(style):
    pictures = np.stack([faces(2, (7, 9), seed) for seed in range(4)], -1)
    made = rendered(style, pictures)
    assert (made[..., 3] == pictures[..., 3]).all() and (made != pictures).any()
    deep = rendered(style, pictures.astype("u2") * 257)
    assert deep.dtype == "u2" and np.median(np.abs(deep / 257 - made)) < 0.6
    save_all("in", pictures)
    assert [report("render", style, "in", "-o", "out")["done"] for _ in range(2)] == [2, 0]
    assert (load("out/0001.png") == made[1]).all()
    other = "halftone" if style == "poster-edge" else "poster-edge"
    assert "other options" in refusal("render", other, "in", "-o", "out", status=1)
    assert "low-res alone" in refusal("render", style, "in", "-o", "out", "--scale", 2)


def test_with_no_flags_the_data_decides_d():
    photos = faces(150, (48, 48))
    noisy = photos + np.random.default_rng(1).normal(0, 60, photos.shape)
    np.save("photos.npy", photos)
    np.save("rendered.npy", 255 - photos)
    np.save("loose.npy", noisy.clip(0, 255).astype("u1"))
    exact, loose = (
        report("train", "--source", "photos.npy", "--target", f"{name}.npy", "-o", name)
        for name in ("rendered", "loose")
    )
    assert exact["model"]["settings"]["dim"] == 16 and loose["model"]["settings"]["dim"] <= 4
    new = faces(3, (48, 48), 1)
    assert difference(applied(new, "--model", "rendered"), 255 - new) <= 1
    given = report(
        "train", "--source", "photos.npy", "--target", "loose.npy", "-o", "m", "--dim", 50
    )
    assert given["model"]["settings"]["dim"] == 50


@pytest.mark.parametrize(
    "flags",
    [
        TINY,
        (*TINY, "--aligned"),
        ("--method", "2ddcm"),
        ("--method", "eigentransform"),
        ("--method", "liu"),
    ],
)
def test_colour_on_one_side_and_grey_on_the_other(flags):
    grey = faces(200, (9, 10))
    tinted = np.stack([grey, grey, 255 - grey], -1)
    np.save("grey.npy", grey)
    np.save("tinted.npy", tinted)
    run("train", "--source", "tinted.npy", "--target", "grey.npy", "-o", "m", *flags)
    assert np.abs(applied(tinted, "--model", "m").astype(int) - grey).mean() < 2.5
    if "network" in flags:
        assert np.abs(applied(grey, "--model", "m", "--reverse").astype(int) - tinted).mean() < 2.5
    else:
        assert "one direction only" in refusal(
            "apply", "grey.npy", "-o", "o.npy", "--model", "m", "--reverse"
        )
        assert "one direction only" in refusal(
            "eval", "--target", "grey.npy", "--model", "m", "--reverse"
        )


def test_a_network_learns_a_style_from_pairs_of_many_sizes():
    for index, shape in enumerate([(3, 3), (50, 41), (131, 177)]):
        picture = faces(1, shape, index)[0]
        save(f"in/{index}.png", np.dstack([picture, picture // 2, picture]) if index else picture)
    run("render", "halftone", "in", "-o", "dots")
    pairs = ("train", "--source", "in", "--target", "dots", "-o", "m", *TINY)
    assert report(*pairs)["model"]["reversible"]
    assert applied(faces(2, (5, 9)), "--model", "m").shape == (2, 5, 9, 3)
    assert "for enlarging" in refusal(*pairs, "--degrade", "mixed")
    save("dots/1.png", faces(1, (50, 40))[0])
    assert "1.png: it is 40x50 and its source is 41x50" in refusal(*pairs)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["2ddcm", "--dim", 3], "--dim is for --method csl or eigentransform alone, not 2ddcm"),
        (["liu", "--grid", "2x2"], "--grid is for"),
        (["baker", "--aligned"], "--aligned is for"),
        (["eigentransform", "--softness", 1], "--softness is for"),
        (["network", "--transform", "cbt"], "--transform is for"),
        (["2ddcm", "--grid", "0x2"], "grid must be from 1x1 to 12x16"),
        (["eigentransform", "--dim", 5], "dim must be from 1 to 4"),
        (["liu", "--softness", "nan"], "softness must be"),
        (["baker", "--softness", 0], "softness must be"),
        (["baker", "--scale", 1], "enlarges by a whole factor"),
    ],
)
def test_bad_settings_are_named(flags, cause):
    save_all("in", faces(5, (16, 12)))
    assert cause in refusal("train", "--target", "in", "-o", "m", "--method", *flags)
    assert not Path("m").exists()


@pytest.mark.parametrize("method", ["2ddcm", "eigentransform", "baker", "liu"])
def test_pictures_past_a_methods_limit_are_refused(method):
    np.save("in.npy", np.zeros((2, 1600, 1600), "u1"))
    cause = refusal("train", "--target", "in.npy", "-o", "m", "--method", method)
    assert "too large for this method" in cause or "at most 4096 pixels" in cause


def test_the_papers_ablations_change_what_they_should():
    np.save("photos.npy", faces(300, (16, 16)))
    run("render", "poster-edge", "photos.npy", "-o", "posters.npy")
    pairs = (
        "train",
        "--source",
        "photos.npy",
        "--target",
        "posters.npy",
        "--patch",
        "8x8",
        "--dim",
        12,
        "--components",
        1,
    )
    photos, errors = np.load("photos.npy"), {}
    for name, flags in {
        "cbt": [],
        "regression": ["--transform", "regression"],
        "pca": ["--subspaces", "pca"],
    }.items():
        run(*pairs, "-o", name, *flags)
        there = applied(photos, "--model", name)
        back = applied(there, "--model", name, "--reverse")
        errors[name] = (
            np.var(there - np.load("posters.npy").astype(float)),
            np.var(back - photos.astype(float)),
        )
    assert errors["regression"][0] < errors["cbt"][0] < errors["pca"][0]
    assert errors["cbt"][1] < errors["regression"][1]


def test_the_experiments_run_on_one_folder():
    save_all("faces", faces(40, (16, 16)))
    script = [sys.executable, ROOT / "benches/experiments.py", "faces", "out", "--scale", "2"]
    subprocess.run([*script, "--couplet", COUPLET, "--device", "cpu"], check=True)
    tables = Path("out/tables.md").read_text()
    assert tables.count("## ") == 5 and tables.count("| halftone | ") == 6
    assert "2DDCM, global stage" in Path("out/report/scores.csv").read_text()
    assert load("out/plots.png").std() > 0
