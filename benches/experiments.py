"""Redoes the experiments of Lin and Tang's paper, and prints the tables of docs/experiments.md.

    experiments.py FACES OUTPUT [--scale N] [--device DEVICE] [--couplet PATH]

FACES is a folder of aligned pictures of one size. If it holds the folders `train` and `test`, they
are the split; otherwise every eighth picture is for testing. OUTPUT gets `tables.md`, `plots.png`
and a `report` of Table 4's methods. It needs a release build and Matplotlib.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.figure

ROOT = Path(__file__).resolve().parent.parent
Flags = Sequence[object]

# The paper's name for each method, our flags, and the paper's MSE on FERET.
TABLE_4: list[tuple[str, Flags, float | None]] = [
    ("Baker, nearest example", ["--method", "baker", "--softness", 0.001], 0.00290),
    ("Baker, tuned", ["--method", "baker"], None),
    ("Eigentransformation", ["--method", "eigentransform"], 0.00243),
    ("Liu, nearest example", ["--method", "liu", "--softness", 0.001], 0.00152),
    ("Liu, tuned", ["--method", "liu"], None),
    ("CSL", ["--components", 1], 0.00094),
    ("CSL with the mixture", [], 0.00047),
    ("2DDCM, global stage", ["--method", "2ddcm", "--grid", "1x1"], None),
    ("2DDCM", ["--method", "2ddcm"], None),
]
B_SPLINE_MSE = 0.00813
DIMS = [2, 4, 6, 8, 12, 16, 20, 30, 40, 60]
COMPONENTS = [1, 2, 3, 4, 6, 8, 12]


@dataclass
class Lab:
    """Runs Couplet in a scratch folder."""

    couplet: Path
    device: str
    scratch: Path

    def __call__(self, *arguments: object) -> dict[str, Any]:
        """One command's JSON. A failure ends the script, with Couplet's message."""
        line = [self.couplet, *arguments, "--json", "--quiet", "--device", self.device]
        done = subprocess.run([str(part) for part in line], capture_output=True, cwd=self.scratch)
        if done.returncode:
            sys.exit(done.stderr.decode(errors="replace"))
        answer: dict[str, Any] = json.loads(done.stdout)
        return answer


@dataclass
class Task:
    """One relation to learn: the sources and targets for training, and those for testing."""

    name: str
    lab: Lab
    seen: tuple[Path, Path]
    unseen: tuple[Path, Path]

    def train(self, *flags: object, name: str = "model") -> dict[str, Any]:
        """Learns a model, and describes it."""
        source, target = self.seen
        model: dict[str, Any] = self.lab(
            "train", "--source", source, "--target", target, "-o", name, *flags
        )["model"]
        return model

    def results(self, *flags: object) -> list[dict[str, Any]]:
        """Scores on the test pairs, with the unchanged or bicubic picture first."""
        source, target = self.unseen
        results: list[dict[str, Any]] = self.lab(
            "eval", "--source", source, "--target", target, *flags
        )["results"]
        return results

    def psnr(self, *flags: object) -> float:
        """That of the latest model."""
        return float(self.results("--model", "model", *flags)[1]["psnr"])

    def curve(
        self, settings: dict[str, Any], changes: list[dict[str, int]], *flags: str
    ) -> list[dict[str, Any]]:
        """The scores of a model for each change to some settings."""
        results = []
        for change in changes:
            self.train(*fixed(settings, **change), *flags)
            results.append(self.results("--model", "model")[1])
        return results

    def round_trip(self) -> float:
        """The PSNR of the targets after the latest model's way back and there again."""
        back, target = self.lab.scratch / "back", self.unseen[1]
        shutil.rmtree(back, ignore_errors=True)
        self.lab("apply", target, "-o", back, "--model", "model", "--reverse")
        return Task(self.name, self.lab, self.seen, (back, target)).psnr()


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Markdown, which is also printed."""
    lines = [header, ["---"] * len(header), *rows]
    text = f"## {title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    print(text, flush=True)
    return text


def split(faces: Path, scratch: Path) -> tuple[Path, Path]:
    """The folders for training and for testing."""
    if (faces / "train").is_dir() and (faces / "test").is_dir():
        return faces / "train", faces / "test"
    for index, path in enumerate(sorted(path for path in faces.rglob("*") if path.is_file())):
        copy = scratch / ("test" if index % 8 == 4 else "train") / path.relative_to(faces)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    return scratch / "train", scratch / "test"


def tasks(lab: Lab, folders: tuple[Path, Path], scale: int) -> list[Task]:
    """Enlarging, and the paper's two styles."""

    def pairs(kind: str, index: int) -> tuple[Path, Path]:
        made, small = lab.scratch / f"{kind}-{index}", kind == "low-res"
        lab("render", kind, folders[index], "-o", made, *(["--scale", scale] if small else []))
        return (made, folders[index]) if small else (folders[index], made)

    names = {"enlarging": "low-res", "poster-edge": "poster-edge", "halftone": "halftone"}
    return [Task(name, lab, pairs(kind, 0), pairs(kind, 1)) for name, kind in names.items()]


