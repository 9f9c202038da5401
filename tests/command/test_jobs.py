"""Names, running again, shards, kills and full disks."""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    command,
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
    write_tar,
)

FACES = faces(6)


def counts(*arguments, status=0):
    summary = report("apply", *arguments, status=status)
    return summary["done"], summary["already_done"], summary["failed"]


def test_names():
    for name in (
        "one/a/b.jpg",
        "one/c.jpg",
        "one/C.png",
        "one/d.e.bmp",
        "two/a/b.png",
        "loose.gif",
    ):
        save(name, FACES[0])
    run("apply", "one", "-o", "alone")
    assert sorted(tree("alone")) == ["C.png.png", "a/b.png", "c.jpg.png", "d.e.png"]
    run("apply", "one/", "two", "./two", "loose.gif", "-o", "all", "--format", "tiff")
    assert sorted(tree("all")) == [
        "loose.tiff",
        "one/C.png.tiff",
        "one/a/b.tiff",
        "one/c.jpg.tiff",
        "one/d.e.tiff",
        "two/a/b.tiff",
    ]
    assert "another input also gives" in refusal(
        "apply", "one/a/b.jpg", "two/a/b.png", "-o", "clash", status=1
    )
    assert list(tree("clash")) == ["b.png"]


def test_running_again_does_only_what_is_missing_changed_or_broken():
    save_all("in", FACES)
    assert counts("in", "-o", "out") == (6, 0, 0)
    first = tree("out")
    assert counts(Path("in").resolve(), "-o", "out", "--threads", 1, "--overwrite") == (0, 6, 0)
    shutil.copytree("out", "copy", copy_function=shutil.copy)
    assert counts("in", "-o", "copy") == (0, 6, 0)

    Path("out/0000.png").unlink()
    Path("out/0001.png").write_bytes(first["0001.png"][:500])
    save("in/0002.png", FACES[3])
    assert counts("in", "-o", "out") == (3, 3, 0)
    assert tree("out") == {**first, "0002.png": first["0003.png"]}


def test_files_of_others_are_neither_replaced_nor_counted():
    save_all("in", FACES)
    Path("out").mkdir()
    Path("out/0000.png").write_text("mine")
    assert counts("in", "-o", "out", status=1) == (5, 0, 1)
    save("out/0001.png", 255 - load("out/0001.png"))
    save_all("other", FACES[::-1])
    before = tree("out")
    assert counts("in", "-o", "out", status=1) == (0, 4, 2)
    for job in (["in", "--model", "bicubic"], ["in", "--size", "24x30"], ["other"]):
        failures = report("apply", *job, "-o", "out", status=1)["failures"]
        assert len(failures) == 6 and all("--overwrite" in failure["cause"] for failure in failures)
    assert tree("out") == before
    assert counts("in", "-o", "out", "--overwrite") == (2, 4, 0)


@pytest.mark.parametrize("output", ["out.npy", "out.tar"])
def test_a_tar_or_stack_is_redone_whole(output):
    save_all("in", FACES)
    assert [counts("in", "-o", output) for _ in range(2)] == [(6, 0, 0), (0, 1, 0)]
    whole = Path(output).read_bytes()
    Path(output).write_bytes(whole[:-1500])
    assert counts("in", "-o", output) == (6, 0, 0) and Path(output).read_bytes() == whole
    Path(output).write_bytes(whole[:700] + bytes([whole[700] ^ 1]) + whole[701:])
    assert counts("in", "-o", output, status=1) == (0, 0, 1)
    Path(output).write_bytes(whole)
    assert counts("in", "-o", output) == (0, 1, 0)
    save("in/new.png", FACES[0])
    assert counts("in", "-o", output) == (7, 0, 0)


def test_an_input_is_never_overwritten():
    save_all("in", FACES)
    np.save("in/s.npy", FACES)
    write_tar("in/t.tar", [("a.txt", b"")])
    Path("alias").symlink_to("in")
    Path("links").mkdir()
    Path("links/0000.png").symlink_to("../in/0001.png")
    Path("links/0001.png").symlink_to("../in/0000.png")
    before = tree("in")
    for given, output in [
        ("in/0000.png", "alias/../in/0000.png"),
        ("in/0000.png", "alias"),
        ("in/s.npy", "alias/s.npy"),
        ("in/t.tar", "in"),
        ("links", "in"),
    ]:
        assert "never replaced" in refusal("apply", given, "-o", output, "--overwrite", status=1)
    assert "among their inputs" in refusal("apply", "in", "-o", "alias", "--overwrite")
    with open("in/0000.png", "rb") as picture:
        run("apply", "-", "-o", "in/0000.png", "--overwrite", stdin=picture, status=1)
    assert tree("in") == before


def test_an_output_inside_the_input_and_a_loop_are_not_followed():
    save_all("in/a", faces(200))
    Path("in/a/loop").symlink_to("..")
    Path("in/z").mkdir()
    assert [counts("in", "-o", "in/z/out", "--threads", 1) for _ in range(2)] == [
        (200, 0, 0),
        (0, 200, 0),
    ]


