"""Stacks, tars and pipes."""

import io
import os
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
import webdataset
from helpers import (
    applied,
    command,
    difference,
    encoded,
    faces,
    leftovers,
    load,
    read_tar,
    refusal,
    report,
    run,
    save,
    save_all,
    tree,
    write_tar,
)

FACES = faces(150)


def frames(pictures):
    return b"".join(encoded(picture, "PPM") for picture in pictures)


def members(pictures):
    return [(f"{index:04}.png", encoded(picture)) for index, picture in enumerate(pictures)]


@pytest.mark.parametrize("threads", [1, 3])
def test_every_input_gives_the_same_pixels_in_every_output(threads):
    expected = applied(FACES, "--threads", 2)
    save_all("folder", FACES)
    write_tar("in.tar", members(FACES))
    piped = {"frames": frames(FACES), "tar": Path("in.tar").read_bytes()}
    for index, given in enumerate(["folder", "in.tar", "given.npy", *piped]):
        flags = ["apply", "-" if given in piped else given, "--threads", threads, "-o"]
        for output in (f"{index}.npy", f"{index}.tar", f"{index}"):
            assert report(*flags, output, input=piped.get(given))["done"] == len(FACES)
        assert (np.load(f"{index}.npy") == expected).all()
        files = sorted(tree(f"{index}").items())
        tar = Path(f"{index}.tar").read_bytes()
        assert files == ([(files[0][0], tar)] if "tar" in given else read_tar(tar))
        assert (np.stack([load(io.BytesIO(data)) for _, data in read_tar(tar)]) == expected).all()
        done = run(*flags, "-", "--json", input=piped.get(given))
        assert done.stdout == (frames(expected) if given in ("frames", "given.npy") else tar)
        assert b'"done":150' in done.stderr


def test_one_picture_can_be_piped_in():
    run("apply", "-", "-o", "out.png", input=encoded(FACES[0]))
    assert (load("out.png") == applied(FACES[:1])[0]).all()
    assert "several" in refusal("apply", "-", "-o", "two.png", input=frames(FACES[:2]))


def test_stacks_of_every_type_and_order():
    colour = np.stack([FACES[:3], FACES[3:6], FACES[6:9]], -1)
    expected = applied(colour)
    assert (applied(np.asfortranarray(colour)) == expected).all()
    assert difference(applied(colour.astype("u2") * 257) / 257, expected) < 4
    assert difference(applied(FACES[:3] / 255) * 255, applied(FACES[:3])) <= 0.55


def test_a_stack_from_files_is_sorted_with_its_names():
    names = ["a-b.png", "a.png", "a/z.png", "a0.png", "b/c/d.png"]
    for name, picture in zip(names, FACES, strict=False):
        save(Path("in", name), picture)
    run("apply", "in", "-o", "out.npy")
    assert Path("out.names.txt").read_text().splitlines() == names == sorted(names)
    assert (np.load("out.npy") == applied(FACES[:5])).all()


@pytest.mark.parametrize(
    ("pictures", "cause"),
    [
        (FACES.astype("i8"), "its type is <i8"),
        (FACES[0], "its shape is [30, 24]"),
        (FACES[:, :29], "24x29"),
        (FACES.astype("f4"), "picture 0: float levels run from 0 to 1"),
        (np.full((2, 30, 24), np.nan), "float levels"),
        (np.zeros(3, [("a", "u1"), ("b", "u1")]), "records"),
        (b"", "not a NumPy"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "past the limit"),
        (None, "truncated"),
    ],
)
def test_a_bad_stack_leaves_the_old_output(pictures, cause):
    before = applied(FACES)
    if isinstance(pictures, np.ndarray):
        np.save("given.npy", pictures)
    else:
        whole = Path("given.npy").read_bytes()
        Path("given.npy").write_bytes(whole[:-1] if pictures is None else pictures)
    summary = report("apply", "given.npy", "-o", "made.npy", status=1)
    assert cause in summary["failures"][0]["cause"] and summary["done"] == 0
    assert (np.load("made.npy") == before).all() and not leftovers(".")


@pytest.mark.parametrize("last", [b"broken", encoded(np.dstack([FACES[0]] * 3))])
def test_one_failure_fails_a_whole_stack(last):
    save_all("in", FACES)
    Path("in/z.png").write_bytes(last)
    summary = report("apply", "in", "-o", "out/all.npy", status=1)
    assert summary["done"] == 0 and summary["failures"][0]["path"] == "in/z.png"
    assert tree("out") == {} and not leftovers("out")


def test_frames_stop_at_the_first_failure():
    good = frames(applied(FACES[:70]))
    for rest, cause in [
        (frames(FACES[:1])[:-9], "frame 70: the stream ends"),
        (frames([FACES[0, 1:], *FACES]), "picture 70: the picture is 24x29"),
        (b"P5 99999 99999 255\n", "past the limit"),
        (b"P5 #" + b"x" * 9000, "no PNM header"),
    ]:
        done = run("apply", "-", "-o", "-", input=frames(FACES[:70]) + rest, status=1)
        assert done.stdout == good and cause in done.stderr.decode()


