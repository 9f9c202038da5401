"""The Python package, against the command."""

import io
import json
import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import applied, faces, load, points, report, run, save, save_all, sheet, tree
from PIL import Image, ImageCms

import couplet

COLOUR = np.stack([faces(3, seed=seed) for seed in range(4)], -1)


@pytest.mark.parametrize("name", ["photo", "face", "csl", "bicubic"])
def test_the_same_pixels_as_the_command(name):
    model = couplet.load(name, "cpu")
    for batch in (faces(70), COLOUR, COLOUR[..., :3].astype("u2") * 257, faces(2) / 255):
        expected, found = applied(batch, "--model", name), model.apply(batch)
        assert found.dtype == expected.dtype and np.array_equal(found, expected)
        assert np.array_equal(model(batch[1]), expected[1])


def test_the_shaders_give_the_commands_pixels():
    device = "gpu" if couplet.devices()["gpus"] else "software"
    model = couplet.load("csl", device)
    assert model.device.startswith(device)
    assert np.array_equal(model.apply(faces(3)), applied(faces(3), "--device", device))


def test_any_memory_order_gives_the_same_result():
    model, wide = couplet.load("csl"), COLOUR.astype("u2") * 257
    frozen = wide.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"-" + wide.tobytes(), "u2", offset=1).reshape(wide.shape)
    strided = np.flip(np.flip(wide).repeat(2, 1))[:, ::2]
    for batch in (
        np.asfortranarray(wide),
        wide.astype(">u2"),
        frozen,
        unaligned,
        strided,
        list(wide),
    ):
        assert np.array_equal(model.apply(batch), model.apply(wide))
    assert model.apply(model.apply(faces(1)), reverse=True).shape == (1, 30, 24)


def test_three_axes_are_read_as_documented():
    photo, face = couplet.load("photo"), couplet.load("face")
    assert photo.apply(np.zeros((5, 6, 3), "u1")).shape == (20, 24, 3)
    assert photo.apply(np.zeros((5, 6, 3), "u1"), batch=True).shape == (5, 24, 12)
    assert photo.apply(np.zeros((5, 6, 1), "u1")).shape == (20, 24, 1)
    assert face.apply(np.zeros((30, 30, 24), "u1")).shape == (30, 120, 96)
    assert face.apply(np.zeros((0, 30, 24), "f4")).shape == (0, 120, 96)
    tiny = couplet.train(faces(9, (6, 6)), scale=2, method="2ddcm")
    assert tiny.apply(np.zeros((7, 3, 3), "u1")).shape == (7, 6, 6)
    with pytest.raises(ValueError, match="may be a grey batch or one picture"):
        tiny.apply(np.zeros((3, 3, 3), "u1"))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"])
def test_a_pillow_image_is_read_as_its_file_is(mode):
    image = Image.fromarray(COLOUR[0]).convert("RGB" if mode == "P" else "RGBA")
    image = (
        Image.fromarray(faces(1)[0].astype("u2") * 257) if mode == "I;16" else image.convert(mode)
    )
    exif = Image.Exif()
    exif[274] = 6
    profile = (
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
        if mode == "RGB"
        else None
    )
    save("in.png", image, exif=exif, icc_profile=profile)
    run("apply", "in.png", "-o", "out.png", "--model", "photo")
    made = couplet.load().apply(Image.open("in.png"))
    assert np.array_equal(made, load("out.png")) and made.info.get("icc_profile") == profile
    assert np.array_equal(couplet.load().apply([Image.open("in.png")] * 2), [load("out.png")] * 2)


@pytest.mark.parametrize(
    ("pictures", "error", "cause"),
    [
        (np.zeros((30, 24), int), TypeError, "not int64"),
        ("face.png", TypeError, "not str"),
        (None, TypeError, "not NoneType"),
        (np.zeros(30, "u1"), ValueError, r"the shape \(30,\)"),
        (np.zeros((2, 3, 30, 24), "u1"), ValueError, "channels last"),
        (np.zeros((31, 24), "u1"), ValueError, "is 24x31"),
        (np.zeros((0, 24), "u1"), ValueError, "no pixels"),
        (np.full((30, 24), np.nan), ValueError, "not numbers"),
        (np.full((30, 24), 200.0), ValueError, "from 0 to 1"),
    ],
)
def test_bad_pictures_raise_ordinary_exceptions(pictures, error, cause):
    with pytest.raises(error, match=cause):
        couplet.load("face").apply(pictures)


