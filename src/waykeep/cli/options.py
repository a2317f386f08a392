"""What the commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from waykeep.progress import speaks

Preset = Annotated[str, Argument(metavar="PRESET|FILE.toml", help="An unknown name lists the presets.")]
Data = Annotated[Path | None, Option(help="The data folder. Default: $WAYKEEP_DATA, then ./data.")]
Out = Annotated[Path | None, Option(help="The folder to write. Default: one under ./runs.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def show(folders: list[Path], page: Path | None = None) -> None:
    """Print the first table of each benchmark. Under torchrun, one process does."""
    from waykeep.reports.summary import summary

    if speaks():
        print(summary(folders) + (f"\nReport: {page}" if page else ""))
