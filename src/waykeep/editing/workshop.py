"""What edits work with: the imagery, and networks that are loaded or trained when first asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from waykeep import team
from waykeep.editing.crops import folder_crops, painting_crops, picture_files, view_crops
from waykeep.editing.perception import RandomFilters, Vgg19
from waykeep.editing.saving import import_spade, import_style, save_editor
from waykeep.editing.spade_networks import Spade
from waykeep.editing.spade_training import SpadeConfig, train_spade
from waykeep.editing.style_network import StyleNetwork
from waykeep.editing.style_training import StyleConfig, train_style
from waykeep.errors import InputError, refuse_leak
from waykeep.files import digest_all
from waykeep.fitting import CHECKPOINT_SECONDS, trained_once
from waykeep.imagery.imagery import Imagery
from waykeep.layouts import in_data
from waykeep.seeds import seed_for
from waykeep.weights import weights_digest
from waykeep.world.viewpoints import Key


@dataclass
class Workshop:
    imagery: Imagery
    scans: Sequence[str] = ()  # the only ones that networks may learn from
    style_config: StyleConfig = field(default_factory=StyleConfig)
    spade_config: SpadeConfig = field(default_factory=SpadeConfig)
    data: Path = Path()
    unseen: Sequence[str] = ()  # scans that given networks must not have learnt from
    keep_apart: bool = False  # borrow from no scan but a view's own, as a continual run must
    batch: int = 0  # views at a time; 0 goes by their size
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    half: bool = False  # on a GPU, the style network paints in float16

    def other_views(self, key: Key, random: np.random.Generator) -> Tensor:
        """Return the views of a random training panorama, each moved to another's place."""
        keys = self.imagery.viewpoints(self.donors or key[:1])
        views = self.imagery.views(keys[random.integers(len(keys))])
        order = torch.tensor(random.permutation(len(views)))
        return views[order.roll(1)[order.argsort()]]

    def donors_fingerprint(self) -> object:
        return self.donors and self.imagery.fingerprint(self.donors)

    @property
    def donors(self) -> Sequence[str]:
        return () if self.keep_apart else self.scans

    @cached_property
    def style(self) -> StyleNetwork:
        return self._checked(import_style, self._style_file)

    @cached_property
    def spade(self) -> Spade:
        return self._checked(import_spade, self._spade_file)

    @cached_property
    def style_digest(self) -> str:
        return weights_digest(self.style)

    @cached_property
    def spade_digest(self) -> str:
        return weights_digest(self.spade.generator, self.spade.encoder)

    def _checked(self, load: Callable[[Path], Any], file: Path) -> Any:
        network = load(file)
        refuse_leak(file, network.scans, self.unseen)
        return network.to(self.imagery.device)

    @cached_property
    def _style_file(self) -> Path:
        config, device = self.style_config, self.imagery.device
        if config.weights:
            return in_data(self.data, config.weights)
        self._check_trainable("style", config.updates, config.batch, needs_scans=not config.content)
        content, styles, vgg = (
            name and in_data(self.data, name) for name in (config.content, config.styles, config.vgg)
        )

        def train(file: Path, checkpoint: Path) -> None:
            torch.manual_seed(seed_for(config.seed, "style weights"))
            network, perception = StyleNetwork(config).to(device), (Vgg19(vgg) if vgg else RandomFilters()).to(device)
            network.scans = [] if content else sorted(self.scans)
            contents = (
                folder_crops(content, config.size) if content else view_crops(self.imagery, self.scans, config.size)
            )
            paintings = folder_crops(styles, config.size) if styles else painting_crops(config.size)
            train_style(network, perception, contents, paintings, config, checkpoint, self.checkpoint_seconds)
            save_editor(file, network)

        folders = [folder and digest_all(picture_files(folder)) for folder in (content, styles)]
        views = bool(content) or self.imagery.fingerprint(self.scans)
        return trained_once("style", [config, folders, views, vgg and digest_all([vgg])], train)

    @cached_property
    def _spade_file(self) -> Path:
        config, device = self.spade_config, self.imagery.device
        if config.weights:
            return in_data(self.data, config.weights)
        self._check_trainable("spade", config.updates, config.batch)
        vgg = config.vgg and in_data(self.data, config.vgg)

        def train(file: Path, checkpoint: Path) -> None:
            for key in self.imagery.viewpoints(self.scans):
                self.imagery.require_labels(key)
            torch.manual_seed(seed_for(config.seed, "spade weights"))
            spade, crops = Spade(config), view_crops(self.imagery, self.scans, config.size, labelled=True)
            spade.initialise()
            spade.scans = sorted(self.scans)
            perception = Vgg19(vgg).to(device) if vgg else None
            train_spade(spade.to(device), crops, perception, config, checkpoint, self.checkpoint_seconds)
            save_editor(file, spade)

        return trained_once("spade", [config, self.imagery.fingerprint(self.scans), vgg and digest_all([vgg])], train)

    def _check_trainable(self, table: str, updates: int, batch: int, needs_scans: bool = True) -> None:
        if not updates:
            raise InputError(
                f"This edit needs a network. Give {table}.weights, or train one by setting {table}.updates: "
                "`--config small-editors` has settings for a laptop."
            )
        if needs_scans and not self.scans:
            raise InputError(
                f"{self.imagery.name}: networks learn from training scans only, and none of its scans is known to be "
                "one. Point --data at the episodes, or name them: --set benchmark.scans=[...]"
            )
        team.check_batch(f"{table}.batch", batch)
