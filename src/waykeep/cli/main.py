"""The `waykeep` command. Each subcommand is one Python call, imported only when it runs."""

import gc
import json
import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import waykeep
from waykeep.cli import data as data_commands
from waykeep.cli import imagery, own
from waykeep.cli.options import Data, Json, Out, Preset, Set, show
from waykeep.cli.settings import parse_settings
from waykeep.errors import InputError

app = typer.Typer(
    help="Vision-and-Language Navigation agents that keep learning new buildings.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def demo(out: Out = None, changes: Set = None) -> None:
    """Show forgetting, what prevents it, and edited environments, on generated houses. Needs no download."""
    page = waykeep.demo(out, parse_settings(changes))
    show([page.parent], page)


@app.command()
def run(preset: Preset, data: Data = None, out: Out = None, changes: Set = None) -> None:
    """Train and evaluate. The same command resumes."""
    from waykeep.experiments.identity import default_folder

    settings = parse_settings(changes)
    out = out or default_folder(preset, settings)
    waykeep.run(preset, data, out, settings)
    show([out])


@app.command()
def sweep(
    preset: Preset,
    data: Data = None,
    out: Out = None,
    changes: Set = None,
    jobs: Annotated[int | None, Option(min=1, help="Runs at a time. Default: one for each GPU, or else core.")] = None,
    slurm: Annotated[bool, Option("--slurm", help="Submit each run as a job, with the settings of [slurm].")] = False,
) -> None:
    """Run a grid of methods, curricula and settings, then report on it. The same command resumes."""
    swept = waykeep.sweep(preset, data, out, parse_settings(changes), jobs, slurm)
    show([swept.folder], waykeep.report(swept.folder))
    if swept.failed:
        reasons = "".join(f"\n  {folder}: {reason}" for folder, reason in swept.failed.items())
        raise InputError(f"{len(swept.failed)} runs failed. The same command tries them again.{reasons}")


@app.command()
def predict(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Several runs make an ensemble.")],
    split: Annotated[str, Option(help="Such as val_unseen, test, rxr/val_seen, or an episodes file.")],
    data: Data = None,
    out: Annotated[Path | None, Option(help="The file to write. Default: standard output.")] = None,
    device: str = "auto",
) -> None:
    """Write walks in the leaderboard's format."""
    from waykeep.evaluation.submissions import submission_text

    entries = waykeep.predict(runs, split, data, out, device)
    if not out:
        print(submission_text(entries), end="")


@app.command()
def score(
    predictions: Path,
    episodes: Annotated[Path, Option(help="The R2R, RxR or NDH file that was predicted.")],
    data: Data = None,
    as_json: Json = False,
    supervision: Annotated[Literal["trusted", "planner", "player"], Option(help="NDH's reference path.")] = "trusted",
    spl_length: Annotated[Literal["shortest", "reference"], Option(help="SPL's ideal length.")] = "shortest",
) -> None:
    """Validate and score anyone's walks."""
    scores = waykeep.score(predictions, episodes, data, supervision, spl_length)
    print(
        json.dumps(scores) if as_json else "\n".join(f"{name:9}{round(value, 2):>8}" for name, value in scores.items())
    )


Runs = Annotated[list[Path] | None, Argument(metavar="RUN_OR_SWEEP...")]
Predictions = Annotated[list[Path] | None, Option(help="Any tool's predictions file. May be repeated.")]
Predicted = Annotated[Path | None, Option(help="The episodes that --predictions are for.")]


@app.command()
def report(
    runs: Runs = None,
    out: Annotated[Path | None, Option(help="The folder to write. Default: the first one given.")] = None,
    predictions: Predictions = None,
    episodes: Predicted = None,
    data: Data = None,
) -> None:
    """Make tables, plots and a page that browses the walks."""
    show(runs or [], waykeep.report(runs or (), out, predictions or (), episodes, data))


@app.command("map")
def draw_map(
    episode: Annotated[str, Option(help="Its id.")],
    out: Annotated[Path, Option(help="An SVG, PDF or PNG file.")],
    runs: Runs = None,
    predictions: Predictions = None,
    episodes: Predicted = None,
    data: Data = None,
) -> None:
    """Draw one episode's walks from above."""
    print(waykeep.draw_map(episode, out, runs or (), predictions or (), episodes, data))


@app.command()
def speak(
    preset: Annotated[str, Argument(metavar="PRESET|FILE.toml|RUN", help="Whose speaker, trained if need be.")],
    out: Annotated[Path, Option(help="The R2R file to write.")],
    data: Data = None,
    changes: Set = None,
) -> None:
    """Write instructions for unlabelled paths, and print the speaker's BLEU."""
    for split, bleu in waykeep.speak(preset, out, data, parse_settings(changes)).items():
        print(f"BLEU on {split}: {bleu:.1f}")


@app.command()
def bench(
    data: Data = None,
    changes: Set = None,
    as_json: Json = False,
    only: Annotated[list[str] | None, Option(help="A row, or its first part such as world. May be repeated.")] = None,
) -> None:
    """Time fixed work, to compare with the original programs."""
    rows = waykeep.bench(data, parse_settings(changes), only or ())
    print(json.dumps(rows) if as_json else "\n".join(f"{name:16}{row['seconds']:9.4f} s" for name, row in rows.items()))


for commands in imagery.app, own.app:
    app.add_typer(commands)
app.add_typer(data_commands.app, name="data")


def main() -> None:
    signals = []

    def stop(number: int, _: object) -> None:
        """Leave by an exception, so that half-written files are cleared and a sweep stops its runs."""
        signals.append(number)
        sys.exit(128 + number)

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, stop)
    try:
        app(prog_name="waykeep")
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory. Use smaller inputs or batches.")
    finally:
        gc.freeze()  # or Python would search all of torch for garbage on its way out
        if signals:  # whatever a library made of the exception on its way out
            print("Stopped. The same command carries on.", file=sys.stderr)
            sys.exit(128 + signals[0])
