"""The frequency edit (FDA): fine detail from another view. It needs no weights and no labels."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import torch
from torch import Tensor

from waykeep.editing.edit import Edit, EditOptions
from waykeep.imagery.extraction import in_batches
from waykeep.imagery.pictures import as_bytes
from waykeep.settings import Share
from waykeep.world.viewpoints import Key


class FrequencyOptions(EditOptions, kw_only=True):
    cycles: Annotated[float, msgspec.Meta(gt=0, le=1e6)] = 10.0  # σ of the Gaussian split, in cycles across a view
    chance: Share = 2 / 3  # for each colour channel


class FrequencyEdit(Edit):
    options_type = FrequencyOptions

    def __call__(self, key: Key, views: Tensor) -> Tensor:
        random = self.random("frequency", *key)
        others = self.workshop.other_views(key, random)
        swapped = torch.tensor(random.random((len(views), 3, 1, 1)) < self.options.chance, device=views.device)
        height, width = views.shape[2:]
        down, across = torch.fft.fftfreq(height, 1 / height)[:, None], torch.fft.rfftfreq(width, 1 / width)
        low_pass = (-(down**2 + across**2) / (2 * self.options.cycles**2)).exp().to(views.device)

        def blend(own: Tensor, other: Tensor, swap: Tensor) -> Tensor:
            # low(own) + high(other) is other + low(own − other), which takes one transform and not two.
            smooth = torch.fft.irfft2(torch.fft.rfft2(own.float() - other) * low_pass, (height, width))
            return as_bytes(smooth.add_(other)).where(swap, own)

        return in_batches(blend, self.workshop.batch, views, others, swapped)

    def made_from(self) -> object:
        return self.workshop.donors_fingerprint()

    def scans(self) -> Sequence[str]:
        return self.workshop.donors
