"""The detector, and aligned models on whole photos. A finder of red dots stands in for YuNet."""

import csv
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import (
    applied,
    difference,
    faces,
    load,
    points,
    refusal,
    report,
    run,
    save,
    sheet,
    tree,
)
from onnx import helper, numpy_helper

# Where a cell's landmarks lie from its corner, in cells.
KPS = [0, 0, 1, 0, 0.5, 0.5, 0.1, 1, 0.9, 1]


def red_dot_finder(path, size=640, last="kps"):
    """With YuNet's inputs and outputs. A face is 48 pixels around a red cell of the finest grid."""
    nodes, weights, outputs = [], [], []
    for stride in (8, 16, 32):
        for kind, bias in [("cls", [0]), ("obj", [1]), ("bbox", [0.5, 0.5, 1.8, 1.8]), (last, KPS)]:
            name, kernel = f"{kind}_{stride}", np.zeros((len(bias), 3, stride, stride), "f4")
            if name == "cls_8":
                kernel[0, 0], kernel[0, 2] = -1 / 255 / 64, 1 / 255 / 64
            values = {"w": kernel, "b": np.array(bias, "f4"), "s": np.array([1, -1, len(bias)])}
            weights += [numpy_helper.from_array(own, name + key) for key, own in values.items()]
            nodes += [
                helper.make_node(
                    "Conv",
                    ["input", name + "w", name + "b"],
                    [name + "c"],
                    strides=[stride] * 2,
                    kernel_shape=[stride] * 2,
                ),
                helper.make_node("Transpose", [name + "c"], [name + "t"], perm=[0, 2, 3, 1]),
                helper.make_node("Reshape", [name + "t", name + "s"], [name]),
            ]
            outputs.append(helper.make_tensor_value_info(name, 1, None))
    picture = helper.make_tensor_value_info("input", 1, [1, 3, size, size])
    graph = helper.make_graph(nodes, "dots", [picture], outputs, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)]), path)


def dotted(size, centres, radius=7):
    picture = np.full((size[1], size[0], 3), 90, "u1")
    for x, y in centres:
        picture[y - radius : y + radius, x - radius : x + radius] = (255, 0, 0)
    return picture


@pytest.mark.parametrize("size", [640, "any"])
def test_each_face_is_found_once_at_any_size(size):
    red_dot_finder("dots.onnx", size)
    # These lie all along the cuts between tiles.
    many = [(x, 30 + x * 7 % 530) for x in range(30, 2000, 67)]
    save("in/large.png", dotted((2040, 600), many))
    save("in/tiny.png", dotted((30, 40), [(12, 21)], 1))
    save("in/empty.png", faces(1)[0])
    job = ("align", "in", "-o", "out", "--detector", "dots.onnx")
    summary = report(*job)
    assert (summary["faces"], summary["without_face"], summary["faceless"]) == (
        len(many) + 1,
        1,
        ["empty.png"],
    )
    with open("out/landmarks.csv") as file:
        noses = [
            (row["file"], float(row["nose_x"]), float(row["nose_y"]))
            for row in csv.DictReader(file)
        ]
    assert difference(np.array(sorted(nose[1:] for nose in noses[:-1])), np.array(many) - 0.5) <= 4
    assert (
        noses[-1][0] == "tiny.png"
        and difference(np.array(noses[-1][1:]), np.array([11.5, 20.5])) <= 1
    )

    before = tree("out")
    again = report(*job)
    assert (again["done"], again["faces"], tree("out")) == (0, summary["faces"], before)
    assert report("align", "in", "-o", "out", "--landmarks", "out/landmarks.csv")["done"] == 0
    assert (
        report(
            "apply",
            "in/tiny.png",
            "in/empty.png",
            "-o",
            "large",
            "--detector",
            "dots.onnx",
            "--model",
            "face",
        )["faces"]
        == 1
    )


def test_the_detector_never_undoes_a_correction():
    red_dot_finder("dots.onnx")
    save("in/a.png", dotted((300, 200), [(60, 100), (200, 100)]))
    job = ("align", "in", "-o", "out", "--detector", "dots.onnx")
    assert report(*job)["faces"] == 2
    sheet("fixed.csv", [("a.png", points(0.5, 30 + 60j))])
    run("align", "in", "-o", "out", "--landmarks", "fixed.csv", "--overwrite")
    corrected = tree("out")
    save("in/b.png", dotted((300, 200), [(60, 100)]))
    assert report(*job)["done"] == 1 and set(tree("out")) == {"a.png", "b.png", "landmarks.csv"}
    assert tree("out")["a.png"] == corrected["a.png"]
    assert tree("out")["landmarks.csv"].startswith(corrected["landmarks.csv"])
    save("in/a.png", dotted((300, 200), [(90, 100)]))
    assert report(*job)["done"] == 1 and tree("out")["a.png"] != corrected["a.png"]


