"""A config's features: the original, edited variants and style vectors, each made once and kept in the cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from waykeep.editing.catalogue import EDITS, NAMED, edit_table
from waykeep.editing.edit import Edit
from waykeep.editing.workshop import Workshop
from waykeep.errors import InputError, refuse_leak, some
from waykeep.experiments.config import Config
from waykeep.experiments.features import HOUSES, open_store
from waykeep.files import cache_entry
from waykeep.imagery.captions import WIDTH, caption_features
from waykeep.imagery.extraction import extract, in_batches
from waykeep.imagery.folders import FolderImagery
from waykeep.imagery.house_data import UNSEEN
from waykeep.imagery.house_rendering import HouseImagery
from waykeep.imagery.imagery import Imagery
from waykeep.imagery.view_folders import write_views
from waykeep.imagery.viewer import Viewer
from waykeep.layouts import in_data
from waykeep.settings import Options, convert
from waykeep.world.features import ORIGINAL, FeatureStore
from waykeep.world.viewpoints import Key


class _FileEdit(Options, kw_only=True):
    """An edit that was made elsewhere, such as EnvEdit's released features."""

    path: str
    styles: str = ""  # for a style-aware speaker; if empty, the original's


def open_imagery(config: Config, data: Path, device: torch.device) -> Imagery:
    features, houses = config.features, config.benchmark.houses
    if features.images == HOUSES and houses:
        return HouseImagery([*range(houses), *UNSEEN], features.camera, device)
    labels = in_data(data, features.labels) if features.labels else None
    return FolderImagery(in_data(data, features.images), data, features.camera, labels, device)


@dataclass
class Studio:
    config: Config
    data: Path
    device: torch.device
    learnable: Sequence[str] = ()  # the scans that editors may learn from
    unseen: Sequence[str] = ()  # and those that they must not have

    @cached_property
    def imagery(self) -> Imagery:
        return open_imagery(self.config, self.data, self.device)

    @cached_property
    def workshop(self) -> Workshop:
        config, scans = self.config, [scan for scan in self.learnable if scan in self.imagery.scans]
        limits = self.unseen, config.benchmark.continual, config.features.batch, config.train.checkpoint_seconds
        return Workshop(self.imagery, scans, config.style, config.spade, self.data, *limits, config.features.half)

    @cached_property
    def viewer(self) -> Viewer:
        return self.config.features.viewer(self.imagery.camera)

    def features(self, edits: Sequence[str] = (), scans: Sequence[str] = ()) -> FeatureStore:
        """Return the original features, with each edit as a variant that covers these scans."""
        features, names = self.config.features, [name for name in edits if name != ORIGINAL]
        store = open_store(in_data(self.data, features.path), features.width) if features.path else None
        wanted = [name for name in names if not store or name not in store.records or name in self.config.edits]
        # Edits come first, so that runs that start together do not all wait for the original.
        edited = {name: self._edited(name, scans) for name in wanted}
        if store is None and features.images:
            store = self.encode(ORIGINAL)
        store = store or caption_features(self.data, encoder=features.encoder, width=features.width or WIDTH)
        for name, other in edited.items():
            store.borrow(name, other)
        for name in names:
            refuse_leak(f"{store.folder}, variant {name}", store.record(name).recipe.get("scans seen", ()), self.unseen)
        return store

    def styles(self, edits: Sequence[str], scans: Sequence[str]) -> FeatureStore:
        """Return each view's style vector, for the original and for each edit."""
        given, names = self.config.speaker.styles, [name for name in edits if name != ORIGINAL]
        if not (given or self.config.features.images):
            raise InputError("A style-aware speaker needs speaker.styles, or features.images to take styles from.")
        store = open_store(in_data(self.data, given)) if given else self._style_vectors(ORIGINAL)
        for name in names:
            if not given:
                store.borrow(name, self._style_vectors(name, scans))
            elif name not in store.records:
                own = self.config.edits.get(name, {}).get("styles")
                store.borrow(name, open_store(in_data(self.data, own)) if own else store)
        return store

    def styles_of(self, imagery: Imagery) -> FeatureStore:
        """Return the style vectors of other pictures, such as a new building's."""
        other = replace(self)
        other.imagery, other.workshop = imagery, self.workshop
        return other._style_vectors(ORIGINAL)

    def edit(self, name: str) -> Edit:
        options = self._table(name)
        kind = EDITS[options.pop("kind")]
        return kind(convert(options, kind.options_type, "edits", f"edits.{name}"), self.workshop)

    def encode(
        self, name: str, scans: Sequence[str] = (), out: Path | None = None, pictures: Path | None = None
    ) -> FeatureStore:
        """Stream views through an edit and the encoder: into a variant of `out`, or else a store in the cache."""
        encode = partial(self.viewer, batch=self.config.features.batch, half=self.config.features.half)
        return self._extract(name, scans, encode, self.viewer.identity, {"viewer": self.viewer}, out, pictures)

    def _table(self, name: str) -> dict[str, Any]:
        table = edit_table(name, self.config.edits)
        if table["kind"] != "file" and table["kind"] not in EDITS:
            known = some(sorted({*NAMED, *EDITS, *self.config.edits}), 30)
            raise InputError(
                f"No edit or variant is named {table['kind']}. There are {known}. Define it as [edits.{name}]."
            )
        return table

    def _edited(self, name: str, scans: Sequence[str]) -> FeatureStore:
        table = self._table(name)
        if table.pop("kind") == "file":
            path = convert(table, _FileEdit, "edits", f"edits.{name}").path
            return open_store(in_data(self.data, path), self.config.features.width)
        if not self.config.features.images:
            raise InputError(
                f"The edit {name} needs pictures. Set features.images, or give its features: "
                f'[edits.{name}] kind = "file", path = "...".'
            )
        return self.encode(name, scans)

    def _style_vectors(self, name: str, scans: Sequence[str] = ()) -> FeatureStore:
        def mean_styles(views: Tensor) -> Tensor:
            return self.workshop.spade.encoder(views / 127.5 - 1)[0]

        encode = partial(in_batches, mean_styles, self.config.features.batch)
        return self._extract(name, scans, encode, f"SPADE's encoder {self.workshop.spade_digest[:12]}", {})

    def _extract(
        self,
        name: str,
        scans: Sequence[str],
        encode: Callable[[Tensor], Tensor],
        encoder: str,
        recipe: dict[str, Any],
        out: Path | None = None,
        pictures: Path | None = None,
    ) -> FeatureStore:
        edit = None if name == ORIGINAL else self.edit(name)
        recipe = recipe | {"views": self.imagery.fingerprint(scans)}
        if not self.config.features.half:
            recipe["half"] = False
        if edit:
            recipe["edit"] = {"kind": self._table(name)["kind"], "options": edit.options, "made_from": edit.made_from()}
            recipe["scans seen"] = edit.scans()

        def features(key: Key) -> Tensor:
            views = edit(key, self.imagery.views(key)) if edit else self.imagery.views(key)
            if pictures:
                write_views(pictures / name, key, views)
            return encode(views)

        folder, variant = (out, name) if out else (cache_entry("features", encoder, recipe), ORIGINAL)
        keys, what = self.imagery.viewpoints(scans), f"Features for {name}"
        preload = None if self.device.type == "cpu" else self.imagery.views  # a CPU has no core to spare
        return extract(folder, variant, keys, features, encoder, recipe, what, preload)
