"""One row of the benchmark table: Couplet beside its fastest peer, on the same work."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import material
from material import PEER, model, numpy, peer_model
from timing import ROOT, Command, Cost, clear, couplet, duration, header, measure, race, row

NAMES = {
    "numpy": "NumPy",
    "onnx": "ONNX Runtime",
    "torch": "PyTorch",
    "span": "SPAN on ncnn",
    "opencv": "OpenCV",
    "pillow": "Pillow",
}

# The root mean square, in levels, by which a peer's pictures may differ: with the same arithmetic,
# and where its bicubic kernel is another. A mixture from another first guess must score within so
# many dB on its training pictures.
SAME, ALIKE, AS_GOOD = 0.25, 2.0, 0.05

# Couplet's command, given its threads and a name for its output.
Ours = Callable[[int, str], Command]


@cache
def peak() -> float:
    """The multiply-adds a second of one thread that does nothing else."""
    reports = (
        subprocess.check_output(couplet("bench", "--model=bicubic", "--json")) for _ in range(5)
    )
    return max(float(json.loads(own)["devices"][0]["peak_multiply_adds"]) for own in reports)


@cache
def library() -> str:
    """Builds `library.rs`."""
    build = ["cargo", "build", "-q", "--profile=bench", "--bench=library", "--message-format=json"]
    messages = map(json.loads, subprocess.check_output(build, cwd=ROOT).splitlines())
    return next(
        str(own["executable"]) for own in messages if own.get("target", {}).get("name") == "library"
    )


def counted(command: Command) -> int:
    """Runs a command of Couplet's, and adds up the multiply-adds that it logs."""
    log = subprocess.run(
        command, env={**os.environ, "RUST_LOG": "cost=debug"}, stderr=subprocess.PIPE, check=True
    )
    return sum(map(int, re.findall(rb"(\d+) multiply-adds", log.stderr)))


def difference(ours: str, theirs: str) -> float:
    """The root mean square between two outputs: whole stacks, or else their first pictures."""
    script = f"""
import cv2, glob, itertools, tarfile
def first(path):
    if path.endswith(".npy"):
        return np.load(path, mmap_mode="r")
    if path.endswith(".tar"):
        tar = tarfile.open(path)
        files = [tar.extractfile(member).read() for member in itertools.islice(tar, 64)]
    else:
        paths = sorted(glob.glob(path + "/*.png"))[:64] or [path]
        files = [open(own, "rb").read() for own in paths]
    return np.stack([cv2.imdecode(np.frombuffer(file, "u1"), -1) for file in files])
ours, theirs = first({ours!r}), first({theirs!r})
assert ours.shape == theirs.shape, (ours.shape, theirs.shape)
squares = sum(cv2.norm(a.ravel(), b.ravel(), cv2.NORM_L2SQR) for a, b in zip(ours, theirs))
print((squares / ours.size) ** 0.5)
"""
    return float(numpy(script))


