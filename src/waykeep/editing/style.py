"""Style transfer, E_st (EnvEdit §4.1)."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from waykeep.editing.edit import Edit, EditOptions
from waykeep.errors import InputError
from waykeep.imagery.extraction import halved, in_batches
from waykeep.imagery.pictures import as_bytes
from waykeep.settings import Share
from waykeep.world.viewpoints import VIEWS, Key


class StyleOptions(EditOptions, kw_only=True):
    scope: Literal["panorama", "view", "scan"] = "panorama"  # what shares one style
    alpha: Share = 1.0  # the rest is each view's own predicted style; the released script has 0.5


class StyleEdit(Edit):
    options_type = StyleOptions

    def styles(self, key: Key) -> Tensor:
        """Return the drawn style of each view."""
        network, scope = self.workshop.style, self.options.scope
        random = self.random("style", *(key[:1] if scope == "scan" else key))
        noise = random.normal(size=(VIEWS if scope == "view" else 1, len(network.mean)))
        return network.styles(torch.tensor(noise)).expand(VIEWS, -1)

    def __call__(self, key: Key, views: Tensor) -> Tensor:
        network, alpha = self.workshop.style, self.options.alpha

        def restyle(some: Tensor, styles: Tensor) -> Tensor:
            images = (some / 255).contiguous(memory_format=torch.channels_last)
            if alpha < 1:
                if network.predictor is None:
                    raise InputError("An `alpha` below 1 needs checkpoint_stylepredictor.pth in style.weights.")
                styles = alpha * styles + (1 - alpha) * network.predictor(images)
            with halved(images.device, self.workshop.half):
                painted = network(images, styles)
            if painted.isnan().any():  # bytes would hide it
                raise InputError(
                    "The style network's output is not a number. Check style.weights, or set features.half=false."
                )
            return as_bytes(255 * painted)

        return in_batches(restyle, self.workshop.batch, views, self.styles(key))

    def made_from(self) -> object:
        return self.workshop.style_digest

    def scans(self) -> Sequence[str]:
        return self.workshop.style.scans
