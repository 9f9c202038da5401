import io
import json
import os
import resource
import signal
import subprocess
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
COUPLET = Path(os.environ.get("COUPLET", ROOT / "target/debug/couplet")).resolve()
# With these flags the pixels pass through unchanged.
COPY = ("render", "low-res", "--scale", "1")


def command(*arguments):
    device = [] if "--device" in arguments else ["--device", "cpu"]
    # Most tests are of jobs, for which the quickest learned model will do.
    model = ["--model", "csl"] if arguments[0] == "apply" and "--model" not in arguments else []
    return [str(part) for part in (COUPLET, *arguments, *model, *device)]


def run(*arguments, status=0, **options):
    options.setdefault("stdout", subprocess.PIPE)
    done = subprocess.run(command(*arguments), stderr=subprocess.PIPE, timeout=120, **options)
    assert done.returncode == status, done.stderr.decode()
    assert b"panicked" not in done.stderr and b"\x1b" not in done.stderr
    return done


def report(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


def refusal(*arguments, status=2, **options):
    return run(*arguments, status=status, **options).stderr.decode()


def limit_file_size():
    """Run in a child before it starts, this makes its disk seem full after 20 kB of a file."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))


def faces(count, shape=(30, 24), seed=0):
    """Smooth random pictures with some fine detail."""
    random = np.random.default_rng(seed)
    rough = random.normal(size=(count, *shape))
    smooth = rough.cumsum(1).cumsum(2) / np.sqrt(shape[0] * shape[1])
    return (128 + 50 * smooth + 3 * rough).clip(0, 255).astype(np.uint8)


def save(path, pixels, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)


def save_all(folder, pictures):
    for index, pixels in enumerate(pictures):
        save(Path(folder, f"{index:04}.png"), pixels)


def load(path):
    with Image.open(path) as picture:
        return np.asarray(picture)


def encoded(pixels, kind="PNG"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


def applied(pictures, *flags):
    """What the command makes of a stack."""
    np.save("given.npy", pictures)
    run("apply", "given.npy", "-o", "made.npy", "--overwrite", *flags)
    return np.load("made.npy")


def tree(folder):
    """The bytes of each output."""
    files = (path for path in Path(folder).rglob("*") if ".couplet" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files if path.is_file()}


def leftovers(folder):
    return [path for path in Path(folder, ".couplet").iterdir() if path.suffix != ".log"]


def write_tar(path, members, kind=tarfile.PAX_FORMAT):
    with tarfile.open(path, "w", format=kind) as tar:
        for name, data in members:
            header = tarfile.TarInfo(name)
            header.size, header.mtime = len(data), 1234
            tar.addfile(header, io.BytesIO(data))


def read_tar(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        return [(member.name, tar.extractfile(member).read()) for member in tar]


def difference(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(float) - b.astype(float)).max()


HEADER = (
    "file,left_eye_x,left_eye_y,right_eye_x,right_eye_y,nose_x,nose_y,"
    "mouth_left_x,mouth_left_y,mouth_right_x,mouth_right_y"
)


def points(turn, shift):
    """The landmarks of a face whose frame lies at `turn * place + shift`, as complex numbers."""
    return np.array([28 + 44j, 68 + 44j, 48 + 65j, 33 + 87j, 63 + 87j]) * turn + shift


def sheet(path, rows):
    lines = (",".join([name, *(f"{p.real:.4f},{p.imag:.4f}" for p in own)]) for name, own in rows)
    Path(path).write_text("\n".join([HEADER, *lines]) + "\n")