def test_a_file_that_is_not_yunet_is_refused():
    save("in/a.png", faces(1)[0])
    red_dot_finder("other.onnx", last="more")
    Path("cut.onnx").write_bytes(Path("other.onnx").read_bytes()[:5000])
    Path("empty.onnx").touch()
    for name in ("other.onnx", "cut.onnx", "empty.onnx", "in/a.png"):
        assert f"{name}: it is not the YuNet face detector" in refusal(
            "align", "in", "-o", "out", "--detector", name
        )
    assert "--landmarks" in refusal("align", "in", "-o", "out")
    assert not Path("out").exists()


def on_photo(picture, rows, *flags):
    save("photo.png", picture)
    sheet("faces.csv", [("photo.png", row) for row in rows])
    run(
        "apply",
        "photo.png",
        "-o",
        "made.png",
        "--landmarks",
        "faces.csv",
        "--overwrite",
        "--model",
        *flags,
    )
    return load("made.png").astype(int)


def test_a_small_face_gains_detail_and_nothing_else_changes():
    picture = np.stack([faces(1, (50, 60), seed)[0] // 2 + 64 for seed in range(4)], -1)
    alone = applied(picture[None], "--model", "photo")[0].astype(int)
    change = on_photo(picture, [points(0.2, 10 + 10j)], "face") - alone
    inside = np.s_[41:138, 41:119]
    assert change[inside].any() and abs(change[inside].mean()) < 0.1 and not change[..., 3].any()
    assert (change[..., :3] == change[..., :1]).all()
    change[inside] = 0
    assert not change.any()
    assert (on_photo(picture, [points(0.4, 3)], "face") == alone).all()
    sheet("faces.csv", [("photo.png", points(size, 3)) for size in (0.2, 0.4, 0.35)])
    assert (
        report("apply", "photo.png", "-o", "a.png", "--landmarks", "faces.csv", "--model", "face")[
            "large_faces"
        ]
        == 2
    )


def style(source, target):
    np.save("source.npy", source)
    np.save("target.npy", target)
    run(
        "train",
        "--source",
        "source.npy",
        "--target",
        "target.npy",
        "-o",
        "style",
        "--patch",
        "4x4",
        "--dim",
        16,
        "--components",
        1,
    )


def test_a_style_fades_in_and_keeps_real_detail():
    photos = faces(200) // 2
    style(photos, photos + 60)
    picture = np.random.default_rng(0).integers(50, 90, (200, 260), "u1")
    change = on_photo(picture, [points(1, 20 + 30j), points(1, 70 + 30j)], "style") - picture
    # Where the two frames overlap, the change is made once.
    assert difference(change[50:130, 40:145], np.full((80, 105), 60)) <= 2
    assert not change[:29].any() and not change[:, 167:].any()
    assert max(np.abs(np.diff(change, axis=axis)).max() for axis in (0, 1)) <= 10


def test_a_style_between_grey_and_colour():
    grey = faces(200)
    style(grey, np.stack([grey, grey // 2, 255 - grey], -1))
    face, middle = [points(0.5, 10 + 10j)], np.s_[25:55, 25:45]
    coloured = on_photo(np.full((80, 70), 100, "u1"), face, "style")
    assert (coloured[0] == 100).all() and np.abs(coloured[middle] - (100, 50, 155)).max() <= 2
    back = on_photo(np.full((80, 70, 3), (100, 50, 155), "u1"), face, "style", "--reverse")
    assert (back[0] == (100, 50, 155)).all() and np.abs(back[middle] - 100).max() <= 2


def test_the_models_own_scale_is_the_outputs():
    np.save("large.npy", faces(200, (60, 48)))
    run("train", "--target", "large.npy", "--scale", 2, "-o", "twice")
    assert on_photo(faces(1, (33, 41))[0], [points(0.15, 5)], "twice").shape == (66, 82)


def test_a_job_on_photos_follows_its_landmarks_and_refuses_what_cannot_work():
    save("in/a.png", faces(1, (40, 40))[0])
    save("in/b.png", faces(1, (40, 40))[0])
    job = ("apply", "in", "-o", "out", "--landmarks", "faces.csv", "--model")
    for shift, done in [(3, 2), (3, 0), (4, 1)]:
        sheet("faces.csv", [("a.png", points(0.2, shift))])
        assert report(*job, "face")["done"] == done
    sheet("faces.csv", [("a.png", points(0.2, 300))])
    assert "a.png: the face at (310, 9) lies outside" in refusal(*job, "face", status=1)
    assert "has no use for faces" in refusal(*job, "photo")
    assert "whole factor" in refusal(*job, "csl", "--reverse")
    assert "--size cannot go" in refusal(*job, "face", "--size", "24x30")
