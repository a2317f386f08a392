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
        self._places = F.pad(places, (0, spare_rows(len(places)))) if rounded else places
        self._is_dense = len(places) == len(self._places) == mask.numel()
        self._spare_places = -mask.shape[1] % 8 if rounded else 0
        self._to_heads: dict[tuple[int, int], Tensor] = {}
        self._from_heads: dict[int, Tensor] = {}

    @cached_property
    def numbers(self) -> Tensor:
        """Return each place's row among the packed tokens. Padding repeats the token before it."""
        return (self.mask.flatten().cumsum(0) - 1).clamp(min=0).view(self.mask.shape)

    @cached_property
    def bias(self) -> Tensor:
        """Return what attention adds to its scores for these tokens, as [rows, 1, 1, places]."""
        return as_bias(F.pad(self.mask, (0, self._spare_places)))[:, None, None]

    def by_head(self, packed: Tensor) -> Tensor:
        """Spread [tokens, parts, heads, size] out to [parts, rows, heads, places, size]."""
        _, parts, heads, _ = packed.shape
        if (parts, heads) not in self._to_heads:
            slots = torch.arange(parts * heads, device=packed.device).view(parts, 1, heads, 1)
            self._to_heads[parts, heads] = F.pad(self.numbers, (0, self._spare_places))[:, None] * parts * heads + slots
        return _rows(packed, self._to_heads[parts, heads])

    def from_heads(self, mixed: Tensor) -> Tensor:
        _, heads, places, _ = mixed.shape
        if heads not in self._from_heads:
            row, place = self._places // self.mask.shape[1], self._places % self.mask.shape[1]
            slots = torch.arange(heads, device=mixed.device) * places
            self._from_heads[heads] = (row * heads * places + place)[:, None] + slots
        return _rows(mixed, self._from_heads[heads]).flatten(1)

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1) if self._is_dense else padded.flatten(0, 1).index_select(0, self._places)

    def pad(self, packed: Tensor) -> Tensor:
        spread = packed if self._is_dense else packed.index_select(0, self.numbers.flatten())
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
        rows = (self._places // self.mask.shape[1])[:, None].expand_as(packed)
        return packed.new_full((len(self.mask), packed.shape[1]), -math.inf).scatter_reduce(0, rows, packed, "amax")


def _rows(values: Tensor, numbers: Tensor) -> Tensor:
    """Gather along all axes but the last. That copies whole rows, and is four times as quick as permuting."""
    return values.flatten(0, -2).index_select(0, numbers.flatten()).view(*numbers.shape, -1)


def as_bias(mask: Tensor) -> Tensor:
    """Return 0 where the mask holds and −∞ elsewhere, to add to scores."""
    return torch.where(mask, 0.0, -math.inf)
