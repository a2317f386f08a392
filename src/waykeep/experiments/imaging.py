"""`waykeep views`, `edit` and `features`: the steps from panoramas to a feature store, each on its own."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from waykeep import team
from waykeep.data.readers import split_file
from waykeep.editing.sheet import contact_sheet
from waykeep.errors import InputError
from waykeep.experiments.benchmarks import read_split
from waykeep.experiments.config import Config, Settings, load_config
from waykeep.experiments.features import HOUSES
from waykeep.experiments.machine import prepare_device
from waykeep.experiments.setting import data_for
from waykeep.experiments.studio import Studio
from waykeep.files import PathLike, read_json, refuse_changes, write_json
from waykeep.imagery.pictures import write_picture
from waykeep.imagery.view_folders import is_written, write_views
from waykeep.progress import track
from waykeep.world.features import ORIGINAL, FeatureStore

_HOUSES = 3  # unless benchmark.houses says otherwise


def views(
    source: PathLike,
    out: PathLike,
    data: PathLike | None = None,
    scans: Sequence[str] = (),
    settings: Settings | None = None,
) -> Path:
    """Write the 36 views of each panorama in a folder, or in generated "houses". The same call resumes."""
    imagery, folder = _studio(source, data, None, settings).imagery, Path(out)
    keys, record = imagery.viewpoints(scans), folder / "views.json"
    made = {scan: imagery.fingerprint([scan]) for scan in scans or imagery.scans}
    if not record.exists() and any(folder.glob("*/*")):
        raise InputError(f"{folder}: it holds files that these views could overwrite. Choose another --out.")
    with team.sole_writer(folder):
        if team.leads():
            before, now = read_json(record, dict) if record.exists() else {}, msgspec.to_builtins(made)
            refuse_changes(folder, now | before, before | now)
            write_json(record, before | now)
        team.wait()
        for key in track([key for key in team.share(keys) if not is_written(folder, key)], "Writing views"):
            write_views(folder, key, imagery.views(key), imagery.labels(key) if imagery.has_labels(key) else None)
    return folder


def edit(
    source: PathLike,
    out: PathLike,
    edits: Sequence[str] = (),
    viewpoint: str = "",
    data: PathLike | None = None,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> Path:
    """Write a contact sheet of one viewpoint: by default the first, under every edit that the settings allow."""
    studio = _studio(source, data, config, settings)
    keys = [key for key in studio.imagery.viewpoints() if viewpoint in ("", *key, "/".join(key))]
    if not keys:
        raise InputError(f"{source}: no scan or viewpoint is named {viewpoint}.")
    names = edits or _possible_edits(studio.config, studio.imagery.has_labels(keys[0]))
    sheet = contact_sheet(studio.imagery, keys[0], {name: studio.edit(name) for name in names})
    if team.leads():
        write_picture(Path(out), sheet)
    return Path(out)


def image_features(
    source: PathLike,
    out: PathLike,
    edits: Sequence[str] = (),
    data: PathLike | None = None,
    scans: Sequence[str] = (),
    config: PathLike | None = None,
    settings: Settings | None = None,
    pictures: PathLike | None = None,
) -> FeatureStore:
    """Encode the original views, and each edit as a variant. `pictures` also keeps them. The same call resumes."""
    studio = _studio(source, data, config, settings)
    if pictures and not Path(out).exists() and any(Path(pictures).glob("*")):
        raise InputError(f"{pictures}: it holds files that these views would be mixed with. Choose another folder.")
    for name in edits:
        studio.edit(name).made_from()  # so that a mistake shows, and networks are trained, before the long part
    for name in dict.fromkeys([ORIGINAL, *edits]):
        store = studio.encode(name, scans, Path(out), Path(pictures) if pictures else None)
    return store


def _possible_edits(config: Config, labelled: bool) -> list[str]:
    styled = ["st"] if config.style.weights or config.style.updates else []
    synthesised = (
        ["is1", "is2", "is1-m", "is2-m"] if labelled and (config.spade.weights or config.spade.updates) else []
    )
    return [*styled, *synthesised, "frequency"]


def _studio(source: PathLike, data: PathLike | None, preset: PathLike | None, settings: Settings | None) -> Studio:
    generated = str(source) == HOUSES and not Path(source).exists()
    given = {"features.images": HOUSES if generated else str(Path(source).resolve())} | dict(settings or {})
    config = load_config(preset, given)
    benchmark = config.benchmark
    benchmark.houses = (benchmark.houses or _HOUSES) if generated else 0
    folder = data_for(config, data)
    splits = [split for split in benchmark.train if split_file(folder, split).exists() and not benchmark.scans]
    training = benchmark.scans or sorted({e.scan for split in splits for e in read_split(benchmark, folder, split)})
    return Studio(config, folder, prepare_device(config.device), training)
