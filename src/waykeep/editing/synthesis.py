"""Image synthesis: E_is1, E_is2 and their masked forms (EnvEdit §4.2)."""

from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
import torch
from torch import Tensor

from waykeep.editing.edit import Edit, EditOptions
from waykeep.editing.masking import mask_classes
from waykeep.editing.spade_networks import sample_style
from waykeep.errors import InputError
from waykeep.imagery.extraction import in_batches
from waykeep.imagery.labels import MASK
from waykeep.imagery.pictures import as_bytes, resize
from waykeep.world.viewpoints import Key


class SynthesisOptions(EditOptions, kw_only=True):
    # own: the view's (E_is1). fixed: zero (E_is2). other: a training view's, as in the released E_is2. noise: drawn.
    style: Literal["own", "fixed", "other", "noise"] = "own"
    masked: Annotated[int, msgspec.Meta(ge=0, le=MASK)] = 0  # classes in each view
    visible_only: bool = False  # the paper draws among all classes, so it often masks nothing


class SynthesisEdit(Edit):
    options_type = SynthesisOptions

    def labels(self, key: Key) -> Tensor:
        labels, options = self.workshop.imagery.labels(key), self.options
        if options.masked and not self.workshop.spade.design.masking:
            raise InputError("This SPADE was trained without a label for masked classes. Use one that has it.")
        return mask_classes(labels, options.masked, self.random("mask", *key), options.visible_only)

    def __call__(self, key: Key, views: Tensor) -> Tensor:
        spade, source, random = self.workshop.spade, self.options.style, self.random("synthesis", *key)
        noise = torch.tensor(random.normal(size=(len(views), spade.design.style_width))).float().to(views.device)

        def paint(examples: Tensor, labels: Tensor, style: Tensor) -> Tensor:
            if source in ("own", "other"):
                mean, log_variance = spade.encoder(examples / 127.5 - 1)
                style = sample_style(mean, log_variance, style)
            painted = spade.generator(labels, style * (source != "fixed"))
            return resize(as_bytes(127.5 * (painted + 1)), (views.shape[2], views.shape[3]))

        examples = self.workshop.other_views(key, random) if source == "other" else views
        return in_batches(paint, self.workshop.batch, examples, self.labels(key), noise)

    def made_from(self) -> object:
        return [self.workshop.spade_digest, self.options.style == "other" and self.workshop.donors_fingerprint()]

    def scans(self) -> Sequence[str]:
        return sorted({*self.workshop.spade.scans, *(self.workshop.donors if self.options.style == "other" else ())})
