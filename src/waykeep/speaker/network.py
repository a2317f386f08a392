"""EnvDrop's speaker, with EnvEdit's style-aware start (EnvEdit Eq. 1 to 3)."""

import math
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from waykeep.agents.agent import KnownWalk, select
from waykeep.agents.dropout import Dropout, FeatureDropout
from waykeep.agents.layout import PackedLayout, as_bias
from waykeep.agents.lstm import BiLstm
from waykeep.data.tokenizers import EOS, PAD, UNK, Tokenizer
from waykeep.settings import Options, Positive, Rate

LONGEST = 120  # tokens that the speaker may write


class SpeakerDesign(Options, kw_only=True):
    # The style that the decoder starts from: none, the first panorama's mean (Eq. 3), or its one faced view's.
    style: Literal["none", "panorama", "view"] = "none"
    width: Positive = 512
    word_width: Positive = 256
    angle_repeats: Positive = 32
    dropout: Rate = 0.6
    feature_dropout: Rate = 0.3

    def __post_init__(self) -> None:
        if self.width % 2:
            raise ValueError("`width` must be even")


class Route(NamedTuple):
    """Paths as the decoder reads them."""

    context: Tensor  # [episodes, steps, width]
    padding: Tensor  # [episodes, 1, steps], 0 or −∞
    hidden: Tensor  # [episodes, width]
    cell: Tensor


class _Attend(nn.Module):
    def __init__(self, width: int, seen: int) -> None:
        super().__init__()
        self.query, self.combine = nn.Linear(width, seen, bias=False), nn.Linear(seen + width, width, bias=False)

    def forward(self, queries: Tensor, items: Tensor, padding: Tensor | float = 0.0) -> Tensor:
        found = (self.query(queries) @ items.mT + padding).softmax(2) @ items
        return self.combine(torch.cat([found, queries], 2)).tanh()


class Speaker(nn.Module):
    def __init__(self, design: SpeakerDesign, tokenizer: Tokenizer, features: int, style_width: int = 0) -> None:
        super().__init__()
        self.design, self.tokenizer, self.features, self.style_width = design, tokenizer, features, style_width
        self.scans: list[str] = []  # those it was trained in
        width, seen = design.width, features + 4 * design.angle_repeats
        self.moves, self.look, self.route = BiLstm(seen, width), _Attend(width, seen), BiLstm(width, width)
        self.words = nn.Embedding(tokenizer.size, design.word_width, padding_idx=PAD)
        self.lstm = nn.LSTM(design.word_width, width, batch_first=True)
        self.attend, self.projection = _Attend(width, width), nn.Linear(width, tokenizer.size)
        if design.style != "none":
            self.style_hidden, self.style_cell = nn.Linear(style_width, width), nn.Linear(style_width, width)
        self.drop, self.drop_features = Dropout(design.dropout), FeatureDropout(design.feature_dropout)

    def read(self, walk: KnownWalk, styles: Tensor | None = None) -> Route:
        """Encode the walks. `styles` is [episodes, 36, style width], for each first viewpoint."""
        seen, live, rows = walk.observation, walk.live, torch.arange(len(walk.action), device=walk.action.device)
        step, episode = live.T.nonzero().unbind(1)
        layout = PackedLayout(live)
        packed = layout.numbers[episode, step]  # the walk lists its rows step by step, and an LSTM episode by episode
        order = packed.argsort()

        moves = self._with_angles(seen.candidates[rows, walk.action], seen.candidate_angles[rows, walk.action])
        moves = self.drop(self.moves.read(moves[order], layout)[0][packed])
        looked = self.look(moves[:, None], self._with_angles(seen.views, seen.view_angles))[:, 0]
        context = layout.pad(self.drop(self.route.read(self.drop(looked)[order], layout)[0]))
        hidden = cell = context.new_zeros(len(live), self.design.width)
        if self.design.style != "none":
            assert styles is not None
            first = rows[: len(live)]
            style = styles.mean(1) if self.design.style == "panorama" else styles[first, seen.facing[first]]
            hidden, cell = self.drop(self.style_hidden(style)), self.drop(self.style_cell(style))
        return Route(context, as_bias(live)[:, None], hidden, cell)

    def _with_angles(self, images: Tensor, angles: Tensor) -> Tensor:
        return torch.cat([self.drop_features(images), angles.tile(self.design.angle_repeats)], -1)

    def logits(self, route: Route, ids: Tensor, wanted: Tensor) -> Tensor:
        """Return the logits of the token after each of the ids [episodes, tokens] that `wanted` marks."""
        outputs, _ = self.lstm(self.drop(self.words(ids)), (route.hidden[None], route.cell[None]))
        return self.projection(self.drop(self.attend(self.drop(outputs), route.context, route.padding)[wanted]))

    @torch.no_grad()
    def write(self, route: Route, temperature: float = 0.0, generator: torch.Generator | None = None) -> list[str]:
        """Return an instruction for each route: the likeliest word each time, or a sampled one at a temperature."""
        count, opening = len(route.context), self.tokenizer.size - 1
        rows = torch.arange(count, device=route.context.device)
        written, word = rows.new_full((count, LONGEST), EOS), torch.full_like(rows, opening)
        forbidden = route.context.new_zeros(self.tokenizer.size)
        forbidden[[PAD, UNK, opening]] = -math.inf
        for place in range(LONGEST - 1):
            hidden, cell = torch.lstm_cell(self.words(word), (route.hidden, route.cell), *self.lstm.parameters())
            route = route._replace(hidden=hidden, cell=cell)
            logits = self.projection(self.attend(hidden[:, None], route.context, route.padding)[:, 0]) + forbidden
            word = written[rows, place] = _sample(logits / temperature, generator) if temperature else logits.argmax(1)
            going = (word != EOS).nonzero()[:, 0]
            if not len(going):
                break
            if len(going) < len(rows):
                rows, word, route = select((rows, word, route), going)
        return [" ".join(self.tokenizer.words[token] for token in ids[: ids.index(EOS)]) for ids in written.tolist()]


def _sample(logits: Tensor, generator: torch.Generator | None) -> Tensor:
    """Draw one number for each row, where torch.multinomial draws one for each word."""
    reached = logits.softmax(1).cumsum(1)
    uniform = torch.rand(len(logits), 1, generator=generator, device=logits.device)
    return torch.searchsorted(reached, (1 - uniform) * reached[:, -1:])[:, 0]
