"""An instruction's tokens, which a recurrent decoder attends to at every step."""

from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from waykeep.agents.layout import as_bias
from waykeep.agents.postponing import Postponed, Use


class Context(NamedTuple):
    tokens: Tensor  # [rows, longest, width], detached
    padding: Tensor  # [rows, longest], 0 or −∞
    episodes: Tensor  # [rows], each row's place in the batch as it began
    gradient: Postponed

    @classmethod
    def of(cls, tokens: Tensor, mask: Tensor) -> "Context":
        episodes = torch.arange(len(tokens), device=tokens.device)
        return cls(tokens.detach().float(), as_bias(mask), episodes, Postponed(partial(_settle, tokens.shape), tokens))

    def attend(self, query: Tensor) -> Tensor:
        """Return Σ softmax(tokens · query) · tokens."""
        query = query.float()
        scores = self.gradient.note(dot(query, self.tokens), self.episodes, None, query)
        weights = (scores + self.padding).softmax(1)
        return self.gradient.note(mix(weights, self.tokens), self.episodes, weights, None)


def dot(query: Tensor, items: Tensor) -> Tensor:
    return mix(query, items.mT)


def mix(weights: Tensor, items: Tensor) -> Tensor:
    device = items.device.type  # casting the items would cost more than the product
    with torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext():
        return torch.bmm(weights[:, None].to(items.dtype), items).squeeze(1)


def _settle(shape: torch.Size, uses: list[Use]) -> tuple[Tensor]:
    """Each use adds an outer product to its rows: one number for each token, times one vector."""
    by_token, vectors = (uses[0][1].new_zeros(len(uses), shape[0], size) for size in shape[1:])
    for index, (episodes, *factors) in enumerate(uses):
        by_token[index, episodes], vectors[index, episodes] = factors
    return (by_token.permute(1, 2, 0) @ vectors.transpose(0, 1),)
