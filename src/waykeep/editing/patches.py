"""Convolving a map of ids once for each distinct neighbourhood. A label map is mostly flat, so it has few."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Patches:
    """The distinct 3 × 3 neighbourhoods in maps of ids [n, height, width]. `numbers` maps each pixel to its own."""

    def __init__(self, ids: Tensor) -> None:
        numbers = padded = F.pad(ids.long() + 1, (1, 1, 1, 1))  # 0 is beyond the edge
        for axis in 1, 2:
            before, middle, after = numbers.unfold(axis, 3, 1).unbind(3)
            numbers = _number_pairs(_number_pairs(before, middle), after)
        around = padded.unfold(1, 3, 1).unfold(2, 3, 1).reshape(-1, 9)
        self.numbers = numbers
        self._members = around.new_empty(int(numbers.max()) + 1, 9).index_copy_(0, numbers.flatten(), around)

    def convolve(self, conv: nn.Conv2d, values: Tensor) -> Tensor:
        """Return a zero-padded convolution's output for each patch, given its input for each id [ids, channels]."""
        inputs = F.embedding(self._members, F.pad(values, (0, 0, 1, 0))).flatten(1)
        return F.linear(inputs, conv.weight.permute(0, 2, 3, 1).flatten(1), conv.bias)

    def spread(self, values: Tensor) -> Tensor:
        """Return values [patches, channels] as maps [n, channels, height, width]."""
        return F.embedding(self.numbers, values).permute(0, 3, 1, 2)


def _number_pairs(first: Tensor, second: Tensor) -> Tensor:
    return torch.unique(first * (second.max() + 1) + second, return_inverse=True)[1]
