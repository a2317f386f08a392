"""The report's episode browser, in headless Chromium, and maps."""

import csv
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from makers import QUICK, read, write
from playwright.sync_api import sync_playwright

import waykeep
from waykeep.evaluation.journal import Place
from waykeep.reports.maps import floors

pytestmark = pytest.mark.xdist_group(__name__)  # so that only one worker makes the shared fixture

AWKWARD = '=1+1 </script><img src=x onerror="document.title=1"> & $x_1$ 50% \\input{a} बाएँ'


@pytest.fixture(scope="module")
def folder(houses, tmp_path_factory):
    """Two runs on a stream with awkward instructions and captions, and another tool's predictions."""
    folder = tmp_path_factory.mktemp("browsed")
    data = shutil.copytree(houses, folder / "data")
    records = read(data / "R2R/R2R_train.json")
    write(
        data / "R2R/R2R_train.json",
        [r | {"instructions": [f"{AWKWARD} {t}" for t in r["instructions"]]} for r in records],
    )
    for scan in {record["scan"] for record in records}:
        write(data / f"captions/{scan}.json", {f"v{n:03d}": [f"{AWKWARD} {i}" for i in range(8)] for n in range(70)})
    for method in "vanilla", "esr":
        waykeep.run(
            "cvln-houses", data, folder / method, QUICK | {"benchmark.houses": 0, "method": method, "train.updates": 12}
        )
    held = {name.partition("_")[0] for domain in read(folder / "esr/domains.json") for name in domain["val"]}
    split = write(folder / "val.json", [r for r in read(data / "R2R/R2R_train.json") if str(r["path_id"]) in held])
    perfect = [
        {"instr_id": f"{r['path_id']}_{j}", "trajectory": [[v, 0, 0] for v in r["path"]]}
        for r in read(split)
        for j in range(3)
    ]
    write(folder / "theirs.json", perfect)
    return folder


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def opened(browser, file):
    page = browser.new_page(viewport={"width": 1200, "height": 900})
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(error))
    page.on(
        "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or page.faults.append(request)
    )
    page.goto(file.as_uri())
    return page


def test_browsing_runs_beside_another_tools_predictions(command, browser, folder, tmp_path):
    theirs = ["--predictions", folder / "theirs.json", "--episodes", folder / "val.json", "--data", folder / "data"]
    done = command("report", folder / "vanilla", folder / "esr", *theirs, "--out", "report")
    assert done.returncode == 0, done.stderr
    page = opened(browser, tmp_path / "report/report.html")
    later = ", just after learning the domain"
    assert page.locator("#first option").all_inner_texts() == [
        "Vanilla",
        f"Vanilla{later}",
        "ESR",
        f"ESR{later}",
        "theirs.json",
    ]
    assert page.inner_text("#instruction").startswith(AWKWARD)
    assert page.locator(".seen").first.inner_text().startswith(AWKWARD)
    assert page.title() == "waykeep report"

    def listed(**choices):
        for name, label in choices.items():
            page.select_option(f"#{name}", label=label)
        return [text.split()[1] for text in page.locator("#episodes option").all_inner_texts()]

    scores = read(folder / "esr/scores/val.json")
    failures = {name for name, success in zip(scores["ids"], scores["scores"]["sr"], strict=True) if not success}
    assert set(listed(first="ESR", outcome="failure")) == failures != set()
    assert set(listed(second="theirs.json", outcome="only the second succeeds")) == failures
    assert (len(listed(outcome="all", scan="house001")), len(listed(domain="house002"))) == (9, 0)
    name = listed(scan="all")[0]

    [walk] = [entry["trajectory"] for entry in read(folder / "esr/predictions/val.json") if entry["instr_id"] == name]
    assert page.locator("#map .first").count() == len(walk) - 1
    assert page.locator("#map .second").count() == page.locator("#map .reference").count() > 0
    for step in range(min(3, len(walk))):
        assert f"Step {step + 1} " in page.inner_text("#where")
        chances = [
            float(text.strip(" %"))
            for text in page.locator("#choices table").first.locator(".chance").all_inner_texts()
        ]
        assert sum(chances) == pytest.approx(100, abs=0.5)
        assert float(page.locator(".taken .chance").first.inner_text().strip(" %")) == max(chances)
        page.click("#forward")
    with page.expect_download() as saved:
        page.click("#save")
    assert ElementTree.parse(saved.value.path()).getroot().tag == "{http://www.w3.org/2000/svg}svg"
    assert page.faults == []

    rows = list(csv.reader((tmp_path / "report/tables/episodes1.csv").open()))
    assert all(row[2].startswith(f"'{AWKWARD}") for row in rows[1:])
    assert r"\& \$x\_1\$ 50\% \textbackslash{}input\{a\}" in (tmp_path / "report/tables/episodes1.tex").read_text()
    assert "theirs.json" in (tmp_path / "report/tables/predictions.csv").read_text()


def test_generated_houses_show_their_views(browser, tmp_path):
    waykeep.run("cvln-houses", out=tmp_path, settings=QUICK | {"benchmark.domains": 1, "benchmark.held_out": 1})
    page = opened(browser, waykeep.report(tmp_path))
    page.locator(".view img").first.scroll_into_view_if_needed()
    page.wait_for_function("() => document.querySelector('.view img').naturalWidth === 12 * 96")
    assert page.faults == []


@pytest.mark.filterwarnings("ignore:Glyph", "ignore:Matplotlib currently")
def test_maps_export_to_svg_and_pdf(command, folder, tmp_path):
    name = read(folder / "theirs.json")[0]["instr_id"]
    done = command("map", folder / "esr", "--episode", name, "--out", "map.pdf")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "map.pdf").read_bytes().startswith(b"%PDF")
    drawn = waykeep.draw_map(
        name, tmp_path / "map.svg", (), folder / "theirs.json", folder / "val.json", folder / "data"
    )
    text = " ".join(ElementTree.parse(drawn).getroot().itertext())
    assert AWKWARD in text
    assert "theirs.json" in text


def test_floors_follow_the_common_heights():
    heights = [4.5, 4.6, 4.4, 1.5, 1.6, 1.4, 1.5, 2.3, 3.8, -1.4, -1.5, -1.5]
    assert floors(Place([], np.c_[np.zeros((12, 2)), heights].tolist(), [])) == [2, 2, 2, 1, 1, 1, 1, 1, 2, 0, 0, 0]