def test_other_faults_raise_ordinary_exceptions():
    for error, cause, call in [
        (ValueError, "no such model", lambda: couplet.load("nothing")),
        (ValueError, "a device is", lambda: couplet.load(device="cuda")),
        (ValueError, "threads must be", lambda: couplet.load(threads=0)),
        (RuntimeError, "(?i)gpu", lambda: couplet.load(device="gpu:99")),
        (ValueError, "one direction", lambda: couplet.load().apply(faces(1), reverse=True)),
        (FileNotFoundError, "nowhere", lambda: couplet.train("nowhere")),
        (ValueError, "target: there are no pictures", lambda: couplet.train(faces(0))),
        (ValueError, "unknown field `dims`", lambda: couplet.train(faces(3), dims=2)),
        (ValueError, "patch: ", lambda: couplet.train(faces(3), patch=4)),
        (ValueError, "threads is out of range", lambda: couplet.load(threads=-1)),
        (
            TypeError,
            "scale must be a whole",
            lambda: couplet.render("low-res", "a", "b", scale=2.0),
        ),
        (ValueError, "network alone", lambda: couplet.train(faces(3), steps=2)),
        (ValueError, "picture 2: it has no partner", lambda: couplet.train(faces(3), faces(2))),
        (ValueError, "not numbers", lambda: couplet.train(faces(3) * np.nan)),
        (ValueError, "cannot be scored", lambda: couplet.score(faces(3), faces(2))),
        (ValueError, "a style is", lambda: couplet.render("oil", "in", "out")),
    ]:
        with pytest.raises(error, match=cause):
            call()


def test_training_gives_the_commands_model():
    targets = faces(40, (18, 16))
    save_all("targets", targets)
    run("train", "--target", "targets", "-o", "m", "--scale", 2, "--patch", "3x4", "--seed", 5)
    for given in (
        targets,
        "targets",
        {Path("targets")},
        dict(enumerate(targets)).values(),
        targets / 255,
        map(Image.fromarray, targets),
    ):
        with pytest.warns(UserWarning, match="under 200 pairs"):
            model = couplet.train(given, scale=2, patch=(3, 4), seed=np.int64(5), device="cpu")
        model.save("ours")
        assert Path("ours").read_bytes() == Path("m").read_bytes() and model.info == report(
            "info", "m"
        )
    mixed = [faces(1, (side, 20))[0] for side in (8, 30)]
    assert couplet.train(mixed, mixed, method="network", steps=2, blocks=1).info["reversible"]


def test_scores_and_jobs_are_the_commands():
    truth = faces(4, (120, 96))
    save_all("large", truth)
    assert couplet.render("low-res", "large", "small")["done"] == 4
    model = couplet.load("csl", "cpu")
    summary = model.run(["small"], Path("ours"), format="jpg", quality=80)
    expected = report("apply", "small", "-o", "theirs", "--format", "jpg", "--quality", 80)
    assert {**summary, "seconds": 0} == {**expected, "seconds": 0} and tree("ours") == tree(
        "theirs"
    )

    results = report(
        "eval", "--target", "large", "--model", "csl", "--outputs", "x=ours", "--border", 2
    )["results"]
    assert couplet.evaluate(model, truth, border=2, device="cpu") == results[:2]
    assert (
        couplet.evaluate(
            ["csl"], "large", "small", outputs={"x": "ours"}, border=2, report="report"
        )
        == results
    )
    assert [own["model"] for own in couplet.evaluate([model] * 2, truth)] == [
        "bicubic",
        "csl",
        "csl (2)",
    ]
    made = [load(path) for path in sorted(Path("ours").glob("*.jpg"))]
    assert couplet.score(made, truth, border=2).items() <= results[2].items()

    sheet("faces.csv", [("0001.png", points(1, 0))])
    with pytest.warns(UserWarning, match="no face in 3 pictures"):
        assert couplet.align("large", "faces", landmarks="faces.csv")["faces"] == 1
    assert np.array_equal(load("faces/0001.png"), truth[1])

    Path("small/bad.png").write_bytes(b"no")
    with pytest.raises(couplet.JobError, match=r"bad\.png: .*1 failed, 4 done") as caught:
        model.run("small", "again")
    assert pickle.loads(pickle.dumps(caught.value)).summary["done"] == len(tree("again")) == 4


