"""The manual's examples. Blocks marked `sh` and `python` run, shrunk; `bash`, `py` and `toml` ones must parse."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import typer
from in_process import succeed, sweeping_here
from makers import TINY_EDITS, read, write
from msgspec import structs
from PIL import Image

from waykeep.cli.main import app
from waykeep.experiments import config, grid
from waykeep.imagery import captions
from waykeep.imagery.projection import Camera
from waykeep.seeds import stream

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def shrunk(settings):
    for table in "style", "spade", "speaker":
        if getattr(settings, table).updates:
            setattr(settings, table, structs.replace(getattr(settings, table), **TINY_EDITS[table]))
    benchmark, features = settings.benchmark, settings.features
    settings.train.updates, settings.train.batch, settings.start.word_encoder = min(settings.train.updates, 2), 2, ""
    settings.train.steps = min(settings.train.steps, 5)
    settings.back_translation.updates, settings.back_translation.count = min(settings.back_translation.updates, 1), 8
    benchmark.houses, benchmark.domains, benchmark.held_out = min(benchmark.houses, 2), min(benchmark.domains, 2), 2
    if features.images:
        features.camera, features.width = Camera(16, 12), 0
    return settings


@pytest.fixture
def desk(houses, tmp_path, monkeypatch):
    """A folder with what the examples assume. Generated houses stand in for R2R, and noise for a sentence encoder."""
    data = shutil.copytree(houses, tmp_path / "data")
    few = read(data / "R2R/R2R_val_unseen.json")[:5]
    for split in "val_seen", "val_unseen", "test":
        write(
            data / f"R2R/R2R_{split}.json",
            [
                r | {"path": r["path"][:1]} if split == "test" else r | {"path_id": f"{split}{r['path_id']}"}
                for r in few
            ],
        )
    for graph in data.glob("connectivity/*"):
        write(
            data / f"captions/{graph.name.partition('_')[0]}.json",
            {v["image_id"]: ["A room.", "A door."] for v in read(graph)},
        )
    (tmp_path / "photos").mkdir()
    names = ["hall", "kitchen", "bath", "bed", "study"]
    for name in names:
        Image.fromarray(stream(name).integers(256, size=(32, 64, 3), dtype=np.uint8)).save(
            tmp_path / f"photos/{name}.jpg"
        )
    (tmp_path / "positions.csv").write_text(
        "photo,x,y\n" + "".join(f"{name},{2.5 * x},0\n" for x, name in enumerate(names))
    )

    as_config = config.as_config
    for module in "folder", "config":  # in this order, or the first would import the second's patch
        monkeypatch.setattr(f"waykeep.experiments.{module}.as_config", lambda *given: shrunk(as_config(*given)))
    monkeypatch.setattr(
        captions, "embed", lambda _, texts: torch.tensor(stream("embed").normal(size=(len(texts), 128))).float()
    )
    monkeypatch.setattr("waykeep.experiments.sweep.grid", lambda *given: grid.grid(*given)[:2])
    monkeypatch.setattr("waykeep.reports.strips.MOST_PICTURES", 2)
    monkeypatch.delenv("WAYKEEP_DATA", raising=False)
    monkeypatch.chdir(tmp_path)


def parse(words):
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    preset = command.make_context("waykeep", words).params.get("preset")
    assert preset in (None, *config.preset_names())


@pytest.mark.parametrize("page", [page for page in PAGES if "```" in page.read_text()], ids=lambda page: page.stem)
@sweeping_here()
def test_examples(page, desk):
    names = {}
    for kind, text in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        if kind in ("python", "py"):
            code = compile(text, page.name, "exec")
            exec(code, names) if kind == "python" else None
        elif kind == "toml" and "extends" in text:
            Path("example.toml").write_text(text)
            config.load_config("example.toml")
        elif kind in ("sh", "bash"):
            for words in (shlex.split(line, comments=True) for line in text.splitlines()):
                if "waykeep" in words and kind == "bash":
                    parse(words[words.index("waykeep") + 1 :])
                elif "waykeep" in words:
                    succeed(words[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_every_key_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    keys = {
        key
        for name, table in config.as_table(config.load_config(None)).items()
        for key in (table if isinstance(table, dict) else [name])
    }
    assert [key for key in keys if not re.search(rf"[`.]{key}\b", manual)] == []
