"""The commands for a user's own building, sentence or plug-in."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import waykeep
from waykeep.cli.imagery import Encoder, Size, feature_settings
from waykeep.cli.options import Data, Set, show
from waykeep.cli.settings import parse_settings

app = typer.Typer()


@app.command()
def building(
    photos: Annotated[Path, Argument(help="A folder of equirectangular photos.")],
    positions: Annotated[Path, Option(help="A table of photo, x, y and optionally z and heading.")],
    out: Annotated[Path, Option(help="The folder to write.")],
    edges: Annotated[Path | None, Option(help="A table of from and to. Default: join near viewpoints.")] = None,
    run: Annotated[Path | None, Option(help="Make features like this run's, and episodes by its speaker.")] = None,
    name: Annotated[str | None, Option(help="The scan's. Default: that of --out.")] = None,
    paths: Annotated[int, Option(min=2, help="The most episodes to write.")] = 300,
    encoder: Encoder = None,
    size: Size = None,
    data: Data = None,
    changes: Set = None,
) -> None:
    """Make a scan, with its graph, features and episodes, from your own photos."""
    settings = feature_settings(changes, size, encoder=encoder)
    print(waykeep.building(photos, positions, out, edges, run, name, paths, data, settings))


@app.command()
def learn(
    run: Annotated[Path, Argument(help="A finished run. It is left as it is.")],
    building: Annotated[Path, Argument(help="A folder from `waykeep building`.")],
    out: Annotated[Path, Option(help="The new run's folder.")],
    data: Data = None,
    changes: Set = None,
) -> None:
    """Have a finished run learn one more building, and say what it gained and forgot. The same command resumes."""
    waykeep.learn(run, building, out, data, parse_settings(changes))
    show([out], waykeep.report(out))


@app.command()
def walk(
    run: Annotated[Path, Argument(help="A finished run.")],
    instruction: str,
    scan: Annotated[str, Option()],
    start: Annotated[str, Option(help="A viewpoint.")],
    heading: Annotated[float, Option(help="Degrees clockwise from +y.")] = 0.0,
    picture: Annotated[Path | None, Option("--map", help="Draw the walk in this SVG, PDF or PNG file.")] = None,
    building: Annotated[Path | None, Option(help="A folder from `waykeep building` that holds the scan.")] = None,
    data: Data = None,
    device: str = "auto",
) -> None:
    """Follow one instruction, and print the walk as JSON."""
    walked = waykeep.load(run, data, device, [building] if building else []).walk(scan, start, instruction, heading)
    if picture:
        walked.save_map(picture)
    print(json.dumps({"viewpoints": walked.viewpoints, "metres": walked.metres, "stopped": walked.stopped}))


@app.command()
def conform(
    kind: Literal["method", "agent", "edit", "dataset"],
    name: Annotated[str, Argument(help="Its name; for a data set, NAME/SPLIT.")],
    data: Data = None,
    changes: Set = None,
) -> None:
    """Run the checks that waykeep's own methods, agents, edits and data sets pass."""
    for check in waykeep.conform(kind, name, parse_settings(changes), data):
        print(f"ok: {check}")