def test_the_gil_is_released_and_threads_share_a_model():
    model, batch, done = couplet.load("face", "cpu", threads=1), faces(1500), threading.Event()
    # Python hands the GIL over only when it is given up, so this thread runs again only if it is.
    before = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=lambda: (model.apply(batch), done.set()))
        model.apply(batch[0])
        thread.start()
        assert not done.is_set()
        thread.join()
    finally:
        sys.setswitchinterval(before)
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(model.apply, batch[:40])), model.apply(batch[:40]))


@pytest.mark.parametrize(
    "call",
    [
        "model.apply(np.zeros((400_000, 30, 24), 'u1'))",
        "model.apply(np.zeros((8000, 8000), 'u1'))",
        "couplet.train(np.zeros((9, 32, 32), 'u1'), method='network', steps=10**9, device='cpu')",
        "model.run('many.npy', 'out.npy')",
    ],
)
def test_ctrl_c_stops_work_that_would_take_minutes(call):
    np.lib.format.open_memmap("many.npy", "w+", "u1", (400_000, 30, 24)).flush()
    script = f"""
import signal, numpy as np, couplet
# A shell's background job inherits SIGINT as ignored, and Python then installs no handler.
signal.signal(signal.SIGINT, signal.default_int_handler)
model = couplet.load('photo', 'cpu', threads=1)
print(flush=True)
try:
    {call}
except KeyboardInterrupt:
    print(model.apply(np.zeros((1, 1), 'u1')).shape)
"""
    process = subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE)
    try:
        process.stdout.readline()
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[0].strip() == b"(4, 4)"
    finally:
        process.kill()
    assert not Path("out.npy").exists()


def in_a_worker(model, queue):
    try:
        made = model.apply(faces(70))
        queue.put((made, couplet.score(made, made)["psnr"]))
    except RuntimeError as error:
        queue.put(str(error))


def from_a_worker(method, model):
    context = multiprocessing.get_context(method)
    queue = context.Queue()
    worker = context.Process(target=in_a_worker, args=(model, queue), daemon=True)
    worker.start()
    result = queue.get(timeout=60)
    worker.join(60)
    assert worker.exitcode == 0
    return result


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_used_model_works_in_a_worker(method):
    model = couplet.load("csl")
    expected = model.apply(faces(70))
    couplet.score(expected, expected)
    made, psnr = from_a_worker(method, model)
    assert np.array_equal(made, expected) and psnr == 100
    copy = pickle.load(io.BytesIO(pickle.dumps(model)))
    assert (repr(copy), copy.info) == (repr(model), model.info)


def test_a_gpu_after_a_fork_is_refused():
    model = couplet.load("csl", "gpu" if couplet.devices()["gpus"] else "software")
    expected = model.apply(faces(70))
    assert "after a fork" in from_a_worker("fork", model)
    assert np.array_equal(from_a_worker("spawn", model)[0], expected)


def test_the_package_brings_the_command():
    script = Path(sys.executable).with_name("couplet")
    save("in.png", faces(1)[0])
    done = subprocess.run([script, "apply", "in.png", "-o", "a.png", "--json"], capture_output=True)
    run("apply", "in.png", "-o", "b.png", "--model", "photo")
    assert (
        json.loads(done.stdout)["done"] == 1
        and Path("a.png").read_bytes() == Path("b.png").read_bytes()
    )
    assert subprocess.run([script, "info", "nothing"], capture_output=True).returncode == 2
    assert subprocess.check_output([script, "--version"]).decode().split() == [
        "couplet",
        couplet.__version__,
    ]
    assert b"--landmarks" in subprocess.check_output([script, "completions", "bash"])
    assert couplet.devices() == report("devices")
