"""The BERT parts that all agents share. They work on packed tokens."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from waykeep.agents.adapters import Slot
from waykeep.agents.agent import FollowerConfig
from waykeep.agents.dropout import Dropout
from waykeep.agents.layout import Layout, as_bias
from waykeep.agents.linear import Linear, side_by_side
from waykeep.agents.remaking import remade, remaking
from waykeep.settings import Positive, Rate

EMBEDDING_SCALE = 0.05
_FEW_SCORES = 2**16  # for one head of one row; more are not worth their memory


class TransformerConfig(FollowerConfig, kw_only=True):
    heads: Positive = 12
    feed_forward: Positive = 3072
    positions: Positive = 512
    dropout: Rate = 0.1
    attention_dropout: Rate = 0.1
    norm_epsilon: Annotated[float, msgspec.Meta(gt=0)] = 1e-12

    @property
    def text_depth(self) -> int:
        """Return how many BERT layers read the instruction."""
        raise NotImplementedError

    def __post_init__(self) -> None:
        if self.text_depth and self.width % self.heads:
            raise ValueError(f"`width` ({self.width}) must be a multiple of `heads` ({self.heads})")


class Keys(NamedTuple):
    """Projected tokens, ready to be attended to."""

    keys: Tensor  # [rows, heads, places, width / heads]
    values: Tensor
    bias: Tensor  # [rows, 1, 1, places], −∞ at padding

    def then(self, other: "Keys", bias: Tensor) -> "Keys":
        keys, values = (remade(partial(torch.cat, pair, 2)) for pair in zip(self[:2], other[:2], strict=True))
        return Keys(keys, values, bias)


class _Scores(torch.autograd.Function):
    """`queries @ keys.mT`. Autograd would leave the keys' gradient transposed, and so very slow to add to."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor) -> Tensor:
        ctx.save_for_backward(queries, keys)
        return queries @ keys.mT

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        queries, keys = ctx.saved_tensors
        return gradient @ keys, gradient.mT @ queries


class _Norm(nn.LayerNorm):
    """Autograd keeps a norm's input anyway, so the next layer need not keep its output."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config.width, config.norm_epsilon)

    def forward(self, tokens: Tensor) -> Tensor:
        return remade(partial(F.layer_norm, tokens, self.normalized_shape, self.weight, self.bias, self.eps))


class Attention(nn.Module):
    """Attention with its residual and layer norm. Keys are made apart, so that those of a text are made once."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.query, self.key, self.value, self.out = (Linear(config.width, config.width) for _ in range(4))
        self.norm = _Norm(config)
        self.drop, self.drop_weights = Dropout(config.dropout), Dropout(config.attention_dropout)

    def _project(self, tokens: Tensor, layout: Layout, *layers: Linear) -> Sequence[Tensor]:
        return layout.by_head(side_by_side(layers, tokens).view(len(tokens), len(layers), self.heads, -1))

    def keys(self, tokens: Tensor, layout: Layout) -> Keys:
        keys, values = self._project(tokens, layout, self.key, self.value)
        return Keys(keys, values, layout.bias)

    def queries(self, tokens: Tensor, layout: Layout) -> Tensor:
        return self._project(tokens, layout, self.query)[0]

    def queries_and_keys(self, tokens: Tensor, layout: Layout) -> tuple[Tensor, Keys]:
        queries, keys, values = self._project(tokens, layout, self.query, self.key, self.value)
        return queries, Keys(keys, values, layout.bias)

    def forward(self, tokens: Tensor, layout: Layout, keys: Keys, queries: Tensor | None = None) -> Tensor:
        """`queries` are the tokens' own, if they were made along with some keys."""
        queries = self.queries(tokens, layout) if queries is None else queries
        dropout = self.drop_weights.p * self.training
        is_short = queries.shape[2] * keys.keys.shape[2] <= _FEW_SCORES
        # The CPU's fused kernel has no dropout, and in bfloat16 it takes up to twice as long.
        if tokens.is_cpu and (dropout or (is_short and queries.dtype == torch.bfloat16)):
            return self._plainly(tokens, layout, keys, queries)[0]
        mixed = F.scaled_dot_product_attention(queries, *keys, dropout)
        return self._finish(tokens, layout, mixed)

    def with_scores(self, tokens: Tensor, layout: Layout, keys: Keys) -> tuple[Tensor, Tensor]:
        """Return the new tokens, and the scores before softmax as [rows, heads, queries, keys]."""
        return self._plainly(tokens, layout, keys, self.queries(tokens, layout))

    def _plainly(self, tokens: Tensor, layout: Layout, keys: Keys, queries: Tensor) -> tuple[Tensor, Tensor]:
        with remaking():
            scores = torch.add(keys.bias, _Scores.apply(queries, keys.keys), alpha=queries.shape[-1] ** -0.5)
            mixed = self.drop_weights(scores.softmax(-1), are_saved=True) @ keys.values
        return self._finish(tokens, layout, mixed), scores

    def for_few(self, queries: Tensor, narrow: Layout, tokens: Tensor, layout: Layout) -> Tensor:
        """Return `forward` for a few queries. It projects those back to the tokens' space, not every token forward."""
        key, value = (part.weight.unflatten(0, (self.heads, -1)) for part in (self.key, self.value))
        asked = self.query(queries).unflatten(1, (self.heads, -1)) / math.sqrt(key.shape[1])
        sought, tokens = narrow.pad(torch.einsum("qhd,hdw->qhw", asked, key)), layout.pad(tokens)
        # The key's bias moves all of a query's scores alike, so softmax ignores it.
        scores = sought.flatten(1, 2) @ tokens.mT + as_bias(layout.mask)[:, None]
        weights = self.drop_weights(scores.softmax(2))
        found, total = (narrow.pack(x.unflatten(1, sought.shape[1:3])) for x in (weights @ tokens, weights.sum(2)))
        mixed = torch.einsum("qhw,hdw->qhd", found, value) + total[..., None] * self.value.bias.view(self.heads, -1)
        return self.norm(queries + self.drop(self.out(mixed.flatten(1))))

    def _finish(self, tokens: Tensor, layout: Layout, mixed: Tensor) -> Tensor:
        return self.norm(tokens + self.drop(self.out(layout.from_heads(mixed))))