def table_4(task: Task, report: Path) -> str:
    """Every method of both papers."""
    for name, flags, _ in TABLE_4:
        task.train(*flags, name=name)
    models = [f"--model={name}" for name in ["bspline", *(row[0] for row in TABLE_4)]]
    printed = [None, B_SPLINE_MSE, *(row[2] for row in TABLE_4)]
    rows = (
        [
            own["model"],
            f"{own['psnr']:.2f}",
            f"{own['ssim'] or 0:.3f}",
            f"{own['mse']:.5f}",
            f"{mse:.5f}" if mse else "",
        ]
        for own, mse in zip(task.results(*models, "--report", report), printed, strict=True)
    )
    return table("Table 4", ["method", "PSNR", "SSIM", "MSE", "the paper's MSE"], rows)


def transforms(all_tasks: list[Task], settings: list[dict[str, Any]]) -> str:
    """CBT against one-way regression, with one component."""
    rows = []
    for task, own in zip(all_tasks, settings, strict=True):
        for transform in ("cbt", "regression"):
            task.train(*fixed(own, components=1), "--transform", transform)
            scores = [task.psnr(), task.psnr("--reverse"), task.round_trip()]
            rows.append([task.name, transform, *(f"{score:.2f}" for score in scores)])
    return table("CBT against regression", ["PSNR", "maps", "there", "back", "round trip"], rows)


def fixed(settings: dict[str, Any], **changes: int) -> list[str]:
    """The flags that repeat a model's settings, but for some changes."""
    own: dict[str, Any] = {**settings, **changes}
    width, height = own["patch"]
    return [
        f"--dim={own['dim']}",
        f"--components={own['components']}",
        f"--patch={width}x{height}",
    ]


def sweeps(
    all_tasks: list[Task], settings: list[dict[str, Any]], pairs: int, plots: Path
) -> list[str]:
    """Error against d, for CCA and for separate PCA, and against K."""
    figure = matplotlib.figure.Figure(figsize=(11, 5.6), layout="constrained")
    by_dim, by_components = [], []
    columns = figure.subplots(2, len(all_tasks)).T
    for task, own, (upper, lower) in zip(all_tasks, settings, columns, strict=True):
        dims = [dim for dim in DIMS if dim <= own["patch"][0] * own["patch"][1]]
        for subspaces in ("cca", "pca"):
            results = task.curve(
                own, [{"dim": dim, "components": 1} for dim in dims], f"--subspaces={subspaces}"
            )
            upper.plot(dims, [result["mse"] for result in results], ".-", label=subspaces.upper())
            by_dim.append([task.name, subspaces, *(f"{result['psnr']:.2f}" for result in results)])
            by_dim[-1] += [""] * (len(DIMS) - len(dims))
        counts = [count for count in COMPONENTS if count <= pairs]
        results = task.curve(own, [{"components": count} for count in counts])
        lower.plot(counts, [result["mse"] for result in results], ".-")
        by_components.append([task.name, *(f"{result['psnr']:.2f}" for result in results)])
        upper.set(title=task.name, xlabel="d, with K = 1", ylabel="MSE on test pictures")
        lower.set(xlabel=f"K, with d = {own['dim']}", ylabel="MSE on test pictures")
        upper.legend()
    figure.savefig(plots, dpi=80)
    return [
        table("Error against d", ["PSNR", "subspaces", *(f"d = {dim}" for dim in DIMS)], by_dim),
        table("Error against K", ["PSNR", *(f"K = {count}" for count in counts)], by_components),
    ]


def main() -> None:
    """Runs every experiment."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--scale", type=int, default=4)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--couplet", type=Path, default=ROOT / "target/release/couplet")
    args = parser.parse_args()
    if not args.faces.is_dir():
        parser.error(f"{args.faces} is not a folder")
    if not args.couplet.is_file():
        parser.error(f"there is no {args.couplet}: run `cargo build --release`")
    output = args.output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        lab = Lab(args.couplet.resolve(), args.device, Path(scratch))
        all_tasks = tasks(lab, split(args.faces.resolve(), lab.scratch), args.scale)
        tables, models, rows = [table_4(all_tasks[0], output / "report")], [], []
        for task in all_tasks:
            models.append(task.train())
            unchanged, there = (own["psnr"] for own in task.results("--model", "model"))
            cells = [f"{psnr:.2f}" for psnr in (unchanged, there, task.psnr("--reverse"))]
            rows.append([task.name, " ".join(fixed(models[-1]["settings"])), *cells])
        header = ["PSNR", "what `train` picks", "unchanged", "to the style", "back"]
        settings = [model["settings"] for model in models]
        tables += [table("Styles", header, rows[1:]), transforms(all_tasks, settings)]
        tables += sweeps(all_tasks, settings, models[0]["pairs"], output / "plots.png")
    (output / "tables.md").write_text("\n".join(tables))


if __name__ == "__main__":
    main()
