"""Tests and measures a GPU in under ten minutes, with no network and only Python's own library.

    gpu_report.py --build      makes the programs that it runs, in target/gpu-kit, with cargo
    gpu_report.py [--device gpu:N] [--output DIR]

It writes a JSON file and a plot to benches/results. A part that fails is reported in them, the
others go on, and the exit status is 1. `--device software --output DIR` rehearses it.
"""

import argparse
import datetime
import importlib.util
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gpu_plot

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benches/results"
SUFFIX = ".exe" if os.name == "nt" else ""
MODELS = ["csl", "face", "photo", "bicubic"]
Json = dict[str, Any]

# All parts together end within this.
SECONDS = 540

# Pictures a second, estimated for an H100 from its peak rates. Training is 1,860 faces in 0.25 s.
TARGETS = [
    ("apply csl", "resident", 4_000_000),
    ("apply csl", "host_to_host", 700_000),
    ("apply face", "resident", 400_000),
    ("apply face", "host_to_host", 400_000),
    ("train csl", "host_to_host", 7440),
]


def build(kit: Path) -> None:
    """The command, and the back ends' tests."""
    cargo = ["cargo", "build", "--locked", "--release", "--bin=couplet", "--test=backends"]
    lines = subprocess.check_output([*cargo, "--message-format=json"], cwd=ROOT)
    kit.mkdir(parents=True, exist_ok=True)
    for message in map(json.loads, lines.splitlines()):
        if message.get("executable"):
            copy = shutil.copy(message["executable"], kit / f"{message['target']['name']}{SUFFIX}")
            if shutil.which("strip"):
                subprocess.run(["strip", copy], check=False)


def run(*command: str | Path, limit: float | None) -> subprocess.CompletedProcess[str]:
    """From the folder of the benchmarks."""
    environment = {**os.environ, "COUPLET_REQUIRE_GPU": "1"}
    return subprocess.run(
        command,
        cwd=ROOT / "benches",
        env=environment,
        timeout=limit,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )


def answer(*command: str | Path, limit: float | None) -> Json:
    """The JSON that a command prints."""
    done = run(*command, limit=limit)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:].strip() or f"exit status {done.returncode}")
    printed: Json = json.loads(done.stdout)
    return printed


def tests(program: Path, pattern: str, limit: float | None) -> Json:
    """On the first GPU."""
    done = run(program, pattern, "--color=never", limit=limit)
    outcomes = re.findall(r"^test (\S+) +\.\.\. (\w+)", done.stdout, re.MULTILINE)
    result: Json = {"passed": sum(outcome == "ok" for _, outcome in outcomes)}
    result["failed"] = [name for name, outcome in outcomes if outcome != "ok"]
    if done.returncode or result["failed"] or not outcomes:
        result["error"] = (done.stderr[-4000:] + done.stdout[-4000:]).strip()
    return result


def start_up(couplet: Path, device: str, limit: float | None) -> Json:
    """The seconds of a whole process for one face, once the driver's cache is warm."""

    def seconds(on: str) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            start, face = time.perf_counter(), ROOT / "assets/samples/hopper.png"
            answer(
                couplet,
                "apply",
                face,
                "-o",
                f"{scratch}/a.png",
                "--model=face",
                f"--device={on}",
                "--json",
                limit=limit,
            )
            return time.perf_counter() - start

    return {name: [seconds(on), seconds(on)][1] for name, on in [("cpu", "cpu"), ("gpu", device)]}


def against_targets(bench: Json, rates: Json) -> list[Json]:
    """With the usual tiles."""
    timings = {own["work"]: own for own in bench["devices"][1]["timings"]}
    rows = []
    for work, kind, target in TARGETS:
        seconds = timings[work]["resident_seconds" if kind == "resident" else "seconds"]
        rate = timings[work]["pictures"] / seconds if seconds else None
        torch = rates.get(work, {}).get(kind)
        rows.append(
            {
                "work": work,
                "kind": kind,
                "rate": rate,
                "h100_target": target,
                "times_torch": rate and torch and rate / torch,
            }
        )
    return rows


