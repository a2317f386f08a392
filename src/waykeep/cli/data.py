"""`waykeep data`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import waykeep
from waykeep.cli.options import Data, Set
from waykeep.cli.settings import parse_settings

app = typer.Typer(help="See what data is there, download it, or convert it.", no_args_is_help=True)

Preset = Annotated[str | None, Argument(metavar="[PRESET|FILE.toml]", help="Only what this needs.")]


@app.command()
def check(preset: Preset = None, data: Data = None, changes: Set = None) -> None:
    """Say what is present, missing or damaged, and where it comes from. Fails if the preset cannot run."""
    found = waykeep.check_data(preset, data, parse_settings(changes))
    print(found)
    sys.exit(not found.ok)


@app.command()
def get(
    preset: Annotated[str, Argument(metavar="[PRESET|FILE.toml]", help="What to download for.")] = "r2r-captions",
    data: Data = None,
    changes: Set = None,
    accept_terms: Annotated[
        bool, Option("--accept-terms", help="Accept the files' terms without being asked.")
    ] = False,
    mirror: Annotated[str | None, Option(metavar="URL", help="A server that has a data folder's layout.")] = None,
    run: Annotated[bool, Option("--run", help="Then run the preset.")] = False,
) -> None:
    """Download the openly hosted files that a preset lacks."""
    from waykeep.cli.main import run as run_preset

    def ask(terms: str) -> bool:
        print(terms, file=sys.stderr)
        return accept_terms or (sys.stdin.isatty() and typer.confirm("Do you accept these terms?", err=True))

    print(waykeep.get_data(preset, data, parse_settings(changes), ask, mirror))
    if run:
        run_preset(preset, data, None, changes)


@app.command("import")
def import_features(
    file: Annotated[Path, Argument(help="A feature TSV or HDF5 file, or EnvEdit's style TSV.")],
    out: Annotated[Path, Option(help="The store to write or add to.")],
    variant: Annotated[str | None, Option(help="Default: what EnvEdit's file names say, or else original.")] = None,
    encoder: Annotated[str, Option(help="What made the features. A store's variants must agree.")] = "unnamed",
    width: Annotated[int | None, Option(min=1, help="Features per view. Default: read from the file.")] = None,
) -> None:
    """Convert one of the field's feature files into a store, and print its folder."""
    print(waykeep.import_features(file, out, variant, encoder, width).folder)
