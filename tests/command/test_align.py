"""Aligning faces by landmarks, and the sheets that hold them."""

import csv
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    HEADER,
    command,
    difference,
    faces,
    load,
    points,
    read_tar,
    refusal,
    report,
    run,
    save,
    sheet,
    tree,
    write_tar,
)
from PIL import Image


def pattern(x, y):
    return 128 + 60 * np.sin(x / 7) + 50 * np.cos(y / 9 + x / 20)


def photo(turn, shift, size=(260, 300)):
    """A picture whose face is `pattern` in the frame."""
    y, x = np.mgrid[: size[1], : size[0]]
    place = (x + 1j * y - shift) / turn
    return pattern(place.real, place.imag).round().astype("u1")


FRAME = pattern(*np.mgrid[:120, :96][::-1])


def align(*flags, out="out", **options):
    return report("align", "in", "-o", out, "--landmarks", "faces.csv", *flags, **options)


@pytest.mark.parametrize(
    ("turn", "shift"),
    [(1, 30 + 40j), (1.5 + 0.4j, 70 + 20j), (0.7 - 0.2j, 9 + 50j), (-1.3, 200 + 250j)],
)
def test_a_face_is_fitted_to_the_frame(turn, shift):
    save("in/a.png", photo(turn, shift))
    sheet("faces.csv", [("a.png", points(turn, shift))])
    assert align()["faces"] == 1
    assert difference(load("out/a.png"), FRAME) <= 1.5

    # The subject's left and right give the same face, and so does the sheet that was written.
    sheet("faces.csv", [("a.png", points(turn, shift)[[1, 0, 2, 4, 3]])])
    align(out="swapped")
    run("align", "in", "-o", "again", "--landmarks", "out/landmarks.csv")
    assert tree("out") == tree("swapped") == tree("again")

    align("--size", "240x240", out="large")
    y, x = (np.mgrid[:240, :240] - 119.5) / 2
    assert difference(load("large/a.png")[:, 24:-24], pattern(x + 47.5, y + 59.5)[:, 24:-24]) <= 2


def test_shrinking_does_not_alias_and_keeps_depth_and_alpha():
    stripes = np.zeros((600, 500), "u2")
    stripes[:, ::3] = 60000
    save("in/a.png", stripes)
    save("in/b.png", np.full((9, 9, 4), (10, 20, 30, 40), "u1"))
    sheet("faces.csv", [("a.png", points(4 + 0.3j, 70 + 20j)), ("b.png", points(0.1, -1 - 2j))])
    align()
    assert (
        load("out/a.png").dtype == "u2"
        and difference(load("out/a.png"), np.full((120, 96), 20000)) < 400
    )
    assert (load("out/b.png") == (10, 20, 30, 40)).all()


def test_coordinates_are_those_of_the_upright_picture():
    exif = Image.Exif()
    exif[274] = 6
    save("in/a.png", np.rot90(photo(1, 30 + 40j)), exif=exif)
    sheet("faces.csv", [("a.png", points(1, 30 + 40j)[:2])])
    align()
    assert difference(load("out/a.png"), FRAME) <= 1


ROW = "a b.png,58.5,84,98.5,84,78,100,63,127.25,93,127.25"
CELEBA = "lefteye_x lefteye_y righteye_x righteye_y nose_x nose_y"
CELEBA += " leftmouth_x leftmouth_y rightmouth_x rightmouth_y"
CLEAN = f"{HEADER}\n{ROW}\n"
SHEETS = {
    "german": CLEAN.replace(",", ";")
    .replace(".5", ",5")
    .replace(".25", ",25")
    .replace("\n", "\r\n"),
    "bom": "\ufeff" + CLEAN,
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "titled": f'sep=,\n"Our faces, 2024",,\n,,,\n\n'
    f"{HEADER.upper().replace('_', ' ')}\n,,,,,,,,,,\n{ROW},,\n\n",
    "reordered": "\n".join(
        ",".join([extra, *line.split(",")[::-1]])
        for extra, line in [("score", HEADER), ("0.9", ROW)]
    ),
    "kaggle": f"image_id,{CELEBA.replace(' ', ',')}\n{ROW.replace('.png', '.JPG')}",
    "spaced": CLEAN.replace(",", " , ").replace("a b", ".\\in\\A B"),
    "joined": CLEAN + CLEAN,
    "numpy": "# " + CLEAN.replace(",", " ").replace("a b.png", '"a b.png"'),
    "r": " ".join(f'"{name}"' for name in HEADER.split(","))
    + "\n"
    + ROW.replace(",", "  ").replace("a b.png", '"a b.png"'),
}


