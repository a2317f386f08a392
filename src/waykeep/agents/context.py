"""An instruction's tokens, which a recurrent decoder attends to at every step."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from waykeep.agents.layout import Layout, PackedLayout, as_bias
from waykeep.agents.postponing import Postponed, Use


class Context(NamedTuple):
    tokens: "_Tokens"
    places: Tensor | None  # [rows, longest], among the tokens if they are packed
    padding: Tensor  # [rows, longest], 0 or −∞
    episodes: Tensor  # [rows], each row's place in the batch as it began

    @classmethod
    def of(cls, tokens: Tensor, layout: Layout) -> "Context":
        places = layout.numbers if isinstance(layout, PackedLayout) else None
        episodes = torch.arange(len(layout.mask), device=tokens.device)
        return cls(_Tokens(tokens, layout), places, as_bias(layout.mask), episodes)

    def attend(self, query: Tensor) -> Tensor:
        """Return Σ softmax(tokens · query) · tokens."""
        query, table, gradient = query.float(), self.tokens.table, self.tokens.gradient
        if self.places is None:
            dots, sums = (partial(product, items=table.view(*self.padding.shape, -1)) for product in (dot, mix))
        else:
            dots, sums = (partial(product, table, self.places) for product in (_dots, _sums))
        weights = (gradient.times(query, dots, sums, self.episodes, None, query) + self.padding).softmax(1)
        return gradient.times(weights, sums, dots, self.episodes, weights, None)


class _Tokens:
    """It is no tuple, so the rollout leaves it whole. Copies for ever fewer rows would all await the backward pass."""

    def __init__(self, tokens: Tensor, layout: Layout) -> None:
        self.table = tokens.detach().float()
        self.gradient = Postponed(partial(_settle, layout), tokens)


def _sums(table: Tensor, places: Tensor, weights: Tensor) -> Tensor:
    """`mix` of a table's rows, read where they lie. This and `_dots` are each other's derivative."""
    return F.embedding_bag(places, table, mode="sum", per_sample_weights=weights)


def _dots(table: Tensor, places: Tensor, query: Tensor) -> Tensor:
    starts = torch.arange(0, places.numel(), places.shape[1], device=places.device)
    rows = torch.arange(len(places), device=places.device).repeat_interleave(places.shape[1])
    dots = torch.ops.aten._embedding_bag_per_sample_weights_backward
    return dots(query.contiguous(), table, places.flatten(), starts, rows, 0).view_as(places)


def dot(query: Tensor, items: Tensor) -> Tensor:
    return mix(query, items.mT)


def mix(weights: Tensor, items: Tensor) -> Tensor:
    with torch._C._DisableAutocast():  # casting the items would cost more than the product
        return torch.bmm(weights[:, None].to(items.dtype), items).squeeze(1)


def _settle(layout: Layout, uses: list[Use]) -> tuple[Tensor]:
    """Each use adds an outer product to its rows: one number for each token, times one vector."""
    episodes, *factors = zip(*uses, strict=True)
    numbers = torch.arange(len(uses), device=layout.mask.device)
    use = torch.cat([number.expand_as(own) for number, own in zip(numbers, episodes, strict=True)])
    by_token, vectors = (
        rows.new_zeros(len(uses), len(layout.mask), rows.shape[1]).index_put_((use, torch.cat(episodes)), rows)
        for rows in map(torch.cat, factors)
    )
    return (layout.pack(by_token.permute(1, 2, 0) @ vectors.transpose(0, 1)),)
