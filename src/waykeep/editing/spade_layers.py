"""Spectral norm, and the residual block with spatially adaptive norm (Park et al. 2019)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from waykeep.editing.patches import Patches

SLOPE = 0.2  # of every leaky ReLU


class SpectralConv(nn.Conv2d):
    """A convolution divided by its largest singular value, which each training pass estimates a little better."""

    weight_u: Tensor
    weight_v: Tensor

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1, bias: bool = False) -> None:
        super().__init__(inputs, outputs, kernel, stride, kernel // 2, bias=bias)
        self.register_buffer("weight_u", F.normalize(torch.randn(outputs), dim=0))
        self.register_buffer("weight_v", F.normalize(torch.randn(inputs * kernel**2), dim=0))

    def forward(self, maps: Tensor) -> Tensor:
        matrix = self.weight.flatten(1)
        if self.training:
            self.weight_v = F.normalize(self.weight_u @ matrix.detach(), dim=0)
            self.weight_u = F.normalize(matrix.detach() @ self.weight_v, dim=0)
        return self._conv_forward(maps, self.weight / (self.weight_u @ matrix @ self.weight_v), self.bias)


def centred(maps: Tensor) -> Tensor:
    """With channels last, a norm's variance is a difference of sums, and a bare wall's faint texture is lost in it."""
    return maps - maps.mean((2, 3), keepdim=True)


def instance_norm(maps: Tensor) -> Tensor:
    return F.group_norm(centred(maps), maps.shape[1])  # the same, by a faster kernel


def one_hot(labels: Tensor, classes: int) -> Tensor:
    return F.embedding(labels.int(), torch.eye(classes, device=labels.device)).permute(0, 3, 1, 2)


class _AdaptiveNorm(nn.Module):
    def __init__(self, channels: int, classes: int, hidden: int) -> None:
        super().__init__()
        self.norm, self.shared = nn.BatchNorm2d(channels, affine=False), nn.Conv2d(classes, hidden, 3, padding=1)
        self.scale, self.shift = nn.Conv2d(hidden, channels, 3, padding=1), nn.Conv2d(hidden, channels, 3, padding=1)

    def forward(self, maps: Tensor, near: Patches, far: Patches) -> Tensor:
        """`near` holds patches of labels, and `far` patches of those."""
        hidden = near.convolve(self.shared, torch.eye(self.shared.in_channels, device=maps.device)).relu()
        scale, shift = far.convolve(self.scale, hidden), far.convolve(self.shift, hidden)
        return torch.addcmul(far.spread(shift), self.norm(maps), far.spread(1 + scale))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, classes: int, hidden: int) -> None:
        super().__init__()
        middle, self.resizes = min(inputs, outputs), inputs != outputs
        self.norm_0, self.conv_0 = _AdaptiveNorm(inputs, classes, hidden), SpectralConv(inputs, middle, 3, bias=True)
        self.norm_1, self.conv_1 = _AdaptiveNorm(middle, classes, hidden), SpectralConv(middle, outputs, 3, bias=True)
        if self.resizes:
            self.norm_s, self.conv_s = _AdaptiveNorm(inputs, classes, hidden), SpectralConv(inputs, outputs, 1)

    def forward(self, maps: Tensor, labels: Tensor) -> Tensor:
        near = Patches(F.interpolate(labels[:, None], maps.shape[2:])[:, 0])
        far = Patches(near.numbers)
        change = self.conv_0(F.leaky_relu(self.norm_0(maps, near, far), SLOPE))
        change = self.conv_1(F.leaky_relu(self.norm_1(change, near, far), SLOPE))
        return change + (self.conv_s(self.norm_s(maps, near, far)) if self.resizes else maps)