@pytest.mark.parametrize("kind", SHEETS)
def test_a_sheet_as_people_save_it_gives_the_same_face(kind):
    save("in/a b.png", photo(1, 30 + 40j))
    for out, text in [("clean", CLEAN), ("out", SHEETS[kind])]:
        Path("faces.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        assert align(out=out)["faces"] == 1
    assert tree("out") == tree("clean")


def test_celebas_list_as_it_is_published():
    save("in/000001.png", photo(1, 30 + 40j))
    rows = (
        "000001.jpg 58  84  98  84   78  100   63  127   93  127\n000002.jpg 1 1 9 1 5 5 2 9 8 9\n"
    )
    Path("faces.csv").write_text(f"2\n{CELEBA}\n{rows}", newline="\r\n")
    done = run("align", "in", "-o", "out", "--landmarks", "faces.csv")
    assert (
        b'1 of its 2 rows name no picture among the inputs, such as "000002.jpg" on line 4'
        in done.stderr
    )
    assert difference(load("out/000001.png"), FRAME) <= 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "no header"),
        (ROW.encode(), "no header"),
        (HEADER.encode(), "no landmarks"),
        (
            CLEAN.replace("right_eye_y", "y").encode(),
            "line 1: the header has no column right_eye_y",
        ),
        (CLEAN.replace("nose_y", "nose_x").encode(), "nose_x twice"),
        (CLEAN.replace("file", "who").encode(), "no column file"),
        (CLEAN.replace("a b", "é").encode("cp1252"), "not UTF-8"),
        (CLEAN.replace("a b", "other").encode(), "no face was found"),
    ],
)
def test_a_sheet_that_cannot_be_used_is_refused(text, cause):
    save("in/a b.png", photo(1, 0))
    Path("faces.csv").write_bytes(text)
    assert cause in refusal("align", "in", "-o", "out", "--landmarks", "faces.csv")
    assert tree("out") == {}


def test_a_bad_row_fails_its_own_picture_alone():
    rows = {
        "good": ("58,84,98,84", None),
        "edge": ("-9,3,31,3", None),
        "same": ("58,84,58,84", "line 5: the eyes coincide"),
        "swapped": ("98,84,58,84", "swapped or the face is upside down"),
        "nan": ("58,NaN,98,84", 'line 7: left_eye_y: "NaN" is not a number'),
        "outside": ("580,840,980,840", "lies outside the picture, which is 260x300"),
        "short": ("58,84,98", "right_eye_y: it is empty"),
        "thousands": ('58,84,"1,098",84', "mark its thousands"),
        "unfound": ("-1,-1,98,84", "stands for one that was not found"),
        "far": ("58,84,60,84,,,60,184,90,184", "over 20 times as far"),
        "flat": ("58,84,98,84,,,60,84,90,84", "in line with the eyes"),
        "long": ("58,5,84,0,98,5,84,0,1,1,1,1", "more cells than the header"),
    }
    for name in [*rows, "none"]:
        save(f"in/{name}.png", photo(1, 30 + 40j))
    lines = [
        HEADER,
        "",
        *(f"{name}.png,{row}" for name, (row, _) in rows.items()),
        "gone.png,1,1,9,1",
    ]
    Path("faces.csv").write_text("\r\n".join(lines), newline="")
    summary = align(status=1)
    assert (summary["faces"], summary["faceless"], summary["unused_rows"]) == (2, ["none.png"], 1)
    failures = {Path(failure["path"]).stem: failure["cause"] for failure in summary["failures"]}
    assert (
        all(cause in failures.pop(name) for name, (_, cause) in rows.items() if cause)
        and not failures
    )
    assert set(tree("out")) == {"good.png", "edge.png", "landmarks.csv"}


def test_rows_go_to_the_picture_that_they_name():
    names = ["a.png", "sub/a.png", "other/a.png", "b.png", "b.bmp", "c.png", "=1+1.png"]
    for name in names:
        save(f"in/{name}", photo(1, 0))
    listed = ["a.png", "sub/a.png", "b.bmp", "c.png", "=1+1.png", "C.png"]
    sheet("faces.csv", [(name, points(1, index)) for index, name in enumerate(listed)])
    assert align()["faceless"] == ["b.png", "other/a.png"]
    with open("out/landmarks.csv") as file:
        written = {row["file"]: float(row["left_eye_x"]) - 28 for row in csv.DictReader(file)}
    assert written == {name.replace("=", "'="): index for index, name in enumerate(listed[:-1])}
    run("align", "in", "-o", "again", "--landmarks", "out/landmarks.csv")
    assert tree("again") == tree("out")


@pytest.mark.parametrize("cell", ["0", "-1", "NA", "nan"])
def test_points_that_were_not_found_are_left_out(cell):
    save("in/a.png", photo(1, 30 + 40j))
    Path("faces.csv").write_text(f"{HEADER}\na.png,58,84,98,84{f',{cell}' * 6}\n")
    align()
    assert difference(load("out/a.png"), FRAME) <= 1


