"""The EnvDrop follower (Tan et al. 2019): an instruction encoder and an attentive LSTM decoder."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from waykeep.agents.adapters import Slot
from waykeep.agents.agent import Decision, FollowerConfig, RecurrentFollower
from waykeep.agents.context import Context, dot, mix
from waykeep.agents.dropout import Dropout, FeatureDropout
from waykeep.agents.layout import Layout, lay_out
from waykeep.agents.linear import Linear, linear, once
from waykeep.agents.lstm import BiLstm, lstm_step
from waykeep.agents.transformer import TextEncoder, TransformerConfig
from waykeep.data.tokenizers import Tokenizer
from waykeep.settings import Count, Positive, Rate
from waykeep.world.simulator import Observation


class EnvDropConfig(TransformerConfig, kw_only=True, tag="envdrop"):
    width: Positive = 512
    word_width: Positive = 256
    action_width: Positive = 64
    angle_repeats: Positive = 32
    lstm_dropout: Rate = 0.5
    feature_dropout: Rate = 0.3
    text_layers: Count = 0  # 0 reads the instruction with a BiLSTM; the RxR form has BERT layers
    # The original takes its max over padding too, which clamps it at 0 for all but a batch's longest instruction.
    clamp_summary: bool = False

    @property
    def text_depth(self) -> int:
        return self.text_layers

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % 2:
            raise ValueError("`width` must be even")


class _Memory(NamedTuple):
    context: Context
    attended: Tensor  # [episodes, width], the paper's h̃
    cell: Tensor


class _Folded(NamedTuple):
    """The decoder's weights for an angle's 4 numbers. The paper tiles those, which only sums their weights."""

    action: Tensor
    view_query: Tensor
    gates: Tensor  # for the cell's input and its state together
    gate_bias: Tensor
    candidate_query: Tensor


class _LstmReader(nn.Module):
    def __init__(self, config: EnvDropConfig, vocabulary: int) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary, config.word_width, padding_idx=0)
        self.lstm = BiLstm(config.word_width, config.width)
        self.summary = Linear(config.width, config.width)
        self.drop, self.slot, self.clamp = Dropout(config.lstm_dropout), Slot(config.width), config.clamp_summary

    def forward(self, ids: Tensor, layout: Layout) -> tuple[Tensor, Tensor, Tensor]:
        outputs, (forward_cell, backward_cell) = self.lstm.read(self.drop(self.words(layout.pack(ids))), layout)
        outputs = self.slot(outputs)
        strongest = layout.strongest(outputs)
        summary = self.summary(strongest.relu() if self.clamp else strongest).tanh()
        return self.drop(outputs), summary, torch.cat([backward_cell, forward_cell], 1)


class _BertReader(nn.Module):
    def __init__(self, config: EnvDropConfig, vocabulary: int) -> None:
        super().__init__()
        self.text = TextEncoder(config, vocabulary)
        self.summary = Linear(config.width, config.width)

    def forward(self, ids: Tensor, layout: Layout) -> tuple[Tensor, Tensor, Tensor]:
        context = self.text(ids, layout)
        summary = self.summary(layout.first(context)[0]).tanh()
        return context, summary, summary


class EnvDrop(RecurrentFollower):
    config_type: type[FollowerConfig] = EnvDropConfig

    def __init__(self, config: EnvDropConfig, tokenizer: Tokenizer, features: int) -> None:
        super().__init__(config, tokenizer, features)
        width, seen = config.width, features + 4 * config.angle_repeats
        self.repeats = config.angle_repeats
        self.reader = (_BertReader if config.text_layers else _LstmReader)(config, self.vocabulary)
        self.action = Linear(4 * config.angle_repeats, config.action_width)
        self.view_query = Linear(width, seen, bias=False)
        self.cell = nn.LSTMCell(config.action_width + seen, width)
        self.text_query = Linear(width, width, bias=False)
        self.combine = Linear(2 * width, width, bias=False)
        self.candidate_query = Linear(width, seen, bias=False)
        self.drop, self.drop_features = Dropout(config.lstm_dropout), FeatureDropout(config.feature_dropout)
        self.slot = Slot(width)

    def read(self, ids: Tensor, mask: Tensor) -> _Memory:
        layout = lay_out(mask)
        context, attended, cell = self.reader(ids, layout)
        return _Memory(Context.of(context, layout), attended, cell)

    def perceive(self, observation: Observation) -> tuple[Tensor, ...]:
        return (
            self.drop(linear(observation.own_angle, once(self, self._fold).action, self.action.bias).tanh()),
            self.drop_features(observation.views),
            observation.view_angles,
            self.drop_features(observation.candidates),
            observation.candidate_angles,
            observation.valid,
        )

    def react(self, memory: _Memory, *percept: Tensor) -> Decision:
        action, views, view_angles, candidates, candidate_angles, valid = percept
        folded = once(self, self._fold)
        weights = self._match(folded.view_query, memory.attended, views, view_angles).softmax(1)
        seen = torch.cat([action, mix(weights, views), mix(weights, view_angles), memory.attended], 1)
        hidden, cell = lstm_step(linear(seen, folded.gates, folded.gate_bias), memory.cell)

        query = self.drop(hidden)
        heard = memory.context.attend(self.text_query(query))
        attended = self.slot(self.combine(torch.cat([heard, query], 1)).tanh())

        logits = self._match(folded.candidate_query, attended, candidates, candidate_angles)
        return Decision(logits.where(valid, -math.inf), hidden, memory._replace(attended=attended, cell=cell))

    def _match(self, weight: Tensor, state: Tensor, images: Tensor, angles: Tensor) -> Tensor:
        for_images, for_angles = linear(self.drop(state), weight, None).split([self.features, 4], 1)
        return dot(for_images, images) + dot(for_angles, angles)

    @torch.enable_grad()
    def _fold(self) -> _Folded:
        def fold(weight: Tensor, axis: int, *more: Tensor) -> Tensor:
            rest, tiled = weight.split([weight.shape[axis] - 4 * self.repeats, 4 * self.repeats], axis)
            return torch.cat([rest, tiled.unflatten(axis, (-1, 4)).sum(axis), *more], axis)

        return _Folded(
            fold(self.action.weight, 1),
            fold(self.view_query.weight, 0),
            fold(self.cell.weight_ih, 1, self.cell.weight_hh),
            self.cell.bias_ih + self.cell.bias_hh,
            fold(self.candidate_query.weight, 0),
        )

    def backbone(self) -> list[nn.Module]:
        return [self.reader, self.cell, self.text_query, self.combine]

    def text_encoder(self) -> nn.Module:
        return self.reader

    def clip_groups(self) -> list[list[nn.Parameter]]:
        reading = set(self.reader.parameters())
        return [[p for p in self.policy_parameters() if (p in reading) == wanted] for wanted in (True, False)]
