"""Plots each model's quality against its speed."""

import json
import subprocess
import sys
from pathlib import Path

import matplotlib.figure
from material import PEER, model, rendered
from timing import couplet, measure


def plot(rates: dict[str, float], test: Path, output: Path) -> None:
    """`rates` are in faces a second, and `test` is a folder of faces that no model has seen."""
    figure = matplotlib.figure.Figure((7.5, 3.8), 110, layout="constrained")
    axes = figure.subplots()
    for name, rate in rates.items():
        if name == "SPAN":
            small = rendered("test-small", "low-res", str(test))
            measure([sys.executable, *PEER, "apply", "span", "-", small, "span"])
        entrant = "--outputs=SPAN=span" if name == "SPAN" else f"--model={model(name)}"
        scores = json.loads(
            subprocess.check_output(couplet("eval", "--target", test, entrant, "--json"))
        )
        psnr, label = scores["results"][-1]["psnr"], name.replace("SPAN", "SPAN, on ncnn")
        axes.plot(rate, psnr, "o", color="grey" if name == "SPAN" else "tab:blue")
        offset = {"csl, K = 1": (28, 3), "2ddcm": (0, -14)}.get(name, (0, 7))
        axes.annotate(label, (rate, psnr), offset, textcoords="offset points", ha="center")
    axes.set(xscale="log", xlabel="faces a second, on one CPU thread", ylabel="PSNR in dB, ×4")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.margins(0.1, 0.13)
    axes.grid(alpha=0.3)
    figure.savefig(output)