class Layer(nn.Module):
    """Attention, then the feed-forward block. With `keys`, the tokens attend to those and not to themselves."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.attention = Attention(config)
        self.expand = Linear(config.width, config.feed_forward)
        self.shrink = Linear(config.feed_forward, config.width)
        self.norm = _Norm(config)
        self.drop, self.slot = Dropout(config.dropout), Slot(config.width)

    def forward(self, tokens: Tensor, layout: Layout, keys: Keys | None = None) -> Tensor:
        queries = None
        if keys is None:
            queries, keys = self.attention.queries_and_keys(tokens, layout)
        return self.feed_forward(self.attention(tokens, layout, keys, queries))

    def feed_forward(self, tokens: Tensor) -> Tensor:
        expanded = self.expand(tokens)
        with remaking():
            change = self.shrink(remade(partial(F.gelu, expanded)))
        return self.slot(self.norm(tokens + self.drop(change)))


class CrossLayer(nn.Module):
    """The weights of a cross-modal layer: one cross-attention, then a layer for vision and maybe one for the text."""

    def __init__(self, config: TransformerConfig, language: bool) -> None:
        super().__init__()
        self.cross, self.vision = Attention(config), Layer(config)
        if language:
            self.language = Layer(config)


class TextEncoder(nn.Module):
    def __init__(self, config: TransformerConfig, vocabulary: int) -> None:
        super().__init__()
        self.words = small_embedding(vocabulary, config.width)
        self.positions = small_embedding(config.positions, config.width)
        self.types = small_embedding(2, config.width)
        self.norm, self.drop = _Norm(config), Dropout(config.dropout)
        self.layers: Any = nn.ModuleList(Layer(config) for _ in range(config.text_depth))
        with torch.no_grad():  # from random weights, word order is learnt far sooner if near positions start alike
            self.positions.weight.copy_(_waves(config.positions, config.width) * EMBEDDING_SCALE)

    def forward(self, ids: Tensor, layout: Layout) -> Tensor:
        positions = torch.arange(ids.shape[1], device=ids.device).expand_as(ids)
        tokens = self.words(layout.pack(ids)) + self.positions(layout.pack(positions)) + self.types.weight[0]
        tokens = self.drop(self.norm(tokens))
        for layer in self.layers:
            tokens = layer(tokens, layout)
        return tokens


def small_embedding(rows: int, width: int) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.randn(rows, width) * EMBEDDING_SCALE, freeze=False)


def _waves(positions: int, width: int) -> Tensor:
    channel = torch.arange(width)
    return (torch.arange(positions)[:, None] * 100 ** (-channel / width) + channel % 2 * math.pi / 2).sin()
