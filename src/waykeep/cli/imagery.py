"""The commands that take pictures to features."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import waykeep
from waykeep.cli.options import Data, Set
from waykeep.cli.settings import parse_settings
from waykeep.errors import InputError

app = typer.Typer()

_SOURCE = 'A folder of skyboxes, equirectangular photos or views, with a folder for each scan; or "houses".'
Source = Annotated[str, Argument(help=_SOURCE)]
Labels = Annotated[Path | None, Option(help="Semantic views, if they are not beside the images.")]
Size = Annotated[str | None, Option(metavar="WxH", help="Of a view. Default: 640x480, or that of ready-made views.")]
Scans = Annotated[list[str] | None, Option("--scan", help="Only this scan. May be repeated.")]
Edits = Annotated[list[str] | None, Option("--edit", help="frequency, st, is1, is2, is1-m, is2-m... May be repeated.")]
Config = Annotated[str | None, Option(metavar="PRESET|FILE.toml", help="Settings for the editors and the encoder.")]
Encoder = Annotated[str | None, Option(help="A Hugging Face name or folder. Default: CLIP ViT-B/16 for images.")]


def feature_settings(changes: list[str] | None, size: str | None, **given: Any) -> dict[str, Any]:
    """Return --set, with the options that stand for keys of [features]."""
    if size:
        if not (sides := re.fullmatch(r"(\d+)[x×](\d+)", size)):
            raise InputError(f"--size {size}: expected a width and height, such as 640x480.")
        given |= {"camera.width": int(sides[1]), "camera.height": int(sides[2])}
    own = {
        f"features.{key}": value.resolve() if isinstance(value, Path) else value
        for key, value in given.items()
        if value
    }
    return own | parse_settings(changes)


@app.command()
def views(
    source: Source,
    out: Annotated[Path, Option(help="The folder to write.")],
    data: Data = None,
    labels: Labels = None,
    size: Size = None,
    scans: Scans = None,
    changes: Set = None,
) -> None:
    """Write the 36 views of each panorama. The same command resumes."""
    print(waykeep.views(source, out, data, scans or (), feature_settings(changes, size, labels=labels)))


@app.command()
def edit(
    source: Source,
    out: Annotated[Path, Option(help="The picture to write.")] = Path("sheet.png"),
    edits: Edits = None,
    viewpoint: Annotated[str, Option(help="A scan, a viewpoint or SCAN/VIEWPOINT. Default: the first.")] = "",
    data: Data = None,
    labels: Labels = None,
    size: Size = None,
    config: Config = None,
    changes: Set = None,
) -> None:
    """Write a contact sheet of one panorama and its edits, training their networks if the settings say how."""
    print(
        waykeep.edit(source, out, edits or (), viewpoint, data, config, feature_settings(changes, size, labels=labels))
    )


@app.command()
def features(
    source: Annotated[str | None, Argument(help=f"{_SOURCE} Default: the data folder's captions.")] = None,
    out: Annotated[Path | None, Option(help="The store to write. For captions, the default is the cache.")] = None,
    edits: Edits = None,
    encoder: Encoder = None,
    preprocessing: Annotated[str | None, Option(help="own, clip, hamt, imagenet, whole or caffe.")] = None,
    width: Annotated[int | None, Option(min=1, help="Reduce the features to this many dimensions.")] = None,
    pictures: Annotated[Path | None, Option(help="Also write each variant's views under this folder.")] = None,
    data: Data = None,
    labels: Labels = None,
    size: Size = None,
    scans: Scans = None,
    config: Config = None,
    changes: Set = None,
) -> None:
    """Build a feature store from images and their edits, or from captions, and print its folder. It resumes."""
    if source is None:
        if any([edits, preprocessing, pictures, labels, size, scans, config, changes]):
            raise InputError("Without SOURCE, features come from captions, which take only --encoder and --width.")
        given = {name: value for name, value in {"encoder": encoder, "width": width}.items() if value}
        return print(waykeep.caption_features(data, out, **given).folder)
    if out is None:
        raise InputError("Give the store to write with --out.")
    settings = feature_settings(changes, size, labels=labels, encoder=encoder, preprocessing=preprocessing, width=width)
    return print(waykeep.image_features(source, out, edits or (), data, scans or (), config, settings, pictures).folder)
