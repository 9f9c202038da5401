"""eval with other tools' results, and its report in a real browser."""

import base64
import csv
import io
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import faces, load, refusal, report, run, save, save_all, tree
from playwright.sync_api import sync_playwright

HOSTILE = ["=SUM(1+1)", "<img src=x onerror=alert(1)>", 'a,"b"\n&amp;', "@é-顔", "<!--"]


def sheet():
    with open("report/scores.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_outputs_score_as_the_model_that_made_them():
    save_all("large", faces(5, (120, 96)))
    run("render", "low-res", "large", "-o", "small")
    run("apply", "small", "-o", "made", "--format", "tiff")
    save("made/extra.png", faces(1)[0])
    flags = ("eval", "--target", "large", "--outputs", "theirs=made", "--outputs", "truth=large")
    _, ours, theirs, truth = report(*flags, "--model", "csl", "--report", "report")["results"]
    assert {**ours, "model": "theirs", "device": "files"} == theirs
    assert (truth["psnr"], truth["ssim"], truth["mse"]) == (100, 1, 0)
    rows = [row for row in sheet() if row["model"] == "csl"]
    error = (load("made/0003.tiff").astype(float) - load("large/0003.png")) / 255
    assert (len(rows), rows[3]["file"]) == (5, "0003.png")
    assert float(rows[3]["mse"]) == pytest.approx((error**2).mean(), abs=1e-9)
    assert [result["model"] for result in report(*flags)["results"]] == [
        "bicubic",
        "theirs",
        "truth",
    ]
    back = report("eval", "--target", "large", "--reverse", "--outputs", "shrunk=small")
    assert back["results"][1]["psnr"] == 100


def test_a_score_never_rests_on_fewer_pictures():
    save_all("large", faces(5, (16, 16)))
    save_all("made", faces(3, (16, 16)))
    flags = ("eval", "--target", "large", "--report", "report", "--outputs")
    assert "made: it lacks the results for 2 of 5 pictures, such as 0003.png" in refusal(
        *flags, "x=made"
    )
    save_all("made", faces(5, (16, 16)))
    save("made/0002.png", faces(1, (16, 12))[0])
    assert "0002.png: it is 12x16, but its truth is 16x16" in refusal(*flags, "x=made")
    Path("made/0002.png").write_bytes(b"no")
    assert "0002.png" in refusal(*flags, "x=made")
    assert "a name and a folder" in refusal(*flags, "made")
    assert "is taken" in refusal(*flags, "bicubic=large")
    assert not Path("report").exists()


def test_a_report_replaces_only_a_report():
    save_all("large", faces(1, (8, 8)))
    flags = ("eval", "--target", "large", "--report", "report")
    run(*flags)
    run(*flags, "--model", "bspline")
    assert [(row["model"], row["ssim"]) for row in sheet()] == [("bicubic", ""), ("bspline", "")]
    for name in ("scores.csv", "index.html"):
        Path("report", name).write_text("mine")
        before = tree("report")
        assert f"{name}: it exists, and is no part of a report" in refusal(*flags)
        assert tree("report") == before


def test_the_page_in_a_browser():
    names = HOSTILE + [f"plain{index}" for index in range(15)]
    truths = faces(20, (32, 24))
    for index, (name, truth) in enumerate(zip(names, truths, strict=True)):
        save(f"large/{name}.png", truth)
        save(f"made/{name}.png", (truth.astype(int) + 2 * index + 1).clip(0, 255).astype("u1"))
    label = "+</table><script>alert(2)</script>"
    results = report(
        "eval", "--target", "large", "--outputs", f"{label}=made", "--report", "report"
    )["results"]
    cells = {row[column] for row in sheet() for column in ("file", "model")}
    assert {f"'{label}", "'=SUM(1+1).png", "'@é-顔.png", f"{HOSTILE[2]}.png"} <= cells

    # The page needs nothing beside it.
    shutil.copy("report/index.html", "alone.html")
    browser = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert browser, "no chromium is on the PATH, and CHROMIUM names none"
    with sync_playwright() as playwright:
        page, events = playwright.chromium.launch(executable_path=browser).new_page(), []
        for event in ("dialog", "pageerror", "console"):
            page.on(event, lambda what: events.append(what))
        page.on(
            "request", lambda request: request.url.endswith("alone.html") or events.append(request)
        )
        page.goto(Path("alone.html").resolve().as_uri())

        last = page.locator("#scores tr").last.locator("th, td").all_inner_texts()
        assert last[:2] == [label, f"{results[1]['psnr']:.3f}"] and last[4].endswith(
            " =SUM(1+1).png"
        )
        assert (
            page.evaluate("[...document.images].map(i => i.naturalWidth)") == [6, 24, 24, 24] * 12
        )
        totals = {
            name: sum(
                float(row["psnr"]) for row in sheet() if row["file"].lstrip("'") == f"{name}.png"
            )
            for name in names
        }
        order = sorted(names, key=totals.get)
        for kind, expected in [("worst", order[:3]), ("best", order[:-4:-1])]:
            shown = page.locator(f"#{kind} td:first-child").all_inner_texts()
            assert [text.strip() for text in shown] == [
                f"{name}.png".replace("\n", "\\n") for name in expected
            ]
        address = page.locator("#worst img").nth(3).get_attribute("src")
        assert np.array_equal(
            load(io.BytesIO(base64.b64decode(address.split(",")[1]))), truths[names.index(order[0])]
        )

        first, other = page.locator("#spread img").first, page.locator("#spread img").nth(3)
        before = other.bounding_box()
        first.click(position={"x": 1, "y": 1})
        after = other.bounding_box()
        assert after["width"] == 3 * before["width"] and abs(after["x"] - before["x"]) < 5
        assert not events
