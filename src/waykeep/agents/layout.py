"""Tokens travel as [tokens, width]. Only attention spreads them out, to [rows, heads, places, width / heads]."""

import math
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from waykeep.agents.linear import working_dtype
from waykeep.products import spare_rows
from waykeep.shapes import shapes_are_fixed

_ALIGNMENT = 8  # CUDA's fused attention copies a bias at every call unless its rows start at multiples of this


class Layout:
    """Where tokens sit in the padded form that `mask` [rows, longest] describes. The padding travels with them."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    @cached_property
    def bias(self) -> Tensor:
        """Return what attention adds to its scores for these tokens, as [rows, 1, 1, places]."""
        return joined_bias(as_bias(self.mask)[:, None, None])

    def by_head(self, packed: Tensor) -> Sequence[Tensor]:
        """Spread each part of [tokens, parts, heads, size] out to [rows, heads, places, size]."""
        return [part.transpose(1, 2) for part in self.pad(packed).unbind(2)]

    def from_heads(self, mixed: Tensor) -> Tensor:
        return self.pack(mixed.transpose(1, 2)).flatten(1)

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1)

    def pad(self, packed: Tensor) -> Tensor:
        return packed.view(*self.mask.shape, *packed.shape[1:])

    def narrow(self, packed: Tensor, wanted: Tensor) -> tuple[Tensor, "Layout"]:
        """Return only the tokens that `wanted` [rows, n] marks among the first n of each row, and their layout."""
        return self.pack(self.pad(packed)[:, : wanted.shape[1]]), Layout(wanted)

    def first(self, packed: Tensor) -> tuple[Tensor, "Layout"]:
        return self.narrow(packed, self.mask[:, :1])

    def closed_up(self, least: int) -> "Layout":
        """Return the layout of the same tokens that leaves attention the least padding, but `least` places."""
        return self

    def strongest(self, packed: Tensor) -> Tensor:
        """Return each row's largest value in each channel. The layout must not be rounded."""
        return self.pad(packed).where(self.mask[..., None], -math.inf).amax(1)


class PackedLayout(Layout):
    """Only the real tokens travel, so that no linear layer works on padding.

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
        return as_bias(F.pad(self.mask, (0, self._spare_places)))[:, None, None]

    def by_head(self, packed: Tensor) -> Sequence[Tensor]:
        _, parts, heads, _ = packed.shape
        if (parts, heads) not in self._to_heads:
            slots = torch.arange(parts * heads, device=packed.device).view(parts, 1, heads, 1)
            self._to_heads[parts, heads] = F.pad(self.numbers, (0, self._spare_places))[:, None] * parts * heads + slots
        return _rows(packed, self._to_heads[parts, heads]).unbind()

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
        return super().pad(packed if self._is_dense else packed.index_select(0, self.numbers.flatten()))

    def narrow(self, packed: Tensor, wanted: Tensor) -> tuple[Tensor, Layout]:
        layout = PackedLayout(wanted, self._rounded)
        numbers = layout.pack(self.numbers[:, : wanted.shape[1]])
        return packed.index_select(0, numbers), layout

    def first(self, packed: Tensor) -> tuple[Tensor, Layout]:
        return packed.index_select(0, self.numbers[:, 0]), PackedLayout(self.mask[:, :1])

    def closed_up(self, least: int) -> Layout:
        counts = self.mask.sum(1, keepdim=True)
        return PackedLayout(torch.arange(max(int(counts.max()), least), device=counts.device) < counts, self._rounded)

    def strongest(self, packed: Tensor) -> Tensor:
        rows = (self._places // self.mask.shape[1])[:, None].expand_as(packed)
        return packed.new_full((len(self.mask), packed.shape[1]), -math.inf).scatter_reduce(0, rows, packed, "amax")


def lay_out(mask: Tensor, rounded: bool = False) -> Layout:
    return Layout(mask) if shapes_are_fixed() else PackedLayout(mask, rounded)


def _rows(values: Tensor, numbers: Tensor) -> Tensor:
    """Gather along all axes but the last. That copies whole rows, and is four times as quick as permuting."""
    return values.flatten(0, -2).index_select(0, numbers.flatten()).view(*numbers.shape, -1)


def as_bias(mask: Tensor) -> Tensor:
    """Return 0 where the mask holds and −∞ elsewhere, to add to scores."""
    return torch.where(mask, 0.0, -math.inf)


def joined_bias(*parts: Tensor) -> Tensor:
    """Return the bias of several sets of keys, one after the other, in the form that attention takes quickest."""
    bias = torch.cat(parts, 3)
    if not shapes_are_fixed():
        return bias
    return F.pad(bias.to(working_dtype(bias)), (0, -bias.shape[3] % _ALIGNMENT))[..., : bias.shape[3]]