@pytest.mark.parametrize("kind", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_tars_keep_order_names_and_formats_and_drop_whole_samples(kind):
    long = "./" + "ü" * 120 + "/9"
    kept = [
        ("./b.json", b"{}"),
        ("./b.jpg", encoded(FACES[0], "JPEG")),
        (f"{long}.a.png", encoded(FACES[1])),
        (f"{long}.txt", b"x"),
    ]
    bad = [
        ("c.cls", b"1"),
        ("c.png", b"broken"),
        ("c.txt", b"x"),
        ("../x.png", encoded(FACES[0])),
        ("/y.txt", b"x"),
    ]
    write_tar("shard.tar", kept[:2] + bad + kept[2:], kind)
    for _ in range(2):
        summary = report("apply", "shard.tar", "-o", "out/deep", status=1)
        assert (summary["done"], summary["failed"]) == (2, 3)
    assert list(tree("out")) == ["deep/shard.tar"]
    found = read_tar(tree("out")["deep/shard.tar"])
    assert [name for name, _ in found] == [name for name, _ in kept]
    assert found[0] == kept[0] and found[1][1][:2] == b"\xff\xd8" and found[2][1][:4] == b"\x89PNG"

    samples = list(webdataset.WebDataset("out/deep/shard.tar", shardshuffle=False).decode("pil"))
    assert [sample["__key__"] for sample in samples] == ["./b", long]
    assert samples[0]["jpg"].size == (96, 120) and samples[1]["txt"] == "x"

    run("apply", "shard.tar", "-o", "other.tar", "--format", "webp", status=1)
    names = [name for name, _ in read_tar(Path("other.tar").read_bytes())]
    assert names == ["./b.json", "./b.webp", f"{long}.a.webp", f"{long}.txt"]


def test_a_truncated_tar_fails_alone():
    write_tar("good.tar", members(FACES[:3]), tarfile.USTAR_FORMAT)
    whole = Path("good.tar").read_bytes()
    with tarfile.open("good.tar") as tar:
        second = tar.getmembers()[1].offset
    for cut in (0, 100, 600, second):
        Path(f"cut{cut}.tar").write_bytes(whole[:cut])
    Path("joined.tar").write_bytes(whole * 2)
    summary = report("apply", *Path().glob("*.tar"), "-o", "out", status=1)
    assert (summary["done"], summary["failed"]) == (9, 4)
    assert all("truncated" in failure["cause"] for failure in summary["failures"])
    assert sorted(tree("out")) == ["good.tar", "joined.tar"] and not leftovers("out")


def test_a_closed_pipe_or_a_full_one_is_an_error():
    np.save("in.npy", FACES)
    reader, writer = os.pipe()
    os.close(reader)
    assert "standard output" in refusal("apply", "in.npy", "-o", "-", stdout=writer)
    run("info", "csl", stdout=writer)
    os.close(writer)
    if Path("/dev/full").exists():
        with open("/dev/full", "wb") as full:
            assert "No space" in refusal("apply", "in.npy", "-o", "-", stdout=full)


def test_a_signal_ends_a_wait_on_a_silent_pipe():
    job = subprocess.Popen(
        command("apply", "-", "-o", "-", "--threads", 2),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    job.stdin.write(frames(FACES[:80]))
    job.stdin.flush()
    assert len(job.stdout.read(len(frames(applied(FACES[:64]))))) > 0
    job.terminate()
    assert job.wait(60) == 143


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF"])
def test_piped_frames_of_other_formats_are_refused_not_cut_to_one(kind):
    both = [encoded(picture, kind) for picture in FACES[:2]]
    assert report("apply", "-", "-o", "one", input=both[0])["done"] == 1
    assert "-c:v ppm" in refusal("apply", "-", "-o", "two", input=b"".join(both), status=1)
    assert tree("two") == {}


def test_a_file_of_several_frames_says_what_it_drops():
    Path("film.pgm").write_bytes(frames(FACES[:2]))
    assert report("apply", "film.pgm", "-o", "out")["dropped"] == {"later_frames": 1}


def test_a_tar_of_failures_leaves_the_old_output_and_one_without_pictures_is_no_input():
    write_tar("in.tar", members(FACES[:2]))
    run("apply", "in.tar", "-o", "out")
    before = tree("out")
    write_tar("in.tar", [("a.png", b"broken"), ("a.txt", b"x")])
    assert "sample of 2 members" in refusal("apply", "in.tar", "-o", "out", status=1)
    write_tar("text.tar", [("a.txt", b"x")])
    assert "no pictures" in refusal("apply", "text.tar", "-o", "out")
    assert tree("out") == before and not leftovers("out")


def test_names_with_one_key_do_not_make_a_whole_tar_one_sample():
    names = [f"face.{index:05}.png" for index in range(300)]
    write_tar("in.tar", [*((name, encoded(FACES[0])) for name in names), ("face.z.png", b"")])
    run("apply", "in.tar", "-o", "out.tar", status=1)
    assert [name for name, _ in read_tar(Path("out.tar").read_bytes())] == names


@pytest.mark.parametrize("kind", [tarfile.LNKTYPE, tarfile.SYMTYPE])
def test_a_linked_picture_in_a_tar_is_never_passed_over(kind):
    write_tar("in.tar", members(FACES[:1]))
    with tarfile.open("in.tar", "a") as tar:
        link = tarfile.TarInfo("twin.png")
        link.type, link.linkname = kind, "0000.png"
        tar.addfile(link)
    assert "--dereference" in refusal("apply", "in.tar", "-o", "out.npy", status=1)
    assert "it is a link" in refusal("train", "--target", "in.tar", "-o", "model")


def test_rows_of_another_shape_are_made_again():
    for shape in [(2, 30, 24), (2, 24, 30)]:
        np.save("in.npy", FACES[:2].reshape(shape))
        assert report("apply", "in.npy", "-o", "out", "--model", "bicubic")["done"] == 2


def test_the_names_beside_a_stack_are_never_stale():
    save("in/a.png", FACES[0])
    run("apply", "in", "-o", "made.npy")
    Path("made.names.txt").write_text("")
    run("apply", "in", "-o", "made.npy")
    assert Path("made.names.txt").read_text() == "a.png\n"
    applied(FACES[:2])
    assert Path("made.names.txt").read_text() == "00000000\n00000001\n"