def test_accents_and_a_folder_in_one_of_its_name():
    for name in ["Jose\u0301.png", "a.png", "in/a.png"]:
        save(f"in/{name}", photo(1, 0))
    sheet("faces.csv", [("Jos\u00e9.png", points(1, 0)), ("in/a.png", points(1, 0))])
    summary = align()
    assert (summary["faces"], summary["faceless"], summary["unused_rows"]) == (2, ["a.png"], 0)
    assert b"skipped" not in run("eval", "--target", "out", "--model", "bicubic").stderr


@pytest.mark.parametrize(
    "how", [("--landmarks", "out/landmarks.csv"), ("--landmarks", "faces.csv", "--overwrite")]
)
def test_a_face_whose_row_is_deleted_goes_unless_it_was_edited(how):
    rows = dict(group())
    align()
    save("out/5.2.png", FRAME.astype("u1"))
    before = tree("out")
    sheet("faces.csv", [(name, rows[name]) for name in ("2.png", "5.png")])
    warnings = run("align", "in", "-o", "out", "--landmarks", "faces.csv").stderr
    assert b"2.2.png is no longer among" in warnings and set(tree("out")) == set(before)
    assert b"removed" in run("align", "in", "-o", "out", *how).stderr
    after = tree("out")
    assert set(before) - set(after) == {"2.2.png"} and after["2.png"] == before["2.2.png"]
    assert after["5.2.png"] == before["5.2.png"] and b"8.png" in after["landmarks.csv"]


def group(count=9):
    for index, picture in enumerate(faces(count, (60, 80))):
        save(f"in/{index}.png", picture)
    rows = [
        (f"{index}.png", points(0.4, 20 * face))
        for index in range(count)
        for face in range(index % 3)
    ]
    sheet("faces.csv", rows)
    return rows


def test_it_resumes_and_shards_share_one_sheet():
    rows = group()
    assert align()["done"] == 9 and {"1.png", "2.png", "2.2.png"} <= set(tree("out"))
    job = ("align", "in", "-o", "shared", "--landmarks", "faces.csv", "--quiet")
    shards = [subprocess.Popen(command(*job, "--shard", f"{index}/3")) for index in range(3)]
    assert [shard.wait() for shard in shards] == [0, 0, 0] and tree("shared") == tree("out")

    Path("out/5.2.png").unlink()
    Path("out/landmarks.csv").unlink()
    summary = align()
    assert (summary["done"], summary["already_done"], summary["faces"]) == (1, 8, 9)
    assert tree("out") == tree("shared")

    sheet("faces.csv", [(rows[0][0], points(0.4, 7)), *rows[1:]])
    assert align()["done"] == 1
    align(out="fresh")
    assert tree("out") == tree("fresh") != tree("shared")


def test_a_sheet_that_was_edited_is_never_lost():
    group()
    align()
    edited = Path("out/landmarks.csv").read_text().replace("11.2", "12.5", 1)
    Path("out/landmarks.csv").write_text(edited)
    assert "--overwrite" in align(status=1)["failures"][0]["cause"]
    assert (
        report("align", "in", "-o", "out", "--landmarks", "out/landmarks.csv", "--overwrite")[
            "done"
        ]
        == 1
    )
    assert Path("out/landmarks.csv").read_text() == edited
    align("--overwrite")
    assert Path("out/landmarks.csv").read_text() != edited


def test_a_second_face_never_takes_another_pictures_name():
    rows = group(3)
    save("in/2.2.png", faces(1, (60, 80))[0])
    sheet("faces.csv", [*rows, ("2.2.png", points(0.4, 3))])
    assert "also gives the output 2.2.png" in align("--overwrite", status=1)["failures"][0]["cause"]


def test_stacks_tars_and_single_pictures_as_outputs():
    group(3)
    align()
    expected = [load(f"out/{name}.png") for name in ("1", "2", "2.2")]
    align(out="faces.npy")
    assert (np.load("faces.npy") == expected).all()
    assert Path("faces.landmarks.csv").read_bytes() == Path("out/landmarks.csv").read_bytes()
    assert align(out="faces.npy")["already_done"] == 1
    run("align", "in/2.png", "-o", "one.png", "--landmarks", "faces.csv")
    assert (load("one.2.png") == expected[2]).all()

    members = [
        (f"{n}.{kind}", Path(f"in/{n}.png").read_bytes())
        for n in range(3)
        for kind in ("png", "txt")
    ]
    write_tar("in.tar", members)
    for out, landmarks in [("tars", "faces.csv"), ("again", "tars/landmarks.csv")]:
        run("align", "in.tar", "-o", out, "--landmarks", landmarks)
    made = read_tar(Path("tars/in.tar").read_bytes())
    assert [name for name, _ in made] == ["1.png", "1.txt", "2.png", "2.2.png", "2.txt"]
    assert made[3][1] == Path("out/2.2.png").read_bytes() and tree("again") == tree("tars")
