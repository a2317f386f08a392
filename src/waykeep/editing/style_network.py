"""Ghiasi et al.'s style network, which a style steers through conditional instance norm (EnvEdit Eq. 4)."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from waykeep.editing.spade_layers import centred
from waykeep.editing.style_predictors import InceptionPredictor, SmallPredictor
from waykeep.settings import Count, Options, Positive

_BLOCK = 8  # pixels


class StyleDesign(Options, kw_only=True):
    width: Positive = 32  # of the first layer
    blocks: Count = 5
    style_width: Positive = 100
    predictor: Literal["inception", "small", "none"] = "inception"


class _Convolution(nn.Module):
    """A convolution and instance norm. With `styles`, the norm's scale and shift are linear in the style."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, styles: int = 0) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, padding_mode="reflect")
        if styles:
            self.scale, self.shift = nn.Linear(styles, outputs), nn.Linear(styles, outputs)
            nn.init.ones_(self.scale.bias)

    def convolve(self, maps: Tensor) -> Tensor:
        """The bias is left out, since the norm would remove it."""
        weight, margin = self.conv.weight, self.conv.kernel_size[0] // 2
        padded = _padded(maps, margin, "reflect")
        if 2 * margin == _BLOCK and not maps.shape[3] % _BLOCK:
            return _convolve_in_blocks(padded, weight)
        return F.conv2d(padded, weight, None, self.conv.stride)

    def forward(self, maps: Tensor, style: Tensor | None = None) -> Tensor:
        maps = self.convolve(maps)
        with torch.autocast(maps.device.type, enabled=False):
            if style is None:
                return _normed(maps, maps.new_ones(1), maps.new_zeros(1))
            return _normed(maps, self.scale(style), self.shift(style))


class _Doubling(_Convolution):
    def convolve(self, maps: Tensor) -> Tensor:
        """Repeat each pixel 2 × 2, then convolve. Repeating the kernel instead takes 4/9 of the arithmetic."""
        kernel = 4 * F.avg_pool2d(self.conv.weight.flip(2, 3).transpose(0, 1), 2, 1, 1)
        return F.conv_transpose2d(_padded(maps, 1, "replicate"), kernel, None, 2, 3)


def _padded(maps: Tensor, margin: int, mode: str) -> Tensor:
    """CUDA's own padding would put the channels first, and its convolutions would put them back."""
    if maps.is_cpu:
        return F.pad(maps, (margin,) * 4, mode)
    with torch.autocast(maps.device.type, enabled=False):
        return F.pad(maps.permute(0, 2, 3, 1), (0, 0, *(margin,) * 4), mode).permute(0, 3, 1, 2)


def _convolve_in_blocks(padded: Tensor, weight: Tensor) -> Tensor:
    """Take each run of pixels in a row as the channels of one. Three channels alone would leave most lanes idle."""
    shifted = torch.stack([F.pad(weight, (shift, _BLOCK - 1 - shift)) for shift in range(_BLOCK)]).flatten(0, 1)
    blocks, kernel = (_regrouped(part, part.shape[1] * _BLOCK) for part in (padded, shifted))
    return _regrouped(F.conv2d(blocks, kernel), len(weight))


def _regrouped(maps: Tensor, channels: int) -> Tensor:
    return maps.permute(0, 2, 3, 1).reshape(len(maps), maps.shape[2], -1, channels).permute(0, 3, 1, 2)


def _normed(maps: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Return the instance norm, scaled and shifted by [n, channels]."""
    if maps.is_cpu:
        return torch.addcmul(shift[..., None, None], scale[..., None, None], F.group_norm(maps, maps.shape[1]))
    # CUDA's own norms would put the channels first, and make one more pass.
    mean = maps.mean((2, 3), dtype=torch.float32)
    squares = torch.linalg.vector_norm(maps, dim=(2, 3), dtype=torch.float32).square() / maps[0, 0].numel()
    gain = scale * ((squares - mean.square()).clamp(min=0) + 1e-5).rsqrt()
    offset, gain = (part.to(maps.dtype)[..., None, None] for part in (shift - gain * mean, gain))
    return torch.addcmul(offset, gain, maps)


class StyleNetwork(nn.Module):
    """The network, its predictor, and the normal distribution that styles are drawn from."""

    mean: Tensor
    root: Tensor  # U·√S, for the covariance U·S·Uᵀ

    def __init__(self, design: StyleDesign) -> None:
        super().__init__()
        self.design, width, styles = design, design.width, design.style_width
        self.scans: list[str] = []  # those it was trained in
        sizes = [(3, width, 9, 1), (width, 2 * width, 3, 2), (2 * width, 4 * width, 3, 2)]
        self.down = nn.ModuleList(_Convolution(*size) for size in sizes)
        self.first, self.second = (
            nn.ModuleList(_Convolution(4 * width, 4 * width, styles=styles) for _ in range(design.blocks))
            for _ in range(2)
        )
        self.up = nn.ModuleList(_Doubling(2 * outputs, outputs, styles=styles) for outputs in (2 * width, width))
        self.out = _Convolution(width, 3, 9, styles=styles)
        kind = {"inception": InceptionPredictor, "small": SmallPredictor}.get(design.predictor)
        self.predictor = kind(styles) if kind else None
        self.register_buffer("mean", torch.zeros(styles))
        self.register_buffer("root", torch.eye(styles))

    def forward(self, images: Tensor, style: Tensor) -> Tensor:
        """Restyle images [n, 3, height, width], from 0 to 1, with styles [n, style width]."""
        maps = centred(images)  # the first norm ignores the mean colour
        for layer in self.down:
            maps = layer(maps).relu_()
        for first, second in zip(self.first, self.second, strict=True):
            maps = maps + second(first(maps, style).relu_(), style)
        for layer in self.up:
            maps = layer(maps, style).relu_()
        return self.out(maps, style).float().sigmoid()[..., : images.shape[2], : images.shape[3]]

    def set_distribution(self, mean: Tensor, covariance: Tensor) -> None:
        spreads, axes = torch.linalg.eigh(covariance.double())
        axes *= axes.take_along_dim(axes.abs().argmax(0, keepdim=True), 0).sign()  # libraries differ in the sign
        self.mean.copy_(mean)
        self.root.copy_(axes * spreads.clamp(min=0).sqrt())

    def styles(self, noise: Tensor) -> Tensor:
        """Return a style for each row of standard normal noise."""
        return self.mean + noise.to(self.mean) @ self.root.T