@dataclass
class Table:
    """`torch` is a Python that has PyTorch, and `only` a pattern for the rows to run."""

    runs: int
    torch: str
    only: str

    def start(self) -> None:
        """Prints the header."""
        print(f"One thread's peak is {peak() / 1e9:.0f} G multiply-adds a second.")
        header(
            "work",
            "through",
            "Couplet",
            "fastest peer",
            "its time",
            "ratio",
            "of peak",
            "two threads (copies)",
            "differ",
        )

    def skips(self, work: str) -> bool:
        """Whether a row was not asked for."""
        return not re.search(self.only, work)

    def peer(self, verb: str, peer: str, *arguments: str) -> Command:
        """A command of `peer.py`."""
        return [self.torch if peer == "torch" else sys.executable, *PEER, verb, peer, *arguments]

    def report(
        self,
        work: str,
        ours: dict[str, Ours],
        peer: tuple[str, Command, float | None],
        multiply_adds: int,
    ) -> list[Cost]:
        """A row for each interface. The first also runs on two threads, and as two copies."""
        (name, theirs, differ), first = peer, next(iter(ours.values()))
        entrants = [[theirs], [first(2, "out/a")], [first(1, "out/a"), first(1, "out/b")]]
        entrants += [[own(1, "out/a")] for own in ours.values()]
        rival, two, both, *costs = race(entrants, self.runs)
        for through, own in zip(ours, costs, strict=True):
            show = str if through == "command" else lambda cost: duration(cost.seconds)
            rest: Sequence[str] = ["", ""]
            if own is costs[0]:
                gains = f"{own.seconds / two.seconds:.2f} ({2 * own.seconds / both.seconds:.2f})"
                rest = [gains, "" if differ is None else f"{differ:.2f}"]
            ratio, share = rival.seconds / own.seconds, multiply_adds / own.seconds / peak()
            row(
                work,
                through,
                show(own),
                NAMES[name],
                show(rival),
                f"{ratio:.1f}×",
                f"{share:.0%}",
                *rest,
            )
        return [rival, *costs]

    def fastest(
        self, peers: dict[str, Command], outputs: tuple[str, str], limit: float | None
    ) -> tuple[str, Command, float | None]:
        """Runs each peer once, and checks its output against Couplet's if there is a limit."""
        tried = []
        for name, command in peers.items():
            seconds = measure(command).seconds
            differ = None if limit is None else difference(*outputs)
            if limit and differ and differ > limit:
                sys.exit(
                    f"{name} does not compute the same thing: it differs by {differ:.2f} levels"
                )
            tried.append((seconds, (name, command, differ)))
        return min(tried)[1]

    def in_memory(
        self,
        work: str,
        name: str,
        stack: Callable[[], str],
        peers: list[str],
        limit: float | None = SAME,
        calls: int = 1,
    ) -> list[Cost]:
        """From an array to a new one, with the model loaded."""
        if self.skips(work):
            return []
        given, repeats = stack(), f"--calls={calls}"
        clear()
        multiply_adds = counted(
            couplet("apply", given, "--model", model(name), "-o", "out/ours.npy")
        )
        commands = {
            own: self.peer("time", own, peer_model(name), given, "out/peer.npy", repeats)
            for own in peers
        }
        ours: dict[str, Ours] = {
            "library": lambda threads, _: [
                library(),
                "apply",
                model(name),
                given,
                str(threads),
                str(calls),
            ],
            "Python": lambda _, out: self.peer("time", "couplet", model(name), given, out, repeats),
        }
        measure(self.peer("time", "couplet", model(name), given, "out/python.npy", "--save"))
        if difference("out/ours.npy", "out/python.npy"):
            sys.exit("Python's pictures are not the command's")
        saving: dict[str, Command] = {
            own: [*command, "--save"] for own, command in commands.items()
        }
        best, _, differ = self.fastest(saving, ("out/ours.npy", "out/peer.npy"), limit)
        return self.report(work, ours, (best, commands[best], differ), multiply_adds)

    def job(
        self,
        work: str,
        name: str,
        source: Callable[[], str],
        peers: list[str],
        limit: float = SAME,
    ) -> None:
        """Whole processes, from files to files of the same kind."""
        if self.skips(work):
            return
        given = source()
        kind = Path(given).suffix

        def ours(threads: int, out: str) -> Command:
            return couplet(
                "apply", given, "--model", model(name), "-o", out + kind, threads=threads
            )

        clear()
        multiply_adds, outputs = (
            counted(ours(1, "out/ours")),
            (f"out/ours{kind}", f"out/peer{kind}"),
        )
        commands = {
            own: self.peer("apply", own, peer_model(name), given, outputs[1]) for own in peers
        }
        self.report(work, {"command": ours}, self.fastest(commands, outputs, limit), multiply_adds)

    def training(self, name: str, stack: Callable[[], str]) -> None:
        """Whole processes, from a folder to a file. The models are compared by what they make."""
        work = f"train `{name}`"
        if self.skips(work):
            return
        clear()
        multiply_adds = counted(couplet(*material.training(name, "out/m")))
        theirs = material.peer_training(name, "out/m.npz")
        measure(theirs)
        differ = None
        if name.startswith("csl") and "K = 1" not in name:
            self.check_scores(*material.pairs(name))
        else:
            measure(couplet("apply", stack(), "--model=out/m", "-o", "out/ours.npy"))
            check = {"numpy": self.peer("apply", "numpy", "out/m.npz", stack(), "out/peer.npy")}
            *_, differ = self.fastest(check, ("out/ours.npy", "out/peer.npy"), SAME)
        ours: dict[str, Ours] = {
            "command": lambda threads, out: couplet(*material.training(name, out), threads=threads)
        }
        if name == "csl":
            call = "train('faces', components=4, device='cpu', threads=1)"
            script = f"import couplet; couplet.{call}.save('out/a')"
            ours["library"] = lambda threads, out: [library(), "train", "faces", out, str(threads)]
            ours["Python"] = lambda *_: [sys.executable, "-c", script]
        self.report(work, ours, ("numpy", theirs, differ), multiply_adds)

    def check_scores(self, source: str, target: str) -> None:
        """Of the two models in `out`."""
        measure(self.peer("apply", "numpy", "out/m.npz", source, "out/peer"))
        both = ["--source", source, "--target", target, "--model=out/m", "--outputs=peer=out/peer"]
        *_, ours, theirs = json.loads(subprocess.check_output(couplet("eval", *both, "--json")))[
            "results"
        ]
        if abs(ours["psnr"] - theirs["psnr"]) > AS_GOOD:
            sys.exit(
                f"NumPy's model scores {theirs['psnr']:.3f} dB, and Couplet's {ours['psnr']:.3f}"
            )

    def network_training(self, channels: int, blocks: int, steps: int) -> None:
        """Couplet's whole process, against PyTorch's steps alone."""
        work = f"train a network: {channels} channels, {blocks} blocks, {steps} steps"
        if self.skips(work):
            return
        flags = [f"--channels={channels}", f"--blocks={blocks}", f"--steps={steps}"]

        def ours(threads: int, out: str) -> Command:
            method = ["--method=network", "--degrade=clean", "--target=faces"]
            return couplet("train", *method, *flags, "-o", out, threads=threads)

        clear()
        theirs: Command = [
            self.torch,
            ROOT / "benches/peers/network_torch.py",
            "faces",
            *flags,
            "--time",
        ]
        self.report(work, {"command": ours}, ("torch", theirs, None), counted(ours(1, "out/m")))
