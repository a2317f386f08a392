"""How HAMT turns what it sees, and what it has seen, into tokens."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from waykeep.agents.dropout import Dropout, FeatureDropout
from waykeep.agents.layout import Layout, lay_out
from waykeep.agents.linear import Linear
from waykeep.agents.transformer import EMBEDDING_SCALE, Layer, small_embedding
from waykeep.world.simulator import Observation
from waykeep.world.viewpoints import VIEWS

if TYPE_CHECKING:
    from waykeep.agents.hamt import HamtConfig

_EPSILON = 1e-12  # here whatever the text encoder uses
_OTHER_VIEW, _MOVE, _STOP = range(3)


class _ViewEmbedding(nn.Module):
    def __init__(self, config: "HamtConfig", features: int) -> None:
        super().__init__()
        self.image, self.image_norm = Linear(features, config.width), nn.LayerNorm(config.width, _EPSILON)
        self.angle, self.angle_norm = Linear(4, config.width), nn.LayerNorm(config.width, _EPSILON)
        self.drop_features = FeatureDropout(config.feature_dropout)

    def forward(self, images: Tensor, angles: Tensor) -> Tensor:
        return self.image_norm(self.image(self.drop_features(images))) + self.angle_norm(self.angle(angles))


class ObservationEmbedding(nn.Module):
    def __init__(self, config: "HamtConfig", features: int) -> None:
        super().__init__()
        self.view, self.kinds = _ViewEmbedding(config, features), small_embedding(3, config.width)
        self.norm, self.drop = nn.LayerNorm(config.width, _EPSILON), Dropout(config.dropout)
        self.other_views = config.other_views

    def forward(self, observation: Observation, token_type: Tensor) -> tuple[Tensor, Layout]:
        """Return packed tokens for the candidates, STOP, and then the views that no candidate uses."""
        images, angles, mask = observation.candidates, observation.candidate_angles, observation.valid
        is_move = torch.arange(mask.shape[1], device=mask.device) < observation.degree[:, None]
        kinds = torch.where(is_move, _MOVE, _STOP)
        if self.other_views:
            shown = observation.candidate_views.where(is_move, VIEWS)
            unused = mask.new_ones(len(mask), VIEWS + 1).scatter(1, shown, False)[:, :VIEWS]
            images, angles = torch.cat([images, observation.views], 1), torch.cat([angles, observation.view_angles], 1)
            mask, kinds = torch.cat([mask, unused], 1), F.pad(kinds, (0, VIEWS), value=_OTHER_VIEW)
        layout = lay_out(mask, rounded=True)
        labels = (self.kinds.weight + token_type).index_select(0, layout.pack(kinds))
        tokens = self.drop(self.norm(self.view(layout.pack(images), layout.pack(angles)) + labels))
        return tokens, layout.closed_up(observation.valid.shape[1])


class HistoryEmbedding(nn.Module):
    def __init__(self, config: "HamtConfig", features: int) -> None:
        super().__init__()
        self.opening = nn.Parameter(torch.randn(1, 1, config.width) * EMBEDDING_SCALE)
        self.view = _ViewEmbedding(config, features)
        self.positions = small_embedding(config.history_positions, config.width)
        self.kind = small_embedding(1, config.width)
        self.norm, self.drop = nn.LayerNorm(config.width, _EPSILON), Dropout(config.dropout)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.panorama_layers))
        if self.layers:
            self.panorama = _ViewEmbedding(config, features)

    def start(self, episodes: int) -> Tensor:
        """Return each episode's first token, as [episodes, 1, width]."""
        return self.drop(self.norm(self.opening + self.kind.weight).expand(episodes, -1, -1))

    def forward(self, observation: Observation, action: Tensor, step: Tensor) -> Tensor:
        """Return one token for each move: the view faced before turning, the turn, and the whole panorama."""
        rows = torch.arange(len(action), device=action.device)
        token = self.view(observation.views[rows, observation.facing], observation.candidate_angles[rows, action])
        if self.layers:
            layout = lay_out(observation.valid.new_ones(len(action), VIEWS), rounded=True)
            views = self.drop(self.panorama(layout.pack(observation.views), layout.pack(observation.view_angles)))
            for layer in self.layers:
                views = layer(views, layout)
            token = token + layout.pad(views).mean(1)
        return self.drop(self.norm(token + self.positions(step) + self.kind.weight))
