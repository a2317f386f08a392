"""View features from view captions: real visual information that needs no licensed imagery."""

import math
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from waykeep.data.captions import read_captions
from waykeep.errors import InputError
from waykeep.files import PathLike, cache_entry, digest, sole_writer
from waykeep.imagery.household import household_sentences
from waykeep.imagery.sentences import SPREAD, embed, reduction
from waykeep.layouts import data_folder
from waykeep.progress import note, track
from waykeep.world import geometry
from waykeep.world.features import FeatureStore, Panorama, has_variant, write_variant
from waykeep.world.viewpoints import VIEWS

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
WIDTH = 64
_RECIPE = 1  # raise it when the same captions and settings would give other features


def caption_features(
    data: PathLike | None = None, out: PathLike | None = None, encoder: str = ENCODER, width: int = WIDTH
) -> FeatureStore:
    """Build a store from `captions/<scan>.json`, or open the one already built. It goes to the cache by default.

    A viewpoint's n captions face headings 360°·i/n. Their embeddings are reduced to `width` dimensions.
    """
    source = data_folder(data) / "captions"
    files = sorted([*source.glob("[!.]*.json"), *source.glob("[!.]*.json.gz")])
    if not files:
        raise InputError(
            f"{source}: no <scan>.json caption files here. Point --data at the folder that holds captions/."
        )
    name = f"captions, {encoder}, {width} wide, recipe {_RECIPE}"
    recipe = {"captions": {path.name: digest(path) for path in files}}
    folder = Path(out) if out else cache_entry("captions", name, recipe)
    with sole_writer(folder, patient=True):
        built = FeatureStore(folder).record() if has_variant(folder) else None
        if not built or (built.encoder, built.recipe) != (name, recipe):
            note(f"Building features for {len(files)} scans from their captions, once, in {folder}")
            write_variant(folder, _panoramas(files, encoder, width), name, recipe)
    return FeatureStore(folder)


def _panoramas(files: list[Path], encoder: str, width: int) -> Iterator[Panorama]:
    scans = {path: read_captions(path) for path in files}
    reduce = reduction(embed(encoder, household_sentences()), width)
    for path in track(list(scans), "Encoding captions"):
        captions = scans[path]
        # Embeddings are cached scan by scan, so a broken build resumes and another width costs nothing.
        embedded = SPREAD * reduce(embed(encoder, [text for texts in captions.values() for text in texts]))
        around = embedded.split([len(texts) for texts in captions.values()])
        for viewpoint, vectors in zip(captions, around, strict=True):
            yield Panorama(str(path), path.name.partition(".json")[0], viewpoint, _to_views(vectors).numpy())


def _to_views(captions: Tensor) -> Tensor:
    """Give each of the 36 views a blend of the two captions on either side of its heading."""
    spacing = math.tau / len(captions)
    aside = geometry.view_heading(torch.arange(VIEWS))[:, None] - spacing * torch.arange(len(captions))
    weights = (1 - geometry.wrap(aside).abs() / spacing).clamp(min=0).float()
    return weights / weights.sum(1, keepdim=True) @ captions
