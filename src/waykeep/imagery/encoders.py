"""Image encoders: uint8 views [n, 3, height, width] in, features [n, D] out."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from waykeep.data.hub import from_hub, hub_json
from waykeep.errors import InputError
from waykeep.files import digest_all
from waykeep.imagery.extraction import halved, in_batches
from waykeep.imagery.pictures import covering, resize
from waykeep.products import frozen

CLIP = "openai/clip-vit-base-patch16"
PIXELS = "pixels"  # the encoder that has no weights

Encode = Callable[[Tensor], Tensor]
PreprocessingName = Literal["own", "clip", "hamt", "imagenet", "whole", "caffe"]
Triple = tuple[float, float, float]


class Preprocessing(NamedTuple):
    side: int  # what the short side is resized to; 0 leaves the view whole
    crop: int
    mean: Triple
    spread: Triple
    square: bool = False  # resize both sides
    bgr: bool = False

    def __call__(self, views: Tensor) -> Tensor:
        if self.side:
            views = resize(views, (self.side,) * 2 if self.square else covering(views.shape[2:], self.side))
            top, left = ((side - self.crop) // 2 for side in views.shape[2:])
            views = views[:, :, top : top + self.crop, left : left + self.crop]
        mean, spread = (255 * torch.tensor(part, device=views.device)[:, None, None] for part in self[2:4])
        return ((views.flip(1) if self.bgr else views) - mean) / spread


_IMAGENET: tuple[Triple, Triple] = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_HALVES: tuple[Triple, Triple] = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
PREPROCESSING = {
    "clip": Preprocessing(224, 224, (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)),
    "hamt": Preprocessing(248, 224, *_HALVES),
    "imagenet": Preprocessing(256, 224, *_IMAGENET, square=True),
    "caffe": Preprocessing(0, 0, (103.1 / 255, 115.9 / 255, 123.2 / 255), (1 / 255, 1 / 255, 1 / 255), bgr=True),
}


def encoder_identity(name: str, preprocessing: PreprocessingName) -> str:
    """Return a name that differs whenever the features would. A folder counts by its content."""
    if Path(name).is_dir():
        files = sorted(path for path in Path(name).glob("[!.]*") if path.is_file())
        name = f"{Path(name).resolve().name} {digest_all(files)[:12]}"
    return name if name == PIXELS else f"{name}, {preprocessing} preprocessing"


def image_encoder(
    name: str,
    preprocessing: PreprocessingName = "own",
    device: torch.device | str = "cpu",
    batch: int = 0,
    half: bool = False,
) -> Encode:
    """Return `pixels`, or a Hugging Face CLIP, ViT, DINOv2 or ResNet by name or folder. `half` is for GPUs."""
    if name == PIXELS:
        return partial(in_batches, pixel_features, batch)
    kind = from_hub("AutoConfig", name).model_type
    if kind not in ("clip", "clip_vision_model", "vit", "dinov2", "resnet"):
        raise InputError(f"{name}: an image encoder is a CLIP, ViT, DINOv2 or ResNet, and this is {kind}.")
    model = from_hub("CLIPVisionModelWithProjection" if kind == "clip_vision_model" else "AutoModel", name)
    model = frozen(model).to(device, memory_format=torch.channels_last)
    own = _own_preprocessing(name, kind, model.config)
    prepare = PREPROCESSING.get(preprocessing, own._replace(side=0) if preprocessing == "whole" else own)

    @halved(torch.device(device), half)
    def encode(pixels: Tensor) -> Tensor:
        pixels = pixels.contiguous(memory_format=torch.channels_last)
        if kind == "vit":  # the class token, without the pooler that classifiers lack
            return model(pixels, interpolate_pos_encoding=True).last_hidden_state[:, 0]
        if kind.startswith("clip"):
            return model.visual_projection(model.vision_model(pixels, interpolate_pos_encoding=True).pooler_output)
        return model(pixels).pooler_output.flatten(1)

    return lambda views: in_batches(encode, batch, prepare(views)).float()  # resized first, so more fit in a batch


def _own_preprocessing(name: str, kind: str, config: Any) -> Preprocessing:
    """Return the family's usual resizing, with the model's own mean and spread where it publishes them."""
    usual = Preprocessing(256, 224, *_IMAGENET)
    if kind.startswith("clip"):
        side = getattr(config, "vision_config", config).image_size
        usual = PREPROCESSING["clip"]._replace(side=side, crop=side)
    elif kind == "vit":
        usual = Preprocessing(config.image_size, config.image_size, *_HALVES, square=True)
    said = hub_json(name, "preprocessor_config.json")
    return usual._replace(mean=said.get("image_mean", usual.mean), spread=said.get("image_std", usual.spread))


def pixel_features(views: Tensor) -> Tensor:
    """Return the mean colour, and the contrast across and down at two scales, in each cell of a 3 × 3 grid."""
    images = _pooled(views / 255, 48, 64)
    greys = [images.mean(1, keepdim=True), F.avg_pool2d(images.mean(1, keepdim=True), 4)]
    maps = [images - 0.5, *(3 * grey.diff(dim=axis).abs().add(1e-4).sqrt() for grey in greys for axis in (2, 3))]
    return torch.cat([_pooled(each, 3, 3).flatten(1) for each in maps], 1)


def _pooled(maps: Tensor, height: int, width: int) -> Tensor:
    """Return `adaptive_avg_pool2d` as two products, which are several times quicker on a CPU."""
    return _means(maps.shape[2], height, maps.device).T @ maps @ _means(maps.shape[3], width, maps.device)


@lru_cache(32)
def _means(size: int, cells: int, device: torch.device) -> Tensor:
    return F.adaptive_avg_pool1d(torch.eye(size, device=device), cells)
