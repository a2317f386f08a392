"""Recurrent VLN-BERT (Hong et al. 2021): a BERT whose first token is the agent's state, in its two forms."""

import math
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from waykeep.agents.agent import Decision, RecurrentFollower
from waykeep.agents.context import mix
from waykeep.agents.dropout import Dropout, FeatureDropout
from waykeep.agents.layout import Layout, joined_bias, lay_out
from waykeep.agents.linear import Linear
from waykeep.agents.transformer import CrossLayer, Keys, TextEncoder, TransformerConfig
from waykeep.data.tokenizers import Tokenizer
from waykeep.settings import Count, Positive
from waykeep.world.simulator import Observation


class VlnBertConfig(TransformerConfig, kw_only=True, tag="vlnbert"):
    form: Literal["oscar", "prevalent"] = "oscar"
    text_layers: Positive = 12  # OSCAR navigates with these same layers
    cross_layers: Positive = 4  # PREVALENT only
    angle_repeats: Positive = 32
    lift: Count = 0  # map features of another width to this one first, as EnvEdit does for CLIP's 512

    @property
    def text_depth(self) -> int:
        return self.text_layers


class _Memory(NamedTuple):
    state: Tensor  # [episodes, width]
    words: Tensor  # [episodes, tokens, width], the text without its first token
    keys: list[Keys]  # of `words`, for each layer


class _Outcome(NamedTuple):
    """The last layer's output for the state, and its head-averaged scores for the words and the candidates.

    The scores run on past the last of those, at −∞.
    """

    state: Tensor
    word_scores: Tensor
    candidate_scores: Tensor


class VlnBert(RecurrentFollower):
    config_type = VlnBertConfig

    def __init__(self, config: VlnBertConfig, tokenizer: Tokenizer, features: int) -> None:
        super().__init__(config, tokenizer, features)
        width, angles = config.width, 4 * config.angle_repeats
        self.repeats, self.oscar = config.angle_repeats, config.form == "oscar"
        self.text = TextEncoder(config, self.vocabulary)
        self.layers: Any = nn.ModuleList(
            CrossLayer(config, False) for _ in range(0 if self.oscar else config.cross_layers)
        )
        self.pooler = Linear(width, width)
        self.drop, self.drop_features = Dropout(config.dropout), FeatureDropout(config.feature_dropout)
        self.lift = nn.Sequential()
        if config.lift not in (0, features):
            self.lift.extend([Linear(features, config.lift), Dropout(config.feature_dropout)])
        self.action = Linear(width + angles, width)
        self.candidate = Linear((config.lift or features) + angles, width)
        self.update = Linear(2 * width, width)
        self.action_norm, self.candidate_norm, self.match_norm, self.update_norm = (
            nn.LayerNorm(width, 1e-12) for _ in range(4)
        )

    def read(self, ids: Tensor, mask: Tensor) -> _Memory:
        layout, word_layout = lay_out(mask, rounded=True), lay_out(mask[:, 1:], rounded=True)
        text = self.text(ids, layout)
        text = layout.pad(self.drop(text) if self.oscar else text)
        state, words = text[:, 0], text[:, 1:]
        if self.oscar:
            readers = [layer.attention for layer in self.text.layers]
        else:
            state, readers = self.pooler(state).tanh(), [layer.cross for layer in self.layers]
        packed = word_layout.pack(words)
        return _Memory(state, words, [attention.keys(packed, word_layout) for attention in readers])

    def perceive(self, observation: Observation) -> tuple[Tensor, ...]:
        layout = lay_out(observation.valid)
        images = self.lift(self.drop_features(layout.pack(observation.candidates)))
        angles = layout.pack(observation.candidate_angles).repeat(1, self.repeats)
        candidates = self.candidate_norm(self.candidate(torch.cat([images, angles], 1)))
        return observation.own_angle, layout.pad(candidates if self.oscar else self.drop(candidates)), observation.valid

    def react(self, memory: _Memory, *percept: Tensor) -> Decision:
        angle, candidates, valid = percept
        state = self.action_norm(self.action(torch.cat([memory.state, angle.repeat(1, self.repeats)], 1)).tanh())
        layout = lay_out(F.pad(valid, (1, 0), value=True), rounded=True)
        tokens = layout.pack(torch.cat([state[:, None], candidates], 1))
        outcome = (self._oscar if self.oscar else self._prevalent)(tokens, layout, memory.keys)

        logits = outcome.candidate_scores[:, : valid.shape[1]]
        heard = mix(outcome.word_scores[:, : memory.words.shape[1]].softmax(1), memory.words)
        match = self.match_norm(heard * mix(logits.softmax(1), candidates))
        state = self.update_norm(self.update(torch.cat([self.pooler(outcome.state).tanh(), match], 1)))
        return Decision(logits.where(valid, -math.inf), state, memory._replace(state=state))

    def _oscar(self, tokens: Tensor, layout: Layout, words: list[Keys]) -> _Outcome:
        *layers, last = self.text.layers
        bias = joined_bias(layout.bias, words[0].bias)
        for layer, heard in zip(layers, words, strict=False):
            queries, keys = layer.attention.queries_and_keys(tokens, layout)
            tokens = layer.feed_forward(layer.attention(tokens, layout, keys.then(heard, bias), queries))
        keys = last.attention.keys(tokens, layout).then(words[-1], bias)
        state, scores = last.attention.with_scores(*layout.first(tokens), keys)
        scores, own = scores.mean(1)[:, 0], layout.bias.shape[3]
        return _Outcome(last.feed_forward(state), scores[:, own:], scores[:, 1:own])

    def _prevalent(self, tokens: Tensor, layout: Layout, words: list[Keys]) -> _Outcome:
        *layers, last = self.layers
        for layer, keys in zip(layers, words, strict=False):
            tokens = layer.vision(layer.cross(tokens, layout, keys), layout)
        tokens, word_scores = last.cross.with_scores(tokens, layout, words[-1])
        attention = last.vision.attention
        state, scores = attention.with_scores(*layout.first(tokens), attention.keys(tokens, layout))
        return _Outcome(last.vision.feed_forward(state), word_scores[:, :, 0].mean(1), scores.mean(1)[:, 0, 1:])

    def backbone(self) -> list[nn.Module]:
        return [self.text, self.layers, self.pooler, *([] if self.oscar else [self.candidate, self.candidate_norm])]

    def text_encoder(self) -> nn.Module:
        return self.text
