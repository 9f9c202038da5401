"""The benchmarks' inputs and models. Each is made in the current folder when it is first needed.

Arrays are handled in other processes, since a child's peak memory starts at its parent's.
"""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from timing import ROOT, Command, couplet, measure

PEER: Command = [ROOT / "benches/peer.py"]

# For each model that is trained here: its targets, and the flags that Couplet and its peer share.
STYLE = ["--source", "faces", "--dim=40", "--patch=8x10", "--components=4"]
RECIPES = {
    "csl": ("faces", ["--components=4"]),
    "csl, K = 1": ("faces", ["--components=1"]),
    "csl, ×3 to 54×66": ("54x66", ["--scale=3", "--dim=13", "--patch=4x4", "--components=3"]),
    "csl, poster-edge": ("poster-edge", STYLE),
    "2ddcm": ("faces", []),
    "2ddcm, ×2 to 52×68": ("52x68", ["--scale=2"]),
    "eigentransform": ("faces", []),
    "baker": ("faces", []),
    "liu": ("faces", []),
}
ODD_NETWORK = "network, ×3, 20 channels"


def numpy(script: str) -> str:
    """What some lines of Python print."""
    lines = f"import numpy as np\n{script}"
    return subprocess.check_output([sys.executable, "-c", lines], text=True).strip()


def once(path: str, make: Callable[[], object]) -> str:
    """The path of something that is made if it is missing."""
    if not Path(path).exists():
        make()
    return path


def rendered(path: str, *arguments: str) -> str:
    """The output of `couplet render`."""
    return once(path, lambda: measure(couplet("render", *arguments, "-o", path, threads=2)))


def targets(name: str) -> str:
    """The folder `faces`, a style of it, or its middle at a size."""
    if name[0].isdigit():
        width, height = map(int, name.split("x"))
        whole = rendered("large.npy", "low-res", "--scale=1", "faces")
        numpy(f"np.save('{name}.npy', np.load('{whole}')[:, 30:, 20:][:, :{height}, :{width}])")
        return rendered(name, "low-res", "--scale=1", f"{name}.npy")
    return rendered(name, name, "faces")


def pictures(count: int, size: str = "24x30", kind: str = ".npy", colour: bool = False) -> str:
    """Faces, or sheets of them cut to a size: a stack, a tar (".tar") or a folder ("")."""
    (width, height), name = map(int, size.split("x")), f"{count}-{size}{'-colour' * colour}"
    scale = 1 if size == "96x120" else 4
    script = f"""
faces = np.load("{rendered(f"faces-{scale}.npy", "low-res", f"--scale={scale}", "faces")}")
down, across = -(-{height} // faces.shape[1]), -(-{width} // faces.shape[2])
sheets = np.resize(faces, ({count}, down, across, *faces.shape[1:])).swapaxes(2, 3)
grey = sheets.reshape({count}, down * faces.shape[1], -1)[:, :{height}, :{width}]
tint = lambda *gains: np.stack([(grey * gain).astype("u1") for gain in gains], -1)
np.save("{name}.npy", tint(1, 0.8, 0.65) if {colour} else grey)
"""
    stack = once(f"{name}.npy", lambda: numpy(script))
    return rendered(name + kind, "low-res", "--scale=1", stack)


def pairs(name: str) -> tuple[str, str]:
    """The folders of a recipe's sources and targets."""
    folder, flags = RECIPES[name]
    scale = [flag for flag in flags if flag.startswith("--scale")]
    return "faces" if "--source" in flags else rendered(
        f"{folder}-small", "low-res", *scale, folder
    ), folder


def training(name: str, output: str) -> Command:
    """Couplet's arguments."""
    folder, flags = RECIPES[name]
    return [
        "train",
        "--method",
        name.split(",")[0],
        "--target",
        targets(folder),
        *flags,
        "-o",
        output,
    ]


def peer_training(name: str, output: str) -> Command:
    """The NumPy peer's command."""
    folder, flags = RECIPES[name]
    return [sys.executable, *PEER, "train", name.split(",")[0], targets(folder), output, *flags]


def model(name: str) -> str:
    """Couplet's model: a built-in one, or one that it trains."""
    if name == "bicubic":
        return name
    if name in ("csl", "face", "photo"):
        return str(ROOT / f"assets/models/{name}.safetensors")
    path = f"{name}.safetensors"
    odd = ["--method=network", "--scale=3", "--channels=20", "--blocks=3", "--steps=200"]
    arguments = (
        ["train", "--target=faces", *odd, "-o", path]
        if name == ODD_NETWORK
        else training(name, path)
    )
    return once(path, lambda: measure(couplet(*arguments, threads=2)))


def peer_model(name: str) -> str:
    """The same file where the peers read it, and otherwise the NumPy peer's own."""
    if name not in RECIPES or name.startswith("csl"):
        return model(name)
    return once(f"{name}.npz", lambda: measure(peer_training(name, f"{name}.npz")))
