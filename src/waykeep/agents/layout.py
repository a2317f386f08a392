"""Tokens travel packed, as [real tokens, width], so that no linear layer works on padding.

Only attention spreads them out, to [rows, heads, places, width / heads].
"""

import math
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from waykeep.products import spare_rows


class Layout:
    """Where packed tokens sit in the padded form that `mask` [rows, longest] describes.

    If `rounded`, a few spare tokens follow the real ones, so that each product need not add any, and attention sees a
    few spare places after each row, so that its shapes recur. Nothing reads either.
    """

    def __init__(self, mask: Tensor, rounded: bool = False) -> None:
        self.mask, self._rounded = mask, rounded
        places = mask.flatten().nonzero()[:, 0]
        spare = spare_rows(len(places)) if rounded else 0
        self._places = F.pad(places, (0, spare)) if spare or len(places) < mask.numel() else None

    @cached_property
    def numbers(self) -> Tensor:
        """Return each place's row among the packed tokens. Padding repeats the token before it."""
        return (self.mask.flatten().cumsum(0) - 1).clamp(min=0).view(self.mask.shape)

    @cached_property
    def _attended(self) -> "Layout":
        spare = -self.mask.shape[1] % 8 if self._rounded else 0
        return Layout(F.pad(self.mask, (0, spare)), self._rounded)

    @cached_property
    def bias(self) -> Tensor:
        """Return what attention adds to its scores for these tokens, as [rows, 1, 1, places]."""
        return as_bias(self._attended.mask)[:, None, None]

    def by_head(self, packed: Tensor) -> Tensor:
        """Spread [tokens, parts, heads, size] out to [parts, rows, heads, places, size]."""
        return self._attended.pad(packed).permute(2, 0, 3, 1, 4).contiguous()

    def from_heads(self, mixed: Tensor) -> Tensor:
        return self._attended.pack(mixed.transpose(1, 2).flatten(2))

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1) if self._places is None else padded.flatten(0, 1).index_select(0, self._places)

    def pad(self, packed: Tensor) -> Tensor:
        spread = packed if self._places is None else packed.index_select(0, self.numbers.flatten())
        return spread.view(*self.mask.shape, *packed.shape[1:])

    def narrow(self, packed: Tensor, wanted: Tensor) -> tuple[Tensor, "Layout"]:
        """Return only the tokens that `wanted` [rows, n] marks among the first n of each row, and their layout."""
        layout = Layout(wanted, self._rounded)
        numbers = layout.pack(self.numbers[:, : wanted.shape[1]])
        return packed.index_select(0, numbers), layout

    def first(self, packed: Tensor) -> tuple[Tensor, "Layout"]:
        return packed.index_select(0, self.numbers[:, 0]), Layout(self.mask[:, :1])

    def closed_up(self, least: int) -> "Layout":
        """Return a layout of the same packed tokens with no gaps inside a row, which leaves attention less padding."""
        counts = self.mask.sum(1, keepdim=True)
        return Layout(torch.arange(max(int(counts.max()), least), device=counts.device) < counts, self._rounded)

    def strongest(self, packed: Tensor) -> Tensor:
        """Return each row's largest value in each channel. The layout must not be rounded."""
        rows = self.mask.nonzero()[:, :1].expand_as(packed)
        return packed.new_full((len(self.mask), packed.shape[1]), -math.inf).scatter_reduce(0, rows, packed, "amax")


def as_bias(mask: Tensor) -> Tensor:
    """Return 0 where the mask holds and −∞ elsewhere, to add to scores."""
    return torch.where(mask, 0.0, -math.inf)
