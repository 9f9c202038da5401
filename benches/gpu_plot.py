"""Draws a GPU report as SVG. A machine with a card and no network may have no plotting library."""

import math
from html import escape
from typing import Any

LEFT, WIDTH, ROW = 190, 560, 20
COLOURS = {
    "CPU": "#888",
    "GPU, host to host": "#1f77b4",
    "GPU, resident": "#2ca02c",
    "PyTorch, host to host": "#ff7f0e",
    "PyTorch, resident": "#d62728",
}


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#000") -> str:
    """One label."""
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(words)}</text>'


def rates(bench: dict[str, Any], peer: dict[str, Any]) -> dict[str, list[float | None]]:
    """For each piece of work, its pictures a second in the order of the colours."""
    cpu, gpu = (device["timings"] for device in bench["devices"])
    rows = {}
    for slow, own in zip(cpu, gpu, strict=True):
        times = [slow["seconds"], own["seconds"], own["resident_seconds"]]
        torch = peer.get(own["work"], {})
        rows[own["work"]] = [own["pictures"] / each if each else None for each in times]
        rows[own["work"]] += [torch.get("host_to_host"), torch.get("resident")]
    return rows


def svg(bench: dict[str, Any], peer: dict[str, Any]) -> str:
    """Each rate on a logarithmic axis, and then each kernel's share of its limit."""
    rows, gpu = rates(bench, peer), bench["devices"][1]
    powers = [math.log10(rate) for own in rows.values() for rate in own if rate]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1

    def x(power: float) -> float:
        return LEFT + WIDTH * (power - low) / (high - low)

    parts = [text(10, ROW, f"Pictures a second: {gpu['device']}")]
    parts += [
        text(10 + 155 * n, 2 * ROW, f"● {name}", colour=own)
        for n, (name, own) in enumerate(COLOURS.items())
    ]
    y = (3 + len(rows)) * ROW
    for power in range(low, high + 1):
        parts.append(f'<path d="M{x(power):.0f} {2.5 * ROW}V{y}" stroke="#ddd"/>')
        parts.append(text(x(power), y + 14, f"{10**power:,}", "middle"))
    for line, (work, own) in enumerate(rows.items(), 3):
        parts.append(text(LEFT - 10, line * ROW + 4, work, "end"))
        for rate, colour in zip(own, COLOURS.values(), strict=True):
            if rate:
                place = f'cx="{x(math.log10(rate)):.0f}" cy="{line * ROW}"'
                parts.append(f'<circle {place} r="5" fill="{colour}"/>')

    y += 2 * ROW
    parts.append(
        text(10, y, "Share of its limit, for each kernel that takes a tenth of some work's time")
    )
    for timing in gpu["timings"]:
        for name, share in timing["of_limit"].items():
            if 10 * timing["profile"]["kernels"][name]["seconds"] >= timing["resident_seconds"]:
                y, width = y + ROW, 0.9 * WIDTH * min(share, 1)
                parts.append(text(LEFT - 10, y + 4, f"{timing['work']}: {name}", "end"))
                parts.append(
                    f'<path d="M{LEFT} {y}h{width:.0f}" stroke="#2ca02c" stroke-width="12"/>'
                )
                parts.append(text(LEFT + width + 6, y + 4, f"{share:.0%}"))
    size = f'width="{LEFT + WIDTH + 50}" height="{y + ROW}"'
    style = 'font-family="sans-serif" font-size="11" style="background:#fff"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>\n"]
    )
