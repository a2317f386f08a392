"""An image encoder with all that decides its features, so that a store can say how to make more of the same."""

from functools import cached_property

import msgspec
import torch
from torch import Tensor

from waykeep.imagery.encoders import Encode, PreprocessingName, encoder_identity, image_encoder
from waykeep.imagery.house_rendering import HouseImagery
from waykeep.imagery.projection import Camera
from waykeep.imagery.sentences import SPREAD, reduction

_REFERENCE_HOUSES = range(2000, 2012)  # in no split


class Viewer(msgspec.Struct, dict=True):
    encoder: str
    preprocessing: PreprocessingName
    camera: Camera
    width: int = 0  # above 0, features are reduced to the main axes of some generated houses' features

    @property
    def identity(self) -> str:
        camera, reduced = self.camera, f", {self.width} wide" if self.width else ""
        seen = f"{camera.width}×{camera.height} views {camera.vfov:g}° high"
        return f"{encoder_identity(self.encoder, self.preprocessing)}, {seen}{reduced}"

    @cached_property
    def _encoders(self) -> dict[torch.device, Encode]:
        return {}

    def __call__(self, views: Tensor, batch: int = 0, half: bool = False) -> Tensor:
        if views.device not in self._encoders:
            self._encoders[views.device] = self._load(views.device, batch, half)
        return self._encoders[views.device](views)

    def _load(self, device: torch.device, batch: int, half: bool) -> Encode:
        encode = image_encoder(self.encoder, self.preprocessing, device, batch, half)
        if not self.width:
            return encode
        houses = HouseImagery(_REFERENCE_HOUSES, self.camera, device)
        reduce = reduction(torch.cat([encode(houses.views(key)) for key in houses.viewpoints()[::13]]), self.width)
        return lambda views: SPREAD * reduce(encode(views))
