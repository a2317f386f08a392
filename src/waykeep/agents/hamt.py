"""HAMT (Chen et al. 2021): a cross-modal transformer over the text, the history and the panorama."""

import math
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from waykeep.agents.agent import Decision, Follower, KnownWalk, select
from waykeep.agents.dropout import Dropout
from waykeep.agents.hamt_embeddings import HistoryEmbedding, ObservationEmbedding
from waykeep.agents.layout import Layout, lay_out
from waykeep.agents.linear import Linear
from waykeep.agents.transformer import CrossLayer, Keys, Layer, TextEncoder, TransformerConfig
from waykeep.data.tokenizers import Tokenizer
from waykeep.settings import Count, Positive
from waykeep.world.simulator import Observation


class HamtConfig(TransformerConfig, kw_only=True, tag="hamt"):
    text_mode: Literal["updated", "static"] = "updated"
    text_layers: Positive = 9
    cross_layers: Positive = 4
    panorama_layers: Count = 2
    history_positions: Positive = 100
    other_views: bool = True  # false shows only the candidates and STOP
    freeze_text: bool = False
    freeze_history: bool = False

    @property
    def text_depth(self) -> int:
        return self.text_layers


class _Memory(NamedTuple):
    text: Tensor | None  # [episodes, tokens, width], in the updated mode
    mask: Tensor  # [episodes, tokens]
    queries: Tensor | None  # of the text, for the first layer
    keys: list[Keys]  # of the text: for every layer if it is static, else for the first
    history: Tensor  # [episodes, moves + 1, width]
    seen: Observation | None = None