def write(report: Json, path: Path) -> None:
    """With the targets and the plot, from the fullest timings that there are."""
    benches = [report[name] for name in ("headline", "full") if "devices" in report.get(name, {})]
    torch = report.get("torch", {}).get("rates", {})
    if benches:
        report["targets"] = against_targets(benches[0], torch)
        path.with_suffix(".svg").write_text(gpu_plot.svg(benches[-1], torch), encoding="utf-8")
    path.write_text(json.dumps(report, indent=1))


def main() -> None:
    """Writes the report again after each part, so that one that hangs loses nothing."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", action="store_true")
    parser.add_argument("--kit", type=Path, default=ROOT / "target/gpu-kit")
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--output", type=Path, default=RESULTS)
    parser.add_argument("--tests", default="gpu::", help="a part of the names of those to run")
    args = parser.parse_args()
    if args.build:
        return build(args.kit)
    couplet, suite = (args.kit.resolve() / f"{name}{SUFFIX}" for name in ("couplet", "backends"))
    rehearsal = args.device == "software"
    if rehearsal and args.output.resolve() == RESULTS:
        parser.error("a software driver's times are no GPU results: give another --output")
    if not (couplet.exists() and suite.exists()):
        parser.error(f"{args.kit} lacks the programs: run this with --build first")
    devices = answer(couplet, "devices", "--json", limit=60)
    if not devices["software" if rehearsal else "gpus"]:
        parser.error(
            "{cause}: {help}".format(**devices["no_gpu"])
            if not rehearsal
            else "there is no software driver"
        )

    deadline = time.monotonic() + SECONDS

    def limit(seconds: float) -> float | None:
        return None if rehearsal else max(min(seconds, deadline - time.monotonic()), 1)

    def bench(*flags: str) -> Json:
        return answer(
            couplet, "bench", *flags, f"--device={args.device}", "--json", limit=limit(240)
        )

    def torch() -> Json:
        if not importlib.util.find_spec("torch"):
            return {"skipped": "PyTorch is not installed"}
        flags = ["--device=cpu", "--faces=64"] if rehearsal else [f"--device=cuda:{index}"]
        return answer(
            sys.executable,
            "-m",
            "peers.on_cuda",
            couplet,
            ROOT / "assets/models",
            *flags,
            limit=limit(150),
        )

    parts: dict[str, Callable[[], Json]] = {
        "tests": lambda: tests(suite, args.tests, limit(150)),
        "headline": lambda: bench("--model=csl", "--model=face"),
        "start_up": lambda: start_up(couplet, args.device, limit(10)),
        "torch": torch,
        "full": lambda: bench("--full", *(f"--model={name}" for name in MODELS)),
    }
    today, index = datetime.date.today().isoformat(), int(args.device.partition(":")[2] or 0)
    card = "rehearsal" if rehearsal else devices["gpus"][index]["name"]
    path = args.output / f"{re.sub('[^a-z0-9]+', '-', card.lower()).strip('-')}-{today}.json"
    report: Json = {
        "hardware": not rehearsal,
        "date": today,
        "system": platform.platform(),
        "devices": devices,
    }
    args.output.mkdir(parents=True, exist_ok=True)
    for name, part in parts.items():
        start = time.perf_counter()
        try:
            report[name] = part()
        except (OSError, RuntimeError, ValueError, subprocess.TimeoutExpired) as error:
            report[name] = {"error": str(error)}
        print(
            f"{name}: {report[name].get('error', 'done')} ({time.perf_counter() - start:.0f} s)",
            flush=True,
        )
        write(report, path)
    print(*report.get("targets", []), sep="\n")
    print(f"wrote {path}")
    sys.exit(any("error" in report[name] for name in parts))


if __name__ == "__main__":
    main()