def test_unreadable_files_fail_alone():
    save_all("in", FACES)
    Path("in/self.png").symlink_to("self.png")
    Path("in/dangling.png").symlink_to("gone.png")
    os.mkfifo("in/pipe.png")
    # Root reads any file, but nobody can read the start of a process's memory.
    if os.geteuid() == 0:
        Path("in/locked.png").symlink_to("/proc/self/mem")
    else:
        Path("in/locked.png").touch(0)
    assert counts("in", "-o", "out", status=1) == (6, 0, 4)


def test_no_input_is_exit_2_and_leaves_nothing():
    Path("empty").mkdir()
    Path("empty/desktop.ini").write_text("")
    np.save("none.npy", FACES[:0])
    assert "no pictures" in report("apply", "empty", "-o", "out", status=2)["error"]["cause"]
    assert "missing" in refusal("apply", "missing", "-o", "out")
    assert "empty" in refusal("apply", "-", "-o", "out", input=b"")
    assert "no pictures" in refusal("apply", "none.npy", "-o", "none.tar")
    assert not Path("out").exists() and not Path("none.tar").exists()


@pytest.mark.parametrize("output", ["out", "out/all.npy"])
def test_a_full_disk_stops_the_job_and_loses_nothing(output):
    save_all("in", faces(400))
    summary = report("apply", "in", "-o", output, preexec_fn=limit_file_size, status=2)
    assert "too large" in summary["error"]["cause"] and not leftovers("out")
    assert len(tree("out")) == summary["done"] < 400
    assert counts("in", "-o", output) == (400 - summary["done"], summary["done"], 0)


def test_shards_at_once_make_what_one_run_makes():
    save_all("in/deep", faces(300))
    for index in range(4):
        write_tar(f"{index}.tar", [("a.png", Path(f"in/deep/000{index}.png").read_bytes())])
    inputs = ["in", "3.tar", "0.tar", "1.tar", "2.tar"]
    run("apply", *inputs, "-o", "whole")
    shards = [
        subprocess.Popen(command("apply", *inputs, "-o", "out", "--shard", f"{index}/3"))
        for index in range(3)
    ]
    assert [shard.wait() for shard in shards] == [0, 0, 0]
    assert tree("out") == tree("whole") and not leftovers("out")

    run("apply", *inputs, "-o", "part", "--shard", "0/3")
    assert 70 < len(tree("part")) < 130 and sorted(Path("part").glob("*.tar")) == [
        Path("part/0.tar"),
        Path("part/3.tar"),
    ]
    assert counts("0.tar", "-o", "idle", "--shard", "1/2") == (0, 0, 0)
    assert "one file" in refusal("apply", "in", "-o", "one.tar", "--shard", "0/2")
    assert "no shard 3 of 3" in refusal("apply", "in", "-o", "out", "--shard", "3/3")


def start_and_await_progress(job, folder):
    """Starts a job, and returns once it has begun to write."""
    before = set(Path(folder, ".couplet").glob("*"))
    process = subprocess.Popen(command(*job), stdout=subprocess.PIPE)
    while process.poll() is None and set(Path(folder, ".couplet").glob("*")) <= before:
        time.sleep(0.001)
    return process


def test_twenty_kills_then_a_last_run_make_what_one_run_makes():
    save_all("in", faces(3000))
    write_tar("shard.tar", list(tree("in").items())[:300])
    run("apply", "in", "shard.tar", "-o", "whole")
    job, moments, killed = ("apply", "in", "shard.tar", "-o", "out"), random.Random(0), 0
    for _ in range(20):
        process = start_and_await_progress(job, "out")
        time.sleep(moments.uniform(0, 0.03))
        process.kill()
        killed += process.wait() == -signal.SIGKILL
    run(*job)
    assert killed > 0 and tree("out") == tree("whole") and not leftovers("out")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_cleanly(number):
    np.save("in.npy", np.tile(FACES, (20_000, 1, 1)))
    process = start_and_await_progress(("apply", "in.npy", "-o", "out"), "out")
    process.send_signal(number)
    assert b"stopped early" in process.communicate()[0] and process.returncode == 128 + number
    assert not leftovers("out") and all(
        load(path).shape == (120, 96) for path in Path("out").glob("*.png")
    )


def test_originals_in_an_output_folder_inside_the_input_are_inputs():
    save("in/a.png", FACES[0])
    save("in/sub/a.png", FACES[1])
    before = tree("in")
    assert "never replaced" in refusal("apply", "in", "-o", "in/sub", "--overwrite", status=1)
    assert "among their inputs" in refusal("apply", "in", "in/sub", "-o", "in/sub")
    assert tree("in") == before
    run("apply", "in", "-o", "in/out")
    summary = report("apply", "in", "-o", "in/out", "--model", "bspline", "--overwrite")
    assert (summary["done"], summary["skipped"]) == (2, 0)


def test_a_link_to_a_missing_folder_is_a_failure():
    save_all("in", FACES)
    Path("in/more").symlink_to("unmounted")
    Path("in/notes.txt").symlink_to("gone")
    assert counts("in", "-o", "out", status=1) == (6, 0, 1)


def test_a_wrong_flag_still_gives_json():
    assert "--nonsense" in report("apply", "--nonsense", status=2)["error"]["cause"]