class Hamt(Follower):
    config_type = HamtConfig

    def __init__(self, config: HamtConfig, tokenizer: Tokenizer, features: int) -> None:
        super().__init__(config, tokenizer, features)
        width, self.static = config.width, config.text_mode == "static"
        self.text = TextEncoder(config, self.vocabulary)
        self.observation, self.history = ObservationEmbedding(config, features), HistoryEmbedding(config, features)
        speaking = config.cross_layers - self.static  # static text never reads the last language layer
        self.layers: Any = nn.ModuleList(CrossLayer(config, index < speaking) for index in range(config.cross_layers))
        self.head = nn.Sequential(
            Linear(width, width), nn.ReLU(), nn.LayerNorm(width, 1e-12), Dropout(config.dropout), Linear(width, 1)
        )
        self.text.requires_grad_(not config.freeze_text)
        self.text.types.requires_grad_(True)  # the observation reads its second row, frozen text or not
        self.history.requires_grad_(not config.freeze_history)
        self.freeze_text = config.freeze_text

    def read(self, ids: Tensor, mask: Tensor) -> _Memory:
        layout = lay_out(mask, rounded=True)
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.freeze_text):
            text = self.text(ids, layout)
        history = self.history.start(len(ids))
        if not self.static:
            queries, first = self.layers[0].cross.queries_and_keys(text, layout)
            return _Memory(layout.pad(text), mask, queries, [first], history)
        # Static text feeds each language layer the encoder's output, not the layer before: checkpoints were tuned so.
        texts = [text, *(layer.language(text, layout) for layer in self.layers[:-1])]
        keys = [layer.cross.keys(read, layout) for layer, read in zip(self.layers, texts, strict=True)]
        return _Memory(None, mask, None, keys, history)

    def decide(self, memory: _Memory, observation: Observation) -> Decision:
        remembered = observation.valid.new_ones(memory.history.shape[:2])
        logits, state = self._fuse(memory, remembered, observation)
        return Decision(logits, state, memory._replace(seen=observation))

    def advance(self, memory: _Memory, action: Tensor) -> _Memory:
        assert memory.seen is not None
        token = self.history(memory.seen, action, torch.full_like(action, memory.history.shape[1] - 1))
        return memory._replace(history=torch.cat([memory.history, token[:, None]], 1), seen=None)

    def score_walk(self, memory: _Memory, walk: KnownWalk) -> Decision:
        step, episode = walk.live.T.nonzero().unbind(1)
        history = F.pad(memory.history, (0, 0, 0, walk.live.shape[1] - 1))
        moves = F.pad(walk.live, (0, 1))[episode, step + 1].nonzero()[:, 0]  # a last step's token is never read
        if len(moves):
            tokens = self.history(select(walk.observation, moves), walk.action[moves], step[moves])
            history = history.index_put((episode[moves], step[moves] + 1), tokens.to(history.dtype))
        remembered = torch.arange(history.shape[1], device=step.device) <= step[:, None]
        return Decision(*self._fuse(select(memory._replace(history=history), episode), remembered, walk.observation))

    def _fuse(self, memory: _Memory, remembered: Tensor, observation: Observation) -> tuple[Tensor, Tensor]:
        """Return the logits and the critic's state. `remembered` marks each row's real history tokens."""
        seen, seen_layout = self.observation(observation, self.text.types.weight[1])
        # Attention ignores order, so the tokens whose outputs are read go first: history token 0 and the candidates.
        layout = lay_out(torch.cat([remembered[:, :1], seen_layout.mask, remembered[:, 1:]], 1), rounded=True)
        vision = layout.pack(torch.cat([memory.history[:, :1], seen_layout.pad(seen), memory.history[:, 1:]], 1))
        wanted = F.pad(observation.valid, (1, 0), value=True)
        if self.static:
            outputs = self._read_static(vision, layout, wanted, memory.keys)
        else:
            outputs = self._read_updated(vision, layout, wanted, memory)
        choices = lay_out(observation.valid)
        logits = choices.pad(self.head(choices.pack(outputs[:, 1:]))).squeeze(2)
        return logits.where(observation.valid, -math.inf), outputs[:, 0]

    def _read_static(self, vision: Tensor, layout: Layout, wanted: Tensor, text: list[Keys]) -> Tensor:
        *layers, last = self.layers
        for layer, keys in zip(layers, text, strict=False):
            vision = layer.vision(layer.cross(vision, layout, keys), layout)
        return _outputs(last.vision, last.cross(vision, layout, text[-1]), layout, wanted)

    def _read_updated(self, vision: Tensor, layout: Layout, wanted: Tensor, memory: _Memory) -> Tensor:
        assert memory.text is not None
        text_layout = lay_out(memory.mask, rounded=True)
        text, text_queries, text_keys = text_layout.pack(memory.text), memory.queries, memory.keys[0]
        for index, layer in enumerate(self.layers):
            if index:
                text_queries, text_keys = layer.cross.queries_and_keys(text, text_layout)
            queries, keys = layer.cross.queries_and_keys(vision, layout)
            text = layer.cross(text, text_layout, keys, text_queries)
            vision = layer.cross(vision, layout, text_keys, queries)
            if index < len(self.layers) - 1:
                text, vision = layer.language(text, text_layout), layer.vision(vision, layout)
        summary = _outputs(layer.language, text, text_layout, memory.mask[:, :1])
        return _outputs(layer.vision, vision, layout, wanted) * summary

    def backbone(self) -> list[nn.Module]:
        return [self.text, self.layers, self.history.layers]

    def text_encoder(self) -> nn.Module:
        return self.text


def _outputs(layer: Layer, tokens: Tensor, layout: Layout, wanted: Tensor) -> Tensor:
    """Return a last layer's outputs as [rows, n, width], computing only those that `wanted` [rows, n] marks."""
    queries, narrow = layout.narrow(tokens, wanted)
    if 4 * len(queries) < len(tokens):  # only then is projecting the queries back cheaper than every token forward
        return narrow.pad(layer.feed_forward(layer.attention.for_few(queries, narrow, tokens, layout)))
    return narrow.pad(layer(queries, narrow, layer.attention.keys(tokens, layout)))
