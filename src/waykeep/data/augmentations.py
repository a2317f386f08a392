"""Sources that change how another source's episodes look."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import torch
from msgspec import structs

from waykeep.data.batches import Batch
from waykeep.data.episodes import Episode
from waykeep.data.sources import Source
from waykeep.seeds import stream
from waykeep.world.features import ORIGINAL

Mix = Literal["episode", "step", "stages"]

_SIDE = re.compile(r"\b(?<!stop )(?<!wait )(?<!stand )(left|right)(?=(?:most|hand)?\b)", re.IGNORECASE)


@dataclass(frozen=True)
class Edited:
    """Training on edited variants (EnvEdit §3.2), mixed with the original in one of three ways.

    episode: half of each batch is edited, with the variants in rotation.
    step: each row has a variant, and a fair coin for every observation picks it or the original, as HAMT's code does.
    stages: whole batches see the variants in turn, each for an equal part of a `period` of updates (Appendix G).
    """

    source: Source
    variants: Sequence[str]
    mix: Mix
    steps: int
    period: int
    seed: int

    def draw(self, update: int, part: int) -> Batch:
        batch, count = self.source.draw(update, part), len(self.variants)
        places = range(update * len(batch), (update + 1) * len(batch))  # so that odd batches even out
        if self.mix == "stages":
            return replace(batch, variants=(self.variants[update % self.period * count // self.period],) * len(batch))
        if self.mix == "episode":
            return replace(batch, variants=tuple(self.variants[i // 2 % count] if i % 2 else ORIGINAL for i in places))
        coins = stream(self.seed, "edited steps", update, part).random((len(batch), self.steps + 1)) < 0.5
        return replace(batch, variants=tuple(self.variants[i % count] for i in places), edited_at=torch.tensor(coins))


@dataclass(frozen=True)
class EnvironmentalDropout:
    """One dropout mask over the feature channels for a whole batch: every episode, step and view (Tan et al. 2019)."""

    source: Source
    rate: float
    width: int
    seed: int

    def draw(self, update: int, part: int) -> Batch:
        batch = self.source.draw(update, part)
        kept = stream(self.seed, "environment", update, part).random(self.width) >= self.rate
        return replace(batch, scale=(torch.from_numpy(kept) / (1 - self.rate)).expand(len(batch), -1))


@dataclass(frozen=True)
class Mirrored:
    """Half of the English episodes, by a fair coin, swap left and right in both their words and their headings."""

    source: Source
    seed: int

    def draw(self, update: int, part: int) -> Batch:
        batch = self.source.draw(update, part)
        coins = stream(self.seed, "mirror", update, part).random(len(batch)).tolist()
        rows = [(e, coin < 0.5 and e.language.startswith("en")) for e, coin in zip(batch.episodes, coins, strict=True)]
        episodes = tuple(_mirrored(episode) if flip else episode for episode, flip in rows)
        return replace(batch, episodes=episodes, sides=torch.tensor([-1.0 if flip else 1.0 for _, flip in rows]))


def _mirrored(episode: Episode) -> Episode:
    return structs.replace(episode, instruction=swap_sides(episode.instruction))


@lru_cache(maxsize=100_000)
def swap_sides(text: str) -> str:
    """Swap "left" and "right", except in phrases such as "stop right there"."""
    return _SIDE.sub(lambda word: "right" if word[1].lower() == "left" else "left", text)
