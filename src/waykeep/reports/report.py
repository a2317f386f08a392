"""`waykeep report`: one offline page, and each table and plot as a file of its own."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from waykeep.errors import InputError
from waykeep.files import PathLike, as_paths, write_bytes
from waykeep.reports.browser import browser_data, episode_table
from waykeep.reports.formats import as_csv, as_latex, as_markdown, markdown_text
from waykeep.reports.plots import plots
from waykeep.reports.runs import Section, find_runs, sections
from waykeep.reports.summary import all_tables
from waykeep.reports.tables import METRICS, Table
from waykeep.reports.walkers import Album, gather_walks

_PAGES = Environment(loader=PackageLoader("waykeep.reports", ""), autoescape=True, trim_blocks=True, lstrip_blocks=True)


def report(
    runs: PathLike | Sequence[PathLike] = (),
    out: PathLike | None = None,
    predictions: PathLike | Sequence[PathLike] = (),
    episodes: PathLike | None = None,
    data: PathLike | None = None,
    pictures: Mapping[str, PathLike] | None = None,
) -> Path:
    """Report on run and sweep folders, in `out` or else the first of them, and return the path of report.html.

    `predictions` are any tool's files for `episodes`. `pictures` are PNG files to show, by their titles.
    """
    paths = as_paths(runs)
    if not (paths or (predictions and out)):
        raise InputError("Give a run or sweep folder, or --predictions with --episodes and --out.")
    found, folder = sections(find_runs(paths)), Path(out) if out else paths[0]
    albums = gather_walks(found, predictions, episodes, data)
    parts = [_part(section, folder, _file_prefix(section) if len(found) > 1 else "") for section in found]
    parts += [{"title": album.title, "tables": [_saved(_predicted(album), folder)]} for album in albums if album.scores]
    for number, album in enumerate(albums, 1):
        _saved(episode_table(album, number), folder)
    markdown = [
        line
        for part in parts
        for line in [
            f"## {markdown_text(part['title'])}\n",
            *map(as_markdown, part["tables"]),
            *part.get("figures", []),
        ]
    ]
    shown = {title: base64.b64encode(Path(file).read_bytes()).decode() for title, file in (pictures or {}).items()}
    page = _PAGES.get_template("report.html").render(
        sections=parts, pictures=shown, browser=albums and browser_data(albums, data)
    )
    write_bytes(folder / "report.md", "\n".join(markdown).encode())
    write_bytes(folder / "report.html", page.encode())
    return folder / "report.html"


def _part(section: Section, folder: Path, prefix: str) -> dict[str, Any]:
    pictures, figures = [], []
    for plot in plots(section):
        svg, file = io.BytesIO(), f"figures/{prefix}{plot.name}.svg"
        plot.figure.savefig(svg, format="svg", metadata={"Date": None})
        write_bytes(folder / file, svg.getvalue())
        figures.append(f"![{plot.title}]({file})\n")
        pictures.append((plot.title, base64.b64encode(svg.getvalue()).decode()))
    tables = [_saved(table, folder, prefix) for table in all_tables(section)]
    missing = [f"{row.label}, seed {run.identity.seed}" for row in section.rows for run in row.runs if not run.results]
    return {"title": section.title, "tables": tables, "pictures": pictures, "figures": figures, "missing": missing}


def _saved(table: Table, folder: Path, prefix: str = "") -> Table:
    write_bytes(folder / "tables" / f"{prefix}{table.name}.csv", as_csv(table).encode())
    write_bytes(folder / "tables" / f"{prefix}{table.name}.tex", as_latex(table).encode())
    return table


def _predicted(album: Album) -> Table:
    rows = [[label, *(f"{scores[metric]:.1f}" for metric in METRICS)] for label, scores in album.scores.items()]
    return Table("predictions", "Prediction files", ["File", *METRICS.values()], rows)


def _file_prefix(section: Section) -> str:
    return re.sub(r"[^\w-]+", "_", section.identity.benchmark) + f"-{section.identity.benchmark_key[:6]}-"
