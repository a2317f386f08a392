"""Padding and instance norm for maps [n, channels, height, width] whose channels lie last.

CUDA's own would put the channels first, and its convolutions would put them back.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

_WIDEST = torch.complex128  # CUDA's padding takes as long to place its 16 bytes as to place 2
_RUN = 128  # values in a row of a product
_LARGE = 2**20  # values in one image's maps, which then repay a kernel of their own


def padded(maps: Tensor, margin: int, mode: str) -> Tensor:
    if maps.is_cpu:
        return F.pad(maps, (margin,) * 4, mode)
    pixels, sides = maps.permute(0, 2, 3, 1).contiguous(), (0, 0, *(margin,) * 4)
    with torch.autocast(maps.device.type, enabled=False):
        if maps.requires_grad or maps.shape[1] * maps.itemsize % _WIDEST.itemsize:
            return F.pad(pixels, sides, mode).permute(0, 3, 1, 2)
        return F.pad(pixels.view(_WIDEST), sides, mode).view(maps.dtype).permute(0, 3, 1, 2)


def normed(maps: Tensor, scale: Tensor, shift: Tensor, rectified: bool) -> Tensor:
    """Return the instance norm, scaled and shifted by [n, channels], and perhaps through a ReLU."""
    if maps.is_cpu:
        gain, offset, maps = scale, shift, F.group_norm(maps, maps.shape[1])
    else:
        mean = maps.mean((2, 3), dtype=torch.float32)
        squares = torch.linalg.vector_norm(maps, dim=(2, 3), dtype=torch.float32).square() / maps[0, 0].numel()
        gain = scale * ((squares - mean.square()).clamp(min=0) + 1e-5).rsqrt()
        gain, offset = gain.to(maps.dtype), (shift - gain * mean).to(maps.dtype)
        size, fits = maps[0].numel(), not (gain.requires_grad or _RUN % maps.shape[1])
        if maps.dtype == torch.float16 and fits and size >= _LARGE and not size % _RUN:
            return _by_products(maps, gain, offset, rectified)
    maps = torch.addcmul(offset[..., None, None], gain[..., None, None], maps)
    return maps.relu_() if rectified else maps


def _by_products(maps: Tensor, gain: Tensor, offset: Tensor, rectified: bool) -> Tensor:
    """Multiply by diagonal matrices. That is one pass at the memory's full speed, where broadcasting takes four."""
    pixels = maps.permute(0, 2, 3, 1)
    runs = pixels.reshape(len(maps), -1, _RUN)
    gain, offset = (part.repeat(1, _RUN // maps.shape[1]) for part in (gain, offset))
    results, product = torch.empty_like(runs), torch._addmm_activation if rectified else torch.addmm
    for *factors, result in zip(offset, runs, gain.diag_embed(), results, strict=True):
        product(*factors, out=result)
    results[:, 0].add_(gain - gain)  # this ReLU may turn NaN into 0, which would hide an overflow
    return results.view(pixels.shape).permute(0, 3, 1, 2)
