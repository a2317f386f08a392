"""Ghiasi et al.'s style network, which a style steers through conditional instance norm (EnvEdit Eq. 4)."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from waykeep.editing.spade_layers import centred
from waykeep.editing.style_predictors import InceptionPredictor, SmallPredictor
from waykeep.settings import Count, Options, Positive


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
        return self.conv(maps)

    def forward(self, maps: Tensor, style: Tensor | None = None) -> Tensor:
        maps = F.group_norm(self.convolve(maps), self.conv.out_channels)  # instance norm; centring the image is enough
        if style is None:
            return maps
        return torch.addcmul(self.shift(style)[..., None, None], self.scale(style)[..., None, None], maps)


class _Doubling(_Convolution):
    def convolve(self, maps: Tensor) -> Tensor:
        """Repeat each pixel 2 × 2, then convolve. Repeating the kernel instead takes 4/9 of the arithmetic."""
        kernel = 4 * F.avg_pool2d(self.conv.weight.flip(2, 3).transpose(0, 1), 2, 1, 1)
        return F.conv_transpose2d(F.pad(maps, (1, 1, 1, 1), "replicate"), kernel, self.conv.bias, 2, 3)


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
        return self.out(maps, style).sigmoid()[..., : images.shape[2], : images.shape[3]]

    def set_distribution(self, mean: Tensor, covariance: Tensor) -> None:
        spreads, axes = torch.linalg.eigh(covariance.double())
        axes *= axes.take_along_dim(axes.abs().argmax(0, keepdim=True), 0).sign()  # libraries differ in the sign
        self.mean.copy_(mean)
        self.root.copy_(axes * spreads.clamp(min=0).sqrt())

    def styles(self, noise: Tensor) -> Tensor:
        """Return a style for each row of standard normal noise."""
        return self.mean + noise.to(self.mean) @ self.root.T
